"""Reads a publisher's table of delimited text, whose layout is written in the environment's YAML."""

import io
import re
import warnings
import zlib
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bandit_sweep.data.cache import CacheEntry, Writer, cached, digest
from bandit_sweep.data.sources import File, Source, damaged, decompressed, locate
from bandit_sweep.errors import InputError
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Coding, Column

if TYPE_CHECKING:
    import pandas as pd

VERSION = 2  # in the cache's key: raise it when parsing changes
MISSING = "?"  # UCI's mark, in a categorical column


@dataclass(frozen=True, kw_only=True)
class TextSource(Source):
    rows: int | None = None  # fewer mean that the file was cut off; None where a prefix is a fair sample
    first_row_crc32: str | None = None  # tells a cut-off file from a user's own, which no checksum can


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """Columns are numbered from 0. The files' rows are joined in order.

    `?` marks a missing category, and a number may not be missing. A label outside `classes` is refused.
    """

    files: tuple[TextSource, ...]
    columns: int  # the fields in a row
    format: Literal["commas", "tabs", "spaces", "c4.5"] = "commas"  # c4.5: | comments, a dot may end a row
    header: bool = False  # skip the first line
    label: int | None = None
    classes: tuple[str, ...] = ()  # the label's values, in the order of the arms
    categorical: tuple[int, ...] | Literal["all"] = ()
    ignore: tuple[int, ...] = ()
    drop_incomplete: bool = False  # leave out the rows that have a missing value
    most_rows: int | None = None  # read no more of each file

    def __post_init__(self) -> None:
        named = [*self.ignore, *(() if self.categorical == "all" else self.categorical), self.label or 0]
        if not self.files or not all(0 <= index < self.columns for index in named):
            raise InputError(f"should list files, and number its columns from 0 to {self.columns - 1}")
        if not self.features() or (self.most_rows is not None and self.most_rows < 1):
            raise InputError("should leave at least one feature and one row")

    def features(self) -> list[int]:
        return [index for index in range(self.columns) if index != self.label and index not in self.ignore]

    def has_categories(self) -> bool:
        return any(map(self.is_text, self.features()))

    def is_text(self, index: int) -> bool:
        return self.categorical == "all" or index in self.categorical or index == self.label


def load(layout: TableLayout, coding: Coding) -> CacheEntry:
    """The entry holds `x`, and `labels`, or the raw `numbers` of a table that has no label."""
    files = locate(layout.files)
    key = {"files": [file.record() for file in files], "layout": repr(layout), "coding": coding.coding_key()}
    return cached("published", key | {"version": VERSION}, partial(_parse, layout, files, coding))


def _parse(layout: TableLayout, files: list[File], coding: Coding, writer: Writer) -> dict[str, Any]:
    import pandas as pd

    frames, records, contents = [], [], []
    for source, file in zip(layout.files, files, strict=True):
        text, sha256, record = decompressed(source, file)
        contents.append(sha256)
        records.append(record)
        frames.append(_read(text, layout, source, file))
    frame = pd.concat(frames)
    if layout.drop_incomplete:
        frame = frame[(frame != MISSING).all(axis=1)]
    if frame.empty:
        raise InputError(f"{files[0].path}: every row has a missing value")
    features = [_column(str(index), frame[index], layout.is_text(index)) for index in layout.features()]
    Encoding.fit(features, coding).write(writer, "x", features)
    if layout.label is None:
        writer.append("numbers", np.stack([column.values for column in features], 1))
    else:
        writer.append("labels", pd.Index(layout.classes).get_indexer(frame[layout.label]))
    how = {name: value for name, value in asdict(layout).items() if name != "files"}
    return {"files": records, "checksum": digest([contents, how])}  # runs' names depend on it


def _read(text: bytes, layout: TableLayout, source: TextSource, file: File) -> "pd.DataFrame":
    """The file's rows, checked, indexed by their line numbers."""
    import pandas as pd

    if source.rows is None and not text.endswith(b"\n"):  # no count of rows would tell
        raise damaged(file, "its last line has no end")
    if layout.format == "c4.5":
        text = re.sub(rb"(?m)^(\xef\xbb\xbf)?\|.*$|\.[ \t]*\r?$", b"", text)
    shape = f"{layout.columns} fields, none empty, between {layout.format.replace('c4.5', 'commas')}"
    frame = _split(text, layout, file, shape)
    extra = frame.pop(layout.columns).notna()
    _refuse(file, extra | frame.isna().any(axis=1), f"should have {shape}")
    for index in range(layout.columns):
        if layout.is_text(index):
            frame[index] = frame[index].str.strip()
        else:
            frame[index] = pd.to_numeric(frame[index], errors="coerce")
            _refuse(file, ~np.isfinite(frame[index]), f"should have a number in field {index + 1}")
    if layout.label is not None:
        fault = f"should have one of {', '.join(layout.classes)} in field {layout.label + 1}"
        allowed = [*layout.classes, MISSING] if layout.drop_incomplete else layout.classes
        _refuse(file, ~frame[layout.label].isin(allowed), fault)
    if source.rows and len(frame) < min(source.rows, layout.most_rows or source.rows):
        first_row = text.split(b"\n", frame.index[0])[frame.index[0] - 1]
        if source.first_row_crc32 in (None, fingerprint(first_row)):
            raise damaged(file, f"it has {len(frame):,} of the publisher's {source.rows:,} rows")
    return frame


def _split(text: bytes, layout: TableLayout, file: File, shape: str) -> "pd.DataFrame":
    """The fields of each line that has any. A spare column forgives a trailing separator.

    Not by the reader of users' tables, which would make a Python string of Covertype's 32 million cells.
    """
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # `_read` checks
            frame = pd.read_csv(
                io.BytesIO(text),
                sep={"spaces": r"\s+", "tabs": "\t"}.get(layout.format, ","),
                names=range(layout.columns + 1),
                dtype={index: str for index in range(layout.columns) if layout.is_text(index)},
                skiprows=int(layout.header),
                nrows=layout.most_rows,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
            )
    except UnicodeDecodeError:
        raise damaged(file, "it is not UTF-8 text") from None
    except ValueError as error:
        raise damaged(file, f"a row should have {shape}; {str(error).strip()}") from None
    if not frame.index.equals(pd.RangeIndex(len(frame))):  # a long first line's start is taken for an index
        raise damaged(file, f"its first row should have {shape}")
    frame.index += 1 + layout.header
    frame = frame.dropna(how="all")
    if frame.empty:
        raise damaged(file, "it has no rows")
    return frame


def fingerprint(row: bytes) -> str:
    """`first_row_crc32`: of the row's letters and digits, so that line ends and spacing do not count."""
    return f"{zlib.crc32(re.sub(rb'[^0-9A-Za-z]', b'', row)):08x}"


def _refuse(file: File, faulty: "pd.Series[bool]", fault: str) -> None:
    if faulty.any():
        raise damaged(file, f"line {faulty.idxmax()} {fault}")


def _column(name: str, values: "pd.Series[Any]", is_text: bool) -> Column:
    import pandas as pd

    if not is_text:
        return Column(name, values.to_numpy(np.float64))
    present = set(values.unique()) - {MISSING}
    levels = sorted(present, key=lambda level: level.zfill(20) if level.isdigit() else level)
    return Column(name, pd.Index(levels).get_indexer(values).astype(np.int32), levels)
