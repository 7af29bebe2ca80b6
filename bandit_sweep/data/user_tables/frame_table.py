"""A table given as a pandas frame."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from bandit_sweep.data.user_tables.raw_table import RawTable

_FEW_ROWS = 16  # taking a column out of a frame costs more than making objects of so many rows


class FrameTable(RawTable):
    """An index counts as a column if it has a name, or if there is no other column."""

    may_hold_totals = False  # A policy answers for every row of a frame.

    def __init__(self, frame: pd.DataFrame, title: str = "the frame") -> None:
        indexed = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(indexed or None) if indexed or frame.columns.empty else frame
        self._header = [str(name) for name in self._frame.columns.tolist()]
        super().__init__(title, self._header)

    def as_table(self) -> pa.Table:
        return pa.table([as_arrow(column) for _, column in self._frame.items()], self._header)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        frame = self._frame
        if not 0 < len(frame) <= _FEW_ROWS:
            yield [as_arrow(frame.iloc[:, at]) for at in columns]
            return
        cells, kinds = frame.to_numpy(object), frame.dtypes.tolist()
        yield [as_arrow(cells[:, at] if _is_plain(kinds[at]) else frame.iloc[:, at]) for at in columns]

    def where(self, row: int) -> str:
        place = f"row {row} (counting from 0)"
        return place if self.title == "the frame" else f"{self.title}, {place}"


@functools.lru_cache(maxsize=256)
def _is_plain(kind: Any) -> bool:
    """Whether its cells lose nothing as objects. A time would lose its unit, and a float32 its spelling."""
    kind = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
    return kind.kind in "biuOU" or kind.name.lower() == "float64"


def as_arrow(cells: Any) -> pa.Array:
    """What Arrow has no plain type for, such as a mixture or the bands of `pd.cut`, becomes text."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy()
        return as_arrow(pd.Series(cells.cat.categories)).take(pa.array(codes, mask=codes < 0))
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(cells, from_pandas=True)
        if not isinstance(array.type, pa.ExtensionType):
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    cells = [cell.tolist() if getattr(cell, "ndim", 0) else cell for cell in cells]  # arrays and tensors
    are_vectors = any(map(_is_a_vector, cells))
    return pa.array([_as_text(cell, are_vectors) for cell in cells], pa.string())


def _is_a_vector(cell: Any) -> bool:
    """Whether a list starts with a float, as no list of arms does."""
    if not isinstance(cell, list | tuple) or not cell:
        return False
    return (pd.api.types.is_float(cell[0]) and not pd.isna(cell[0])) or _is_a_vector(cell[0])


def _as_text(cell: Any, is_vector: bool) -> str | None:
    """A list is written as a text file would hold it."""
    if not pd.api.types.is_list_like(cell):
        return None if pd.isna(cell) else str(cell)
    members = [_as_text(member, is_vector) for member in cell]
    if is_vector:
        return f"[{', '.join(member or 'nan' for member in members)}]"
    return "|".join(member or "" for member in members)
