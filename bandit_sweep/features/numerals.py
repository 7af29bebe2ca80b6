"""Numbers as people write them: 8.041,04 and 337,300.00, 60% and $5, (12) and 12-."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data.text_input import NUMBER

Mark = Literal["point", "comma"]
MARKS: tuple[Mark, Mark] = "point", "comma"

_GAP = r"['\x{2019}\pZ]"
_IN_THREES = r"[1-9]\d{0,2}(?:%s\d{3})+"
_INDIAN = r"[1-9]\d?(?:,\d\d)+,\d{3}"  # 12,34,567
_CURRENCY = r"(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|PLN|[DNS][EKO]K|Fr\.|kr\.?|zł|Kč|Ft"
_UNIT = rf"\pZ*(?P<%s>{_CURRENCY}|%%|)\pZ*"
_ACCOUNTANTS_ZERO = rf"^({_CURRENCY})\pZ*-$|^-\pZ*({_CURRENCY})$"


def _written(*wholes: str) -> str:
    digits = rf"(?P<digits>(?:{'|'.join(wholes)}|\d+)(?:\.\d*)?|\.\d+)"
    before, after = _UNIT % "before", _UNIT % "after"
    return rf"^(?P<opening>[(+-]?){before}(?P<sign>-?){digits}{after}(?P<closing>[)-]?)$"


_WITHOUT_COMMAS = _written(_IN_THREES % _GAP)
_WITH_COMMAS = _written(_IN_THREES % _GAP, _IN_THREES % ",", _INDIAN)


def numbers_in(texts: pa.Array, decimal: str | None) -> NDArray[np.float64]:
    """Of one column's trimmed texts; NaN for any other. A comma needs the `decimal` mark to be known."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        is_full_width = pc.match_substring_regex(texts, r"^[\x{ff01}-\x{ff5e} -~]+$")
        texts = pc.if_else(is_full_width, pc.utf8_normalize(texts, "NFKC"), texts)
    if decimal == "comma":
        texts = pc.replace_substring_regex(texts, r"\b(Fr|kr)\.", r"\1,")  # This stop is no mark.
        for old, new in (".", "\0"), (",", "."), ("\0", ","):
            texts = pc.replace_substring(texts, old, new)
    is_plain = pc.match_substring_regex(texts, f"^{NUMBER}$")
    numbers = as_array(pc.if_else(is_plain, texts, None).cast("float64"))
    # The long patterns are slow to compile, so a word or a gap is spared them.
    if (
        is_plain.false_count
        and pc.any(pc.match_substring_regex(texts.filter(pc.invert(is_plain)), r"[\d-]")).as_py()
    ):
        pattern = _WITH_COMMAS if decimal else _WITHOUT_COMMAS
        texts = pc.replace_substring_regex(texts, _ACCOUNTANTS_ZERO, "0")
        others = np.isnan(numbers) & as_array(pc.match_substring_regex(texts, pattern))
        if others.any():
            numbers = numbers.copy()
            numbers[others] = _formatted(pc.extract_regex(texts.filter(others), pattern), numbers)
    return np.where(np.isinf(numbers), np.nan, numbers)


def _formatted(parts: pa.Array, plain: NDArray[np.float64]) -> NDArray[np.float64]:
    """A column has one unit. Beside a `plain` 60, the cell 60% could be 60 too, and so it is no number."""

    def joined(*names: str) -> pa.Array:
        fields = (pc.struct_field(parts, name).cast(pa.string()) for name in names)
        return pc.binary_join_element_wise(*fields, "")

    def among(texts: pa.Array, *allowed: str) -> NDArray[np.bool_]:
        return as_array(pc.is_in(texts, pa.array(allowed)))

    units, signs = joined("before", "after"), joined("opening", "sign", "closing")
    unit = next(filter(None, units.unique().to_pylist()), "")
    digits = pc.replace_substring_regex(joined("digits"), r"[^\d.]", "")
    exponents = pc.if_else(
        pc.equal(units, "%"), "e-2", ""
    )  # Dividing would round 33.3% otherwise than 0.333.
    numbers = as_array(pc.binary_join_element_wise(digits, exponents, "").cast("float64"))
    is_clear = not (unit == "%" and (plain > 1).any())
    has_two = ~among(joined("before"), "") & ~among(joined("after"), "")
    is_number = among(units, "", unit * is_clear) & ~has_two & among(signs, "", "+", "-", "()")
    return np.where(is_number, np.where(among(signs, "-", "()"), -numbers, numbers), np.nan)


def as_array(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))
