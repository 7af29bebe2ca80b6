"""Vectors, such as embeddings, as a kind of column. `env.scaling` does not apply to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.features.kind import Coding, Column, Kind
from bandit_sweep.features.projection import Projection

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells

FAR = 10  # times the length of training's longest vector


@dataclass
class Vector(Kind):
    """A missing vector becomes the mean, beside a 0/1 feature that marks it if training had such gaps."""

    key = "vector"
    options: ClassVar = {"components": "components"}

    components: int | None = None  # the most that are kept
    members: list[str] = field(default_factory=list)  # a column for each number; none for a column of lists
    next_member: str | None = None  # the column that a longer vector would have, and training's table lacked
    projection: dict[str, Any] | None = None  # None until it is fitted

    @property
    def columns(self) -> list[str]:
        return self.members or [self.name]

    def parse(self, cells: "Cells") -> Column:
        from bandit_sweep.features.vector_cells import from_lists  # The published tables do without Arrow.

        return from_lists(cells, len(self._fitted.mean) if self.projection else None)

    def parse_columns(self, cells: Sequence["Cells"]) -> Column:
        from bandit_sweep.features.vector_cells import from_columns

        return from_columns(self.name, cells) if self.members else self.parse(*cells)

    def fit(self, column: Column, coding: Coding) -> None:
        assert column.vectors is not None
        self.projection = Projection.fit(column.vectors, column.values, self.components).as_json()

    def transform(self, column: Column) -> NDArray[np.float64]:
        """An outlier would outweigh all else, so it is cut to the longest of training's other vectors."""
        x, lengths = self._encoded(column)
        is_long = lengths > 2 * self._fitted.longest
        x[is_long] *= self._fitted.longest / lengths[is_long, None]
        return np.vstack([x.T, column.missing()]) if self.has_gaps else x.T

    def far_rows(self, column: Column) -> int:
        return int(np.count_nonzero(self._encoded(column)[1] > FAR * self._fitted.longest))

    @property
    def names(self) -> list[str]:
        numbers = [f"{self.name}[{at}]" for at in range(self._fitted.width)]
        return numbers + [f"{self.name} missing"] * self.has_gaps

    def _encoded(self, column: Column) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """With their lengths."""
        assert column.vectors is not None
        codes, rows = np.unique(column.values, return_inverse=True)
        x = np.zeros((len(codes), self._fitted.width))
        x[codes >= 0] = self._fitted.apply(column.vectors, codes[codes >= 0])
        return x[rows], np.linalg.norm(x, axis=1)[rows]

    @cached_property
    def _fitted(self) -> Projection:
        assert self.projection
        return Projection.from_json(self.projection)


def next_name(members: Sequence[str]) -> str | None:
    """e64 after e0 to e63, or None if they are not numbered."""
    if len(members) < 2 or not (last := re.fullmatch(r"(.*?)([0-9]{1,9})", members[-1])):
        return None
    return f"{last[1]}{int(last[2]) + 1:0{len(last[2])}}"


def members_of(kinds: Sequence[Kind]) -> list[str]:
    """The columns that each hold one number of a vector."""
    return [name for kind in kinds if isinstance(kind, Vector) for name in kind.members]
