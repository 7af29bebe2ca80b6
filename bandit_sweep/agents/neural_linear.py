"""NeuralLinear (Riquelme, Tucker and Snoek 2018): linear Thompson sampling on learned features z.

    w ~ the posterior of a regression of r on z, with unknown noise and no intercept;  score = z'w

The posterior is described in `toolkit/last_layer`.
"""

from torch import Tensor

from bandit_sweep.toolkit import (
    Contexts,
    Lanes,
    LastLayerAgent,
    Positive,
    PriorShape,
    Problem,
    new_sampler,
    settings,
)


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
