"""A table in an Excel workbook."""

import itertools
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bandit_sweep.data import limits
from bandit_sweep.data.archives import check_swelling, open_zip
from bandit_sweep.data.text_input import listed, parsing, quoted
from bandit_sweep.data.user_tables.cell_text import spelt
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.headers import TOP_ROWS, Header, Row, find_header
from bandit_sweep.data.user_tables.names import fold
from bandit_sweep.data.user_tables.row_table import Sheet
from bandit_sweep.errors import InputError

_MOST_ROWS = 2**20  # that Excel has
_ADVICE = "save the table as CSV"


class WorkbookTable(Sheet):
    """Read by openpyxl, which streams. calamine is faster, but takes memory for every cell up to the last.

    A formula gives the value that was saved with it. Cells to the right of the header are not read.
    """

    unit = "row"

    def __init__(
        self, path: Path, saved: FileSettings, wanted: Sequence[str], keeps_empty_rows: bool
    ) -> None:
        self._path, self._size, self._given = path, path.stat().st_size, 0
        with _reading(path):
            sheets = _sheets_of(path, saved.sheet)
            headers = {name: self._header_of(sheet, wanted, saved) for name, sheet in sheets.items()}
        if not (headers := {name: header for name, header in headers.items() if header.cells}):
            raise InputError(f"{path.name} is empty: it should hold a header and rows")
        name = _chosen(path, headers)
        self._sheet = sheets[name]
        # Unlike a text file, a sheet does not tell a row of empty cells from a gap.
        super().__init__(path.name, headers[name], keeps_empty_rows and len(headers[name].cells) == 1)
        if len(headers) > 1:
            self.notices.insert(0, f"the table is on the sheet {quoted(name)}")

    def _header_of(self, sheet: Any, wanted: Sequence[str], saved: FileSettings) -> Header:
        first = saved.header_line or 1
        rows = enumerate(sheet.iter_rows(first, first + TOP_ROWS - 1, values_only=True), first)
        top = [(line, self._counted(list(map(spelt, values)))) for line, values in rows]
        width = max((len(cells) for _, cells in top), default=0) if saved.header_line == 0 else 0
        padded = [(line, cells + [""] * (width - len(cells))) for line, cells in top]
        return find_header(padded, wanted, saved.header_line)

    def _rows(self) -> Generator[Row, None, None]:
        first, width, self._given = self._header.line + 1, len(self.names), 0
        gap: list[int] = []  # Empty rows at the end may have nothing but a format.
        with _reading(self._path), parsing(self._path):
            rows = self._sheet.iter_rows(first, max_col=width, values_only=True)
            for line, values in enumerate(itertools.islice(rows, _MOST_ROWS + 1), first):
                if line > _MOST_ROWS:
                    raise InputError(f"{self.title} has over {_MOST_ROWS:,} rows, which is Excel's limit")
                if values.count(None) == len(values):
                    gap.append(line)
                    continue
                yield from ((empty, []) for empty in gap)
                yield line, self._counted(self._as_texts(values))
                gap.clear()

    def _counted(self, cells: list[str]) -> list[str]:
        """A workbook stores a text once and an empty cell never, so a small one can hold a vast table."""
        self._given += len(cells) + sum(map(len, cells))
        check_swelling(self._path, self._size, self._given, _ADVICE)
        return cells


def _sheets_of(path: Path, named: str | None) -> dict[str, Any]:
    """The one that is named, or all that are not hidden."""
    import openpyxl  # slow to import

    with path.open("rb") as file:
        size = sum(member.file_size for member in open_zip(file).infolist())
    check_swelling(path, path.stat().st_size, size, _ADVICE, limits.SMALL_WORKBOOK)
    if size > limits.WORKBOOK:
        raise InputError(f"{path.name} unpacks to over the limit of {limits.WORKBOOK // 10**9} GB: {_ADVICE}")
    sheets = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state them wrongly, and rows would be lost.
    if named is None:
        return {sheet.title: sheet for sheet in sheets if sheet.sheet_state == "visible"}
    if not (found := {sheet.title: sheet for sheet in sheets if fold(sheet.title) == fold(named)}):
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"env.sheet={named}: {path.name} has no such sheet; it has {titles}")
    return found


def _chosen(path: Path, headers: dict[str, Header]) -> str:
    """The sheet that has the most of the wanted names, in a header that is more than a title."""
    ranks = {name: (header.found, len(header.cells) > 1) for name, header in headers.items()}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and headers[best[0]].found:
        raise InputError(
            f"{path.name}: the table could be on any of the sheets {listed(best)}. Name one in env.sheet; "
            "for items or users, save that sheet as a file of its own"
        )
    return best[0]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles and charts that it leaves out
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{path.name} cannot be read as a workbook ({cause}): save it again as .xlsx, with no password"
        ) from None
