"""NeuralTS (Zhang, Zhou, Li and Gu 2021): each arm draws its score, independently of the others.

    score ~ N(f, nu^2 lam g'V^-1 g / m)

V and `retry` are described in `toolkit/neural_tangent`. The loss's penalty is `update.weight_decay`, not
tied to lam.

As in its own paper, g is taken at its round's parameters, and the 1/m is kept.
The Empirical Study prints neither.
"""

from torch import Tensor

from bandit_sweep.toolkit import Contexts, Lanes, NeuralTangentAgent, NonNegative, Problem, like, settings


@settings
class NeuralTS(NeuralTangentAgent):
    nu: NonNegative
    retry: bool

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("scores")

    def draw(self) -> None:
        super().draw()
        self._noise = self._normals(1, self.problem.arms)

    def scores(self, contexts: Contexts) -> Tensor:
        mean, deviation = self.mean_and_deviation(contexts)
        deviation *= like(deviation, self.nu * self.lam**0.5)
        return mean.addcmul_(deviation, self._noise[:, :, : mean.shape[2]])
