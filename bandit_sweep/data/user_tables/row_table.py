"""Tables that are read row by row: sheets, which people lay out, and lists of records."""

import itertools
import re
from abc import abstractmethod
from array import array
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from bandit_sweep.core.messages import count
from bandit_sweep.data import limits
from bandit_sweep.data.text_input import NUMBER, quoted
from bandit_sweep.data.user_tables.cell_text import spelt
from bandit_sweep.data.user_tables.headers import Header, Row, filled, is_a_rule
from bandit_sweep.data.user_tables.names import column_key
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError

_LAST_ROWS = 20  # that are kept whole, since the word Total may stand in a column that is not read
_PIECE_CELLS, _PIECE_ROWS = 2**14, 1024
_BATCH_BYTES = 2**27  # A cell may hold a whole vector.
_DIGIT = re.compile(r"\d")
_EXTRA_TOTAL = re.compile(r"(?i)(grand )?total")
_COMMENT, _PHRASE = (
    re.compile(r"#(\s|$)|```|\x1a$|\(?\d+ rows\b|(Source|Notes?): "),
    re.compile(r"[^\W\d]\S*(:|\s+\S)"),
)


class RowTable(RawTable):
    unit = "line"  # what a message calls the place of a row

    def __init__(self, title: str, header: Sequence[str]) -> None:
        super().__init__(title, header)
        self._row_lines = array("q")
        self._with_numbers, self._with_digits = set[int](), set[int]()

    @abstractmethod
    def _body(self) -> Generator[Row, None, None]:
        """The rows of data, each with just one cell for every column."""

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """Cells become Arrow's a few at a time, as Python's strings take ten times the memory."""
        lines = self._row_lines = array("q")
        width, size, self.edge_rows = len(self.names), -(-limits.BATCH_CELLS // len(columns)), {}
        last: deque[list[str]] = deque(maxlen=_LAST_ROWS)

        def piece(rows: Iterator[Row]) -> list[pa.Array]:
            cells: list[str] = []  # Lists of rows would keep the garbage collector busy.
            for line, row in itertools.islice(rows, min(max(_PIECE_CELLS // width, 100), _PIECE_ROWS)):
                lines.append(line)
                last.append(row)
                cells += row
            self.edge_rows.setdefault(0, cells[:width])
            return [pa.array(cells[column::width], pa.string()) for column in columns] if cells else []

        def batch(rows: Iterator[Row]) -> list[list[pa.Array]]:
            pieces, held = [], 0
            while held < _BATCH_BYTES and (own := piece(rows)):
                pieces.append(own)
                held += sum(cells.get_total_buffer_size() for cells in own)
            return pieces

        with closing(self._body()) as body:
            while pieces := batch(itertools.islice(body, size)):
                self.edge_rows |= dict(enumerate(last, len(lines) - len(last)))
                yield [pa.concat_arrays(own) for own in zip(*pieces, strict=True)]

    def where(self, row: int) -> str:
        return self._at(self._row_lines[row])

    def stored_type(self, column: int) -> pa.DataType | None:
        """A column holds numbers, whatever the decimal mark, if no text among them has a digit."""
        return pa.float64() if column in self._with_numbers and column not in self._with_digits else None

    def _as_texts(self, values: Iterable[Any]) -> list[str]:
        """For a format whose cells have types."""
        texts = []
        for column, value in enumerate(values):
            texts.append(text := spelt(value))
            if type(value) in (int, float):
                self._with_numbers.add(column)
            elif column not in self._with_digits and _DIGIT.search(text):
                self._with_digits.add(column)
        return texts

    def _at(self, line: int) -> str:
        return f"{self.title}, {self.unit} {line}"


class Sheet(RowTable):
    """It may have a title above its header, that header again, empty rows, and notes below its last row.

    With `keeps_empty_rows`, empty cells among the rows are a row too, so that choices line up with rows.
    """

    def __init__(self, title: str, header: Header, keeps_empty_rows: bool) -> None:
        super().__init__(title, header.cells)
        self._header, self._keeps_empty_rows = header, keeps_empty_rows
        if header.line > header.top[0][0]:
            self.notice(f"the header is {self.unit} {header.line}, and what stands above it is skipped")

    @abstractmethod
    def _rows(self) -> Generator[Row, None, None]:
        """All below the header, the empty ones too."""

    def _body(self) -> Generator[Row, None, None]:
        header, width = self._header.cells, len(self.names)
        waiting: list[Row] = []  # They are rows only if another follows them.
        blank, after_gap, is_usual, repeats, empty = [""] * width, False, False, 0, 0
        with closing(self._rows()) as rows:
            for line, row in rows:
                if is_usual and len(row) == width and row[-1].strip() and row != header:
                    yield line, row
                    continue
                text, is_usual = "".join(row), False
                if not text.strip(" \t,;|" if len(row) != width else None):
                    after_gap = True
                    if self._keeps_empty_rows and (width == 1 or len(row) >= width):
                        waiting.append((line, blank))
                elif is_a_rule(text) and width > 1:
                    continue
                elif self._is_note(row, after_gap):
                    after_gap = True
                    waiting.append((line, row))
                elif row[:width] == header and self._header.line and width > 1:
                    repeats += 1
                elif len(row) > width and _EXTRA_TOTAL.fullmatch(
                    "".join(row[width:])
                ):  # as Google Analytics does
                    self.notice(f"{self.unit} {line} is left out as totals")
                else:
                    yield from map(self._checked, [*waiting, (line, row)])
                    waiting, after_gap, is_usual, empty = [], False, True, empty + len(waiting)
        if width == 1:
            yield from (one for one in waiting if one[1] is blank)
        elif waiting:
            line, row = next((one for one in waiting if one[1] is not blank), waiting[0])
            what = "only empty cells" if row is blank else f"a note ({quoted(row[0])})"
            self.notice(f"the rest from {self.unit} {line} on is left out as {what}")
        if empty and self._keeps_empty_rows:
            self.notice(f"{count(empty, 'row')} with every cell empty kept, so that the choices line up")
        if repeats:
            self.notice(f"the header recurs in {count(repeats, self.unit)}, left out")

    def _is_note(self, row: list[str], after_gap: bool) -> bool:
        is_short = len(row) < len(self.names) or not filled(row[1:])
        is_set_apart = _COMMENT.match(row[0]) or (after_gap and _PHRASE.search(row[0]))
        return bool(is_set_apart and is_short and len(self.names) > 1)

    def _checked(self, row: Row) -> Row:
        line, cells = row
        if len(cells) < len(self.names) or filled(cells[len(self.names) :]):
            raise InputError(f"{self._at(line)}: {self._misfit(cells)}")
        return line, cells[: len(self.names)]

    def _misfit(self, cells: list[str]) -> str:
        if len(cells) < len(self.names):
            return (
                f"only {len(cells)} of the header's {len(self.names)} cells; complete the line or remove it"
            )
        return f"more cells than the header's {len(self.names)}"

    def advice(self, name: str) -> str:
        advice = super().advice(name)
        if self._header.line and any(re.fullmatch(NUMBER, name) for name in self.names):
            return f"{advice}. If it has no header, env.header_line=0 numbers the columns"
        for line, cells in self._header.top:
            if line > self._header.line and column_key(name) in map(column_key, cells):
                return f"{advice}. If {self.unit} {line} is the header, set env.header_line={line}"
        return advice
