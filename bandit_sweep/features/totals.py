"""Finds the rows of totals, means and the like that a spreadsheet or an export puts below or above a table.

A word such as Total is not enough, as it may be a brand: the row's numbers must bear it out.
"""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.core.messages import count
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.features.cells import Cells, distinct
from bandit_sweep.features.numerals import MARKS, as_array

Columns = Mapping[int, Cells]
Statistic = Callable[[NDArray[np.float64]], Any]

_TOTAL = (
    r"(grand |sub-? ?|overall )?tota+l(s|e|en|es|t)?|sum(me|ma|a)?|somm[ae]|soma|(ins)?gesamt\w*|ergebnis|"
    r"razem|celkem|toplam|итого|всего|合计|总计|合計|総計|합계"
)
# What the numbers beside each label should be. A row of totals often has a mean where a sum makes no sense.
_LABELS: dict[str, Sequence[Statistic]] = {
    rf"({_TOTAL})(\W.{{,40}})?|all|overall": [np.sum, np.mean],
    r"average|avg|mean|mittelwert|moyenne|promedio": [np.mean],
    r"median": [np.median],
    r"min(imum)?": [np.min],
    r"max(imum)?": [np.max],
    r"count|rows|anzahl": [len],
    r"sd|std?\.? ?(dev)?": [np.std, lambda numbers: np.std(numbers, ddof=1)],
}
_BARE_TOTAL = re.compile(rf"(?i)\W*({_TOTAL})\W*")
_SUBTOTAL = rf"(?i)(^|\s)({_TOTAL})\W*$"
_LETTER = re.compile(r"[^\W\d]")
_MOST_ROWS = 10  # below the data, with the empty ones among them
_MANY = 10  # rows, beside which a mean, a gap or an outlier is telling
_FEWEST_ADDENDS = 5  # of a sum with no label, or it might be one by chance


def rows_of_data(table: RawTable, columns: Columns, every_column: Callable[[], Columns]) -> Any:
    """An index of the rows that are no totals. `every_column` reads the unused columns too."""
    if not (columns := _flat(columns)) or (size := len(next(iter(columns.values())).array)) < 2:
        return slice(None)
    whole = _Whole(table, columns, every_column)
    at_the_end = [(range(stop, size), slice(0, stop)) for stop in range(max(size - _MOST_ROWS, 1), size)]
    for places, body in [*at_the_end, (range(1), slice(1, size))]:
        if not whole.texts(places[-1]):
            continue
        filled = [place for place in places if whole.texts(place)]
        if all(_Row(whole, place, body).is_no_data(is_alone=len(places) == 1) for place in filled):
            return _left_out(table, columns, filled, body, _Row(whole, filled[0], body).label)
    return slice(None)


def _left_out(table: RawTable, columns: Columns, rows: list[int], body: slice, label: "_Label | None") -> Any:
    """Tells of those `rows`, and returns an index of the `body` without its subtotals."""
    where = table.where(rows[0]).removeprefix(f"{table.title}, ")
    what = f"totals ({quoted(label.text)})" if label else "totals or a note"
    more = f", with {count(len(rows) - 1, 'row')} below it" * (len(rows) > 1)
    table.notice(f"{where} is left out as {what}{more}")
    if label is None or label.column not in columns:
        return body
    if not (subtotals := _subtotals(columns[label.column].at(body))).any():
        return body
    table.notice(f"so are {count(int(subtotals.sum()), 'subtotal')}")
    return np.flatnonzero(~subtotals) + body.start


class _Label(NamedTuple):
    column: int
    text: str
    statistics: Sequence[Statistic]


