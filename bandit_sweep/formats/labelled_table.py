"""Parses a table with a label, or a reward for each arm, into the cache."""

from typing import Any

import numpy as np

from bandit_sweep.core.settings import settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import CacheEntry, Writer, cached
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.file_settings import Name, Names
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.column_types import WantedColumn, arms_of, read_columns
from bandit_sweep.features.doubts import leakage, rare_classes
from bandit_sweep.features.fitting import FeatureKeys, Selection, encode_features


@settings
class TableKeys(FeatureKeys):
    label: Name | None
    rewards: Names | None
    features: Names | None  # None: every other column
    ignore: Names


def load_table(file: File, keys: TableKeys) -> CacheEntry:
    """The arrays `x` and `outcomes`, with the facts `arms`, `coding` and `warnings`."""
    key = {"file": file.record(), "keys": keys.cache_key(TableKeys)}
    return cached("table", key, lambda writer: _parse(writer, file, keys))


def _parse(writer: Writer, file: File, keys: TableKeys) -> dict[str, Any]:
    table = open_table(file.path, keys)
    if keys.label is not None:
        named = [WantedColumn("env.label", table.find("env.label", keys.label), "arm", limits.ARMS)]
    else:
        named = [
            WantedColumn("env.rewards", table.find("env.rewards", n), "outcome") for n in keys.rewards or ()
        ]
    columns, warnings, _ = read_columns(table, named + _features(table, keys, named), keys, writer.scratch)
    outcomes, features = columns[: len(named)], columns[len(named) :]
    if keys.label is not None:
        (labels,) = outcomes
        arms = arms_of("env.label", labels)
        if len(arms) > max(26, len(labels.values) / 2):
            raise InputError(
                f"env.label={keys.label}: {len(arms):,} classes in {len(labels.values):,} rows looks "
                "like an identifier or a measurement; name a column of classes, or use env.rewards"
            )
        writer.append("outcomes", labels.values.astype(np.int64))
        warnings += rare_classes("env.label", labels)
        warnings += leakage(features, labels.values, f"the label {quoted(labels.name)}")
    else:
        arms, rewards = [column.name for column in outcomes], np.stack([one.values for one in outcomes], 1)
        writer.append("outcomes", rewards)
        warnings += leakage(features, rewards.argmax(1), "the best arm")
    if keys.features is None and "" in table.names:
        warnings.append(f"column {table.names.index('') + 1} has no name, and is left out")
    return {"arms": arms, "coding": encode_features(writer, "x", features, keys), "warnings": warnings}


def _features(table: RawTable, keys: TableKeys, outcomes: list[WantedColumn]) -> list[WantedColumn]:
    ignored = [table.find("env.ignore", name) for name in keys.ignore]
    # A label is a set of categories already, so saying so is no fault.
    categorical = [
        name
        for name in keys.categorical
        if keys.label is None or table.find("env.categorical", name) != outcomes[0].column
    ]
    taken = ignored + [one.column for one in outcomes]
    features = Selection(keys.features, categorical, keys.named_kinds()).wanted(table, "env.features", taken)
    if not (features := [one for one in features if one.column not in ignored]):
        raise InputError(f"{table.title} has no column left for env.features: it needs one or more")
    return features
