"""The state of every planned run. Only `finished` and `failed` are stored; the rest is derived."""

from dataclasses import dataclass
from typing import Any

from bandit_sweep.config.description import RunDescription
from bandit_sweep.results.folder import Folder, names_in, read_json
from bandit_sweep.results.pack_locks import PackLock, started_packs
from bandit_sweep.results.plan import Pack, Plan, PlannedRun, latest_packs
from bandit_sweep.results.plan_file import read_plans

STATUSES = ("finished", "running", "pending", "interrupted", "failed")
_PENDING = ("pending", 0, None)


@dataclass(frozen=True)
class RunStatus:
    name: str
    description: RunDescription
    seed: int
    pack: Pack
    status: str
    round: int  # how far it has come, if running or interrupted
    cause: str | None  # why it was interrupted

    def planned_record(self) -> dict[str, Any]:
        return self.pack.planned_record(PlannedRun(self.description, self.seed))

    def record(self, folder: Folder) -> dict[str, Any]:
        if self.status == "finished":
            # A run that finished untuned becomes a trial once a later command tunes over it.
            return folder.record(self.name) | {"tuned": self.description.tuned}
        if self.status == "failed":
            return self.planned_record() | {"error": read_json(folder.failure_file(self.name))["error"]}
        return self.planned_record()


def run_statuses(folder: Folder, plans: list[Plan] | None = None) -> list[RunStatus]:
    """In the order of planning."""
    # A job writes its runs before it deletes its heartbeat, so heartbeats are read first.
    playing = {pack: _playing(PackLock(folder, pack)) for pack in started_packs(folder)}
    settled = dict.fromkeys(folder.failed(), "failed") | dict.fromkeys(folder.finished(), "finished")
    present = set(names_in(folder.runs))
    runs = []
    for pack in latest_packs(read_plans(folder) if plans is None else plans):
        for run in pack.runs:
            state = (settled[run.name], 0, None) if run.name in settled else playing.get(pack.name, _PENDING)
            if state is _PENDING and run.name in present and (lost := folder.missing_files(run.name)):
                state = ("interrupted", 0, f"it had finished, but has lost its {' and '.join(lost)}")
            runs.append(RunStatus(run.name, run.description, run.seed, pack, *state))
    return runs


def _playing(lock: PackLock) -> tuple[str, int, str | None]:
    if (beat := lock.heartbeat()) is None:
        return _PENDING
    if lock.is_live():
        return "running", beat.round, None
    return "interrupted", beat.round, beat.stopped or f"its job died on {beat.host}"
