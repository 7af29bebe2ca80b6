"""A plan: everything one command resolved, written once. Jobs and `resume` read it and never recompose."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bandit_sweep.config.description import RunDescription
from bandit_sweep.core.messages import gigabytes
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import FORMAT_VERSION, Folder

_ROUND_WORK, _LANE_WORK = 1e6, 2e4  # a round's overheads, as the multiply-adds that would take as long


class PlannedRun(NamedTuple):
    description: RunDescription
    seed: int

    @property
    def name(self) -> str:
        return f"{self.description.name}-seed{self.seed}"


@dataclass(frozen=True)
class Pack:
    """Runs that are played as one computation, a lane each."""

    name: str
    runs: list[PlannedRun]
    sources: dict[str, str]  # a digest of the package, and of each module of the user's that plays
    code: str  # a digest of `sources`
    command: str

    @property
    def first(self) -> RunDescription:
        """For what its runs have in common: the agent, the environment, the horizon and the cost."""
        return self.runs[0].description

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs]

    @property
    def bytes(self) -> int:
        return self.first.cost.resident_bytes + len(self.runs) * self.first.cost.lane_bytes

    @property
    def round_work(self) -> float:
        return len(self.runs) * self.first.cost.lane_work

    @property
    def work(self) -> float:
        """A number that is roughly proportional to the time that the pack takes."""
        return max(self.first.horizon, 1) * (_ROUND_WORK + len(self.runs) * _LANE_WORK + self.round_work)

    def check_fits(self, memory: float, where: str) -> None:
        if self.bytes > memory:
            what = "one run" if len(self.runs) == 1 else f"a pack of {len(self.runs)} runs"
            raise InputError(
                f"agent={self.first.agent} on env={self.first.env} needs about {gigabytes(self.bytes)} for "
                f"{what}, and {where} has {gigabytes(memory)}: choose a smaller model, fewer rounds or more "
                "memory"
            )

    def planned_record(self, run: PlannedRun) -> dict[str, Any]:
        """What run.json will hold, as far as it is known beforehand."""
        description = run.description
        return {
            "format_version": FORMAT_VERSION,
            "run": run.name,
            "agent": description.agent,
            "env": description.env,
            "presets": description.presets,
            "seed": run.seed,
            "rounds": description.rounds,
            "settings": description.settings,
            "config": description.config | {"seed": run.seed},
            "tuned": description.tuned,
            "data": vars(description.data),
            "code": self.code,
            "sources": self.sources,
            "provenance": {"command": self.command, "versions": {}},
            "lanes": self.seeds,
        }


@dataclass(frozen=True)
class Plan:
    name: str
    packs: list[Pack]
    jobs: list[list[str]]  # each job's packs, by name, in the order of play
    options: dict[str, Any]
    launcher: dict[str, Any]  # Hydra's `hydra.launcher`
    module_dirs: list[str]  # where the user's modules were importable from; first, where the command ran
    data_dir: str | None  # BANDIT_SWEEP_DATA

    def home(self, folder: Folder) -> Path:
        return folder.plans / self.name

    def stop_file(self, folder: Folder) -> Path:
        """A command that is stopped creates this file, which tells its jobs to stop too."""
        return self.home(folder) / "stop"


def latest_packs(plans: list[Plan]) -> list[Pack]:
    """Each pack once, as the latest plan that lists it has it. No run is in two packs."""
    return list({pack.name: pack for plan in plans for pack in plan.packs}.values())
