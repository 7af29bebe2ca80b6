"""Decides whether a column of text cells holds numbers or categories, and refuses what is ambiguous."""

import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data import limits
from bandit_sweep.data.disk_columns import DiskColumns
from bandit_sweep.data.encode import Column
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.cells import GROUPED, CellReader, as_array, category_name
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.table_file import TableFile, likeness
from bandit_sweep.errors import InputError

# Digits with separators, currency, per cent or brackets. Bands such as 18-24 are not among them.
_LIKE_A_NUMBER = r"^[\p{Sc}(+\-\pZ]*[.,]?\p{Nd}[\p{Nd}.,'\x{2019}\pZ]*([eE][+-]?\d+)?[\p{Sc}%)\-\pZ]*$"
_THOUSANDS = r"^-?(0|[1-9]\d{0,2}(\.\d{3})?)$"
_DATE = r"\d{1,2}[./-] ?\d{1,2}[./-] ?(\d\d|\d{4})\.?|\d{4}[./-]\d{1,2}[./-]\d{1,2}"
_FEW = 20  # so many categories are never taken for identifiers

# An outcome and an arm may not be missing. A feature is a number or a category, as its cells decide.
Role = Literal["outcome", "arm", "category", "feature", "hashed"]


class WantedColumn(NamedTuple):
    key: str  # the setting that asks for it
    column: int
    role: Role
    most: int  # distinct values, unless they are numbers; or the features that it is hashed into


def wanted(table: TableFile, key: str, name: str, role: Role, most: int = limits.WIDTH) -> WantedColumn:
    return WantedColumn(key, table.find(key, name), role, most)


def read_columns(
    table: TableFile, asked: Sequence[WantedColumn], saved: FileSettings, scratch: Path
) -> tuple[list[Column], list[str]]:
    """The columns, and warnings about them. One pass keeps each cell both as a number and as a code."""
    first: dict[int, WantedColumn] = {}
    for one in asked:
        if (other := first.setdefault(one.column, one)) is not one:
            name = quoted(table.names[one.column])
            raise InputError(f"{other.key} and {one.key} both name {name}: a column can play only one part")
    readers = [_ColumnReader(table, one, saved) for one in asked]
    numbers, codes = DiskColumns(scratch, np.float64), DiskColumns(scratch, np.int32)
    for batch in table.batches(list(first)):
        as_numbers, as_codes = zip(*map(_ColumnReader.take, readers, batch), strict=True)
        numbers.append(np.stack(as_numbers))
        codes.append(np.stack(as_codes))
    if not readers[0].rows:
        raise InputError(f"{table.path.name} has a header but no rows")
    columns = list(map(_ColumnReader.column, readers, numbers.columns(), codes.columns()))
    return columns, [warning for reader in readers for warning in reader.warnings]


def _order(text: str) -> tuple[Any, ...]:
    like = likeness(text)
    return isinstance(like, str), like, text


