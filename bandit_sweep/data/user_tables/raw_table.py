"""What every reader of a user's table gives: columns found by name, and batches of cells."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.file_settings import UnquotedNumber
from bandit_sweep.data.user_tables.names import column_key, fold, likeness
from bandit_sweep.errors import InputError

_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # how R and pandas save row numbers


class RawTable(ABC):
    may_hold_totals = True

    def __init__(self, title: str, header: Sequence[str]) -> None:
        if len(header) > limits.WIDTH:
            raise InputError(f"{title} has {len(header):,} columns: the limit is {limits.WIDTH:,}")
        self.title = title
        self.notices: list[str] = []  # what its reader decided
        self.edge_rows: dict[int, list[str]] = {}  # every cell of the first and the last rows that were read
        self.known_names: Collection[str] = ()  # which label no row of totals, as another file names them
        self.in_vectors: Collection[int] = ()  # columns whose numbers `batches` need not turn into text
        self.faults: dict[int, str] = {}  # by column: why it cannot be used, once it has been read
        self.names = ["" if _NO_NAME.fullmatch(name.strip()) else name.strip() for name in header]
        self._columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name:
                self._columns.setdefault(column_key(name), []).append(column)

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """The cells of some columns. A file gives text or null, unless a cell holds a list or a record."""

    @abstractmethod
    def where(self, row: int) -> str:
        """The place of a row, for a message."""

    def stored_type(self, column: int) -> pa.DataType | None:
        """That of the cells in a file that has types, although `batches` gives them as text."""
        return None

    def suits_decimal_commas(self) -> bool:
        """Whether it was saved as it would be where a point groups thousands."""
        return False

    def notice(self, decision: str) -> None:
        if decision not in self.notices:
            self.notices.append(decision)

    def decisions(self) -> list[str]:
        """The notices in one line, if there are any."""
        return [f"{self.title}: {'; '.join(self.notices)}"] if self.notices else []

    def column(self, key: str, name: str) -> int | None:
        """The column that the setting `key` names, whatever its case and spacing; None if there is none."""
        if isinstance(name, UnquotedNumber):
            equal = [other for other in self.names if other != name and likeness(other) == likeness(name)]
            if equal:
                raise InputError(
                    f"{key}: a name without quotes arrives as the number {name}, which may stand for column "
                    f"{quoted(equal[0])}. Quote the name that you mean, as in \"{key}='{equal[0]}'\""
                )
        if not (alike := self._columns.get(column_key(name))):
            return None
        alike = [
            column for column in alike if len(alike) > 1 and fold(self.names[column]) == fold(name)
        ] or alike
        found = alike if len(alike) == 1 else [column for column in alike if self.names[column] == name]
        if len(found) != 1:
            raise InputError(
                f"{self.title}: columns {alike[0] + 1} and {alike[1] + 1} are both called {quoted(name)}; "
                "rename one"
            )
        return found[0]

    def find(self, key: str, name: str) -> int:
        """As `column`, for one that must be there."""
        if (column := self.column(key, name)) is None:
            raise InputError(f"{key}={name}: {self.title} has no such column{self.advice(name)}")
        return column

    def require(self, needer: str, names: Sequence[str], hint: str = "") -> dict[str, int]:
        """The column of each name. `needer`, such as "the policy", cannot do without any."""
        found = {name: self.column(f"a column of {needer}", name) for name in names}
        if lacking := [name for name, column in found.items() if column is None]:
            advice = self.advice(lacking[0]) + hint
            raise InputError(f"{needer} needs {listed(lacking)}: {self.title} has no such column{advice}")
        return {name: column for name, column in found.items() if column is not None}

    def advice(self, name: str) -> str:
        """The end of the message about a column that it lacks."""
        return f"; it has {listed([name for name in self.names if name])}"


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_list_of_numbers(kind: pa.DataType) -> bool:
    """A column whose lists are all empty counts too."""
    members = getattr(kind, "value_type", None) if pa.types.is_nested(kind) else None
    return members is not None and (is_number(members) or members == pa.null())
