"""Public classification tables as bandits: an arm for each class, paying 1 if it is the row's and else 0."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.messages import choices
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data import pmlb, sources
from bandit_sweep.data.cache import CacheEntry, Writer, cached, digest
from bandit_sweep.envs.shared.rows import RewardTable, RowsEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Column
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
class Delimited(Published):
    """Delimited text, as a subclass's `layout` describes it."""

    @property
    @abstractmethod
    def layout(self) -> TableLayout: ...

    def files(self) -> tuple[sources.Source, ...]:
        return self.layout.files

    def has_categories(self) -> bool:
        return self.layout.has_categories()

    def load(self) -> RewardTable:
        entry = published_table.load(self.layout, self)
        return _table_of(entry, self.preprocessing(self.has_categories()), self.layout.classes)


def _table_of(entry: CacheEntry, preprocessing: str, classes: Sequence[str], **details: Any) -> RewardTable:
    arrays, facts = entry
    description = DataDescription(
        checksum=facts["checksum"],
        preprocessing=preprocessing,
        files=facts["files"],
        rows=len(arrays["x"]),
        sample=not all(record["publishers"] for record in facts["files"]),
        arm_names=list(classes),
        details=details,
    )
    return RewardTable(arrays["x"], arrays["labels" if classes else "numbers"], description)


@settings
class Classification(Delimited):
    data: TableLayout

    def __post_init__(self) -> None:
        if self.data.label is None or len(set(self.data.classes)) < max(len(self.data.classes), 2):
            raise InputError("env.data should have a label, and two or more different classes")

    @property
    def layout(self) -> TableLayout:
        return self.data


@settings
class Pmlb(Delimited):
    """A table of `data/pmlb.yaml`."""

    name: str
    always_caps_rounds = True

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


@settings
class Images(Published):
    """Grey images. They keep their shape, for a convolution, unless an intercept is appended."""

    data: idx.ImageFiles

    def files(self) -> tuple[sources.Source, ...]:
        return self.data.images, self.data.labels

    def context_shape(self, features: int) -> tuple[int, ...]:
        return (features,) if self.intercept else tuple(self.describe().details["shape"])

    def load(self) -> RewardTable:
        entry = idx.load(self.data, self)
        preprocessing = f"pixels divided by 255, {self.preprocessing(categories=False)}"
        return _table_of(entry, preprocessing, self.data.classes, shape=entry.facts["shape"])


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
            Encoding.fit(columns, self).write(writer, "x", columns)
            writer.append("labels", labels)
            return {"checksum": digest([pixels.tolist(), labels.tolist()]), "files": []}

        key = {"scikit-learn": version("scikit-learn"), "coding": self.coding_key(), "version": 2}
        return _table_of(cached("digits", key, build), self.preprocessing(categories=False), "0123456789")
