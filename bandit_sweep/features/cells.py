"""What the cells of a column mean: nothing, numbers, names, or lists of names."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import NUMBER, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.names import UNSEEN, NameIndex
from bandit_sweep.data.user_tables.raw_table import RawTable, is_number
from bandit_sweep.errors import InputError

GROUPED = r"[-+\N{MINUS SIGN}]?[0-9]*([.,'\u2019\s][0-9]+)+([eE][+-]?[0-9]+)?"
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_BETWEEN = "\x1f"  # joins the members of a list, whose names may hold a |


@dataclass
class Cells:
    """A column as its table gave it. Each method works once for each distinct cell."""

    name: str
    array: pa.Array | pa.ChunkedArray
    saved: FileSettings
    where: Callable[[int], str]  # names a row in a message
    typed: bool = False  # its text stands for stored numbers, so no setting about text applies

    def __post_init__(self) -> None:
        self.typed = self.typed or is_number(self.array.type) or self.array.type in (pa.bool_(), pa.null())
        self._marks, self._missing_numbers = _missing_marks(tuple(self.saved.missing), self.saved.decimal)

    def place(self, row: int) -> str:
        return f"{self.where(row)}: column {quoted(self.name)}"

    def text(self) -> pa.Array:
        if pa.types.is_nested(self.array.type):
            raise InputError(
                f"{self.place(0)} holds a list or a record; give each value a column of its own, or leave it "
                "out of env.features"
            )
        if isinstance(self.array, pa.ChunkedArray):  # it may pass the 2 GB that a plain string array holds
            return self.array.cast(pa.large_string()).combine_chunks()
        return _cast(self.array, pa.string())

    def read(self, texts: pa.Array, flags: bool = False) -> tuple[pa.Array, NDArray[Any], NDArray[Any]]:
        """The texts trimmed, their numbers (or NaN), and which are not missing. `flags`: yes is 1, no 0."""
        trimmed = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")
        lower = pc.utf8_lower(trimmed)
        numbers = _numbers(trimmed, None if self.typed else self.saved.decimal)
        present = ~(as_array(pc.is_in(lower, self._marks)) | np.isin(numbers, self._missing_numbers))
        if flags:
            values = pa.array(_FLAGS.values()).take(pc.index_in(lower, pa.array(_FLAGS)))
            numbers = np.where(np.isnan(numbers), as_array(values), numbers)
        numbers[~present] = np.nan
        return trimmed, numbers, present

    def numbers(self) -> NDArray[np.float64]:
        """NaN where a cell is missing. Refuses any other cell that is no finite number."""
        if self.typed:
            numbers = as_array(_cast(self.array, pa.float64()))
            stray = np.isinf(numbers)
            for missing in self._missing_numbers:
                numbers = np.where(numbers == missing, np.nan, numbers)
        else:
            texts, which = distinct(self.text())
            _, numbers, present = self.read(texts, flags=True)
            numbers, stray = numbers[which], (present & np.isnan(numbers))[which]
        if np.count_nonzero(stray):
            row = int(stray.argmax())
            cell, advice = str(self.array[row].as_py()), "It should be a plain, finite number, or missing"
            if re.fullmatch(GROUPED, cell.strip()):
                advice += "; `choose` reads 1.234,5 with env.decimal=comma and 1,234.5 with env.decimal=point"
            raise InputError(f"{self.place(row)} holds {quoted(cell)}. {advice}")
        return numbers

    def texts(self) -> tuple[NDArray[np.int64], list[str]]:
        """Each cell's index into the distinct texts, or -1 where it is missing; and those texts, trimmed."""
        texts, which = distinct(pc.utf8_trim_whitespace(self.text()))
        present = self._present(texts)
        return np.where(present, present.cumsum() - 1, -1)[which], texts.filter(present).to_pylist()

    def places(self, index: NameIndex) -> NDArray[np.int64]:
        """Each cell's place among some names: -1 if it is missing, and otherwise `UNSEEN` if it has none."""
        texts, which = distinct(self.text())
        places = np.array(index.places(texts.to_pylist(), self.keeps_spellings), np.int64)
        if UNSEEN in places:
            places[~self._present(texts)] = -1
        return places[which]

    def lists(self) -> tuple[pa.Array, NDArray[Any]]:
        """The distinct lists of texts, and each cell's index into them. A text is split at `|`."""
        if pa.types.is_nested(self.array.type) and hasattr(self.array.type, "value_type"):
            members = (
                replace(self, array=pc.list_flatten(self.array)).text().cast(pa.large_string()).fill_null("")
            )
            ends = np.append(0, as_array(pc.list_value_length(self.array).fill_null(0)).cumsum())
            lists, between = pa.LargeListArray.from_arrays(ends, members), _BETWEEN
            texts, which = distinct(pc.binary_join(lists, pa.scalar(between, pa.large_string())))
        else:
            (texts, which), between = distinct(self.text()), "|"
        return pc.split_pattern(texts, between), which

    @property
    def keeps_spellings(self) -> bool:
        return self.saved.spellings == "keep" and not self.typed

    def _present(self, texts: pa.Array) -> NDArray[np.bool_]:
        """Which are not missing. Numbers are parsed only if a number can mark a missing cell."""
        if self._missing_numbers:
            return self.read(texts)[2]
        return ~as_array(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), self._marks))


def read_cells(
    table: RawTable, columns: Sequence[int], saved: FileSettings, spill: Path | None = None
) -> dict[int, Cells]:
    """Whole columns, by their place, from one pass. With `spill`, they are mapped from that file."""
    columns = list(dict.fromkeys(columns))
    batches: Any = table.batches(columns)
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
        column: Cells(table.names[column], array, saved, table.where, table.holds_numbers(column))
        for column, array in zip(columns, arrays, strict=True)
    }


def distinct(cells: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """The distinct texts in the order of their first appearance, and each cell's index. Null is empty."""
    cells = cells.fill_null("") if cells.null_count else cells
    if len(cells) == 1:
        return cells, np.zeros(1, np.int32)
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Even a cast that changes nothing takes long beside a single row's choice."""
    return cells if cells.type == kind else cells.cast(kind, safe=False)


@functools.cache  # making them takes longer than choosing for a row
def _missing_marks(missing: tuple[str, ...], decimal: str | None) -> tuple[pa.Array, list[float]]:
    """The texts, and the numbers, that stand for a missing cell."""
    marks = pa.array(["", *(text.strip().lower().replace("\N{MINUS SIGN}", "-") for text in missing)])
    # Hydra writes -99.5 with a point, whatever the file does.
    plain, as_in_file = _numbers(marks, None), _numbers(marks, decimal)
    numbers = np.where(np.isnan(plain), as_in_file, plain)
    return marks, numbers[~np.isnan(numbers)].tolist()


def _numbers(texts: pa.Array, decimal: str | None) -> NDArray[np.float64]:
    """NaN for a text that is no finite number. Thousands may be grouped once the `decimal` mark is named."""
    if decimal:
        mark, other = (",", ".") if decimal == "comma" else (".", ",")
        group = rf"[{other}'\x{{2019}}\pZ]"
        grouped = pc.match_substring_regex(texts, rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$")
        texts = pc.if_else(grouped, pc.replace_substring_regex(texts, group, ""), texts)
        texts = pc.replace_substring(pc.replace_substring(texts, other, "?"), mark, ".")
    numbers = as_array(
        pc.if_else(pc.match_substring_regex(texts, f"^{NUMBER}$"), texts, None).cast("float64")
    )
    return np.where(np.isinf(numbers), np.nan, numbers)


def as_array(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))
