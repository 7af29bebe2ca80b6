"""Parses a table of logged events, and one of its items' features, into the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.encode import Coding, Column
from bandit_sweep.data.event_log import Log
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.column_types import read_columns, wanted
from bandit_sweep.data.user_tables.doubts import giveaways, rare_classes
from bandit_sweep.data.user_tables.features import check_arms, encode_features, outcomes_of, wanted_features
from bandit_sweep.data.user_tables.file_settings import FileSettings, Name, Names, key_of
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.table_file import TableFile, likeness
from bandit_sweep.errors import InputError


@settings
class LogColumns:
    """The keys that say which column is which."""

    arm: Name
    reward: Name
    propensity: Name | None  # None: every arm had the same chance
    features: Names
    item_features: Names | None  # None: all but the arm's
    categorical: Names  # of either file
    interactions: bool


def load_clicks(
    files: Sequence[File], layout: LogColumns, saved: FileSettings, codings: Sequence[Coding]
) -> tuple[Log, dict[str, Any]]:
    """`files` and `codings` are the log's, then the items' if any. Also gives the codings and warnings."""
    key = {
        "files": [file.record() for file in files],
        "layout": key_of(layout, LogColumns),
        "read": saved.file_key(),
        "codings": [coding.coding_key() for coding in codings],
    }
    arrays, facts = cached("clicks", key, lambda writer: _parse(writer, files, layout, saved, codings))
    arms = facts.pop("arms")
    log = Log(
        users=arrays["users"],
        shown=arrays["shown"],
        rewards=arrays["rewards"],
        propensities=arrays.get("propensities", np.broadcast_to(1 / len(arms), len(arrays["shown"]))),
        arm_names=arms,
        item_arms=np.arange(len(arms)),
        items=arrays.get("items"),
    )
    return log, facts


def _parse(
    writer: Writer, files: Sequence[File], layout: LogColumns, saved: FileSettings, codings: Sequence[Coding]
) -> dict[str, Any]:
    table, *rest = [open_table(file.path, saved) for file in files]
    catalogue = rest[0] if rest else None
    named = [
        wanted(table, "env.arm", layout.arm, "arm", limits.CANDIDATES if rest else limits.ARMS),
        wanted(table, "env.reward", layout.reward, "outcome"),
    ]
    if layout.propensity is not None:
        named.append(wanted(table, "env.propensity", layout.propensity, "outcome"))
    of_users = {table.find("env.features", name) for name in layout.features}
    key = "env.categorical"
    categorical = [name for name in layout.categorical if table.column(key, name) != named[0].column]
    of_items = [name for name in categorical if catalogue and catalogue.column(key, name) is not None]
    categorical = [n for n in categorical if n not in of_items or table.column(key, n) in of_users]
    features = wanted_features(table, "env.features", layout.features, categorical)
    columns, warnings = read_columns(table, named + features, saved, writer.scratch)

    facts: dict[str, Any] = {"arms": check_arms("env.arm", columns[0]), "warnings": warnings}
    writer.append("shown", columns[0].values)
    writer.append("rewards", outcomes_of(columns[1:2])[:, 0])
    if layout.propensity is not None:
        writer.append("propensities", _chances(table, columns[2]))
    times = 1
    if catalogue:
        items = _read_items(catalogue, layout, of_items, facts, saved, writer)
        facts["item_coding"] = encode_features(writer, "items", items, codings[1])
        times = len(facts["item_coding"]["features"]) if layout.interactions else 1
    constant = [Column("constant", np.ones(len(columns[0].values)))]
    users, coding = columns[len(named) :], codings[0]
    warnings += rare_classes("env.arm", columns[0])
    warnings += giveaways(users, columns[0].values, "the arm")
    warnings += giveaways(users, columns[1].values, "the reward")
    if not users:
        users, coding = constant, Coding(coding="one_hot", scaling="none", intercept=False)
    return facts | {"coding": encode_features(writer, "users", users, coding, times)}


def _chances(table: TableFile, column: Column) -> NDArray[Any]:
    bad = np.flatnonzero((column.values < limits.PROPENSITY) | (column.values > 1))
    if len(bad):
        raise InputError(
            f"{table.where(int(bad[0]))}: column {quoted(column.name)} holds {column.values[bad[0]]:g}, but "
            f"env.propensity is the chance of the arm that was shown: from {limits.PROPENSITY:g} to 1"
        )
    return column.values


def _read_items(
    table: TableFile,
    layout: LogColumns,
    categorical: list[str],
    facts: dict[str, Any],
    saved: FileSettings,
    writer: Writer,
) -> list[Column]:
    """The features of the log's arms, in their order."""
    key = wanted(table, "env.arm", layout.arm, "arm", 100 * limits.CANDIDATES)
    features = wanted_features(table, "env.item_features", layout.item_features, categorical, [key.column])
    if not features:
        raise InputError(f"env.items: {table.path.name} should have a column of features beside {layout.arm}")
    (ids, *columns), warnings = read_columns(table, [key, *features], saved, writer.scratch)
    facts["warnings"] += warnings
    names, row_of = list(ids.levels or ()), {}
    for row, code in enumerate(ids.values):
        if names[code] in row_of:
            raise InputError(
                f"{table.where(row)}: a second row for {quoted(names[code])}; env.items has one an arm"
            )
        row_of[names[code]] = row
    alike = {} if saved.spellings == "keep" else {likeness(name): row for name, row in row_of.items()}
    rows = [row_of.get(arm, alike.get(likeness(arm), -1)) for arm in facts["arms"]]
    if lacking := [arm for arm, row in zip(facts["arms"], rows, strict=True) if row < 0]:
        raise InputError(
            f"env.items: {table.path.name} has no row for {listed(lacking)}, which the log shows"
        )
    if unseen := [names[code] for code in np.delete(ids.values, rows)]:
        facts["warnings"].append(f"the log never shows {listed(unseen)}, so they are not offered")
    return [column._replace(values=column.values[rows]) for column in columns]
