"""The columns of a log that name things: each event's unit, its arms on offer, and a proposed arm."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.table_file import TableFile, likeness
from bandit_sweep.errors import InputError


def read_names(table: TableFile, key: str, name: str, saved: FileSettings) -> tuple[NDArray[Any], list[str]]:
    """Each row's index into the column's distinct texts, -1 where it is missing; and those texts."""
    cells = pa.chunked_array([cells for (cells,) in table.batches([table.find(key, name)])], pa.string())
    cells = pc.utf8_trim_whitespace(cells.combine_chunks())
    missing = pa.array(["", *(text.strip().lower() for text in saved.missing)])
    return _coded(pc.if_else(pc.is_in(pc.utf8_lower(cells), missing), None, cells))


def places_of(names: Sequence[str], among: Sequence[str], saved: FileSettings) -> NDArray[np.int64]:
    """Where each name lies `among` the others, or -1; and a last -1, for the code of a missing cell."""
    place_of = {name.strip(): place for place, name in enumerate(among)}
    places = [place_of.get(name, -1) for name in names]
    if -1 in places and saved.spellings != "keep":  # pandas writes 7 as 7.0 in a column with gaps
        alike = {likeness(name): place for place, name in enumerate(among)}
        places = [alike.get(likeness(n), -1) if at < 0 else at for n, at in zip(names, places, strict=True)]
    return np.array([*places, -1], np.int64)


def read_offers(
    table: TableFile, name: str, shown: NDArray[Any], arms: list[str], saved: FileSettings
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[Any], list[str]]:
    """The distinct pools [pools, largest] of arms, padded with -1; each event's pool; how many names each
    event lists; and the names that the log never shows, which are in no pool."""
    lists = pa.chunked_array([*table.lists(table.find("env.offered", name))], pa.list_(pa.string()))
    pool_of, texts = _coded(pc.binary_join(lists, "|").fill_null("").combine_chunks())
    distinct = lists.combine_chunks().take(np.unique(pool_of, return_index=True)[1])
    codes, names = _coded(pc.utf8_trim_whitespace(pc.list_flatten(distinct)))
    places = places_of(names, arms, saved)
    unshown = [code for code, text in enumerate(names) if text and places[code] < 0]
    places[unshown] = len(arms) + np.arange(len(unshown))

    every = len(arms) + len(unshown)
    owners, items = pc.list_parent_indices(distinct).to_numpy(), places[codes]
    pairs = np.unique((owners * every + items)[items >= 0])
    if len(lacking := np.flatnonzero(~np.isin(pool_of * every + shown, pairs))):
        row = int(lacking[0])
        raise InputError(
            f"{table.where(row)}: the arm {quoted(arms[shown[row]])} was shown, but column {quoted(name)} "
            f"holds {quoted(texts[pool_of[row]])}. env.offered lists the arms on offer, the shown one too: "
            "as a Parquet list, or joined by |"
        )
    owners, items = np.divmod(pairs, every)
    sizes = np.bincount(owners)
    if sizes.max() > limits.ARMS:
        where = table.where(int(sizes[pool_of].argmax()))
        raise InputError(f"{where}: {sizes.max():,} arms are on offer, and the limit is {limits.ARMS:,}")
    owners, items = owners[items < len(arms)], items[items < len(arms)]
    slots = np.arange(len(owners)) - owners.searchsorted(owners)
    pools = np.full((len(sizes), slots.max() + 1), -1, np.int32)
    pools[owners, slots] = items
    return pools, pool_of.astype(np.int32), sizes[pool_of], [names[code] for code in unshown]


def in_place(pools: NDArray[np.int32], arms: int) -> NDArray[np.int32]:
    """Under a shared context, an arm's slot is the arm."""
    spread = np.full((len(pools), arms), -1, np.int32)
    owners, slots = np.nonzero(pools >= 0)
    spread[owners, pools[owners, slots]] = pools[owners, slots]
    return spread


def read_proposals(table: TableFile, name: str, arms: list[str], saved: FileSettings) -> NDArray[np.int64]:
    codes, names = read_names(table, "env.proposed", name, saved)
    proposed = places_of(names, arms, saved)[codes]
    if (proposed < 0).any():
        row = int(proposed.argmin())
        fault = "is empty" if codes[row] < 0 else f"holds {quoted(names[codes[row]])}"
        raise InputError(
            f"{table.where(row)}: column {quoted(name)} {fault}, but env.proposed should name an arm that "
            f"the log shows ({listed(arms)}): no log can judge an arm that had no chance"
        )
    return np.asarray(proposed)


def _coded(cells: pa.Array) -> tuple[NDArray[np.int64], list[str]]:
    encoded = cells.dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary.to_pylist()
