"""What costs count for in a policy: its run's weight on them, and the price that keeps its budget.

The pacer's last price will not do. It allows for bonuses that a policy lacks, and swings as the money runs
out. So a policy's price is the one at which its own choices, on the table's rows, spend the budget. Where the
spending jumps past the budget at that price, each choice is drawn from the two sides of the jump.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import generator
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.envs.shared.rows import RewardTable
from bandit_sweep.errors import InputError
from bandit_sweep.models.cost_model import CostModel
from bandit_sweep.toolkit.base import LaneAgent

_MOST_ROWS, _ROWS_AT_ONCE = 8192, 1024
_PRICE_RANGE, _HALVINGS = 1e12, 30  # on either side of the scores' size over the costs'
_SLACK = 1.05  # A budget that only the cheapest arm keeps may be missed by so much on a sample of the rows.


@dataclass
class Pricing:
    """Its weight and prices are in the units of the rewards that the agent is shown."""

    weight: float
    charges_the_weight: bool  # If not, the agent has learnt rewards less their weighed costs.
    prices: list[list[float]]  # the budget's, each with the probability that a choice is made at it
    costs: CostModel

    @classmethod
    def from_json(cls, stored: dict[str, Any], agent: LaneAgent) -> Self:
        costs = CostModel(agent.problem, agent.lanes, stored["costs"]["ends"])
        costs.restore(stored["costs"])
        return cls(stored["weight"], stored["charges_the_weight"], stored["prices"], costs)

    def as_json(self, lane: int = 0, lanes: int = 1) -> dict[str, Any]:
        return vars(self) | {"costs": self.costs.export(lane, lanes)}

    def reward_price(self, scale: RewardScale | None) -> float:
        """The reward, in the user's units, that it gives up to save a unit of cost."""
        return (self.weight + self.prices[0][0]) * (scale.high - scale.low if scale else 1)

    def expected(self, contexts: Contexts) -> Tensor:
        return self.costs.predict(self.costs.features(contexts))

    def charging(self, agent: LaneAgent, contexts: Contexts) -> Iterator[float]:
        """Sets the agent's charges at each price in turn, and yields that price's probability."""
        expected = self.expected(contexts)
        try:
            for price, probability in self.prices:
                agent.charges = (price + self.weight * self.charges_the_weight) * expected
                yield probability
        finally:
            agent.charges = None

    @torch.inference_mode()
    def keep_to(self, budget: float, agent: LaneAgent, table: RewardTable, heeds_offers: bool) -> None:
        """Set the prices. A policy that is not told of offers chooses among all arms in every row."""
        assert table.costs is not None
        rows = torch.from_numpy(generator(0, "priced rows").permutation(len(table.x))[:_MOST_ROWS])
        x, costs = (torch.from_numpy(part[rows.numpy()])[None] for part in (table.x, table.costs))
        offered = None if table.offered is None else torch.from_numpy(table.offered[rows.numpy()])[None]
        contexts = Contexts(x, False, offered if heeds_offers else None)
        expected = self.expected(contexts)
        costs = costs if offered is None else costs.where(offered, expected)
        values = torch.cat([_values(agent, Contexts(part, False)) for part in x.split(_ROWS_AT_ONCE, 1)], 1)

        def spending(price: float) -> float:
            agent.charges = (price + self.weight * self.charges_the_weight) * expected
            return float((agent.best_probabilities(values, contexts) * costs).sum(2).mean())

        usual = float(values.std() / expected.max().clamp(min=1e-300)) or 1.0
        self.prices, agent.charges = _prices_for(budget, spending, usual), None


def _values(agent: LaneAgent, contexts: Contexts) -> Tensor:
    """Those by which a policy ranks the arms."""
    if (values := agent.predict(contexts)) is None:
        agent.draw()
        values = agent.select(contexts).scores
    if values is None:
        raise InputError("it has no scores to put a price on, and only the run's pacer kept its budget")
    return values.double()


def _prices_for(budget: float, spending: Callable[[float], float], usual: float) -> list[list[float]]:
    if spending(0.0) <= budget:
        return [[0.0, 1.0]]
    low, high = usual / _PRICE_RANGE, usual * _PRICE_RANGE
    if (least := spending(high)) > _SLACK * budget:
        raise InputError(
            f"no price holds it to its budget: at any it would spend {least:.4g} a round or more"
        )
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if spending(middle) > budget else (low, middle)
    more, less = spending(low), spending(high)
    share = (budget - less) / (more - less) if more > budget > less else 0.0
    return [[high, 1 - share], [low, share]] if share else [[high, 1.0]]
