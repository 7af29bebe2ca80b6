"""KernelUCB (Valko, Korda, Munos, Flaounas and Cristianini 2013): optimism on a kernel regression.

    score = mean + alpha sqrt(variance)

The regression is described in `toolkit/kernel`.

It never stops learning, where the NeuralTS paper's baseline stops after 1,000 rows. That paper's code has
the `laplace` kernel.
"""

from bandit_sweep.toolkit import Choice, Contexts, KernelAgent, NonNegative, add_scaled, settings


@settings
class KernelUCB(KernelAgent):
    alpha: NonNegative

    def select(self, contexts: Contexts) -> Choice:
        mean, deviation = self.process.mean_and_deviation(contexts)
        return self.best(add_scaled(mean, self.alpha, deviation), contexts)
