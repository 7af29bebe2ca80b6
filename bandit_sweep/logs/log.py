"""A log of past decisions. A format is a function that returns one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.datasets import LogSummary
from bandit_sweep.data.sources import File
from bandit_sweep.features.kind import Column
from bandit_sweep.logs.bins import Bins, binned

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
    reward: str = "reward"  # its name
    time: str | None = None  # the column that orders the events; empty if the user says they have no order
    has_calendar: bool = False  # whether the times are seconds since 1970, and not just numbers in order
    time_is_guess: bool = False  # whether those numbers may also wrap around, as a year's weeks do
    fixed: bool = False  # whether the propensities are the arms' own shares of the log
    decisions: Sequence[str] = ()  # what the readers of its files decided


class Clustering(NamedTuple):
    """Why events belong together."""

    causes: Sequence[str] = ()  # keys of `units.CAUSES`; none if the events are independent
    copies: float = 0.0  # the share of events that seem to be copies of an earlier one
    column: str = ""  # one that was found to tie events together; with no cause, it has too few values to use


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
    times: NDArray[Any] | None = None  # [events], on the clock as it was written
    rows: NDArray[Any] | None = None  # [events]: each one's row in the file, if time has reordered them
    binned_columns: Sequence[Bins] | None = None  # the raw features, if the format has them
    unshown_items: tuple[list[str], NDArray[Any]] | None = None  # the names and features of those never shown

    def __len__(self) -> int:
        return len(self.shown)

    @cached_property
    def item_arms(self) -> NDArray[Any]:
        return np.arange(len(self.schema.arm_names)) if self.changing_items is None else self.changing_items

    @cached_property
    def shown_arms(self) -> NDArray[np.int64]:
        return np.asarray(self.item_arms[self.shown], np.int64)

    @cached_property
    def bins(self) -> Sequence[Bins]:
        if self.binned_columns is not None:
            return self.binned_columns
        names = self.schema.encoding.names if self.schema.encoding else []
        return list(binned(Column(name, self.users[:, place]) for place, name in enumerate(names)))

    def offering(self, arm: int) -> NDArray[np.bool_] | slice:
        """The events that offer it."""
        if self.pools is None:
            return slice(None)
        return np.asarray((np.append(self.item_arms, -1)[self.pools] == arm).any(1)[self.pool_of])

    def row_of(self, events: Any) -> Any:
        """Their rows in the file, from 0."""
        return events if self.rows is None else self.rows[events]

    def offers(self, events: Any, groups: NDArray[Any], count: int, weights: NDArray[Any]) -> NDArray[Any]:
        """[count, arms]: in each group, the sum of the `weights` of those `events` that offer an arm."""
        arms = len(self.schema.arm_names)
        if self.pools is None or self.pool_of is None:
            return np.broadcast_to(np.bincount(groups, weights, count)[:, None], (count, arms))
        from scipy.sparse import csr_array  # slow to import

        pools, slots = np.nonzero(self.pools >= 0)
        places = pools, self.item_arms[self.pools[pools, slots]]
        members = csr_array((np.ones(len(pools)), places), (len(self.pools), arms))
        uses = csr_array((weights, (groups, self.pool_of[events])), (count, len(self.pools)))
        return np.asarray((uses @ members).toarray())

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
            reward=self.source.reward,
        )
