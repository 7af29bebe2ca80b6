"""Any classification table of OpenML as a bandit: an arm for each class, paying 1 if it is the row's."""

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data.sources import Source
from bandit_sweep.envs.published import Published
from bandit_sweep.envs.shared.rows import RewardTable
from bandit_sweep.formats import openml


@settings
class OpenML(Published):
    id: PositiveCount

    def files(self) -> tuple[Source, ...]:
        return ()  # scikit-learn keeps them

    def downloads(self) -> list[str]:
        return [] if openml.is_loaded(self.id, self) else [f"https://www.openml.org/d/{self.id}"]

    def has_categories(self) -> bool:
        return True  # or missing numbers, which `coding` also decides

    def caps_rounds(self) -> bool:
        return True

    def load(self) -> RewardTable:
        arrays, facts = openml.load(self.id, self)
        self._warnings: list[str] = facts["warnings"]
        description = DataDescription(
            checksum=facts["md5"],
            preprocessing=self.preprocessing(bool(facts["coding"]["categorical"])),
            rows=len(arrays["x"]),
            arm_names=facts["arms"],
            details={"name": facts["name"], "coding": facts["coding"]},
        )
        return RewardTable(arrays["x"], arrays["labels"], description)

    def notes(self) -> list[str]:
        data = self.describe()
        return [f"OpenML's table {self.id} is {data.details['name']}: {data.rows:,} rows, {self.arms:,} arms"]

    def warnings(self) -> list[str]:
        return super().warnings() + self._warnings
