"""The file `env.users`, which has a row of features for each value of `env.unit`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.names import NameIndex
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells, read_cells
from bandit_sweep.features.kind import Column, Kind
from bandit_sweep.features.scalars import Number


class Users(NamedTuple):
    """As a policy carries them: every user that the file names, also those that the log never met."""

    key: str  # the column that names a user
    names: list[str]
    cells: dict[str, Any]  # by column: an array of numbers, or a list of the raw cells


def read_users(table: RawTable, key: str, kinds: Sequence[Kind], saved: FileSettings) -> Users:
    """With those of the columns of `kinds` that the table has."""
    key_column = table.find("env.unit", key)
    columns = {kind.name: table.column("env.features", kind.name) for kind in kinds}
    own = {name: at for name, at in columns.items() if at is not None and at != key_column}
    read = read_cells(table, [key_column, *own.values()], saved)
    names, rows = named_users(read[key_column])
    numeric = {kind.name for kind in kinds if isinstance(kind, Number)}
    cells = {
        name: read[at].numbers()[rows] if name in numeric else read[at].array.take(rows).to_pylist()
        for name, at in own.items()
    }
    return Users(key, names, cells)


def named_users(keys: Cells) -> tuple[list[str], NDArray[np.int64]]:
    """The users' names, and the row of each."""
    codes, names = keys.texts()
    return names, only_rows(codes, names, keys.where, "env.users has one a user")


def join(keys: Cells, users: NameIndex, columns: Sequence[Column]) -> tuple[list[Column], NDArray[np.int64]]:
    """The `columns`, which have a row a user, for the users that `keys` name; and each key's place.

    The features of an unknown user are missing.
    """
    places = keys.places(users)
    return [column.at(places) for column in columns], places


def only_rows(codes: NDArray[Any], names: Sequence[str], where: Callable[[int], str], rule: str) -> Any:
    """The row of each name, from each row's code. A name that has two rows breaks the `rule`."""
    filled = np.flatnonzero(codes >= 0)
    rows = filled[np.unique(codes[filled], return_index=True)[1]]
    if len(rows) < len(filled):
        row = int(np.setdiff1d(filled, rows)[0])
        raise InputError(f"{where(row)}: a second row for {quoted(names[codes[row]])}; {rule}")
    return rows
