"""Starts a plan's jobs where `hydra/launcher` says.

submitit is driven directly, from the settings of Hydra's submitit launchers. Their own code cannot submit
and leave, and waits for ever on a job that was killed outright.
"""

import getpass
import io
import math
import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import redirect_stderr
from typing import Any

from bandit_sweep.core.messages import warn
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.launch.slurm_queue import record_jobs, submitted_jobs
from bandit_sweep.sweep.worker.job import Job
from bandit_sweep.sweep.worker.signals import Stop

# What submitit's AutoExecutor takes under its plain name; every other parameter needs the prefix `slurm_`.
_COMMON = {"timeout_min", "cpus_per_task", "gpus_per_node", "tasks_per_node", "mem_gb", "nodes", "name"}
_COMMON |= {"stderr_to_stdout"}


def launcher_for(node: Mapping[str, Any]) -> "Launcher":
    """`node` is `hydra.launcher`, resolved."""
    return _KINDS.get(node["_target_"], HydraLauncher)(node)


class Launcher:
    """One job, in this process."""

    remote = False  # whether jobs may run on other machines
    detachable = False  # whether they live on without this process
    asks_for_gpu = False
    memory = math.inf  # bytes that a remote job may use

    def __init__(self, node: Mapping[str, Any]) -> None:
        self.node = dict(node)

    def slots(self, threads: int) -> int:
        """The most jobs that can play at once, if each has so many threads."""
        return 1

    def submit(self, folder: Folder, plan: Plan) -> None:
        """Hand the jobs over, without waiting for them. After an InputError, none was started."""

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        Job(folder, plan.name).play(0, stop)


class HydraLauncher(Launcher):
    """Any launcher plugin, through Hydra's interface."""

    remote = True

    def slots(self, threads: int) -> int:
        return sys.maxsize

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        job = Job(folder, plan.name, self.remote, parent=None if self.remote else os.getpid())
        try:
            self._launch(job, len(plan.jobs))
        except Exception as error:  # a worker was killed; the runs that it left are reported as interrupted
            if stop.cause is None:
                warn(f"a job ended early: {' '.join(str(error).split())}")

    def _launch(self, job: Job, jobs: int) -> None:
        from bandit_sweep.sweep.launch.hydra_plugin import launch_with_hydra

        launch_with_hydra(self.node, job.folder.path, job, jobs)


class JoblibLauncher(HydraLauncher):
    remote = False

    def slots(self, threads: int) -> int:
        wanted = self.node["n_jobs"]
        if type(wanted) is not int or wanted == 0:
            raise InputError(
                f"hydra.launcher.n_jobs={wanted}: should be a number of jobs, or -1 for every core"
            )
        return wanted if wanted > 0 else max(1, (_cores() + 1 + wanted) // threads)

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        (Launcher if len(plan.jobs) == 1 else HydraLauncher).wait(self, folder, plan, stop)

    def _launch(self, job: Job, jobs: int) -> None:
        from joblib import Parallel, delayed

        options = {key: self.node[key] for key in ("verbose", "timeout")}
        Parallel(jobs, "loky", batch_size=1, **options)(delayed(job)(index) for index in range(jobs))


class SubmititLauncher(Launcher):
    """submitit_local: each job is a process of this machine."""

    cluster = "local"

    def slots(self, threads: int) -> int:
        return max(1, _cores() // threads)

    def submit(self, folder: Folder, plan: Plan) -> None:
        import submitit

        from bandit_sweep.sweep.launch.submitit_job import SubmititJob

        parameters = {
            key if key in _COMMON else f"{self.cluster}_{key}": value
            for key, value in self.node.items()
            if key != "_target_" and value is not None
        }
        at_start = {
            k: parameters.pop(k) for k in list(parameters) if k.endswith(("max_num_timeout", "_python"))
        }
        job = SubmititJob(folder, plan.name, self.remote)
        try:
            executor = submitit.AutoExecutor(plan.home(folder) / "logs", self.cluster, **at_start)
            executor.update_parameters(**parameters)
            with redirect_stderr(io.StringIO()):  # what sbatch objects to is in the exception too
                self._jobs = executor.map_array(job, range(len(plan.jobs)))
        except (RuntimeError, ValueError, NameError) as error:  # submitit raises all three for bad settings
            raise InputError(f"the jobs could not be submitted: {' '.join(str(error).split())}") from None

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        while not all(job.done() for job in self._jobs):
            time.sleep(0.2)


class SlurmLauncher(SubmititLauncher):
    cluster = "slurm"
    remote = detachable = True

    def __init__(self, node: Mapping[str, Any]) -> None:
        super().__init__(node)
        for key in ("timeout_min", "signal_delay_s", "mem_gb"):  # on `resume`, Hydra has not checked them
            if type(node[key]) is not int and (key, node[key]) != ("mem_gb", None):
                raise InputError(f"hydra.launcher.{key}={node[key]}: should be a whole number")
        resources = self.node | {k.replace("-", "_"): v for k, v in node["additional_parameters"].items()}
        self.asks_for_gpu = "gpu" in str(resources.get("gres")) or any(
            value for key, value in resources.items() if key.startswith("gpus")
        )
        self.memory = node["mem_gb"] * 2**30 if node["mem_gb"] else math.inf
        if node["mem_per_cpu"] or node["mem_per_gpu"]:  # sbatch takes only one of the three
            self.node["mem_gb"], self.memory = None, math.inf
        if node["signal_delay_s"] >= 60 * node["timeout_min"]:
            raise InputError(
                f"hydra.launcher.signal_delay_s={node['signal_delay_s']}: should be under the time limit, "
                f"hydra.launcher.timeout_min={node['timeout_min']}, or each job is stopped as it starts"
            )

    def slots(self, threads: int) -> int:
        return sys.maxsize

    def submit(self, folder: Folder, plan: Plan) -> None:
        if shutil.which("sbatch") is None:
            raise InputError("SLURM's sbatch is not on this machine: use hydra/launcher=local or basic")
        super().submit(folder, plan)
        log = "stdout" if self.node["stderr_to_stdout"] else "stderr"
        logs = {job.job_id: f"logs/{getattr(job.paths, log).name}" for job in self._jobs}
        record_jobs(folder, plan, getpass.getuser(), logs)
        array = re.sub(r"_.*", "", self._jobs[0].job_id)
        print(f"Submitted SLURM job {array}; `scancel {array}` stops it.", flush=True)

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        """Ask the controller ever less often. Stopping this process leaves the jobs running."""
        started = asked = time.monotonic()
        while stop.cause is None:
            time.sleep(0.2)
            if (now := time.monotonic()) - asked > min(1 + (now - started) / 30, 60):
                asked = now
                if not any(job.alive for job in submitted_jobs(folder, [plan])):
                    return


_KINDS: dict[str, type[Launcher]] = {
    "hydra._internal.core_plugins.basic_launcher.BasicLauncher": Launcher,
    "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher": JoblibLauncher,
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.LocalLauncher": SubmititLauncher,
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher": SlurmLauncher,
}


def _cores() -> int:
    from joblib import cpu_count  # it heeds affinity and a container's quota

    return int(cpu_count())
