"""A run's rounds, thinned to a few points, for the report and for W&B."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.config.description import RunDescription
from bandit_sweep.results.folder import Folder


def read_columns(folder: Folder, run: str, wanted: Callable[[str], bool]) -> dict[str, NDArray[Any]]:
    """Some columns of a finished run's rounds, as numbers."""
    table = folder.rounds(run, wanted)
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    # `to_numpy` would load pandas. DLPack has no type for Arrow's booleans, which are single bits.
    return {
        name: np.from_dlpack(column.cast("int8") if column.type == "bool" else column)
        for name, column in columns.items()
    }


def curves_at(
    points: NDArray[np.int_], columns: Mapping[str, Any], description: RunDescription
) -> dict[str, NDArray[np.float64]]:
    """After `points` rounds each: rewards and regrets so far, and measures' means since the point before."""
    curves = {}
    for name, values in columns.items():
        if (kind := description.kind_of(name)) not in ("index", "term"):
            values = np.asarray(values, float)
            curves[name] = (
                _means_between(points, values) if kind == "measure" else values.cumsum()[points - 1]
            )
    return description.evaluation.curves(curves, points, description.data)


def _means_between(points: NDArray[np.int_], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of the finite values: an agent may record a column in only some rounds."""
    known = np.isfinite(values)
    sums, counts = (np.diff(x.cumsum()[points - 1], prepend=0) for x in (np.where(known, values, 0), known))
    return np.asarray(sums / np.where(counts, counts, np.nan))
