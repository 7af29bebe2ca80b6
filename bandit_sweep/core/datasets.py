"""What an environment says about itself, in plain values that can be stored and read without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# What a column of a run's rounds is, and so how it is drawn. An index names something, such as an arm, and
# has no curve. Nor has a term, which goes into an offline estimate. Rewards and regrets are summed over the
# rounds, and a measure is averaged.
ColumnKind = Literal["index", "term", "reward", "regret", "measure"]


class LogSummary(NamedTuple):
    """What a run's record says of its log."""

    events: int
    clicks: int  # rewards other than 0
    units: int  # groups of events that are independent of each other
    reward_range: Sequence[float]  # the least and the largest
    least_propensity: float
    uniform_ctr: float  # the uniform policy's mean reward
    uniform_ctr_se: float
    logging_mean: float  # the logging policy's; None in a stored run that could not tell
    logging_se: float
    # If it is read in order: some numbers of events from its start, and the sum of the rewards of each.
    reward_sums: Sequence[Sequence[float]] = ()
    faults: Sequence[str] = ()  # what biases the estimates, so that the report names no winner
    gaps: Sequence[str] = ()  # arms that had no chance in some events, which hinders only some agents
    dependence: str = ""  # how events make units; empty if they are independent
    reward: str = ""  # its name; empty in a run that an earlier release stored
    periods: Sequence[str] = ()  # offline: when each begins
    timed: bool = False  # whether they are known to run from the oldest to the newest
    counted_from: int = 0  # the first period that a verdict counts
    change: str = ""  # why no earlier one counts
    first_end: int = 0  # if the time is not known: the periods at the file's start that differ too
    may_be_late: bool = False  # whether rewards that have yet to arrive could explain the change

    def rewarded(self, events: float) -> str:
        """That many events whose reward is not 0, in words."""
        return f"{events:,.0f} events whose {self.reward_name} is not 0"

    @property
    def reward_name(self) -> str:
        return repr(self.reward) if self.reward not in ("", "reward") else "reward"

    def as_details(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value or name != "reward_sums"}


@dataclass(frozen=True)
class DataDescription:
    checksum: str  # of the data files' contents, not their paths; empty for a simulation
    preprocessing: str  # one sentence
    files: list[dict[str, Any]] = field(default_factory=list)  # name, sha256, publishers (bool or None)
    rows: int | None = None
    sample: bool = False  # less than, or other than, the publisher's data
    arm_names: list[str] | None = None  # indexed by the results' `arm` column
    details: dict[str, Any] = field(default_factory=dict)  # of a log: its summary, and what its format adds

    @property
    def has_costs(self) -> bool:
        return bool(self.details.get("has_costs"))

    @property
    def log(self) -> LogSummary:
        return LogSummary(**{name: self.details[name] for name in LogSummary._fields if name in self.details})
