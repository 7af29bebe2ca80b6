"""A log of past decisions, whichever file it came from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Log:
    users: NDArray[Any]  # [events, features], float32: what was known before the choice
    shown: NDArray[Any]  # [events]: the item that the logging policy chose
    rewards: NDArray[Any]  # [events]
    propensities: NDArray[Any]  # [events]: the chance with which it chose that item
    arm_names: list[str]
    item_arms: NDArray[Any]  # [items]: each item's arm. An arm whose features changed is several items
    items: NDArray[Any] | None = None  # [items, features]
    pools: NDArray[Any] | None = None  # [distinct pools, largest]: the items on offer, padded with -1
    pool_of: NDArray[Any] | None = None  # [events]; without pools, every item was always on offer

    def __len__(self) -> int:
        return len(self.shown)

    @cached_property
    def on_offer(self) -> NDArray[Any]:
        """How many items each event had."""
        if self.pools is None:
            return np.broadcast_to(len(self.item_arms), len(self))
        return np.asarray((self.pools >= 0).sum(1, dtype=np.int32)[self.pool_of])

    @cached_property
    def least_propensity(self) -> float:
        return float(self.propensities.min())

    @cached_property
    def uniform_ctr(self) -> tuple[float, float]:
        """The uniform policy's mean reward by self-normalised inverse propensity scoring, and its standard
        error over the events."""
        weights = 1 / (self.on_offer * self.propensities)
        weights /= weights.sum()
        mean = (weights * self.rewards).sum()
        return float(mean), float(np.sqrt(np.square(weights * (self.rewards - mean)).sum()))
