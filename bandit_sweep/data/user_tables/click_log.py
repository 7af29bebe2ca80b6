"""Parses a table of logged events, and those of its items' and users' features, into the cache."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.encode import Coding, Column
from bandit_sweep.data.event_log import Log
from bandit_sweep.data.log_units import find_units
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables import log_columns, log_users
from bandit_sweep.data.user_tables.column_types import WantedColumn, read_columns, wanted
from bandit_sweep.data.user_tables.doubts import giveaways, rare_classes
from bandit_sweep.data.user_tables.features import (
    check_arms,
    encode_features,
    outcomes_of,
    stored_encoding,
    wanted_features,
)
from bandit_sweep.data.user_tables.file_settings import FileSettings, HashSize, Name, Names, key_of
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.table_file import TableFile, fold, likeness
from bandit_sweep.errors import InputError

VERSION = 3  # in the cache key: raise it when a log's entry would hold something else


class LogFiles(NamedTuple):
    events: File
    items: File | None = None
    users: File | None = None

    @property
    def all(self) -> list[File]:
        return [file for file in self if file]


@settings
class LogColumns:
    """The keys that say which column is which."""

    arm: Name
    reward: Name
    propensity: Name | None  # None: every arm had the same chance
    features: Names
    item_features: Names | None  # None: all but the arm's
    categorical: Names  # of any file
    hashed: Names  # of any file; they are features, whether or not those lists name them
    hash_size: HashSize
    interactions: bool
    offered: Name | None  # None: every arm, in every event
    unit: Name | None  # None: whatever `find_units` finds
    proposed: Name | None


class _Names(NamedTuple):
    """Those of one file's features."""

    features: list[str] | None
    categorical: list[str]
    hashed: list[str]

    def wanted(
        self, table: TableFile, key: str, layout: LogColumns, taken: Sequence[int] = ()
    ) -> list[WantedColumn]:
        return wanted_features(
            table, key, self.features, self.categorical, taken, self.hashed, layout.hash_size
        )


def load_clicks(
    files: LogFiles, layout: LogColumns, saved: FileSettings, codings: Sequence[Coding]
) -> tuple[Log, dict[str, Any]]:
    """`codings` are the users' and the items'. Also gives the codings, the kinds of units, and warnings."""
    key = {
        "version": VERSION,
        "files": [file and file.record() for file in files],
        "layout": key_of(layout, LogColumns),
        "read": saved.file_key(),
        "codings": [coding.coding_key() for coding in codings],
    }
    arrays, facts = cached("clicks", key, lambda writer: _parse(writer, files, layout, saved, codings))
    facts["encoding"] = stored_encoding(arrays, "users")
    return _log_of(arrays.get, facts.pop("arms")), facts


def _log_of(array: Callable[[str], Any], arms: list[str]) -> Log:
    shown, propensities = array("shown"), array("propensities")
    return Log(
        shown=shown,
        propensities=np.broadcast_to(1 / len(arms), len(shown)) if propensities is None else propensities,
        arm_names=arms,
        item_arms=np.arange(len(arms)),
        **{
            name: array(name)
            for name in ("users", "rewards", "items", "pools", "pool_of", "units", "proposed")
        },
    )


def _parse(
    writer: Writer, files: LogFiles, layout: LogColumns, saved: FileSettings, codings: Sequence[Coding]
) -> dict[str, Any]:
    table = open_table(files.events.path, saved)
    catalogue, people = (open_table(file.path, saved) if file else None for file in files[1:])
    named = [
        wanted(table, "env.arm", layout.arm, "arm", limits.CANDIDATES if catalogue else limits.ARMS),
        wanted(table, "env.reward", layout.reward, "outcome"),
    ]
    if layout.propensity is not None:
        named.append(wanted(table, "env.propensity", layout.propensity, "outcome"))
    own, of_items, of_people = _names_by_file(layout, table, catalogue, people)
    features = own.wanted(table, "env.features", layout)
    columns, warnings = read_columns(table, named + features, saved, writer.scratch)

    facts: dict[str, Any] = {"arms": check_arms("env.arm", columns[0]), "warnings": warnings}
    writer.append("shown", columns[0].values)
    writer.append("rewards", outcomes_of(columns[1:2])[:, 0])
    if layout.propensity is not None:
        writer.append("propensities", _chances(table, columns[2]))
    _read_choices(writer, table, layout, saved, facts, bool(catalogue))
    times = 1
    if catalogue:
        items = _read_items(catalogue, layout, of_items, facts, saved, writer)
        facts["item_coding"] = encode_features(writer, "items", items, codings[1])
        times = len(facts["item_coding"]["features"]) if layout.interactions else 1
    constant = [Column("constant", np.ones(len(columns[0].values)))]
    users, coding = columns[len(named) :], codings[0]
    units = None if layout.unit is None else log_columns.read_names(table, "env.unit", layout.unit, saved)
    if people and units and layout.unit:
        rows = log_users.rows_of_users(people, layout.unit, units, saved, warnings)
        joined = of_people.wanted(people, "env.features", layout)
        users += log_users.read_users(people, joined, rows, saved, writer, warnings)
        users.sort(key=lambda column: (fold(column.name), column.name))  # as if one file held them all
    warnings += rare_classes("env.arm", columns[0])
    warnings += giveaways(users, columns[0].values, "the arm")
    warnings += giveaways(users, columns[1].values, "the reward")
    facts["has_features"] = bool(users)
    if not users:
        users, coding = constant, Coding(coding="one_hot", scaling="none", intercept=False)
    facts["coding"] = encode_features(writer, "users", users, coding, times)
    return facts | _write_units(writer, facts["arms"], units[0] if units else None)


