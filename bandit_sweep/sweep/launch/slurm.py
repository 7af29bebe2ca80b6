"""SLURM: one array of the jobs that need a GPU, and one of those that do not."""

import getpass
import math
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bandit_sweep.core.messages import count, warn
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.launch import slurm_resources
from bandit_sweep.sweep.launch.slurm_queue import JobId, cancel, cancel_commands, record_jobs, submitted_jobs
from bandit_sweep.sweep.launch.submitit_launcher import SubmititLauncher
from bandit_sweep.sweep.worker.signals import Stop

# These say how to reach the cluster. SLURM's other variables describe the allocation that we may be in.
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE")


class _Array(NamedTuple):
    id: JobId
    logs: dict[JobId, Path]  # of its jobs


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
        arrays: dict[str, _Array] = {}
        try:
            with _outside_any_allocation():
                if gpu_jobs:
                    arrays["GPU"] = self._submit_gpu_jobs(folder, plan, range(gpu_jobs))
                if rest := range(gpu_jobs, len(plan.jobs)):
                    arrays["CPU"] = self._submit_cpu_jobs(folder, plan, rest, arrays.get("GPU"))
            logs = {job: log for array in arrays.values() for job, log in array.logs.items()}
            record_jobs(folder, plan, getpass.getuser(), logs)
        except BaseException:  # no job may run that the folder does not know of
            cancel([array.id for array in arrays.values()])
            raise
        ids = [array.id for array in arrays.values()]
        stop = "; ".join(map(" ".join, cancel_commands(ids)))
        if len(arrays) == 1:
            print(f"Submitted SLURM job {ids[0]}; `{stop}` stops it.", flush=True)
        else:
            both = [f"{array.id} ({count(len(array.logs), f'{kind} job')})" for kind, array in arrays.items()]
            print(f"Submitted SLURM jobs {' and '.join(both)}; `{stop}` stops them.", flush=True)

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        """Ask the controller ever less often. Stopping this process leaves the jobs running."""
        started = asked = time.monotonic()
        while stop.cause is None:
            time.sleep(0.2)
            if (now := time.monotonic()) - asked > min(1 + (now - started) / 30, 60):
                asked = now
                if not any(job.alive for job in submitted_jobs(folder, [plan])):
                    return

    def _submit_gpu_jobs(self, folder: Folder, plan: Plan, jobs: range) -> _Array:
        from bandit_sweep.core.devices import AUTO_IN_GPU_JOB

        device = AUTO_IN_GPU_JOB if plan.options["device"] == "auto" else None
        return self._sbatch(folder, plan, self._as_given, jobs, device)

    def _submit_cpu_jobs(self, folder: Folder, plan: Plan, jobs: range, earlier: _Array | None) -> _Array:
        device = "cpu" if self.offers_gpu else None  # a node may show them GPUs that are other jobs'
        apart = {}
        if earlier and (earlier.id.cluster or "clusters" in self._without_gpu["additional_parameters"]):
            # Two clusters may give both arrays one number, by which submitit names their files.
            apart["submitit_folder"] = self._folder_of_logs(folder, plan, self._without_gpu) / "cpu"
        try:
            return self._sbatch(folder, plan, self._without_gpu | apart, jobs, device)
        except InputError as refusal:
            if not self.offers_gpu or self.node.get("cpu_jobs"):
                raise
            array = self._sbatch(folder, plan, self._as_given | apart, jobs, device)
            warn(
                f"each job asks for a GPU, though {len(jobs)} will use none, because without one {refusal}. "
                "+hydra.launcher.cpu_jobs.partition=NAME sends those elsewhere"
            )
            return array

    def _sbatch(
        self, folder: Folder, plan: Plan, settings: dict[str, Any], jobs: range, device: str | None
    ) -> _Array:
        with _answers_of_sbatch() as answers:
            handles = self._submit_array(folder, plan, settings, jobs, device)
        named = re.search(r"job \d+ on cluster (\S+)", answers[-1])
        # A site's wrapper of sbatch may not pass that on.
        asked = os.environ.get("SBATCH_CLUSTERS") or settings["additional_parameters"].get("clusters", "")
        cluster, merged = named[1] if named else asked, self.node["stderr_to_stdout"]
        logs = {JobId(j.job_id, cluster): Path(j.paths.stdout if merged else j.paths.stderr) for j in handles}
        return _Array(JobId(handles[0].job_id.partition("_")[0], cluster), logs)


@contextmanager
def _answers_of_sbatch() -> Iterator[list[str]]:
    """Only sbatch knows which of several clusters it chose, and submitit keeps just the job's number."""
    from unittest.mock import patch

    from submitit import SlurmExecutor

    answers, number_in = [], SlurmExecutor._get_job_id_from_submission_command

    def kept(answer: str) -> str:
        answers.append(answer)
        return number_in(answer)

    with patch.object(SlurmExecutor, "_get_job_id_from_submission_command", staticmethod(kept)):
        yield answers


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
