"""Offline evaluation deals a log into folds, on which frozen policies are valued."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.datasets import LogSummary
from bandit_sweep.core.lanes import generator
from bandit_sweep.errors import InputError
from bandit_sweep.logs.log import FEW_CLICKS, Log
from bandit_sweep.logs.units import FEWEST_UNITS

FOLDS = 5


class Split(NamedTuple):
    """Events, in the order in which they are met."""

    training: NDArray[np.int64]  # as many under every seed, so that lanes keep in step
    judged: NDArray[np.int64]


class Folds:
    """A unit's events stay in one fold.

    Shuffled, the seed deals the units, and each fold is held out from a fit to the others. In the file's
    order, units stand where they first appear, and each fold but the first follows a fit to the earlier ones.
    No policy is fitted to the events before `start`.
    """

    def __init__(self, log: Log, shuffle: bool, start: int = 0) -> None:
        self._shuffle, self._start = shuffle, start
        self._units = np.arange(len(log)) if log.units is None else log.units
        self.sizes = np.bincount(self._units[start:], minlength=self._units.max() + 1)  # of the units
        self.events = len(log) - start
        self.largest = -(-self.events // FOLDS) + int(self.sizes.max()) - 1  # fold that any seed can deal
        self.judged = range(0 if shuffle else 1, FOLDS)

    @property
    def can_be_dealt(self) -> bool:
        return _are_enough(self.sizes, FOLDS)

    def horizon(self, rounds: int | None) -> int:
        if rounds is not None:
            raise InputError(
                f"rounds={rounds}: env.evaluation=offline uses the whole log. Set rounds=null, or "
                "env.evaluation=replay to compare agents while they learn"
            )
        sizes, events = np.bincount(self._units), len(self._units)
        if not _are_enough(sizes, FEWEST_UNITS):
            raise InputError(
                f"env.evaluation=offline needs {FEWEST_UNITS} or more independent units (events, or values "
                f"of env.unit), none with over half of the log. Its {events:,} events make {len(sizes):,}, "
                f"of which the largest has {sizes.max():,}"
            )
        return events

    def note(self, log: LogSummary) -> str:
        return (
            f"{log.events:,} events, whose {log.reward_name} has a mean of {log.logging_mean:.4g}: "
            f"each of {len(self.judged)} folds is judged by a policy learnt from "
            f"{'the others' if self._shuffle else 'the earlier ones'}, which does not explore"
        )

    def warnings(self, log: LogSummary) -> list[str]:
        few = f"{log.rewarded(log.clicks)} are too few to rank agents: use a longer log"
        return [few] if log.clicks < FEW_CLICKS else []

    def order(self, seed: int) -> NDArray[np.int64]:
        """Of the events that policies are fitted to."""
        places = (
            generator(seed, "env offline order").permutation(self.events)
            if self._shuffle
            else np.arange(self.events)
        )
        return self._start + places

    def split(self, seed: int, fold: int) -> Split:
        order, of_units = self.order(seed), self._of_units(seed)
        folds = of_units[self._units[order]]
        earlier = np.flatnonzero(of_units[self._units[: self._start]] == fold)
        judged = np.concatenate([earlier, order[folds == fold]])
        if not self._shuffle:
            return Split(order[folds < fold], judged)
        return Split(order[folds != fold][: self.events - self.largest], judged)

    def _of_units(self, seed: int) -> NDArray[np.int64]:
        units = len(self.sizes)
        dealt = generator(seed, "env offline folds").permutation(units) if self._shuffle else np.arange(units)
        folds = np.empty(units, np.int64)
        folds[dealt] = (self.sizes[dealt].cumsum() - self.sizes[dealt]) * FOLDS // self.events
        return folds.clip(max=FOLDS - 1)


def _are_enough(sizes: NDArray[np.int64], fewest: int) -> bool:
    """Whether there are so many units, of which none has over half of the events."""
    return bool(np.count_nonzero(sizes) >= fewest and 2 * sizes.max() <= sizes.sum())
