"""What a cell's text means: nothing, a number, or a category's name."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import NUMBER
from bandit_sweep.data.user_tables.file_settings import FileSettings

GROUPED = r"[-+\N{MINUS SIGN}]?[0-9]*([.,'\u2019\s][0-9]+)+([eE][+-]?[0-9]+)?"
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class CellReader:
    def __init__(self, saved: FileSettings, typed: bool) -> None:
        """`typed`: the texts stand for stored numbers, so they have a decimal point."""
        self._decimal = None if typed else saved.decimal
        marks = ["", *(text.strip().lower() for text in saved.missing), *["nan"] * typed]
        self._missing = pa.array([mark.replace("\N{MINUS SIGN}", "-") for mark in marks])
        self._marks = set(self._missing.to_pylist())
        # Hydra writes -99.5 with a point, whatever the file does.
        plain, as_in_file = _numbers(self._missing, None), _numbers(self._missing, saved.decimal)
        self.missing_numbers = np.where(np.isnan(plain), as_in_file, plain)

    def read(self, texts: pa.Array, flags: bool = False) -> tuple[pa.Array, NDArray[Any], NDArray[Any]]:
        """The texts trimmed, their numbers (or NaN), and which are not missing. `flags`: yes is 1, no 0."""
        trimmed = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")
        lower, numbers = pc.utf8_lower(trimmed), _numbers(trimmed, self._decimal)
        present = ~(as_array(pc.is_in(lower, self._missing)) | np.isin(numbers, self.missing_numbers))
        if flags:
            values = pa.array(_FLAGS.values()).take(pc.index_in(lower, pa.array(_FLAGS)))
            numbers = np.where(np.isnan(numbers), as_array(values), numbers)
        numbers[~present] = np.nan
        return trimmed, numbers, present

    def is_plainly_present(self, value: Any) -> bool:
        """A text that no mark of a missing cell can match, unless as a number."""
        return isinstance(value, str) and value.isascii() and value.strip().lower() not in self._marks


def category_name(text: str) -> str:
    """Alike for texts that look the same."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def _numbers(texts: pa.Array, decimal: str | None) -> NDArray[np.float64]:
    """NaN for a text that is no finite number. Thousands may be grouped once the `decimal` mark is named."""
    if decimal:
        mark, other = (",", ".") if decimal == "comma" else (".", ",")
        group = rf"[{other}'\x{{2019}}\pZ]"
        grouped = pc.match_substring_regex(texts, rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$")
        texts = pc.if_else(grouped, pc.replace_substring_regex(texts, group, ""), texts)
        texts = pc.replace_substring(pc.replace_substring(texts, other, "?"), mark, ".")
    numbers = as_array(
        pc.if_else(pc.match_substring_regex(texts, f"^{NUMBER}$"), texts, None).cast("float64")
    )
    return np.where(np.isinf(numbers), np.nan, numbers)


def as_array(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))
