"""A user's table. A row is a round, with a label (the arm that pays 1) or a reward for each arm."""

from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import FilePath, settings
from bandit_sweep.data import limits
from bandit_sweep.data.text_input import listed
from bandit_sweep.data.user_tables.file_settings import users_file
from bandit_sweep.envs.shared.rows import RewardTable, RowsEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.features.doubts import sorted_warnings
from bandit_sweep.features.fitting import stored_encoding, understood
from bandit_sweep.features.schema import Schema
from bandit_sweep.formats.labelled_table import TableKeys, load_table


@settings
class Table(TableKeys, RowsEnvironment):
    path: FilePath
    name: str | None  # for the report alone
    cap_rounds: bool
    scale_rewards: bool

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

    def load(self) -> RewardTable:
        file = users_file("env.path", self.path)
        arrays, facts = load_table(file, self)
        self._warnings: list[str] = facts["warnings"]
        self._arrays_in_cache = arrays
        description = DataDescription(
            checksum=file.sha256,
            preprocessing=self.preprocessing(bool(facts["coding"]["categorical"])),
            files=[file.record()],
            rows=len(arrays["x"]),
            arm_names=facts["arms"],
            details={"coding": facts["coding"]},
        )
        return RewardTable(arrays["x"], arrays["outcomes"], description)

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.describe().arm_names or [], stored_encoding(self._arrays_in_cache, "x"), self)

    def all_rewards(self) -> NDArray[Any]:
        return self.rows.outcomes if self.rewards else super().all_rewards()

    def caps_rounds(self) -> bool:
        return self.cap_rounds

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
        return {"env.path", "env.name", "env.cap_rounds"} | self.unused_options() | super().unused_settings()
