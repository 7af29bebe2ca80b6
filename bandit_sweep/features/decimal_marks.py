"""Finds a table's decimal mark. It has one, and the other mark groups thousands."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells, distinct
from bandit_sweep.features.kind import Column, Kind
from bandit_sweep.features.numerals import MARKS, Mark
from bandit_sweep.features.scalars import Number
from bandit_sweep.features.vectors import Vector

_FIRST_ROWS = 1000  # which nearly always show the mark
# A whole number with no mark, whatever its sign and unit.
_WHOLE, _HUNDREDS = (rf"^[^\d.,]*[1-9]{more}[^\d.,]*$" for more in (r"\d{0,2}", r"\d\d"))
_TELLING = 5  # Fewer numbers of a plain file may lie outside training's range by chance.


class _Shown(NamedTuple):
    """What a column shows of the mark."""

    cells: Cells
    points: int  # distinct cells that are numbers only with a decimal point
    commas: int
    doubtful: list[str]  # such as 1.500, which either mark fits

    def doubt(self) -> str:
        text = self.doubtful[0]
        row = pc.index(pc.utf8_trim_whitespace(self.cells.text()), text).as_py()
        return f"{self.cells.place(row)} holds {quoted(text)}"

    def meaning(self, mark: Mark) -> str:
        return f"{self.cells.number_in(self.doubtful[0], mark):.15g}"


def decimal_mark(
    table: RawTable, columns: Sequence[Cells], settle: Callable[[_Shown], Mark | None] = lambda doubtful: None
) -> Mark:
    """The first that a column shows. If none does and it matters, `settle` decides, or the file's form."""
    columns = [cells for cells in columns if not cells.typed]
    doubtful = []
    for shown in (_shown_by(cells) for cells in columns if _has(cells, "[.,]")):
        if shown.commas > shown.points:
            table.notice("numbers have a decimal comma")
            return "comma"
        if shown.points:  # That point may be a version's, so a column that seems grouped stays in doubt.
            doubtful = [_shown_by(cells) for cells in columns if _seems_grouped(cells.at(slice(_FIRST_ROWS)))]
            break
        doubtful.append(shown)
    doubtful = [one for one in doubtful if one.doubtful and not one.points]
    for one in doubtful:
        if mark := settle(one):
            return mark
        if not _usually_has_a_point(table, one):
            raise InputError(
                f"{one.doubt()}, which could be {one.meaning('point')} (set env.decimal=point) or "
                f"{one.meaning('comma')} (set env.decimal=comma)"
            )
    for one in [one for one in doubtful if "," in one.doubtful[0] or _has(one.cells, _HUNDREDS)][:1]:
        table.notice(f"{one.doubtful[0]} is read as {one.meaning('point')} (or else set env.decimal=comma)")
    return "point"


def _has(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells.text(), pattern)).as_py())


def _shown_by(cells: Cells) -> _Shown:
    first = distinct(pc.utf8_trim_whitespace(cells.at(slice(_FIRST_ROWS)).text()))[0]
    shown, is_numeric = _readings(cells, first)
    if not is_numeric:
        return _Shown(cells, 0, 0, [])
    if shown.points or shown.commas or len(cells.array) <= _FIRST_ROWS:
        return shown
    texts = cells.text()
    marked = texts.filter(pc.match_substring_regex(texts, "[.,]"))
    return _readings(cells, distinct(pc.utf8_trim_whitespace(marked))[0])[0]


def _readings(cells: Cells, texts: Any) -> tuple[_Shown, bool]:
    """With whether half of the `texts` that are not missing are numbers."""
    (_, point, present), (_, comma, _) = (cells.marked(mark).read(texts) for mark in MARKS)
    fits_point, fits_comma = ~np.isnan(point), ~np.isnan(comma)
    doubtful = texts.filter(np.abs(point - comma) > 0).to_pylist()
    shown = _Shown(
        cells, int((fits_point & ~fits_comma).sum()), int((fits_comma & ~fits_point).sum()), doubtful
    )
    return shown, bool(2 * (fits_point | fits_comma).sum() >= present.sum())


def _seems_grouped(cells: Cells) -> bool:
    """No program writes decimals as 1.500 beside 200: it would write 200.000, or else 1.5."""
    return _has(cells, _HUNDREDS) and _has(cells, r"\.\d\d0\b") and not _has(cells, r"\d{4}")


def _usually_has_a_point(table: RawTable, column: _Shown) -> bool:
    """Where commas part the cells, 1.234 is a decimal, unless it is money; and 1,234 beside 987 is not."""
    text = column.doubtful[0]
    if table.suits_decimal_commas():
        return False
    if "," in text:
        return _has(column.cells, _WHOLE) or text.startswith(("$", "£"))
    return not (_seems_grouped(column.cells) or re.search(r"[^\d.%+-]", text))


def parse_new(table: RawTable, kind: Kind, cells: Sequence[Cells], is_settled: bool) -> Column:
    """The `cells` of a kind's columns in a policy's rows. Those of a vector's numbers show their own mark."""
    if isinstance(kind, Vector) and kind.members and not (is_settled or all(one.typed for one in cells)):
        mark = decimal_mark(table, cells, lambda doubtful: cells[0].saved.decimal)
        cells = [one.marked(mark) for one in cells]
    return kind.parse_columns(cells)


def read_new_numbers(
    table: RawTable, kinds: Sequence[Number], cells: Sequence[Cells], is_settled: bool
) -> tuple[list[NDArray[np.float64]], dict[str, str]]:
    """Each column's numbers in a policy's rows, and any doubt. `is_settled`: the cells' own mark holds.

    Where both marks fit, as they do 8.100, the one that puts more numbers within training's range is taken.
    If that ties, it is the one that was named in training; and if none was, training's rules apply.
    """
    if is_settled or all(one.typed for one in cells):
        return [kind.parse(one).values for kind, one in zip(kinds, cells, strict=True)], {}
    trained, doubts = cells[0].saved.decimal, {}

    def read(mark: Mark) -> list[NDArray[np.float64]]:
        return [kind.parse(one.marked(mark)).values for kind, one in zip(kinds, cells, strict=True)]

    def settle(column: _Shown) -> Mark | None:
        is_plain = "." in column.doubtful[0] and _usually_has_a_point(table, column)
        is_telling = len(column.doubtful) >= _TELLING or _has(column.cells, _HUNDREDS)
        if is_plain and trained != "comma" and not is_telling:
            return "point"
        usual: Mark | None = "point" if is_plain else trained
        try:
            point, comma = (sum(map(Number.count_in_range, kinds, read(mark))) for mark in MARKS)
        except InputError:
            return usual
        mark: Mark | None = usual if point == comma else MARKS[comma > point]
        if mark and (mark != usual or (point == comma and not is_plain)):
            other = MARKS[mark == "point"]
            doubts[column.cells.name] = (
                f"{column.doubt()}, read as {column.meaning(mark)} (env.decimal={mark}): if it is "
                f"{column.meaning(other)}, give `choose` env.decimal={other}"
            )
        return mark

    return read(decimal_mark(table, cells, settle)), doubts
