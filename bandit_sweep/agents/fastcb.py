"""FastCB (Foster and Krishnamurthy 2021): SquareCB with gaps relative to the least predicted loss.

    with y = 1 - the predicted reward, and b the arm of least y, play a != b with probability
    y_b / (K y_b + gamma_t (y_a - y_b));  b takes the rest;  gamma_t = gamma sqrt(t)

So it explores less where one arm is sure to pay. It prefers `update.loss: log`, as its analysis needs. Once a
reward has passed 1, the highest one seen takes the place of that 1.
"""

from torch import Tensor

from bandit_sweep.toolkit import InverseGapAgent, settings

_LEAST_LOSS = 1e-12  # a sigmoid can round to 1, and other losses let a prediction pass it


@settings
class FastCB(InverseGapAgent):
    def gaps(self, f: Tensor, best: Tensor) -> Tensor:
        highest = self.reward_range()[1][..., None]
        losses = (highest - self.as_rewards(f.double())).clamp_(min=_LEAST_LOSS)
        return losses / losses.gather(2, best) - 1
