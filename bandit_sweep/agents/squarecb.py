"""SquareCB (Foster and Rakhlin 2020): inverse-gap weighting of a regression's predictions.

    with b the best predicted of K arms, play a != b with probability 1 / (K + gamma_t (f_b - f_a));
    b takes the rest;  gamma_t = gamma sqrt(t)

The weighting is in `toolkit/inverse_gap`.
"""

from torch import Tensor

from bandit_sweep.toolkit import InverseGapAgent, settings


@settings
class SquareCB(InverseGapAgent):
    def gaps(self, f: Tensor, best: Tensor) -> Tensor:
        predicted = self.as_rewards(f)
        return predicted.gather(2, best).double() - predicted
