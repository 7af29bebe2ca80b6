"""Joins `env.users`, a table with a row of features for each value of `env.unit`, to a log's events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.cache import Writer
from bandit_sweep.data.encode import Column
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables import log_columns
from bandit_sweep.data.user_tables.column_types import WantedColumn, read_columns
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.table_file import TableFile, fold
from bandit_sweep.errors import InputError


def lies_in(people: TableFile, table: TableFile, key: str, name: str, unit: str | None) -> bool:
    """Whether a feature comes from env.users."""
    if people.column(key, name) is None or fold(name) == fold(unit or ""):
        return False
    if table.column(key, name) is not None:
        raise InputError(
            f"{key}={name}: both {table.path.name} and {people.path.name} have that column; rename one"
        )
    return True


def rows_of_users(
    people: TableFile,
    key: str,
    units: tuple[NDArray[Any], list[str]],
    saved: FileSettings,
    warnings: list[str],
) -> NDArray[Any]:
    """Each event's row in env.users, or -1."""
    codes, names = log_columns.read_names(people, "env.unit", key, saved)
    filled = np.flatnonzero(codes >= 0)
    if len(filled) > len(names):
        row = int(filled[(codes[filled] != np.arange(len(filled))).argmax()])
        raise InputError(
            f"{people.where(row)}: a second row for {quoted(names[codes[row]])}; env.users has one a user"
        )
    rows = np.append(filled, -1)[log_columns.places_of(units[1], names, saved)[units[0]]]
    if (rows < 0).all():
        raise InputError(f"env.users: {people.path.name} has none of the log's {key} ({listed(units[1])})")
    if lacking := np.count_nonzero(rows < 0):
        warnings.append(
            f"{people.path.name} has no row for the {key} of {lacking:,} of {len(rows):,} events: "
            "their features count as missing"
        )
    return np.asarray(rows)


def read_users(
    people: TableFile,
    features: list[WantedColumn],
    rows: NDArray[Any],
    saved: FileSettings,
    writer: Writer,
    warnings: list[str],
) -> list[Column]:
    """The features of each event's user."""
    if not features:
        columns = listed([name for name in people.names if name])
        raise InputError(f"env.users: env.features should name a column of {people.path.name}: {columns}")
    read, doubts = read_columns(people, features, saved, writer.scratch)
    warnings += doubts
    return [_at_rows(column, rows) for column in read]


def _at_rows(column: Column, rows: NDArray[Any]) -> Column:
    """Row -1 is a missing cell. Categories that no row has are dropped."""
    if column.levels is None:
        return column._replace(values=np.append(column.values, np.nan)[rows])
    codes = np.append(column.values, -1)[rows]
    used = np.unique(codes[codes >= 0])
    values = np.where(codes < 0, -1, used.searchsorted(codes)).astype(np.int32)
    return column._replace(values=values, levels=[column.levels[code] for code in used.tolist()])
