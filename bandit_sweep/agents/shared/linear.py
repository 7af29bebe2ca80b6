"""What the linear agents share: one ridge posterior on the contexts as they are."""

from torch import Tensor

from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.ridge import ridge_bytes


def _groups(problem: Problem) -> int:
    return 1 if problem.per_arm else problem.arms


@settings
class LinearAgent(LaneAgent):
    lam: Positive

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.ridge = new_ridge(lanes, _groups(problem), problem.features, self.lam)

    def predict(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self.ridge.mean, contexts)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self.ridge.add(x, arm, reward)

    @property
    def backend(self) -> str:
        return self.ridge.backend

    def lane_bytes(self, problem: Problem) -> int:
        return ridge_bytes(_groups(problem), problem.features)

    def lane_work(self, problem: Problem) -> float:
        return (problem.arms + 3) * problem.features**2
