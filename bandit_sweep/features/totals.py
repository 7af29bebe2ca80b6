"""Finds the rows of totals that a spreadsheet or an export puts below a table's rows, or above them."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.core.messages import count
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.numerals import as_array

Columns = Mapping[int, Cells]

_TOTAL = (
    r"(grand |sub-? ?|overall )?tota+l(s|e|en|es|t)?|sum(me|ma|a)?|somm[ae]|soma|(ins)?gesamt\w*|ergebnis|"
    r"razem|celkem|toplam|итого|всего|合计|总计|合計|総計|합계"
)
_PLAIN_LABEL = re.compile(rf"(?i)\W*({_TOTAL})\W*")
_LABEL = re.compile(rf"(?i)\W*(({_TOTAL})(\W.{{,40}})?|all|overall|average|avg|mean|mittelwert|moyenne)\W*")
_SUBTOTAL = rf"(?i)(^|\s)({_TOTAL})\W*$"
_MOST_ROWS = 4  # of totals and means, with the empty rows above them
_MANY = 10  # rows, beside which a gap or an outlier is telling
_FEWEST_ADDENDS = 5  # of a sum with no label, or it might be one by chance


class _Label(NamedTuple):
    column: int
    text: str


def rows_of_data(table: RawTable, columns: Columns, every_column: Callable[[], Columns]) -> Any:
    """An index of the other rows, or None if there are no totals. `every_column` reads the unused ones too.

    A word such as Total is not enough, as it may be a brand: the row's numbers must bear it out.
    """
    if not (columns := _flat(columns)) or (size := len(next(iter(columns.values())).array)) < 2:
        return None
    edges = dict(table.edge_rows)
    at_the_end = [(range(stop, size), slice(0, stop)) for stop in range(max(size - _MOST_ROWS, 1), size)]
    for places, body in [*at_the_end, (range(1), slice(1, size))]:
        rows = [row for place in places if (row := _Row(place, body, columns, edges)).texts]
        if not rows or rows[-1].place != places[-1]:
            continue
        where, label = table.where(rows[0].place).removeprefix(f"{table.title}, "), rows[0].label
        if label and all(row.fits_its_label(columns, every_column) for row in rows):
            table.notice(f"{where} is left out as totals ({quoted(label.text)})")
            if label.column in columns and (subtotals := _subtotals(columns[label.column].at(body))).any():
                table.notice(f"so are {count(int(subtotals.sum()), 'subtotal')}")
                return np.flatnonzero(~subtotals) + body.start
            return body
        if len(rows) == 1 and rows[0].holds_only_sums():
            table.notice(f"{where} is left out as totals, since it holds the sums of the other rows")
            return body
    return None


class _Row:
    """One that may hold the totals of the rows of the `body`."""

    def __init__(self, place: int, body: slice, columns: Columns, edges: Mapping[int, list[str]]) -> None:
        self.place, self._body, self._columns, self._edges = place, body, columns, edges
        read = {column: _text(cells, place) for column, cells in columns.items()}
        cells = {column: text.strip() for column, text in enumerate(edges.get(place, ()))} | read
        self.texts = {column: text for column, text in cells.items() if text}
        labels = (_Label(column, text) for column, text in self.texts.items() if _LABEL.fullmatch(text))
        self.label = next((label for label in labels if self._is_new(*label)), None)

    def fits_its_label(self, columns: Columns, every_column: Callable[[], Columns]) -> bool:
        return bool(self.label) and (self._sums_up(columns) or self._sums_up(_flat(every_column())))

    def holds_only_sums(self) -> bool:
        """Each number is its column's sum, and the other cells are empty, but for a label in any language."""
        addends, words, stands_out = 0, 0, False
        for column, text in self.texts.items():
            cells = self._columns.get(column)
            if cells is None or not _is_present(cells, text):
                continue
            if not re.search(r"\d", text):
                if (words := words + 1) > 1 or not self._is_new(column, text):
                    return False
                continue
            for value, others in self._readings(cells):
                if _is_close(text, value, others.sum()):
                    addends += int(np.count_nonzero(others))
                    stands_out |= bool(abs(value) > np.abs(others).max())
                    break
            else:
                return False
        return stands_out and addends >= _FEWEST_ADDENDS

    def _sums_up(self, columns: Columns) -> bool:
        """One sum will do, or else every number must be a sum or a mean.

        A filtered sheet has no exact sums, so under the bare word a gap or an outlier will do as well.
        """
        assert self.label
        labels = columns.get(self.label.column)
        is_doubled = labels is not None and _subtotals(labels.at(self._body)).any()
        summaries, has_gap, has_outlier = [], False, False
        for column, cells in columns.items():
            if column == self.label.column:
                continue
            if not _is_present(cells, text := _text(cells, self.place)):
                has_gap |= bool((cells.at(self._body).texts()[0] >= 0).all())
                continue
            summaries.append(False)
            for value, others in self._readings(cells):
                total, largest = others.sum(), np.abs(others).max()
                is_sum = _is_close(text, value, total) or (is_doubled and _is_close(text, value, total / 2))
                if is_sum and value and np.count_nonzero(others) > 1:
                    return True
                summaries[-1] |= is_sum or _is_close(text, value, others.mean())
                has_outlier |= abs(value) > 2 * largest > 0
        is_long = self._body.stop - self._body.start >= _MANY
        is_odd = (has_gap or has_outlier) if is_long else (has_gap and not summaries)
        return bool(summaries and all(summaries)) or (
            is_odd and bool(_PLAIN_LABEL.fullmatch(self.label.text))
        )

    def _is_new(self, column: int, text: str) -> bool:
        """Whether no row of the body has it. Of a column that was not read, only the ends are known."""
        if column in self._columns:
            texts = pc.utf8_trim_whitespace(self._columns[column].at(self._body).text())
            return not pc.any(pc.equal(texts, text)).as_py()
        known = (cells for row, cells in self._edges.items() if self._body.start <= row < self._body.stop)
        return all(cells[column].strip() != text for cells in known)

    def _readings(self, cells: Cells) -> Iterator[tuple[float, NDArray[np.float64]]]:
        """Its number and the body's numbers, for each decimal mark that makes numbers of them all."""
        text, texts = _text(cells, self.place), cells.at(self._body).text().fill_null("")
        for marked in map(cells.marked, ("point", "comma")):
            if np.isnan(value := marked.read([text])[1][0]):
                continue
            _, numbers, present = marked.read(texts)
            if present.any() and not np.isnan(numbers[present]).any():
                yield value, numbers[present]
                if cells.typed or not re.search("[.,]", text):
                    return


def _subtotals(labels: Cells) -> NDArray[np.bool_]:
    """By row. Excel writes them as `hat Total`, once for each group, in the column of the grand total."""
    texts = labels.text().fill_null("")
    found = as_array(pc.match_substring_regex(texts, _SUBTOTAL))
    groups = [group for text in texts.filter(found).to_pylist() if (group := re.sub(_SUBTOTAL, "", text))]
    return found & (not groups or len(set(groups) & set(texts.unique().to_pylist())) == len(groups))


def _flat(columns: Columns) -> Columns:
    return {column: cells for column, cells in columns.items() if not pa.types.is_nested(cells.array.type)}


def _text(cells: Cells, row: int) -> str:
    return str(cells.array[row].as_py() or "").strip()


def _is_present(cells: Cells, text: str) -> bool:
    return bool(cells.read([text])[2][0])


def _is_close(text: str, value: float, exact: float) -> bool:
    """A total is rounded as it is shown, and so are the cells that it sums."""
    places = len(decimals[0]) if (decimals := re.search(r"(?<=[.,])\d+(?=\D*$)", text)) else 9
    return bool(abs(value - exact) <= max(10.0**-places, 1e-3 * abs(exact)))
