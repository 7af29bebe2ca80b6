"""The two keys that say what costs count for. The runs of one pack may differ in both."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

KEYS = ("env.cost_weight", "env.budget")  # of the fields, in their order


class Spending(NamedTuple):
    """As it stands, costs are recorded and change nothing."""

    cost_weight: float = 0.0  # Agents maximise the reward less this times the cost.
    budget: float | None = None  # the most that a round may cost, on average over the run

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From dotted keys, of which any may be absent."""
        return cls(*(settings.get(key, usual) for key, usual in zip(KEYS, cls(), strict=True)))


UNLIMITED = Spending()
# The settings of an environment that has no costs.
NO_COSTS: dict[str, Any] = {"costs": None, **UNLIMITED._asdict()}
