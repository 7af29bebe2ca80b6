"""Opens the files that a policy is given for what they are, however the training file was saved."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError


def open_new_file(
    path: Path,
    trained: FileSettings,
    given: Mapping[str, Any],
    columns: Sequence[str],
    keeps_empty_rows: bool = False,
) -> RawTable:
    """The `given` settings hold. Training's count only where a file cannot show its own: in its code page,
    and in having no header."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, and can be read only once: save the rows to a file")
    found: dict[str, Any] = dict.fromkeys(["encoding", "sheet", "separator"])
    found["header_line"] = 0 if trained.header_line == 0 else None
    code_page = None if (trained.encoding or "utf").startswith("utf") else trained.encoding
    saved = dataclasses.replace(trained, **(found | dict(given)))
    return open_table(path, saved, columns, keeps_empty_rows, code_page)
