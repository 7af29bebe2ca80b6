"""Numbers and categories, the two kinds that a column's cells can show it to be. Statistics are in float64.

One-hot, a missing category is a level of its own, and a missing number becomes the column's mean beside a 0/1
feature that marks it. As integers, both become -1. `standard` leaves 0/1 features as they are, and makes a
constant feature 0. `robust` is `standard`, but for a column with heavy tails, which becomes its normal
scores; a missing number there takes the median. What the fit never met (a category, or a gap in a full
column) sets no 0/1 feature.

A policy's file holds these statistics, so its quantiles are pooled and the ends of its range are rounded.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.user_tables.names import DigestIndex, NameIndex, digested
from bandit_sweep.errors import InputError
from bandit_sweep.features.kind import Coding, Column, Kind

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells

_IN_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_HEAVY_KURTOSIS = 10  # a normal's is 3, and an exponential's 9
_QUANTILES = 1000


@dataclass
class Scalar(Kind):
    """Becomes a number, 0/1 flags for some codes, or both."""

    has_number: bool = True
    filler: float = -1.0  # for a missing number
    knots: list[float] = field(default_factory=list)  # if it has heavy tails: some of its numbers,
    scores: list[float] = field(default_factory=list)  # and the normal score of each
    flagged: list[int] = field(default_factory=list)

    def fit(self, column: Column, coding: Coding) -> None:
        missing, one_hot = column.missing(), coding.coding == "one_hot"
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
        is_standardised = coding.coding == "one_hot" and coding.scaling in ("standard", "robust")
        if constant and is_standardised and len(present) < len(column.values):
            self.filler, self.knots, self.scores = 0.0, [0.0], [0.0]  # The one value may be one person's.
        elif coding.scaling == "robust" and not (constant or is_flag) and _has_heavy_tails(present):
            if coding.coding == "one_hot":
                knots, median = _normal_scores(present)[0], float(np.median(present))
                self.filler = min(knots, key=lambda knot: abs(knot - median))
            self.knots, self.scores = _normal_scores(self._filled(column))
        elif coding.scaling == "standard_all" or (coding.scaling in ("standard", "robust") and not is_flag):
            numbers = self._filled(column)
            varies = numbers.min() < numbers.max()
            centre, spread = (numbers.mean(), numbers.std() or 1) if varies else (numbers[0], 1)
            self.centre[0], self.spread[0] = float(centre), float(spread)

    @property
    def names(self) -> list[str]:
        levels = self.levels or []
        flags = [f"{self.name}={levels[at]}" if at >= 0 else f"{self.name} missing" for at in self.flagged]
        return [self.name, *flags] if self.has_number else flags

    def transform(self, column: Column) -> NDArray[Any]:
        if not self.has_number:
            return np.asarray(_codes(column) == self._flagged)
        numbers = self._filled(column)
        row = (np.interp(numbers, *self._ranks) if self.knots else numbers)[None]
        return np.concatenate([row, _codes(column) == self._flagged]) if self.flagged else row

    def _filled(self, column: Column) -> NDArray[np.float64]:
        return np.where(column.missing(), self.filler, column.values.astype(np.float64, copy=False))

    @cached_property
    def _ranks(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.array(self.knots), np.array(self.scores)

    @cached_property
    def _flagged(self) -> NDArray[Any]:
        return np.array(self.flagged)[:, None]


@dataclass
class Number(Scalar):
    key = "numeric"

    ends: list[float] = field(default_factory=list)  # of its range in training, if that is known

    def parse(self, cells: "Cells") -> Column:
        numbers, unit = cells.numbers(), getattr(cells.type, "unit", "s")
        if self.as_first_saved and unit != "s":  # A duration was a count of its own unit.
            numbers = numbers * _IN_A_SECOND[unit]
        return Column(self.name, numbers)

    def fit(self, column: Column, coding: Coding) -> None:
        super().fit(column, coding)
        if self.knots:
            self.ends = [self.knots[0], self.knots[-1]] if len(self.knots) > 1 else []
        elif len(present := column.values[~column.missing()].astype(np.float64)):
            self.ends = _rounded_range(present)

    def count_in_range(self, numbers: NDArray[Any]) -> int:
        return int(np.count_nonzero(numbers.clip(self.ends[0], self.ends[1]) == numbers)) if self.ends else 0


@dataclass
class Category(Scalar):
    key = "categorical"

    has_digests: bool = False  # in `levels`, in place of the categories' names

    def parse(self, cells: "Cells") -> Column:
        return Column(self.name, cells.places(self._index), self.levels)

    def fit(self, column: Column, coding: Coding) -> None:
        self.levels, self.has_number = list(column.levels or ()), coding.coding == "integer"
        super().fit(column, coding)

    def without_names(self) -> Self:
        """A category may well be an address or a user's identifier."""
        if self.has_digests:
            return self
        return replace(self, levels=[digested(name) for name in self.levels or ()], has_digests=True)

    @cached_property
    def _index(self) -> NameIndex:
        return (DigestIndex if self.has_digests else NameIndex)(self.levels or [])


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
    """Quantiles of a column, and the normal quantile of each one's rank. Ties share their middle rank.

    A quantile is the mean of three or more neighbouring values, unless its value is a common one.
    """
    values, counts = np.unique(column, return_counts=True)
    up_to, size = counts.cumsum(), len(column)
    groups = (np.arange(len(values)) // 3).clip(max=max(len(values) // 3 - 1, 0))
    is_common = counts >= (min(5, size / 20) if len(values) <= 20 else size / 20)
    pooled = np.where(is_common, values, (np.bincount(groups, values) / np.bincount(groups))[groups])
    knots = np.unique(pooled[up_to.searchsorted(np.linspace(0, size - 1, _QUANTILES).round(), "right")])
    shares = np.interp(knots, values, (up_to - counts / 2) / size)
    return knots.tolist(), [NormalDist().inv_cdf(share) for share in shares]


def _rounded_range(numbers: NDArray[np.float64]) -> list[float]:
    """The least and the greatest, each rounded inwards: by at most a hundredth of the deviation, and never
    past the next number."""
    least, greatest, most = float(numbers.min()), float(numbers.max()), float(numbers.std()) / 100
    if least == greatest or not most:
        return [least, greatest]
    ends = []
    for end, inwards in (least, 1), (greatest, -1):
        gap = float(np.abs(numbers[numbers != end] - end).min())
        digits = -math.floor(math.log10(min(gap, most)))
        rounded = round(end, digits)
        if (rounded - end) * inwards < 0:
            rounded = round(rounded + inwards * 10.0**-digits, digits)
        ends.append(rounded)
    return sorted(ends)
