"""What SquareCB and FastCB share: inverse-gap weighting of the network's predictions.

    with b the best predicted of K arms, play a != b with probability 1 / (K + gamma sqrt(t) gap_a);
    b takes the rest

The played arm's probability is recorded as `propensity`.
"""

import math
from abc import abstractmethod

from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import like
from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.toolkit.base import Choice
from bandit_sweep.toolkit.neural import NeuralAgent


@settings
class InverseGapAgent(NeuralAgent):
    gamma: NonNegative

    @abstractmethod
    def gaps(self, f: Tensor, best: Tensor) -> Tensor:
        """How far each arm lies behind the `best` [lanes, events, 1], given the network's outputs f."""

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._uniforms = lanes.uniform("arm")

    def draw(self) -> None:
        super().draw()
        self._draws = self._uniforms(1, self.problem.arms)

    def select(self, contexts: Contexts) -> Choice:
        f = self.scores(contexts)
        greedy = self.best(f, contexts)
        return Choice.drawn(self._weighted(f, greedy, contexts.mask), self._draws, greedy.health)

    def probabilities(self, contexts: Contexts) -> Tensor:
        """Arms that tie are b equally often, so they share what they get in all."""
        f = self.scores(contexts)
        shares = self.best_probabilities(f, contexts)
        probabilities = self._weighted(f, self.best(f, contexts), contexts.mask)
        tied = probabilities * (shares > 0)
        return probabilities - tied + shares * tied.sum(2, keepdim=True)

    def _weighted(self, f: Tensor, greedy: Choice, mask: Tensor | None) -> Tensor:
        best = greedy.arms[..., None]
        gaps = self.gaps(self.charged(f), best)
        gamma = like(gaps, self.gamma * on_host(lambda: math.sqrt(self.round + 1)))
        if mask is None:
            probabilities = 1 / (f.shape[2] + gamma * gaps)
        else:
            probabilities = (1 / (mask.sum(2, keepdim=True) + gamma * gaps)).where(mask, 0.0)
        probabilities.scatter_(2, best, 0.0)
        return probabilities.scatter_(2, best, 1 - probabilities.sum(2, keepdim=True))

    def unused_settings(self, problem: Problem) -> set[str]:
        """It makes no initial pulls, so that every round has exact probabilities."""
        return super().unused_settings(problem) | {"update.initial_pulls"}
