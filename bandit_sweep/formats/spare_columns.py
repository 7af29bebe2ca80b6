"""What a log's columns tell although no key names them: which hold times, and which could name units.

A time is written as in `2024-02-25 14:30:00+01:00`, `25.02.2024 14:30`, `2/25/24 2:30 PM`, `Sun, 25 Feb 2024`
or `25/Feb/2024:14:30:00 +0100`. Under a name like `timestamp`, it may also be `20240225`, Unix time or a
spreadsheet's day number.

The numbers of a column named like `week` may wrap around. So it orders the events only if the rows are in no
order of it and the log changes along it, and a winner must then hold at both ends.
"""

import itertools
import re
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.raw_table import RawTable, is_list_of_numbers
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells, distinct
from bandit_sweep.features.numerals import as_array
from bandit_sweep.features.reading import cells_of
from bandit_sweep.features.times import DAY, not_a_time, read_times
from bandit_sweep.features.totals import rows_of_data
from bandit_sweep.features.vector_cells import holds_vectors

# Numbers are taken for times only under a name that has one of these words.
_TIME_WORD = re.compile(
    r"\w*(time|stamp)|(event|log)?date|day|ts?|dt|when|at|created|epoch|unix|utc|ms|ns|millis|micros|nanos"
)
_PERIOD_NAME = re.compile(
    r"(\w+ )?(day|week|month|quarter|year|period|wave|round)( (n|no|nr|num|number|id|index))?"
)
# A part of a year is written as in 2024-W08, 2024-02 or 2024Q1.
_YEARS_PART = r"(?i)^(?P<year>(?:19|20)\d\d)(?:[-/ ]?[WMQ]|[-/])(?P<part>\d\d?)$"
_SAMPLE = 2000  # rows
_MOST_UNTIMED = 0.1  # of the events: a column with more gaps, such as the time of a click, orders nothing
_LONGEST_LOG = 15 * 365 * DAY  # A column that spans more holds dates such as birthdays.
_USERS_DATE = re.compile(r"birth|born|dob|sign_?up|join|regist|install|since|first|last|expir", re.IGNORECASE)


class Preview(NamedTuple):
    """Columns, as their first rows show them."""

    timestamps: list[int]
    times: list[int]  # those that could say when each event happened: one, or none, or several that disagree
    periods: list[int]  # those such as `week`, where the rows are in no order of them
    identifiers: list[int]  # neither measurements, nor mostly one value


class EventTimes(NamedTuple):
    column: str
    order: NDArray[np.int64]  # of the rows, from the oldest
    clock: NDArray[np.float64]  # by row
    has_calendar: bool


