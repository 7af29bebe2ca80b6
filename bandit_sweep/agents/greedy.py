"""Greedy: play the arm with the highest prediction f. Only the noise of training explores."""

from torch import Tensor

from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.settings import settings


@settings
class Greedy(NeuralAgent):
    capturable = True

    def scores(self, contexts: Contexts) -> Tensor:
        return self.network.predict(self.params, contexts)
