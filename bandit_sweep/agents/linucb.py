"""LinUCB (Li, Chu, Langford and Schapire 2010): optimism on a ridge regression.

A = lam I + sum xx',  th = A^-1 sum r x,  score = x'th + alpha sqrt(x'A^-1 x)

Replay has a shortcut for this rule, which any agent gets whose `select` is exactly the one below.

With `discount`, the regression is that of Russac, Vernade and Cappe (2019), but the bonus is still this one.
"""

from bandit_sweep.toolkit import Choice, Contexts, LinearAgent, NonNegative, add_scaled, settings


@settings
class LinUCB(LinearAgent):
    alpha: NonNegative

    def select(self, contexts: Contexts) -> Choice:
        mean, deviation = self.ridge.mean_and_deviation(contexts)
        return self.best(add_scaled(mean, self.alpha, deviation), contexts)
