"""Logs kept as tables: a user's own, and the Open Bandit Dataset."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import Count, FilePath, settings
from bandit_sweep.data import limits, sources
from bandit_sweep.data.cache import digest
from bandit_sweep.data.encode import Coding
from bandit_sweep.data.event_log import Log
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.click_log import LogColumns, load_clicks
from bandit_sweep.data.user_tables.doubts import sorted_warnings
from bandit_sweep.data.user_tables.features import understood
from bandit_sweep.data.user_tables.file_settings import FileSettings, users_file
from bandit_sweep.envs.shared.replay import Replay, ReplayEnvironment, Term
from bandit_sweep.envs.shared.scaled_rewards import ScaledRewards
from bandit_sweep.errors import InputError


@settings
class TabularLog(Coding, ReplayEnvironment):
    pool: Annotated[Count, Field(ge=2, le=limits.ARMS)] | None
    shuffle: bool

    def _replay_of(self, log: Log, terms: tuple[Term, ...]) -> Replay:
        arms = len(log.arm_names)
        if self.pool is not None and self.pool > arms:
            raise InputError(f"env.pool={self.pool}: should be at most {arms:,}, the arms in the log")
        if self.pool is None and arms > limits.ARMS:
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
            details=self.details() | details,
        )

    def warnings(self) -> list[str]:
        log, warnings = self.replay.log, super().warnings() + self._contradiction
        if self.shuffle:
            return warnings
        return warnings + sorted_warnings("arm", log.shown) + sorted_warnings("reward", log.rewards)

    @cached_property
    def _contradiction(self) -> list[str]:
        """If every arm had a chance in every event, and the propensities are those chances, then each arm's
        1 / propensity sums to about the number of events."""
        log = self.replay.log
        weights = np.bincount(log.shown, 1 / log.propensities)
        squares = np.bincount(log.shown, log.propensities**-2.0)
        share = weights / len(log)
        error = np.sqrt(squares / np.minimum(share, 1)) / len(log)
        worst = int((np.abs(share - 1) / error).argmax())
        if abs(share[worst] - 1) < max(5 * error[worst], 0.05):
            return []
        return [
            f"arm {quoted(log.arm_names[worst])} was shown {share[worst]:.2g} times as often as its chances "
            "imply, so the CTRs will be biased: env.propensity should hold the true chances (or "
            "env.logging=uniform be true), and every arm should have been possible in every event"
        ]


@settings
class Logged(ScaledRewards, LogColumns, FileSettings, TabularLog):
    path: FilePath
    logging: Literal["uniform"] | None
    items: FilePath | None

    def __post_init__(self) -> None:
        if (self.propensity is None) == (self.logging is None):
            raise InputError(
                "env=logged needs exactly one of env.propensity=COLUMN (the chance of the arm that was "
                "shown) and env.logging=uniform (every arm had the same chance)"
            )
        if self.items is None and self.item_features is not None:
            raise InputError("env.item_features names columns of env.items, which is not set")

    def load(self) -> Replay:
        self._files = [users_file("env.path", self.path)]
        if self.items is not None:
            self._files.append(users_file("env.items", self.items))
        # With an intercept on each side, the products include the user's and the item's own features.
        items = Coding(
            coding=self.coding, scaling=self.scaling, intercept=self.intercept and self.interactions
        )
        log, self._facts = load_clicks(self._files, self, self, (self, items))
        return self._replay_of(log, ("product",) if self.interactions else ("user", "item"))

    def describe(self) -> DataDescription:
        codings = self._codings()
        contexts = self.preprocessing(any(coding["categorical"] for coding in codings.values()))
        if self.items is not None:
            contexts += ", user-by-item terms" if self.interactions else ", user and item side by side"
        return self._description(self._files, contexts, False, codings)

    def notes(self) -> list[str]:
        log = self.replay.log
        read = [
            f"{file.name}: {understood(coding)}"
            for file, coding in zip(self._files, self._codings().values(), strict=True)
        ]
        shape = f"{len(log.arm_names):,} arms ({listed(log.arm_names)}), contexts of {self.replay.features:,}"
        return [*read, shape, *super().notes()]

    def warnings(self) -> list[str]:
        return super().warnings() + list(self._facts["warnings"])

    def unused_settings(self) -> set[str]:
        unused = {"env.path", "env.items"} | super().unused_settings()
        return unused | {"env.interactions"} if self.items is None else unused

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
        )
        saved = FileSettings(
            encoding="utf-8", header_line=1, separator="comma", decimal=None, missing=[], spellings=None
        )
        one_hot = Coding(coding="one_hot", scaling=self.scaling, intercept=self.intercept)
        return self._replay_of(load_clicks(self._files, layout, saved, (one_hot, self))[0], ("product",))

    def describe(self) -> DataDescription:
        sample = len(self.replay.log) != self.events or any(file.publishers is False for file in self._files)
        contexts = f"one-hot users by items, items' {self.preprocessing()}"
        return self._description(self._files, contexts, sample, {})

    def downloads(self) -> list[str]:
        return sources.downloads(self.data)

    def warnings(self) -> list[str]:
        data = self.describe()
        if data.rows == self.events:
            return sources.doubts(data.files) + super().warnings()
        part = f"{self.data[0].name} has {data.rows:,} events, not the publisher's {self.events:,}"
        return [part, *super().warnings()]

    def unused_settings(self) -> set[str]:
        return {"env.data", "env.events"}
