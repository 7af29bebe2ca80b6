"""TETS (Nilsson, Johansson, Akerblom and Chehreghani 2024): Thompson sampling on boosted trees.

    score ~ N(mean, nu^2 variance),  independently for each arm

The ensemble's mean and variance are described in `toolkit/trees`.

The defaults are 50 trees of 32 leaves at a rate of 0.1 from the mean reward, split on histograms. The authors
have XGBoost grow 100 trees of depth 10 at a rate of 0.05 from 1.
"""

from torch import Tensor

from bandit_sweep.toolkit import Lanes, NonNegative, Problem, TreeAgent, add_scaled, settings


@settings
class TreeTS(TreeAgent):
    nu: NonNegative

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("scores")

    def draw(self) -> None:
        super().draw()
        self._noise = self._normals(1, self.problem.arms)

    def scores(self, mean: Tensor, variance: Tensor) -> Tensor:
        return add_scaled(mean, self.nu, variance.sqrt() * self._noise[:, :, : mean.shape[2]])
