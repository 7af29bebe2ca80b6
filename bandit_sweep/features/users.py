"""The file `env.users`, which has a row of features for each value of `env.unit`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.cell_text import as_text
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.frame_table import FrameTable
from bandit_sweep.data.user_tables.names import UNSEEN, NameIndex, likeness
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.decimal_marks import parse_new, read_new_numbers
from bandit_sweep.features.kind import Column, Kind, columns_of
from bandit_sweep.features.new_files import open_new_file
from bandit_sweep.features.reading import read_cells
from bandit_sweep.features.scalars import Number
from bandit_sweep.features.vectors import Vector, members_of


class Users(NamedTuple):
    """As a policy has them: every user that the file names, also those that the log never met."""

    key: str  # the column that names a user
    names: list[str] | None  # None if the policy has no records, and knows only their columns
    cells: dict[str, Any]  # by feature: an array of numbers or of vectors, or a list of the raw cells

    def without_records(self) -> "Users":
        return Users(self.key, None, dict.fromkeys(self.cells))


def read_users(
    table: RawTable, key: str, kinds: Sequence[Kind], saved: FileSettings, decimal_is_known: bool
) -> tuple[Users, dict[str, str]]:
    """With those of the columns of `kinds` that the table has; and any doubts about their numbers."""
    key_column = table.find("env.unit", key)
    kinds = [
        kind for kind in kinds if table.column("env.features", kind.columns[0]) not in (None, key_column)
    ]
    own = {name: table.find("env.features", name) for name in columns_of(kinds)}
    table.in_vectors = {own[name] for name in members_of(kinds)}
    read = read_cells(table, [key_column, *own.values()], saved)
    names, rows = named_users(read[key_column])
    if not names:
        raise InputError(f"{table.title} names no user in its column {quoted(key)}")
    numeric = [kind for kind in kinds if isinstance(kind, Number)]
    of_numbers = [read[own[kind.name]] for kind in numeric]
    values, doubts = read_new_numbers(table, numeric, of_numbers, decimal_is_known)
    numbers: dict[str, Any] = {kind.name: column[rows] for kind, column in zip(numeric, values, strict=True)}
    for kind in kinds:
        if type(kind) is Vector:
            column = parse_new(table, kind, [read[own[name]] for name in kind.columns], decimal_is_known)
            assert column.vectors is not None
            numbers[kind.name] = (
                column.vectors[rows] if len(column.vectors) else np.full((len(rows), 1), np.nan)
            )
    cells = {
        name: numbers[name] if name in numbers else as_text(read[own[name]].array.take(rows)).to_pylist()
        for name in (kind.name for kind in kinds)
    }
    return Users(key, names, cells), doubts


def looked_up_in(
    source: Any, users: Users, kinds: Sequence[Kind], trained: FileSettings, given: Mapping[str, Any]
) -> tuple[Users, dict[str, str]]:
    """The `users`' columns from a new file or frame. `given` says how the file was saved, if the user has."""
    own = [kind for kind in kinds if kind.name in users.cells]
    saved, needed = replace(trained, **given), [users.key, *columns_of(own)]
    if isinstance(source, pd.DataFrame):
        table: RawTable = FrameTable(source, "the users' frame")
    elif isinstance(source, str | os.PathLike):
        table = open_new_file(Path(source).expanduser(), saved, {**given, "sheet": None}, needed)
    else:
        raise InputError(
            f"users should be a file's path or a pandas DataFrame, not a {type(source).__name__}"
        )
    table.require("a user's record", needed)
    found, doubts = read_users(table, users.key, own, saved, "decimal" in given)
    return found, {line: line for line in table.decisions()} | doubts


def named_users(keys: Cells) -> tuple[list[str], NDArray[np.int64]]:
    """The users' names, and the row of each."""
    codes, names = keys.texts()
    return names, only_rows(codes, names, keys.where, "env.users has one a user")


class UserIndex(NameIndex):
    """Where two users' names differ only in case, as short identifiers do, case matters for all."""

    def _like(self, text: str) -> int:
        is_word = isinstance(likeness(text), str)
        return UNSEEN if is_word and self._tells_cases_apart else super()._like(text)

    @cached_property
    def _tells_cases_apart(self) -> bool:
        return len({name.casefold() for name in self.names}) < len(self.names)


def join(keys: Cells, users: UserIndex, columns: Sequence[Column]) -> tuple[list[Column], NDArray[np.int64]]:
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
