"""The column `env.offered`, which lists the arms on offer in each row."""

import ast
import functools
import json
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.user_tables.cell_text import spelt
from bandit_sweep.data.user_tables.names import NameIndex
from bandit_sweep.features.cells import Cells, distinct

_MEMBER = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,;\s][^,;\n]*""")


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
    names, codes, places = _looked_up(lists, arms, cells.keeps_spellings)
    if (places < 0).any() and not pa.types.is_nested(cells.array.type):
        has_arm = np.bincount(pc.list_parent_indices(lists).to_numpy(), places[codes] >= 0, len(lists)) > 0
        if not has_arm.all():
            lists = _split_again(lists, has_arm)
            names, codes, places = _looked_up(lists, arms, cells.keeps_spellings)
    known = len(arms.names)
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


def _looked_up(
    lists: pa.Array, arms: NameIndex, keeps_spellings: bool
) -> tuple[list[str], NDArray[Any], NDArray[np.int64]]:
    """The lists' distinct names, each member's index into them, and each name's place among the arms."""
    texts, codes = distinct(pc.utf8_trim_whitespace(lists.flatten()))
    names = texts.to_pylist()
    return names, codes, np.array(arms.places(names, keeps_spellings), np.int64)


def _split_again(lists: pa.Array, has_arm: NDArray[np.bool_]) -> pa.Array:
    """A text that names no arm between bars is taken for a list as a language or a person writes it."""
    written = zip(lists.to_pylist(), has_arm.tolist(), strict=True)
    return pa.array([own if known else _members("|".join(own)) for own, known in written], lists.type)


def _members(text: str) -> list[str]:
    """Of ['hat', 'scarf'], NumPy's [1 2], SQL's {hat,scarf}, R's c(1, 2), or hat; scarf."""
    text = re.sub(r"^c(?=\()", "", text.strip())
    text = text[1:-1] if text[:1] + text[-1:] in ("[]", "{}", "()") else text
    if re.fullmatch(r"[\d\s]+", text):
        return text.split()
    members = _MEMBER.findall(re.sub(r"np\.\w+\((.*?)\)(?=,|$)", r"\1", text))
    return [_unquoted(member) if member[0] in "'\"" else member for member in members]


@functools.lru_cache(maxsize=2**14)
def _unquoted(member: str) -> str:
    """JSON spells an emoji as two halves, which only its own parser joins."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        name = json.loads(member) if member[0] == '"' else ast.literal_eval(member)
        return spelt(name)
    return member.strip("'\"")
