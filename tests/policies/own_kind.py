"""A further kind of column, and a table that has its key: all that it takes, in one file."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from bandit_sweep.core.settings import settings
from bandit_sweep.envs.table import Table
from bandit_sweep.features.kind import Column, Kind


@dataclass
class Readings(Kind):
    """A list of three numbers, as its first principal components. A missing list is the mean."""

    key = "readings"
    options: ClassVar = {"kept": "readings_kept"}

    kept: int = 0
    mean: list[float] = field(default_factory=list)
    axes: list[list[float]] = field(default_factory=list)

    def parse(self, cells):
        return Column(self.name, np.array([cell or [np.nan] * 3 for cell in cells.array.to_pylist()], float))

    def fit(self, column, coding):
        present = column.values[~column.missing()]
        self.mean = present.mean(0).tolist()
        self.axes = np.linalg.svd(present - self.mean, full_matrices=False)[2][: self.kept].tolist()

    def transform(self, column):
        return np.array(self.axes) @ np.nan_to_num(column.values - self.mean).T

    @property
    def names(self):
        return [f"{self.name}[{at}]" for at in range(self.kept)]


@settings
class ReadingsTable(Table):
    readings: list[str]
    readings_kept: int