def _names_by_file(
    layout: LogColumns, table: TableFile, catalogue: TableFile | None, people: TableFile | None
) -> tuple[_Names, _Names, _Names]:
    """Those of the log, of its items and of its users."""

    def of_people(key: str, names: list[str]) -> list[str]:
        return [name for name in names if people and log_users.lies_in(people, table, key, name, layout.unit)]

    joined, joined_hashed = of_people("env.features", layout.features), of_people("env.hashed", layout.hashed)
    features = [name for name in layout.features if name not in joined]
    hashed = [name for name in layout.hashed if name not in joined_hashed]
    items_hashed = [name for name in hashed if catalogue and table.column("env.hashed", name) is None]

    key, arm = "env.categorical", table.find("env.arm", layout.arm)
    categorical = [name for name in layout.categorical if table.column(key, name) != arm]
    of_items = [name for name in categorical if catalogue and catalogue.column(key, name) is not None]
    of_users = [name for name in categorical if fold(name) in map(fold, joined)]
    own = {table.find("env.features", name) for name in features}
    categorical = [n for n in categorical if n not in of_items + of_users or table.column(key, n) in own]
    return (
        _Names(features, categorical, [name for name in hashed if name not in items_hashed]),
        _Names(layout.item_features, of_items, items_hashed),
        _Names(joined, of_users, joined_hashed),
    )


def _read_choices(
    writer: Writer, table: TableFile, layout: LogColumns, saved: FileSettings, facts: Any, per_arm: bool
) -> None:
    """The arms on offer and the proposed ones, where the log has them."""
    arms, proposed = facts["arms"], None
    if layout.proposed is not None:
        proposed = log_columns.read_proposals(table, layout.proposed, arms, saved)
        writer.append("proposed", proposed)
    if layout.offered is None:
        return
    shown = writer.read("shown")
    pools, pool_of, sizes, unshown = log_columns.read_offers(table, layout.offered, shown, arms, saved)
    writer.append("pools", pools if per_arm else log_columns.in_place(pools, len(arms)))
    writer.append("pool_of", pool_of)
    if layout.propensity is None:
        writer.append("propensities", 1 / sizes)
    if unshown:
        facts["warnings"].append(f"the log never shows {listed(unshown)}, so no agent is offered them")
    if proposed is not None and not (fits := (pools[pool_of] == proposed[:, None]).any(1)).all():
        row = int(fits.argmin())
        raise InputError(
            f"{table.where(row)}: the proposed arm, {quoted(arms[proposed[row]])}, was not on offer; no log "
            "can judge an arm that had no chance"
        )


def _write_units(writer: Writer, arms: list[str], codes: NDArray[Any] | None) -> dict[str, Any]:
    """`codes` are those of env.unit. An event that lacks one stands alone."""
    log = _log_of(lambda name: writer.read(name) if name in writer.layout else None, arms)
    named = None if codes is None else np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    units = find_units(log, named)
    if units.of_events is not None:
        writer.append("units", units.of_events)
    return {"kinships": units.kinships, "copies": units.copies, "unexplained": units.unexplained}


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
    named: _Names,
    facts: dict[str, Any],
    saved: FileSettings,
    writer: Writer,
) -> list[Column]:
    """The features of the log's arms, in their order."""
    key = wanted(table, "env.arm", layout.arm, "arm", 100 * limits.CANDIDATES)
    features = named.wanted(table, "env.item_features", layout, [key.column])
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
