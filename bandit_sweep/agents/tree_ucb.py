"""TEUCB (Nilsson, Johansson, Akerblom and Chehreghani 2024): optimism on boosted trees.

    score = mean + nu sqrt(variance ln(n) / n),  after n rounds

The ensemble's mean and variance are described in `toolkit/trees`. n is as in the authors' code.

The defaults are 50 trees of 32 leaves at a rate of 0.1 from the mean reward, split on histograms. The authors
have XGBoost grow 100 trees of depth 10 at a rate of 0.05 from 1.
"""

import math

from torch import Tensor

from bandit_sweep.toolkit import NonNegative, TreeAgent, add_scaled, settings


@settings
class TreeUCB(TreeAgent):
    nu: NonNegative

    def scores(self, mean: Tensor, variance: Tensor) -> Tensor:
        return add_scaled(mean, self.nu, (variance * (math.log(self.round) / self.round)).sqrt())
