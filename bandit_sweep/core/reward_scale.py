"""Puts rewards of any units on the scale for which the agents' defaults were chosen, 0 to 1."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

USUAL_SHARE = 0.95
REACH = 10  # how many usual ranges a reward may lie outside that range before it is cut


class RewardScale(NamedTuple):
    low: float  # becomes 0
    high: float  # becomes 1
    cut: int  # how many of the data's rewards are out of reach

    @classmethod
    def of(cls, rewards: NDArray[Any]) -> Self:
        """The range of the usual rewards: the median, and the nearest 95% of those that differ from it.

        Leaving out those equal to the median lets the rarest clicks set the scale, but not a few outliers.
        """
        rewards = np.asarray(rewards, np.float64).ravel()
        median = float(np.quantile(rewards, 0.5, method="lower"))
        distances = np.abs(rewards - median)
        if not distances.any():
            return cls(median, median + max(1, abs(median)), 0)
        furthest = np.quantile(distances[distances > 0], USUAL_SHARE, method="lower")
        usual = rewards[distances <= furthest * (1 + 1e-6)]  # ties stay ties in any units
        low, high = float(usual.min()), float(usual.max())
        least, most = cls(low, high, 0).reach
        return cls(low, high, int(np.count_nonzero((rewards < least) | (rewards > most))))

    @property
    def reach(self) -> tuple[float, float]:
        margin = REACH * (self.high - self.low)
        return self.low - margin, self.high + margin

    @property
    def changes_nothing(self) -> bool:
        return self == (0, 1, 0)

    def __call__(self, rewards: Tensor) -> Tensor:
        return ((rewards - self.low) / (self.high - self.low)).clamp(-REACH, 1 + REACH)
