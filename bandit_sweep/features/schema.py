"""All that it takes to make contexts of raw rows. Training makes one, and a policy carries it."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import PLAIN_CSV, FileSettings
from bandit_sweep.data.user_tables.names import UNSEEN, NameIndex
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells, read_cells
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Column, Kind
from bandit_sweep.features.offers import Offers, read_offers
from bandit_sweep.features.products import Products
from bandit_sweep.features.users import Users, join

_CHUNK_ROWS, _CHUNK_CELLS = 4096, 2**22
_SUSPICIOUS = 20  # unseen values in a column, beside no known one


class ParsedRows(NamedTuple):
    size: int
    where: Callable[[int], str]  # names a row in a message
    columns: list[Column]
    offers: Offers | None  # None: every arm is always on offer
    unseen: dict[str, int]  # by column: how many rows hold a value that training never met

    def pools(self, part: slice) -> NDArray[np.int32] | None:
        """[rows, slots]: each slot's arm, or -1."""
        return self.offers and self.offers.pools[self.offers.pool_of[part]]


@dataclass
class Schema:
    arm_names: list[str]
    encoding: Encoding | None  # None if the rows have no features, and a context is just 1
    saved: FileSettings = PLAIN_CSV  # how the training file was saved
    offered: str | None = None  # the column that lists the arms on offer
    products: Products | None = None  # None: all arms share one context
    users: Users | None = None

    def as_json(self) -> dict[str, Any]:
        """JSON values and arrays. This form is part of a saved policy's format."""
        return {
            "arm_names": self.arm_names,
            "encoding": self.encoding and self.encoding.as_json(),
            "saved": self.saved.file_settings(),
            "offered": self.offered,
            "users": self.users and self.users._asdict(),
        } | (self.products._asdict() if self.products else dict.fromkeys(Products._fields))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        products = Products(stored["user_factors"], stored["item_factors"])
        return cls(
            stored["arm_names"],
            stored["encoding"] and Encoding.from_json(stored["encoding"]),
            FileSettings(**stored["saved"]),
            stored["offered"],
            None if products.item_factors is None else products,
            stored["users"] and Users(**stored["users"]),
        )

    @property
    def kinds(self) -> list[Kind]:
        return list(self.encoding.kinds) if self.encoding else []

    @cached_property
    def arms(self) -> NameIndex:
        return NameIndex(self.arm_names)

    def read(self, table: RawTable) -> ParsedRows:
        """A user's feature that the table lacks is looked up, by the user's key."""
        cells, unseen = self._cells(table), {}
        columns = {kind.name: kind.parse(cells[kind.name]) for kind in self.kinds if kind.name in cells}
        if self.users and len(columns) < len(self.kinds):
            joined, places = join(cells[self.users.key], *self._parsed_users)
            columns = {column.name: column for column in joined} | columns
            unseen[self.users.key] = _count_unseen(self.users.key, places)
        for kind in self.kinds:
            if kind.levels is not None:
                unseen[kind.name] = _count_unseen(kind.name, columns[kind.name].values)
        offers = None
        if self.offered:
            offers, unseen[self.offered] = self._offers(cells[self.offered])
        size = len(next(iter(cells.values())).array)
        return ParsedRows(size, table.where, [columns[kind.name] for kind in self.kinds], offers, unseen)

    def contexts(self, rows: ParsedRows, most: int | None = None) -> Iterator[tuple[slice, Contexts]]:
        """A few rows at a time, as one lane."""
        slots = rows.offers.pools.shape[1] if rows.offers else len(self.arm_names)
        features = self.encoding.width if self.encoding else 1
        width = len(self.products.user_factors) * slots if self.products else features
        widened = max(width, 64 * slots)  # a network has a hidden layer for each arm
        step = max(1, min(most or _CHUNK_ROWS, _CHUNK_CELLS // widened))
        for start in range(0, rows.size, step):
            part = slice(start, min(start + step, rows.size))
            x, pools = np.ones((part.stop - start, 1), np.float32), rows.pools(part)
            if self.encoding:
                with np.errstate(over="ignore"):  # such a row is named when its scores are not finite
                    x = self.encoding.transform(rows.columns, part)
            if self.products:
                items = np.tile(np.arange(slots), (len(x), 1)) if pools is None else pools
                x = self.products.open(features)(x, items + 1)
            mask = None if pools is None else torch.from_numpy(pools[None] >= 0)
            yield part, Contexts(torch.from_numpy(x[None]), bool(self.products), mask)

    def _cells(self, table: RawTable) -> dict[str, Cells]:
        """If no column is needed, the first one tells how many rows there are."""
        key = "the policy's column"
        found = {kind.name: table.column(key, kind.name) for kind in self.kinds}
        if self.users and (absent := [name for name in self.users.cells if found[name] is None]):
            found = {name: column for name, column in found.items() if name not in absent}
            found[self.users.key] = table.column(key, self.users.key)
        if self.offered:
            found[self.offered] = table.column(key, self.offered)
        columns = {name: column for name, column in found.items() if column is not None}
        if lacking := [name for name in found if name not in columns]:
            advice = table.advice(lacking[0])
            raise InputError(f"the policy needs {listed(lacking)}: {table.title} has no such column{advice}")
        cells = read_cells(table, list(columns.values()) or [0], self.saved)
        return {name: cells[column] for name, column in columns.items()} or {"": cells[0]}

    def _offers(self, cells: Cells) -> tuple[Offers, int]:
        """Also counts the rows that offer an unknown arm, which cannot be chosen."""
        offers = read_offers(cells, self.arms, bool(self.products))
        known = (offers.pools >= 0).sum(1)[offers.pool_of]
        if not known.all():
            raise InputError(
                f"{cells.place(int(known.argmin()))} offers no arm that the policy knows "
                f"({listed(self.arm_names)}): it should hold a list, or names joined by |"
            )
        return offers, int(np.count_nonzero(known < offers.sizes[offers.pool_of]))

    @cached_property
    def _parsed_users(self) -> tuple[NameIndex, list[Column]]:
        assert self.users
        _, names, cells = self.users
        raw = {name: Cells(name, pa.array(own), self.saved, "user {}".format) for name, own in cells.items()}
        return NameIndex(names), [kind.parse(raw[kind.name]) for kind in self.kinds if kind.name in raw]


def _count_unseen(name: str, codes: NDArray[Any]) -> int:
    count = int(np.count_nonzero(codes == UNSEEN))
    if count >= _SUSPICIOUS and codes.max() < 0:
        warnings.warn(
            f"the policy knows no value of column {quoted(name)}: is it written as it was in training?",
            stacklevel=2,
        )
    return count
