"""Which of a training column's spellings are one category."""

import re
import string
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
    if not (name.lower() == usual.lower() or name == usual.upper() or usual == name.upper()):
        return False
    plain = [_has_plain_case(name), _has_plain_case(usual)]
    return bool((all(plain) and re.search(r"[^\W\d]{3}", name)) or (any(plain) and is_rare))


def _tidied(name: str) -> str:
    """Without spare spaces, full-width forms, a closing stop, or the .0 of a whole number."""
    narrow = re.sub("[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0]), name)
    return re.sub(r"(?<=\d)\.00?$| ?\.$", "", " ".join(re.sub("[\u200b\ufeff]", "", narrow).split()))


def _has_plain_case(name: str) -> bool:
    return name in (name.lower(), name.upper(), name.capitalize(), string.capwords(name))
