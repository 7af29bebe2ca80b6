"""Puts rewards of any units on the scale for which the agents' defaults were chosen, 0 to 1."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

USUAL_SHARE = 0.95
MOST_NOISE = 0.25  # from the other rewards. With more, agents give up an arm before its first jackpot


class RewardScale(NamedTuple):
    """A change of units. No reward is cut: the aim is the mean, in which a rare jackpot counts in full."""

    low: float  # becomes 0
    high: float  # becomes 1

    @classmethod
    def of(cls, rewards: NDArray[Any]) -> Self:
        """The range of the usual rewards: the median, and the nearest 95% of those that differ from it.

        Leaving out those equal to the median lets the rarest clicks set the scale. The range is then widened,
        if need be, until the root mean square of what lies outside it is a quarter of it.
        """
        rewards = np.asarray(rewards, np.float64).ravel()
        median = float(np.quantile(rewards, 0.5, method="lower"))
        scratch = rewards - median  # It is used again, as a sample of many arms is large.
        distances = np.abs(scratch, out=scratch)
        if not distances.any():
            return cls(median, median + max(1, abs(median)))
        furthest = np.quantile(distances[distances > 0], USUAL_SHARE, method="lower", overwrite_input=True)
        usual = distances <= furthest * (1 + 1e-6)  # ties stay ties in any units
        low, high = (float(end(rewards, where=usual, initial=median)) for end in (np.min, np.max))
        outside = np.subtract(rewards, rewards.clip(low, high, out=scratch), out=scratch)
        noise = float(np.sqrt(np.square(outside, out=scratch).mean()))
        return cls(low, max(high, low + noise / MOST_NOISE))

    @property
    def changes_nothing(self) -> bool:
        return self == (0, 1)

    def __call__(self, rewards: Tensor) -> Tensor:
        return (rewards - self.low) / (self.high - self.low)
