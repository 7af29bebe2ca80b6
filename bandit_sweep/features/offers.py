"""The column `env.offered`, which lists the arms on offer in each row."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.user_tables.names import NameIndex
from bandit_sweep.features.cells import Cells, distinct


class Offers(NamedTuple):
    pools: NDArray[np.int32]  # [distinct lists, slots]: each slot's arm, or -1
    pool_of: NDArray[Any]  # [rows]
    lists: pa.Array  # [distinct lists], as they were written
    sizes: NDArray[Any]  # [distinct lists]: how many different names each holds, the unknown ones too
    unknown: list[str]  # the names that are no arm's, and so are in no pool

    def slots_of(self, arms: NDArray[Any]) -> NDArray[np.int64]:
        """Where an arm lies in each row's pool, or -1 if it was not on offer."""
        owners, slots = np.nonzero(self.pools >= 0)
        span = np.int64(max(self.pools.max(initial=0), arms.max(initial=0)) + 1)
        held, sought = np.append(owners * span + self.pools[owners, slots], -1), self.pool_of * span + arms
        found = held[:-1].searchsorted(sought)  # within a pool, the arms are in order
        return np.where(held[found] == sought, np.append(slots, -1)[found], -1)

    def offers_any(self) -> NDArray[np.bool_]:
        """By row."""
        return np.asarray((self.pools >= 0).any(1))[self.pool_of]

    def shared_with(self, other: "Offers", per_arm: bool) -> "Offers":
        """In each row, only the arms that both offer."""
        pairs, pool_of = np.unique(np.stack([self.pool_of, other.pool_of]), axis=1, return_inverse=True)
        pools = self.pools[pairs[0]]
        for pool, others in zip(pools, other.pools[pairs[1]], strict=True):
            pool[~np.isin(pool, others)] = -1
        if per_arm:  # The arms on offer come first.
            pools = np.take_along_axis(pools, (pools < 0).argsort(1, kind="stable"), 1)
        lists, sizes = self.lists.take(pairs[0]), (pools >= 0).sum(1)
        return Offers(pools, pool_of.ravel(), lists, sizes, self.unknown)


def read_offers(cells: Cells, arms: NameIndex, per_arm: bool) -> Offers:
    """`per_arm`: whether each arm has a context of its own."""
    lists, pool_of = cells.lists()
    texts, codes = distinct(pc.utf8_trim_whitespace(lists.flatten()))
    names, known = texts.to_pylist(), len(arms.names)
    places = np.array(arms.places(names, cells.keeps_spellings), np.int64)
    unknown = [code for code, name in enumerate(names) if name and places[code] < 0]
    places[unknown] = known + np.arange(len(unknown))

    every = known + len(unknown)
    owners, members = pc.list_parent_indices(lists).to_numpy(), places[codes]
    owners, members = np.divmod(np.unique((owners * every + members)[members >= 0]), every)
    sizes = np.bincount(owners, minlength=len(lists))
    owners, members = owners[members < known], members[members < known]
    # Under a shared context, an arm's slot is the arm.
    slots = np.arange(len(owners)) - owners.searchsorted(owners) if per_arm else members
    pools = np.full((len(lists), slots.max(initial=0) + 1 if per_arm else known), -1, np.int32)
    pools[owners, slots] = members
    return Offers(pools, pool_of, lists, sizes, [names[code] for code in unknown])
