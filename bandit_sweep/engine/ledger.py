"""One seed's rounds with every arm's mean and cost, read before the run. No agent sees it.

It gives the pacer what a guarantee needs, and the report its references.
"""

from decimal import ROUND_CEILING, Context
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.envs.shared.base import LiveEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.models.sketch import Sketch

Floats = NDArray[np.float64]

MOST_CELLS = 50_000_000  # rounds times arms; docs/routing.md states it
ROUNDING = 1e-10  # of a sum of costs, as a share of it
_SAMPLED_ROUNDS, _SAMPLED_CELLS = 16_384, 2**20


def check_size(problem: Problem) -> None:
    if problem.rounds * problem.arms > MOST_CELLS:
        raise InputError(
            f"{problem.rounds:,} rounds of {problem.arms:,} arms are too many to have costs: the limit on "
            f"their product is {MOST_CELLS:,}"
        )


class LeastBudget(NamedTuple):
    cost: float  # the cheapest arm's, a round
    arm: str  # its name, if it is always the same one and has a name

    def why_not(self, budget: float) -> str | None:
        """Why that budget cannot be kept, if it cannot. The cost is rounded up, so that it can be typed."""
        if budget >= self.cost * (1 - ROUNDING):
            return None
        cost = Context(4, ROUND_CEILING).create_decimal(f"{self.cost:.10g}").normalize()
        arm = f", {self.arm}," if self.arm else ""
        return f"env.budget={budget:.12g} cannot be kept, as the cheapest arm{arm} costs {cost:f} a round"


class Ledger:
    """Arrays are [rounds, arms]. An arm that is not on offer has a mean of -inf, and costs nothing."""

    def __init__(self, env: LiveEnvironment, problem: Problem, seed: int, drift_every: int | None) -> None:
        rounds, arms, lanes = problem.rounds, problem.arms, Lanes((seed,), torch.device("cpu"))
        self.has_lasting_arms, self._names = not problem.per_arm, env.describe().arm_names
        self.means, self.costs = np.full((rounds, arms), -np.inf), np.zeros((rounds, arms))
        stride = -(-rounds // max(min(_SAMPLED_ROUNDS, _SAMPLED_CELLS // arms), 1))
        self.sampled = slice(None, None, stride)  # the rounds of `contexts`
        length, block_at = env.block_rounds(lanes, rounds), env.open_with_drift(lanes, rounds, drift_every)
        sketch, contexts = Sketch(problem, lanes), []
        for start in range(0, rounds, length):
            block = block_at(start // length)
            assert block.costs is not None
            count, pool = block.means.shape[1:]
            self.means[start : start + count, :pool] = block.means[0].numpy()
            self.costs[start : start + count, :pool] = block.costs[0].numpy()
            if self.has_lasting_arms and (steps := range(-start % stride, count, stride)):
                contexts.append(sketch(torch.cat([block.contexts(step).x for step in steps], 1)).flatten(2))
        self.contexts = torch.cat(contexts, 1)[0].double().numpy() if contexts else None  # if shared
        self.offered = self.means > -np.inf
        self.costs *= self.offered

    def mean_by_arm(self, values: Floats) -> Floats:
        """Over the rounds in which it is on offer."""
        return np.asarray(values.sum(0, where=self.offered) / self.offered.sum(0).clip(min=1))

    @cached_property
    def cheapest(self) -> NDArray[Any]:
        """Each round's: the arm on offer with the least mean cost, or the least cost if no arm lasts."""
        costs = self.mean_by_arm(self.costs) if self.has_lasting_arms else self.costs
        return np.asarray(np.where(self.offered, costs, np.inf).argmin(1))

    @cached_property
    def reserves(self) -> Floats:
        """What the cheapest arm would cost from each round on, and 0 after the last."""
        costs = self.costs[np.arange(len(self.costs)), self.cheapest]
        return np.append(costs[::-1].cumsum()[::-1], 0)

    @cached_property
    def ends(self) -> Floats:
        """[2, arms]: the least that each arm ever costs, and the most."""
        axis = 0 if self.has_lasting_arms else None
        most = self.costs.max(axis)
        least = np.minimum(self.costs.min(axis, where=self.offered, initial=np.inf), most)
        return np.array([np.broadcast_to(end, self.costs.shape[1]) for end in (least, most)])

    @cached_property
    def least_budget(self) -> LeastBudget:
        arm, *others = np.unique(self.cheapest)
        name = self._names[arm] if self._names and not others else ""
        return LeastBudget(float(self.reserves[0]) / len(self.costs), name)
