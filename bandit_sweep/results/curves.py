"""A run's rounds, thinned to a few points, for the report and for W&B."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.config.description import RunDescription
from bandit_sweep.results.folder import Folder, damaged


def read_columns(folder: Folder, run: str, wanted: Callable[[str], bool]) -> dict[str, NDArray[Any]]:
    """Some columns of a finished run's rounds, as numbers."""
    from pyarrow import parquet, types

    path = folder.rounds_file(run)
    try:
        with parquet.ParquetFile(path, pre_buffer=False) as file:
            names = [*filter(wanted, file.schema_arrow.names)]
            table = file.read(names, use_threads=False)
    except (ValueError, OSError) as error:
        raise damaged(path, error) from None
    columns = {name: table[name].combine_chunks() for name in names}
    # `to_numpy` would load pandas. DLPack has no type for Arrow's booleans, which are single bits.
    return {
        name: np.from_dlpack(column.cast("int8") if types.is_boolean(column.type) else column)
        for name, column in columns.items()
    }


def curves_at(
    points: NDArray[np.int_], columns: Mapping[str, Any], description: RunDescription
) -> dict[str, NDArray[np.float64]]:
    """After `points` rounds each: rewards and regrets so far, and measures' means since the point before.

    A log knows no regret. It has `value`, the mean reward so far, and in replay `relative_ctr`.
    """
    log = description.evaluation != "live"
    curves = {}
    for name, values in columns.items():
        kind = description.kind_of(name)
        if kind in ("index", "term") or (kind == "regret" and log):
            continue
        values = np.asarray(values, float)
        curves[name] = _means_between(points, values) if kind == "measure" else values.cumsum()[points - 1]
    if log:
        curves["value"] = curves["reward"] / points
    if uniform_ctr := ratio_base(description):
        curves["relative_ctr"] = curves["value"] / uniform_ctr
    return curves


def ratio_base(description: RunDescription) -> float | None:
    """The uniform policy's mean reward in a replay, unless negative rewards leave a ratio without meaning."""
    details = description.data.details
    if description.evaluation != "replay" or details["reward_range"][0] < 0:
        return None
    return float(details["uniform_ctr"]) if (details["uniform_ctr"] or 0) > 0 else None


def _means_between(points: NDArray[np.int_], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of the finite values: an agent may record a column in only some rounds."""
    known = np.isfinite(values)
    sums, counts = (np.diff(x.cumsum()[points - 1], prepend=0) for x in (np.where(known, values, 0), known))
    return np.asarray(sums / np.where(counts, counts, np.nan))
