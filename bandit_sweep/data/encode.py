"""Turns columns of numbers and categories into contexts. Statistics are over all rows, in float64."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings
from bandit_sweep.data.hashing import hashed
from bandit_sweep.errors import InputError

VERSION = 1  # in every cache key, through `Coding.coding_key`: raise it when the encoding changes
_CHUNK_CELLS = 2**21
_HEAVY_KURTOSIS = 10  # a normal's is 3, and an exponential's 9
_QUANTILES = 1000
UNSEEN = -2  # the code of a category that an encoding was not fitted to

Scaling = Literal["standard", "robust", "standard_all", "unit_rows", "none"]


class Column(NamedTuple):
    name: str
    values: NDArray[Any]  # [rows]: numbers, NaN where missing; or indices into `levels`, -1 where missing
    levels: Sequence[str] | None = None  # None for numbers
    hashed: int = 0  # the features into which its levels are hashed, if they are

    def missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values) if self.levels is None else self.values < 0


@settings
class Coding:
    """The keys of preprocessing, which an environment gains by inheriting this class."""

    coding: Literal["one_hot", "integer"]
    scaling: Scaling
    intercept: bool

    def coding_key(self) -> list[Any]:
        return [VERSION, self.coding, self.scaling, self.intercept]

    def preprocessing(self, categories: bool = True) -> str:
        """A phrase for `DataDescription.preprocessing`. `categories`: whether the data have any."""
        scaling = {
            "robust": "numbers standardised (heavy-tailed ones by rank)",
            "standard": "numbers standardised",
            "standard_all": "every column standardised",
            "unit_rows": "rows scaled to unit length",
            "none": "no scaling",
        }[self.scaling]
        coding = "categories one-hot" if self.coding == "one_hot" else "categories as integers"
        intercept = "an intercept" if self.intercept else "no intercept"
        return ", ".join([coding, scaling, intercept] if categories else [scaling, intercept])


@dataclass
class ColumnEncoding:
    """The features that one column becomes: a number, 0/1 flags for some codes, both, or hashed words."""

    name: str
    levels: list[str] | None  # None for numbers, and if it is hashed
    hashed: int = 0  # features
    has_number: bool = False
    filler: float = -1.0  # for a missing number
    knots: list[float] = field(default_factory=list)  # if it has heavy tails: some of its numbers,
    scores: list[float] = field(default_factory=list)  # and the normal score of each
    flagged: list[int] = field(default_factory=list)
    centre: list[float] = field(default_factory=list)  # of each feature, unless it is hashed
    spread: list[float] = field(default_factory=list)

    @classmethod
    def fit(cls, column: Column, coding: Coding) -> Self:
        if column.hashed:
            return cls(column.name, None, column.hashed)
        missing, one_hot = column.missing(), coding.coding == "one_hot"
        self = cls(column.name, None if column.levels is None else list(column.levels))
        self.has_number = column.levels is None or not one_hot
        levels = 0 if self.has_number else len(column.levels or ())
        self.flagged = list(range(-1 if one_hot and missing.any() else 0, levels))
        self.centre, self.spread = [0.0] * len(self.names), [1.0] * len(self.names)
        if self.has_number:
            self._measure_number(column, coding)
        if coding.scaling == "standard_all" and self.flagged:
            counts = np.bincount(_codes(column) + 1, minlength=levels + 1)
            share = counts[np.add(self.flagged, 1)] / len(missing)
            spread = np.where(share % 1 > 0, np.sqrt(share * (1 - share)), 1)
            self.centre[self.has_number :], self.spread[self.has_number :] = share.tolist(), spread.tolist()
        return self

    def _measure_number(self, column: Column, coding: Coding) -> None:
        present = column.values[~column.missing()].astype(np.float64)
        largest = np.abs(present).max(initial=0)
        limit = float(np.finfo(np.float32).max) if coding.scaling == "none" else 1e150  # squares stay finite
        if largest > limit:
            raise InputError(f"column {self.name} holds {largest:g}: numbers should be under {limit:g}")
        constant = not len(present) or present.min() == present.max()
        if coding.coding == "one_hot":  # the mean of equal numbers may differ from them by rounding
            self.filler = float(present[:1].sum() if constant else present.mean())
        is_flag = not constant and ((present == 0) | (present == 1)).all()
        if coding.scaling == "robust" and not (constant or is_flag) and _has_heavy_tails(present):
            if coding.coding == "one_hot":
                self.filler = float(np.median(present))
            self.knots, self.scores = _normal_scores(self._filled(column))
        elif coding.scaling == "standard_all" or (coding.scaling in ("standard", "robust") and not is_flag):
            numbers = self._filled(column)
            varies = numbers.min() < numbers.max()
            centre, spread = (numbers.mean(), numbers.std() or 1) if varies else (numbers[0], 1)
            self.centre[0], self.spread[0] = float(centre), float(spread)

    @property
    def is_numeric(self) -> bool:
        return self.levels is None and not self.hashed

    @property
    def names(self) -> list[str]:
        levels = self.levels or []
        flags = [f"{self.name}={levels[at]}" if at >= 0 else f"{self.name} missing" for at in self.flagged]
        return [self.name] * self.has_number + flags + [f"{self.name}#{at}" for at in range(self.hashed)]

    def transform(self, column: Column) -> list[NDArray[Any]]:
        """Pieces [features, rows], before `centre` and `spread`."""
        if self.hashed:
            codes, rows = np.unique(column.values, return_inverse=True)
            texts = [column.levels[code] if column.levels and code >= 0 else "" for code in codes.tolist()]
            return [hashed(texts, self.hashed).take(rows, 1)]
        features: list[NDArray[Any]] = []
        if self.has_number:
            numbers = self._filled(column)
            features.append((np.interp(numbers, *self._ranks) if self.knots else numbers)[None])
        if self.flagged:
            features.append(_codes(column) == self._flagged)
        return features

    def _filled(self, column: Column) -> NDArray[np.float64]:
        return np.where(column.missing(), self.filler, column.values.astype(np.float64, copy=False))

    @cached_property
    def _ranks(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.array(self.knots), np.array(self.scores)

    @cached_property
    def _flagged(self) -> NDArray[Any]:
        return np.array(self.flagged)[:, None]


class Encoding:
    """Features follow the columns' order, and the intercept comes last.

    One-hot, a missing category is a level of its own, and a missing number becomes the column's mean beside
    a 0/1 feature that marks it. As integers, both become -1. `standard` leaves 0/1 features as they are.
    A constant feature is standardised to 0. `robust` is `standard`, but for a column with heavy tails, which
    becomes its normal scores; a missing number there takes the median. Hashed features are never
    standardised. What the fit never met (a category, or a gap in a full column) sets no 0/1 feature.
    """

    def __init__(self, columns: Sequence[ColumnEncoding], unit_rows: bool, intercept: bool) -> None:
        self.columns, self._unit_rows, self._intercept = columns, unit_rows, intercept
        self.names = [name for column in columns for name in column.names] + ["intercept"] * intercept
        self.width = len(self.names)
        self._centre = np.concatenate([one.centre + [0] * one.hashed for one in columns])[:, None]
        self._spread = np.concatenate([one.spread + [1] * one.hashed for one in columns])[:, None]

    @classmethod
    def fit(cls, columns: Sequence[Column], coding: Coding) -> Self:
        fitted = [ColumnEncoding.fit(column, coding) for column in columns]
        return cls(fitted, coding.scaling == "unit_rows", coding.intercept)

    def transform(self, columns: Sequence[Column]) -> NDArray[np.float32]:
        """[rows, width], for any rows of the columns that it was fitted to, with their codes."""
        pairs = zip(self.columns, columns, strict=True)
        x = np.concatenate([part for own, rows in pairs for part in own.transform(rows)], dtype=np.float64)
        x -= self._centre  # [features, rows]
        x /= self._spread
        if self._unit_rows:
            length = np.hypot.reduce(x, axis=0, initial=0)
            x /= np.where(length > 0, length, 1)
        contexts = np.ones((x.shape[1], self.width), np.float32)
        contexts[:, : len(x)] = x.T
        return contexts

    def as_json(self) -> dict[str, Any]:
        columns = [asdict(column) for column in self.columns]
        return {"columns": columns, "unit_rows": self._unit_rows, "intercept": self._intercept}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        columns = [ColumnEncoding(**column) for column in stored["columns"]]
        return cls(columns, stored["unit_rows"], stored["intercept"])


class Encoder:
    """Some columns, and the encoding that is fitted to them."""

    def __init__(self, columns: Sequence[Column], coding: Coding) -> None:
        self._columns = columns
        self.encoding = Encoding.fit(columns, coding)
        self.names, self.width = self.encoding.names, self.encoding.width

    def chunks(self) -> Iterator[NDArray[np.float32]]:
        """All the contexts, as consecutive pieces [rows, width] of a few megabytes."""
        step = max(_CHUNK_CELLS // self.width, 1)
        for start in range(0, len(self._columns[0].values), step):
            yield self.encode(slice(start, start + step))

    def encode(self, rows: slice = slice(None)) -> NDArray[np.float32]:
        return self.encoding.transform([one._replace(values=one.values[rows]) for one in self._columns])


def _codes(column: Column) -> NDArray[np.int64]:
    """Those of a column of numbers only say which are missing."""
    values = column.values
    return -np.isnan(values).astype(np.int64) if column.levels is None else values.astype(np.int64)


def _has_heavy_tails(numbers: NDArray[np.float64]) -> bool:
    """Whether a few rows make up the deviation, so that dividing by it would flatten the others."""
    away = numbers - numbers.mean()
    squares = np.square(away / np.abs(away).max())  # at most 1, so that fourth powers stay finite
    return bool(np.square(squares).mean() > _HEAVY_KURTOSIS * squares.mean() ** 2)


def _normal_scores(column: NDArray[np.float64]) -> tuple[list[float], list[float]]:
    """Quantiles of a column, and the normal quantile of each one's rank. Ties share their middle rank."""
    ordered = np.sort(column)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).round().astype(int)])
    below, up_to = ordered.searchsorted(knots, "left"), ordered.searchsorted(knots, "right")
    return knots.tolist(), [NormalDist().inv_cdf(share) for share in (below + up_to) / (2 * len(ordered))]
