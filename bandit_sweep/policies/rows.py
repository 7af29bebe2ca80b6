"""From a frame of raw columns to the contexts that the agent was shown in its run."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.data.encode import UNSEEN, Column, Encoding
from bandit_sweep.data.row_format import RowFormat, UsersTable
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.raw_rows import Cells, Names, RawReader, RowError
from bandit_sweep.data.user_tables.table_file import fold
from bandit_sweep.errors import InputError

_FEW_ROWS = 16  # taking a column out of a frame costs more than making objects of so many rows
_CHUNK_ROWS, _CHUNK_CELLS = 4096, 2**22
_SUSPICIOUS = 20  # unknown values in a column, beside no known one


class ReadRows(NamedTuple):
    count: int  # type: ignore[assignment]
    columns: list[Column]
    pools: NDArray[np.int64] | None  # [rows, slots]: each slot's arm, or -1; None if all are always on offer
    strangers: dict[str, int]  # by column: how many rows hold a value that the policy does not know


class RowReader:
    def __init__(self, format: RowFormat) -> None:
        self.format, self.saved = format, FileSettings(**format.saved)
        self._encoding = Encoding.from_json(format.encoding) if format.encoding else None
        self._fitted = self._encoding.columns if self._encoding else []
        self._users = UsersTable(**format.users) if format.users else None
        self.raw, self.arms = RawReader(self.saved), Names(format.arm_names, self.saved)
        self.numeric = {column.name for column in self._fitted if column.is_numeric}
        self.per_arm = format.item_factors is not None

    def needed(self, given: Sequence[str]) -> list[str]:
        """The columns to read. A user's feature that is not `given` is looked up, by the user's key."""
        names = [column.name for column in self._fitted]
        if self._users and (absent := set(map(fold, self._users.cells)) - set(map(fold, given))):
            names = [name for name in names if fold(name) not in absent] + [self._users.key]
        return list(dict.fromkeys([*names, self.format.offered] if self.format.offered else names))

    def read(self, rows: pd.DataFrame) -> ReadRows:
        cells, strangers = self._cells_of(rows), {}
        if self._users and not self._users.cells.keys() <= cells.keys():
            key = self._users.key
            users = self.raw.codes(key, cells[key], self._user_names)
            strangers[key] = _strangers(key, users)
            cells = {name: values[np.maximum(users, -1)] for name, values in self._user_cells.items()} | cells
        columns = [self.raw.column(fitted, cells[fitted.name]) for fitted in self._fitted]
        strangers |= {one.name: _strangers(one.name, one.values) for one in columns if one.levels is not None}
        pools = None
        if offered := self.format.offered:
            pools, strangers[offered] = self._pools(offered, cells[offered])
        return ReadRows(len(rows), columns, pools, strangers)

    def contexts(self, rows: ReadRows, most: int | None = None) -> Iterator[tuple[slice, Contexts]]:
        """A few rows at a time, as one lane."""
        items = self.format.item_factors
        slots = len(self.format.arm_names) if rows.pools is None else rows.pools.shape[1]
        width = items.shape[1] * slots if items is not None else self._encoding.width if self._encoding else 1
        step = max(
            1, min(most or _CHUNK_ROWS, _CHUNK_CELLS // max(width, 64 * slots))
        )  # a network widens each arm's row
        for start in range(0, rows.count, step):
            part = slice(start, min(start + step, rows.count))
            x = np.ones((part.stop - start, 1), np.float32)
            if self._encoding:
                with np.errstate(over="ignore"):  # such a row is named when its scores are not finite
                    x = self._encoding.transform([c._replace(values=c.values[part]) for c in rows.columns])
            pools = None if rows.pools is None else rows.pools[part]
            if items is not None:
                user = np.concatenate([x, np.ones_like(x[:, :1])], 1)[:, None, self.format.user_factors]
                x = np.ascontiguousarray((items[1:] if pools is None else items[pools + 1]) * user)
            mask = None if pools is None else torch.from_numpy(pools[None] >= 0)
            yield part, Contexts(torch.from_numpy(x[None]), self.per_arm, mask)

    def _cells_of(self, rows: pd.DataFrame) -> dict[str, Cells]:
        if not isinstance(rows, pd.DataFrame):
            raise InputError(
                f"rows should be a pandas DataFrame, not a {type(rows).__name__}; one row is DataFrame([row])"
            )
        if indexed := [name for name in rows.index.names if name is not None and name not in rows.columns]:
            rows = rows.reset_index(indexed)
        given = [str(name) for name in rows.columns.tolist()]
        places = _places(self.needed(given), given)
        if len(rows) <= _FEW_ROWS:
            objects = rows.to_numpy(object)
            return {name: objects[:, place] for name, place in places.items()}
        return {name: cells_of(rows.iloc[:, place]) for name, place in places.items()}

    def _pools(self, name: str, cells: Cells) -> tuple[NDArray[np.int64], int]:
        """Also counts the rows that offer an arm which the policy does not know, and so cannot choose."""
        offers: dict[Any, int] = {}
        lists = (tuple(cell) if pd.api.types.is_list_like(cell) else cell for cell in cells.tolist())
        which = np.array([offers.setdefault(offer, len(offers)) for offer in lists], np.int64)
        known, strange = [], np.zeros(len(offers), bool)
        for at, offer in enumerate(offers):
            names = offer.split("|") if isinstance(offer, str) else offer if type(offer) is tuple else [offer]
            arms = {self.arms.code(one) for one in names if not pd.isna(one) and str(one).strip()}
            known.append(sorted(arms - {UNSEEN}))
            strange[at] = UNSEEN in arms
            if not known[-1]:
                raise RowError(
                    int((which == at).argmax()),
                    f"column {quoted(name)} offers no arm that the policy knows "
                    f"({listed(self.format.arm_names)}): it should hold a list, or names joined by |",
                )
        slots = max(map(len, known), default=1) if self.per_arm else len(self.format.arm_names)
        pools = np.full((len(offers), slots), -1)
        for pool, own in zip(pools, known, strict=True):  # under a shared context, an arm's slot is the arm
            pool[slice(len(own)) if self.per_arm else own] = own
        return pools[which], int(strange[which].sum())

    @cached_property
    def _user_names(self) -> Names:
        return Names(self._users.names if self._users else [], self.saved)

    @cached_property
    def _user_cells(self) -> dict[str, Cells]:
        """With a last user of whom nothing is known."""
        cells = self._users.cells if self._users else {}
        return {
            name: np.append(values, np.nan) if name in self.numeric else np.array([*values, None], object)
            for name, values in cells.items()
        }


def cells_of(column: "pd.Series[Any]") -> Cells:
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy(None if plain else object)


def _places(needed: list[str], given: list[str]) -> dict[str, int]:
    """Where each needed column lies. As in a file, case and spaces count only if they must."""
    exact = {name: place for place, name in enumerate(given)}
    if len(exact) == len(given) and all(name in exact for name in needed):
        return {name: exact[name] for name in needed}
    places = {}
    for name in needed:
        found = [place for place, other in enumerate(given) if other == name]
        places[name] = found or [place for place, other in enumerate(given) if fold(other) == fold(name)]
        if len(places[name]) > 1:
            raise InputError(f"the rows have {len(places[name])} columns called {quoted(name)}; keep one")
    if lacking := [name for name in needed if not places[name]]:
        raise InputError(
            f"the rows have no column {listed(lacking)}, which the policy needs; they have {listed(given)}"
        )
    return {name: place for name, (place,) in places.items()}


def _strangers(name: str, codes: NDArray[Any]) -> int:
    count = int(np.count_nonzero(codes == UNSEEN))
    if count >= _SUSPICIOUS and codes.max() < 0:
        warnings.warn(
            f"the policy knows no value of column {quoted(name)}: is it written as it was in training?",
            stacklevel=2,
        )
    return count
