"""NeuralLinear (Riquelme, Tucker and Snoek 2018): linear Thompson sampling on learned features z.

    w ~ the posterior of a regression of r on z, with unknown noise and no intercept;  score = z'w

The posterior takes in every round. A fit changes z, so it is then rebuilt from all stored rows.
"""

from torch import Tensor

from bandit_sweep.agents.shared.last_layer import LastLayerAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.backends import new_sampler
from bandit_sweep.models.thompson import PriorShape


@settings
class NeuralLinear(LastLayerAgent):
    a0: PriorShape
    b0: Positive

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._sampler = new_sampler(lanes, self.a0, self.b0)

    def draw(self) -> None:
        super().draw()
        self._weights = self._sampler.sample(self.ridge)

    def scores(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self._weights, self.features(contexts))

    def fit(self) -> None:
        super().fit()
        self.rebuild_posterior()
