"""A table in an Excel workbook."""

import re
import warnings
import zipfile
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
from bandit_sweep.data.user_tables.names import column_key, fold
from bandit_sweep.data.user_tables.row_table import Sheet
from bandit_sweep.errors import InputError

_MOST_ROWS = 2**20  # that Excel has
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_OF_A_COLUMN = re.compile(r"(?i)=(SUBTOTAL\(.*|(SUM|AVERAGE)\(\$?([A-Z]+)\$?\d+:\$?\3\$?\d+\))")
_ADVICE = "save the table as CSV"


class WorkbookTable(Sheet):
    """Read by openpyxl, which streams. calamine is faster, but takes memory for every cell up to the last.

    A formula gives the value that was saved with it, and a merged cell fills its rows. Cells to the right of
    the header are not read.
    """

    unit = "row"

    def __init__(
        self,
        path: Path,
        saved: FileSettings,
        wanted: Sequence[str],
        keeps_empty_rows: bool,
        of_another: Sequence[str],
    ) -> None:
        self._path, self._size, self._given = path, path.stat().st_size, 0
        with _reading(path):
            sheets = _sheets_of(path, saved.sheet)
            headers = {name: self._header_of(sheet, wanted, saved) for name, sheet in sheets.items()}
            name = _chosen(path, {name: one for name, one in headers.items() if one.cells}, of_another)
            self._sheet, self._merged = sheets[name], _merged_rows(path, sheets[name])
        # Unlike a text file, a sheet does not tell a row of empty cells from a gap.
        super().__init__(path.name, headers[name], keeps_empty_rows and len(headers[name].cells) == 1)
        if len(self._sheet.parent.worksheets) > 1:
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
        above: dict[int, tuple[int, Any]] = {}  # by column: a merged cell's last row, and its value
        with _reading(self._path), parsing(self._path):
            for line, cells in enumerate(self._sheet.iter_rows(first, max_col=width), first):
                if line > _MOST_ROWS:
                    raise InputError(f"{self.title} has over {_MOST_ROWS:,} rows, which is Excel's limit")
                values = [cell.value for cell in cells]
                if values.count(None) == len(values):
                    self._count(len(values) // 10)
                    gap.append(line)
                    continue
                if self._is_uncalculated_total(line, cells):
                    continue
                above |= {at: (last, values[at]) for at, last in self._merged.get(line, ()) if at < width}
                for column, (last, value) in above.items():
                    values[column] = value if line <= last else values[column]
                yield from ((empty, []) for empty in gap)
                yield line, self._counted(self._as_texts(values))
                gap.clear()

    def _is_uncalculated_total(self, line: int, cells: Sequence[Any]) -> bool:
        """Any other formula that has no value is a fault of its column."""
        formulas = {column: str(cell.value) for column, cell in enumerate(cells) if cell.data_type == "f"}
        if formulas and all(map(_OF_A_COLUMN.fullmatch, formulas.values())):
            others = (cell.value for cell in cells if cell.data_type != "f")
            if not any(isinstance(value, int | float) for value in others):
                self.notice(f"row {line} is left out as totals")
                return True
        for column, formula in formulas.items():
            self.faults.setdefault(
                column,
                f"{self._at(line)}: column {quoted(self.names[column])} holds the formula {quoted(formula)}, "
                "which was never calculated. Open the workbook in a spreadsheet, and save it",
            )
        return False

    def _counted(self, cells: list[str]) -> list[str]:
        self._count(len(cells) + sum(map(len, cells)))
        return cells

    def _count(self, size: int) -> None:
        """A workbook stores a text once and an empty cell never, so a small one can hold a vast table."""
        self._given += size
        check_swelling(self._path, self._size, self._given, _ADVICE)


def _sheets_of(path: Path, named: str | None) -> dict[str, Any]:
    """The one that is named, or all that are not hidden."""
    import openpyxl  # slow to import

    with path.open("rb") as file, open_zip(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_swelling(path, path.stat().st_size, size, _ADVICE, limits.SMALL_WORKBOOK)
        if size > limits.WORKBOOK:
            raise InputError(
                f"{path.name} unpacks to over the limit of {limits.WORKBOOK // 10**9} GB: {_ADVICE}"
            )
        # Libraries calculate nothing. They store 0 or no value, and with this flag leave the work to Excel.
        has_values = not re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    sheets = openpyxl.load_workbook(path, read_only=True, data_only=has_values, keep_links=False).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state them wrongly, and rows would be lost.
    if named is None:
        return {sheet.title: sheet for sheet in sheets if sheet.sheet_state == "visible"}
    if not (found := {sheet.title: sheet for sheet in sheets if fold(sheet.title) == fold(named)}):
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"env.sheet={named}: {path.name} has no such sheet; it has {titles}")
    return found


def _chosen(path: Path, headers: dict[str, Header], of_another: Sequence[str]) -> str:
    """The sheet that has the most of the wanted names, in a header that is more than a title."""
    if not headers:
        raise InputError(f"{path.name} is empty: it should hold a header and rows")

    def rank(header: Header) -> tuple[Any, ...]:
        is_another = bool(of_another) and {*map(column_key, of_another)} <= {*map(column_key, header.cells)}
        return header.found > 0, not is_another, header.found, len(header.cells) > 1

    ranks = {name: rank(header) for name, header in headers.items()}
    best = [name for name in ranks if ranks[name] == max(ranks.values())]
    if len(best) > 1 and headers[best[0]].found:
        cure = "Save that sheet as a file of its own" if of_another else "Name one in env.sheet"
        raise InputError(f"{path.name}: the table could be on any of the sheets {listed(best)}. {cure}")
    return best[0]


def _merged_rows(path: Path, sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row: the column and the last row of each merged cell. openpyxl omits them when it streams."""
    from openpyxl.utils import range_boundaries

    ranges, rest = set[bytes](), b""
    with zipfile.ZipFile(path) as archive, archive.open(sheet._worksheet_path) as xml:
        while block := xml.read(2**20):
            ranges.update(_MERGED.findall(rest + block))
            rest = block[-100:]
    merged: dict[int, list[tuple[int, int]]] = {}
    for column, first, _, last in (range_boundaries(cells.decode()) for cells in ranges):
        merged.setdefault(first, []).append((column - 1, last))
    return merged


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
