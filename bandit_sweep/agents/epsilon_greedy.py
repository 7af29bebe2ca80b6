"""Epsilon-greedy: with probability epsilon a uniform arm, otherwise Greedy."""

from torch import Tensor

from bandit_sweep.toolkit import Contexts, Lanes, NeuralAgent, Probability, Problem, like, settings


@settings
class EpsilonGreedy(NeuralAgent):
    epsilon: Probability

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

    def probabilities(self, contexts: Contexts) -> Tensor:
        f = super().scores(contexts)
        greedy, uniform = (self.best_probabilities(self.after_opening(one), contexts) for one in (f, 0 * f))
        return greedy + like(greedy, self.epsilon) * (uniform - greedy)
