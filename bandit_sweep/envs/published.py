"""Public classification tables as bandits: an arm for each class, paying 1 if it is the row's and else 0."""

from abc import abstractmethod
from functools import cached_property
from importlib.metadata import version
from typing import Any

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.messages import choices
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data import pmlb, sources
from bandit_sweep.data.cache import CacheEntry, Writer, cached, digest
from bandit_sweep.data.encode import Column, Encoder
from bandit_sweep.envs.shared.rows import RewardTable, RowsEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.formats import idx, published_table
from bandit_sweep.formats.published_table import TableLayout, TextSource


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

    def load(self) -> RewardTable:
        entry, description = load_published(self, self.data)
        return RewardTable(entry.arrays["x"], entry.arrays["labels"], description)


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
class Pmlb(Published):
    """A table of `data/pmlb.yaml`."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in pmlb.manifest():
            raise InputError(
                f"env.name={self.name}: no such table; {choices(self.name, pmlb.manifest())}. "
                f"On the command line, {', '.join(pmlb.SUITES)} each stand for several"
            )

    @cached_property
    def layout(self) -> TableLayout:
        table = pmlb.manifest()[self.name]
        file = TextSource(
            name=f"pmlb/{self.name}.tsv.gz",
            urls=(table["url"],),
            **{key: table[key] for key in ("sha256", "text_sha256", "rows", "first_row_crc32")},
        )
        return TableLayout(
            files=(file,),
            columns=table["features"] + 1,
            format="tabs",
            header=True,
            label=table["features"],
            classes=tuple(map(str, table["classes"])),
            categorical="all" if table["categorical"] == "all" else tuple(table["categorical"]),
        )

    def files(self) -> tuple[sources.Source, ...]:
        return self.layout.files

    def has_categories(self) -> bool:
        return self.layout.has_categories()

    def caps_rounds(self) -> bool:
        return True

    def load(self) -> RewardTable:
        entry, description = load_published(self, self.layout)
        return RewardTable(entry.arrays["x"], entry.arrays["labels"], description)


@settings
class Images(Published):
    """Grey images. They keep their shape, for a convolution, unless an intercept is appended."""

    data: idx.ImageFiles

    def files(self) -> tuple[sources.Source, ...]:
        return self.data.images, self.data.labels

    def context_shape(self, features: int) -> tuple[int, ...]:
        return (features,) if self.intercept else tuple(self.describe().details["shape"])

    def load(self) -> RewardTable:
        arrays, facts = idx.load(self.data, self)
        description = DataDescription(
            checksum=facts["checksum"],
            preprocessing=f"pixels divided by 255, {self.preprocessing(categories=False)}",
            files=facts["files"],
            rows=len(arrays["x"]),
            sample=not all(record["publishers"] for record in facts["files"]),
            arm_names=list(self.data.classes),
            details={"shape": facts["shape"]},
        )
        return RewardTable(arrays["x"], arrays["labels"], description)


@settings
class Digits(RowsEnvironment):
    """The 1,797 handwritten digits of 8 by 8 pixels that ship with scikit-learn."""

    def unused_settings(self) -> set[str]:
        return {"env.coding"}

    def load(self) -> RewardTable:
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
        return RewardTable(entry.arrays["x"], entry.arrays["labels"], description)
