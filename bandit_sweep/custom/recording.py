"""The columns that one run of a user's agent has recorded, with `self.record`."""

import math
from array import array
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray


class Recording:
    """A round in which a column was not recorded has NaN."""

    def __init__(self) -> None:
        self._columns: dict[str, array[float]] = {}

    def write(self, round_: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            column = self._columns.setdefault(name, array("d"))
            column.extend([math.nan] * (round_ + 1 - len(column)))
            column[round_] = value

    def erase_from(self, round_: int) -> None:
        for column in self._columns.values():
            del column[round_:]

    def columns(self, rounds: int) -> dict[str, NDArray[np.float64]]:
        return {
            name: np.concatenate([column[:rounds], np.full(max(rounds - len(column), 0), np.nan)])
            for name, column in self._columns.items()
        }
