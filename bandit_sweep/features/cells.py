"""What the cells of a column mean: nothing, numbers, names, or lists of names."""

import functools
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.cell_text import as_text
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.names import TRUTHS, UNSEEN, NameIndex, plain_spelling
from bandit_sweep.data.user_tables.raw_table import is_number
from bandit_sweep.errors import InputError
from bandit_sweep.features.numerals import MARKS, as_array, numbers_in

_GROUPED = re.compile(r"[-+\N{MINUS SIGN}]?[0-9]*([.,'\u2019\s][0-9]+)+([eE][+-]?[0-9]+)?")
# A long whole number is written so by a library that holds it as a float, and so by a spreadsheet.
_FLOAT = re.compile(r"-?[0-9]+(\.0+|(\.[0-9]+)?[eE]\+[0-9]+)")
_SHORTENED = re.compile(r"[0-9](\.[0-9]{1,5})?E\+[1-9][0-9]")
_EXCELS_ERRORS = (  # in German, French, Spanish, Portuguese, Italian and Dutch
    *("#nv", "#n/d", "#n/b", "#wert!", "#valeur!", "#¡valor!", "#valor!", "#valore!", "#waarde!"),
    *(
        "#¡div/0!",
        "#deel/0!",
        "#bezug!",
        "#¡ref!",
        "#rif!",
        "#verw!",
        "#zahl!",
        "#nombre!",
        "#¡num!",
        "#getal!",
    ),
)
_BETWEEN = "\x1f"  # joins the members of a list, whose names may hold a |


@dataclass
class Cells:
    """A column as its table gave it. Each method works once for each distinct cell."""

    name: str
    array: pa.Array | pa.ChunkedArray
    saved: FileSettings
    where: Callable[[int], str]  # names a row in a message
    stored: pa.DataType | None = None  # the type that its file had, if the array is text made of that
    decimal: str | None = None  # the table's mark, once it is known

    def __post_init__(self) -> None:
        self.decimal = self.decimal or self.saved.decimal
        self.type = self.stored or self.array.type
        self.typed = _is_typed(self.type)  # It holds numbers, so no setting about text applies.
        self._marks, self._missing_numbers = _missing_marks(tuple(self.saved.missing), self.decimal)

    def place(self, row: int) -> str:
        return f"{self.where(row)}: column {quoted(self.name)}"

    def at(self, rows: slice | NDArray[Any]) -> "Cells":
        """Some of its rows, which a message still names by their place in the file."""
        places = range(len(self.array))[rows] if isinstance(rows, slice) else rows
        array = self.array[rows] if isinstance(rows, slice) else _taken(self.array, rows)
        where = self.where
        return replace(self, array=array, where=lambda row: where(int(places[row])))

    def marked(self, decimal: str) -> "Cells":
        """As read with that decimal mark."""
        return replace(self, decimal=decimal)

    def text(self) -> pa.Array:
        if pa.types.is_nested(self.array.type):
            raise InputError(
                f"{self.place(0)} holds a list or a record; give each value a column of its own, or leave it "
                "out of env.features. Only a list of numbers is a feature as it is: a vector"
            )
        if isinstance(self.array, pa.ChunkedArray):  # it may pass the 2 GB that a plain string array holds
            return self.array.cast(pa.large_string()).combine_chunks()
        return as_text(self.array)

    def read(self, texts: pa.Array, flags: bool = False) -> tuple[pa.Array, NDArray[Any], NDArray[Any]]:
        """The texts trimmed, their numbers (or NaN), and which are not missing. `flags`: yes is 1, no 0."""
        trimmed = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")
        lower = pc.utf8_lower(trimmed)
        numbers = numbers_in(trimmed, None if self.typed else self.decimal)
        present = ~(as_array(pc.is_in(lower, self._marks)) | np.isin(numbers, self._missing_numbers))
        if flags:
            values = pa.array(TRUTHS.values()).take(pc.index_in(lower, pa.array(TRUTHS)))
            numbers = np.where(np.isnan(numbers), as_array(values), numbers)
        numbers[~present] = np.nan
        return trimmed, numbers, present

    def number_in(self, text: str, decimal: str) -> float:
        """What one cell would hold under that decimal mark, or NaN."""
        return float(self.marked(decimal).read(pa.array([text]))[1][0])

    def numbers(self) -> NDArray[np.float64]:
        """NaN where a cell is missing. Refuses any other cell that is no finite number."""
        if _is_exact(self.array.type):
            numbers = as_array(_cast(self.array, pa.float64()))
            stray = np.isinf(numbers)
            for missing in self._missing_numbers:
                numbers = np.where(numbers == missing, np.nan, numbers)
        else:
            texts, which = distinct(self.text())
            trimmed, numbers, present = self.read(texts, flags=True)
            if (present & np.isnan(numbers)).any():  # They may be durations, as pandas writes them.
                plain = numbers_in(pa.array(map(plain_spelling, trimmed.to_pylist()), pa.string()), None)
                is_duration = as_array(pc.match_substring(texts, " day"))
                numbers = np.where(is_duration, plain, numbers)
            numbers, stray = numbers[which], (present & np.isnan(numbers))[which]
        if np.count_nonzero(stray):
            row = int(stray.argmax())
            cell = str(self.array[row].as_py())
            raise InputError(
                f"{self.place(row)} holds {quoted(cell)}, which is not a number. {self.cure(cell)}"
            )
        return numbers

    def cure(self, cell: str, may_be_missing: bool = True) -> str:
        """For a cell that should be a number."""
        if _GROUPED.fullmatch(cell := cell.strip()):
            return "One table has one env.decimal: comma, as in 1.234,5, or point, as in 1,234.5"
        if any(not np.isnan(self.number_in(cell, mark)) for mark in MARKS):
            return "Give all of the column one unit and one env.decimal"
        if not may_be_missing:
            return "Write it as a plain, finite number"
        is_a_mark = len(cell) <= 20 and cell.isprintable()
        key = f"add it to env.missing, as in {self.missing_key(cell)}" if is_a_mark else "empty the cell"
        return f"Write it as a plain, finite number; or if it marks a missing one, {key}"

    def missing_key(self, mark: str) -> str:
        """The key that adds a `mark` to those of a missing cell, as a shell and Hydra take it."""
        return shlex.quote(f"env.missing=[{','.join(map(_for_hydra, [mark, *self.saved.missing]))}]")

    def texts(self) -> tuple[NDArray[np.int64], list[str]]:
        """Each cell's index into the distinct texts, or -1 where it is missing; and those texts, trimmed."""
        texts, which = distinct(pc.utf8_trim_whitespace(self.text()))
        present = self.present(texts)
        return np.where(present, present.cumsum() - 1, -1)[which], texts.filter(present).to_pylist()

    def places(self, index: NameIndex) -> NDArray[np.int64]:
        """Each cell's place among some names: -1 if it is missing, and otherwise `UNSEEN` if it has none."""
        texts, which = distinct(self.text())
        spelt = texts.to_pylist()
        self.refuse_rounded([text for text in self.rounded(spelt) if index.exactly(text) is None])
        places = np.array(index.places(spelt, self.keeps_spellings), np.int64)
        if UNSEEN in places:
            places[~self.present(texts)] = -1
        return places[which]

    def rounded(self, texts: Sequence[str]) -> list[str]:
        """Those of its distinct texts that are whole numbers too long for the float that held them."""
        if self.type == pa.float32():
            return [text for text in texts if text and abs(float(text)) >= 2**24]
        floats = filter(_FLOAT.fullmatch, texts)
        return [text for text in floats if abs(float(text)) >= 2**53 or _SHORTENED.fullmatch(text)]

    def refuse_rounded(self, texts: Sequence[str]) -> None:
        if texts:
            row = pc.index(pc.utf8_trim_whitespace(self.text()), texts[0]).as_py()
            raise InputError(
                f"{self.place(row)} holds {quoted(texts[0])}, a float that has lost the last digits of its "
                "identifier: keep the column as text, or as whole numbers such as pandas' Int64"
            )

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

    def present(self, texts: pa.Array) -> NDArray[np.bool_]:
        """Which are not missing. Numbers are parsed only if a number can mark a missing cell."""
        if self._missing_numbers:
            return self.read(texts)[2]
        return ~as_array(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), self._marks))


