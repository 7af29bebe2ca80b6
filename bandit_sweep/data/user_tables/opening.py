"""Picks the reader for a user's table."""

from collections.abc import Sequence
from pathlib import Path

from bandit_sweep.data.archives import format_of, is_packed, refuse_if_it_swells, unpacked
from bandit_sweep.data.text_input import FoundEncoding, find_encoding
from bandit_sweep.data.user_tables.file_settings import PARQUET, FileSettings
from bandit_sweep.data.user_tables.json_table import JsonTable
from bandit_sweep.data.user_tables.parquet_table import ParquetTable
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.data.user_tables.workbook_table import WorkbookTable
from bandit_sweep.errors import InputError

_JSON, _WORKBOOK = {".json", ".jsonl", ".ndjson"}, {".xlsx", ".xlsm"}
# The likeliest mistakes. The text reader refuses any other file that is not a table, with its line.
_NOT_READ = {
    ".7z",
    ".arff",
    ".arrow",
    ".feather",
    ".libsvm",
    ".npy",
    ".ods",
    ".pkl",
    ".tar",
    ".xls",
    ".xlsb",
    ".zst",
}


def open_table(
    path: Path,
    saved: FileSettings,
    wanted: Sequence[str],
    keeps_empty_rows: bool = False,
    code_page: str | None = None,
    of_another: Sequence[str] = (),
) -> RawTable:
    """The `wanted` names of columns show which row is the header, and which sheet holds the table.

    A sheet with all the names `of_another` table is passed over.
    """
    wanted = [name for name in wanted if "*" not in name]  # No header holds a pattern itself.
    if path.is_dir() or PARQUET & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return ParquetTable(path)
    with unpacked(path) as (stream, _):
        is_parquet = stream.read(5) == b"PAR1\x15"  # Hive and Athena write such files with no suffix.
    suffix = format_of(path)
    if is_packed(path) and (is_parquet or suffix in _WORKBOOK):
        raise InputError(f"{path.name} holds a file that is packed already: unpack it")
    if is_parquet:
        return ParquetTable(path)
    if suffix in _WORKBOOK:
        return WorkbookTable(path, saved, wanted, keeps_empty_rows, of_another)
    if suffix in _NOT_READ:
        raise InputError(
            f"{path.name} is in a format that is not read: save the table as CSV, .xlsx, JSON or Parquet"
        )
    refuse_if_it_swells(path)
    encoding = FoundEncoding(saved.encoding, []) if saved.encoding else find_encoding(path, code_page)
    table: RawTable
    if suffix in _JSON:
        table = JsonTable(path, encoding.name, wanted)
    else:
        table = TextTable(path, encoding.name, saved, wanted, keeps_empty_rows)
    table.notices[:0] = encoding.notices
    return table
