"""A pandas frame in place of a user's file. It is saved as Parquet, so that one reader serves both."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import parquet

from bandit_sweep.data.user_tables.frame_table import FrameTable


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
            parquet.write_table(FrameTable(frame).as_table(), paths[key])
        yield {**settings, **paths}