def _taken(cells: pa.Array | pa.ChunkedArray, rows: NDArray[Any]) -> pa.Array | pa.ChunkedArray:
    """Arrow's `take` first joins the chunks, which a column of vectors may be too large for."""
    if not isinstance(cells, pa.ChunkedArray) or (np.diff(rows) <= 0).any():
        return cells.take(rows)
    is_kept = np.zeros(len(cells), bool)
    is_kept[rows] = True
    return cells.filter(is_kept)


def _for_hydra(mark: str) -> str:
    if re.fullmatch(r"[A-Za-z?*/.+-]+", mark):
        return mark
    return '"{}"'.format(re.sub(r'(\\*)("|$)', lambda end: 2 * end[1] + (end[2] and '\\"'), mark))


def distinct(cells: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """The distinct texts in the order of their first appearance, and each cell's index. Null is empty."""
    cells = cells.fill_null("") if cells.null_count else cells
    if len(cells) == 1:
        return cells, np.zeros(1, np.int32)
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


@functools.cache
def _is_typed(kind: pa.DataType) -> bool:
    return is_number(kind) or pa.types.is_duration(kind) or kind in (pa.bool_(), pa.null())


@functools.cache
def _is_exact(kind: pa.DataType) -> bool:
    """Whether a cast gives the very numbers that training read from the cells' text."""
    return pa.types.is_integer(kind) or kind in (pa.float64(), pa.bool_(), pa.null())


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Even a cast that changes nothing takes long beside a single row's choice."""
    return cells if cells.type == kind else cells.cast(kind, safe=False)


@functools.cache  # making them takes longer than choosing for a row
def _missing_marks(missing: tuple[str, ...], decimal: str | None) -> tuple[pa.Array, list[float]]:
    """The texts, and the numbers, that stand for a missing cell."""
    always = ["", r"\n"]  # Databases write \N.
    missing += _EXCELS_ERRORS if "#value!" in missing else ()
    marks = pa.array([*always, *(text.strip().lower().replace("\N{MINUS SIGN}", "-") for text in missing)])
    # Hydra writes -99.5 with a point, whatever the file does.
    plain, as_in_file = numbers_in(marks, None), numbers_in(marks, decimal)
    numbers = np.where(np.isnan(plain), as_in_file, plain)
    return marks, numbers[~np.isnan(numbers)].tolist()
