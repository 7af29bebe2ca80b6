"""A table saved as Parquet: one file, or a folder of parts as Spark, Dask and pandas write it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import parsing, quoted
from bandit_sweep.data.user_tables.file_settings import parquet_parts
from bandit_sweep.data.user_tables.table_file import TableFile
from bandit_sweep.errors import InputError


class ParquetTable(TableFile):
    """Within a folder of parts, subfolders such as `day=3` make a column."""

    def __init__(self, path: Path) -> None:
        parts = parquet_parts(path) if path.is_dir() else [path]
        with _reading(path):
            options = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
            dataset = partial(ds.dataset, list(map(str, parts)), format="parquet", **options)
            found = dataset()
            schemas = [fragment.physical_schema for fragment in found.get_fragments()]
            names = [{name for name in schema.names if not name.startswith("__index")} for schema in schemas]
            for part, own in zip(parts, names, strict=True):
                if odd := own ^ names[0]:
                    raise InputError(
                        f"{path.name}: only one of {parts[0].name} and {part.name} has the column "
                        f"{quoted(min(odd))}; a folder should hold the parts of one table"
                    )
            schema = pa.unify_schemas([found.schema, *schemas], promote_options="permissive")
            self._data = dataset(schema=schema)
        super().__init__(path, schema.names)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        fields = [self._data.schema.field(column) for column in columns]
        for field in fields:
            if pa.types.is_nested(field.type):
                raise InputError(
                    f"{self.path.name}: column {quoted(field.name)} holds lists or records; give each value "
                    "a column of its own, or leave it out of env.features"
                )
        names, size = [field.name for field in fields], limits.BATCH_CELLS // len(fields)
        with _reading(self.path), parsing(self.path) as show:
            done, rows = 0, self._data.count_rows()
            for batch in self._data.to_batches(names, batch_size=size, batch_readahead=1, use_threads=False):
                if len(batch):
                    yield [cells.cast(pa.string()) for cells in batch.columns]
                    done += len(batch)
                    show(done / rows)

    def lists(self, column: int) -> Iterator[pa.Array]:
        field = self._data.schema.field(column)
        if not pa.types.is_nested(field.type):
            yield from super().lists(column)
            return
        with _reading(self.path):
            for batch in self._data.to_batches([field.name], use_threads=False):
                yield batch.column(0).cast(pa.list_(pa.string()))

    def where(self, row: int) -> str:
        return f"{self.path.name}, row {row + 1}"

    def holds_numbers(self, column: int) -> bool:
        kind = self._data.schema.field(column).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
