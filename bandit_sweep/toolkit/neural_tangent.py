"""What NeuralUCB and NeuralTS share: the uncertainty of f, from a ridge regression on its gradient g.

    V = lam I + sum gg' / m,  deviation = sqrt(g'V^-1 g / m)

m is the network's width. Each g is taken at the parameters of its own round, before that round's fit,
and never recomputed. `covariance: diagonal` keeps only V's diagonal, as the authors do on real data.
"""

import math
from collections.abc import Iterator
from typing import Literal

from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.network import in_order
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.neural import NeuralAgent

_SAMPLED_GRADIENTS = 2000  # Offline, so many rows stand for all in V.


@settings
class NeuralTangentAgent(NeuralAgent):
    lam: Positive
    covariance: Literal["diagonal", "full"]

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        prior = self.lam * self.network.width  # both forms hold m V, which takes in both factors of 1/m
        if self.covariance == "full":
            self.ridge = new_ridge(lanes, 1, self.network.size, prior)
        else:
            self.precision = lanes.zeros(self.network.size).add_(prior)

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        if self.covariance == "full":
            gradients = Contexts(self.network.gradients(self.params, contexts), True, contexts.mask)
            return self.network.predict(self.params, contexts), self.ridge.mean_and_deviation(gradients)[1]
        mean, variance = self.network.predict_with_variance(
            self.params, contexts, self.precision.reciprocal()
        )
        return mean, variance.sqrt_()

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self._add(self.network.gradient(self.params, in_order(x, arm)), arm, reward)

    def observe_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        sample = range(0, len(rows), math.ceil(len(rows) / _SAMPLED_GRADIENTS))
        for row in (slice(start, start + 1) for start in sample):
            arm = rows.arms[:, row]
            gradient = self.network.gradient(self.params, in_order(self.history.x[:, row], arm))
            self._add(gradient * (len(rows) / len(sample)) ** 0.5, arm, rows.rewards[:, row])
        yield

    def _add(self, gradient: Tensor, arm: Tensor, reward: Tensor) -> None:
        if self.covariance == "full":
            self.ridge.add(gradient[:, None], arm, reward)
        else:
            self.precision.addcmul_(gradient, gradient)
