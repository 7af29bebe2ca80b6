"""What NeuralUCB and NeuralTS share: the uncertainty of f, from a ridge regression on its gradient g.

    V = lam I + sum gg' / m,  deviation = sqrt(g'V^-1 g / m)

m is the network's width. Each g is taken at the parameters of its own round, before that round's fit,
and never recomputed. `covariance: diagonal` keeps only V's diagonal, as the authors do on real data.
"""

from typing import Literal

from torch import Tensor

from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.network import in_order
from bandit_sweep.models.ridge import ridge_bytes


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

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        gradient = self.network.gradient(self.params, in_order(x, arm))
        if self.covariance == "full":
            self.ridge.add(gradient[:, None], arm, reward)
        else:
            self.precision.addcmul_(gradient, gradient)
        super().learn(x, arm, reward)

    def lane_bytes(self, problem: Problem) -> int:
        matrix = ridge_bytes(0, self.model.network(problem).size) if self.covariance == "full" else 0
        return super().lane_bytes(problem) + matrix

    def lane_work(self, problem: Problem) -> float:
        size = self.model.network(problem).size if self.covariance == "full" else 0
        return super().lane_work(problem) + (problem.arms + 3) * size**2
