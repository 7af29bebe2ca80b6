"""A table saved as text: CSV, TSV, or numbers between spaces."""

import csv
import itertools
import re
from array import array
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import NUMBER, read_lines
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.names import fold
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError

_HEADER_LINES = 100
_OPEN_QUOTE = 'a quote is not closed; put a cell that holds one inside quotes, and there write it as ""'
_NO_CELLS = re.compile(r'(?:""|[\s,;|])*')  # a line of separators and nothing else
_QUOTED = re.compile(r'(^|[,;\t| ])(?:"[^"]*")+')
_SEPARATORS = {"comma": ",", "bar": "|", "semicolon": ";", "tab": "\t", "space": " "}


class TextTable(RawTable):
    """Read by `csv`. Arrow's reader knows no line numbers and refuses trailing separators, and pandas' pads a
    short row in silence."""

    keeps_empty_rows = False  # True: a line of empty cells is a row. Under one column, a blank line is one
    empty_rows = 0  # of those, in the last `batches`

    def __init__(self, path: Path, saved: FileSettings) -> None:
        self.path, self._saved, self._row_lines = path, saved, array("q")
        with closing(self._lines(quiet=True)) as lines:
            self._top = list(itertools.islice(lines, saved.header_line + _HEADER_LINES))
        self._separator = _SEPARATORS[saved.separator] if saved.separator else self._header_separator()
        with closing(self._lines(quiet=True)) as lines:
            _, header = next(self._rows(lines), (0, []))
        if not header:
            below = f" from env.header_line={saved.header_line} on" if saved.header_line > 1 else ""
            raise InputError(f"{path.name} is empty{below}: it should hold a header and rows")
        if not saved.header_line:
            header = [str(at + 1) for at in range(len(header))]
        while len(header) > 1 and not header[-1].strip():
            header.pop()
        super().__init__(path.name, header)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        cells: list[str] = []  # row after row
        width, self.empty_rows = len(self.names), 0
        with closing(self._lines(keep_empty=self.keeps_empty_rows)) as lines:
            for line, row in itertools.islice(self._rows(lines), bool(self._saved.header_line), None):
                if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
                    raise self._fault(line, self._misfit(row))
                self._row_lines.append(line)
                cells += [row[column] for column in columns]
                if len(cells) >= limits.BATCH_CELLS:
                    yield _by_column(cells, len(columns))
                    cells = []
        if cells:
            yield _by_column(cells, len(columns))

    def where(self, row: int) -> str:
        return f"{self.path.name}, line {self._row_lines[row]}"

    def suits_decimal_commas(self) -> bool:
        return self._separator not in ", "

    def _lines(self, quiet: bool = False, keep_empty: bool = False) -> Generator[str, None, None]:
        """Every line of the file, with titles and empty rows left blank."""
        begun = False
        for first, block in read_lines(self.path, self._saved.encoding, quiet):
            for at, line in enumerate(block, first):
                blank = at < self._saved.header_line or bool(_NO_CELLS.fullmatch(line))
                if blank and keep_empty and begun and self._is_empty_row(line):
                    blank, self.empty_rows = False, self.empty_rows + 1
                begun = begun or not blank
                yield "\n" if blank else line + "\n"

    def _is_empty_row(self, line: str) -> bool:
        cells = line.split(self._separator)
        return self._separator != " " and len(cells) >= len(self.names) and (len(cells) > 1 or '""' in line)

    def _header_separator(self) -> str:
        """The commonest outside quotes, and the first of equals. Spaces count only if there is no other."""
        header = _QUOTED.sub(r"\1x", "".join(self._top).strip("\n")).partition("\n")[0].strip(" ")
        commonest = max(",|;\t", key=header.count)
        return " " if commonest not in header and " " in header else commonest

    def _rows(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row that has any, with the line on which it starts."""
        if self._separator == " ":  # numpy.savetxt starts its header with #
            lines = (line.removeprefix("# ").strip() + "\n" for line in lines)
        keeps_spaces = self._saved.spellings == "keep" and self._separator != " "
        csv.field_size_limit(_HEADER_LINES * limits.LINE)
        reader = csv.reader(
            itertools.chain(lines, ["\n"]),  # only an open quote can swallow this last, empty line
            delimiter=self._separator,
            skipinitialspace=not keeps_spaces or f'{self._separator} "' in "".join(self._top),
        )
        start, end, row, begun = 0, 0, list[str](), False
        blank_is_row = self.keeps_empty_rows and len(self.names) == 1
        swallowing, balance = 0, 0  # the first line that seems to swallow rows; such lines less the others
        try:
            for following in reader:
                if row:
                    yield start, row
                    begun = True
                elif begun and blank_is_row:
                    self.empty_rows += 1
                    yield start, [""]
                start, end, row = end + 1, reader.line_num, following
                if end > start:
                    swallows = _holds_rows(row, self._separator)
                    swallowing = swallowing or start * swallows
                    balance += end - start if swallows else start - end
        except csv.Error:  # a cell over the limit
            raise self._fault(end + 1, _OPEN_QUOTE) from None
        # Among many cells of free text, a few look like rows by chance: so the majority of lines decides.
        if balance > 0:
            advice = "If the cell does hold those lines, save the table as Parquet"
            raise self._fault(swallowing, f"the next rows fall inside one cell, as {_OPEN_QUOTE}. {advice}")
        if row:
            raise self._fault(swallowing or start, _OPEN_QUOTE)

    def advice(self, name: str) -> str:
        for at, line in enumerate(self._top, 1):
            cells = re.split(r"[,;\t|]", line) if re.search(r"[,;\t|]", line) else line.split()
            below_header = any(map(str.strip, self._top[: at - 1]))
            if below_header and fold(name) in (fold(cell).strip('"') for cell in cells):
                return f" in its header, but line {at} has: if that is the header, set env.header_line={at}"
        if len(self.names) == 1 or any(re.search(r"[,;\t|]", name) for name in self.names):
            return f"{super().advice(name)}. env.separator may be {', '.join(_SEPARATORS)}"
        headless = self._saved.header_line and any(re.fullmatch(NUMBER, name) for name in self.names)
        advice = ". If it has no header, env.header_line=0 numbers the columns" if headless else ""
        return super().advice(name) + advice

    def _misfit(self, row: list[str]) -> str:
        if any("\n" in cell for cell in row):
            return _OPEN_QUOTE
        if self._separator == " ":
            return (
                f"{len(row)} cells between spaces, not the header's {len(self.names)}; a name or a cell that "
                "holds a space needs quotes, or another env.separator"
            )
        if len(row) < len(self.names):
            return f"only {len(row)} of the header's {len(self.names)} cells; complete the line or remove it"
        return (
            f"more cells than the header's {len(self.names)}; a cell that holds {self._separator!r} needs "
            "quotes, and a title above the header needs env.header_line"
        )

    def _fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path.name}, line {line}: {cause}")


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether a row of several lines would begin and end with a whole row, if its quotes were plain text."""
    lines = separator.join(cell if "\n" in cell else "" for cell in row).split("\n")
    whole = {len(row) - 1} if row[-1] else {len(row) - 1, len(row) - 2}  # an empty last cell may be a spare
    return lines[0].count(separator) in whole and lines[-1].count(separator) == lines[0].count(separator)


def _by_column(cells: list[str], width: int) -> list[pa.Array]:
    return [pa.array(cells[column::width], pa.string()) for column in range(width)]
