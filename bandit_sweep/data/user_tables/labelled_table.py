"""Parses a table with a label, or a reward for each arm, into the cache."""

from typing import Any

import numpy as np

from bandit_sweep.core.settings import settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import CacheEntry, Writer, cached
from bandit_sweep.data.encode import Coding
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.column_types import WantedColumn, read_columns, wanted
from bandit_sweep.data.user_tables.doubts import giveaways, rare_classes
from bandit_sweep.data.user_tables.features import check_arms, encode_features, outcomes_of, wanted_features
from bandit_sweep.data.user_tables.file_settings import FileSettings, HashSize, Name, Names, key_of
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.table_file import TableFile
from bandit_sweep.errors import InputError


@settings
class TableColumns:
    """The keys that say which column is which."""

    label: Name | None
    rewards: Names | None
    features: Names | None  # None: every other column
    ignore: Names
    categorical: Names
    hashed: Names
    hash_size: HashSize  # the features of each


def load_table(file: File, layout: TableColumns, saved: FileSettings, coding: Coding) -> CacheEntry:
    """The arrays `x` and `outcomes`, with the facts `arms`, `coding` and `warnings`."""
    key = {
        "file": file.record(),
        "layout": key_of(layout, TableColumns),
        "read": saved.file_key(),
        "coding": coding.coding_key(),
    }
    return cached("table", key, lambda writer: _parse(writer, file, layout, saved, coding))


def _parse(
    writer: Writer, file: File, layout: TableColumns, saved: FileSettings, coding: Coding
) -> dict[str, Any]:
    table = open_table(file.path, saved)
    if layout.label is not None:
        named = [wanted(table, "env.label", layout.label, "arm", limits.ARMS)]
    else:
        named = [wanted(table, "env.rewards", name, "outcome") for name in layout.rewards or ()]
    columns, warnings = read_columns(table, named + _features(table, layout, named), saved, writer.scratch)
    outcomes, features = columns[: len(named)], columns[len(named) :]
    if layout.label is not None:
        (labels,) = outcomes
        arms = check_arms("env.label", labels)
        if len(arms) > max(26, len(labels.values) / 2):
            raise InputError(
                f"env.label={layout.label}: {len(arms):,} classes in {len(labels.values):,} rows looks "
                "like an identifier or a measurement; name a column of classes, or use env.rewards"
            )
        writer.append("outcomes", labels.values.astype(np.int64))
        warnings += rare_classes("env.label", labels)
        warnings += giveaways(features, labels.values, f"the label {quoted(labels.name)}")
    else:
        arms, rewards = [column.name for column in outcomes], outcomes_of(outcomes)
        writer.append("outcomes", rewards)
        warnings += giveaways(features, rewards.argmax(1), "the best arm")
    if layout.features is None and "" in table.names:
        warnings.append(f"column {table.names.index('') + 1} has no name, and is left out")
    return {"arms": arms, "coding": encode_features(writer, "x", features, coding), "warnings": warnings}


def _features(table: TableFile, layout: TableColumns, outcomes: list[WantedColumn]) -> list[WantedColumn]:
    ignored = [table.find("env.ignore", name) for name in layout.ignore]
    # A label is a set of categories already, so saying so is no fault.
    categorical = [
        name
        for name in layout.categorical
        if layout.label is None or table.find("env.categorical", name) != outcomes[0].column
    ]
    taken = ignored + [one.column for one in outcomes]
    features = wanted_features(
        table, "env.features", layout.features, categorical, taken, layout.hashed, layout.hash_size
    )
    if not (features := [one for one in features if one.column not in ignored]):
        raise InputError(f"{table.path.name} has no column left for env.features: it needs one or more")
    return features
