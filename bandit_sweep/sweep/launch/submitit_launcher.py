"""submitit, driven from the settings of Hydra's submitit launchers.

Their own code cannot submit and leave, and waits for ever on a job that was killed outright.
"""

import io
import time
from collections.abc import Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.launch.base import Launcher, cores, one_line
from bandit_sweep.sweep.worker.signals import Stop

# What submitit's AutoExecutor takes under its plain name; every other parameter needs the cluster's prefix.
_COMMON = {"timeout_min", "cpus_per_task", "gpus_per_node", "tasks_per_node", "mem_gb", "nodes", "name"}
_COMMON |= {"stderr_to_stdout"}


class SubmititLauncher(Launcher):
    """submitit_local: each job is a process of this machine."""

    cluster = "local"

    def _check_keys(self) -> None:
        """submitit checks its own keys."""

    def slots(self, threads: int) -> int:
        return max(1, cores() // threads)

    def submit(self, folder: Folder, plan: Plan, gpu_jobs: int) -> None:
        self._jobs = self._submit_array(folder, plan, self.node, range(len(plan.jobs)))

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        while not all(job.done() for job in self._jobs):
            time.sleep(0.2)

    def _folder_of_logs(self, folder: Folder, plan: Plan, node: Mapping[str, Any]) -> Path:
        return Path(node.get("submitit_folder") or plan.home(folder) / "logs")

    def _submit_array(
        self, folder: Folder, plan: Plan, node: Mapping[str, Any], jobs: range, device: str | None = None
    ) -> list[Any]:
        """submitit's handle for each of `jobs`."""
        import submitit

        from bandit_sweep.sweep.launch.submitit_job import SubmititJob

        parameters = {
            key if key in _COMMON else f"{self.cluster}_{key}": value
            for key, value in node.items()
            if key not in ("_target_", "submitit_folder") and value is not None
        }
        at_start = {
            k: parameters.pop(k) for k in list(parameters) if k.endswith(("max_num_timeout", "_python"))
        }
        logs = self._folder_of_logs(folder, plan, node)
        try:
            executor = submitit.AutoExecutor(logs, self.cluster, **at_start)
            executor.update_parameters(**parameters)
            # submitit would add --wckey=submitit, which some sites refuse; update_parameters drops a None.
            executor.parameters.setdefault("wckey", None)
            with redirect_stderr(io.StringIO()):  # what sbatch objects to is in the exception too
                return executor.map_array(SubmititJob(folder, plan.name, self.remote, device=device), jobs)
        except (RuntimeError, ValueError, NameError, AssertionError) as error:  # all mean bad settings
            raise InputError(f"the jobs could not be submitted: {one_line(error)}") from None
