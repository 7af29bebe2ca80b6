"""What a job tells its relay. The relay imports this, so it needs nothing heavy."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["running", "finished", "failed", "interrupted"]


@dataclass(frozen=True)
class Destination:
    """Where runs go. A project or entity of None is left to wandb's own settings."""

    project: str | None
    entity: str | None
    started_in: list[str]  # where the folder's commands were typed, latest first
    group: str
    panels: tuple[str, ...]  # of the saved workspace


@dataclass(frozen=True)
class Update:
    """All that is known of a run so far. It replaces any earlier update of that run."""

    run: str
    status: Status
    identity: dict[str, Any]  # arguments of `wandb.init`
    history: list[dict[str, float]]
    summary: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.identity["id"])
