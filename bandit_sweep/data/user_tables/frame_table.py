"""A table given as a pandas frame."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow.types import is_temporal

from bandit_sweep.data.user_tables.raw_table import RawTable

_FEW_ROWS = 16  # taking a column out of a frame costs more than making objects of so many rows


class FrameTable(RawTable):
    """An index counts as a column if it has a name, or if there is no other column."""

    def __init__(self, frame: pd.DataFrame) -> None:
        indexed = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(indexed or None) if indexed or frame.columns.empty else frame
        self._header = [str(name) for name in self._frame.columns.tolist()]
        super().__init__("the frame", self._header)

    def as_table(self) -> pa.Table:
        return pa.table([as_arrow(column) for _, column in self._frame.items()], self._header)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        cells = self._frame.to_numpy(object) if 0 < len(self._frame) <= _FEW_ROWS else self._frame.iloc
        arrays = {column: as_arrow(cells[:, column]) for column in columns}
        # A time loses its unit as an object, and would then be spelt otherwise than in training.
        yield [
            as_arrow(self._frame.iloc[:, at]) if is_temporal(one.type) else one for at, one in arrays.items()
        ]

    def where(self, row: int) -> str:
        return f"row {row} (counting from 0)"


def as_arrow(cells: Any) -> pa.Array:
    """What Arrow has no plain type for, such as a mixture or the bands of `pd.cut`, becomes text."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(cells, from_pandas=True)
        if not isinstance(array.type, pa.ExtensionType):
            return array
    return pa.array([_as_text(cell) for cell in cells], pa.string())


def _as_text(cell: Any) -> str | None:
    """A list is written as a text file would hold it."""
    if pd.api.types.is_list_like(cell):
        return "|".join(_as_text(member) or "" for member in cell)
    return None if pd.isna(cell) else str(cell)
