"""KernelUCB (Valko, Korda, Munos, Flaounas and Cristianini 2013): optimism on a kernel regression.

    score = mean + alpha sqrt(variance)

The regression is described in `shared/kernel`.
"""

from bandit_sweep.agents.shared.base import Choice
from bandit_sweep.agents.shared.kernel import KernelAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.per_lane import add_scaled
from bandit_sweep.core.settings import NonNegative, settings


@settings
class KernelUCB(KernelAgent):
    alpha: NonNegative

    def select(self, contexts: Contexts) -> Choice:
        mean, deviation = self.process.mean_and_deviation(contexts)
        return self.best(add_scaled(mean, self.alpha, deviation), contexts)
