"""NeuralUCB (Zhou, Li and Gu 2020): optimism, with the network's gradient g as features.

    score = f + gamma sqrt(g'V^-1 g / m)

V is described in `neural_tangent`. The loss's penalty is `update.weight_decay`, not tied to lam.
"""

from torch import Tensor

from bandit_sweep.agents.shared.neural_tangent import NeuralTangentAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.per_lane import add_scaled
from bandit_sweep.core.settings import NonNegative, settings


@settings
class NeuralUCB(NeuralTangentAgent):
    gamma: NonNegative

    capturable = True

    def scores(self, contexts: Contexts) -> Tensor:
        mean, deviation = self.mean_and_deviation(contexts)
        return add_scaled(mean, self.gamma, deviation)
