"""Says where a policy's rows are unlike those that it was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.messages import count
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.names import UNSEEN
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.kind import Column, Kind
from bandit_sweep.features.scalars import Number
from bandit_sweep.features.vectors import FAR, Vector

_MANY_ROWS = 20  # A column that had gaps in training may well be empty in fewer rows than this.
_FAR = 10  # times the width of training's range


def unknown_values(columns: Sequence[Column], cells: Mapping[str, Cells]) -> dict[str, str]:
    doubts = {}
    for name, codes, levels, *_ in columns:
        if levels is not None and (rows := int(np.count_nonzero(codes == UNSEEN))):
            example = cells[name].array[int(codes.argmin())].as_py() if name in cells else None
            doubts[name] = (
                f"column {quoted(name)} has a value that the policy does not know in {count(rows, 'row')}"
                f"{'' if example is None else f', such as {quoted(str(example))}'}. It counts as none of the "
                "known ones: is it written as it was in training?"
            )
    return doubts


def unusual_gaps(kinds: Sequence[Kind], columns: Sequence[Column]) -> dict[str, str]:
    empty = (one.missing() if one.levels is None else one.values == -1 for one in columns)
    gaps = [int(np.count_nonzero(rows)) for rows in empty]
    doubts = {}
    for kind, column, rows in zip(kinds, columns, gaps, strict=True):
        size = len(column.values)
        if rows and rows == size and (size >= _MANY_ROWS or min(gaps) == size or not kind.has_gaps):
            doubts[kind.name] = f"column {quoted(kind.name)} has no value in any row"
        elif rows and not kind.has_gaps:
            doubts[kind.name] = (
                f"column {quoted(kind.name)} has no value in {count(rows, 'row')}, unlike in training"
            )
    return doubts


def refuse_longer_vectors(kinds: Sequence[Kind], names: Sequence[str]) -> None:
    for kind in kinds:
        if isinstance(kind, Vector) and kind.next_member and kind.next_member in names:
            raise InputError(
                f"column {quoted(kind.next_member)} makes the vector longer than training's, which was "
                f"{quoted(kind.name)}: is it from the same encoder? If so, leave the further columns out"
            )


def far_vectors(kinds: Sequence[Kind], columns: Sequence[Column]) -> dict[str, str]:
    return {
        kind.name: f"column {quoted(kind.name)} has a vector over {FAR} times as far from the mean as any in "
        f"training, in {count(rows, 'row')}. It counts as no farther than those: are its units the same?"
        for kind, column in zip(kinds, columns, strict=True)
        if isinstance(kind, Vector) and (rows := kind.far_rows(column))
    }


def within_range(
    kinds: Sequence[Number], numbers: NDArray[Any], ends: NDArray[Any], only_far: bool = False
) -> dict[str, str]:
    """Moves `numbers` [columns, rows] to the nearest of their column's `ends` [2, columns, 1], in place."""
    margin, inside = _FAR * (ends[1] - ends[0]), numbers.clip(*ends)
    told = far = np.abs(numbers - inside) > margin
    if numbers.shape[1] >= _MANY_ROWS and not only_far:
        beyond = np.abs(numbers - inside) > margin / _FAR / 20  # The ends themselves are rounded.
        told = far | (beyond & (beyond.mean(1, keepdims=True) > 0.5))
    doubts = {}
    for at in told.any(1).nonzero()[0].tolist():
        doubts[kinds[at].name] = (
            f"column {quoted(kinds[at].name)} holds {numbers[at, told[at].argmax()]:g}, beyond training's "
            f"range of {ends[0, at, 0]:g} to {ends[1, at, 0]:g}. It counts as that range's end: are its "
            "units the same?"
        )
    np.copyto(numbers, inside, where=far if only_far else True)
    return doubts