class _Whole:
    """The table, with each column's numbers once they have been parsed."""

    def __init__(self, table: RawTable, columns: Columns, every_column: Callable[[], Columns]) -> None:
        self.columns, self.every_column, self.known = columns, every_column, table.known_names
        self.edges = dict(table.edge_rows)
        self._texts: dict[int, dict[int, str]] = {}
        self._numbers: dict[tuple[int, str], tuple[NDArray[Any], NDArray[Any]]] = {}

    def texts(self, row: int) -> dict[int, str]:
        """The filled cells of a row, as far as they are known."""
        if row not in self._texts:
            cells = self.edges.get(row)
            texts = (
                dict(enumerate(cells)) if cells else {at: _text(one, row) for at, one in self.columns.items()}
            )
            self._texts[row] = {column: text.strip() for column, text in texts.items() if text.strip()}
        return self._texts[row]

    def readings(
        self, column: int, cells: Cells, row: int, body: slice
    ) -> Iterator[tuple[float, NDArray[Any]]]:
        """The row's number and the body's numbers, for each decimal mark that makes numbers of them all."""
        text = _text(cells, row)
        for mark in MARKS if re.search(r"\d", text) else ():
            if (column, mark) not in self._numbers:
                if np.isnan(cells.number_in(text, mark)):
                    continue
                self._numbers[column, mark] = _numbers_of(cells, mark)
            every, present = self._numbers[column, mark]
            value, numbers = every[row], every[body][present[body]]
            if len(numbers) and not np.isnan(value) and not np.isnan(numbers).any():
                yield value, numbers
                if cells.typed or not re.search(r"[.,]\d{3}\b", text):
                    return


class _Row:
    """One that may sum up the rows of the `body`."""

    def __init__(self, whole: _Whole, place: int, body: slice) -> None:
        self._whole, self.place, self._body = whole, place, body
        self._is_long = body.stop - body.start >= _MANY
        words = ((column, text) for column, text in whole.texts(place).items() if _LETTER.search(text))
        labels = (_Label(column, text, _named_by(text)) for column, text in words)
        self.label = next(
            (one for one in labels if one.statistics and self._is_new(one.column, one.text)), None
        )

    def is_no_data(self, is_alone: bool) -> bool:
        """`is_alone`: no empty row or other summary stands beside it."""
        if label := self.label:
            return self._fits(label, self._whole.columns) or self._fits(
                label, _flat(self._whole.every_column())
            )
        return self._needs_no_label(is_alone)

    def _fits(self, label: _Label, columns: Columns) -> bool:
        """Every number must be what its label says; but under Total, one true sum will do.

        A filtered sheet has no true sums, so under that bare word a gap or an outlier will do as well.
        """
        is_total, labels = np.sum in label.statistics, columns.get(label.column)
        parts = (
            2 if is_total and labels and _subtotals(labels.at(self._body)).any() else 1
        )  # Subtotals double a sum.
        statistics = label.statistics if self._is_long else [np.sum] * is_total
        agree, has_gap, has_outlier, is_all_zero = [], False, False, True
        for column, cells in columns.items():
            if column == label.column:
                continue
            if not _is_present(cells, text := _text(cells, self.place)):
                has_gap |= self._is_always_filled(cells)
                continue
            agree.append(len in statistics and text == str(self._body.stop - self._body.start))
            for value, others in self._whole.readings(column, cells, self.place, self._body):
                largest = np.abs(others).max()
                if is_total and abs(value) > largest and _is_close(text, value, others.sum() / parts):
                    return True
                agree[-1] |= any(_is_close(text, value, of(others) / parts) for of in statistics)
                has_outlier |= abs(value) > 2 * largest > 0
                is_all_zero &= not value
        is_odd = (has_gap or has_outlier) if self._is_long else (has_gap and not agree)
        return (all(agree) and not is_all_zero) or (is_odd and bool(_BARE_TOTAL.fullmatch(label.text)))

    def _needs_no_label(self, is_alone: bool) -> bool:
        """Each number is its column's sum or mean, and the other cells are empty, but for one new word.

        With no number, that word is a note if the row lacks cells that no other row lacks.
        """
        columns, texts = self._whole.columns, self._whole.texts(self.place)
        words = numbers = addends = novel = 0
        # Words come first, as they soonest show a row of data.
        for column, text in sorted(texts.items(), key=lambda cell: not cell[1][0].isalpha()):
            if (cells := columns.get(column)) is None:
                continue
            for value, others in self._whole.readings(column, cells, self.place, self._body):
                is_sum = _is_close(text, value, others.sum())
                if is_sum or _is_close(text, value, others.mean(), share=0):
                    numbers += 1
                    addends += int(np.count_nonzero(others)) * (is_sum and abs(value) > np.abs(others).max())
                    novel += not _is_close(text, value, others, share=0).any()
                    break
            else:
                if not _is_present(cells, text):
                    continue
                if not _LETTER.search(text) or (words := words + 1) > 1 or not self._is_new(column, text):
                    return False
        if numbers:
            return addends >= _FEWEST_ADDENDS or (self._is_long and novel > is_alone)
        empty = [cells for column, cells in columns.items() if column not in texts]
        is_a_remark = len(texts) == 1 and bool(
            words or re.match(r"\D+: ", min(texts.values()))
        )  # and no user's id
        return self._is_long and is_a_remark and sum(map(self._is_always_filled, empty)) > is_alone

    def _is_always_filled(self, cells: Cells) -> bool:
        return bool((cells.at(self._body).texts()[0] >= 0).all())

    def _is_new(self, column: int, text: str) -> bool:
        """Whether no row of the body has it. Of a column that was not read, only the ends are known."""
        whole, body = self._whole, self._body
        if text in whole.known:
            return False
        if column in whole.columns:
            return not pc.any(
                pc.equal(pc.utf8_trim_whitespace(whole.columns[column].at(body).text()), text)
            ).as_py()
        return all(
            cells[column].strip() != text
            for row, cells in whole.edges.items()
            if body.start <= row < body.stop
        )


