"""Public classification tables as bandits: an arm for each class, paying 1 if it is the row's and else 0."""

from abc import abstractmethod
from importlib.metadata import version
from typing import Any

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data import sources
from bandit_sweep.data.cache import CacheEntry, Writer, cached, digest
from bandit_sweep.data.encode import Column, Encoder
from bandit_sweep.data.formats import published_table
from bandit_sweep.data.formats.published_table import TableLayout
from bandit_sweep.envs.shared.rows import Rows, RowsEnvironment
from bandit_sweep.errors import InputError


@settings
class Published(RowsEnvironment):
    """A table from a publisher's files, which a subclass describes in a setting named `data`."""

    horizon: PositiveCount  # the rounds of a run that names none, if the data have that many

    @abstractmethod
    def files(self) -> tuple[sources.Source, ...]: ...

    def has_categories(self) -> bool:
        return False

    def own_horizon(self) -> int:
        return int(min(self.horizon, self.most_rounds()))

    def downloads(self) -> list[str]:
        return sources.downloads(self.files())

    def warnings(self) -> list[str]:
        return sources.doubts(self.describe().files)

    def unused_settings(self) -> set[str]:
        """The checksum stands for `data`, and a run's `rounds` for the horizon."""
        return {"env.data", "env.horizon"} | (set() if self.has_categories() else {"env.coding"})


@settings
class Classification(Published):
    data: TableLayout

    def __post_init__(self) -> None:
        if self.data.label is None or len(set(self.data.classes)) < max(len(self.data.classes), 2):
            raise InputError("env.data should have a label, and two or more different classes")

    def files(self) -> tuple[sources.Source, ...]:
        return self.data.files

    def has_categories(self) -> bool:
        return self.data.has_categories()

    def load(self) -> Rows:
        entry, description = load_published(self, self.data)
        return Rows(entry.arrays["x"], entry.arrays["labels"], description)


def load_published(env: RowsEnvironment, layout: TableLayout) -> tuple[CacheEntry, DataDescription]:
    entry = published_table.load(layout, env)
    return entry, DataDescription(
        checksum=entry.facts["checksum"],
        preprocessing=env.preprocessing(layout.has_categories()),
        files=entry.facts["files"],
        rows=len(entry.arrays["x"]),
        sample=not all(record["publishers"] for record in entry.facts["files"]),
        arm_names=list(layout.classes),
    )


@settings
class Digits(RowsEnvironment):
    """The 1,797 handwritten digits of 8 by 8 pixels that ship with scikit-learn."""

    def unused_settings(self) -> set[str]:
        return {"env.coding"}

    def load(self) -> Rows:
        def build(writer: Writer) -> dict[str, Any]:
            from sklearn.datasets import load_digits

            pixels, labels = load_digits(return_X_y=True)
            columns = [Column(str(index), values) for index, values in enumerate(pixels.T)]
            writer.append("x", Encoder(columns, self).encode())
            writer.append("labels", labels)
            return {"checksum": digest([pixels.tolist(), labels.tolist()])}

        entry = cached(
            "digits", {"scikit-learn": version("scikit-learn"), "coding": self.coding_key()}, build
        )
        description = DataDescription(
            checksum=entry.facts["checksum"],
            preprocessing=self.preprocessing(categories=False),
            rows=len(entry.arrays["x"]),
            arm_names=list("0123456789"),
        )
        return Rows(entry.arrays["x"], entry.arrays["labels"], description)
