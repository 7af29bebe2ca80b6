"""Identifiers and free text as a fixed number of features (Weinberger et al. 2009).

Saved policies depend on these rules, so a new rule is a field of the kind, which earlier policies lack.
"""

import decimal
import re
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import NUMBER
from bandit_sweep.data.user_tables.names import EXACT, plain_spelling
from bandit_sweep.features.kind import Coding, Column, Kind

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells

_NUMBER = re.compile(NUMBER)
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
# With Thai, Lao, Tibetan, Burmese, Khmer and the Japanese syllables, these are written without spaces.
_UNSPACED = f"{_HAN}\u0e01-\u0fff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff"
_RUN, _IDEOGRAPH = re.compile(f"([{_UNSPACED}]+)"), re.compile(f"[{_HAN}]")
_NUMBERED_NAME = re.compile(f"[{_UNSPACED}]{{1,4}}[-_#]?[0-9]+")  # an identifier, as user-123 is
_BETWEEN_MEMBERS = re.compile("[,;|\u00b7\u2022\u060c\u061b\u3001\u3002\u3008-\u3011\u30fb]")
_BETWEEN_WORDS = re.compile(r"(?<!\d)[/\\+&>]|[/\\+&>](?!\d)")  # Between digits they write a date or a time.
_GROUPED = re.compile(r"\d+,\d+|\d{1,3}([,.]\d{3})+([,.]\d+)?")


@dataclass
class Hashed(Kind):
    """Its features are never standardised."""

    key = "hashed"
    options: ClassVar = {"hashed": "hash_size"}

    hashed: int = 0  # the number of features
    was_rounded: bool | None = None  # whether the training rows held long identifiers as floats
    splits_joined: bool = False  # whether it finds words with no space between them; `fit` turns this on

    def parse(self, cells: "Cells") -> Column:
        codes, texts = cells.texts()
        if self.as_first_saved:
            return Column(self.name, codes, texts)
        if self.was_rounded is None:
            self.was_rounded = bool(cells.rounded(texts))
        elif not self.was_rounded:
            cells.refuse_rounded(cells.rounded(texts))
        return Column(self.name, codes, [_TRUTHS.get(text.lower()) or plain_spelling(text) for text in texts])

    def fit(self, column: Column, coding: Coding) -> None:
        self.splits_joined = True

    def transform(self, column: Column) -> NDArray[np.float64]:
        codes, rows = np.unique(column.values, return_inverse=True)
        texts = [column.levels[code] if column.levels and code >= 0 else "" for code in codes.tolist()]
        return hashed(texts, self.hashed, self.splits_joined).take(rows, 1)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}#{at}" for at in range(self.hashed)]


def words(text: str) -> list[str]:
    """Between spaces, in lower case, less the punctuation around them. A number has one spelling, as a
    library may well read 007 as 7, and then save it as 7.0."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    if _NUMBER.fullmatch(text):
        return [str(decimal.Decimal(text).normalize(EXACT))]
    return [word.strip(string.punctuation) or word for word in text.split()]


def parts_of(word: str) -> list[str]:
    """The words that commas, bars and the like have joined. Hyphens, stops and underscores join an
    identifier's parts, and an address is left whole. 1,234 may be a number or a list, so it is both."""
    if (word.isascii() and word.isalnum()) or _NUMBER.fullmatch(word):
        return [word]
    parts = [word] if _GROUPED.fullmatch(word) else []
    for member in _BETWEEN_MEMBERS.split(word):
        if "@" in member or "://" in member or _NUMBERED_NAME.fullmatch(member):
            parts.append(member)
            continue
        for at, piece in enumerate(_RUN.split(member)):
            parts += _character_pairs(piece) if at % 2 else _BETWEEN_WORDS.split(piece)
    return [bare for part in parts if (bare := part.strip(string.punctuation))] or [word]


def _character_pairs(run: str) -> list[str]:
    """They stand for the words of a script without spaces. An ideograph may be a word by itself too."""
    pairs = [run[at : at + 2] for at in range(len(run) - 1)]
    return [*pairs, *_IDEOGRAPH.findall(run)] or [run]


def hashed(texts: Sequence[str], size: int, splits_joined: bool = True) -> NDArray[np.float64]:
    """[size, texts]. Each of a text's n words adds 1 / sqrt(n) to one feature, with a sign.

    Place and sign are those of scikit-learn's FeatureHasher, one call of which takes longer than a choice.
    """
    from sklearn.utils import murmurhash3_32  # slow to import

    each = [words(text) for text in texts]
    if splits_joined:
        each = [[part for word in some for part in parts_of(word)] for some in each]
    counts = np.array([len(some) for some in each], np.int64)
    hashes = np.array([murmurhash3_32(word) for some in each for word in some], np.int64)
    owners = np.arange(len(each)).repeat(counts)
    features = np.zeros((size, len(each)))
    np.add.at(features, (np.abs(hashes) % size, owners), np.where(hashes < 0, -1, 1) / counts[owners] ** 0.5)
    return features
