"""A user's table. A row is a round, with a label (the arm that pays 1) or a reward for each arm.

Rewards may have costs, and an arm need not be on offer in every row.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import FilePath, settings
from bandit_sweep.core.spending import KEYS
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import Name, Names, users_file
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.envs.shared.base import UsersRewards
from bandit_sweep.envs.shared.costs import SpendingKeys, mean_costs
from bandit_sweep.envs.shared.rows import RewardTable, RowsEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.features.column_types import WantedColumn, arms_of, kept_rows, read_columns
from bandit_sweep.features.doubts import leakage, rare_classes, sorted_warnings
from bandit_sweep.features.fitting import (
    FeatureKeys,
    Selection,
    encode_features,
    stored_encoding,
    understood,
    write_no_features,
)
from bandit_sweep.features.kind import Column
from bandit_sweep.features.patterns import Patterns, may_be_pattern, with_values
from bandit_sweep.features.schema import Schema
from bandit_sweep.formats.cost_columns import Costs, checked_costs, columns_among, expanded_costs, paired
from bandit_sweep.formats.table_offers import offers_of, shuffled_offers


@settings
class Table(FeatureKeys, SpendingKeys, UsersRewards, RowsEnvironment):
    path: FilePath
    name: str | None  # for the report alone
    label: Name | None
    rewards: Names | None
    costs: Costs | None  # for each of `rewards`
    offered: Name | None  # None: every arm that has a reward in the row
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
        if self.costs is None:
            self.refuse_without_costs(
                "add 'env.costs=[...]', with a column or a number for each of env.rewards"
            )
        elif self.rewards is None:
            raise InputError(
                "env.costs needs env.rewards in place of env.label: it has an entry for each of those"
            )

    def load(self) -> RewardTable:
        file = users_file("env.path", self.path)
        roles = repr([self.label, self.rewards, self.costs, self.offered, self.features, self.ignore])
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
            details={"coding": facts["coding"]} | ({"has_costs": True} if "costs" in arrays else {}),
        )
        further = (arrays.get(name) for name in ("places", "costs", "offered"))
        return RewardTable(arrays["x"], arrays["outcomes"], description, *further)

    @cached_property
    def schema(self) -> Schema:
        arms, arrays = self.describe().arm_names or [], self._arrays_in_cache
        return Schema(
            arms, stored_encoding(arrays, "x") if "x_encoding" in arrays else None, self, self.offered
        )

    def all_rewards(self) -> NDArray[Any]:
        return self.rows.on_offer(self.rows.outcomes) if self.rewards else np.array([0, 1])

    def decisions(self) -> list[str]:
        return self._decisions

    def notes(self) -> list[str]:
        data = self.describe()
        arms = f"{self.arms:,} arms ({listed(data.arm_names or [])})"
        size = f"{data.files[0]['name']}: {data.rows:,} rows, {arms}"
        return [*self.decisions(), size, understood(data.details["coding"]), *mean_costs(self.rows)]

    def warnings(self) -> list[str]:
        if self.shuffle:
            return self._warnings + shuffled_offers(self.rows.offered, self.describe().arm_names or [])
        if self.rows.offered is not None:  # The best arm may then change with the offers.
            return self._warnings
        best = self.rows.outcomes.argmax(1) if self.rewards else self.rows.outcomes
        return self._warnings + sorted_warnings("the best arm", best)

    def unused_settings(self) -> set[str]:
        unused = {"env.path", "env.name", "env.cap_rounds"} | super().unused_settings()
        if self.costs is None:
            unused |= {"env.costs", *KEYS}
        return unused | self.unused_options(self.describe().details["coding"])

    def _parse(self, writer: Writer, file: File) -> dict[str, Any]:
        outcomes = [
            *(self.rewards or ()),
            *columns_among(self.costs),
            *filter(None, [self.label, self.offered]),
        ]
        wanted = [*outcomes, *(self.features or ()), *self.ignore, *self.feature_names()]
        table = open_table(file.path, self, wanted)
        return self._expanded(table)._read(writer, table)

    def _expanded(self, table: RawTable) -> Self:
        """With the columns that its patterns match in their place."""
        patterns, kinds = Patterns([table], [self.label, self.offered]), self.lists_of_kinds().values()
        named = columns_among(self.costs)
        ignore = patterns.but(self.rewards, named, self.features, *kinds).expanded("ignore", self.ignore)
        patterns, rewards, costs = patterns.but(ignore), None, None
        if self.rewards is not None:
            free = patterns.but(self.features, *kinds)
            costs = self.costs and expanded_costs(free.but(self.rewards), self.costs)
            _check_count(rewards := free.but(columns_among(costs)).expanded("rewards", self.rewards))
            if costs is not None:
                costs = paired(table, rewards, costs, rewards != self.rewards, costs != self.costs)
        patterns = patterns.but(rewards, columns_among(costs))
        features = self.features and patterns.expanded("features", self.features)
        keys = self.without_patterns(patterns, features)
        return with_values(keys, {"ignore": ignore, "rewards": rewards, "costs": costs, "features": features})

    def _read(self, writer: Writer, table: RawTable) -> dict[str, Any]:
        if self.label is not None:
            named = [WantedColumn("env.label", table.find("env.label", self.label), "label", limits.ARMS)]
        else:
            places = [table.find("env.rewards", name) for name in self.rewards or ()]
            named = [WantedColumn("env.rewards", place, "reward") for place in places]
        of_costs = dict.fromkeys(table.find("env.costs", name) for name in columns_among(self.costs))
        priced = [WantedColumn("env.costs", place, "cost") for place in of_costs]
        raw = [table.find("env.offered", self.offered)] if self.offered else []
        asked = named + priced + self._features(table, named + priced, raw)
        columns, warnings, cells = read_columns(table, asked, self, writer.scratch, raw, self.components)
        outcomes, features = columns[: len(named)], columns[len(named + priced) :]
        kept, first = kept_rows(table, asked, cells), cells[named[0].column]
        writer.append("places", np.arange(len(first.array))[kept])
        listing = cells[raw[0]].at(kept) if raw else None
        if self.label is not None:
            arms = self._write_labels(writer, outcomes[0], features, warnings)
            offered = offers_of(table, arms, None, listing, warnings)
        else:
            arms, rewards = [one.name for one in outcomes], np.stack([one.values for one in outcomes], 1)
            offered = offers_of(table, arms, ~np.isnan(rewards), listing, warnings)
            writer.append("outcomes", np.nan_to_num(rewards))
            warnings += leakage(features, np.where(offered, rewards, -np.inf).argmax(1), "the best arm")
        if self.costs is not None:
            by_place = dict(zip(of_costs, columns[len(named) :], strict=False))
            own = [
                by_place[table.find("env.costs", one)] if isinstance(one, str) else one for one in self.costs
            ]
            writer.append("costs", checked_costs(own, offered, first.at(kept).where))
        if not offered.all():
            writer.append("offered", offered)
        if self.features is None and "" in table.names:
            warnings.append(f"column {table.names.index('') + 1} has no name, and is left out")
        rows = len(outcomes[0].values)
        coding = (
            encode_features(writer, "x", features, self) if features else write_no_features(writer, "x", rows)
        )
        return {"arms": arms, "coding": coding, "warnings": warnings, "decisions": table.decisions()}

    def _write_labels(
        self, writer: Writer, labels: Column, features: list[Column], warnings: list[str]
    ) -> list[str]:
        """Gives the arms."""
        arms = arms_of("env.label", labels)
        if len(arms) > max(26, len(labels.values) / 2):
            raise InputError(
                f"env.label={self.label}: {len(arms):,} classes in {len(labels.values):,} rows looks "
                "like an identifier or a measurement; name a column of classes, or use env.rewards"
            )
        writer.append("outcomes", labels.values.astype(np.int64))
        warnings += rare_classes("env.label", labels)
        warnings += leakage(features, labels.values, f"the label {quoted(labels.name)}")
        return arms

    def _features(self, table: RawTable, outcomes: list[WantedColumn], raw: list[int]) -> list[WantedColumn]:
        ignored = {table.find("env.ignore", name) for name in self.ignore}
        # A label is a set of categories already, so saying so is no fault.
        categorical = [
            name
            for name in self.categorical
            if self.label is None or table.find("env.categorical", name) != outcomes[0].column
        ]
        taken = {*ignored, *raw, *(one.column for one in outcomes)}
        selection = Selection(self.features, categorical, self.named_kinds() + self.vector_kinds())
        wanted = selection.wanted(table, "env.features", taken)
        return [one for one in wanted if one.column not in ignored]


def _check_count(rewards: list[str]) -> None:
    if not 2 <= len(rewards) <= limits.ARMS:
        raise InputError(f"env.rewards: should name 2 to {limits.ARMS:,} columns, not {len(rewards):,}")
