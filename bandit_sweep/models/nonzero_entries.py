"""A compact copy of a history's rows, where they are mostly zeros, as one-hot features are."""

import numpy as np

from bandit_sweep.models.history import History

SHARE = 1 / 3  # of a row's features; with more that are not zero, whole rows are as fast
PLACE = np.uint16
ROWS_AT_ONCE = 256  # bounds the memory of listing a whole history


class NonzeroEntries:
    """Each stored row's non-zero `values` and their `places`, [lanes, capacity, slots], padded with zeros."""

    def __init__(self, history: History) -> None:
        self.x = history.x
        self._listed = 0
        self._rows = history.x.flatten(2).numpy()
        self._is_sparse = not history.limit and self._rows.shape[2] <= np.iinfo(PLACE).max
        self._make_room(0)

    def catch_up(self, count: int) -> bool:
        """List the first `count` rows, or return False if they are too dense to gain from it."""
        if not self._is_sparse:
            return False
        slots = np.count_nonzero(self._rows[:, self._listed : count], 2).max(initial=0)
        if slots > SHARE * self._rows.shape[2]:
            self._is_sparse = False
            self._make_room(0)
            return False
        if slots > self.places.shape[2]:
            self._make_room(slots)
        for first in range(self._listed, count, ROWS_AT_ONCE):
            new = np.s_[:, first : min(first + ROWS_AT_ONCE, count)]
            places = (self._rows[new] == 0).argsort(kind="stable")[..., : self.places.shape[2]]
            self.places[new], self.values[new] = places, np.take_along_axis(self._rows[new], places, 2)
        self._listed = count
        return True

    def _make_room(self, slots: int) -> None:
        shape = *self._rows.shape[:2], slots
        self.places, self.values, self._listed = np.empty(shape, PLACE), np.empty(shape, np.float32), 0
