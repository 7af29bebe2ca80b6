"""What an environment says about itself, in plain values that can be stored and read without torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

# How an agent is judged: against known mean rewards; on the events of a log that it agrees with; or frozen,
# on the events of a log that it has not learnt from.
Evaluation = Literal["live", "replay", "offline"]

# What a column of a run's rounds is, and so how it is drawn. An index names something, such as an arm, and
# has no curve. Nor has a term, which goes into an offline estimate. Rewards and regrets are summed over the
# rounds, and a measure is averaged.
ColumnKind = Literal["index", "term", "reward", "regret", "measure"]


@dataclass(frozen=True)
class DataDescription:
    checksum: str  # of the data files' contents, not their paths; empty for a simulation
    preprocessing: str  # one sentence
    files: list[dict[str, Any]] = field(default_factory=list)  # name, sha256, publishers (bool or None)
    rows: int | None = None
    sample: bool = False  # less than, or other than, the publisher's data
    arm_names: list[str] | None = None  # indexed by the results' `arm` column
    details: dict[str, Any] = field(default_factory=dict)  # of a log: events, clicks, logging_mean...