def preview(table: RawTable, saved: FileSettings, in_vectors: Collection[int | None] = ()) -> Preview:
    """Reads one batch, so that the other columns of a wide log are never held."""
    named = [column for column, name in enumerate(table.names) if name and column not in in_vectors]
    named = [
        column for column in named if not is_list_of_numbers(table.stored_type(column) or pa.null())
    ] or [0]
    with closing(cast(Any, table.batches(named))) as batches:
        first = cells_of(table, named, saved, list(itertools.islice(batches, 1)))
    rows = rows_of_data(table, first, lambda: first)
    timestamps, clocks, periods, identifiers = [], {}, [], []
    for column, whole in first.items():
        if pa.types.is_nested(whole.array.type) or not len(whole.array) or holds_vectors(whole):
            continue
        data = whole.at(rows)
        array = data.array
        cells = data.at(np.arange(0, len(array), 1 + len(array) // _SAMPLE))
        texts, which = distinct(cells.text())
        _, numbers, present = cells.read(texts)
        numbers = np.where(np.isnan(numbers), cells.marked("comma").read(texts)[1], numbers)
        counts = np.bincount(which) * present
        if not counts.any():
            continue
        words = [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", cells.name)]
        may_be_time = any(map(_TIME_WORD.fullmatch, words)) or np.isnan(numbers).all()
        clock = read_times(cells).clock if may_be_time else np.full(1, np.nan)
        if np.isfinite(clock).sum() >= 0.9 * counts.sum():
            timestamps.append(column)
            if np.isnan(clock).mean() <= _MOST_UNTIMED and np.nanmax(clock) - np.nanmin(clock) < _LONGEST_LOG:
                clocks[column] = clock
        elif _PERIOD_NAME.fullmatch(" ".join(words)) and _counts_periods(cells, array):
            periods.append(column)
        if 2 * counts.max() <= counts.sum() and 2 * counts[numbers % 1 > 0].sum() < counts.sum():
            identifiers.append(column)
    return Preview(timestamps, _likeliest(clocks, table.names), periods, identifiers)


def _counts_periods(sample: Cells, array: pa.Array) -> bool:
    """Whether a column has an order that its rows lack. In order of time, it would come in runs."""
    numbers = _ordinals(sample)
    if numbers is None or np.isnan(numbers).mean() > _MOST_UNTIMED or _USERS_DATE.search(sample.name):
        return False
    shares = np.unique(numbers, return_counts=True)[1] / len(numbers)
    changes = pc.sum(pc.not_equal(array[1:], array[:-1])).as_py() or 0
    return bool(changes > len(array) * (1 - shares @ shares) / 2)


def _ordinals(cells: Cells) -> NDArray[np.float64] | None:
    """Plain numbers, or parts of a year as numbers such as 202408. None if the cells are neither."""
    with suppress(InputError):
        return cells.numbers()
    texts, which = distinct(pc.utf8_trim_whitespace(cells.text()))
    parts = pc.extract_regex(texts, _YEARS_PART)
    year, part = (as_array(pc.struct_field(parts, name).cast("float64")) for name in ("year", "part"))
    return None if (np.isnan(year) & cells.read(texts)[2]).any() else np.asarray((100 * year + part)[which])


def _likeliest(clocks: dict[int, NDArray[Any]], names: list[str]) -> list[int]:
    """Prefers what is no user's own date, then what orders the rows, then the finest of some that agree."""
    columns = [column for column in clocks if not _USERS_DATE.search(names[column])] or list(clocks)
    steps = {column: np.diff(clock[~np.isnan(clock)]) for column, clock in clocks.items()}
    columns = [column for column in columns if steps[column].any()]
    columns = [
        at for at in columns if max((steps[at] >= 0).mean(), (steps[at] <= 0).mean()) > 0.95
    ] or columns
    if len(columns) < 2:
        return columns
    times = np.stack([clocks[column] for column in columns])
    times = times[:, ~np.isnan(times).any(0)]
    if not (np.ptp(times, axis=1).all() and np.corrcoef(times).min() > 0.9):
        return columns
    return [max(columns, key=lambda column: len(np.unique(clocks[column])))]


def event_times(cells: Cells, is_named: bool) -> EventTimes | None:
    """An event with no time counts as the oldest. None if a column that no key names proves unfit."""
    clock, instants, stray, _ = read_times(cells)
    has_calendar = True
    if stray.any() and (is_named or stray.mean() > 0.5) and (numbers := _ordinals(cells)) is not None:
        clock, instants, has_calendar = numbers, numbers, False
    elif is_named and stray.any():
        raise not_a_time(cells, int(stray.argmax()))
    known = ~np.isnan(clock)
    if (~known).mean() > _MOST_UNTIMED:
        if not is_named:
            return None
        raise InputError(
            f"{cells.place(int(known.argmin()))} is empty, as are {(~known).sum() - 1:,} more of its cells, "
            f"but env.time needs {1 - _MOST_UNTIMED:.0%} of the events' times: fill them, or remove those "
            "rows"
        )
    order = np.argsort(np.where(known, instants, -np.inf), kind="stable")
    return EventTimes(cells.name, order, np.where(known, clock, np.nanmin(clock)), has_calendar)


def ranks_of(cells: Cells) -> NDArray[np.int64] | None:
    """Each cell's rank among the column's values, or -1 if it is missing. None if hardly any repeat."""
    texts, which = distinct(pc.utf8_trim_whitespace(cells.text()))
    if len(texts) > 0.98 * len(which):
        return None
    _, numbers, present = cells.read(texts)
    order = np.lexsort([pc.rank(texts, tiebreaker="first").to_numpy(), numbers, ~present])
    return np.asarray(np.where(present, order.argsort(), -1)[which])
