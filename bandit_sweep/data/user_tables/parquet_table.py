"""A table saved as Parquet: one file, or a folder of parts as Spark, Dask and pandas write it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import parsing, quoted
from bandit_sweep.data.user_tables.cell_text import as_text
from bandit_sweep.data.user_tables.file_settings import parquet_parts
from bandit_sweep.data.user_tables.raw_table import RawTable, is_list_of_numbers, is_number
from bandit_sweep.errors import InputError

_ROWS_OF_LISTS = 2048  # in a batch, as each list may hold thousands of numbers


class ParquetTable(RawTable):
    """Within a folder of parts, subfolders such as `day=3` make a column, unless the parts have it too."""

    def __init__(self, path: Path) -> None:
        parts = parquet_parts(path) if path.is_dir() else [path]
        with _reading(path):
            dataset = partial(ds.dataset, list(map(str, parts)), format="parquet")
            schemas = [fragment.physical_schema for fragment in dataset().get_fragments()]
            names = [{name for name in schema.names if not name.startswith("__index")} for schema in schemas]
            for part, own in zip(parts, names, strict=True):
                if odd := own ^ names[0]:
                    raise InputError(
                        f"{path.name}: only one of {parts[0].name} and {part.name} has the column "
                        f"{quoted(min(odd))}; a folder should hold the parts of one table"
                    )
            keys = _partition_keys(path, parts, names[0])
            schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
            folders = ds.partitioning(keys, flavor="hive") if keys else None
            self._data = dataset(schema=schema, partitioning=folders, partition_base_dir=str(path))
        self.path = path
        super().__init__(path.name, schema.names)

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        names = [self._data.schema.field(column).name for column in columns]
        as_stored = [column in self.in_vectors and is_number(self.stored_type(column)) for column in columns]
        with _reading(self.path), parsing(self.path) as show:
            size = limits.BATCH_CELLS // len(names)
            if any(is_list_of_numbers(self.stored_type(column)) for column in columns):
                size = min(size, _ROWS_OF_LISTS)
            done, rows = 0, self._data.count_rows()
            for batch in self._data.to_batches(names, batch_size=size, batch_readahead=1, use_threads=False):
                if len(batch):
                    pairs = zip(batch.columns, as_stored, strict=True)
                    yield [cells if is_kept else as_text(cells) for cells, is_kept in pairs]
                    done += len(batch)
                    show(done / rows)

    def where(self, row: int) -> str:
        return f"{self.path.name}, row {row + 1}"

    def stored_type(self, column: int) -> pa.DataType:
        kind = self._data.schema.field(column).type
        return kind.value_type if pa.types.is_dictionary(kind) else kind


def _partition_keys(path: Path, parts: list[Path], stored: set[str]) -> pa.Schema:
    """As text, since Arrow would make the number 7 of the key 007."""
    folders = (folder for part in parts for folder in part.relative_to(path).parts[:-1] if "=" in folder)
    names = dict.fromkeys(unquote(folder.partition("=")[0]) for folder in folders)
    return pa.schema([(name, pa.string()) for name in names if name not in stored])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
