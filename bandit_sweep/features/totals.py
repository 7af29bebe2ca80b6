"""Finds the rows of totals that a spreadsheet or an export puts below a table's rows, or above them."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.features.numerals import as_array

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells

Columns = Mapping[int, "Cells"]

_TOTAL = (
    r"(grand |sub-? ?|overall )?tota+l(s|e|en|es|t)?|sum(me|ma|a)?|som+[ae]?|(ins)?gesamt\w*|ergebnis|razem|"
    r"celkem|toplam|итого|всего|合计|总计|合計|総計|합계"
)
_LABEL = re.compile(
    rf"\W*(?:(?P<total>({_TOTAL})(\W.*)?)|all|overall|average|avg|mean|mittelwert|moyenne|promedio)\W*",
    re.IGNORECASE,
)
_SUBTOTAL = rf"(?i)(^|\s)({_TOTAL})\W*$"
_MOST_ROWS = 4  # of totals and means, with the empty rows among them
_MANY = 10  # rows, from which a gap or an outlier is telling
_FEWEST_ADDENDS = 5  # of a sum with no label, or it might be one by chance


def rows_of_data(table: RawTable, columns: Columns, every_column: Callable[[], Columns]) -> Any:
    """An index of the other rows, or None if there are no totals. `every_column` reads the unused ones too.

    A word such as Total is not enough, as it may be a brand: the row's numbers must agree with it.
    """
    columns = {at: cells for at, cells in columns.items() if not pa.types.is_nested(cells.array.type)}
    size = len(next(iter(columns.values())).array) if columns else 0
    if size < 2:
        return None
    rows = _Rows(table, columns, every_column)
    ends = [
        (range(size - count, size), slice(size - count)) for count in range(min(_MOST_ROWS, size - 1), 0, -1)
    ]
    for totals, body in [*ends, (range(1), slice(1, size))]:
        if rows.are_totals(totals, body):
            row = next(row for row in totals if not rows.is_empty(row))
            label = rows.label(row, body)
            named = f" ({quoted(label[1])})" if label else ", as it holds the sums of the other rows"
            table.notice(f"{table.where(row).removeprefix(f'{table.title}, ')} is left out as totals{named}")
            return (
                _without_subtotals(table, columns[label[0]], body) if label and label[0] in columns else body
            )
    return None


def _without_subtotals(table: RawTable, labels: "Cells", body: slice) -> Any:
    """Excel writes them as `hat Total`, once each, in the column of the grand total."""
    texts = labels.at(body).text().fill_null("")
    found = as_array(pc.match_substring_regex(texts, _SUBTOTAL))
    own = texts.filter(found).to_pylist()
    groups = [re.sub(_SUBTOTAL, "", text) for text in own]
    if not own or not set(filter(None, groups)) <= set(texts.unique().to_pylist()):
        return body
    if len(set(own)) < len(own) and any(groups):
        return body
    table.notice(f"so are {len(own):,} subtotals")
    return np.flatnonzero(~found) + (body.start or 0)


class _Rows:
    def __init__(self, table: RawTable, columns: Columns, every_column: Callable[[], Columns]) -> None:
        self._columns, self._every_column, self._edges = columns, every_column, dict(table.edge_rows)

    def are_totals(self, rows: range, body: slice) -> bool:
        if not (filled := [row for row in rows if not self.is_empty(row)]) or filled[-1] != rows[-1]:
            return False
        labels = [self.label(row, body) for row in filled]
        if not all(labels):
            return len(filled) == 1 and self._holds_sums(filled[0], body)
        return all(
            label
            and (_agrees(self._columns, row, body, label) or _agrees(self._every_column(), row, body, label))
            for row, label in zip(filled, labels, strict=True)
        )

    def is_empty(self, row: int) -> bool:
        return not any(self._texts(row).values())

    def label(self, row: int, body: slice) -> tuple[int, str] | None:
        """The column and the text of a word such as Total, which no row of the `body` has there."""
        for column, text in self._texts(row).items():
            if len(text) < 60 and _LABEL.fullmatch(text) and self._is_new(column, text, body):
                return column, text
        return None

    def _texts(self, row: int) -> dict[int, str]:
        if row in self._edges:
            return {column: text.strip() for column, text in enumerate(self._edges[row])}
        return {column: _text(cells, row) for column, cells in self._columns.items()}

    def _is_new(self, column: int, text: str, body: slice) -> bool:
        if column in self._columns:
            texts = pc.utf8_trim_whitespace(self._columns[column].at(body).text())
            return not pc.any(pc.equal(texts, text)).as_py()
        others = (cells for row, cells in self._edges.items() if (body.start or 0) <= row < body.stop)
        return all(cells[column].strip() != text for cells in others)

    def _holds_sums(self, row: int, body: slice) -> bool:
        """Each number is its column's sum, and the other cells are empty, but for a label in any language."""
        addends, words, stands_out = 0, 0, False
        for column, cells in self._columns.items():
            if not (text := _value(cells, row)):
                continue
            if not re.search(r"\d", text):
                if (words := words + 1) > 1 or not self._is_new(column, text, body):
                    return False
                continue
            sums = (pair for pair in _readings(cells, row, body) if _is_close(text, pair[0], pair[1].sum()))
            if (found := next(sums, None)) is None:
                return False
            addends += int(np.count_nonzero(found[1]))
            stands_out |= bool(abs(found[0]) > np.abs(found[1]).max())
        return stands_out and addends >= _FEWEST_ADDENDS


