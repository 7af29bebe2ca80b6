"""How a typed cell is spelt. Training and serving both use this, so a value has one spelling in both."""

import datetime
import json
import uuid
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_DECIMAL_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}  # of a second, by Arrow's unit


def as_text(cells: pa.Array) -> pa.Array:
    """NaN is a missing cell, a duration is its seconds, and lists stay as they are."""
    kind = cells.type
    if kind == pa.string() or pa.types.is_nested(kind):
        return cells
    if pa.types.is_dictionary(kind):
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_duration(kind):
        places, counts = _DECIMAL_PLACES[kind.unit], cells.cast(pa.int64()).to_pylist()
        return _as_array(
            [None if n is None else f"{Decimal(n).scaleb(-places).normalize():f}" for n in counts]
        )
    if isinstance(kind, pa.BaseExtensionType):  # such as a UUID, or a period of pandas
        is_of_pandas = kind.extension_name.startswith("pandas.")
        values = cells.to_pandas() if is_of_pandas else cells.to_pylist()
        return pc.if_else(cells.is_valid(), _as_array(values), None)
    if kind == pa.float16():  # Arrow would spell out all its binary digits.
        cells = _as_array(cells.to_numpy(zero_copy_only=False)).cast(pa.float64())
    if pa.types.is_floating(kind):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    with suppress(pa.ArrowException):
        return cells.cast(pa.string())
    return _as_array(map(_uuid_or_itself, cells.to_pylist()))


def _uuid_or_itself(value: Any) -> Any:
    """Arrow gives Parquet's own UUIDs as bytes, which are hardly ever text."""
    is_uuid = isinstance(value, bytes) and len(value) == 16 and "\ufffd" in value.decode(errors="replace")
    return uuid.UUID(bytes=value) if is_uuid else value


def spelt(value: Any) -> str:
    """A cell of a workbook or of a JSON record, as a CSV file would hold it."""
    if isinstance(value, str):  # JSON can spell half of a character, which Arrow cannot hold.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or value != value:
        return ""
    if isinstance(value, bool | list):
        return json.dumps(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def _as_array(values: Any) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in values], pa.string())
