"""NeuralUCB (Zhou, Li and Gu 2020): optimism, with the network's gradient g as features.

    score = f + gamma sqrt(g'V^-1 g / m)

V and `retry` are described in `toolkit/neural_tangent`. The loss's penalty is `update.weight_decay`, not
tied to lam.

As in its own paper, g is taken at its round's parameters, and the 1/m is kept.
The Empirical Study prints neither.
"""

from torch import Tensor

from bandit_sweep.toolkit import Contexts, NeuralTangentAgent, NonNegative, add_scaled, settings


@settings
class NeuralUCB(NeuralTangentAgent):
    gamma: NonNegative
    retry: bool

    def scores(self, contexts: Contexts) -> Tensor:
        mean, deviation = self.mean_and_deviation(contexts)
        return add_scaled(mean, self.gamma, deviation)
