"""TEUCB (Nilsson, Johansson, Akerblom and Chehreghani 2024): optimism on boosted trees.

    score = mean + nu sqrt(variance ln(n) / n),  after n rounds

The ensemble's mean and variance are described in `toolkit/trees`. n is as in the authors' code.
"""

import math

from torch import Tensor

from bandit_sweep.toolkit import NonNegative, TreeAgent, add_scaled, settings


@settings
class TreeUCB(TreeAgent):
    nu: NonNegative

    def scores(self, mean: Tensor, variance: Tensor) -> Tensor:
        return add_scaled(mean, self.nu, (variance * (math.log(self.round) / self.round)).sqrt())
