"""What a log's columns tell although no key names them: which hold times, and which could name units."""

from contextlib import closing
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells, distinct
from bandit_sweep.features.times import DAY, not_a_time, read_times
from bandit_sweep.logs.periods import TIME_NAME

_SAMPLE = 2000  # rows
_MOST_UNTIMED = 0.01  # of the events: a column with more gaps, such as the time of a click, orders nothing
_UNIX_SECONDS = 1e9, 4e9  # from 2001 to 2096


class Preview(NamedTuple):
    """Columns, as their first rows show them."""

    timestamps: list[int]  # as text
    times: list[int]  # those that could say when an event happened, in Unix time too
    identifiers: list[int]  # neither measurements, nor mostly one value


class EventTimes(NamedTuple):
    order: NDArray[np.int64]  # of the rows, from the oldest
    clock: NDArray[np.float64]  # by row
    has_calendar: bool


def preview(table: RawTable, saved: FileSettings) -> Preview:
    """Reads one batch, so that the other columns of a wide log are never held."""
    named = [column for column, name in enumerate(table.names) if name]
    with closing(cast(Any, table.batches(named))) as batches:
        arrays: list[pa.Array] = next(batches, [])
    timestamps, clocks, dates, identifiers = (list[int]() for _ in range(4))
    for column, array in zip(named, arrays, strict=False):
        if pa.types.is_nested(array.type):
            continue
        sample = array.take(np.arange(0, len(array), 1 + len(array) // _SAMPLE))
        cells = Cells(table.names[column], sample, saved, table.where, table.holds_numbers(column))
        texts, which = distinct(cells.text())
        _, numbers, present = cells.read(texts)
        counts = np.bincount(which) * present
        if not counts.any():
            continue
        clock = _unix_seconds(numbers[which]) if TIME_NAME.search(cells.name) else None
        if np.isnan(numbers).all():
            clock = read_times(cells).clock
            if np.isfinite(clock).sum() >= 0.9 * counts.sum():
                timestamps.append(column)
        if clock is not None and np.isnan(clock).mean() <= _MOST_UNTIMED:
            (clocks if np.nanmax(clock % DAY) else dates).append(column)
        if 2 * counts.max() <= counts.sum() and 2 * counts[numbers % 1 > 0].sum() < counts.sum():
            identifiers.append(column)
    return Preview(timestamps, clocks or dates, identifiers)


def event_times(cells: Cells, is_named: bool) -> EventTimes | None:
    """An event with no time follows the row before it. None if a column that no key names proves unfit."""
    texts, which = distinct(cells.text())
    _, numbers, present = cells.read(texts)
    if np.isnan(numbers).all():
        clock, instants, stray, _ = read_times(cells)
        has_calendar = True
    else:
        stray, instants = (present & np.isnan(numbers))[which], numbers[which]
        seconds = _unix_seconds(instants)
        clock, has_calendar = instants if seconds is None else seconds, seconds is not None
    if is_named and stray.any():
        raise not_a_time(cells, int(stray.argmax()))
    known = ~np.isnan(clock)
    if (~known).mean() > _MOST_UNTIMED:
        if not is_named:
            return None
        raise InputError(
            f"{cells.place(int(known.argmin()))} is empty, as are {(~known).sum() - 1:,} more of its cells, "
            f"but env.time={quoted(cells.name)} should say when each event happened"
        )
    source = np.maximum.accumulate(np.where(known, np.arange(len(known)), known.argmax()))
    return EventTimes(np.argsort(instants[source], kind="stable"), clock[source], has_calendar)


def ranks_of(cells: Cells) -> NDArray[np.int64] | None:
    """Each cell's rank among the column's values, or -1 if it is missing. None if hardly any repeat."""
    texts, which = distinct(pc.utf8_trim_whitespace(cells.text()))
    if len(texts) > 0.98 * len(which):
        return None
    _, numbers, present = cells.read(texts)
    order = np.lexsort([pc.rank(texts, tiebreaker="first").to_numpy(), numbers, ~present])
    return np.asarray(np.where(present, order.argsort(), -1)[which])


def _unix_seconds(numbers: NDArray[Any]) -> NDArray[np.float64] | None:
    """If they are all times since 1970, in seconds or in thousandths, millionths or billionths of one."""
    known = numbers[~np.isnan(numbers)]
    for ticks in (1, 1e3, 1e6, 1e9):
        if len(known) and _UNIX_SECONDS[0] <= known.min() / ticks and known.max() / ticks <= _UNIX_SECONDS[1]:
            return np.asarray(numbers / ticks)
    return None
