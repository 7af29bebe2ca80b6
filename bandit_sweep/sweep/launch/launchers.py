"""Which of our launchers serves the `hydra/launcher` that was chosen."""

import sys
from collections.abc import Mapping
from typing import Any

from bandit_sweep.core.messages import warn
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.launch.base import Launcher, one_line
from bandit_sweep.sweep.launch.local import LocalLauncher
from bandit_sweep.sweep.launch.slurm import SlurmLauncher
from bandit_sweep.sweep.launch.submitit_launcher import SubmititLauncher
from bandit_sweep.sweep.worker.job import Job
from bandit_sweep.sweep.worker.signals import Stop

_BY_TARGET: dict[str, type[Launcher]] = {
    "hydra._internal.core_plugins.basic_launcher.BasicLauncher": Launcher,
    "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher": LocalLauncher,
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.LocalLauncher": SubmititLauncher,
    "hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher": SlurmLauncher,
}


def launcher_for(node: Mapping[str, Any]) -> Launcher:
    return _BY_TARGET.get(node["_target_"], PluginLauncher)(node)


class PluginLauncher(Launcher):
    """Any other launcher plugin, through Hydra's interface."""

    remote = True

    def _check_keys(self) -> None:
        """The plugin checks its own keys."""

    def slots(self, threads: int) -> int:
        return sys.maxsize

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        from bandit_sweep.sweep.launch.hydra_plugin import launch_with_hydra

        try:
            launch_with_hydra(self.node, folder.path, Job(folder, plan.name, remote=True), len(plan.jobs))
        except Exception as error:  # the runs that it left are reported as interrupted
            if stop.cause is None:
                warn(f"a job ended early: {one_line(error)}")
