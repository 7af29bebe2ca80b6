"""Picks the reader for a user's table."""

from contextlib import suppress
from pathlib import Path

from bandit_sweep.data.user_tables.file_settings import PARQUET, FileSettings
from bandit_sweep.data.user_tables.parquet_table import ParquetTable
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.errors import InputError

# The likeliest mistakes. The text reader refuses any other file that is not a table, with its line.
_NOT_READ = {".arff", ".feather", ".json", ".jsonl", ".libsvm", ".npy", ".pkl", ".xls", ".xlsx", ".zip"}


def open_table(path: Path, saved: FileSettings) -> RawTable:
    if path.is_dir() or PARQUET & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return ParquetTable(path)
    with suppress(OSError), path.open("rb") as file:  # the text reader says why a file cannot be read
        if file.read(5) == b"PAR1\x15":  # Hive and Athena write Parquet files with no suffix
            return ParquetTable(path)
    if path.suffix.lower() in _NOT_READ:
        raise InputError(
            f"{path.name} is in a format that is not read: "
            "save the table as CSV, TSV or Parquet; the first two may be gzipped"
        )
    return TextTable(path, saved)
