"""Reads whole columns of a table."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.totals import rows_of_data


def read_cells(
    table: RawTable, columns: Sequence[int], saved: FileSettings, spill: Path | None = None
) -> dict[int, Cells]:
    """By their place, less any rows of totals. With `spill`, they are mapped from that file."""
    columns = list(dict.fromkeys(columns))
    cells = cells_of(table, columns, saved, table.batches(columns), spill)
    for column in table.faults.keys() & cells:
        raise InputError(table.faults[column])
    if not table.may_hold_totals:
        return cells

    @functools.cache
    def every_column() -> dict[int, Cells]:
        others = [at for at, name in enumerate(table.names) if name and at not in cells]
        file = spill and spill.with_suffix(".others")
        return cells | (cells_of(table, others, saved, table.batches(others), file) if others else {})

    rows = rows_of_data(table, cells, every_column)
    return {column: one.at(rows) for column, one in cells.items()}


def cells_of(
    table: RawTable,
    columns: Sequence[int],
    saved: FileSettings,
    batches: Iterable[list[pa.Array]],
    spill: Path | None = None,
) -> dict[int, Cells]:
    if spill:
        with spill.open("wb") as file:
            for batch in batches:
                record = pa.record_batch(batch, list(map(str, columns)))
                file.writelines([b"" if file.tell() else record.schema.serialize(), record.serialize()])
        records = pa.ipc.open_stream(pa.memory_map(str(spill))) if spill.stat().st_size else ()
        batches = [record.columns for record in records]
    pieces = list(zip(*batches, strict=True)) or [(pa.nulls(0),)] * len(columns)
    arrays = [own[0] if len(own) == 1 else pa.chunked_array(own) for own in pieces]
    return {
        column: Cells(table.names[column], array, saved, table.where, table.stored_type(column))
        for column, array in zip(columns, arrays, strict=True)
    }