@functools.lru_cache(maxsize=2**10)
def _named_by(text: str) -> Sequence[Statistic]:
    return next(
        (named for words, named in _LABELS.items() if re.fullmatch(rf"(?i)\W*({words})\W*", text)), ()
    )


def _subtotals(labels: Cells) -> NDArray[np.bool_]:
    """By row. Excel writes them as `hat Total`, once for each group, in the column of the grand total."""
    texts = labels.text().fill_null("")
    found = as_array(pc.match_substring_regex(texts, _SUBTOTAL))
    groups = [group for text in texts.filter(found).to_pylist() if (group := re.sub(_SUBTOTAL, "", text))]
    return found & (not groups or len(set(groups) & set(texts.unique().to_pylist())) == len(groups))


def _numbers_of(cells: Cells, mark: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """With which cells are not missing. Every table pays for this, so plain numbers take a shortcut."""
    if mark == "point":
        with suppress(pa.ArrowInvalid):
            numbers = as_array(cells.text().cast(pa.float64()))
            return numbers, np.isfinite(numbers)
    texts, which = distinct(cells.text())
    _, numbers, present = cells.marked(mark).read(texts)
    return numbers[which], present[which]


def _flat(columns: Columns) -> Columns:
    return {column: cells for column, cells in columns.items() if not pa.types.is_nested(cells.array.type)}


def _text(cells: Cells, row: int) -> str:
    return str(cells.array[row].as_py() or "").strip()


def _is_present(cells: Cells, text: str) -> bool:
    return bool(cells.present(pa.array([text]))[0])


def _is_close(text: str, value: float, exact: Any, share: float = 1e-3) -> Any:
    """A total is rounded as it is shown, and may be off by a `share` as its cells are rounded too."""
    places = len(decimals[0]) if (decimals := re.search(r"(?<=[.,])\d+(?=\D*$)", text)) else 9
    return np.abs(value - exact) <= max(10.0**-places, share * abs(value))
