"""Logs kept as tables: a user's own, and the Open Bandit Dataset."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import Count, FilePath, settings
from bandit_sweep.data import limits, sources
from bandit_sweep.data.cache import digest
from bandit_sweep.data.encode import Coding
from bandit_sweep.data.event_log import Log
from bandit_sweep.data.log_faults import Fault, absent_arms, contradicted_chances
from bandit_sweep.data.log_units import is_sorted
from bandit_sweep.data.row_format import RowFormat
from bandit_sweep.data.text_input import listed
from bandit_sweep.data.user_tables.click_log import LogColumns, LogFiles, load_clicks
from bandit_sweep.data.user_tables.doubts import sorted_warnings
from bandit_sweep.data.user_tables.features import understood
from bandit_sweep.data.user_tables.file_settings import FileSettings, users_file
from bandit_sweep.envs.shared.offline import OfflineOrReplay
from bandit_sweep.envs.shared.replay import Replay, Term
from bandit_sweep.envs.shared.scaled_rewards import ScaledRewards
from bandit_sweep.errors import InputError

_MANY_COPIES = 0.02  # of the events: an agent that learns them by heart could then win a replay
_PLAIN_CSV = FileSettings(
    encoding="utf-8", header_line=1, separator="comma", decimal=None, missing=[], spellings=None
)
_KINSHIPS = {
    "named": "share a value of env.unit",
    "copies": "are copies of one row, as far as their features and arms tell (rows repeat)",
    "features": "have the very same features, as one user's do (rows repeat; env.unit can name the user)",
    "neighbours": "lie in one stretch of the file, since events repeat or resemble their neighbours",
}


@settings
class TabularLog(Coding, OfflineOrReplay):
    pool: Annotated[Count, Field(ge=2, le=limits.ARMS)] | None
    shuffle: bool

    def _replay_of(self, loaded: tuple[Log, dict[str, Any]], terms: tuple[Term, ...]) -> Replay:
        log, self._facts = loaded
        if self.evaluation == "offline":  # a policy chooses among all the arms on offer
            return Replay(log, terms, None, self.shuffle)
        arms = len(log.arm_names)
        if self.pool is not None and self.pool > arms:
            raise InputError(f"env.pool={self.pool}: should be at most {arms:,}, the arms in the log")
        if self.pool is None and log.pools is None and arms > limits.ARMS:
            raise InputError(
                f"the log shows {arms:,} arms, and the limit for one event is {limits.ARMS:,}: set env.pool"
            )
        return Replay(log, terms, None if self.pool == arms else self.pool, self.shuffle)

    def _description(
        self, files: Sequence[sources.File], contexts: str, sample: bool, details: dict[str, Any]
    ) -> DataDescription:
        order = "events shuffled" if self.shuffle else "events in the file's order"
        pool = f", pools of {self.replay.pool}" if self.replay.pool else ""
        doubt = ", propensities that the log contradicts" if self._contradiction else ""
        return DataDescription(
            checksum=digest([file.sha256 for file in files]),
            preprocessing=f"{order}, {contexts}{pool}{doubt}",
            files=[file.record() for file in files],
            rows=len(self.replay.log),
            sample=sample,
            arm_names=self.replay.log.arm_names,
            details=self.details()
            | {"faults": self._faults, "gaps": self._gaps, "dependence": self._dependence}
            | details,
        )

    def notes(self) -> list[str]:
        return super().notes() + [self._dependence] * (self._facts["kinships"] == ["named"])

    def warnings(self) -> list[str]:
        log, warnings = self.replay.log, super().warnings() + self._faults + self._gaps
        if set(self._facts["kinships"]) - {"named"}:
            warnings.append(self._dependence)
        if self.shuffle or self._absence:  # shuffling would only hide that
            return warnings
        orders = {"arm": log.shown, "reward": log.rewards}
        if log.pools is not None or log.units is not None:  # they make neighbours alike in any order
            orders = {by: values for by, values in orders.items() if is_sorted(values)}
        return warnings + [
            warning for by, values in orders.items() for warning in sorted_warnings(by, values)
        ]

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | ({"env.pool"} if self.evaluation == "offline" else set())

    def _row_format(self, saved: FileSettings) -> RowFormat:
        replay = self.replay
        encoding = self._facts["encoding"].as_json() if self._facts["has_features"] else None
        format = RowFormat(replay.log.arm_names, encoding, saved.file_settings())
        if replay.log.items is None:
            return format
        return replace(format, user_factors=replay.user_factors, item_factors=replay.item_factors)

    @cached_property
    def _absence(self) -> Fault | None:
        return absent_arms(self.replay.log)

    @cached_property
    def _contradiction(self) -> Fault | None:
        return contradicted_chances(self.replay.log)

    @cached_property
    def _faults(self) -> list[str]:
        """What biases the estimates, so that the report names no winner."""
        fault = self._absence or self._contradiction
        faults = [fault.text] if fault and not self._gaps else []
        if self._facts["unexplained"] and not faults:
            faults.append(
                "events with the same features show the same arm more often than their chances allow: either "
                "rows repeat (remove the copies, or name their env.unit), or the chances are wrong"
            )
        if self.evaluation == "replay" and self._facts["copies"] > _MANY_COPIES:
            faults.append(
                f"rows repeat (about {min(self._facts['copies'], 1):.0%} are copies), and in replay an agent "
                "can learn the first by heart: remove the copies, or set env.evaluation=offline"
            )
        return faults

    @cached_property
    def _gaps(self) -> list[str]:
        """A logging policy may give arms up. Offline, the weights show which agents that hinders."""
        found, chances = [*filter(None, (self._absence, self._contradiction))], self.replay.log.propensities
        if self.evaluation == "replay" or not found or chances.min() == chances.max():
            return []
        if not all(fault.only_gaps for fault in found):
            return []
        return [f"{found[0].text}. Until then, only an agent that seldom chooses such an arm can be judged"]

    @cached_property
    def _dependence(self) -> str:
        """Empty if the events are independent."""
        details, kinships = self.details(), [_KINSHIPS[kinship] for kinship in self._facts["kinships"]]
        return (
            f"the {details['events']:,} events count as {details['units']:,} independent units: those of a "
            f"unit {', or '.join(kinships)}"
        ) * bool(kinships)


@settings
class Logged(ScaledRewards, LogColumns, FileSettings, TabularLog):
    path: FilePath
    logging: Literal["uniform"] | None
    items: FilePath | None
    users: FilePath | None
    name: str | None  # what the report calls it

    def __post_init__(self) -> None:
        if (self.propensity is None) == (self.logging is None):
            raise InputError(
                "env=logged needs exactly one of env.propensity=COLUMN (the chance of the arm that was "
                "shown) and env.logging=uniform (every arm had the same chance)"
            )
        if self.items is None and self.item_features is not None:
            raise InputError("env.item_features names columns of env.items, which is not set")
        if self.users is not None and self.unit is None:
            raise InputError("env.users needs env.unit=COLUMN, the column that names the user in both files")
        if self.pool is not None and self.evaluation == "replay":
            for key in ("offered", "proposed"):
                if getattr(self, key) is not None:
                    raise InputError(f"env.pool draws the arms on offer at random, so env.{key} rules it out")

    def load(self) -> Replay:
        self._files = LogFiles(
            users_file("env.path", self.path),
            None if self.items is None else users_file("env.items", self.items),
            None if self.users is None else users_file("env.users", self.users),
        )
        # With an intercept on each side, the products include the user's and the item's own features.
        items = Coding(
            coding=self.coding, scaling=self.scaling, intercept=self.intercept and self.interactions
        )
        loaded = load_clicks(self._files, self, self, (self, items))
        return self._replay_of(loaded, ("product",) if self.interactions else ("user", "item"))

    def describe(self) -> DataDescription:
        codings = self._codings()
        contexts = self.preprocessing(any(coding["categorical"] for coding in codings.values()))
        if self.items is not None:
            contexts += ", user-by-item terms" if self.interactions else ", user and item side by side"
        return self._description(self._files.all, contexts, False, codings)

    def notes(self) -> list[str]:
        log, (events, items, users) = self.replay.log, self._files
        read = [f"{events.name}{f' with {users.name}' if users else ''}: {understood(self._facts['coding'])}"]
        if items:
            read.append(f"{items.name}: {understood(self._facts['item_coding'])}")
        shape = f"{len(log.arm_names):,} arms ({listed(log.arm_names)}), contexts of {self.replay.features:,}"
        return [*read, shape, *super().notes()]

    def warnings(self) -> list[str]:
        return super().warnings() + list(self._facts["warnings"])

    def unused_settings(self) -> set[str]:
        unused = {"env.path", "env.items", "env.users", "env.name"} | super().unused_settings()
        unused |= set() if self.hashed else {"env.hash_size"}
        return unused | {"env.interactions"} if self.items is None else unused

    @cached_property
    def row_format(self) -> RowFormat:
        format, users = self._row_format(self), None
        if self.users is not None and self.unit is not None:
            from bandit_sweep.data.user_tables.users_table import users_table  # which loads pandas

            users = users_table(Path(self.users), self.unit, self._facts["encoding"], self)
        return replace(format, offered=self.offered, users=users)

    def all_rewards(self) -> NDArray[Any]:
        return self.replay.log.rewards

    def _codings(self) -> dict[str, Any]:
        names = ["coding"] if self.replay.log.items is None else ["coding", "item_coding"]
        return {name: self._facts[name] for name in names}


@settings
class OpenBandit(TabularLog):
    """ZOZOTOWN's log. Users' categories are always one-hot; `coding` is the items'."""

    data: tuple[sources.Source, sources.Source]  # the log and its items
    events: Count  # in the publisher's log

    def load(self) -> Replay:
        self._files = sources.locate(self.data)
        users, items = ([f"{side}_feature_{index}" for index in range(4)] for side in ("user", "item"))
        layout = LogColumns(
            arm="item_id",
            reward="click",
            propensity="propensity_score",
            features=users,
            item_features=items,
            categorical=users + items[1:],
            interactions=True,
            hashed=[],
            hash_size=256,
            offered=None,
            unit=None,
            proposed=None,
        )
        one_hot = Coding(coding="one_hot", scaling=self.scaling, intercept=self.intercept)
        return self._replay_of(
            load_clicks(LogFiles(*self._files), layout, _PLAIN_CSV, (one_hot, self)), ("product",)
        )

    def describe(self) -> DataDescription:
        sample = len(self.replay.log) != self.events or any(file.publishers is False for file in self._files)
        contexts = f"one-hot users by items, items' {self.preprocessing()}"
        return self._description(self._files, contexts, sample, {})

    @cached_property
    def row_format(self) -> RowFormat:
        return self._row_format(_PLAIN_CSV)

    def downloads(self) -> list[str]:
        return sources.downloads(self.data)

    def warnings(self) -> list[str]:
        data = self.describe()
        if data.rows == self.events:
            return sources.doubts(data.files) + super().warnings()
        part = f"{self.data[0].name} has {data.rows:,} events, not the publisher's {self.events:,}"
        return [part, *super().warnings()]

    def unused_settings(self) -> set[str]:
        return {"env.data", "env.events"} | super().unused_settings()
