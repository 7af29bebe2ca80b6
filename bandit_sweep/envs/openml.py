"""Any classification table of OpenML as a bandit: an arm for each class, paying 1 if it is the row's."""

from functools import partial
from typing import Any

import numpy as np

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import Writer, cached, entry_folder
from bandit_sweep.data.sources import Source
from bandit_sweep.data.text_input import listed
from bandit_sweep.envs.published import Published
from bandit_sweep.envs.shared.rows import RewardTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.kind import Coding, Column
from bandit_sweep.formats.openml_table import fetch_table

VERSION = 2  # in the cache's key: raise it when parsing changes


@settings
class OpenML(Published):
    id: PositiveCount
    always_caps_rounds = True

    def files(self) -> tuple[Source, ...]:
        return ()  # scikit-learn keeps them

    def downloads(self) -> list[str]:
        loaded = entry_folder("openml", self._key()).is_dir()
        return [] if loaded else [f"https://www.openml.org/d/{self.id}"]

    def has_categories(self) -> bool:
        return True  # or missing numbers, which `coding` also decides

    def load(self) -> RewardTable:
        arrays, facts = cached("openml", self._key(), partial(_parse, self.id, self))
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

    def _key(self) -> dict[str, Any]:
        return {"id": self.id, "coding": self.coding_key(), "version": VERSION}


def _parse(number: int, coding: Coding, writer: Writer) -> dict[str, Any]:
    import pandas as pd

    from bandit_sweep.features.fitting import encode_features

    table = fetch_table(number)
    title = f"env.id={number} ({table.details['name']})"
    if (width := len(table.names) - len(table.targets)) > limits.WIDTH:
        raise InputError(f"{title} has {width:,} columns: the limit is {limits.WIDTH:,}")
    frame = table.frame()
    if len(table.targets) != 1 or pd.api.types.is_numeric_dtype(target := frame.pop(table.targets[0])):
        raise InputError(f"{title} is no classification table: it should have one target, of classes")
    labelled = np.asarray(pd.notna(target))
    labels = _categories(table.targets[0], np.asarray(target[labelled]))  # sorted, whatever ARFF's order
    arms = list(labels.levels or ())
    if not 2 <= len(arms) <= limits.ARMS:
        raise InputError(f"{title} should have 2 to {limits.ARMS:,} classes, not {len(arms):,}")
    features, texts = _features(frame[labelled])
    if not features:
        raise InputError(f"{title} has no feature of numbers or categories")

    doubts = [f"columns of dates or free text are left out ({listed(texts)})"] if texts else []
    if not labelled.all():
        doubts.append(f"rows with no label are left out ({(~labelled).sum():,})")
    if table.details["status"] != "active":
        doubts.append("OpenML marks this version as not active")
    writer.append("labels", labels.values.astype(np.int64))
    return {
        "name": table.details["name"],
        "md5": table.details["md5_checksum"],
        "arms": arms,
        "coding": encode_features(writer, "x", features, coding),
        "warnings": [f"{title}: {doubt}" for doubt in doubts],
    }


def _features(frame: Any) -> tuple[list[Column], list[str]]:
    """The columns of numbers and categories, and the names of the others."""
    import pandas as pd

    columns, texts = [], []
    for name, cells in frame.items():
        if cells.dtype == "category":
            columns.append(_categories(name, cells))
        elif pd.api.types.is_numeric_dtype(cells) or cells.isna().all():
            columns.append(Column(name, cells.to_numpy(np.float64, na_value=np.nan)))
        else:
            texts.append(name)
    return columns, texts


def _categories(name: str, cells: Any) -> Column:
    """Only the levels that occur: ARFF may declare others."""
    import pandas as pd

    used = pd.Categorical(cells).remove_unused_categories()
    return Column(name, used.codes.astype(np.int32), [str(level) for level in used.categories])
