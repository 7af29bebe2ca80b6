"""What the linear agents share: one ridge posterior on the contexts as they are.

With `discount` below 1 it forgets: see `models/discounted`.
"""

from collections.abc import Hashable

from torch import Tensor

from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Positive, PositiveChance, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.discounted import DiscountedSums
from bandit_sweep.models.ridge import ridge_bytes


def _groups(problem: Problem) -> int:
    return 1 if problem.per_arm else problem.arms


@settings
class LinearAgent(LaneAgent):
    lam: Positive
    discount: PositiveChance

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.ridge = new_ridge(lanes, _groups(problem), problem.features, self.lam)
        forgets = min(each_lane(self.discount, len(lanes))) < 1
        self.fading = DiscountedSums(self.ridge, self.discount) if forgets else None

    def predict(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self.ridge.mean, contexts)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        if self.fading:
            self.fading.add(self.ridge, x, arm, reward)
        else:
            self.ridge.add(x, arm, reward)

    def next_round_kind(self) -> Hashable | None:
        return None if self.fading else super().next_round_kind()

    @property
    def backend(self) -> str:
        return self.ridge.backend

    def lane_bytes(self, problem: Problem) -> int:
        return ridge_bytes(_groups(problem), problem.features) * (1 if self.discount == 1 else 6)

    def lane_work(self, problem: Problem) -> float:
        solving = 0 if self.discount == 1 else _groups(problem) * problem.features**3
        return (problem.arms + 3) * problem.features**2 + solving
