"""Timestamps: how they are read, and their features, the hour and the weekday.

The date itself is no feature, as tomorrow's was never seen. Both features follow the clock as it is written,
whatever its zone.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.errors import InputError
from bandit_sweep.features.kind import Coding, Column, Kind

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells

DAY = 86_400  # seconds
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_UNIX_SECONDS = 1e9, 4e9  # from 2001 to 2096
_SERIAL_DAYS, _SERIAL_1970 = (40_000, 55_000), 25_569  # A spreadsheet counts days, here from 2009 to 2050.

_TIME = (
    r"^(?P<first>\d{4}|\d\d?)(?P<mark>[./-]) ?(?P<middle>\d\d?)[./-] ?(?P<last>\d{4}|\d\d?)"
    r"(?:,?[ T]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?(?: UTC)?)?$"
)


class Times(NamedTuple):
    clock: NDArray[np.float64]  # seconds since 1970 on the clock as written; NaN where a cell holds no time
    instants: NDArray[np.float64]  # the same in UTC, where a zone is written
    stray: NDArray[np.bool_]  # the cells that are neither a time nor missing
    day_first: bool | None  # how dates that end in their year were read; None if there are none


def read_times(cells: "Cells", day_first: bool | None = None) -> Times:
    """Reads 2024-02-25 14:30:00+01:00, Unix time, and spreadsheets' 25.02.2024, 2/25/24 2:30 PM or 45347.6.

    Unless it is told, the day comes first if that makes more of the dates valid, or else spans less time.
    """
    import pyarrow.compute as pc  # The published tables are encoded without loading Arrow.

    from bandit_sweep.features.cells import distinct
    from bandit_sweep.features.numerals import as_array

    texts, which = distinct(pc.utf8_trim_whitespace(cells.text()))
    if pc.any(pc.match_substring(texts, ",")).as_py():  # A fraction of a day or a second may follow one.
        texts = pc.replace_substring_regex(texts, r"(^\d{5,}|:\d\d),(\d+)", r"\1.\2")
    parts = pc.extract_regex(_with_months_as_numbers(texts), _TIME)

    def text(name: str) -> Any:
        return pc.struct_field(parts, name).fill_null("")

    def number(name: str) -> NDArray[np.float64]:
        written = text(name)
        return as_array(pc.if_else(pc.equal(written, ""), "0", written).cast("float64"))

    def holds(name: str, pattern: str) -> NDArray[np.bool_]:
        return as_array(pc.match_substring_regex(text(name), pattern))

    first, middle, last, hour, minute = map(number, ("first", "middle", "last", "hour", "minute"))
    year_first, slashes = first > 999, holds("mark", "/")
    # Only between slashes may a year have two digits. Otherwise a version such as 1.2.10 would be a date.
    year = np.where(year_first, first, np.where(last > 999, last, np.where(slashes, 2000 + last, 0)))
    hour = np.where(holds("half", "."), hour % 12 + 12 * holds("half", "[Pp]"), hour)
    seconds = np.where((hour <= 24) & (minute < 60), 3600 * hour + 60 * minute + number("second"), np.nan)

    def reading(day_first: bool) -> NDArray[np.float64]:
        month = np.where(year_first | day_first, middle, first)
        day = np.where(year_first, last, first if day_first else middle)
        return DAY * _days(year, month, day) + seconds

    def doubt(day_first: bool) -> tuple[int, float]:
        clock = reading(day_first)
        valid = clock[~np.isnan(clock)]
        return -len(valid), float(np.ptp(valid)) if len(valid) else 0

    if day_first is None:
        day_first = min(not slashes.any(), bool(slashes.any()), key=doubt)
    _, numbers, present = cells.marked("point").read(texts)
    clock = np.where(np.isnan(numbers), reading(day_first), _counted(numbers))
    ahead = 3600 * number("zone") + 60 * np.where(holds("zone", "-"), -1, 1) * number("zone_minute")
    stray = np.isnan(clock) & present
    return Times(
        clock[which],
        (clock - ahead)[which],
        stray[which],
        day_first if (~year_first & (year > 0)).any() else None,
    )


def _with_months_as_numbers(texts: Any) -> Any:
    """Rewrites 25 Feb 2024, 25-Feb-24, Sunday, February 25, 2024 and a web server's 25/Feb/2024:14:30:00."""
    import pyarrow.compute as pc

    if not pc.any(pc.match_substring_regex(texts, "[A-Za-z]{3}.*[0-9]{2}")).as_py():
        return texts
    texts = pc.replace_substring_regex(texts, r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", "")
    texts = pc.replace_substring_regex(texts, r"^\[?(\d\d?)/([A-Za-z]{3})/(\d{4}):(.*?)\]?$", r"\1 \2 \3 \4")
    texts = pc.replace_substring_regex(texts, r"^([A-Za-z]{3,9})\.? (\d\d?),? ", r"\2 \1 ")
    for number, name in enumerate(_MONTHS, 1):
        date = rf"(?i)^(\d\d?)[ /-]{name}[a-z]*\.?,?[ /-]"
        texts = pc.replace_substring_regex(texts, rf"{date}(\d{{4}})", rf"\2-{number}-\1")
        texts = pc.replace_substring_regex(texts, rf"{date}(\d\d)", rf"20\2-{number}-\1")
    return texts


def _counted(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """The seconds that each stands for, by its size: a spreadsheet's day, 20240225, or Unix time."""
    is_serial = (_SERIAL_DAYS[0] <= numbers) & (numbers <= _SERIAL_DAYS[1])
    seconds = np.where(is_serial, (DAY * (numbers - _SERIAL_1970)).round(), np.nan)
    is_date = (numbers >= 19_700_101) & (numbers < 21_000_000) & (numbers % 1 == 0)
    date = np.where(is_date, numbers, 0)
    seconds = np.where(is_date, DAY * _days(date // 10_000, date // 100 % 100, date % 100), seconds)
    for counted in (numbers / ticks for ticks in (1, 1e3, 1e6, 1e9)):
        seconds = np.where((_UNIX_SECONDS[0] <= counted) & (counted <= _UNIX_SECONDS[1]), counted, seconds)
    return seconds


def _days(year: NDArray[Any], month: NDArray[Any], day: NDArray[Any]) -> NDArray[np.float64]:
    """Since 1970, or NaN for a date that does not exist."""
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = (one.astype("datetime64[D]").astype(np.int64) for one in (months, months + 1))
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)


def hours_of(clock: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(clock % DAY // 3600)


def weekdays_of(clock: NDArray[Any]) -> NDArray[np.float64]:
    """Monday is 0. The first day of 1970 was a Thursday."""
    return np.asarray((clock // DAY + 3) % 7)


def not_a_time(cells: "Cells", row: int) -> InputError:
    return InputError(
        f"{cells.place(row)} holds {quoted(str(cells.array[row].as_py()))}, which is not a time: write it "
        "as in 2024-02-25 14:30:00"
    )


@dataclass
class Timestamp(Kind):
    """A 0/1 feature for each weekday, and for each hour unless all are alike. A missing time sets none."""

    key = "timestamp"

    day_first: bool | None = None  # The training rows settle it, if any date of theirs ends in its year.
    hourly: bool | None = None  # None until it is fitted

    def parse(self, cells: "Cells") -> Column:
        clock, _, stray, day_first = read_times(cells, self.day_first)
        if stray.any():
            raise not_a_time(cells, int(stray.argmax()))
        if self.hourly is None:
            self.day_first = day_first
        elif self.day_first is None and day_first is not None:
            clock = _whichever_order(cells, clock, day_first)
        return Column(self.name, clock)

    def fit(self, column: Column, coding: Coding) -> None:
        self.hourly = bool(np.ptp(hours_of(column.values[~column.missing()])))

    def transform(self, column: Column) -> NDArray[np.bool_]:
        hours = np.arange(24 if self.hourly else 0)[:, None] == hours_of(column.values)
        return np.concatenate([hours, np.arange(7)[:, None] == weekdays_of(column.values)])

    @property
    def names(self) -> list[str]:
        hours = [f"{self.name} hour={hour}" for hour in range(24 if self.hourly else 0)]
        return hours + [f"{self.name} weekday={day}" for day in WEEKDAYS]


def _whichever_order(cells: "Cells", clock: NDArray[Any], day_first: bool) -> NDArray[np.float64]:
    """For dates that end in their year, unlike any in training. `clock` is their likelier reading."""
    other = read_times(cells, not day_first)
    if other.stray.any() or not (differ := np.abs(other.clock - clock) > 0).any():
        return clock
    row = int(differ.argmax())
    if "/" in (text := str(cells.array[row].as_py())):
        raise InputError(
            f"{cells.place(row)} holds {quoted(text)}, which may begin with its day or its month: write it "
            "as in 2024-02-25"
        )
    return clock if day_first else other.clock  # Between points or dashes, the day comes first.
