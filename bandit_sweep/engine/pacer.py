"""The pacer, which charges any agent for its costs, and holds it to a budget.

    play the arm with the highest  score - (weight + price) * expected cost
    price = exp(theta) / spare,  where spare is the budget less what the cheapest arm costs a round
    theta += step * excess / (the root mean square of the excesses so far)
    excess = the round's cost - what is left / the rounds that are left

So the price never falls below 0, and neither it nor its step depends on the unit of cost.

An expected cost is learnt from the played arms' costs, which are seen at once even if their rewards are late.
Where the regression's deviation s is large, it is drawn towards the least that the arm ever costs, by the
share 1 - 1 / (1 + s^4 ln t). Otherwise a few dear prompts could rule an arm out for the cheap ones too.
Charges make an agent begin with the cheapest arm, which it might never leave, as LinUCB does not if that pays
well. So an arm's first pull is credited with 1, the rewards' usual range.

What the weight's charge missed of a cost comes off the reward that the agent learns from, so its own model
can learn what is not linear in the costs. Taking all of it off the reward would let one dear arm drown the
differences between the others. That is done only for an agent whose scores are not in the rewards' units.

The pacer also takes an arm off the round's offer, unless it is the cheapest, in two cases:

- Its highest cost would leave too little to play the cheapest arm to the end. So no budget is ever passed.
- Its expected cost would put the run further ahead of an even pace than an overdraft allows. That is what
  paces an agent that has no scores, or that draws lots.
"""

import math
from collections.abc import Sequence
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.state import Stateful
from bandit_sweep.engine.ledger import ROUNDING, Floats, Ledger
from bandit_sweep.models.backends import formula_caller
from bandit_sweep.models.cost_model import CostModel
from bandit_sweep.toolkit.base import LaneAgent

FIRST_THETA, LEAST_THETA, MOST_THETA = -3.0, -11.0, 14.0
STEP = 0.5  # over the root of the rounds so far
OVERDRAFT = 0.2  # of the money that is left beyond what the cheapest arm needs
_TINY = 1e-300


class Terms(NamedTuple):
    """What the pacer is told of a lane in advance."""

    budget: float
    weight: float  # in the units of the rewards that the agent is shown
    per_spare: float  # 1 / spare, or 0 if the budget cannot bind, which leaves the agent as it is
    ends: Floats  # [2, arms]: the least that each ever costs, and the most
    reserves: Floats  # [rounds]: what the cheapest arm would cost in the rounds after each
    cheapest: NDArray[Any]  # [rounds]

    @classmethod
    def of(cls, ledger: Ledger, budget: float | None, weight: float) -> Self:
        highest, known = float(ledger.ends.max()), (ledger.ends, ledger.reserves[1:], ledger.cheapest)
        if budget is None or budget >= highest:
            return cls(2 * highest + 1, weight, 0.0, *known)
        spare = max(budget - ledger.least_budget.cost, 1e-6 * highest)
        return cls(budget * (1 - ROUNDING), weight, 1 / spare, *known)


def charges_and_margins(
    predicted: Tensor,
    deviation: Tensor | float,
    credits: Tensor,
    account: Tensor,
    budget: Tensor,
    weight: Tensor,
    per_spare: Tensor,
    ends: Tensor,
    reserve: Tensor,
    cheapest: Tensor,
    arms: Tensor,
    played: int,
    rounds: int,
    log_t: float,
) -> tuple[Tensor, Tensor]:
    """For the `predicted` costs [lanes, 1, arms]. An arm whose margin is negative may not be played."""
    (spent, theta, _), (least, most) = account[:, None, :, None].unbind(2), ends[:, :, None].unbind(1)
    expected, free = predicted.clamp(least, most), budget * rounds - spent - reserve
    hoped = least + (expected - least) / (1 + deviation * deviation * deviation * deviation * log_t)
    in_hand = budget * (played + 1) - spent + OVERDRAFT * free
    margins = (free - most).clamp(max=in_hand - expected)
    charges = (weight + theta.exp() * per_spare) * hoped - credits
    return charges, margins.clamp(min=-(arms - cheapest).abs())


