"""A job: a list of packs from a plan, played one after another. It is all that a launcher has to carry."""

import os
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bandit_sweep.core.streams import outlive_readers
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.pack_locks import PackLock
from bandit_sweep.results.plan import Plan
from bandit_sweep.results.plan_file import read_plan
from bandit_sweep.sweep.worker.signals import Stop, catching


def restore_surroundings(plans: Iterable[Plan]) -> None:
    """Find the user's modules and data where they were found at planning."""
    for plan in plans:
        sys.path[:0] = plan.module_dirs
        if plan.data_dir and not os.environ.get("BANDIT_SWEEP_DATA"):
            os.environ["BANDIT_SWEEP_DATA"] = plan.data_dir


@dataclass(frozen=True)
class Job:
    folder: Folder
    plan: str
    remote: bool = False  # whether it may run on another machine than its command
    parent: int | None = None  # a process that this job must not outlive
    device: str | None = None  # in place of the plan's

    def play(self, index: int, stop: Stop) -> None:
        from bandit_sweep.sweep.worker.player import Player  # late: signals are caught while torch loads

        plan = read_plan(self.folder, self.plan)
        if self.device:
            plan = replace(plan, options=plan.options | {"device": self.device})
        restore_surroundings([plan])
        player = Player(self.folder, plan, stop, self._is_orphan, self.remote)
        packs = {pack.name: pack for pack in plan.packs}
        waiting = [packs[name] for name in plan.jobs[index]]
        # A pack that killed its last job (a crash, no memory) may do so again: let the others finish first.
        waiting.sort(key=lambda pack: PackLock(self.folder, pack.name).was_abandoned())
        # A pack that another job holds is tried again, in case that job dies.
        with player.mirror:
            while waiting := [p for p in waiting if not player.is_stopping() and not player.attempt(p)]:
                time.sleep(player.tick)

    def __call__(self, index: int) -> None:
        outlive_readers()
        with catching() as stop:
            self.play(index, stop)
        if self._is_orphan():
            os._exit(1)  # joblib's worker would idle for minutes

    def _is_orphan(self) -> bool:
        return self.parent not in (None, os.getppid(), os.getpid())
