"""Chooses a table's columns, encodes them into the cache, and says what was understood."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer
from bandit_sweep.data.encode import Coding, Column, Encoder, Encoding
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.column_types import WantedColumn
from bandit_sweep.data.user_tables.table_file import TableFile, fold
from bandit_sweep.errors import InputError


def wanted_features(
    table: TableFile,
    key: str,
    names: Sequence[str] | None,
    categorical: Sequence[str],
    taken: Sequence[int] = (),
    hashed: Sequence[str] = (),
    hash_size: int = 0,
) -> list[WantedColumn]:
    """The named columns, or all but those `taken`; in order of name, so the file's order changes nothing.

    Those that are `hashed` need not be named again.
    """
    if names is None:
        names = [name for column, name in enumerate(table.names) if name and column not in taken]
    columns = {table.find(key, name) for name in names}
    categories = {table.find("env.categorical", name) for name in categorical}
    to_hash = {table.find("env.hashed", name) for name in hashed}
    if both := categories & to_hash:
        raise InputError(f"env.hashed={table.names[min(both)]}: is in env.categorical too; choose one")
    if stray := categories - columns:
        raise InputError(f"env.categorical={table.names[min(stray)]}: should be one of the features")
    wanted = {column: WantedColumn(key, column, "feature", limits.CATEGORIES) for column in columns}
    wanted |= {column: WantedColumn(key, column, "category", limits.WIDTH) for column in categories}
    wanted |= {column: WantedColumn("env.hashed", column, "hashed", hash_size) for column in to_hash}
    return sorted(wanted.values(), key=lambda one: (fold(table.names[one.column]), table.names[one.column]))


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
    encoder = Encoder(used, coding)
    if encoder.width * times > limits.WIDTH:
        widest = max(used, key=lambda column: column.hashed or len(column.levels or ()))
        cause, cure = "", "env.interactions=false" if times > 1 else "env.coding=integer"
        if widest.hashed:
            cure = "a smaller env.hash_size" + " or env.interactions=false" * (times > 1)
        elif widest.levels:
            cause = f"; {quoted(widest.name)} has {len(widest.levels):,} categories"
            cure += ", or name that column in env.hashed"
        raise InputError(
            f"a context would have {encoder.width * times:,} features, and the limit is {limits.WIDTH:,}"
            f"{cause}. Name fewer in env.features, or set {cure}"
        )
    for chunk in encoder.chunks():
        writer.append(array, chunk)
    # As an array: what is returned goes into every run's record, and this is too long for that.
    text = json.dumps(encoder.encoding.as_json())
    writer.append(f"{array}_encoding", np.frombuffer(text.encode(), np.uint8))
    hashed = [column.name for column in used if column.hashed]
    return ({"hashed": hashed} if hashed else {}) | {
        "numeric": [column.name for column in used if column.levels is None],
        "categorical": {one.name: list(one.levels) for one in used if one.levels and not one.hashed},
        "empty": empty,
        "missing_cells": sum(int(column.missing().sum()) for column in used),
        "features": encoder.names,
    }


def stored_encoding(arrays: Mapping[str, NDArray[Any]], array: str) -> Encoding:
    """That with which `encode_features` made `array`."""
    return Encoding.from_json(json.loads(arrays[f"{array}_encoding"].tobytes()))


def understood(coding: dict[str, Any]) -> str:
    """What `encode_features` returned, in words."""
    parts = [
        f"{len(names):,} {kind} ({listed(list(names))})"
        for kind in ("numeric", "categorical", "hashed", "empty")
        if (names := coding.get(kind))
    ]
    return (
        f"columns: {', '.join(parts) or 'none'}; missing cells: {coding['missing_cells']:,}; "
        f"encoded features: {len(coding['features']):,}"
    )


def check_arms(key: str, column: Column) -> list[str]:
    names = list(column.levels or ())
    if len(names) < 2:
        raise InputError(
            f"{key}={column.name}: every row has {quoted(names[0])}, which leaves nothing to choose; name a "
            "column with two or more values"
        )
    return names


def outcomes_of(columns: Sequence[Column]) -> NDArray[np.float64]:
    """[rows, columns]"""
    for column in columns:
        if (largest := np.abs(column.values).max()) > limits.REWARD:
            raise InputError(
                f"column {quoted(column.name)} holds {largest:g}: the limit is {limits.REWARD:g}"
            )
    return np.stack([column.values for column in columns], 1)
