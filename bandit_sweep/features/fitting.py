"""Chooses a table's features, encodes them into the cache, and says what was understood."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings, HashSize, Names
from bandit_sweep.data.user_tables.names import fold
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.column_types import WantedColumn
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.hashed import Hashed
from bandit_sweep.features.kind import KINDS, Coding, Column, Kind
from bandit_sweep.features.scalars import Category, Number, Scalar

VERSION = 8  # in the cache key: raise it when a user's table or log would be read differently


@settings
class FeatureKeys(Coding, FileSettings):
    """How the features of a user's table or log are read. A further kind of column adds its key here."""

    categorical: Names
    hashed: Names
    hash_size: HashSize  # the features of each

    def named_kinds(self) -> list[Kind]:
        """An unfitted kind for each column that a key such as `env.hashed` names."""
        return [
            kind(name, **{field: getattr(self, option) for field, option in kind.options.items()})
            for key, kind in KINDS.items()
            if not issubclass(kind, Scalar)
            for name in getattr(self, key, ())
        ]

    def feature_names(self) -> list[str]:
        """The columns that its keys name."""
        return [*self.categorical, *(kind.name for kind in self.named_kinds())]

    def unused_options(self) -> set[str]:
        """The settings of the kinds that no column has."""
        used = {option for kind in self.named_kinds() for option in kind.options.values()}
        return {f"env.{option}" for kind in KINDS.values() for option in set(kind.options.values()) - used}

    def cache_key(self, group: type) -> list[Any]:
        """Covers the settings of `group`, the subclass that a format reads, and every kind that is named."""
        values = [getattr(self, field.name) for field in fields(group)]
        return [VERSION, self.coding_key(), repr(values), repr(self.named_kinds())]


class Selection(NamedTuple):
    """The features to take from one file."""

    features: Sequence[str] | None  # None: every column that is not taken
    categorical: Sequence[str]
    kinds: Sequence[Kind]  # their columns are features, whether or not `features` names them

    def wanted(self, table: RawTable, key: str, taken: Sequence[int] = ()) -> list[WantedColumn]:
        """In order of name, so that the file's order changes nothing."""
        names = self.features
        if names is None:
            names = [name for column, name in enumerate(table.names) if name and column not in taken]
        columns = {table.find(key, name) for name in names}
        wanted = {column: WantedColumn(key, column, "feature", limits.CATEGORIES) for column in columns}
        keys = {table.find("env.categorical", name): "env.categorical" for name in self.categorical}
        wanted |= {column: WantedColumn(key, column, "category") for column in keys}
        for kind in self.kinds:
            own_key = f"env.{kind.key}"
            column = table.find(own_key, kind.name)
            if keys.setdefault(column, own_key) != own_key:
                raise InputError(f"{own_key}={table.names[column]}: is in {keys[column]} too; choose one")
            wanted[column] = WantedColumn(own_key, column, replace(kind, name=table.names[column]))
        if stray := [at for at, one in wanted.items() if one.role == "category" and at not in columns]:
            raise InputError(f"env.categorical={table.names[min(stray)]}: should be one of the features")
        return sorted(wanted.values(), key=lambda one: name_order(table.names[one.column]))


def name_order(name: str) -> tuple[str, str]:
    return fold(name), name


def encode_features(
    writer: Writer, array: str, columns: Sequence[Column], coding: Coding, times: int = 1
) -> dict[str, Any]:
    """Writes `array` and its `stored_encoding`, and returns what was understood of the columns.

    Each feature becomes `times` features of a context.
    """
    empty = [column.name for column in columns if column.missing().all()]
    used = [column for column in columns if column.name not in empty]
    if columns and not used:
        raise InputError(f"no feature has any value: every cell of {listed(empty)} is missing")
    encoding = Encoding.fit(used, coding)
    if encoding.width * times > limits.WIDTH:
        raise _too_wide(encoding, times)
    encoding.write(writer, array, used)
    # As an array: what is returned goes into every run's record, and this is too long for that.
    writer.append(f"{array}_encoding", np.frombuffer(json.dumps(encoding.as_json()).encode(), np.uint8))
    by_kind: dict[str, Any] = {Number.key: [], Category.key: {}}
    for kind in encoding.kinds:
        if isinstance(kind, Category):
            by_kind[kind.key][kind.name] = kind.levels
        else:
            by_kind.setdefault(kind.key, []).append(kind.name)
    missing = sum(int(column.missing().sum()) for column in used)
    return by_kind | {"empty": empty, "missing_cells": missing, "features": encoding.names}


def write_no_features(writer: Writer, array: str, rows: int) -> dict[str, Any]:
    """As `encode_features` for a file that has none. Every context is then just 1."""
    writer.append(array, np.ones((rows, 1), np.float32))
    return {Number.key: [], Category.key: {}, "empty": [], "missing_cells": 0, "features": ["intercept"]}


def _too_wide(encoding: Encoding, times: int) -> InputError:
    widest = max(encoding.kinds, key=lambda kind: len(kind.levels or kind.names))
    cause, cure = "", "env.interactions=false" if times > 1 else "env.coding=integer"
    if isinstance(widest, Hashed):
        cure = f"a smaller env.hash_size or {cure}" if times > 1 else "a smaller env.hash_size"
    elif widest.levels:
        cause = f"; {quoted(widest.name)} has {len(widest.levels):,} categories"
        cure += ", or name that column in env.hashed"
    return InputError(
        f"a context would have {encoding.width * times:,} features, and the limit is {limits.WIDTH:,}"
        f"{cause}. Name fewer in env.features, or set {cure}"
    )


def stored_encoding(arrays: Mapping[str, NDArray[Any]], array: str) -> Encoding:
    """That with which `encode_features` made `array`."""
    return Encoding.from_json(json.loads(arrays[f"{array}_encoding"].tobytes()))


def understood(coding: dict[str, Any]) -> str:
    """What `encode_features` returned, in words."""
    parts = [
        f"{len(names):,} {kind} ({listed(list(names))})"
        for kind, names in coding.items()
        if names and kind not in ("missing_cells", "features")
    ]
    return (
        f"columns: {', '.join(parts) or 'none'}; missing cells: {coding['missing_cells']:,}; "
        f"encoded features: {len(coding['features']):,}"
    )
