"""What every launcher can do, and the plainest one."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import Plan
from bandit_sweep.sweep.options import Options
from bandit_sweep.sweep.worker.job import Job
from bandit_sweep.sweep.worker.signals import Stop


class Launcher:
    """One job, in this process."""

    remote = False  # whether jobs may run on other machines
    detachable = False  # whether they live on without this process
    offers_gpu = False  # whether a remote job gets a GPU if its packs need one
    memory = math.inf  # bytes that a remote job without a GPU may use

    def __init__(self, node: Mapping[str, Any]) -> None:
        """`node` is `hydra.launcher`, resolved."""
        self.node = dict(node)
        self._check_keys()

    def _check_keys(self) -> None:
        for key in self.node.keys() - {"_target_"}:
            raise InputError(f"hydra.launcher.{key}: hydra/launcher=basic has no settings; choose another")

    def slots(self, threads: int) -> int:
        """The most jobs that can play at once, if each has so many threads."""
        return 1

    def at_once(self, threads: int) -> int:
        """The most jobs that play at full speed together."""
        most = self.node.get("array_parallelism") if self.remote else max(1, cores() // threads)
        return min(self.slots(threads), most or sys.maxsize)

    @contextmanager
    def standing_by(self, most_packs: int, options: Options) -> Iterator[None]:
        """Entered before anything is planned, and left once the jobs are over."""
        yield

    def submit(self, folder: Folder, plan: Plan, gpu_jobs: int) -> None:
        """Hand the jobs over, without waiting for them. After an InputError, none was started.

        The first `gpu_jobs` of them need a GPU.
        """

    def wait(self, folder: Folder, plan: Plan, stop: Stop) -> None:
        Job(folder, plan.name).play(0, stop)


def cores() -> int:
    from joblib import cpu_count  # it heeds affinity and a container's quota

    return int(cpu_count())


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
