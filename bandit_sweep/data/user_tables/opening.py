"""Picks the reader for a user's table, or names the format that none reads."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path

from bandit_sweep.data.user_tables.file_settings import PARQUET, FileSettings
from bandit_sweep.data.user_tables.parquet_table import ParquetTable
from bandit_sweep.data.user_tables.table_file import TableFile
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.errors import InputError

# What a file is, by how its name ends or how its bytes begin.
_NOT_READ = {
    "an ARFF file": ("arff", rb"(?i)(\s*+%.*+)*+\s*@relation\s"),
    "a LETOR file, for env=ranking": ("letor", rb"[-+.\d]+[ \t]+qid:"),
    "a libsvm file": ("libsvm svm svmlight", rb"(#.*\n)*[-+.,\d]+([ \t]+\d+:[-+.\deE]+)+[ \t\r]*[#\n]"),
    "a Feather (Arrow) file": ("feather ftr arrow", rb"ARROW1\0|FEA1\0"),
    "a NumPy file": ("npy npz", rb"\x93NUMPY"),
    "a pickle": ("pkl pickle", rb"\x80[\x02-\x05]"),
    "an HDF5 file": ("h5 hdf5", rb"\x89HDF"),
    "an SQLite database": ("sqlite", rb"SQLite format 3\0"),
    "a JSON file": ("json jsonl", rb'\s*(\[\s*)?\{\s*"'),
    "a spreadsheet": ("xlsx xlsm xls ods numbers", rb"\xd0\xcf\x11\xe0"),
    "an archive": ("zip bz2 xz zst", rb"PK\x03\x04"),
}


def open_table(path: Path, saved: FileSettings) -> TableFile:
    if path.is_dir() or PARQUET & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return ParquetTable(path)
    start = b""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:  # the reader names any fault
        start = file.read(2**16)
    if start.startswith(b"PAR1\x15"):
        return ParquetTable(path)
    for kind, (endings, begins) in _NOT_READ.items():
        if path.suffix.lower()[1:] in endings.split() or (saved.header_line <= 1 and re.match(begins, start)):
            raise InputError(
                f"{path.name} is {kind}: save the table as CSV, TSV or Parquet; the first two may be gzipped"
            )
    return TextTable(path, saved)
