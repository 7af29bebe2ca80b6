"""Parses a training table's columns. Decides whether a feature holds numbers or categories, and refuses what
is ambiguous."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.names import NameIndex, category_name, fold, likeness
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import GROUPED, Cells, as_array, distinct, read_cells
from bandit_sweep.features.kind import Column, Kind

# Digits with separators, currency, per cent or brackets. Bands such as 18-24 are not among them.
_LIKE_A_NUMBER = r"^[\p{Sc}(+\-\pZ]*[.,]?\p{Nd}[\p{Nd}.,'\x{2019}\pZ]*([eE][+-]?\d+)?[\p{Sc}%)\-\pZ]*$"
_THOUSANDS = r"^-?(0|[1-9]\d{0,2}(\.\d{3})?)$"
_DATE = r"\d{1,2}[./-] ?\d{1,2}[./-] ?(\d\d|\d{4})\.?|\d{4}[./-]\d{1,2}[./-]\d{1,2}"
_FEW = 20  # so many categories are never taken for identifiers

# An outcome and an arm may not be missing. A feature is a number or a category, as its cells decide.
Role = Literal["outcome", "arm", "category", "feature"]


class WantedColumn(NamedTuple):
    key: str  # the setting that asks for it
    column: int
    role: Role | Kind  # a kind parses its column itself
    most: int = limits.WIDTH  # distinct values, unless they are numbers


def read_columns(
    table: RawTable,
    asked: Sequence[WantedColumn],
    saved: FileSettings,
    scratch: Path,
    raw: Sequence[int] = (),
) -> tuple[list[Column], list[str], Mapping[int, Cells]]:
    """The columns, warnings about them, and the cells of all, with those of the `raw` ones, from one pass.

    To spare memory, every column but the one in hand lies on disk.
    """
    first: dict[int, WantedColumn] = {}
    for one in asked:
        if (other := first.setdefault(one.column, one)) is not one:
            name = quoted(table.names[one.column])
            raise InputError(f"{other.key} and {one.key} both name {name}: a column can play only one part")
    disk = Writer(Path(tempfile.mkdtemp(dir=scratch)))
    cells = read_cells(table, [*first, *raw], saved, disk.scratch / "cells")
    if not len(cells[asked[0].column].array):
        raise InputError(f"{table.title} has a header but no rows")
    parsed, warnings = [], list[str]()
    for one in asked:
        if isinstance(one.role, Kind):
            column = one.role.parse(cells[one.column])._replace(kind=one.role)
        else:
            column = _Inference(cells[one.column], one, table, warnings).column()
        group = f"{column.values.dtype}{column.values.shape}"
        disk.append(group, column.values[None])
        parsed.append((group, column._replace(values=np.empty(0))))
    values = {group: iter(disk.read(group)) for group in disk.layout}
    return [column._replace(values=next(values[group])) for group, column in parsed], warnings, cells


def arms_of(key: str, column: Column) -> list[str]:
    if len(names := list(column.levels or ())) < 2:
        raise InputError(
            f"{key}={column.name}: every row has {quoted(names[0])}, which leaves nothing to choose; name a "
            "column with two or more values"
        )
    return names


def _order(text: str) -> tuple[Any, ...]:
    """Numbers come first, by size. A name such as `30 days` is a word."""
    like = fold(text) if " day" in text else likeness(text)
    return isinstance(like, str), like, text


class _Inference:
    """What one column's distinct texts show it to be."""

    def __init__(self, cells: Cells, wanted: WantedColumn, table: RawTable, warnings: list[str]) -> None:
        self._cells, self._table, self._warnings = cells, table, warnings
        self._key, _, self._role, self._most = wanted
        self._texts, self._which = distinct(cells.text())
        self._trimmed, self._numbers, self._present = cells.read(self._texts, flags=self._role == "outcome")
        self._count = int(self._present.sum())  # of different values
        self._name = quoted(cells.name)
        can_ignore = hasattr(cells.saved, "ignore")
        self._leave_out = f"{self._key} (or name it in env.ignore)" if can_ignore else self._key

    def column(self) -> Column:
        present, stray = self._present, self._present & np.isnan(self._numbers)
        if self._role in ("outcome", "arm") and not present.all():
            place, text = self._first(~present)
            holds = f"holds {quoted(text)}, which env.missing lists" if text.strip() else "is empty"
            raise InputError(f"{place} {holds}, but {self._key} needs a value: fill or remove the row")
        if self._role in ("outcome", "feature") and not stray.any():
            numbers = self._numbers[self._which]
            if self._role == "outcome" and (largest := np.abs(numbers).max()) > limits.REWARD:
                raise InputError(f"column {self._name} holds {largest:g}: the limit is {limits.REWARD:g}")
            self._doubt_numbers(numbers)
            return Column(self._cells.name, numbers)
        if self._role == "outcome" or (self._role == "feature" and self._meant_as_numbers(stray)):
            raise self._not_a_number(*self._first(stray))
        if self._count > self._most:
            raise self._too_many(f"over {self._most:,}")
        levels = sorted(set(self._settle_spellings()), key=_order)
        if self._role == "feature" and len(levels) > max(_FEW, present[self._which].sum() / 2):
            raise self._too_many(f"{self._count:,}")
        if self._role == "feature" and len(levels) > 5 * _FEW:
            self._warnings.append(f"column {self._name} becomes {len(levels):,} categories")
        places = NameIndex(levels).places(self._texts.to_pylist(), self._cells.keeps_spellings)
        return Column(self._cells.name, np.where(present, places, -1).astype(np.int32)[self._which], levels)

    def _first(self, texts: NDArray[np.bool_]) -> tuple[str, str]:
        """The place and the text of the first cell that holds one of these."""
        row = int(texts[self._which].argmax())
        return self._cells.place(row), self._texts[self._which[row]].as_py()

    def _matching(self, pattern: str) -> NDArray[np.bool_]:
        return self._present & as_array(pc.match_substring_regex(self._trimmed, pattern))

    def _doubt_numbers(self, numbers: NDArray[Any]) -> None:
        if self._role == "feature" and len(numbers) > _FEW and (np.diff(numbers) == 1).all():
            self._warnings.append(
                f"column {self._name} only counts the rows, which gives the answer away if the file is "
                f"sorted: leave it out of {self._leave_out}"
            )
        known = self._numbers[self._present]
        if self._cells.typed or self._cells.saved.decimal or (np.abs(known) >= 1000).any():
            return
        suspect = self._table.suits_decimal_commas() or (known >= 100)[known % 1 == 0].any()
        if suspect and self._matching(_THOUSANDS).sum() == self._count and self._matching(r"\.").any():
            place, text = self._first(self._matching(r"\."))
            self._warnings.append(
                f"{place} holds {text.strip()}, read as a decimal (env.decimal=point): if the point groups "
                "thousands, set env.decimal=comma"
            )

    def _meant_as_numbers(self, stray: NDArray[np.bool_]) -> bool:
        """Whether half of its cells, or most of its distinct texts, look like a number."""
        numeric = (self._present & ~stray) | self._matching(_LIKE_A_NUMBER)
        by_cells = 2 * numeric[self._which].sum() >= self._present[self._which].sum()
        return bool(by_cells or 2 * numeric.sum() > self._count)

    def _settle_spellings(self) -> list[str]:
        """The name of each present text's category."""
        names = [category_name(text) for text in self._texts.filter(self._present).to_pylist()]
        if self._role != "arm" or len({name.strip() for name in names}) == len(set(names)):
            names = [name.strip() for name in names]
        if self._cells.saved.spellings == "keep":
            return names
        first: dict[Decimal | str, str] = {}
        merged = [first.setdefault(likeness(name), name) for name in names]
        if self._cells.saved.spellings == "merge":
            return [name.strip() for name in merged]
        if merged != names:
            code = [one == other for one, other in zip(merged, names, strict=True)].index(False)
            place, _ = self._first(self._present.cumsum() > code)
            message = (
                f"{place} has {quoted(names[code])} as well as {quoted(merged[code])}: set "
                "env.spellings=merge if they are one, or env.spellings=keep"
            )
            if self._role == "arm":
                raise InputError(message)
            self._warnings.append(f"{message} (as now)")
        return names

    def _not_a_number(self, place: str, text: str) -> InputError:
        what, advice, otherwise = "is not a number", "Write it as a plain, finite number", ""
        if re.fullmatch(_DATE, text.strip()):
            what, advice = "is a date", "Make numbers of it, such as the month or the weekday"
            otherwise = f", or leave it out of {self._leave_out}"
        elif re.fullmatch(GROUPED, text.strip()):
            advice = "Set env.decimal=comma for numbers like 1.234,5, or env.decimal=point for 1,234.5"
        else:
            otherwise = ", or add it to env.missing"
        if self._could_be_categories():
            otherwise += "; if these are categories, name the column in env.categorical"
        if self._role == "feature":
            advice += otherwise
        return InputError(f"{place} holds {quoted(text)}, which {what}. {advice}")

    def _could_be_categories(self) -> bool:
        """Whether env.categorical would take it, and leave room for the other features."""
        return self._count <= limits.WIDTH / 2

    def _too_many(self, count: str) -> InputError:
        categorical = ", or name it in env.categorical" if self._could_be_categories() else ""
        advice = {
            "arm": f"{self._key} should name the column of arms, of which the limit is {self._most:,}",
            "category": f"the limit on a context is {limits.WIDTH:,} features. Group the rare values, "
            f"name it in env.hashed instead, or take it out of env.categorical and of {self._leave_out}",
            "feature": f"it looks like an identifier, a time or free text. Leave it out of "
            f"{self._leave_out}{categorical}. To learn from identifiers or words, name it in env.hashed",
        }[str(self._role)]
        return InputError(
            f"{self._table.title}: column {self._name} has {count} different values in "
            f"{len(self._which):,} rows: {advice}"
        )
