"""The key `env.evaluation`: a log is replayed, or dealt into folds on which frozen policies are valued."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import ColumnKind
from bandit_sweep.core.lanes import generator
from bandit_sweep.core.settings import settings
from bandit_sweep.data.event_log import Log
from bandit_sweep.envs.shared.replay import FEW_CLICKS, ReplayEnvironment
from bandit_sweep.errors import InputError

FOLDS = 5
_FEWEST_UNITS = 4 * FOLDS


class Split(NamedTuple):
    """Events, in the order in which they are met."""

    taught: NDArray[np.int64]  # as many under every seed, so that lanes keep in step
    judged: NDArray[np.int64]


class Folds:
    """A unit's events stay in one fold.

    Shuffled, the seed deals the units, and each fold is judged by what the others teach. In the file's order,
    units stand where they first appear, and each fold but the first is judged by what the earlier ones teach.
    """

    def __init__(self, log: Log, shuffle: bool) -> None:
        self._shuffle = shuffle
        self._units = np.arange(len(log)) if log.units is None else log.units
        self.sizes = np.bincount(self._units)  # of the units
        self.largest = -(-len(log) // FOLDS) + int(self.sizes.max()) - 1  # fold that any seed can deal
        self.judged = range(0 if shuffle else 1, FOLDS)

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


@settings
class OfflineOrReplay(ReplayEnvironment):
    evaluation: Literal["replay", "offline"]

    @cached_property
    def folds(self) -> Folds:
        return Folds(self.replay.log, self.replay.shuffle)

    def problem(self, rounds: int | None) -> Problem:
        if self.evaluation == "replay":
            return super().problem(rounds)
        if rounds is not None:
            raise InputError(f"rounds={rounds}: env.evaluation=offline uses the whole log; set rounds=null")
        sizes, events = self.folds.sizes, len(self.replay.log)
        if len(sizes) < _FEWEST_UNITS or 2 * sizes.max() > events:
            raise InputError(
                f"env.evaluation=offline needs {_FEWEST_UNITS} or more independent units (events, or values "
                f"of env.unit), none with over half of the log. Its {events:,} events make {len(sizes):,}, "
                f"of which the largest has {sizes.max():,}"
            )
        return self._problem_of(events)

    def columns(self) -> dict[str, ColumnKind]:
        if self.evaluation == "replay":
            return super().columns()
        return super().columns() | dict.fromkeys(("logged_reward", "weight", "direct", "shift"), "term")

    def notes(self) -> list[str]:
        if self.evaluation == "replay":
            return super().notes()
        details, teachers = self.details(), "the others" if self.replay.shuffle else "the earlier ones"
        return [
            f"{details['events']:,} events with {details['clicks']:,} clicks, at a mean reward of "
            f"{details['logging_mean']:.4g}: each of {len(self.folds.judged)} folds is judged by a policy "
            f"learnt from {teachers}, which does not explore"
        ]

    def warnings(self) -> list[str]:
        if self.evaluation == "replay":
            return super().warnings()
        clicks = self.details()["clicks"]
        return [f"{clicks:,} clicks are too few to rank agents: use a longer log"] * (clicks < FEW_CLICKS)

    def _advice(self) -> str:
        return f"{super()._advice()}. env.evaluation=offline learns from every event, and judges on them all"

    def _unused(self, cause: str) -> str:
        return f"{super()._unused(cause)}, or env.evaluation=offline, which uses every event"
