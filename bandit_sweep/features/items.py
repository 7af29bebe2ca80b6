"""How the file `env.items` was encoded, so that a policy can take further items."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.features import unfamiliar
from bandit_sweep.features.decimal_marks import decimal_mark
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Column, columns_of
from bandit_sweep.features.products import Term
from bandit_sweep.features.reading import read_cells
from bandit_sweep.features.scalars import Number
from bandit_sweep.features.vectors import members_of


class Items(NamedTuple):
    encoding: Encoding
    terms: list[Term]  # the parts of an arm's context

    def as_json(self) -> dict[str, Any]:
        return {"encoding": self.encoding.as_json(), "terms": self.terms}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Encoding.from_json(stored["encoding"]), stored["terms"])

    @property
    def columns(self) -> list[str]:
        return columns_of(self.encoding.kinds)

    def read(self, table: RawTable, saved: FileSettings) -> tuple[NDArray[np.float32], dict[str, str]]:
        """Each row's features, and any doubts."""
        kinds = self.encoding.kinds
        places = table.require("an item", self.columns)
        table.in_vectors = {places[name] for name in members_of(kinds)}
        read = read_cells(table, list(places.values()), saved)
        cells = {name: read[place] for name, place in places.items()}
        numeric = [kind.name for kind in kinds if isinstance(kind, Number)] + members_of(kinds)
        mark = saved.decimal or decimal_mark(table, [cells[name] for name in numeric])
        columns = [kind.parse_columns([cells[name].marked(mark) for name in kind.columns]) for kind in kinds]
        features, doubts = encode_new_items(self.encoding, columns)
        return features, unfamiliar.unusual_gaps(kinds, columns) | unfamiliar.unknown_values(
            columns, cells
        ) | doubts


def encode_new_items(
    encoding: Encoding, columns: Sequence[Column]
) -> tuple[NDArray[np.float32], dict[str, str]]:
    """A better item's number may pass the known items' range. One far beyond it counts as the range's end."""
    bounded, doubts = [], unfamiliar.far_vectors(encoding.kinds, columns)
    for kind, column in zip(encoding.kinds, columns, strict=True):
        if isinstance(kind, Number) and kind.ends:
            numbers, ends = np.array([column.values]), np.reshape(kind.ends, (2, 1, 1))
            doubts |= unfamiliar.within_range([kind], numbers, ends, only_far=True)
            column = column._replace(values=numbers[0])
        bounded.append(column)
    return encoding.transform(bounded), doubts
