"""Which of a folder's SLURM jobs are still queued or running. It asks `squeue`, which needs no accounting."""

import functools
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bandit_sweep.results.folder import Folder, read_json, write_json
from bandit_sweep.results.plan import Plan

_ENDED = {"BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "TO"}  # squeue's codes, as `%t` prints them


class JobId(NamedTuple):
    """Each cluster numbers its own jobs."""

    number: str  # with the task's index, for one of an array
    cluster: str = ""  # if sbatch named one

    def __str__(self) -> str:
        return f"{self.number} on cluster {self.cluster}" if self.cluster else self.number


@dataclass(frozen=True)
class SubmittedJob:
    id: JobId
    log: Path
    packs: list[str]
    alive: bool
    confirmed: bool  # whether SLURM answered


def record_jobs(folder: Folder, plan: Plan, user: str, logs: dict[JobId, Path]) -> None:
    """`logs` has each job's log, in the order of `plan.jobs`. An id is stored as NUMBER;CLUSTER."""
    home = plan.home(folder)
    # A log in the folder is named from there, so that the folder can be moved.
    named = {
        ";".join(filter(None, job)): str(log).removeprefix(f"{home}{os.sep}") for job, log in logs.items()
    }
    write_json(home / "slurm.json", {"user": user, "cluster": _local_cluster(), "logs": named})


def submitted_jobs(folder: Folder, plans: list[Plan]) -> list[SubmittedJob]:
    """Oldest first. While SLURM does not answer they count as alive, so that nothing is submitted twice."""
    jobs = []
    queue_of = functools.cache(_queue_of)
    for plan in plans:
        path = plan.home(folder) / "slurm.json"
        if path.is_file():
            submitted = read_json(path)
            # That of the machine which submitted. A record without one leaves it to the user's default.
            usual = submitted.get("cluster", os.environ.get("SLURM_CLUSTERS", ""))
            for (stored, log), packs in zip(submitted["logs"].items(), plan.jobs, strict=True):
                job = JobId(*stored.split(";"))
                queue = queue_of(submitted["user"], job.cluster or usual)
                alive = queue is None or job.number in queue
                jobs.append(SubmittedJob(job, path.parent / log, packs, alive, confirmed=queue is not None))
    return jobs


def stay_on_own_cluster() -> None:
    """In a job, scontrol would go by the SLURM_CLUSTERS of the shell that submitted it."""
    os.environ.pop("SLURM_CLUSTERS", None)


def requeue_if_preempted(job: str) -> None:
    """SLURM requeues a preempted job when it kills it. One that leaves during its partition's GraceTime has
    merely failed, unless it asks for itself."""
    with suppress(subprocess.SubprocessError):
        fields = _ask("scontrol", "show", "job", job).split()
        preempted = any(field.startswith("PreemptTime=") and field[-1].isdigit() for field in fields)
        if preempted and "JobState=RUNNING" in fields:
            _ask("scontrol", "requeue", job)


def cancel_commands(jobs: list[JobId]) -> list[list[str]]:
    """One for each cluster, as scancel takes only one."""
    numbers = {job.cluster: [one.number for one in jobs if one.cluster == job.cluster] for job in jobs}
    return [["scancel", *_on(cluster), *own] for cluster, own in numbers.items()]


def cancel(jobs: list[JobId]) -> None:
    for command in cancel_commands(jobs):
        with suppress(subprocess.SubprocessError, OSError):
            _ask(*command)


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _ask(*command: str) -> str:
    """Without the user's defaults for these commands, such as SQUEUE_STATES, which would hide jobs."""
    defaults = ("SQUEUE_", "SCANCEL_", "SLURM_TIME_FORMAT", "SLURM_CLUSTERS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(defaults)}
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30, env=env).stdout


@functools.cache
def _local_cluster() -> str:
    """Empty if SLURM does not say."""
    with suppress(subprocess.SubprocessError, OSError):
        if found := re.search(r"^ClusterName *= *(\S+)", _ask("scontrol", "show", "config"), re.MULTILINE):
            return found[1]
    return ""


def _queue_of(user: str, cluster: str) -> set[str] | None:
    if shutil.which("squeue") is None:  # the folder has been copied off the cluster
        return set()
    # --clusters needs SLURM's accounting database, which a site with one cluster may lack.
    where = _on(cluster) if cluster and cluster != _local_cluster() else []
    try:
        listing = _ask("squeue", *where, "--noheader", "--all", "--array", f"--user={user}", "--format=%i %t")
    except subprocess.SubprocessError:
        return None
    rows = re.findall(r"^(\d\S*) (\w+)$", listing, re.MULTILINE)  # a line "CLUSTER: name" may come first
    return {job for job, state in rows if state not in _ENDED}
