"""What is left to do, given what an output folder already holds."""

import dataclasses
from dataclasses import dataclass

from bandit_sweep.config.description import RunDescription, digest
from bandit_sweep.core.messages import count, warn
from bandit_sweep.core.spending import Spending
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder, read_json
from bandit_sweep.results.plan import Pack, PlannedRun
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.results.statuses import RunStatus, run_statuses
from bandit_sweep.results.upgrade import upgraded_config
from bandit_sweep.sweep import code_digests
from bandit_sweep.sweep.launch.slurm_queue import submitted_jobs
from bandit_sweep.sweep.options import Options
from bandit_sweep.sweep.plan.packing import Packer


@dataclass(frozen=True)
class Remaining:
    packs: list[Pack]  # all that the command is about
    to_play: list[Pack]
    to_retry: list[str]  # failed runs
    settled: set[str]  # runs of `packs` that stay as they are
    missing: int  # runs that `to_play` will settle
    elsewhere: int  # runs that are left to jobs already running or queued


class FolderState:
    """The folder as a command finds it. The folder need not exist."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.plans = read_plans(folder)
        self._runs = {run.name: run for run in run_statuses(folder, self.plans)}

    def packs_for(self, wholes: list[Pack], packer: Packer) -> list[Pack]:
        """A pack that was planned before keeps its members; only further runs make new packs."""
        packs = []
        for whole in wholes:
            wanted = {run.description.name: run.description for run in whole.runs}
            known = [self._runs[run.name] for run in whole.runs if run.name in self._runs]
            for old in {run.pack.name: run.pack for run in known}.values():
                runs = [PlannedRun(_renewed(one, wanted, whole.first), seed) for one, seed in old.runs]
                packs.append(dataclasses.replace(whole, name=old.name, runs=runs))
            if further := [run for run in whole.runs if run.name not in self._runs]:
                packs += packer.cut(dataclasses.replace(whole, runs=further))
        return packs

    def unfinished_packs(self) -> list[Pack]:
        """The packs that lack a finished run, with the digests of today's code."""
        packs = {run.pack.name: run.pack for run in self._runs.values() if run.status != "finished"}
        return [_playable(pack) for pack in packs.values()]

    def remaining(self, packs: list[Pack], options: Options, wait_for_others: bool) -> Remaining:
        self._check_code(packs, options.allow_changed_code)
        taken = {pack for job in submitted_jobs(self._folder, self.plans) if job.alive for pack in job.packs}
        if not wait_for_others:
            taken |= {run.pack.name for run in self._runs.values() if run.status == "running"}
        to_play, to_retry, to_settle, elsewhere = [], [], 0, 0
        for pack in packs:
            known = [self._runs[run.name] for run in pack.runs if run.name in self._runs]
            missing = len(pack.runs) - sum(run.status in ("finished", "failed") for run in known)
            again = [run.name for run in known if self._is_retried(run, pack, options.retry)]
            if missing and pack.name in taken:
                elsewhere += missing
            elif missing or again:
                to_play.append(pack)
                to_retry += again
                to_settle += missing + len(again)
        over = {name for name, run in self._runs.items() if run.status in ("finished", "failed")}
        settled = over.intersection(run.name for pack in packs for run in pack.runs).difference(to_retry)
        return Remaining(packs, to_play, to_retry, settled, to_settle, elsewhere)

    def _is_retried(self, run: RunStatus, pack: Pack, retry: bool) -> bool:
        """A failed run is played again on request, or if its code has changed since."""
        failure = self._folder.failure_file(run.name)
        return run.status == "failed" and (retry or read_json(failure)["code"] != pack.code)

    def _check_code(self, packs: list[Pack], allowed: bool) -> None:
        now = {name: digest for pack in packs for name, digest in pack.sources.items()}
        # Every finished run has the code of some plan. If all plans have today's, no run.json need be read.
        if not any(code_digests.changed(pack.sources, now) for plan in self.plans for pack in plan.packs):
            return
        finished = (self._folder.record(name) for name, run in self._runs.items() if run.status == "finished")
        stale = [changed for one in finished if (changed := code_digests.changed(one["sources"], now))]
        changes = stale or [code_digests.changed(run.pack.sources, now) for run in self._runs.values()]
        names = ", ".join(sorted({name for changed in changes for name in changed}))
        news = f"the code of {names} has changed since"
        if stale:
            news += f" {count(len(stale), 'run')} in {self._folder.path} finished"
            if not allowed:
                raise InputError(f"{news}: use a new folder, or add allow_changed_code=true to keep both")
            warn(f"{news}; they are kept, and each run records its code")
        elif names:
            warn(f"{news} the last plan; no run had finished with the old code, and the new is used")


def _playable(stored: Pack) -> Pack:
    sources = code_digests.sources(stored.first.settings)
    runs = [PlannedRun(_upgraded(description), seed) for description, seed in stored.runs]
    return dataclasses.replace(stored, runs=runs, sources=sources, code=digest(sources))


def _upgraded(stored: RunDescription) -> RunDescription:
    """Reading a plan imports no user's class, so it leaves a subclass of a built-in one as it was stored."""
    return dataclasses.replace(stored, config=upgraded_config(stored.config))


def _renewed(old: RunDescription, wanted: dict[str, RunDescription], asked: RunDescription) -> RunDescription:
    """A member of an earlier pack, as today's command describes it.

    The command may not ask for every member. The others share their data with `asked`, a run that it does ask
    for, so they take its paths: the files may have moved.
    """
    if new := wanted.get(old.name):
        return dataclasses.replace(new, tuned=sorted({*old.tuned, *new.tuned}))
    env = asked.config["env"] | {
        key: old.config["env"][key] for key in Spending._fields if key in old.config["env"]
    }
    return _upgraded(dataclasses.replace(old, config=old.config | {"env": env}, paths=asked.paths))