class _ColumnReader:
    """What has been seen of one column."""

    def __init__(self, table: TableFile, wanted: WantedColumn, saved: FileSettings) -> None:
        self._table, self._saved = table, saved
        self._key, self._role, self._most = wanted.key, wanted.role, wanted.most
        self._name = table.names[wanted.column]
        typed = table.holds_numbers(wanted.column)
        self._cells = CellReader(saved, typed)
        self._codes: dict[str, int] | None = None if self._role == "outcome" else {}  # None: too many
        self._numeric_texts: set[str] = set()  # those among `_codes` that look like numbers
        self._present = self._numeric = 0  # cells that are not missing, and that look like numbers
        self._stray: tuple[int, str] | None = None  # the first cell that is neither a number nor missing
        self._may_be_thousands = not (typed or saved.decimal)  # every cell so far is like 987 or 1.234
        self._pointed: int | None = None  # the first row that is like 1.234
        self.rows = 0
        self.warnings: list[str] = []

    def take(self, cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """The next cells as numbers (NaN if they are none) and as codes (-1 if missing)."""
        encoded = cells.fill_null("").dictionary_encode()
        texts, which = encoded.dictionary, encoded.indices.to_numpy()  # the work is done once a distinct text
        trimmed, numbers, present = self._cells.read(texts, flags=self._role == "outcome")
        stray = present & np.isnan(numbers)
        numeric = present & ~stray
        if stray.any():
            numeric |= stray & as_array(pc.match_substring_regex(trimmed, _LIKE_A_NUMBER))
            row = int(stray[which].argmax())
            self._stray = self._stray or (self.rows + row, texts[which[row]].as_py())
        if self._may_be_thousands:
            self._may_be_thousands = as_array(pc.match_substring_regex(trimmed, _THOUSANDS))[present].all()
            pointed = (present & as_array(pc.match_substring(trimmed, ".")))[which]
            if self._pointed is None and pointed.any():
                self._pointed = self.rows + int(pointed.argmax())
        if self._role in ("outcome", "arm") and not present.all():
            row = int(present[which].argmin())
            raise self._absent(self.rows + row, texts[which[row]].as_py())
        self._present += int(present[which].sum())
        self._numeric += int(numeric[which].sum())
        self.rows += len(which)
        return numbers[which], self._code(texts, present, numeric)[which]

    def column(self, numbers: NDArray[Any], codes: NDArray[Any]) -> Column:
        if self._is_numbers():
            self._doubt_numbers(numbers)
            return Column(self._name, numbers)
        if self._meant_as_numbers():
            raise self._not_a_number()
        assert self._codes is not None
        if self._role == "hashed":
            return Column(self._name, codes, list(self._codes), self._most)
        if len(self._codes) > self._most:
            raise self._too_many()
        names = self._settle_spellings(list(self._codes), codes)
        levels = sorted(set(names), key=_order)
        if self._role == "feature" and len(levels) > max(_FEW, self._present / 2):
            raise self._too_many()
        if self._role == "feature" and len(levels) > 5 * _FEW:
            self.warnings.append(f"column {quoted(self._name)} becomes {len(levels):,} categories")
        code_of = {name: code for code, name in enumerate(levels)}
        return Column(self._name, np.array([*map(code_of.get, names), -1], np.int32)[codes], levels)

    def _code(self, texts: pa.Array, present: NDArray[Any], numeric: NDArray[Any]) -> NDArray[np.int32]:
        """Gives each new text a code, until there are too many."""
        # Text is counted on past a feature's limit, to learn whether env.categorical would take it.
        most = limits.WIDTH if self._role == "feature" and not self._is_numbers() else self._most
        most = sys.maxsize if self._role == "hashed" else most
        codes, known = np.full(len(texts), -1, np.int32), self._codes
        if known is not None and present.sum() <= most:
            codes[present] = [
                known.setdefault(text, len(known)) for text in texts.filter(present).to_pylist()
            ]
            if self._role == "feature":
                self._numeric_texts.update(texts.filter(numeric).to_pylist())
        if known is None or max(present.sum(), len(known)) > most:
            self._codes = None
            if not self._is_numbers():  # and no later row could make it so
                raise self._not_a_number() if self._meant_as_numbers() else self._too_many()
        return codes

    def _doubt_numbers(self, numbers: NDArray[Any]) -> None:
        if self._role == "feature" and len(numbers) > _FEW and (np.diff(numbers) == 1).all():
            self.warnings.append(
                f"column {quoted(self._name)} only counts the rows, which gives the answer away if the file "
                f"is sorted: leave it out of {self._features_key()}"
            )
        row = self._pointed if self._may_be_thousands else None
        if row is not None and (
            self._table.suits_decimal_commas() or (numbers >= 100)[numbers % 1 == 0].any()
        ):
            self.warnings.append(
                f"{self._cell(row)} holds {numbers[row]:.3f}, read as a decimal (env.decimal=point): if the "
                "point groups thousands, set env.decimal=comma"
            )

    def _is_numbers(self) -> bool:
        return self._role in ("outcome", "feature") and self._stray is None

    def _meant_as_numbers(self) -> bool:
        """Whether it was meant as numbers: half of its cells, or most distinct texts, look like one."""
        by_texts = self._codes is not None and 2 * len(self._numeric_texts) > len(self._codes)
        mostly = by_texts or 2 * self._numeric >= self._present
        return self._role == "outcome" or (self._role == "feature" and mostly)

    def _settle_spellings(self, texts: list[str], codes: NDArray[Any]) -> list[str]:
        """The name of each text's category."""
        names = [category_name(text) for text in texts]
        if self._role != "arm" or len({name.strip() for name in names}) == len(set(names)):
            names = [name.strip() for name in names]
        if self._saved.spellings == "keep":
            return names
        first: dict[Decimal | str, str] = {}
        merged = [first.setdefault(likeness(name), name) for name in names]
        if self._saved.spellings == "merge":
            return [name.strip() for name in merged]
        if merged != names:
            code = [one == other for one, other in zip(merged, names, strict=True)].index(False)
            message = (
                f"{self._cell(int((codes == code).argmax()))} has {quoted(names[code])} as well as "
                f"{quoted(merged[code])}: set env.spellings=merge if they are one, or env.spellings=keep"
            )
            if self._role == "arm":
                raise InputError(message)
            self.warnings.append(f"{message} (as now)")
        return names

    def _cell(self, row: int) -> str:
        return f"{self._table.where(row)}: column {quoted(self._name)}"

    def _absent(self, row: int, text: str) -> InputError:
        holds = f"holds {quoted(text)}, which env.missing lists" if text.strip() else "is empty"
        return InputError(f"{self._cell(row)} {holds}, but {self._key} needs a value: fill or remove the row")

    def _not_a_number(self) -> InputError:
        assert self._stray is not None
        row, text = self._stray
        what = "is not a number"
        if re.fullmatch(_DATE, text.strip()):
            what, advice = "is a date", "Make numbers of it, such as the month or the weekday"
            advice += f", or leave it out of {self._features_key()}" * (self._role == "feature")
        elif re.fullmatch(GROUPED, text.strip()):
            advice = "Set env.decimal=comma for numbers like 1.234,5, or env.decimal=point for 1,234.5"
        else:
            advice = "Write it as a plain, finite number"
            advice += ", or add it to env.missing" * (self._role == "feature")
        if self._role == "feature":
            advice += (
                "; if these are categories, name the column in env.categorical" * self._could_be_categories()
            )
        return InputError(f"{self._cell(row)} holds {quoted(text)}, which {what}. {advice}")

    def _features_key(self) -> str:
        return self._key + " (or name it in env.ignore)" * hasattr(self._saved, "ignore")

    def _could_be_categories(self) -> bool:
        """Whether env.categorical would take it, and leave room for the other features."""
        return self._codes is not None and len(self._codes) <= limits.WIDTH / 2

    def _too_many(self) -> InputError:
        within = self._codes is not None and len(self._codes) <= self._most
        count = f"{len(self._codes or ()):,}" if within else f"over {self._most:,}"
        advice = {
            "arm": f"{self._key} should name the column of arms, of which the limit is {self._most:,}",
            "category": f"the limit on a context is {limits.WIDTH:,} features. Group the rare values, "
            f"name it in env.hashed instead, or take it out of env.categorical and of {self._features_key()}",
            "feature": f"it looks like an identifier, a time or free text. Leave it out of "
            f"{self._features_key()}{', or name it in env.categorical' * self._could_be_categories()}. "
            "To learn from identifiers or words, name it in env.hashed",
        }[self._role]
        return InputError(
            f"{self._table.path.name}: column {quoted(self._name)} has {count} different values in "
            f"{self.rows:,} rows: {advice}"
        )
