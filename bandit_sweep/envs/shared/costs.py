"""The keys of an environment whose arms have costs."""

from typing import Annotated

from pydantic import Field

from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.core.spending import KEYS, UNLIMITED, Spending
from bandit_sweep.data import limits
from bandit_sweep.envs.shared.rows import RewardTable
from bandit_sweep.errors import InputError

Amount = Annotated[NonNegative, Field(le=limits.REWARD)]


@settings
class SpendingKeys:
    cost_weight: Amount
    budget: Amount | None

    def refuse_without_costs(self, cure: str) -> None:
        for key, value, usual in zip(KEYS, Spending(self.cost_weight, self.budget), UNLIMITED, strict=True):
            if value != usual:
                raise InputError(f"{key}={value:g} needs the arms' costs: {cure}")


@settings
class ListPrices(SpendingKeys):
    """The keys of a user's class, which may instead return its costs."""

    costs: list[Amount] | None


def mean_costs(rows: RewardTable) -> list[str]:
    """A note that shows which cost goes with which arm, and what budgets make sense."""
    if rows.costs is None:
        return []
    counts = len(rows.costs) if rows.offered is None else rows.offered.sum(0).clip(min=1)
    means = rows.costs.sum(0) / counts
    arms = sorted(zip(means.tolist(), rows.description.arm_names or (), strict=True))
    shown = [f"{name} {cost:.4g}" for cost, name in arms]
    return [f"mean costs: {', '.join(shown if len(shown) <= 12 else [*shown[:10], '...', shown[-1]])}"]
