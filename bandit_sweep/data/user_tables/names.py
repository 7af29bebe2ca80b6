"""When two spellings name one thing: a column, a category, an arm or a user."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property, lru_cache

from bandit_sweep.data.text_input import NUMBER

UNSEEN = -2  # the code of a value that has no place among the known names; a missing one has -1
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(Z|[+-][\d:]+)?)?")
_IGNORED = re.compile(r"[\s\u200b\ufeff]|\.\s*$")


@lru_cache(maxsize=2**14)  # a policy meets the same names of columns in every call
def fold(text: str) -> str:
    """What is left of a name without its case, its spaces, a closing stop or full-width letters."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())


def likeness(text: str) -> Decimal | str:
    """Equal for spellings that may mean one thing: other case or spaces, 1 and 1.0, or a time's forms."""
    if time := _TIME.fullmatch(text.strip()):
        day, minute, second, fraction, zone = time.groups("")
        zone = "+0000" if zone == "Z" else zone.replace(":", "")
        return f"{day}{minute or '00:00'}:{second or '00'}.{fraction:0<9}{zone}"
    return Decimal(text.strip()) if re.fullmatch(NUMBER, text.strip()) else fold(text)


def category_name(text: str) -> str:
    """Equal for texts that look the same."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


class NameIndex:
    """Finds texts among some names."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name.strip(): place for place, name in enumerate(names)}
        self._exact.update(zip(names, range(len(names)), strict=True))

    def places(self, texts: Sequence[str], keep_spellings: bool) -> list[int]:
        """The place of each text, or `UNSEEN`. Unless spellings are kept apart, one that is alike will do."""
        exact = self._exact
        return [exact[text] if text in exact else self._nearest(text, keep_spellings) for text in texts]

    def _nearest(self, text: str, keep_spellings: bool) -> int:
        for spelling in (category_name(text), text.strip(), category_name(text).strip()):
            if spelling in self._exact:
                return self._exact[spelling]
        return UNSEEN if keep_spellings else self._alike.get(likeness(text), UNSEEN)

    @cached_property
    def _alike(self) -> dict[Decimal | str, int]:
        alike: dict[Decimal | str, int] = {}
        for place, name in enumerate(self.names):
            like = likeness(name)
            alike[like] = UNSEEN if like in alike else place  # it could be either
        return alike
