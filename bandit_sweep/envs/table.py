"""A user's table. A row is a round, with a label (the arm that pays 1) or a reward for each arm."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import FilePath, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import Name, Names, users_file
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.envs.shared.base import UsersRewards
from bandit_sweep.envs.shared.rows import RewardTable, RowsEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.features.column_types import WantedColumn, arms_of, read_columns
from bandit_sweep.features.doubts import leakage, rare_classes, sorted_warnings
from bandit_sweep.features.fitting import (
    FeatureKeys,
    Selection,
    encode_features,
    stored_encoding,
    understood,
    write_no_features,
)
from bandit_sweep.features.patterns import Patterns, may_be_pattern, with_values
from bandit_sweep.features.schema import Schema


@settings
class Table(FeatureKeys, UsersRewards, RowsEnvironment):
    path: FilePath
    name: str | None  # for the report alone
    label: Name | None
    rewards: Names | None
    features: Names | None  # None: every other column
    ignore: Names
    cap_rounds: bool
    scale_rewards: bool

    def __post_init__(self) -> None:
        if (self.label is None) == (self.rewards is None):
            raise InputError(
                "env=table needs exactly one of env.label=COLUMN (the right arm) and 'env.rewards=[A,B,...]' "
                "(a column for each arm)"
            )
        if self.rewards is not None and not any(map(may_be_pattern, self.rewards)):
            _check_count(self.rewards)

    def load(self) -> RewardTable:
        file = users_file("env.path", self.path)
        roles = repr([self.label, self.rewards, self.features, self.ignore])
        key = {"file": file.record(), "roles": roles, "keys": self.cache_key(FeatureKeys)}
        arrays, facts = cached("table", key, lambda writer: self._parse(writer, file))
        self._warnings: list[str] = facts["warnings"]
        self._decisions: list[str] = facts["decisions"]
        self._arrays_in_cache = arrays
        description = DataDescription(
            checksum=self.checksum_with_encoder(file.sha256),
            preprocessing=self.preprocessing(bool(facts["coding"]["categorical"])),
            files=[file.record()],
            rows=len(arrays["x"]),
            arm_names=facts["arms"],
            details={"coding": facts["coding"]},
        )
        return RewardTable(arrays["x"], arrays["outcomes"], description)

    @cached_property
    def schema(self) -> Schema:
        arms, arrays = self.describe().arm_names or [], self._arrays_in_cache
        return Schema(arms, stored_encoding(arrays, "x") if "x_encoding" in arrays else None, self)

    def all_rewards(self) -> NDArray[Any]:
        return self.rows.outcomes if self.rewards else np.array([0, 1])

    def decisions(self) -> list[str]:
        return self._decisions

    def notes(self) -> list[str]:
        data = self.describe()
        arms = f"{self.arms:,} arms ({listed(data.arm_names or [])})"
        size = f"{data.files[0]['name']}: {data.rows:,} rows, {arms}"
        return [*self.decisions(), size, understood(data.details["coding"])]

    def warnings(self) -> list[str]:
        if self.shuffle:
            return self._warnings
        best = self.rows.outcomes.argmax(1) if self.rewards else self.rows.outcomes
        return self._warnings + sorted_warnings("the best arm", best)

    def unused_settings(self) -> set[str]:
        unused = {"env.path", "env.name", "env.cap_rounds"} | super().unused_settings()
        return unused | self.unused_options(self.describe().details["coding"])

    def _parse(self, writer: Writer, file: File) -> dict[str, Any]:
        outcome_names = self.rewards or [self.label or ""]
        wanted = [*outcome_names, *(self.features or ()), *self.ignore, *self.feature_names()]
        table = open_table(file.path, self, wanted)
        return self._expanded(table)._read(writer, table)

    def _expanded(self, table: RawTable) -> Self:
        """With the columns that its patterns match in their place."""
        patterns, kinds = Patterns([table], [self.label]), self.lists_of_kinds().values()
        ignore = patterns.but(self.rewards, self.features, *kinds).expanded("ignore", self.ignore)
        patterns, rewards = patterns.but(ignore), None
        if self.rewards is not None:
            _check_count(rewards := patterns.but(self.features, *kinds).expanded("rewards", self.rewards))
        patterns = patterns.but(rewards)
        features = self.features and patterns.expanded("features", self.features)
        keys = self.without_patterns(patterns, features)
        return with_values(keys, {"ignore": ignore, "rewards": rewards, "features": features})

    def _read(self, writer: Writer, table: RawTable) -> dict[str, Any]:
        if self.label is not None:
            named = [WantedColumn("env.label", table.find("env.label", self.label), "label", limits.ARMS)]
        else:
            places = [table.find("env.rewards", name) for name in self.rewards or ()]
            named = [WantedColumn("env.rewards", place, "outcome") for place in places]
        asked = named + self._features(table, named)
        columns, warnings, _ = read_columns(table, asked, self, writer.scratch, components=self.components)
        outcomes, features = columns[: len(named)], columns[len(named) :]
        if self.label is not None:
            (labels,) = outcomes
            arms = arms_of("env.label", labels)
            if len(arms) > max(26, len(labels.values) / 2):
                raise InputError(
                    f"env.label={self.label}: {len(arms):,} classes in {len(labels.values):,} rows looks "
                    "like an identifier or a measurement; name a column of classes, or use env.rewards"
                )
            writer.append("outcomes", labels.values.astype(np.int64))
            warnings += rare_classes("env.label", labels)
            warnings += leakage(features, labels.values, f"the label {quoted(labels.name)}")
        else:
            arms = [column.name for column in outcomes]
            rewards = np.stack([column.values for column in outcomes], 1)
            writer.append("outcomes", rewards)
            warnings += leakage(features, rewards.argmax(1), "the best arm")
        if self.features is None and "" in table.names:
            warnings.append(f"column {table.names.index('') + 1} has no name, and is left out")
        rows = len(outcomes[0].values)
        coding = (
            encode_features(writer, "x", features, self) if features else write_no_features(writer, "x", rows)
        )
        return {"arms": arms, "coding": coding, "warnings": warnings, "decisions": table.decisions()}

    def _features(self, table: RawTable, outcomes: list[WantedColumn]) -> list[WantedColumn]:
        ignored = {table.find("env.ignore", name) for name in self.ignore}
        # A label is a set of categories already, so saying so is no fault.
        categorical = [
            name
            for name in self.categorical
            if self.label is None or table.find("env.categorical", name) != outcomes[0].column
        ]
        taken = ignored | {one.column for one in outcomes}
        selection = Selection(self.features, categorical, self.named_kinds() + self.vector_kinds())
        wanted = selection.wanted(table, "env.features", taken)
        return [one for one in wanted if one.column not in ignored]


def _check_count(rewards: list[str]) -> None:
    if not 2 <= len(rewards) <= limits.ARMS:
        raise InputError(f"env.rewards: should name 2 to {limits.ARMS:,} columns, not {len(rewards):,}")