def _agrees(columns: Columns, row: int, body: slice, label: tuple[int, str]) -> bool:
    """Whether a labelled row is unlike a row of data. The totals of a filtered sheet are no exact sums."""
    sums, means, is_odd, size = [], [], False, body.stop - (body.start or 0)
    for column, cells in columns.items():
        if column == label[0] or pa.types.is_nested(cells.array.type):
            continue
        if not (text := _value(cells, row)):
            is_odd |= pc.min(pc.binary_length(cells.at(body).text().fill_null(""))).as_py() > 0
            continue
        readings = list(_readings(cells, row, body))
        # Subtotals among the rows would double their sum.
        sums.append(any(_is_close(text, value, rest.sum() / by) for value, rest in readings for by in (1, 2)))
        means.append(sums[-1] or any(_is_close(text, value, others.mean()) for value, others in readings))
        is_far = [abs(value) > 2 * np.abs(others).max() > 0 for value, others in readings]
        is_odd |= size >= _MANY and bool(is_far) and all(is_far)
    found = _LABEL.fullmatch(label[1])
    if found and found["total"] and ((is_odd and (size >= _MANY or not sums)) or (size > 1 and any(sums))):
        return True
    return bool(means) and all(means)


def _text(cells: "Cells", row: int) -> str:
    return str(cells.array[row].as_py() or "").strip()


def _value(cells: "Cells", row: int) -> str:
    """Empty if it is missing."""
    return text if cells.read([text := _text(cells, row)])[2][0] else ""


def _readings(cells: "Cells", row: int, body: slice) -> Iterator[tuple[float, NDArray[np.float64]]]:
    """The row's number and the body's numbers, for each decimal mark that could make numbers of them."""
    text, texts = _text(cells, row), cells.at(body).text().fill_null("")
    for mark in ("point", "comma"):
        marked = cells.marked(mark)
        if np.isnan(value := marked.read([text])[1][0]):
            continue
        _, numbers, present = marked.read(texts)
        if present.any() and not np.isnan(numbers[present]).any():
            yield value, numbers[present]
            if cells.typed or not re.search("[.,]", text):
                return


def _is_close(text: str, value: float, exact: float) -> bool:
    """A total is rounded as it is shown, and so are the cells that it sums."""
    places = len(decimals[0]) if (decimals := re.search(r"(?<=[.,])\d+(?=\D*$)", text)) else 9
    return bool(abs(value - exact) <= max(10.0**-places, 1e-3 * abs(exact)))
