"""Identifiers and free text as a fixed number of features (Weinberger et al. 2009).

Saved policies depend on these rules, so they never change.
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
from bandit_sweep.features.kind import Column, Kind

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells

_NUMBER = re.compile(NUMBER)
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass
class Hashed(Kind):
    """Its features are never standardised."""

    key = "hashed"
    options: ClassVar = {"hashed": "hash_size"}

    hashed: int = 0  # the number of features
    was_rounded: bool | None = None  # whether the training rows held long identifiers as floats

    def parse(self, cells: "Cells") -> Column:
        codes, texts = cells.texts()
        if self.as_first_saved:
            return Column(self.name, codes, texts)
        if self.was_rounded is None:
            self.was_rounded = bool(cells.rounded(texts))
        elif not self.was_rounded:
            cells.refuse_rounded(cells.rounded(texts))
        return Column(self.name, codes, [_TRUTHS.get(text.lower()) or plain_spelling(text) for text in texts])

    def transform(self, column: Column) -> NDArray[np.float64]:
        codes, rows = np.unique(column.values, return_inverse=True)
        texts = [column.levels[code] if column.levels and code >= 0 else "" for code in codes.tolist()]
        return hashed(texts, self.hashed).take(rows, 1)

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


def hashed(texts: Sequence[str], size: int) -> NDArray[np.float64]:
    """[size, texts]. Each of a text's n words adds 1 / sqrt(n) to one feature, with a sign.

    Place and sign are those of scikit-learn's FeatureHasher, one call of which takes longer than a choice.
    """
    from sklearn.utils import murmurhash3_32  # slow to import

    each = [words(text) for text in texts]
    counts = np.array([len(some) for some in each], np.int64)
    hashes = np.array([murmurhash3_32(word) for some in each for word in some], np.int64)
    owners = np.arange(len(each)).repeat(counts)
    features = np.zeros((size, len(each)))
    np.add.at(features, (np.abs(hashes) % size, owners), np.where(hashes < 0, -1, 1) / counts[owners] ** 0.5)
    return features
