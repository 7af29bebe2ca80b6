"""SLURM: one array of the jobs that need a GPU, and one of those that do not."""

import getpass
import math
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bandit_sweep.core.messages import count, warn
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.launch import slurm_resources
from bandit_sweep.sweep.launch.slurm_queue import cancel, record_jobs, submitted_jobs
from bandit_sweep.sweep.launch.submitit_launcher import SubmititLauncher
from bandit_sweep.sweep.worker.signals import Stop

# These say how to reach the cluster. SLURM's other variables describe the allocation that we may be in.
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE")


class SlurmLauncher(SubmititLauncher):
    cluster = "slurm"
    remote = detachable = True

    def _check_keys(self) -> None:
        self._as_given, self._without_gpu = slurm_resources.of_both_kinds(self.node)
        self.offers_gpu = slurm_resources.asks_for_gpu(self._as_given)
        self.memory = (self._without_gpu["mem_gb"] or math.inf) * 2**30

    def slots(self, threads: int) -> int:
        return sys.maxsize

    def submit(self, folder: Folder, plan: Plan, gpu_jobs: int) -> None:
        if shutil.which("sbatch") is None:
            raise InputError("SLURM's sbatch is not on this machine: use hydra/launcher=local or basic")
        arrays: dict[str, list[Any]] = {}
        try:
            with _outside_any_allocation():
                if gpu_jobs:
                    arrays["GPU"] = self._submit_gpu_jobs(folder, plan, range(gpu_jobs))
                if rest := range(gpu_jobs, len(plan.jobs)):
                    arrays["CPU"] = self._submit_cpu_jobs(folder, plan, rest)
            logs = {job.job_id: self._log_of(job) for array in arrays.values() for job in array}
            record_jobs(folder, plan, getpass.getuser(), logs)
        except BaseException:  # no job may run that the folder does not know of
            cancel([_id_of(array) for array in arrays.values()])
            raise
        ids = " ".join(map(_id_of, arrays.values()))
        if len(arrays) == 1:
            print(f"Submitted SLURM job {ids}; `scancel {ids}` stops it.", flush=True)
        else:
            both = [f"{_id_of(array)} ({count(len(array), f'{kind} job')})" for kind, array in arrays.items()]
            print(f"Submitted SLURM jobs {' and '.join(both)}; `scancel {ids}` stops them.", flush=True)

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        """Ask the controller ever less often. Stopping this process leaves the jobs running."""
        started = asked = time.monotonic()
        while stop.cause is None:
            time.sleep(0.2)
            if (now := time.monotonic()) - asked > min(1 + (now - started) / 30, 60):
                asked = now
                if not any(job.alive for job in submitted_jobs(folder, [plan])):
                    return

    def _submit_gpu_jobs(self, folder: Folder, plan: Plan, jobs: range) -> list[Any]:
        from bandit_sweep.core.devices import AUTO_IN_GPU_JOB

        device = AUTO_IN_GPU_JOB if plan.options["device"] == "auto" else None
        return self._submit_array(folder, plan, self._as_given, jobs, device)

    def _submit_cpu_jobs(self, folder: Folder, plan: Plan, jobs: range) -> list[Any]:
        device = "cpu" if self.offers_gpu else None  # a node may show them GPUs that are other jobs'
        try:
            return self._submit_array(folder, plan, self._without_gpu, jobs, device)
        except InputError as refusal:
            if not self.offers_gpu or self.node.get("cpu_jobs"):
                raise
            array = self._submit_array(folder, plan, self._as_given, jobs, device)
            warn(
                f"each job asks for a GPU, though {len(jobs)} will use none, because without one {refusal}. "
                "+hydra.launcher.cpu_jobs.partition=NAME sends those elsewhere"
            )
            return array

    def _log_of(self, job: Any) -> Path:
        return Path(job.paths.stdout if self.node["stderr_to_stdout"] else job.paths.stderr)


def _id_of(array: list[Any]) -> str:
    return str(array[0].job_id).partition("_")[0]


@contextmanager
def _outside_any_allocation() -> Iterator[None]:
    """sbatch hands its environment to the job, whose srun would take the cores, memory and tasks of our own
    allocation for its own. submitit's `clean_env` also hides SLURM_CONF and the user's SBATCH_ defaults."""
    names = [name for name in os.environ if name.startswith(("SLURM_", "SLURMD_", "SRUN_"))]
    hidden = {name: os.environ.pop(name) for name in names if name not in _OF_THE_SITE}
    try:
        yield
    finally:
        os.environ.update(hidden)
