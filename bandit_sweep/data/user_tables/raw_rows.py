"""New rows, read as the table that an encoding was fitted to was: with its columns' types and categories."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.encode import UNSEEN, Column, ColumnEncoding
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.cells import GROUPED, CellReader, category_name
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.table_file import TableFile, likeness
from bandit_sweep.errors import InputError

Cells = NDArray[Any]  # one column: numbers, or objects of any kind
_NUMBERS = (Real, Decimal, np.bool_)


class RowError(InputError):
    """Whoever knows where the rows came from can name the place better."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row, self.fault = row, fault

    def __str__(self) -> str:
        return f"row {self.row} (counting from 0): {self.fault}"


class Names:
    """Finds a value among some names, however a library has typed or spelt it."""

    def __init__(self, names: Sequence[str], saved: FileSettings) -> None:
        self._names, self._keep = names, saved.spellings == "keep"
        self._exact = {name: code for code, name in enumerate(names)}

    def code(self, value: Any) -> int:
        """Its place, or `UNSEEN`."""
        text = _as_text(value)
        if (code := self._exact.get(text)) is not None:
            return code
        text = category_name(text).strip()
        if (code := self._exact.get(text)) is not None:
            return code
        return UNSEEN if self._keep and isinstance(value, str) else self._alike.get(likeness(text), UNSEEN)

    @cached_property
    def _alike(self) -> dict[Any, int]:
        alike: dict[Any, int] = {}
        for code, name in enumerate(self._names):
            like = likeness(name)
            alike[like] = UNSEEN if like in alike else code  # it could be either
        return alike


class RawReader:
    def __init__(self, saved: FileSettings) -> None:
        self._saved, self._cells = saved, CellReader(saved, typed=False)
        self._missing_numbers = [number for number in self._cells.missing_numbers if not math.isnan(number)]
        self._levels: dict[str, Names] = {}

    def column(self, fitted: ColumnEncoding, cells: Cells) -> Column:
        name = fitted.name
        if fitted.hashed:
            values, which = _distinct(name, cells)
            codes = np.where(self._are_missing(values), -1, np.arange(len(values)))
            return Column(name, codes[which], [_as_text(value) for value in values], fitted.hashed)
        if fitted.levels is None:
            return Column(name, self.numbers(name, cells))
        if name not in self._levels:
            self._levels[name] = Names(fitted.levels, self._saved)
        return Column(name, self.codes(name, cells, self._levels[name]), fitted.levels)

    def codes(self, name: str, cells: Cells, names: Names) -> NDArray[np.int64]:
        """Each cell's place among `names`: -1 if it is missing, and otherwise `UNSEEN` if it has none."""
        values, which = _distinct(name, cells)
        codes = [-1 if value is None else names.code(value) for value in values]
        if unseen := [at for at, code in enumerate(codes) if code == UNSEEN]:
            for at, missing in zip(unseen, self._are_missing([values[at] for at in unseen]), strict=True):
                codes[at] = -1 if missing else UNSEEN
        return np.array(codes, np.int64)[which]

    def numbers(self, name: str, cells: Cells) -> NDArray[np.float64]:
        """NaN where a cell is missing."""
        if cells.dtype == object and not set(map(type, cells.tolist())) <= {int, float, bool}:
            values, which = _distinct(name, cells)
            parsed, stray = self._parsed(values)
            if stray.any():
                row = int(stray[which].argmax())
                raise _not_a_number(row, name, cells[row])
            return parsed[which]
        numbers = cells.astype(np.float64)
        if np.count_nonzero(infinite := np.isinf(numbers)):
            raise _not_a_number(int(infinite.argmax()), name, numbers[infinite][0])
        for missing in self._missing_numbers:
            numbers[numbers == missing] = np.nan
        return numbers

    def _parsed(self, values: list[Any]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The number of each, and which are neither a number nor missing."""
        numbers, present = np.full(len(values), np.nan), np.zeros(len(values), bool)
        if texts := [at for at, value in enumerate(values) if isinstance(value, str)]:
            cells = pa.array([values[at] for at in texts], pa.string())
            _, numbers[texts], present[texts] = self._cells.read(cells, flags=True)
        for at, value in enumerate(values):
            if value is not None and not isinstance(value, str):
                number = float(value) if isinstance(value, _NUMBERS) else math.nan
                present[at] = number not in self._missing_numbers
                numbers[at] = number if present[at] and math.isfinite(number) else math.nan
        return numbers, present & np.isnan(numbers)

    def _are_missing(self, values: list[Any]) -> NDArray[np.bool_]:
        """Plain words are spared the parser, which takes long for a single row."""
        plain = [not self._missing_numbers and self._cells.is_plainly_present(value) for value in values]
        missing, doubtful = np.zeros(len(values), bool), np.flatnonzero(np.logical_not(plain))
        numbers, stray = self._parsed([values[at] for at in doubtful.tolist()])
        missing[doubtful] = np.isnan(numbers) & ~stray
        return missing


def whole_columns(
    table: TableFile, places: Mapping[str, int], numeric: Container[str]
) -> dict[str, pa.Array]:
    """As text, but for those of the `numeric` that the file stores as numbers."""
    batches, columns = list(table.batches(list(places.values()))), {}
    for at, (name, place) in enumerate(places.items()):
        cells = pa.chunked_array([batch[at] for batch in batches], pa.string())
        if table.holds_numbers(place):  # to which no setting about text applies
            cells = pc.if_else(pc.equal(cells, "nan"), None, cells)
            cells = cells.cast(pa.float64()) if name in numeric else cells
        columns[name] = cells
    return columns


def _distinct(name: str, cells: Cells) -> tuple[list[Any], NDArray[np.int64]]:
    """The distinct values, with None for all that pandas calls missing, and each cell's place among them."""
    try:
        which, values = pd.factorize(cells)
    except TypeError:
        row = [pd.api.types.is_hashable(cell) for cell in cells].index(False)
        raise RowError(
            row, f"column {quoted(name)} holds a {type(cells[row]).__name__}, not one value"
        ) from None
    return [*values.tolist(), None], which  # pandas gives what is missing the place -1


def _as_text(value: Any) -> str:
    """pandas makes floats of whole numbers, in a column with gaps."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _not_a_number(row: int, name: str, cell: Any) -> RowError:
    advice = "It should be a plain, finite number, or missing"
    if re.fullmatch(GROUPED, str(cell).strip()):
        advice += "; `choose` reads 1.234,5 with env.decimal=comma, and 1,234.5 with env.decimal=point"
    return RowError(row, f"column {quoted(name)} holds {quoted(str(cell))}. {advice}")
