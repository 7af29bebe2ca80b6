"""A log of past decisions. A format is a function that returns one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.datasets import LogSummary
from bandit_sweep.data.sources import File

if TYPE_CHECKING:  # Live play does without Arrow's functions, which are slow to load.
    from bandit_sweep.features.schema import Schema

FEW_CLICKS = 100  # a mean reward then has a standard error of a tenth of itself


class Source(NamedTuple):
    """Where a log came from, and what its format has to tell."""

    files: Sequence[File]  # their checksums are part of a run's identity
    contexts: str  # a phrase that says how contexts are made
    sample: bool = False  # less than, or other than, the publisher's data
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    details: Mapping[str, Any] = {}  # for each run's record, beside the `LogSummary`


class Clustering(NamedTuple):
    """Why events belong together."""

    causes: Sequence[str] = ()  # keys of `units.CAUSES`; none if the events are independent
    copies: float = 0.0  # the share of events that seem to be copies of an earlier one
    unexplained: bool = False  # events with equal features agree too often, and no unit accounts for it


@dataclass(frozen=True)
class Log:
    source: Source
    schema: "Schema"  # it made `users` of the raw rows. Its products, if any, have a row for each item
    users: NDArray[Any]  # [events, features], float32: what was known before the choice
    shown: NDArray[Any]  # [events]: the item that the logging policy chose
    rewards: NDArray[Any]  # [events]
    propensities: NDArray[Any]  # [events]: the probability with which it chose that item
    changing_items: NDArray[Any] | None = None  # [items]: each one's arm, if an arm's features may change
    pools: NDArray[Any] | None = None  # [distinct pools, largest]: the items on offer, padded with -1
    pool_of: NDArray[Any] | None = None  # [events]; without pools, every item was always on offer
    proposed: NDArray[Any] | None = None  # [events]: the item that another model would have chosen
    units: NDArray[Any] | None = None  # [events], equal where they belong together; None: all are independent
    clustering: Clustering | None = None  # None: `with_units` has yet to look for more than `units` says
    kept_shares: NDArray[Any] | None = None  # [events]: the probability that a choice left such an event in

    def __len__(self) -> int:
        return len(self.shown)

    @cached_property
    def item_arms(self) -> NDArray[Any]:
        return np.arange(len(self.schema.arm_names)) if self.changing_items is None else self.changing_items

    @cached_property
    def on_offer(self) -> NDArray[Any]:
        """How many items each event had."""
        if self.pools is None:
            return np.broadcast_to(len(self.item_arms), len(self))
        return np.asarray((self.pools >= 0).sum(1, dtype=np.int32)[self.pool_of])

    @cached_property
    def least_propensity(self) -> float:
        return float(self.propensities.min())

    def given_kept(self) -> Self:
        """With the propensities given that an event is in the log, where those of some items were dropped."""
        if self.kept_shares is None:
            return self
        return replace(self, propensities=self.propensities / self.kept_shares, kept_shares=None)

    def summary(self, in_order: bool) -> LogSummary:
        """The uniform policy's mean is by self-normalised inverse propensity scoring, with its standard error
        over the events. The logging policy's error is over the units."""
        weights = 1 / (self.on_offer * self.propensities)
        weights /= weights.sum()
        uniform, mean = (weights * self.rewards).sum(), self.rewards.mean(dtype=np.float64)
        errors = self.rewards - mean if self.units is None else np.bincount(self.units, self.rewards - mean)
        ends = np.unique(np.geomspace(1, len(self), 100).round().astype(int))
        sums = [ends.tolist(), self.rewards.cumsum(dtype=np.float64)[ends - 1].tolist()] if in_order else []
        return LogSummary(
            events=len(self),
            clicks=int(np.count_nonzero(self.rewards)),
            units=len(errors),
            reward_range=[float(self.rewards.min()), float(self.rewards.max())],
            least_propensity=self.least_propensity,
            uniform_ctr=float(uniform),
            uniform_ctr_se=float(np.sqrt(np.square(weights * (self.rewards - uniform)).sum())),
            logging_mean=float(mean),
            logging_se=float(np.linalg.norm(errors) / len(self)),
            reward_sums=sums,
        )
