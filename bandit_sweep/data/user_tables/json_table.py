"""A table saved as JSON: a list of records, or a record on each line."""

import json
import re
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import quoted, read_blocks, read_lines
from bandit_sweep.data.user_tables.cell_text import spelt
from bandit_sweep.data.user_tables.headers import Row
from bandit_sweep.data.user_tables.names import column_key
from bandit_sweep.data.user_tables.row_table import RowTable
from bandit_sweep.errors import InputError

_TWO_RECORDS = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
_SHAPE = 'it should hold a list of records such as {"age": 31, "plan": "pro"}, or a record on each line'


class JsonTable(RowTable):
    """Read by `json`. pandas would round long identifiers, and Arrow refuses a column of mixed types.

    A key that a record lacks is a missing cell. A record within a record gives columns such as `user.age`.
    """

    def __init__(self, path: Path, encoding: str, wanted: Sequence[str]) -> None:
        self._path, self._encoding, self.title = path, encoding, path.name
        self._list = (
            None if (text := self._one_value()) is None else _records_in(self._parsed(text, 1), wanted)
        )
        self.unit = "line" if self._list is None else "record"
        keys: dict[str, Any] = {}
        for _, record in self._records():
            keys |= record
            if len(keys) > limits.WIDTH:
                raise InputError(f"{path.name} has over {limits.WIDTH:,} keys, which is the limit: {_SHAPE}")
        if not keys:
            raise InputError(f"{path.name} is empty: {_SHAPE}")
        # A record that is null in some rows is no column of its own.
        parents = {key.rpartition(".")[0] for key in keys}
        self._keys = [key for key in keys if not (key in parents and keys[key] is None)]
        super().__init__(path.name, list(map(spelt, self._keys)))

    def _body(self) -> Generator[Row, None, None]:
        for place, record in self._records():
            yield place, self._as_texts(map(record.get, self._keys))

    def _one_value(self) -> str | None:
        """The file's text, or None if it has a record on each of several lines."""
        blocks, size = list[str](), 0
        for _, block in read_blocks(self._path, self._encoding, quiet=True):
            if not blocks and _TWO_RECORDS.match(block):
                return None
            blocks.append(block)
            if (size := size + len(block)) > limits.JSON_LIST:
                raise InputError(
                    f"{self.title} is over the limit of {limits.JSON_LIST:,} characters for a list: save a "
                    "record on each line"
                )
        return "".join(blocks) or "[]"

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for place, record in self._on_lines() if self._list is None else enumerate(self._list, 1):
            if not isinstance(record, dict):
                raise InputError(f"{self._at(place)} holds {quoted(json.dumps(record))}: {_SHAPE}")
            yield place, _flattened(record) if dict in map(type, record.values()) else record

    def _on_lines(self) -> Iterator[tuple[int, Any]]:
        for first, lines in read_lines(self._path, self._encoding):
            yield from ((at, self._parsed(line, at)) for at, line in enumerate(lines, first) if line.strip())

    def _parsed(self, text: str, first: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            line, cause = first + error.lineno - 1, error.msg.removesuffix(" at")
        except (ValueError, RecursionError):
            line, cause = first, "a number is too long, or the nesting too deep"
        raise InputError(f"{self.title}, line {line}: not JSON ({cause}); {_SHAPE}")


def _records_in(value: Any, wanted: Sequence[str]) -> list[Any]:
    """Those of a list, of the one list in an object like {"data": [...]}, or of pandas' default form."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if parts and all(isinstance(part, dict) and all(map(str.isdigit, part)) for part in parts):
        return [{name: cells.get(row) for name, cells in value.items()} for row in parts[0]]
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    is_a_record = {*map(column_key, value)} & {*map(column_key, wanted)}
    return lists[0] if len(lists) == 1 and not is_a_record else [value]


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    flat, waiting = {}, [("", record)]
    while waiting:
        prefix, inner = waiting.pop()
        for key, value in inner.items():
            if isinstance(value, dict):
                waiting.append((f"{prefix}{key}.", value))
            else:
                flat[prefix + key] = value
    return flat
