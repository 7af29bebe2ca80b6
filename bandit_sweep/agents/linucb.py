"""LinUCB (Li, Chu, Langford and Schapire 2010): optimism on a ridge regression.

A = lam I + sum xx',  th = A^-1 sum r x,  score = x'th + alpha sqrt(x'A^-1 x)
"""

from typing import Any

from bandit_sweep.toolkit import Choice, Contexts, LinearAgent, NonNegative, PerLane, add_scaled, settings


@settings
class LinUCB(LinearAgent):
    alpha: NonNegative

    def select(self, contexts: Contexts) -> Choice:
        mean, deviation = self.ridge.mean_and_deviation(contexts)
        return self.best(add_scaled(mean, self.alpha, deviation), contexts)

    def linear_bound(self) -> tuple[Any, PerLane] | None:
        """Replay's shortcut repeats the rule above, so it does not hold for a copy or a subclass."""
        return (self.ridge, self.alpha) if self.is_built_in else None
