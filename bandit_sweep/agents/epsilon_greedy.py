"""Epsilon-greedy: with chance epsilon a uniform arm, otherwise Greedy."""

from torch import Tensor

from bandit_sweep.agents.greedy import Greedy
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import like
from bandit_sweep.core.settings import Chance, settings
from bandit_sweep.models.ties import shared_among_best


@settings
class EpsilonGreedy(Greedy):
    epsilon: Chance

    capturable = True

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._coins = lanes.uniform("explore")

    def draw(self) -> None:
        super().draw()
        self._exploit = (self._coins(1) >= self.epsilon)[..., None]

    def scores(self, contexts: Contexts) -> Tensor:
        return super().scores(contexts) * self._exploit  # equal scores are a uniform choice

    def bonuses(self, scores: Tensor, predicted: Tensor) -> None:
        """It explores without any."""

    def chances(self, contexts: Contexts) -> Tensor:
        f = super().scores(contexts)
        greedy, uniform = (shared_among_best(self.after_opening(one), contexts.mask) for one in (f, 0 * f))
        return greedy + like(greedy, self.epsilon) * (uniform - greedy)
