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
    units: NDArray[Any] | None = None  # [events], equal where they belong together; None: all are independent
    proposed: NDArray[Any] | None = None  # [events]: the item that another model would have chosen

    def __len__(self) -> int:
        return len(self.shown)

    @cached_property
    def on_offer(self) -> NDArray[Any]:
        """How many items each event had."""
        if self.pools is None:
            return np.broadcast_to(len(self.item_arms), len(self))
        return np.asarray((self.pools >= 0).sum(1, dtype=np.int32)[self.pool_of])

    def offers(self, item: int) -> NDArray[np.bool_]:
        """Whether each event had this item, in a log with pools."""
        assert self.pools is not None
        return np.asarray((self.pools == item).any(1))[self.pool_of]

    @cached_property
    def offer_counts(self) -> NDArray[Any]:
        """How many events had each item."""
        if self.pools is None or self.pool_of is None:
            return np.full(len(self.item_arms), len(self))
        pools, slots = np.nonzero(self.pools >= 0)
        return np.bincount(self.pools[pools, slots], np.bincount(self.pool_of)[pools])

    @cached_property
    def logging_mean(self) -> tuple[float, float]:
        """The logging policy's mean reward, and its standard error over the units."""
        mean = self.rewards.mean(dtype=np.float64)
        errors = self.rewards - mean if self.units is None else np.bincount(self.units, self.rewards - mean)
        return float(mean), float(np.linalg.norm(errors) / len(self))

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
