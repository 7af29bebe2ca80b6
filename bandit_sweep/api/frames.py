"""A pandas frame in place of a user's file. It is saved as Parquet, so that one reader serves both."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet


@contextmanager
def frames_as_files(settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The settings, with each of the environment's frames replaced by the path of a temporary file."""
    files = {
        key: frame
        for key, frame in settings.items()
        if key in ("env.path", "env.items", "env.users") and isinstance(frame, pd.DataFrame)
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = {key: str(Path(folder, f"{key.removeprefix('env.')}-frame.parquet")) for key in files}
        for key, frame in files.items():
            parquet.write_table(_as_table(frame), paths[key])
        yield {**settings, **paths}


def _as_table(frame: pd.DataFrame) -> pa.Table:
    """A named index becomes a column, and an unnamed one is dropped."""
    if indexed := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(indexed)
    return pa.table([_as_array(column) for _, column in frame.items()], [str(name) for name in frame.columns])


def _as_array(column: "pd.Series[Any]") -> pa.Array:
    """A column without a plain Parquet type, such as mixed types or `pd.cut`'s intervals, becomes text."""
    try:
        array = pa.array(column.astype(object) if column.dtype == "category" else column, from_pandas=True)
        if not isinstance(array.type, pa.ExtensionType):
            return array
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if gap else str(cell) for cell, gap in zip(column, column.isna(), strict=True)])
