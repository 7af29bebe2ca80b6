"""What every kind of column does: parse its cells, fit to the training rows, and give features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings

if TYPE_CHECKING:  # the published tables are encoded without loading Arrow
    from bandit_sweep.features.cells import Cells

VERSION = 2  # in every cache key, through `Coding.coding_key`: raise it when the encoding changes
KINDS: dict[str, type["Kind"]] = {}  # by key: those that have been defined

Scaling = Literal["standard", "robust", "standard_all", "unit_rows", "none"]


class Column(NamedTuple):
    """A column once it is parsed."""

    name: str
    values: NDArray[Any]  # [rows, ...]: numbers, NaN where missing; or indices into `levels`, else negative
    levels: Sequence[str] | None = None  # None for numbers
    kind: "Kind | None" = None  # if a key names one; otherwise it is a `Number` or a `Category`
    vectors: NDArray[np.float32] | None = None  # If it has vectors, `values` index these, and not `levels`.

    @property
    def is_indexed(self) -> bool:
        return self.levels is not None or self.vectors is not None

    def missing(self) -> NDArray[np.bool_]:
        if self.is_indexed:
            return self.values < 0
        gaps = np.isnan(self.values)
        return gaps if gaps.ndim == 1 else np.asarray(gaps.any(1))

    def at(self, rows: NDArray[Any]) -> Self:
        """Some of its rows. A negative row is a missing cell."""
        values = self.values[rows.clip(min=0)]
        values[rows < 0] = -1 if self.is_indexed else np.nan
        return self._replace(values=values)


@dataclass
class Kind(ABC):
    """One column's way from cells to features. A policy stores its fields, so they hold JSON values.

    A subclass is known by its `key` once it is defined. The setting `env.<key>` lists a table's columns of
    that kind, and the settings in `options` are passed to it by name.
    """

    key: ClassVar[str]
    options: ClassVar[dict[str, str]] = {}  # by field: the setting that gives its value

    name: str
    levels: list[str] | None = None  # the categories that it knows, if it has any
    centre: list[float] = field(default_factory=list)  # of each feature, if they are standardised
    spread: list[float] = field(default_factory=list)
    has_gaps: bool = True  # whether a cell was missing in training
    as_first_saved: bool = (
        False  # Its policy is of format 1, and reads durations and hashed cells as that did.
    )

    def __init_subclass__(cls) -> None:
        if "key" in vars(cls):
            KINDS[cls.key] = cls

    @abstractmethod
    def parse(self, cells: "Cells") -> Column:
        """Reads training rows before the fit, and new rows after it."""

    @property
    def columns(self) -> list[str]:
        """Those of a table that it reads."""
        return [self.name]

    def parse_columns(self, cells: Sequence["Cells"]) -> Column:
        """As `parse`, from the cells of each of its `columns`."""
        return self.parse(*cells)

    def fit(self, column: Column, coding: "Coding") -> None:  # noqa: B027
        """Sets its fields from the training rows, if it learns anything from them."""

    def without_names(self) -> Self:
        """As a policy's file holds it by default, with no text of the training rows."""
        return self

    @abstractmethod
    def transform(self, column: Column) -> NDArray[Any]:
        """[features, rows], before `centre` and `spread`."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Those of its features."""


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


def columns_of(kinds: Sequence[Kind]) -> list[str]:
    """Those of a table that they read."""
    return [name for kind in kinds for name in kind.columns]
