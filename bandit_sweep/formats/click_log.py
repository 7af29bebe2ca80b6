"""A log kept as a table of events, with tables of its items' and its users' features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.settings import settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings, Name, Names
from bandit_sweep.data.user_tables.names import NameIndex, column_key
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features import fitting
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.column_types import WantedColumn, arms_of, read_columns
from bandit_sweep.features.doubts import leakage, rare_classes
from bandit_sweep.features.fitting import FeatureKeys, Selection
from bandit_sweep.features.items import Items, encode_new_items
from bandit_sweep.features.kind import Coding, Column, columns_of
from bandit_sweep.features.offers import read_offers
from bandit_sweep.features.patterns import Patterns, with_values
from bandit_sweep.features.products import Products
from bandit_sweep.features.schema import Schema
from bandit_sweep.features.times import Timestamp
from bandit_sweep.features.users import UserIndex, join, named_users, only_rows
from bandit_sweep.features.vectors import Vector
from bandit_sweep.formats.spare_columns import EventTimes, event_times, preview, ranks_of
from bandit_sweep.logs.bins import Bins, binned
from bandit_sweep.logs.changes import changes_in
from bandit_sweep.logs.log import Clustering, Log, Source
from bandit_sweep.logs.periods import Periods
from bandit_sweep.logs.unit_columns import with_unit_column
from bandit_sweep.logs.units import with_units

_BY_ROW = ("users", "shown", "rewards", "propensities", "pool_of", "proposed", "times")
_BINNED_COMPONENTS = 4


class LogFiles(NamedTuple):
    events: File
    items: File | None = None
    users: File | None = None


@settings
class LogKeys(FeatureKeys):
    """`categorical`, and the keys of kinds such as `hashed`, may name columns of any of the files."""

    arm: Name
    reward: Name
    propensity: Name | None
    logging: Literal["uniform", "fixed"] | None  # in place of `propensity`
    time: Literal[False] | Name | None  # None: the one column of timestamps, if any; False: there is no order
    features: Names
    item_features: Names | None  # None: all but the arm's
    interactions: bool
    offered: Name | None  # None: every arm, in every event
    unit: Literal[False] | Name | None  # None: whatever is found; False: no column
    proposed: Name | None


def read_clicks(files: LogFiles, keys: LogKeys, item_coding: Coding, any_order: bool = False) -> Log:
    """With `any_order`, a column that only may be the time, such as `week`, can put the events in order."""
    key: dict[str, Any] = {"files": [file and file.record() for file in files], "any_order": any_order}
    key |= {"items": item_coding.coding_key(), "keys": keys.cache_key(LogKeys)}
    arrays, facts = cached(
        "clicks", key, lambda into: _LogParser(into, files, keys).parse(item_coding, any_order)
    )
    arms, codings, width = facts["arms"], facts["codings"], arrays["users"].shape[1]
    encoding = fitting.stored_encoding(arrays, "users") if facts["has_features"] else None
    schema = Schema(arms, encoding, keys, keys.offered, arm_column=str(keys.arm))

    contexts = keys.preprocessing(any(coding["categorical"] for coding in codings.values()))
    title = f"{files.events.name} with {files.users.name}" if files.users else files.events.name
    notes = [f"{title}: {fitting.understood(codings['coding'])}"]
    if files.items:
        terms: Any = ["product"] if keys.interactions else ["user", "item"]
        schema.products = Products.of(width, arrays["items"], terms)
        schema.items = Items(fitting.stored_encoding(arrays, "items"), terms)
        width = len(schema.products.user_factors)
        contexts += ", user-by-item terms" if keys.interactions else ", user and item side by side"
        notes.append(f"{files.items.name}: {fitting.understood(codings['item_coding'])}")
    notes.append(f"{len(arms):,} arms ({listed(arms)}), contexts of {width:,}")
    time = facts["source"]["time"]
    if facts["source"].get("time_is_guess"):
        notes.append(f"column {quoted(time)} may say when each event happened; to settle that, set env.time")
    elif time:
        notes.append(f"column {quoted(time)} says when each event happened; if it does not, set env.time")
    elif time is None:
        notes.append("no column was found that says when each event happened; if there is one, set env.time")
    source = Source(
        [*filter(None, files)], contexts, False, notes, facts["warnings"], codings, **facts["source"]
    )
    log = _log_of(arrays, source._replace(decisions=facts["decisions"]), schema)
    codes = arrays.get("bins", ()) if log.rows is None or not facts["bins"] else arrays["bins"][:, log.rows]
    bins = [Bins(name, own, *rest) for own, (name, *rest) in zip(codes, facts["bins"], strict=True)]
    unshown = (facts["unshown"], arrays["unshown"]) if facts["unshown"] else None
    return replace(
        log, clustering=Clustering(*facts["clustering"]), binned_columns=bins, unshown_items=unshown
    )


def _log_of(arrays: Mapping[str, Any], source: Source, schema: Schema) -> Log:
    own = {name: array for name, array in arrays.items() if name in Log.__dataclass_fields__}
    if "rows" in own:  # The units were found in order of time, and all else is in the file's order.
        own |= {name: own[name][own["rows"]] for name in _BY_ROW if name in own}
    own.setdefault("propensities", np.broadcast_to(1 / len(schema.arm_names), len(arrays["shown"])))
    return Log(source, schema, **own)


def open_beside(path: Path, keys: LogKeys, wanted: Sequence[str]) -> RawTable:
    """The table of a log's items or users. One workbook may hold all three, and env.sheet is the log's."""
    saved = replace(FileSettings(**keys.file_settings()), sheet=None)
    return open_table(path, saved, wanted, of_another=[keys.arm, keys.reward])


class _LogParser:
    """Writes a log's arrays into the cache."""

    def __init__(self, writer: Writer, files: LogFiles, keys: LogKeys) -> None:
        self._writer, self._keys, self._warnings = writer, keys, list[str]()
        named = [keys.arm, keys.reward, keys.propensity, keys.offered, keys.proposed, keys.unit, keys.time]
        wanted = [name for name in named if name] + keys.features + keys.feature_names()
        self._table = open_table(files.events.path, keys, wanted)
        of_items = [keys.arm, *(keys.item_features or ())]
        self._items = files.items and open_beside(files.items.path, keys, of_items)
        self._users = files.users and open_beside(files.users.path, keys, wanted)
        self._keys = self._without_patterns(named)
        in_vectors = columns_of(self._keys.vector_kinds())
        self._preview = preview(self._table, keys, {self._table.column("env.vectors", n) for n in in_vectors})

    def _without_patterns(self, named: Sequence[Any]) -> LogKeys:
        """A pattern passes over the `named` columns, such as the reward's."""
        keys, of_events = self._keys, [table for table in (self._table, self._users) if table]
        features = Patterns(of_events, named).expanded("features", keys.features)
        of_items, tables = keys.item_features, of_events
        if self._items:
            of_items = of_items and Patterns([self._items], [keys.arm]).expanded("item_features", of_items)
            tables = [*of_events, self._items]
        every = [*features, *(self._items.names if self._items and of_items is None else of_items or ())]
        keys = keys.without_patterns(Patterns(tables, named), every)
        return with_values(keys, {"features": features, "item_features": of_items})

    def parse(self, item_coding: Coding, any_order: bool) -> dict[str, Any]:
        writer, keys, table = self._writer, self._keys, self._table
        most = limits.CANDIDATES if self._items else limits.ARMS
        named = [WantedColumn("env.arm", table.find("env.arm", keys.arm), "arm", most)]
        for key, name in {"env.reward": keys.reward, "env.propensity": keys.propensity}.items():
            if name is not None:
                named.append(WantedColumn(key, table.find(key, name), "outcome"))
        raw = {
            "proposed": keys.proposed,
            "offered": keys.offered,
            "unit": keys.unit or None,
            "time": keys.time or None,
        }
        places = {key: table.find(f"env.{key}", name) for key, name in raw.items() if name is not None}
        own, of_items, of_users = self._selections()
        wanted = [*named, *map(self._with_kind, own.wanted(table, "env.features"))]
        if keys.time is None and len(self._preview.times) == 1:
            (places["time"],) = self._preview.times
        may_guess = any_order and keys.time is None and not self._preview.times
        periods = sorted({*self._preview.periods} - {one.column for one in wanted}) if may_guess else []
        # A feature, unless it is hashed, is left to the test of the propensities.
        taken = {one.column for one in wanted if isinstance(one.role, str)}
        taken |= {column for key, column in places.items() if key != "time"}
        spare = [
            column for column in self._preview.identifiers if column not in taken and keys.unit is not False
        ]
        columns, read = self._read(table, wanted, *places.values(), *spare, *periods)
        cells = {key: read[column] for key, column in places.items()}
        (shown, rewards, *propensities), features = columns[: len(named)], columns[len(named) :]
        arms = NameIndex(arms_of("env.arm", shown))
        writer.append("shown", shown.values)
        writer.append("rewards", rewards.values)
        if propensities:
            writer.append("propensities", self._checked(propensities[0], read[named[-1].column]))
        elif keys.logging == "fixed":
            writer.append("propensities", (np.bincount(shown.values) / len(shown.values))[shown.values])
        if keys.proposed:
            writer.append("proposed", _proposals(cells["proposed"], arms))
        if keys.offered:
            self._write_offers(cells["offered"], arms)
        codings, times, unshown = {}, 1, list[str]()
        if self._items:
            codings["item_coding"], unshown = self._write_items(
                self._items, of_items, arms.names, item_coding
            )
            times = len(codings["item_coding"]["features"]) if keys.interactions else 1
        if self._users:
            features += self._user_features(self._users, of_users, cells["unit"])
            features.sort(key=lambda column: fitting.name_order(column.name))  # as if one file held them all
        self._warnings += rare_classes("env.arm", shown)
        self._warnings += leakage(features, rewards.values, "the reward", doubt=0.25)
        if features:
            codings = {"coding": fitting.encode_features(writer, "users", features, keys, times)} | codings
        else:
            codings = {"coding": fitting.write_no_features(writer, "users", len(shown.values))} | codings
        if "time" in cells:
            found = event_times(cells["time"], is_named=keys.time is not None)
        else:
            found = self._guessed_times(arms, [read[at] for at in periods])
        source = {"reward": rewards.name, "fixed": keys.logging == "fixed"} | self._write_times(found)
        return {
            "arms": arms.names,
            "unshown": unshown,
            "has_features": bool(features),
            "codings": codings,
            "source": source,
            "bins": self._write_bins(features),
            "clustering": self._write_units(list(arms.names), cells.get("unit"), [read[at] for at in spare]),
            "warnings": self._warnings,
            "decisions": [
                line for one in (table, self._items, self._users) if one for line in one.decisions()
            ],
        }

    def _with_kind(self, wanted: WantedColumn) -> WantedColumn:
        if wanted.role == "feature" and wanted.column in self._preview.timestamps:
            return wanted._replace(role=Timestamp(self._table.names[wanted.column]))
        return wanted

    def _guessed_times(self, arms: NameIndex, periods: Sequence[Cells]) -> EventTimes | None:
        """The first column along which the log changes. Otherwise the rows' own order is the better guess."""
        for cells in periods:
            if found := event_times(cells, is_named=False):
                arrays = self._written() | {"times": found.clock, "rows": found.order}
                log = _log_of(arrays, Source([], "", time=cells.name), Schema(list(arms.names), None))
                if changes_in(log, Periods(log), in_order=False).latest:
                    return found
        return None

    def _written(self) -> dict[str, Any]:
        return {name: self._writer.read(name) for name in self._writer.layout}

    def _write_times(self, found: EventTimes | None) -> dict[str, Any]:
        """Returns what a `Source` says of them."""
        keys = self._keys
        if keys.time is None and len(several := self._preview.times) > 1:
            self._warnings.append(
                f"columns {listed([self._table.names[at] for at in several])} all hold times, so the file's "
                "order stands for time: name the one that says when each event happened in env.time"
            )
        if found is None:
            return {"time": "" if keys.time is False else None}
        self._writer.append("times", found.clock)
        if (np.diff(found.order) < 0).any():
            self._writer.append("rows", found.order)
        is_guess = keys.time is None and not found.has_calendar
        return {"time": found.column, "has_calendar": found.has_calendar, "time_is_guess": is_guess}

    def _write_bins(self, features: Sequence[Column]) -> list[Any]:
        """Returns each one's fields but its codes."""
        described = []
        for name, codes, *rest in binned([*features, *self._first_components(features)]):
            self._writer.append("bins", codes[None])
            described.append([name, *rest])
        return described

    def _first_components(self, features: Sequence[Column]) -> Iterator[Column]:
        """They stand for a vector where events are split by their features."""
        if not any(column.vectors is not None for column in features):
            return
        written, start = self._written(), 0
        for kind in fitting.stored_encoding(written, "users").kinds:
            width = len(kind.names) - kind.has_gaps if isinstance(kind, Vector) else 0
            for at in range(min(width, _BINNED_COMPONENTS)):
                yield Column(
                    f"component {at + 1} of {kind.name}", written["users"][:, start + at].astype(float)
                )
            start += len(kind.names)

    def _read(self, table: RawTable, asked: Sequence[WantedColumn], *raw: int) -> tuple[list[Column], Any]:
        keys, scratch = self._keys, self._writer.scratch
        columns, warnings, cells = read_columns(table, asked, keys, scratch, raw, keys.components)
        self._warnings += warnings
        return columns, cells

    def _selections(self) -> tuple[Selection, Selection, Selection]:
        """The features of the log, of its items and of its users."""
        keys, table, items = self._keys, self._table, self._items
        joined = [name for name in keys.features if self._is_users("env.features", name)]
        features = [name for name in keys.features if name not in joined]
        kinds = keys.named_kinds()
        users_kinds = [kind for kind in kinds if self._is_users(f"env.{kind.key}", kind.name)]
        kinds = [kind for kind in kinds if kind not in users_kinds]
        items_kinds = [kind for kind in kinds if items and table.column(f"env.{kind.key}", kind.name) is None]

        key, arm = "env.categorical", table.find("env.arm", keys.arm)
        categorical = [name for name in keys.categorical if table.column(key, name) != arm]
        of_items = [name for name in categorical if items and items.column(key, name) is not None]
        of_users = [name for name in categorical if column_key(name) in map(column_key, joined)]
        own = {table.find("env.features", name) for name in features}
        categorical = [n for n in categorical if n not in of_items + of_users or table.column(key, n) in own]
        kinds = [kind for kind in kinds if kind not in items_kinds]

        def is_users(name: str) -> bool:
            return self._is_users("env.vectors", name)

        def is_items(name: str) -> bool:
            return bool(items and items.column("env.vectors", name) is not None)

        def is_own(name: str) -> bool:
            return table.column("env.vectors", name) is not None or not (is_users(name) or is_items(name))

        # Items may well number their vector's columns as users do, so each file that has them has a vector.
        kinds += keys.vector_kinds(is_own)
        return (
            Selection(features, categorical, kinds),
            Selection(keys.item_features, of_items, items_kinds + keys.vector_kinds(is_items)),
            Selection(joined, of_users, users_kinds + keys.vector_kinds(is_users)),
        )

    def _is_users(self, key: str, name: str) -> bool:
        """Whether a feature comes from env.users."""
        users, table = self._users, self._table
        if (
            not users
            or users.column(key, name) is None
            or column_key(name) == column_key(self._keys.unit or "")
        ):
            return False
        if table.column(key, name) is not None:
            raise InputError(
                f"{key}={name}: both {table.title} and {users.title} have that column; rename one"
            )
        return True

    def _checked(self, propensities: Column, cells: Cells) -> NDArray[Any]:
        name, values, *_ = propensities
        if len(bad := np.flatnonzero((values < limits.PROPENSITY) | (values > 1))):
            raise InputError(
                f"{cells.where(int(bad[0]))}: column {quoted(name)} holds {values[bad[0]]:g}, but "
                f"env.propensity is the chance of the arm that was shown: from {limits.PROPENSITY:g} to 1"
            )
        return values

    def _write_offers(self, cells: Cells, arms: NameIndex) -> None:
        writer, offers = self._writer, read_offers(cells, arms, bool(self._items))
        shown, sizes = writer.read("shown"), offers.sizes[offers.pool_of]
        if (slots := offers.slots_of(shown)).min() < 0:
            row = int(slots.argmin())
            raise InputError(
                f"{cells.where(row)}: the arm {quoted(arms.names[shown[row]])} was shown, but column "
                f"{quoted(cells.name)} holds {quoted('|'.join(offers.lists[offers.pool_of[row]].as_py()))}. "
                "env.offered lists the arms on offer, the shown one too: as a list, or joined by |"
            )
        if sizes.max() > limits.ARMS:
            where = cells.where(int(sizes.argmax()))
            raise InputError(f"{where}: {sizes.max():,} arms are on offer, and the limit is {limits.ARMS:,}")
        if self._keys.proposed and (slots := offers.slots_of(proposed := writer.read("proposed"))).min() < 0:
            row = int(slots.argmin())
            raise InputError(
                f"{cells.where(row)}: the proposed arm, {quoted(arms.names[proposed[row]])}, was not on "
                "offer; no log can judge an arm that had no chance"
            )
        writer.append("pools", offers.pools)
        writer.append("pool_of", offers.pool_of)
        if self._keys.propensity is None:
            writer.append("propensities", 1 / sizes)
        if offers.unknown:
            self._warnings.append(
                f"the log never shows {listed(offers.unknown)}, so no agent is offered them"
            )

    def _write_items(
        self, table: RawTable, selection: Selection, arms: Sequence[str], coding: Coding
    ) -> tuple[dict[str, Any], list[str]]:
        """Returns what was understood of the log's arms, and the names of the other items."""
        key = WantedColumn("env.arm", table.find("env.arm", self._keys.arm), "arm", 100 * limits.CANDIDATES)
        if not (features := selection.wanted(table, "env.item_features", [key.column])):
            raise InputError(
                f"env.items: {table.title} should have a column of features beside {self._keys.arm}"
            )
        table.known_names = set(arms)
        (ids, *columns), cells = self._read(table, [key, *features])
        names = list(ids.levels or ())
        rows = only_rows(ids.values, names, cells[key.column].where, "env.items has one an arm")
        places = NameIndex(names).places(arms, self._keys.spellings == "keep")
        if lacking := [arm for arm, place in zip(arms, places, strict=True) if place < 0]:
            raise InputError(
                f"env.items: {table.title} has no row for {listed(lacking)}, which the log shows"
            )
        understood = fitting.encode_features(
            self._writer, "items", [one.at(rows[places]) for one in columns], coding
        )
        others = np.delete(rows, places)
        unshown = [names[code] for code in ids.values[others]]
        if not unshown:
            return understood, []
        never = f"the log never shows {listed(unshown)}, so they are not judged"
        if len(names) > limits.CANDIDATES:
            self._warnings.append(
                f"{never}. A policy has at most {limits.CANDIDATES:,} arms, and leaves them out"
            )
            return understood, []
        self._warnings.append(f"{never}. A policy may still choose them, by their features")
        encoding = fitting.stored_encoding(self._written(), "items")
        used = [one.at(others) for one in columns if one.name in {kind.name for kind in encoding.kinds}]
        encoded, doubts = encode_new_items(encoding, used)
        self._writer.append("unshown", encoded)
        self._warnings += [f"{table.title}: {doubt}" for doubt in doubts.values()]
        return understood, unshown

    def _user_features(self, table: RawTable, selection: Selection, units: Cells) -> list[Column]:
        """Those of each event's user."""
        key = self._keys.unit or ""
        key_column = table.find("env.unit", key)
        if not (features := selection.wanted(table, "env.features")):
            columns = listed([name for name in table.names if name])
            raise InputError(f"env.users: env.features should name a column of {table.title}: {columns}")
        read, cells = self._read(table, features, key_column)
        names, rows = named_users(cells[key_column])
        joined, places = join(units, UserIndex(names), [column.at(rows) for column in read])
        if (places < 0).all():
            raise InputError(
                f"env.users: {table.title} has none of the log's {key} ({listed(units.texts()[1])})"
            )
        if lacking := np.count_nonzero(places < 0):
            self._warnings.append(
                f"{table.title} has no row for the {key} of {lacking:,} of {len(places):,} events: "
                "their features count as missing"
            )
        return [_without_unused_levels(column) for column in joined]

    def _write_units(self, arms: list[str], named: Cells | None, spare: Sequence[Cells]) -> Clustering | None:
        """Finding them takes long, so the cache keeps them. An event that lacks env.unit stands alone."""
        arrays = self._written()
        order = arrays.get("rows", slice(None))
        if named:
            codes = named.texts()[0][order]
            arrays["units"] = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
        columns = {cells.name: ranks[order] for cells in spare if (ranks := ranks_of(cells)) is not None}
        log = with_units(with_unit_column(_log_of(arrays, Source([], ""), Schema(arms, None)), columns))
        if log.units is not None:
            self._writer.append("units", log.units)
        return log.clustering


def _proposals(cells: Cells, arms: NameIndex) -> NDArray[np.int64]:
    if (proposed := cells.places(arms)).min() < 0:
        row = int((proposed < 0).argmax())
        fault = "is empty" if proposed[row] == -1 else f"holds {quoted(cells.array[row].as_py())}"
        raise InputError(
            f"{cells.place(row)} {fault}, but env.proposed should name an arm that the log shows "
            f"({listed(list(arms.names))}): no log can judge an arm that had no chance"
        )
    return proposed


def _without_unused_levels(column: Column) -> Column:
    if column.levels is None:
        return column
    used = np.unique(column.values[column.values >= 0])
    values = np.where(column.values < 0, -1, used.searchsorted(column.values)).astype(np.int32)
    return column._replace(values=values, levels=[column.levels[code] for code in used.tolist()])
