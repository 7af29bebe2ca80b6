"""Parses a training table's columns. Decides whether a feature holds numbers or categories, and refuses what
is ambiguous."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.core.messages import count
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.names import category_name, fold, likeness
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells, distinct
from bandit_sweep.features.decimal_marks import decimal_mark
from bandit_sweep.features.kind import Column, Kind
from bandit_sweep.features.numerals import as_array
from bandit_sweep.features.reading import read_cells
from bandit_sweep.features.spellings import commonest_spellings, is_a_slip
from bandit_sweep.features.text import Text
from bandit_sweep.features.vector_cells import holds_vectors
from bandit_sweep.features.vectors import Vector, next_name

# Digits with separators, currency, per cent or brackets. Bands such as 18-24 are not among them.
_LIKE_A_NUMBER = r"^[\p{Sc}(+\-\pZ]*[.,]?\p{Nd}[\p{Nd}.,'\x{2019}\pZ]*([eE][+-]?\d+)?[\p{Sc}%)\-\pZ]*$"
_DATE = r"\d{1,2}[./-] ?\d{1,2}[./-] ?(\d\d|\d{4})\.?|\d{4}[./-]\d{1,2}[./-]\d{1,2}"
_FEW = 20  # so many categories are never taken for identifiers

# An outcome and an arm may not be missing. A reward and a cost are outcomes that may. A row without its
# label, or without any reward, is left out. A feature is a number or a category, as its cells decide.
Role = Literal["outcome", "reward", "cost", "arm", "label", "category", "feature"]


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
    components: int | None = None,
) -> tuple[list[Column], list[str], Mapping[int, Cells]]:
    """The columns, warnings about them, and the cells of all, with those of the `raw` ones, from one pass.

    To spare memory, every column but the one in hand lies on disk. The columns of one vector become one,
    and a feature that proves to hold vectors is cut to so many `components`.
    """
    first: dict[int, WantedColumn] = {}
    for one in asked:
        if (other := first.setdefault(one.column, one)) is not one:
            name = quoted(table.names[one.column])
            raise InputError(f"{other.key} and {one.key} both name {name}: a column can play only one part")
    disk = Writer(Path(tempfile.mkdtemp(dir=scratch)))
    table.in_vectors = {one.column for one in asked if isinstance(one.role, Vector) and one.role.members}
    cells = read_cells(table, [*first, *raw], saved, disk.scratch / "cells")
    if not len(cells[asked[0].column].array):
        raise InputError(f"{table.title} has a header but no rows")
    asked = [_with_lists_found(one, cells[one.column], components) for one in asked]
    members = _members_of_vectors(asked, table.names)
    numbers = ("outcome", "reward", "cost", "feature")
    numeric = [one.column for one in asked if one.role in numbers or id(one.role) in members]
    mark = saved.decimal or decimal_mark(table, [cells[column] for column in numeric])
    cells = {column: one.marked(mark) for column, one in cells.items()}
    labelled = kept_rows(table, asked, cells)
    parsed, warnings = {}, list[str]()
    # Text comes last, so that no fault of another column waits for its embedding.
    for at, one in sorted(enumerate(asked), key=lambda pair: isinstance(pair[1].role, Text)):
        places = members.get(id(one.role), [one.column])
        if one.column != places[0]:
            continue
        own = [cells[place].at(labelled) for place in places]
        if isinstance(one.role, Kind):
            column = one.role.parse_columns(own)._replace(kind=one.role)
        else:
            column = _Inference(own[0], one, table, warnings).column()
        group = f"{column.values.dtype}{column.values.shape}"
        disk.append(group, column.values[None])
        parsed[at] = group, column._replace(values=np.empty(0))
    pa.default_memory_pool().release_unused()  # What follows is NumPy's work, which cannot reuse it.
    values = {group: iter(disk.read(group)) for group in disk.layout}
    columns = {at: column._replace(values=next(values[group])) for at, (group, column) in parsed.items()}
    return [columns[at] for at in sorted(columns)], warnings, cells


def _with_lists_found(wanted: WantedColumn, cells: Cells, components: int | None) -> WantedColumn:
    """A column of lists is a vector of its own, whether or not env.vectors names it."""
    if isinstance(wanted.role, Text) and holds_vectors(cells):
        raise InputError(
            f"env.text: column {quoted(cells.name)} holds lists of numbers, which need no encoder: name it "
            "in env.vectors instead"
        )
    may_be = wanted.role == "feature" or (isinstance(wanted.role, Vector) and wanted.role.members)
    if may_be and holds_vectors(cells):
        return wanted._replace(role=Vector(cells.name, components=components))
    return wanted


def _members_of_vectors(asked: Sequence[WantedColumn], names: Sequence[str]) -> dict[int, list[int]]:
    """The columns of each vector that has several, by its kind's `id`. It is named after those it keeps."""
    members: dict[int, dict[str, int]] = {}
    kinds = {id(one.role): one.role for one in asked if isinstance(one.role, Vector) and one.role.members}
    for one in asked:
        if id(one.role) in kinds:
            members.setdefault(id(one.role), {})[names[one.column]] = one.column
    for key, kind in kinds.items():
        kind.members = [name for name in kind.members if name in members[key]]
        kind.name = "..".join(dict.fromkeys([kind.members[0], kind.members[-1]]))
        kind.next_member = None if (name := next_name(kind.members)) in names else name
    return {key: [members[key][name] for name in kind.members] for key, kind in kinds.items()}


