"""Which of a training column's spellings are one category."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal

from bandit_sweep.data.user_tables.names import likeness

_RARE = 0.1  # of the rows that the commonest spelling has


def commonest_spellings(rows: Mapping[str, int]) -> dict[str, str]:
    """For each name, the one with the most `rows` that is like it; of equals, the shortest and the first."""
    commonest: dict[Decimal | str, str] = {}
    in_order = sorted(rows, key=lambda name: (-rows[name], len(name)))
    return {name: commonest.setdefault(likeness(name), name) for name in in_order}


def is_a_slip(name: str, usual: str, rows: Mapping[str, int]) -> bool:
    """Whether two spellings that are alike can only mean one thing, as `scarf`, `scarf ` and `SCARF` do.

    The classes a and A, the identifiers aB3 and Ab3, and the versions 1.1 and 1.10 may well be two.
    """
    is_rare = rows[name] <= _RARE * rows[usual]
    name, usual = _tidied(name), _tidied(usual)
    if name == usual:
        return True
    if name.casefold() != usual.casefold() or not (_has_plain_case(name) or _has_plain_case(usual)):
        return False
    is_a_word = _has_plain_case(name) and _has_plain_case(usual) and re.search(r"[^\W\d]{3}", name)
    return bool(is_a_word or is_rare)


def _tidied(name: str) -> str:
    plain = " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", name)).split())
    return re.sub(r"(?<=\d)\.0+$| ?\.$", "", plain)


def _has_plain_case(name: str) -> bool:
    return name in (name.lower(), name.upper(), name.title(), name.capitalize())
