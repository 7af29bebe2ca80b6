"""A user's table. A row is a round, with a label (the arm that pays 1) or a reward for each arm."""

from typing import Any

import numpy as np

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import FilePath, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import listed
from bandit_sweep.data.user_tables.column_types import WantedColumn, read_columns, wanted
from bandit_sweep.data.user_tables.features import (
    check_arms,
    encode_features,
    outcomes_of,
    sorted_warnings,
    understood,
    wanted_features,
)
from bandit_sweep.data.user_tables.file_settings import FileSettings, Names, users_file
from bandit_sweep.data.user_tables.table_file import TableFile, open_table
from bandit_sweep.envs.shared.rows import Rows, RowsEnvironment
from bandit_sweep.errors import InputError


@settings
class Table(FileSettings, RowsEnvironment):
    path: FilePath
    label: str | None
    rewards: Names | None
    features: Names | None  # None: every other column
    ignore: Names
    categorical: Names

    def __post_init__(self) -> None:
        if (self.label is None) == (self.rewards is None):
            raise InputError(
                "env=table needs exactly one of env.label=COLUMN (the right arm) and 'env.rewards=[A,B,...]' "
                "(a column for each arm)"
            )
        if self.rewards is not None and not 2 <= len(self.rewards) <= limits.ARMS:
            raise InputError(
                f"env.rewards: should name 2 to {limits.ARMS:,} columns, not {len(self.rewards):,}"
            )

    def load(self) -> Rows:
        file = users_file("env.path", self.path)
        chosen = [self.label, self.rewards, self.features, self.ignore, self.categorical]
        key = {
            "file": file.record(),
            "columns": chosen,
            "read": self.file_key(),
            "coding": self.coding_key(),
        }
        arrays, facts = cached("table", key, lambda writer: self._parse(file, writer))
        self._warnings: list[str] = facts["warnings"]
        description = DataDescription(
            checksum=file.sha256,
            preprocessing=self.preprocessing(bool(facts["coding"]["categorical"])),
            files=[file.record()],
            rows=len(arrays["x"]),
            arm_names=facts["arms"],
            details={"coding": facts["coding"]},
        )
        return Rows(arrays["x"], arrays["outcomes"], description)

    def notes(self) -> list[str]:
        data = self.describe()
        arms = f"{self.arms:,} arms ({listed(data.arm_names or [])})"
        return [
            f"{data.files[0]['name']}: {data.rows:,} rows, {arms}",
            understood(data.details["coding"]),
        ]

    def warnings(self) -> list[str]:
        outcomes = self.rows.outcomes
        if self.shuffle:
            return self._warnings
        return self._warnings + sorted_warnings(
            "the best arm", outcomes.argmax(1) if self.rewards else outcomes
        )

    def unused_settings(self) -> set[str]:
        return {"env.path"} | super().unused_settings()

    def _parse(self, file: File, writer: Writer) -> dict[str, Any]:
        table = open_table(file.path, self)
        if self.label is not None:
            outcomes = [wanted(table, "env.label", self.label, "arm", limits.ARMS)]
        else:
            outcomes = [wanted(table, "env.rewards", name, "outcome") for name in self.rewards or ()]
        columns, warnings = read_columns(
            table, outcomes + self._features(table, outcomes), self, writer.scratch
        )
        if self.label is not None:
            labels = columns[0]
            arms = check_arms("env.label", labels)
            if len(arms) > max(26, len(labels.values) / 2):
                raise InputError(
                    f"env.label={self.label}: {len(arms):,} classes in {len(labels.values):,} rows looks "
                    "like an identifier or a measurement; name a column of classes, or use env.rewards"
                )
            writer.append("outcomes", labels.values.astype(np.int64))
        else:
            arms = [column.name for column in columns[: len(outcomes)]]
            writer.append("outcomes", outcomes_of(columns[: len(outcomes)]))
        if self.features is None and "" in table.names:
            warnings.append(f"column {table.names.index('') + 1} has no name, and is left out")
        coding = encode_features(writer, "x", columns[len(outcomes) :], self)
        return {"arms": arms, "coding": coding, "warnings": warnings}

    def _features(self, table: TableFile, outcomes: list[WantedColumn]) -> list[WantedColumn]:
        ignored = [table.find("env.ignore", name) for name in self.ignore]
        # A label is a set of categories already, so saying so is no fault.
        categorical = [
            name
            for name in self.categorical
            if self.label is None or table.find("env.categorical", name) != outcomes[0].column
        ]
        taken = ignored + [one.column for one in outcomes]
        features = wanted_features(table, "env.features", self.features, categorical, taken)
        if not (features := [one for one in features if one.column not in ignored]):
            raise InputError(f"{table.path.name} has no column left for env.features: it needs one or more")
        return features