def kept_rows(
    table: RawTable, asked: Sequence[WantedColumn], cells: Mapping[int, Cells]
) -> slice | NDArray[np.int64]:
    """Those that have a label or a reward, if the first column that is asked for is one."""
    if asked[0].role == "label":
        return _labelled(table, cells[asked[0].column])
    if asked[0].role != "reward":
        return slice(None)
    rows = lacking = np.arange(len(cells[asked[0].column].array))
    for rewards in (cells[one.column] for one in asked if one.role == "reward"):
        if not len(lacking := lacking[rewards.at(lacking).texts()[0] < 0]):
            return slice(None)
    if len(lacking) == len(rows):
        raise InputError(f"{table.title}: the columns of env.rewards have no value in any row")
    table.notice(f"{count(len(lacking), 'row')} without any reward left out")
    return np.delete(rows, lacking)


def _labelled(table: RawTable, labels: Cells) -> slice | NDArray[np.int64]:
    """The rows that have a label."""
    codes, names = labels.texts()
    if not names:
        raise InputError(f"{table.title}: column {quoted(labels.name)} has no label in any row")
    if not len(lacking := np.flatnonzero(codes < 0)):
        return slice(None)
    marks = pc.utf8_trim_whitespace(labels.at(lacking).text()).fill_null("")
    spelt = [mark for mark in marks.unique().to_pylist() if mark]
    # Among codes such as EU and APAC, NA may be North America.
    is_code = re.compile("[A-Z]{2,5}").fullmatch
    if "NA" not in labels.saved.missing and all(map(is_code, names)) and "NA" in spelt:
        raise InputError(
            f"{labels.place(int(lacking[pc.index(marks, 'NA').as_py()]))} holds 'NA', which could be a class "
            f"(set 'env.missing=[]') or a missing label (set {labels.missing_key('NA')})"
        )
    table.notice(
        f"{count(len(lacking), 'row')} without a label left out"
        + (f" (env.missing counts {listed(spelt)} as none)" if spelt else "")
    )
    return np.flatnonzero(codes >= 0)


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
        self._key, self._most = wanted.key, wanted.most
        self._may_lack = wanted.role in ("reward", "cost")
        self._role = "outcome" if self._may_lack else "arm" if wanted.role == "label" else wanted.role
        self._texts, self._which = distinct(cells.text())
        self._trimmed, self._numbers, self._present = cells.read(self._texts, flags=self._role == "outcome")
        self._count = int(self._present.sum())  # of different values
        self._name = quoted(cells.name)
        can_ignore = hasattr(cells.saved, "ignore")
        self._leave_out = f"{self._key} (or name it in env.ignore)" if can_ignore else self._key

    def column(self) -> Column:
        present, stray = self._present, self._present & np.isnan(self._numbers)
        if self._role in ("outcome", "arm") and not (self._may_lack or present.all()):
            place, text = self._first(~present)
            holds = f"holds {quoted(text)}, which counts as missing" if text.strip() else "is empty"
            cure = "; if that is its name, set 'env.missing=[]'" * (self._role == "arm" and text.isalpha())
            raise InputError(f"{place} {holds}, but {self._key} needs a value: fill or remove the row{cure}")
        if self._role in ("outcome", "feature") and not stray.any():
            numbers = self._numbers[self._which]
            if self._role == "outcome" and (largest := np.nanmax(np.abs(numbers), initial=0)) > limits.REWARD:
                raise InputError(f"column {self._name} holds {largest:g}: the limit is {limits.REWARD:g}")
            self._doubt_numbers(numbers)
            return Column(self._cells.name, numbers)
        if self._role == "outcome" or (self._role == "feature" and self._meant_as_numbers(stray)):
            raise self._not_a_number(*self._first(stray))
        if self._count > self._most:
            raise self._too_many(f"over {self._most:,}")
        names = self._settle_spellings()
        levels = sorted(set(names), key=_order)
        if self._role == "feature" and len(levels) > max(_FEW, present[self._which].sum() / 2):
            raise self._too_many(f"{self._count:,}")
        if self._role == "feature" and len(levels) > 5 * _FEW:
            self._warnings.append(f"column {self._name} becomes {len(levels):,} categories")
        codes, code_of = np.full(len(present), -1, np.int32), {name: at for at, name in enumerate(levels)}
        codes[present] = [code_of[name] for name in names]
        return Column(self._cells.name, codes[self._which], levels)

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
        are_whole = self._role == "feature" and not (self._numbers % 1 > 0).any()
        if are_whole and (padded := self._matching(r"^0\d+$")).any():
            whole = self._numbers[self._matching(r"^\d+$")]
            if len(np.unique(whole)) < len(whole):
                place, text = self._first(padded)
                self._warnings.append(
                    f"{place} holds {quoted(text)}, read as a number. If these are codes, in which leading "
                    "zeros count, name the column in env.categorical"
                )

    def _meant_as_numbers(self, stray: NDArray[np.bool_]) -> bool:
        """Whether half of its cells, or most of its distinct texts, look like a number."""
        numeric = (self._present & ~stray) | self._matching(_LIKE_A_NUMBER)
        by_cells = 2 * numeric[self._which].sum() >= self._present[self._which].sum()
        return bool(by_cells or 2 * numeric.sum() > self._count)

    def _settle_spellings(self) -> list[str]:
        """The name of each present text's category."""
        spellings = self._cells.saved.spellings
        names = [category_name(text) for text in self._texts.filter(self._present).to_pylist()]
        if not (spellings == "keep" and self._role == "arm") or len({*map(str.strip, names)}) == len(
            {*names}
        ):
            names = [name.strip() for name in names]
        if spellings == "keep":
            return names
        rows = Counter[str]()
        for name, own in zip(names, np.bincount(self._which)[self._present].tolist(), strict=True):
            rows[name] += own
        usual = {name: other for name, other in commonest_spellings(rows).items() if name != other}
        if apart := [
            name for name, other in usual.items() if not (spellings or is_a_slip(name, other, rows))
        ]:
            place, _ = self._first(self._present.cumsum() > names.index(apart[0]))
            message = (
                f"{place} has {quoted(apart[0])} as well as {quoted(usual[apart[0]])}: set "
                "env.spellings=merge if they are one, or env.spellings=keep"
            )
            if self._role == "arm":
                raise InputError(message)
            self._warnings.append(f"{message} (as now)")
            return names
        if usual:
            name, other = next(iter(usual.items()))
            more = f"{count(len(usual), 'spelling')} merged; " * (len(usual) > 1)
            self._table.notice(
                f"in {self._name}, {quoted(name)} counts as {quoted(other)} "
                f"({more}or else set env.spellings=keep)"
            )
        return [usual.get(name, name) for name in names]

    def _not_a_number(self, place: str, text: str) -> InputError:
        is_feature = self._role == "feature"
        what, advice = "is not a number", self._cells.cure(text, may_be_missing=is_feature)
        if re.fullmatch(_DATE, text.strip()):
            what, advice = "is a date", "Make numbers of it, such as the month or the weekday"
            advice += f", or leave it out of {self._leave_out}" * is_feature
        if is_feature and self._could_be_categories():
            advice += "; if these are categories, name the column in env.categorical"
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
            f"{self._leave_out}{categorical}. To learn from identifiers or words, name it in env.hashed; "
            "to learn from what sentences mean, in env.text",
        }[str(self._role)]
        return InputError(
            f"{self._table.title}: column {self._name} has {count} different values in "
            f"{len(self._which):,} rows: {advice}"
        )