def account_after(
    account: Tensor, cost: Tensor, budget: Tensor, played: int, left: int, step: float
) -> Tensor:
    """An account is [lanes, 3]: the money spent, theta, and the sum of the squared excesses."""
    spent, theta, squares = account[..., None].unbind(1)
    excess = cost - (budget[:, 0] * (played + left) - spent) / left
    squares = squares + excess.square()
    theta = theta + step * excess / (squares / (played + 1) + _TINY).sqrt()
    return torch.cat([spent + cost, theta.clamp(LEAST_THETA, MOST_THETA), squares], 1)


def net_reward(reward: Tensor, cost: Tensor, expected: Tensor, weight: Tensor, was_charged: bool) -> Tensor:
    """What a charge missed is cut to the rewards' usual range, or it would spoil the agent's scale."""
    return reward - ((weight * (cost - expected)).clamp(-1, 1) if was_charged else weight * cost)


class Pacer(Stateful):
    """Each round the game calls `offer`, has the agent select, and calls `pay`."""

    rebuilt = ("_agent", "_fused", "_terms", "_weight", "_schedule", "_arms", "_features", "_costs_vary")

    def __init__(self, agent: LaneAgent, terms: Sequence[Terms]) -> None:
        lanes, self._agent, self._fused = agent.lanes, agent, formula_caller(agent.lanes)
        budget, weight, per_spare, ends, *by_round = (
            lanes.put(np.array(each, float)).view(len(lanes), 1, -1) for each in zip(*terms, strict=True)
        )
        self._terms = budget, weight * agent.scores_are_rewards, per_spare
        self._costs_vary = any(np.ptp(one.ends, 0).any() for one in terms)
        self._weight = weight[:, 0] if any(one.weight for one in terms) else None
        self._schedule = [each.movedim(2, 0)[..., None].contiguous() for each in by_round]
        self._arms = lanes.put(np.arange(agent.problem.arms, dtype=float))
        self.costs = CostModel(agent.problem, lanes, ends.view(len(lanes), 2, -1))
        is_charged = ((self._terms[1] > 0) | (per_spare > 0)) & (not agent.problem.per_arm)
        self.credits = is_charged.double().repeat(1, 1, agent.problem.arms)
        self.account = lanes.put(np.tile([0, FIRST_THETA, 0], (len(lanes), 1)))

    @property
    def charges_the_weight(self) -> bool:
        """Whether the weight comes off the agent's scores. That is known once the agent has selected."""
        return self._agent.was_charged and self._agent.scores_are_rewards

    def offer(self, contexts: Contexts, played: int) -> Contexts:
        """Sets the agent's charges, and gives the contexts with only the arms that it can afford."""
        ends, credits, arms, computed = self.costs.ends, self.credits, self._arms, self._fused
        pool = self._agent.pool_size(contexts)
        if pool < len(arms):  # Such pools come in too many sizes to fuse a formula for each.
            ends, credits, arms, computed = ends[..., :pool], credits[..., :pool], arms[:pool], call
        beliefs: tuple[Tensor, Tensor | float] = ends[:, :1], 0.0  # List prices need no model.
        if self._costs_vary:
            self._features = self.costs.features(contexts)
            beliefs = self.costs.ridge.mean_and_deviation(self._features)
        reserves, cheapest = self._schedule
        known = *self._terms, ends, reserves[played], cheapest[played], arms, played, len(reserves)
        self._agent.charges, margins = computed(
            charges_and_margins, *beliefs, credits, self.account, *known, math.log(played + 2)
        )
        mask = margins >= 0 if contexts.mask is None else (margins >= 0) & contexts.mask
        return Contexts(contexts.x, contexts.per_arm, mask)

    def pay(self, arm: Tensor, reward: Tensor, cost: Tensor, played: int) -> Tensor:
        """Gives the reward that the agent is to learn from."""
        if self._costs_vary:
            self.costs.learn(self._features, arm, cost)
        self.credits.scatter_(2, arm[..., None], 0.0)
        left, step = len(self._schedule[0]) - played, STEP / math.sqrt(played + 1)
        self.account = self._fused(account_after, self.account, cost, self._terms[0], played, left, step)
        if self._weight is None:
            return reward
        expected = self.costs.predict(self._features)[:, 0].gather(1, arm) if self._costs_vary else cost
        return self._fused(net_reward, reward, cost, expected, self._weight, self.charges_the_weight)
