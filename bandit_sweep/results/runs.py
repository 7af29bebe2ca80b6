"""Writes one run: its rounds and its record, or the cause of its failure."""

import functools
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import distributions
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from bandit_sweep.config.description import RunDescription
from bandit_sweep.core.evaluations import Columns
from bandit_sweep.results.folder import Folder, write_json

_LIBRARIES = ("bandit-sweep", "torch", "numpy", "numba", "scikit-learn", "hydra-core")


def write_run(
    folder: Folder,
    pack: str,
    record: dict[str, Any],
    columns: Columns,
    description: RunDescription,
    policies: Mapping[str, bytes] = {},
) -> None:
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table({name: _arrow(values) for name, values in columns.items()}), sink)
    provenance = record["provenance"] | {
        "versions": _versions(),
        "host": platform.node(),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    totals = description.evaluation.totals(columns, description.data)
    record = record | {"provenance": provenance, "totals": totals}
    folder.add_run(record, sink.getvalue().to_pybytes(), pack, policies)


def _arrow(values: NDArray[Any]) -> pa.Array:
    """`pa.array` would load pandas, which costs every job 0.4 s."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def write_failure(folder: Folder, record: dict[str, Any], error: str) -> None:
    folder.check_in_place()
    write_json(folder.failure_file(record["run"]), {"code": record["code"], "error": error})


@functools.cache
def _versions() -> dict[str, str]:
    """A checkout runs without being installed, and must not lose its runs for that."""
    found = {
        name: next((d.version for d in distributions(name=name)), "not installed") for name in _LIBRARIES
    }
    return {"python": platform.python_version()} | found
