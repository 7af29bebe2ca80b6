"""What every reader of a user's table gives: columns found by name, and batches of text cells."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import NUMBER, listed, quoted
from bandit_sweep.data.user_tables.file_settings import UnquotedNumber
from bandit_sweep.errors import InputError

_UNSEEN = re.compile(r"[\s\u200b\ufeff]|\.\s*$")
_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # how R and pandas save row numbers


def fold(text: str) -> str:
    """What is left of a name without its case, its spaces, a closing stop or full-width letters."""
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", text).casefold())


def likeness(text: str) -> Decimal | str:
    """Equal for spellings that may mean one thing: other case or spaces, or 1 and 1.0."""
    return Decimal(text.strip()) if re.fullmatch(NUMBER, text.strip()) else fold(text)


class TableFile(ABC):
    def __init__(self, path: Path, header: Sequence[str]) -> None:
        if len(header) > limits.WIDTH:
            raise InputError(f"{path.name} has {len(header):,} columns: the limit is {limits.WIDTH:,}")
        self.path = path
        self.names = ["" if _NO_NAME.fullmatch(name.strip()) else name.strip() for name in header]
        self._columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name:
                self._columns.setdefault(fold(name), []).append(column)

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """The cells of some columns, as text or null."""

    def lists(self, column: int) -> Iterator[pa.Array]:
        """The cells of a column as lists of text, or null. Text is split at `|`."""
        return (pc.split_pattern(cells, "|") for (cells,) in self.batches([column]))

    @abstractmethod
    def where(self, row: int) -> str:
        """The place of a row, for a message."""

    def holds_numbers(self, column: int) -> bool:
        """Whether the file stores them as numbers, so that no setting about text applies."""
        return False

    def suits_decimal_commas(self) -> bool:
        """Whether it was saved as it would be where a point groups thousands."""
        return False

    def column(self, key: str, name: str) -> int | None:
        """As `find`, for a name that may belong to another file."""
        return self.find(key, name) if fold(name) in self._columns else None

    def find(self, key: str, name: str) -> int:
        """The column that the setting `key` names, whatever its case and spaces."""
        if isinstance(name, UnquotedNumber):
            equal = [other for other in self.names if other != name and likeness(other) == likeness(name)]
            if equal:
                raise InputError(
                    f"{key}: a name without quotes arrives as the number {name}, which may stand for column "
                    f"{quoted(equal[0])}. Quote the name that you mean, as in \"{key}='{equal[0]}'\""
                )
        alike = self._columns.get(fold(name), [])
        if not alike:
            raise InputError(f"{key}={name}: {self.path.name} has no such column{self._advice(name)}")
        found = alike if len(alike) == 1 else [column for column in alike if self.names[column] == name]
        if len(found) != 1:
            raise InputError(
                f"{self.path.name}: columns {alike[0] + 1} and {alike[1] + 1} are both called "
                f"{quoted(name)}; rename one"
            )
        return found[0]

    def _advice(self, name: str) -> str:
        return f"; it has {listed([name for name in self.names if name])}"
