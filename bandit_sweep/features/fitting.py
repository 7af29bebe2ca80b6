"""Chooses a table's features, encodes them into the cache, and says what was understood."""

import json
import string
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, digest
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings, HashSize, Names
from bandit_sweep.data.user_tables.names import fold
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.column_types import WantedColumn
from bandit_sweep.features.encoder import EncoderName, identity, is_folder
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.hashed import Hashed
from bandit_sweep.features.kind import KINDS, Coding, Column, Kind
from bandit_sweep.features.patterns import Patterns, with_values, without_strays
from bandit_sweep.features.projection import LENGTH
from bandit_sweep.features.scalars import Category, Number, Scalar
from bandit_sweep.features.vectors import Vector

VERSION = 11  # in the cache key: raise it when a user's table or log would be read differently
_LIKE_AN_EMBEDDING = 100  # columns, whose names differ only in a number


@settings
class FeatureKeys(Coding, FileSettings):
    """How the features of a user's table or log are read. A further kind of column adds its key here."""

    categorical: Names
    hashed: Names
    hash_size: HashSize  # the features of each
    text: Names
    encoder: EncoderName
    vectors: Names  # Each pattern is one vector, and so are all the plain names together.
    components: PositiveCount | None

    def lists_of_kinds(self) -> dict[str, list[str]]:
        """By key: the lists that say what kind a column is."""
        keys = [key for key, kind in KINDS.items() if not issubclass(kind, Scalar) and hasattr(self, key)]
        return {key: getattr(self, key) for key in [*keys, "categorical", "vectors"]}

    def without_patterns(self, patterns: Patterns, features: Sequence[str] | None) -> Self:
        """With those lists expanded. Each of `vectors` is then a list: the columns of one vector.

        A pattern in `categorical` looks only among the `features`, as that key makes no column one.
        """
        lists: dict[str, Any] = self.lists_of_kinds()
        for key, names in lists.items():
            own = patterns.but(*(others for other, others in self.lists_of_kinds().items() if other != key))
            if key == "vectors":
                plain = [name for name in names if not own.is_pattern(key, name)]
                matched = [own.but(plain).matches(key, name) for name in names if name not in plain]
                lists[key] = [*filter(None, [plain]), *map(without_strays, matched)]
            else:
                lists[key] = (own.among(features) if key == "categorical" else own).expanded(key, names)
        return with_values(self, lists)

    def vector_kinds(self, has: Callable[[str], bool] = lambda name: True) -> list[Kind]:
        """Once it is `without_patterns`: an unfitted kind for each vector, of the columns a file `has`."""
        groups = [list(filter(has, names)) for names in self.vectors]
        return [Vector(names[0], components=self.components, members=names) for names in groups if names]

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
        return [name for names in self.lists_of_kinds().values() for name in names]

    def unused_options(self, *codings: Mapping[str, Any]) -> set[str]:
        """The settings of the kinds that no column has. `codings` are what `encode_features` returned.

        An encoder's folder is among them, as `checksum_with_encoder` stands for it.
        """
        kinds = [kind for key, kind in KINDS.items() if any(coding.get(key) for coding in codings)]
        kinds += [type(kind) for kind in self.named_kinds()]
        used = {option for kind in kinds for option in kind.options.values()}
        unused = {option for kind in KINDS.values() for option in kind.options.values()} - used
        unused |= {key for key in ("text", "vectors") if not getattr(self, key)}
        return {f"env.{key}" for key in unused | ({"encoder"} if is_folder(self.encoder) else set())}

    def checksum_with_encoder(self, checksum: str) -> str:
        """That of the data, and of the encoder's folder if their text needs one."""
        return (
            digest([checksum, identity(self.encoder)]) if self.text and is_folder(self.encoder) else checksum
        )

    def cache_key(self, group: type) -> list[Any]:
        """Covers the settings of `group`, the subclass that a format reads, and every kind that is named."""
        values = [getattr(self, field.name) for field in fields(group)]
        encoder = identity(self.encoder) if self.text else None
        return [VERSION, self.coding_key(), repr(values), repr(self.named_kinds()), encoder, LENGTH]


class Selection(NamedTuple):
    """The features to take from one file."""

    features: Sequence[str] | None  # None: every column that is not taken
    categorical: Sequence[str]
    kinds: Sequence[Kind]  # their columns are features, whether or not `features` names them

    def wanted(self, table: RawTable, key: str, taken: Collection[int] = ()) -> list[WantedColumn]:
        """In order of name, so that the file's order changes nothing."""
        names = self.features
        if names is None:
            names = [name for column, name in enumerate(table.names) if name and column not in taken]
        columns = {table.find(key, name) for name in names}
        wanted = {column: WantedColumn(key, column, "feature", limits.CATEGORIES) for column in columns}
        keys = {table.find("env.categorical", name): "env.categorical" for name in self.categorical}
        wanted |= {column: WantedColumn(key, column, "category") for column in keys}
        for kind in self.kinds:
            has_members = isinstance(kind, Vector) and bool(kind.members)
            own_key = "env.vectors" if has_members else f"env.{kind.key}"
            places = list(dict.fromkeys(table.find(own_key, name) for name in kind.columns))
            own = replace(kind, name=table.names[places[0]])
            if has_members:
                cast(Vector, own).members = [table.names[column] for column in places]
            for column in places:
                if has_members and keys.get(column) == own_key:
                    raise InputError(
                        f"env.vectors: two patterns match {quoted(table.names[column])}; narrow one"
                    )
                if keys.setdefault(column, own_key) != own_key:
                    raise InputError(f"{own_key}={table.names[column]}: is in {keys[column]} too; choose one")
                wanted[column] = WantedColumn(own_key, column, own)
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
    with _same_on_any_cores(used):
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


def _same_on_any_cores(columns: Sequence[Column]) -> AbstractContextManager[Any]:
    """A vector's components come from BLAS, whose rounding depends on its number of threads."""
    if all(column.vectors is None for column in columns):
        return nullcontext()
    import scipy.linalg  # noqa: F401 (only a library that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    return cast(AbstractContextManager[Any], threadpool_limits(1, "blas"))


def write_no_features(writer: Writer, array: str, rows: int) -> dict[str, Any]:
    """As `encode_features` for a file that has none. Every context is then just 1."""
    writer.append(array, np.ones((rows, 1), np.float32))
    return {Number.key: [], Category.key: {}, "empty": [], "missing_cells": 0, "features": ["intercept"]}


def _too_wide(encoding: Encoding, times: int) -> InputError:
    widest = max(encoding.kinds, key=lambda kind: len(kind.levels or kind.names))
    cause, cure = "", "env.interactions=false" if times > 1 else "env.coding=integer"
    if isinstance(widest, Hashed | Vector):
        smaller = f"a smaller env.{'hash_size' if isinstance(widest, Hashed) else 'components'}"
        cure = f"{smaller} or {cure}" if times > 1 else smaller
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
    ) + _if_an_embedding(coding[Number.key])


def _if_an_embedding(numeric: Sequence[str]) -> str:
    """Standardised one by one, an embedding's numbers are hard to learn from."""
    stems = Counter(name.rstrip(string.digits) for name in numeric if name[-1:].isdigit())
    for stem, columns in stems.most_common(1):
        if columns >= _LIKE_AN_EMBEDDING:
            key = f"'env.vectors=[\"{stem}[0-9]*\"]'"
            return f". If the {columns:,} numbered columns are an embedding, set {key}"
    return ""
