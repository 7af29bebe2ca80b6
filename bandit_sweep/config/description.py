"""All that is known of a run before it is played, but for its seed. `describe.py` makes one."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.datasets import ColumnKind, DataDescription
from bandit_sweep.core.evaluations import Evaluation
from bandit_sweep.core.spending import UNLIMITED, Spending

# Among the settings of a user's environment: whether its contexts are scaled for the built-in agents.
# It is settled at planning, so a run is resumed as it was begun.
SCALE_CONTEXTS = "env.scale_contexts"


@dataclass(frozen=True)
class Cost:
    """Estimates, by which runs are packed."""

    lane_work: float  # multiply-adds a round
    lane_bytes: int
    resident_bytes: int  # what a pack holds whatever its lanes, such as the data


@dataclass(frozen=True)
class RunDescription:
    name: str  # AGENT-ENV-DIGEST, the identity: equal exactly where runs may be pooled
    agent: str  # the config groups' choices
    env: str
    presets: dict[str, str]  # and those of `model` and `update`
    config: dict[str, Any]  # the four groups, `rounds` and the conditions, resolved
    settings: dict[str, Any]  # those that can change play, by dotted key
    paths: dict[str, str]  # the settings that name a user's file; the data's checksum stands for them
    tuned: list[str]  # the keys that `tune=true` expanded
    data: DataDescription
    evaluation: Evaluation
    columns: dict[str, ColumnKind]  # those that its evaluation may give it
    horizon: int  # `rounds`, or an estimate of the rounds in a whole log
    cost: Cost

    @property
    def rounds(self) -> int | None:
        """None plays a log to its end."""
        return self.config["rounds"]

    @property
    def conditions(self) -> Conditions:
        return Conditions.of(self.settings)

    @property
    def spending(self) -> Spending:
        """A user's class without costs may have a `budget` of its own."""
        return Spending.of(self.settings) if self.data.has_costs else UNLIMITED

    def kind_of(self, column: str) -> ColumnKind:
        """A column that the agent records is a measure."""
        return self.columns.get(column) or self.evaluation.columns.get(column, "measure")


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def varying(settings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys that take several values, among the settings that have them."""
    values = defaultdict(set)
    for one in settings:
        for key, value in one.items():
            values[key].add(json.dumps(value, sort_keys=True))
    return [key for key, seen in values.items() if len(seen) > 1]
