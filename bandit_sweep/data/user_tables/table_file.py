"""A user's CSV, TSV or Parquet file, as a header and batches of text cells."""

import csv
import itertools
import re
import unicodedata
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import NUMBER, listed, parsing, quoted, read_lines
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.errors import InputError

_BATCH_CELLS = 2**21
_HEADER_LINES = 100
_OPEN_QUOTE = 'a quote is not closed; inside quotes, write one as ""'
_NO_CELLS = re.compile(r'(?:""|[\s,;|])*')  # a line of separators and nothing else
_QUOTED = re.compile(r'(^|[,;\t|]) *(?:"[^"]*")+')
_UNSEEN = re.compile(r"[\s\u200b\ufeff]|\.\s*$")
_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # how R and pandas save row numbers
_OTHER_FORMATS = re.compile(r"\.(xls[xm]?|ods|numbers|zip|bz2|xz|zst|jsonl?)")
_SEPARATORS = {"comma": ",", "bar": "|", "semicolon": ";", "tab": "\t"}  # a tie goes to the first


def fold(text: str) -> str:
    """What is left of a name without its case, its spaces, a closing stop or full-width letters."""
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", text).casefold())


def open_table(path: Path, saved: FileSettings) -> "TableFile":
    if _OTHER_FORMATS.fullmatch(path.suffix.lower()):
        raise InputError(f"{path.name}: save the table as CSV, TSV or Parquet; the first two may be gzipped")
    if {".parquet", ".pq"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return ParquetTable(path)
    return TextTable(path, saved)


class TableFile(ABC):
    def __init__(self, path: Path, header: Sequence[str]) -> None:
        if len(header) > limits.WIDTH:
            raise InputError(f"{path.name} has {len(header):,} columns: the limit is {limits.WIDTH:,}")
        self.path = path
        self.names = ["" if _NO_NAME.fullmatch(name.strip()) else name.strip() for name in header]
        self._columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name:
                self._columns.setdefault(fold(name), []).append(column)

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """The cells of some columns, as text or null."""

    @abstractmethod
    def where(self, row: int) -> str:
        """The place of a row, for a message."""

    def column(self, name: str) -> int | None:
        """As `find`, for a name that may belong to another file."""
        return self.find("", name) if fold(name) in self._columns else None

    def find(self, key: str, name: str) -> int:
        """The column that the setting `key` names, whatever its case and spaces."""
        alike = self._columns.get(fold(name), [])
        if not alike:
            raise InputError(f"{key}={name}: {self.path.name} has no such column{self._advice(name)}")
        found = alike if len(alike) == 1 else [column for column in alike if self.names[column] == name]
        if len(found) != 1:
            raise InputError(
                f"{self.path.name}: columns {alike[0] + 1} and {alike[1] + 1} are both called "
                f"{quoted(name)}; rename one"
            )
        return found[0]

    def _advice(self, name: str) -> str:
        return f"; it has {listed([name for name in self.names if name])}"


class ParquetTable(TableFile):
    def __init__(self, path: Path) -> None:
        try:
            self._file = pq.ParquetFile(pa.OSFile(str(path)))
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(path, error) from None
        super().__init__(path, self._file.schema_arrow.names)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        fields = [self._file.schema_arrow.field(column) for column in columns]
        for field in fields:
            if pa.types.is_nested(field.type):
                raise InputError(
                    f"{self.path.name}: column {quoted(field.name)} holds lists or records; give each value "
                    "a column of its own, or leave it out of env.features"
                )
        names, done = [field.name for field in fields], 0
        try:
            with parsing(self.path) as show:
                for batch in self._file.iter_batches(_BATCH_CELLS // len(names), columns=names):
                    yield [batch.column(name).cast(pa.string()) for name in names]
                    done += len(batch)
                    show(done / self._file.metadata.num_rows)
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(self.path, error) from None

    def where(self, row: int) -> str:
        return f"{self.path.name}, row {row + 1}"

    @staticmethod
    def _damaged(path: Path, error: Exception) -> InputError:
        return InputError(f"{path.name} cannot be read as Parquet: {str(error).splitlines()[0]}")


class TextTable(TableFile):
    """Read by `csv`. Arrow's reader knows no line numbers and refuses trailing separators, and pandas' pads a
    short row in silence."""

    def __init__(self, path: Path, saved: FileSettings) -> None:
        lines = (
            "\n" if at < saved.header_line or _NO_CELLS.fullmatch(line) else line + "\n"
            for first, block in read_lines(path, saved.encoding)
            for at, line in enumerate(block, first)
        )
        self.path, self._row_lines = path, array("q")
        self._top = list(itertools.islice(lines, saved.header_line + _HEADER_LINES))
        outside_quotes = _QUOTED.sub(r"\1x", "".join(self._top).lstrip("\n")).partition("\n")[0]
        commonest = max(_SEPARATORS.values(), key=outside_quotes.count)
        self._separator = _SEPARATORS.get(saved.separator or "", commonest)
        self._records = self._split(itertools.chain(self._top, lines))
        line, header = next(self._records, (0, []))
        if not header:
            below = f" from env.header_line={saved.header_line} on" * (saved.header_line > 1)
            raise InputError(f"{path.name} is empty{below}: it should hold a header and rows")
        if not saved.header_line:
            self._records = itertools.chain([(line, header)], self._records)
            header = [str(at + 1) for at in range(len(header))]
        while len(header) > 1 and not header[-1].strip():
            header.pop()
        super().__init__(path, header)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        cells: list[str] = []  # row after row
        for line, row in self._records:
            if len(row) < len(self.names) or "".join(row[len(self.names) :]).strip():
                raise self._fault(line, self._misfit(row))
            self._row_lines.append(line)
            cells += [row[column] for column in columns]
            if len(cells) >= _BATCH_CELLS:
                yield _by_column(cells, len(columns))
                cells = []
        if cells:
            yield _by_column(cells, len(columns))

    def where(self, row: int) -> str:
        return f"{self.path.name}, line {self._row_lines[row]}"

    def _split(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row that has any, with the line on which it starts."""
        csv.field_size_limit(_HEADER_LINES * limits.LINE)
        # Only an open quote can swallow the empty line that is added at the end.
        reader = csv.reader(itertools.chain(lines, ["\n"]), delimiter=self._separator, skipinitialspace=True)
        start, end, row = 0, 0, list[str]()
        try:
            for following in reader:
                if row:
                    yield start, row
                start, end, row = end + 1, reader.line_num, following
        except csv.Error:  # a cell over the limit
            raise self._fault(end + 1, _OPEN_QUOTE) from None
        if row:
            raise self._fault(start, _OPEN_QUOTE)

    def _advice(self, name: str) -> str:
        for at, line in enumerate(self._top, 1):
            if fold(name) in (fold(cell).strip('"') for cell in re.split(r"[,;\t|]", line)):
                return f" in its header, but line {at} has: if that is the header, set env.header_line={at}"
        if len(self.names) == 1 or any(re.search(r"[,;\t|]", name) for name in self.names):
            return f"{super()._advice(name)}. env.separator may be {', '.join(_SEPARATORS)}"
        headless = any(re.fullmatch(NUMBER, name) for name in self.names)
        return (
            super()._advice(name) + ". If it has no header, env.header_line=0 numbers the columns" * headless
        )

    def _misfit(self, row: list[str]) -> str:
        if any("\n" in cell for cell in row):
            return _OPEN_QUOTE
        if len(row) < len(self.names):
            return f"only {len(row)} of the header's {len(self.names)} cells; complete the line or remove it"
        return (
            f"more cells than the header's {len(self.names)}; a cell that holds {self._separator!r} needs "
            "quotes, and a title above the header needs env.header_line"
        )

    def _fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path.name}, line {line}: {cause}")


def _by_column(cells: list[str], width: int) -> list[pa.Array]:
    return [pa.array(cells[column::width], pa.string()) for column in range(width)]
