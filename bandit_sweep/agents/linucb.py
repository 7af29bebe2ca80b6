"""LinUCB (Li, Chu, Langford and Schapire 2010): optimism on a ridge regression.

A = lam I + sum xx',  th = A^-1 sum r x,  score = x'th + alpha sqrt(x'A^-1 x)
"""

from bandit_sweep.agents.shared.base import Choice
from bandit_sweep.agents.shared.linear import LinearAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.per_lane import PerLane, add_scaled
from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.models.ridge import Ridge


@settings
class LinUCB(LinearAgent):
    alpha: NonNegative

    capturable = True

    def select(self, contexts: Contexts) -> Choice:
        mean, deviation = self.ridge.mean_and_deviation(contexts)
        return self.best(add_scaled(mean, self.alpha, deviation), contexts)

    def linear_bound(self) -> tuple[Ridge, PerLane] | None:
        unchanged = type(self).select is LinUCB.select and type(self).best is LinUCB.best
        return (self.ridge, self.alpha) if unchanged else None
