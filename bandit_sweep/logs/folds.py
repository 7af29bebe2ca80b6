"""Offline evaluation deals a log into folds, on which frozen policies are valued."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.datasets import LogSummary
from bandit_sweep.core.lanes import generator
from bandit_sweep.errors import InputError
from bandit_sweep.logs.log import FEW_CLICKS, Log

FOLDS = 5
_FEWEST_UNITS = 4 * FOLDS


class Split(NamedTuple):
    """Events, in the order in which they are met."""

    training: NDArray[np.int64]  # as many under every seed, so that lanes keep in step
    judged: NDArray[np.int64]


class Folds:
    """A unit's events stay in one fold.

    Shuffled, the seed deals the units, and each fold is held out from a fit to the others. In the file's
    order, units stand where they first appear, and each fold but the first follows a fit to the earlier ones.
    """

    def __init__(self, log: Log, shuffle: bool) -> None:
        self._shuffle = shuffle
        self._units = np.arange(len(log)) if log.units is None else log.units
        self.sizes = np.bincount(self._units)  # of the units
        self.largest = -(-len(log) // FOLDS) + int(self.sizes.max()) - 1  # fold that any seed can deal
        self.judged = range(0 if shuffle else 1, FOLDS)

    def horizon(self, rounds: int | None) -> int:
        if rounds is not None:
            raise InputError(f"rounds={rounds}: env.evaluation=offline uses the whole log; set rounds=null")
        sizes, events = self.sizes, len(self._units)
        if len(sizes) < _FEWEST_UNITS or 2 * sizes.max() > events:
            raise InputError(
                f"env.evaluation=offline needs {_FEWEST_UNITS} or more independent units (events, or values "
                f"of env.unit), none with over half of the log. Its {events:,} events make {len(sizes):,}, "
                f"of which the largest has {sizes.max():,}"
            )
        return events

    def note(self, log: LogSummary) -> str:
        return (
            f"{log.events:,} events with {log.clicks:,} clicks, at a mean reward of {log.logging_mean:.4g}: "
            f"each of {len(self.judged)} folds is judged by a policy learnt from "
            f"{'the others' if self._shuffle else 'the earlier ones'}, which does not explore"
        )

    def warnings(self, log: LogSummary) -> list[str]:
        few = f"{log.clicks:,} clicks are too few to rank agents: use a longer log"
        return [few] if log.clicks < FEW_CLICKS else []

    def order(self, seed: int) -> NDArray[np.int64]:
        events = len(self._units)
        return (
            generator(seed, "env offline order").permutation(events) if self._shuffle else np.arange(events)
        )

    def split(self, seed: int, fold: int) -> Split:
        order, events = self.order(seed), len(self._units)
        folds = self._of_units(seed)[self._units[order]]
        if not self._shuffle:
            return Split(order[folds < fold], order[folds == fold])
        return Split(order[folds != fold][: events - self.largest], order[folds == fold])

    def _of_units(self, seed: int) -> NDArray[np.int64]:
        units = len(self.sizes)
        dealt = generator(seed, "env offline folds").permutation(units) if self._shuffle else np.arange(units)
        folds = np.empty(units, np.int64)
        folds[dealt] = (self.sizes[dealt].cumsum() - self.sizes[dealt]) * FOLDS // len(self._units)
        return folds
