"""A table saved as text: CSV, TSV, or numbers between spaces."""

import csv
import itertools
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import read_lines
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.headers import TOP_ROWS, Header, Row, find_header
from bandit_sweep.data.user_tables.row_table import Sheet
from bandit_sweep.errors import InputError

_OPEN_QUOTE = 'a quote is not closed; put a cell that holds one inside quotes, and there write it as ""'
# Where several fit a file, the first is taken, as cells more often hold those that follow it.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
_EXCELS_LINE = re.compile(r'"?sep=([^\w"])"?[,;\t]*\n', re.IGNORECASE)


class TextTable(Sheet):
    """Read by `csv`. Arrow's reader knows no line numbers and refuses trailing separators, and pandas' pads a
    short row in silence."""

    def __init__(
        self, path: Path, encoding: str, saved: FileSettings, wanted: Sequence[str], keeps_empty_rows: bool
    ) -> None:
        self._path, self._encoding, self._keeps_spaces = path, encoding, saved.spellings == "keep"
        first = saved.header_line or 1
        with closing(self._lines(first, quiet=True)) as lines:
            top = itertools.islice(lines, TOP_ROWS)
            self._top = [line if line.strip(" \t,;|\n") else "\n" for line in top]
        separators = list(_SEPARATORS.values())
        if named := self._top and _EXCELS_LINE.fullmatch(self._top[0]):
            self._top[0], separators = "\n", [named[1]]
        headers = {
            separator: find_header(self._top_rows(separator, first), wanted, saved.header_line)
            for separator in ([_SEPARATORS[saved.separator]] if saved.separator else separators)
        }
        self._separator, header = max(headers.items(), key=lambda pair: _rank(*pair))
        if not header.cells:
            below = f" from env.header_line={first} on" if first > 1 else ""
            raise InputError(f"{path.name} is empty{below}: it should hold a header and rows")
        super().__init__(path.name, header, keeps_empty_rows)
        if any("\n" in name for name in header.cells):
            next(self._rows(), None)  # This tells a name of two lines from a quote that is not closed.

    def suits_decimal_commas(self) -> bool:
        return self._separator not in ", " and len(self.names) > 1

    def advice(self, name: str) -> str:
        if len(self.names) == 1 or any(re.search(r"[,;\t|]", name) for name in self.names):
            return f"{super().advice(name)}. env.separator may be {', '.join(_SEPARATORS)}"
        return super().advice(name)

    def _lines(self, first: int, quiet: bool = False) -> Generator[str, None, None]:
        for number, block in read_lines(self._path, self._encoding, quiet):
            yield from [line + "\n" for line in block[max(first - number, 0) :]]

    def _reader(self, lines: Iterable[str], separator: str) -> Any:
        if separator == " ":  # numpy.savetxt starts its header with #
            lines = (line.removeprefix("# ").strip() + "\n" for line in lines)
        keeps_spaces = self._keeps_spaces and separator != " " and f'{separator} "' not in "".join(self._top)
        csv.field_size_limit(TOP_ROWS * limits.LINE)
        return csv.reader(lines, delimiter=separator, skipinitialspace=not keeps_spaces)

    def _top_rows(self, separator: str, first: int) -> list[Row]:
        reader, rows, line = self._reader(self._top, separator), [], first
        for cells in reader:
            rows.append((line, cells))
            line = first + reader.line_num
        return rows

    def _rows(self) -> Generator[Row, None, None]:
        first = self._header.line or self._header.top[0][0]
        with closing(self._lines(first)) as lines:
            yield from itertools.islice(self._split(lines, first), bool(self._header.line), None)

    def _split(self, lines: Iterator[str], first: int) -> Iterator[Row]:
        # Only an open quote can swallow the last, empty line that is added here.
        reader = self._reader(itertools.chain(lines, ["\n"]), self._separator)
        start, end, row = 0, first - 1, list[str]()
        swallowing, balance = 0, 0  # the first line that seems to swallow rows; such lines less the others
        try:
            for following in reader:
                if start:
                    yield start, row
                start, end, row = end + 1, first - 1 + reader.line_num, following
                if end > start:
                    swallows = _holds_rows(row, self._separator)
                    swallowing = swallowing or start * swallows
                    balance += end - start if swallows else start - end
        except csv.Error:  # a cell over the limit
            raise InputError(f"{self._at(end + 1)}: {_OPEN_QUOTE}") from None
        # Among many cells of free text, a few look like rows by chance: so the majority of lines decides.
        if balance > 0:
            raise InputError(
                f"{self._at(swallowing)}: the next rows fall inside one cell, as {_OPEN_QUOTE}. If the cell "
                "does hold those lines, save the table as Parquet"
            )
        if row:
            raise InputError(f"{self._at(swallowing or start)}: {_OPEN_QUOTE}")

    def _misfit(self, cells: list[str]) -> str:
        if any("\n" in cell for cell in cells):
            return _OPEN_QUOTE
        if self._separator == " ":
            return (
                f"{len(cells)} cells between spaces, not the header's {len(self.names)}; a name or a cell "
                "that holds a space needs quotes, or another env.separator"
            )
        advice = f"; a cell that holds {self._separator!r} needs quotes" * (len(cells) > len(self.names))
        return super()._misfit(cells) + advice


def _rank(separator: str, header: Header) -> tuple[Any, ...]:
    """A separator should show the wanted names, above rows of as many cells. Spaces are the last resort."""
    fits, is_sign, splits = header.fit > 0.5, separator != " ", len(header.cells) > 1
    last = header.fit if header.found else sum(len(cells) for _, cells in header.top)
    return header.found * fits, header.found * is_sign, fits and splits, is_sign, last


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether a row of several lines would begin and end with a whole row, if its quotes were plain text."""
    lines = separator.join(cell if "\n" in cell else "" for cell in row).split("\n")
    whole = {len(row) - 1} if row[-1] else {len(row) - 1, len(row) - 2}  # an empty last cell may be a spare
    return lines[0].count(separator) in whole and lines[-1].count(separator) == lines[0].count(separator)
