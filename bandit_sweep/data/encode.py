"""Turns columns of numbers and categories into contexts. Statistics are over all rows, in float64."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings
from bandit_sweep.errors import InputError

VERSION = 1  # in every cache key, through `Coding.coding_key`: raise it when the encoding changes
_CHUNK_CELLS = 2**21
_HEAVY_KURTOSIS = 10  # a normal's is 3, and an exponential's 9
_QUANTILES = 1000

Scaling = Literal["standard", "robust", "standard_all", "unit_rows", "none"]


class Column(NamedTuple):
    name: str
    values: NDArray[Any]  # [rows]: numbers, NaN where missing; or indices into `levels`, -1 where missing
    levels: Sequence[str] | None = None  # None for numbers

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


class Encoder:
    """Features follow the columns' order, and the intercept comes last.

    One-hot, a missing category is a level of its own, and a missing number becomes the column's mean beside
    a 0/1 feature that marks it. As integers, both become -1. `standard` leaves 0/1 features as they are.
    A constant feature is standardised to 0. `robust` is `standard`, but for a column with heavy tails, which
    becomes its normal scores; a missing number there takes the median.
    """

    def __init__(self, columns: Sequence[Column], coding: Coding) -> None:
        self._coding = coding
        self._rows = len(columns[0].values)
        self._parts = [_Part(column, coding) for column in columns]
        self.names = [name for part in self._parts for name in part.names] + ["intercept"] * coding.intercept
        self.width = len(self.names)

    def chunks(self) -> Iterator[NDArray[np.float32]]:
        """All the contexts, as consecutive pieces [rows, width] of a few megabytes."""
        step = max(_CHUNK_CELLS // self.width, 1)
        for start in range(0, self._rows, step):
            yield self.encode(slice(start, start + step))

    def encode(self, rows: slice = slice(None)) -> NDArray[np.float32]:
        x = np.concatenate([part.encode(rows) for part in self._parts])  # [features, rows]
        if self._coding.scaling == "unit_rows":
            length = np.hypot.reduce(x, axis=0, initial=0)
            x /= np.where(length > 0, length, 1)
        contexts = np.ones((x.shape[1], self.width), np.float32)
        contexts[:, : len(x)] = x.T
        return contexts


class _Part:
    """The features that one column becomes: a number, 0/1 flags for some codes, or both."""

    def __init__(self, column: Column, coding: Coding) -> None:
        self._column = column
        missing = column.missing()
        one_hot = coding.coding == "one_hot"
        self._has_number = column.levels is None or not one_hot
        levels = [] if self._has_number else list(column.levels or ())
        self._flagged = np.arange(-1 if one_hot and missing.any() else 0, len(levels))
        self.names = [column.name] * self._has_number + [
            f"{column.name}={levels[code]}" if code >= 0 else f"{column.name} missing"
            for code in self._flagged
        ]
        self._centre, self._spread = np.zeros((len(self.names), 1)), np.ones((len(self.names), 1))
        self._filler = -1.0
        self._scores: _NormalScores | None = None
        if self._has_number:
            self._measure_number(missing, coding)
        if coding.scaling == "standard_all" and len(self._flagged):
            counts = np.bincount(self._codes(slice(None)) + 1, minlength=len(levels) + 1)
            share = counts[self._flagged + 1] / len(missing)
            self._centre[self._has_number :, 0] = share
            self._spread[self._has_number :, 0] = np.where(share % 1 > 0, np.sqrt(share * (1 - share)), 1)

    def _measure_number(self, missing: NDArray[np.bool_], coding: Coding) -> None:
        present = self._column.values[~missing].astype(np.float64)
        largest = np.abs(present).max(initial=0)
        limit = float(np.finfo(np.float32).max) if coding.scaling == "none" else 1e150  # squares stay finite
        if largest > limit:
            raise InputError(
                f"column {self._column.name} holds {largest:g}: numbers should be under {limit:g}"
            )
        constant = not len(present) or present.min() == present.max()
        if coding.coding == "one_hot":  # the mean of equal numbers may differ from them by rounding
            self._filler = present[:1].sum() if constant else present.mean()
        is_flag = not constant and ((present == 0) | (present == 1)).all()
        if coding.scaling == "robust" and not (constant or is_flag) and _has_heavy_tails(present):
            if coding.coding == "one_hot":
                self._filler = float(np.median(present))
            self._scores = _NormalScores(self._numbers(slice(None)))
        elif coding.scaling == "standard_all" or (coding.scaling in ("standard", "robust") and not is_flag):
            numbers = self._numbers(slice(None))
            varies = numbers.min() < numbers.max()
            self._centre[0], self._spread[0] = (
                (numbers.mean(), numbers.std() or 1) if varies else (numbers[0], 1)
            )

    def _numbers(self, rows: slice) -> NDArray[np.float64]:
        numbers = self._column.values[rows].astype(np.float64)
        numbers = np.where(np.isnan(numbers), self._filler, numbers)
        return self._scores(numbers) if self._scores else numbers

    def _codes(self, rows: slice) -> NDArray[np.int64]:
        values = self._column.values[rows]
        return -np.isnan(values).astype(np.int64) if self._column.levels is None else values.astype(np.int64)

    def encode(self, rows: slice) -> NDArray[np.float64]:
        """[features, rows]"""
        features: list[NDArray[Any]] = [self._numbers(rows)[None]] if self._has_number else []
        if len(self._flagged):
            features.append(self._codes(rows) == self._flagged[:, None])
        return (np.concatenate(features) - self._centre) / self._spread


def _has_heavy_tails(numbers: NDArray[np.float64]) -> bool:
    """Whether a few rows make up the deviation, so that dividing by it would flatten the others."""
    away = numbers - numbers.mean()
    squares = np.square(away / np.abs(away).max())  # at most 1, so that fourth powers stay finite
    return bool(np.square(squares).mean() > _HEAVY_KURTOSIS * squares.mean() ** 2)


class _NormalScores:
    """Sends a number to the normal quantile of its rank in a column. Ties share their middle rank."""

    def __init__(self, column: NDArray[np.float64]) -> None:
        ordered = np.sort(column)
        self._knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).round().astype(int)])
        below, up_to = ordered.searchsorted(self._knots, "left"), ordered.searchsorted(self._knots, "right")
        self._scores = [NormalDist().inv_cdf(share) for share in (below + up_to) / (2 * len(ordered))]

    def __call__(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.interp(numbers, self._knots, self._scores)
