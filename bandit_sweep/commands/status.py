"""What a folder holds, in words: the `status` command, and the end of a sweep. It loads no torch."""

import shlex
import shutil
from collections import Counter, defaultdict

from bandit_sweep.core.messages import count, warn
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.results.statuses import STATUSES, RunStatus, run_statuses
from bandit_sweep.results.summary import write_summary
from bandit_sweep.sweep.launch.slurm_queue import submitted_jobs

_MOST_LINES = 20


def main(path: str) -> None:
    folder = Folder.existing(path)
    if any(run.status == "finished" for run in show_status(folder)):
        print(f"To see the results: {folder_command('report', folder)}")


def show_status(folder: Folder) -> list[RunStatus]:
    """Bring summary.csv up to date, and print the runs' states."""
    plans = read_plans(folder)
    runs = run_statuses(folder, plans)
    refresh_summary(folder, runs)
    print(_describe(folder, plans, runs), flush=True)
    return runs


def folder_command(name: str, folder: Folder) -> str:
    return f"python -m bandit_sweep {name} {shlex.quote(str(folder.path))}"


def refresh_summary(folder: Folder, runs: list[RunStatus] | None = None) -> None:
    try:
        write_summary(folder, run_statuses(folder) if runs is None else runs)
    except OSError as error:
        warn(f"{folder.summary} could not be written: {error.strerror}")


def _describe(folder: Folder, plans: list[Plan], runs: list[RunStatus]) -> str:
    counts = Counter(run.status for run in runs)
    lines = [f"{count(len(runs), 'run')}: " + ", ".join(f"{counts[s]:,} {s}" for s in STATUSES if counts[s])]
    for state in ("running", "interrupted", "failed"):
        lines += _shortened(_lines_for(folder, [run for run in runs if run.status == state]))
    command = folder_command("resume", folder)
    waiting = {run.pack.name for run in runs if run.status in ("pending", "interrupted", "running")}
    if waiting:
        if shutil.disk_usage(folder.path).free < 1e6:  # then a job cannot even record why it stopped
            lines.append(f"No space left on the disk that holds {folder.path}.")
        job_of = {pack: job for job in submitted_jobs(folder, plans) for pack in job.packs if pack in waiting}
        jobs = {job.id: job for job in job_of.values()}.values()
        alive = sum(job.alive for job in jobs)
        if not all(job.confirmed for job in jobs):
            lines.append(
                f"SLURM does not answer, so {count(alive, 'job')} may still be queued or running. If this "
                f"folder has left its cluster, delete {folder.plans / '*' / 'slurm.json'}."
            )
        elif alive:
            lines.append(f"{count(alive, 'SLURM job')} still queued or running.")
        dead = [
            f"SLURM job {job.id} is dead, with runs unfinished: see {job.log}"
            for job in jobs
            if not job.alive
        ]
        lines += _shortened(dead)
        if dead or not (alive or counts["running"]):
            lines.append(f"To finish the rest: {command}")
    if counts["failed"]:
        lines.append(f"To play failed runs again: {command} retry=true")
    return "\n".join(lines)


def _lines_for(folder: Folder, runs: list[RunStatus]) -> list[str]:
    """One line for the seeds of a variant that failed alike, or have come equally far."""
    alike = defaultdict(list)
    for run in runs:
        if run.status == "failed":
            detail = run.record(folder)["error"].strip().splitlines()[-1]
        else:
            cause = f"; {run.cause}" if run.cause else ""
            detail = f"round {run.round:,} of {run.description.horizon:,}{cause}"
        alike[run.description.name, detail].append(run)
    lines = []
    for (name, detail), same in alike.items():
        seeds = [str(run.seed) for run in same]
        shown = ", ".join(seeds if len(seeds) <= 8 else [*seeds[:3], "...", seeds[-1]])
        lines.append(f"  {same[0].status}: {name}, {'seeds' if len(seeds) > 1 else 'seed'} {shown}: {detail}")
        if same[0].status == "failed":
            lines[-1] += f" (see {folder.failure_file(same[0].name)})"
    return lines


def _shortened(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines if more <= 0 else [*lines[:_MOST_LINES], f"  ... and {more:,} more; see summary.csv"]
