"""The file `env.users`, as a policy carries it."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bandit_sweep.data.encode import Encoding
from bandit_sweep.data.row_format import UsersTable
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_rows import RawReader, whole_columns


def users_table(path: Path, key: str, encoding: Encoding, saved: FileSettings) -> dict[str, Any]:
    """Every user that it names, also those that the log never met, with the columns that are encoded."""
    table = open_table(path, saved)
    key_place = table.find("env.unit", key)
    places = {one.name: table.column("env.features", one.name) for one in encoding.columns}
    joined = {name: place for name, place in places.items() if place is not None and place != key_place}
    numeric = {one.name for one in encoding.columns if one.is_numeric and one.name in joined}
    columns = pa.table(whole_columns(table, joined | {key: key_place}, numeric))
    columns = columns.filter(pc.not_equal(pc.utf8_trim_whitespace(columns[key]), ""))
    reader = RawReader(saved)
    cells = {
        name: reader.numbers(name, columns[name].to_numpy()) if name in numeric else columns[name].to_pylist()
        for name in joined
    }
    return UsersTable(key, [name.strip() for name in columns[key].to_pylist()], cells)._asdict()
