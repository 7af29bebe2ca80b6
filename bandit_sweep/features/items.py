"""How the file `env.items` was encoded, so that a policy can take further items."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import listed
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features import unfamiliar
from bandit_sweep.features.cells import read_cells
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.products import Term


class Items(NamedTuple):
    encoding: Encoding
    terms: list[Term]  # the parts of an arm's context

    def as_json(self) -> dict[str, Any]:
        return {"encoding": self.encoding.as_json(), "terms": self.terms}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Encoding.from_json(stored["encoding"]), stored["terms"])

    def read(self, table: RawTable, saved: FileSettings) -> tuple[NDArray[np.float32], dict[str, str]]:
        """Each row's features, and any doubts. A number may pass the range of the known items'."""
        kinds = self.encoding.kinds
        found = {kind.name: table.column("the items' column", kind.name) for kind in kinds}
        places = [place for place in found.values() if place is not None]
        if lacking := [name for name, place in found.items() if place is None]:
            raise InputError(f"an item needs {listed(lacking)}: {table.title} has no such column")
        read = read_cells(table, places, saved)
        cells = {name: read[place] for name, place in zip(found, places, strict=True)}
        columns = [kind.parse(cells[kind.name]) for kind in kinds]
        with np.errstate(over="ignore"):
            features = self.encoding.transform(columns)
        if not (finite := (np.abs(features) < 1e18).all(1)).all():
            raise InputError(f"{table.where(int(finite.argmin()))}: a number is far too large")
        return features, unfamiliar.unusual_gaps(kinds, columns) | unfamiliar.unknown_values(columns, cells)
