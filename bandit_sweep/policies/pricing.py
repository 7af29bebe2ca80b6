"""What costs count for in a policy: its run's weight on them, and the price that keeps its budget.

The pacer's last price will not do. It allows for bonuses that a policy lacks, and swings as the money runs
out. So a policy's price is the one at which its own choices, on the table's rows, spend the budget. Where the
spending jumps past the budget at that price, each choice is drawn from the two sides of the jump.

An update moves the predictions, and so the price has to follow. A policy has no rows, so it finds the new one
on stand-ins for them, which are held to what the budget was worth there when the rows were still at hand.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import generator
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.core.state import copied_to_cpu
from bandit_sweep.envs.shared.rows import RewardTable
from bandit_sweep.errors import InputError
from bandit_sweep.models.cost_model import CostModel
from bandit_sweep.models.row_summary import RowSummary, WeightedRows
from bandit_sweep.toolkit.base import LaneAgent
from bandit_sweep.toolkit.frozen import among_best_predicted

Prices = list[list[float]]  # each with the probability that a choice is made at it

_MOST_ROWS, _ROWS_AT_ONCE = 8192, 1024
_PRICE_RANGE, _HALVINGS = 1e12, 30  # on either side of the scores' size over the costs'
_SLACK = 1.05  # A budget that only the cheapest arm keeps may be missed by so much on a sample of the rows.


class Pricing:
    """Its weight and prices are in the units of the rewards that the agent is shown."""

    def __init__(self, agent: LaneAgent, stored: dict[str, Any]) -> None:
        self._agent, self.weight = agent, float(stored["weight"])
        self.charges_the_weight: bool = stored["charges_the_weight"]  # or else the agent learnt net rewards
        self.costs = CostModel(agent.problem, agent.lanes, stored["costs"]["ends"])
        self.costs.restore(stored["costs"])
        self._prices: Prices = stored["prices"]
        self._allowance: float | None = stored["allowance"]  # the budget on the stand-ins, if there is one
        self._summary = RowSummary(agent.problem)
        self._summary.load_state_dict(stored["summary"])

    @staticmethod
    def without_budget(weight: float, charges_the_weight: bool, costs: dict[str, Any]) -> dict[str, Any]:
        """What the constructor takes. `costs` is a `CostModel.export`."""
        unpriced: dict[str, Any] = {"prices": [[0.0, 1.0]], "allowance": None, "summary": {}}
        return {"weight": weight, "charges_the_weight": charges_the_weight, "costs": costs} | unpriced

    def as_json(self) -> dict[str, Any]:
        summary = {} if self._allowance is None else copied_to_cpu(self._summary.state_dict())
        priced = {"prices": self._prices, "allowance": self._allowance, "summary": summary}
        return self.without_budget(self.weight, self.charges_the_weight, self.costs.export(0, 1)) | priced

    def reward_price(self, scale: RewardScale | None) -> float:
        """The reward, in the user's units, that it gives up to save a unit of cost."""
        return (self.weight + self._prices[0][0]) * (scale.high - scale.low if scale else 1)

    def expected(self, contexts: Contexts) -> Tensor:
        return self.costs.predict(self.costs.features(contexts))

    def charging(self, contexts: Contexts) -> Iterator[float]:
        """Sets the agent's charges at each price in turn, and yields that price's probability."""
        expected = self.expected(contexts)
        try:
            for price, probability in self._prices:
                self._charge(price, expected)
                yield probability
        finally:
            self._agent.charges = None

    @torch.inference_mode()
    def keep_to(self, budget: float, table: RewardTable, heeds_offers: bool) -> None:
        """Set the prices. A policy that is not told of offers chooses among all arms in every row."""
        assert table.costs is not None
        rows = generator(0, "priced rows").permutation(len(table.x))[:_MOST_ROWS]
        x, costs = (torch.from_numpy(part[rows])[None] for part in (table.x, table.costs))
        offered = None if table.offered is None else torch.from_numpy(table.offered[rows])[None]
        contexts = Contexts(x, False, offered if heeds_offers else None)
        spending, usual = self._spending(
            contexts, costs if offered is None else costs.where(offered, self.expected(contexts))
        )
        self._prices = _prices_for(budget, spending, usual)
        if (spent := sum(share * spending(price) for price, share in self._prices)) > _SLACK * budget:
            raise InputError(
                f"no price holds it to env.budget={budget:g}: it would spend {spent:.4g} a round"
            )
        self._summary.add(
            WeightedRows(x, torch.zeros(x.shape[:2], dtype=torch.long), torch.ones(x.shape[:2]).double())
        )
        on_stand_ins, _ = self._spending(self._stand_ins())
        there = sum(share * on_stand_ins(price) for price, share in self._prices)
        self._allowance = budget * there / spent if spent and there else budget

    def follow_update(self) -> None:
        if self._allowance is not None:
            self._prices = _prices_for(self._allowance, *self._spending(self._stand_ins()))

    def _stand_ins(self) -> Contexts:
        return Contexts(self._summary.stand_ins(generator(0, "priced stand-ins")).x, False)

    def _charge(self, price: float, expected: Tensor) -> None:
        self._agent.charges = (price + self.weight * self.charges_the_weight) * expected

    def _spending(
        self, contexts: Contexts, costs: Tensor | None = None
    ) -> tuple[Callable[[float], float], float]:
        """The mean cost of its choices as a function of the price, and a price of a likely size."""
        agent, expected = self._agent, self.expected(contexts)
        parts = [Contexts(part, False) for part in contexts.x.split(_ROWS_AT_ONCE, 1)]
        predicts = agent.predict(contexts.event(0)) is not None
        if not predicts:
            agent.draw()
        values: list[Any] = [agent.predict(part) if predicts else agent.select(part).scores for part in parts]
        if values[0] is None:
            raise InputError("it has no scores to put a price on, and only the run's pacer kept its budget")
        ranked = torch.cat(values, 1).double()

        def spending(price: float) -> float:
            self._charge(price, expected)
            shares = (
                among_best_predicted(agent, ranked, contexts)
                if predicts
                else agent.best_probabilities(ranked, contexts)
            )
            agent.charges = None
            return float((shares * (expected if costs is None else costs)).sum(2).mean())

        return spending, float(ranked.abs().mean() / expected.max().clamp(min=1e-100)) or 1.0


def _prices_for(budget: float, spending: Callable[[float], float], usual: float) -> Prices:
    """If no price keeps the budget, it gives the highest."""
    budget *= 1 + 1e-9  # A mean of list prices is rounded.
    if spending(0.0) <= budget:
        return [[0.0, 1.0]]
    low, high = usual / _PRICE_RANGE, usual * _PRICE_RANGE
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if spending(middle) > budget else (low, middle)
    low, high = low * (1 - 1e-6), high * (1 + 1e-6)  # Rounding must not carry a choice across the jump.
    more, less = spending(low), spending(high)
    share = (budget - less) / (more - less) if more > budget > less else 0.0
    return [[high, 1 - share], [low, share]] if share > 1e-6 else [[high, 1.0]]
