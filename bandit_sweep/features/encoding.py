"""Turns parsed columns into contexts, each column by its kind."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.cache import Writer
from bandit_sweep.data.text_input import quoted
from bandit_sweep.errors import InputError
from bandit_sweep.features import times  # noqa: F401 (it defines a kind that a policy may name)
from bandit_sweep.features.hashed import Hashed
from bandit_sweep.features.kind import KINDS, Coding, Column, Kind
from bandit_sweep.features.scalars import Category, Number
from bandit_sweep.features.text import Text

_CHUNK_CELLS = 2**21


class Encoding:
    """Features follow the columns' order, and the intercept comes last."""

    def __init__(self, kinds: Sequence[Kind], unit_rows: bool = False, intercept: bool = False) -> None:
        self.kinds, self._unit_rows, self._intercept = kinds, unit_rows, intercept
        self.names = [name for kind in kinds for name in kind.names] + (["intercept"] if intercept else [])
        self.width = len(self.names)
        self._centre = np.concatenate([kind.centre or np.zeros(len(kind.names)) for kind in kinds])[:, None]
        self._spread = np.concatenate([kind.spread or np.ones(len(kind.names)) for kind in kinds])[:, None]

    @classmethod
    def fit(cls, columns: Sequence[Column], coding: Coding) -> Self:
        kinds = [one.kind or (Number if one.levels is None else Category)(one.name) for one in columns]
        for kind, column in zip(kinds, columns, strict=True):
            kind.fit(column, coding)
            kind.has_gaps = bool(column.missing().any())
        return cls(kinds, coding.scaling == "unit_rows", coding.intercept)

    def transform(self, columns: Sequence[Column], rows: slice = slice(None)) -> NDArray[np.float32]:
        """[rows, width]"""
        parts = [one._replace(values=one.values[rows]) for one in columns]
        pairs = zip(self.kinds, parts, strict=True)
        x = np.concatenate([kind.transform(part) for kind, part in pairs], dtype=np.float64)
        x -= self._centre  # [features, rows]
        x /= self._spread
        if self._unit_rows:
            length = np.hypot.reduce(x, axis=0, initial=0)
            x /= np.where(length > 0, length, 1)
        contexts = np.ones((x.shape[1], self.width), np.float32)
        contexts[:, : len(x)] = x.T
        return contexts

    def write(self, writer: Writer, array: str, columns: Sequence[Column]) -> None:
        """Puts all the contexts into the cache, a few megabytes at a time."""
        step = max(_CHUNK_CELLS // self.width, 1)
        for start in range(0, len(columns[0].values), step):
            writer.append(array, self.transform(columns, slice(start, start + step)))

    def without_names(self) -> Self:
        return type(self)([kind.without_names() for kind in self.kinds], self._unit_rows, self._intercept)

    def with_encoder(self, source: str) -> Self:
        kinds = [replace(kind, encoder=source) if isinstance(kind, Text) else kind for kind in self.kinds]
        return type(self)(kinds, self._unit_rows, self._intercept)

    def as_json(self) -> dict[str, Any]:
        columns = [asdict(kind) for kind in self.kinds]
        for kind, stored in zip(self.kinds, columns, strict=True):
            if _stored_key(stored) != kind.key:
                stored["kind"] = kind.key
        return {"columns": columns, "unit_rows": self._unit_rows, "intercept": self._intercept}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls([_stored_kind(one) for one in stored["columns"]], stored["unit_rows"], stored["intercept"])


def _stored_key(stored: dict[str, Any]) -> str:
    """The three basic kinds are told apart by their fields, and any other is named."""
    basic = Hashed if stored.get("hashed") else Number if stored["levels"] is None else Category
    return str(stored.get("kind", basic.key))


def _stored_kind(stored: dict[str, Any]) -> Kind:
    """Only a kind that is defined already: nothing that a file names is imported."""
    if (key := _stored_key(stored)) not in KINDS:
        raise InputError(
            f"column {quoted(stored['name'])} is of the kind {quoted(key)}, which is not defined: first "
            "import the module that defines it, or upgrade bandit_sweep"
        )
    return KINDS[key](**{one.name: stored[one.name] for one in fields(KINDS[key]) if one.name in stored})
