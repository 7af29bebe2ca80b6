"""All that it takes to make contexts of raw rows. Training makes one, and a policy carries it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.messages import count
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import PLAIN_CSV, FileSettings
from bandit_sweep.data.user_tables.names import NameIndex
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features import unfamiliar
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.decimal_marks import parse_new, read_new_numbers
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.items import Items
from bandit_sweep.features.kind import Column, Kind, columns_of
from bandit_sweep.features.offers import Offers, read_offers
from bandit_sweep.features.products import Products
from bandit_sweep.features.reading import read_cells
from bandit_sweep.features.scalars import Number
from bandit_sweep.features.text import Text
from bandit_sweep.features.users import UserIndex, Users, join
from bandit_sweep.features.vector_cells import as_column
from bandit_sweep.features.vectors import Vector, members_of

_CHUNK_ROWS, _CHUNK_CELLS = 4096, 2**22

OffersColumn = Literal["needed", "optional", "ignored"]


class ParsedRows(NamedTuple):
    size: int
    where: Callable[[int], str]  # names a row in a message
    columns: list[Column]
    offers: Offers | None  # None: every arm is always on offer
    doubts: dict[str, str]  # by column: how it is unlike the training rows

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
    items: Items | None = None  # how a further item's features become its factors in `products`
    arm_column: str | None = None  # the one that names an arm in a table of items
    new_arms: int = 0  # So many of the last arms were not in the run.

    def as_json(self) -> dict[str, Any]:
        """JSON values and arrays. This form is part of a saved policy's format."""
        return {
            "arm_names": self.arm_names,
            "encoding": self.encoding and self.encoding.as_json(),
            "saved": self.saved.file_settings(),
            "offered": self.offered,
            "users": self.users and self.users._asdict(),
            "items": self.items and self.items.as_json(),
            "arm_column": self.arm_column,
            "new_arms": self.new_arms,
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
            stored["items"] and Items.from_json(stored["items"]),
            stored["arm_column"],
            stored["new_arms"],
        )

    def without_records(self) -> Self:
        """With no user's row, and with the categories' names as digests."""
        encoding = self.encoding and self.encoding.without_names()
        return replace(self, encoding=encoding, users=self.users and self.users.without_records())

    def with_encoder(self, source: str) -> Self:
        """With the encoder of its text taken from elsewhere. It must still be the one that training used."""
        items = self.items and self.items._replace(encoding=self.items.encoding.with_encoder(source))
        return replace(self, encoding=self.encoding and self.encoding.with_encoder(source), items=items)

    def with_arms(self, names: Sequence[str], features: NDArray[Any] | None = None) -> Self:
        """With these arms too. If the arms are items, each one takes its encoded row of `features`."""
        places = np.array([self.arms.exactly(name) for name in names], float)
        is_new, products = np.isnan(places), self.products
        places[is_new] = len(self.arm_names) + np.arange(is_new.sum())
        if products:
            assert self.items and features is not None
            factors = np.pad(products.item_factors, ((0, is_new.sum()), (0, 0)))
            factors[1 + places.astype(int)] = Products.of(
                self._width, features, self.items.terms
            ).item_factors[1:]
            products = products._replace(item_factors=factors)
        new = [name for name, wanted in zip(names, is_new, strict=True) if wanted]
        return replace(
            self, arm_names=self.arm_names + new, products=products, new_arms=self.new_arms + len(new)
        )

    @property
    def kinds(self) -> list[Kind]:
        return list(self.encoding.kinds) if self.encoding else []

    @property
    def column_names(self) -> list[str]:
        """Those that it reads, if a table has them."""
        others = [self.offered, self.users and self.users.key]
        return columns_of(self.kinds) + [name for name in others if name]

    @cached_property
    def arms(self) -> NameIndex:
        return NameIndex(self.arm_names)

    def read(
        self, table: RawTable, offers: OffersColumn = "needed", decimal_is_known: bool = False
    ) -> ParsedRows:
        """A user's feature that the table lacks is looked up, by the user's key."""
        cells = self._cells(table, offers)
        first = next(iter(cells.values()))
        given = [kind for kind in self.kinds if kind.columns[0] in cells]
        unfamiliar.refuse_longer_vectors(given, table.names)
        columns = {
            kind.name: parse_new(table, kind, [cells[name] for name in kind.columns], decimal_is_known)
            for kind in given
            if not isinstance(kind, Number)
        }
        numbers = [kind for kind in given if isinstance(kind, Number)]
        of_numbers = [cells[kind.name] for kind in numbers]
        values, doubts = read_new_numbers(table, numbers, of_numbers, decimal_is_known)
        columns |= {kind.name: Column(kind.name, own) for kind, own in zip(numbers, values, strict=True)}
        doubts = unfamiliar.unusual_gaps(given, [columns[kind.name] for kind in given]) | doubts
        if self.users and len(given) < len(self.kinds):
            joined, places = join(cells[self.users.key], *self._parsed_users)
            columns = {column.name: column for column in joined} | columns
            columns |= {k.name: self._users_text(k, places) for k in self.kinds if k.name not in columns}
            if unknown := int(np.count_nonzero(places < 0)):
                doubts[self.users.key] = (
                    f"column {quoted(self.users.key)} names no user that the policy knows in "
                    f"{count(unknown, 'row')}, whose features count as missing"
                )
        doubts |= unfamiliar.unknown_values(list(columns.values()), cells)
        ranged, ends = self._ranges
        if ranged:
            stacked = np.array([columns[kind.name].values for kind in ranged])
            doubts = unfamiliar.within_range(ranged, stacked, ends) | doubts
            columns |= {kind.name: Column(kind.name, own) for kind, own in zip(ranged, stacked, strict=True)}
        on_offer = None
        if self.offered in cells and offers != "ignored":
            on_offer = self.offers(cells[self.offered])
            if on_offer.unknown:
                doubts[self.offered] = (
                    f"column {quoted(self.offered)} offers {listed(on_offer.unknown)}, which the policy "
                    "does not know and so passes over: see add_arms"
                )
        in_order = [columns[kind.name] for kind in self.kinds]
        doubts |= unfamiliar.far_vectors(self.kinds, in_order)
        return ParsedRows(len(first.array), first.where, in_order, on_offer, doubts)

    def offers(self, cells: Cells) -> Offers:
        offers = read_offers(cells, self.arms, bool(self.products))
        if not (known := offers.offers_any()).all():
            raise InputError(
                f"{cells.place(int(known.argmin()))} offers no arm that the policy knows "
                f"({listed(self.arm_names)}): it should hold a list, or names joined by |"
            )
        return offers

    def contexts(self, rows: ParsedRows, most: int | None = None) -> Iterator[tuple[slice, Contexts]]:
        """A few rows at a time, as one lane."""
        slots = rows.offers.pools.shape[1] if rows.offers else len(self.arm_names)
        width = len(self.products.user_factors) * slots if self.products else self._width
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
                x = self.products.open(self._width)(x, items + 1)
            mask = None if pools is None else torch.from_numpy(pools[None] >= 0)
            yield part, Contexts(torch.from_numpy(x[None]), bool(self.products), mask)

    @property
    def _width(self) -> int:
        return self.encoding.width if self.encoding else 1

    @cached_property
    def _ranges(self) -> tuple[list[Number], NDArray[Any]]:
        """The columns whose range in training is known, and its ends, [2, columns, 1]."""
        ranged = [kind for kind in self.kinds if isinstance(kind, Number) and kind.ends]
        return ranged, np.array([kind.ends for kind in ranged]).T[..., None]

    def _cells(self, table: RawTable, offers: OffersColumn) -> dict[str, Cells]:
        """If no column is needed, the first one tells how many rows there are."""
        names = columns_of(self.kinds)
        of_users = [kind for kind in self.kinds if self.users and kind.name in self.users.cells]

        def lacks(name: str) -> bool:
            return table.column("a column of the policy", name) is None

        absent = columns_of([kind for kind in of_users if all(map(lacks, kind.columns))])
        if self.users and absent:
            if self.users.names is None:
                raise InputError(
                    f"the policy needs {listed(absent)}, and holds no user's record. Add those columns to "
                    f"{table.title}, or say where to look {quoted(self.users.key)} up: "
                    "users=FILE_OR_FRAME when you load the policy, or env.users=FILE for `choose`"
                )
            looked_up = set(absent)
            names = [name for name in names if name not in looked_up] + [self.users.key]
        columns = table.require("the policy", names)
        if self.offered and offers != "ignored" and (offers == "needed" or not lacks(self.offered)):
            columns |= table.require(
                "the policy", [self.offered], ". In Python, `offered` can stand in for it"
            )
        table.in_vectors = {columns[name] for name in members_of(self.kinds) if name in columns}
        cells = read_cells(table, list(columns.values()) or [0], self.saved)
        return {name: cells[column] for name, column in columns.items()} or {"": cells[0]}

    @cached_property
    def _parsed_users(self) -> tuple[UserIndex, list[Column]]:
        """All their features but text."""
        assert self.users
        _, names, cells = self.users
        columns = [
            as_column(kind.name, len(names or ()), cells[kind.name])
            if isinstance(kind, Vector)
            else kind.parse(self._of_users(kind, cells[kind.name]))
            for kind in self.kinds
            if kind.name in cells and not isinstance(kind, Text)
        ]
        return UserIndex(names or []), columns

    def _users_text(self, kind: Kind, places: NDArray[np.int64]) -> Column:
        """Only that of the users who are asked for is embedded."""
        assert self.users
        texts = self.users.cells[kind.name]
        return kind.parse(self._of_users(kind, [texts[at] if at >= 0 else None for at in places.tolist()]))

    def _of_users(self, kind: Kind, cells: Any) -> Cells:
        return Cells(kind.name, pa.array(cells), self.saved, "user {}".format)
