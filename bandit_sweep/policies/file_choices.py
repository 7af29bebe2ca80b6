"""A policy's choices for the rows of a file."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pydantic

from bandit_sweep.core.messages import choices, count, warn
from bandit_sweep.core.settings import reason_for
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_rows import RowError, whole_columns
from bandit_sweep.data.user_tables.table_file import TableFile
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.errors import InputError
from bandit_sweep.policies.policy import Policy, checked_generator
from bandit_sweep.policies.rows import RowReader

_ROWS_AT_ONCE = 2**16


def choices_for(
    policy: Policy, path: Path, keys: Mapping[str, Any], epsilon: float, explore: bool, seed: int | None
) -> pd.DataFrame:
    """A choice for each row, in order. `keys` say how the file was saved, if not as the training file."""
    rng = checked_generator(epsilon, seed)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    reader = RowReader(dataclasses.replace(policy._rows.format, saved=_saved(policy._rows.saved, keys)))
    table = open_table(path, reader.saved)
    if isinstance(table, TextTable):
        table.keeps_empty_rows = True  # or the choices would not line up with the rows
    cells = _cells(table, reader)
    chosen = [] if len(cells) else [pd.DataFrame({"arm": [], "propensity": []})]
    strangers, gaps = Counter[str](), Counter[str]()
    for start in range(0, len(cells), _ROWS_AT_ONCE):
        try:
            rows = reader.read(cells.slice(start, _ROWS_AT_ONCE).to_pandas())
            chosen.append(pd.DataFrame(policy._choose(rows, epsilon, explore, rng)))
        except RowError as error:
            raise InputError(f"{table.where(start + error.row)}: {error.fault}") from None
        strangers.update(rows.strangers)
        gaps.update({column.name: int(column.missing().sum()) for column in rows.columns})
    for name in (name for name, rows_with in gaps.items() if rows_with == len(cells) > 1):
        if name not in +strangers:
            warn(f"column {quoted(name)} has no value in any row")
    for name, rows_with in (+strangers).items():
        warn(f"column {quoted(name)} has a value that the policy does not know in {count(rows_with, 'row')}")
    if isinstance(table, TextTable) and table.empty_rows:
        warn(
            f"{path.name} has {count(table.empty_rows, 'row')} of nothing but separators; each gets a choice"
        )
    return pd.concat(chosen)


def _saved(usual: FileSettings, keys: Mapping[str, Any]) -> dict[str, Any]:
    known = {f"env.{name}": name for name in usual.file_settings()}
    for key in keys.keys() - known.keys():
        raise InputError(
            f"{key}: `choose` takes only the keys that say how a file was saved; {choices(key, known)}"
        )
    try:
        given = {known[key]: value for key, value in keys.items()}
        return FileSettings(**usual.file_settings() | given).file_settings()
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"env.{first['loc'][0]}={first['input']}: {reason_for(error)}") from None


def _cells(table: TableFile, reader: RowReader) -> pa.Table:
    """The columns that the policy needs, under its names for them. The first will do if it needs none."""
    places = {name: table.find("the policy's column", name) for name in reader.needed(table.names)}
    columns = {}
    if offered := reader.format.offered:
        columns[offered] = pa.chunked_array([*table.lists(places.pop(offered))], pa.list_(pa.string()))
    elif not places:
        places = {"": 0}
    return pa.table(columns | (whole_columns(table, places, reader.numeric) if places else {}))
