"""Logs kept as tables: a user's own, and the Open Bandit Dataset."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import Count, FilePath, settings
from bandit_sweep.data import sources
from bandit_sweep.data.user_tables.file_settings import PLAIN_CSV, users_file
from bandit_sweep.envs.shared.base import UsersRewards
from bandit_sweep.envs.shared.log import LogEnvironment, Pool
from bandit_sweep.errors import InputError
from bandit_sweep.features.kind import Coding
from bandit_sweep.features.schema import Schema
from bandit_sweep.features.users import read_users
from bandit_sweep.formats.click_log import LogFiles, LogKeys, open_beside, read_clicks
from bandit_sweep.logs.log import Log


@settings
class Logged(LogKeys, UsersRewards, LogEnvironment):
    path: FilePath
    items: FilePath | None
    users: FilePath | None
    name: str | None  # what the report calls it
    pool: Pool
    scale_rewards: bool

    def __post_init__(self) -> None:
        if (self.propensity is None) == (self.logging is None):
            raise InputError(
                "env=logged needs exactly one of env.propensity=COLUMN (the chance of the arm that was "
                "shown), env.logging=uniform (every arm had the same chance) and env.logging=fixed (each "
                "had a chance of its own, which never changed)"
            )
        if self.logging == "fixed" and self.offered is not None:
            raise InputError(
                "env.logging=fixed gives each arm one chance, but with env.offered that depends on the "
                "others on offer: give the chances in env.propensity"
            )
        if self.items is None and self.item_features is not None:
            raise InputError("env.item_features names columns of env.items, which is not set")
        if self.users is not None and not self.unit:
            raise InputError("env.users needs env.unit=COLUMN, the column that names the user in both files")
        if self.pool is not None and self.evaluation == "replay":
            for key in ("offered", "proposed"):
                if getattr(self, key) is not None:
                    raise InputError(f"env.pool draws the arms on offer at random, so env.{key} rules it out")

    def read(self) -> Log:
        files = LogFiles(
            users_file("env.path", self.path),
            None if self.items is None else users_file("env.items", self.items),
            None if self.users is None else users_file("env.users", self.users),
        )
        # With an intercept on each side, the products include the user's and the item's own features.
        intercept = self.intercept and self.interactions
        coding = Coding(coding=self.coding, scaling=self.scaling, intercept=intercept)
        return read_clicks(files, self, coding, any_order=self.shuffle and self.evaluation == "offline")

    @cached_property
    def schema(self) -> Schema:
        schema = super().schema
        if self.users is None or not self.unit:
            return schema
        table = open_beside(Path(self.users), self, [*schema.column_names, self.unit])
        users, _ = read_users(table, self.unit, schema.kinds, self, decimal_is_known=bool(self.decimal))
        return replace(schema, users=users)

    def describe(self) -> DataDescription:
        data = super().describe()
        return replace(data, checksum=self.checksum_with_encoder(data.checksum))

    def warnings(self) -> list[str]:
        unused = self.pool is not None and self.evaluation == "offline"
        return (
            super().warnings()
            + ["env.pool plays no part offline: to use it, set env.evaluation=replay"] * unused
        )

    def all_rewards(self) -> NDArray[Any]:
        return self.log.rewards

    def unused_settings(self) -> set[str]:
        unused = {"env.path", "env.items", "env.users", "env.name"} | super().unused_settings()
        unused |= self.unused_options(*self.log.source.details.values())
        return unused | ({"env.interactions"} if self.items is None else set())


@settings
class OpenBandit(Coding, LogEnvironment):
    """ZOZOTOWN's log. Users' categories are always one-hot; `coding` is the items'."""

    data: tuple[sources.Source, sources.Source]  # the log and its items
    events: Count  # in the publisher's log
    pool: Pool

    def read(self) -> Log:
        files = sources.locate(self.data)
        users, items = ([f"{side}_feature_{index}" for index in range(4)] for side in ("user", "item"))
        keys = LogKeys(
            arm="item_id",
            reward="click",
            propensity="propensity_score",
            logging=None,
            time=None,
            features=users,
            item_features=items,
            categorical=users + items[1:],
            interactions=True,
            hashed=[],
            hash_size=256,
            text=[],
            encoder="none",
            vectors=[],
            components=None,
            offered=None,
            unit=None,
            proposed=None,
            coding="one_hot",
            scaling=self.scaling,
            intercept=self.intercept,
            **PLAIN_CSV.file_settings(),
        )
        log = read_clicks(LogFiles(*files), keys, self)
        warnings = sources.doubts([file.record() for file in files])
        if len(log) != self.events:
            warnings = [f"{self.data[0].name} has {len(log):,} events, not the publisher's {self.events:,}"]
        sample = len(log) != self.events or any(file.publishers is False for file in files)
        contexts = f"one-hot users by items, items' {self.preprocessing()}"
        return replace(
            log,
            source=log.source._replace(
                contexts=contexts, sample=sample, notes=(), warnings=warnings, details={}
            ),
        )

    def downloads(self) -> list[str]:
        return sources.downloads(self.data)

    def unused_settings(self) -> set[str]:
        return {"env.data", "env.events"} | super().unused_settings()
