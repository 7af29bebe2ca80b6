"""Which of a folder's SLURM jobs are still queued or running. It asks `squeue`, which needs no accounting."""

import functools
import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bandit_sweep.results.folder import Folder, read_json, write_json
from bandit_sweep.results.plan import Plan

_ENDED = {"BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "TO"}  # squeue's codes, as `%t` prints them


@dataclass(frozen=True)
class SubmittedJob:
    id: str
    log: Path
    packs: list[str]
    alive: bool
    confirmed: bool  # whether SLURM answered


def record_jobs(folder: Folder, plan: Plan, user: str, logs: dict[str, Path]) -> None:
    """`logs` maps each job's id to its log, in the order of `plan.jobs`."""
    home = plan.home(folder)
    # A log in the folder is named from there, so that the folder can be moved.
    named = {job: str(log).removeprefix(f"{home}{os.sep}") for job, log in logs.items()}
    write_json(home / "slurm.json", {"user": user, "logs": named})


def submitted_jobs(folder: Folder, plans: list[Plan]) -> list[SubmittedJob]:
    """Oldest first. While SLURM does not answer they count as alive, so that nothing is submitted twice."""
    jobs = []
    queue_of = functools.cache(_queue_of)
    for plan in plans:
        path = plan.home(folder) / "slurm.json"
        if path.is_file():
            submitted = read_json(path)
            queue = queue_of(submitted["user"])
            for (job, log), packs in zip(submitted["logs"].items(), plan.jobs, strict=True):
                alive = queue is None or job in queue
                jobs.append(SubmittedJob(job, path.parent / log, packs, alive, confirmed=queue is not None))
    return jobs


def requeue_if_preempted(job: str) -> None:
    """SLURM requeues a preempted job when it kills it. One that leaves during its partition's GraceTime has
    merely failed, unless it asks for itself."""
    with suppress(subprocess.SubprocessError):
        fields = _ask("scontrol", "show", "job", job).split()
        preempted = any(field.startswith("PreemptTime=") and field[-1].isdigit() for field in fields)
        if preempted and "JobState=RUNNING" in fields:
            _ask("scontrol", "requeue", job)


def cancel(jobs: list[str]) -> None:
    if jobs:
        with suppress(subprocess.SubprocessError, OSError):
            _ask("scancel", *jobs)


def _ask(*command: str) -> str:
    """Without the user's defaults for these commands, such as SQUEUE_STATES, which would hide jobs."""
    defaults = ("SQUEUE_", "SCANCEL_", "SLURM_TIME_FORMAT")
    env = {name: value for name, value in os.environ.items() if not name.startswith(defaults)}
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30, env=env).stdout


def _queue_of(user: str) -> set[str] | None:
    if shutil.which("squeue") is None:  # the folder has been copied off the cluster
        return set()
    try:
        listing = _ask("squeue", "--noheader", "--all", "--array", f"--user={user}", "--format=%i %t")
    except subprocess.SubprocessError:
        return None
    return {job for job, state in map(str.split, listing.splitlines()) if state not in _ENDED}
