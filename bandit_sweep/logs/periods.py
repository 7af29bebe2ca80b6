"""Cuts a log into periods of about equal numbers of events."""

import re
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.trends import Trend
from bandit_sweep.features.times import DAY, hours_of, weekdays_of
from bandit_sweep.logs.bins import Bins, group_means
from bandit_sweep.logs.log import Log
from bandit_sweep.logs.units import is_sorted

_TIME_NAME = re.compile(
    r"time|date|hour|day|week|month|year|epoch|created|period|phase|season|batch|version|step|round|index|seq|row"
    r"|(^|[\W_])(t|ts|at|id)$",
    re.IGNORECASE,
)

_MOST, _FEWEST_EVENTS = 100, 50
_BLOCKS = 8  # stretches of the log, within each of which a unit's events count as one
_REPEATS = 3  # standard errors by which a daily or weekly pattern must agree in the log's two halves


class Periods:
    """Events of one time share a period. A log whose order is no order of time has just one."""

    def __init__(self, log: Log) -> None:
        self._log = log
        count = min(_MOST, len(log) // _FEWEST_EVENTS) if _may_run_in_time(log) else 1
        starts = np.arange(max(count, 1)) * len(log) // max(count, 1)
        if log.times is not None:
            new_times = np.flatnonzero(np.diff(log.times, prepend=np.nan))
            starts = np.unique(new_times[new_times.searchsorted(starts, "right") - 1])
        self.starts = starts
        self.of_event = np.arange(len(starts)).repeat(np.diff(starts, append=len(log)))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def names(self) -> list[str]:
        """When each begins."""
        times = self._log.times
        if times is None:
            return [f"row {start + 1:,}" for start in self.starts]
        if not self._log.source.has_calendar:
            return [f"{time:.12g}" for time in times[self.starts]]
        minutes = times[self.starts].astype(np.int64).astype("datetime64[s]").astype("datetime64[m]")
        return [str(minute).replace("T", " ").removesuffix(" 00:00") for minute in minutes]

    @property
    def bins(self) -> Bins:
        """A bin's label is the start of the next."""
        return Bins("", self.of_event.astype(np.uint8), [*self.names[1:], "the end"], True)

    @property
    def last_day(self) -> int:
        """The period in which it begins, if the log spans some days, and else the last period.

        Tomorrow has all the hours of a day, so no shorter end of the log can stand for it.
        """
        times = self._log.times
        if times is None or not self._log.source.has_calendar or times[-1] - times[0] < 3 * DAY:
            return len(self) - 1
        return int(self.of_event[(times > times[-1] - DAY).argmax()])

    def trend(self, values: NDArray[Any], events: Any = slice(None)) -> Trend:
        """Of the `values` of those `events`, less any pattern that comes back each day or week."""
        periods, log = self.of_event[events], self._log
        if log.times is not None and log.source.has_calendar and len(values):
            for seasons in self._seasons:
                values = values - _pattern(values, seasons[events])
        counts, sums, squares = (
            np.bincount(periods, one, len(self)).astype(np.float64) for one in (None, values, values**2)
        )
        if log.units is not None and len(values):
            blocks = periods * _BLOCKS // len(self)
            errors = values - group_means(blocks, values)
            of_units = np.bincount(log.units[events] * _BLOCKS + blocks, errors)
            inflation = max(1.0, float(of_units @ of_units / (errors @ errors or 1)))
            squares += (inflation - 1) * np.bincount(periods, errors**2, len(self))
        return Trend(counts, sums, squares)

    @cached_property
    def _seasons(self) -> list[NDArray[Any]]:
        """The hours, the weekdays, and the hours of a working day apart from those of the weekend."""
        assert self._log.times is not None
        hours, days = (season_of(self._log.times).astype(np.int64) for season_of in (hours_of, weekdays_of))
        return [hours, days, hours + 24 * (days >= 5)]


def _may_run_in_time(log: Log) -> bool:
    if log.source.time is not None:
        return bool(log.source.time)
    chosen = [log.shown, log.rewards]
    if log.pools is None and np.ptp(log.propensities):
        chosen.append(log.propensities)
    return not any(map(is_sorted, chosen)) and not any(map(_sorts_the_file, log.bins))


def _sorts_the_file(bins: Bins) -> bool:
    """The file's end is then one kind of user, and not today, unless the feature is such as `week`."""
    in_runs = 0 < np.count_nonzero(np.diff(bins.codes)) < np.count_nonzero(np.bincount(bins.codes))
    return bool(in_runs and not _TIME_NAME.search(bins.name))


def _pattern(values: NDArray[Any], seasons: NDArray[Any]) -> NDArray[Any] | float:
    """How far each event's season lies above the mean, or 0 unless both halves of the log show that."""
    scores = []
    for own, of_own in zip(np.array_split(values, 2), np.array_split(seasons, 2), strict=True):
        errors = own - own.sum() / max(1, len(own))
        squares = np.bincount(of_own, errors**2, 48)
        scores.append(np.bincount(of_own, errors, 48) / np.sqrt(squares.clip(min=1e-300)))
    if scores[0] @ scores[1] <= _REPEATS * max(map(np.linalg.norm, scores)):
        return 0.0
    return group_means(seasons, values - values.mean())
