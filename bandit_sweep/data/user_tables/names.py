"""When two spellings name one thing: a column, a category, an arm or a user."""

import ast
import decimal
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bandit_sweep.data.text_input import NUMBER

UNSEEN = -2  # the code of a value that has no place among the known names; a missing one has -1
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(Z|[+-][\d:]+)?)?")
_CLOCK = re.compile(r"(\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?")
# pandas writes a duration as 2 days 07:30:00.
_DURATION = re.compile(r"(-?\d{1,9}) days?(?:,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d{1,9})?))?")
_LONG_FRACTION = re.compile(r"-?\d{1,7}\.\d{8,22}")  # as a float32 becomes once it is widened
_BYTES = re.compile(r"b'[ -&(-~]*'")  # as Python writes them
EXACT = decimal.Context(prec=decimal.MAX_PREC)
_YES_AND_NO = [
    pair.split("/")
    for words in (
        "true/false yes/no t/f y/n on/off 1/0",
        # Excel translates true and false.
        "wahr/falsch vrai/faux verdadero/falso verdadeiro/falso vero/falso waar/onwaar истина/ложь",
        "ja/nein ja/nee oui/non sí/no sì/no sim/não",
    )
    for pair in words.split()
]
TRUTHS = {word: 1.0 - place for pair in _YES_AND_NO for place, word in enumerate(pair)}
_IGNORED = re.compile(r"[\s\u200b\ufeff]|\.\s*$")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W_])")


@lru_cache(maxsize=2**14)  # a policy meets the same names of columns in every call
def fold(text: str) -> str:
    """What is left of a name without its case, its spaces, a closing stop or full-width letters."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=2**14)
def column_key(name: str) -> str:
    """Equal for net_income, net-income, netIncome and Net Income."""
    return _BETWEEN_WORDS.sub("", fold(name))


def plain_spelling(text: str) -> str:
    """One spelling for the forms in which libraries write a time, a duration, bytes or a float32."""
    if time := _TIME.fullmatch(text):
        day, minute, second, fraction, zone = time.groups("")
        zone = "+0000" if zone == "Z" else zone.replace(":", "")
        return f"{day}t{minute or '00:00'}:{second or '00'}.{fraction:0<9}{zone}"
    if clock := _CLOCK.fullmatch(text):
        return "{}.{:0<9}".format(*clock.groups(""))
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(Decimal, duration.groups("0"))
        return str(((24 * days + hours) * 60 + minutes) * 60 + seconds)
    if _LONG_FRACTION.fullmatch(text) and float(np.float32(text)) == float(text):
        return str(np.float32(text))
    if _BYTES.fullmatch(text):
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(text).decode(errors="backslashreplace"))
    return text


def likeness(text: str) -> Decimal | str:
    """Equal for spellings that may mean one thing: other case or spaces, 1 and 1.0, or a time's forms."""
    plain = plain_spelling(text.strip())
    return EXACT.plus(Decimal(plain)).normalize(EXACT) if re.fullmatch(NUMBER, plain) else fold(plain)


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
        found = zip(texts, map(self.exactly, texts), strict=True)
        return [self._nearest(text, keep_spellings) if place is None else place for text, place in found]

    def exactly(self, text: str) -> int | None:
        return self._exact.get(text)

    def _like(self, text: str) -> int:
        return self._alike.get(likeness(text), UNSEEN)

    def _nearest(self, text: str, keep_spellings: bool) -> int:
        for spelling in (category_name(text), text.strip(), category_name(text).strip()):
            if (place := self.exactly(spelling)) is not None:
                return place
        if keep_spellings:
            return UNSEEN
        if (place := self._like(text)) == UNSEEN and (truth := TRUTHS.get(str(likeness(text)))) is not None:
            return self._no_and_yes[int(truth)]
        return place

    @cached_property
    def _no_and_yes(self) -> tuple[int, int]:
        """Only a whole pair counts, since an f beside an m is no falsehood."""
        pairs = ((self._like(no), self._like(yes)) for yes, no in _YES_AND_NO)
        return next((pair for pair in pairs if min(pair) >= 0), (UNSEEN, UNSEEN))

    @cached_property
    def _alike(self) -> dict[Decimal | str, int]:
        return _places_of([likeness(name) for name in self.names])


class DigestIndex(NameIndex):
    """Finds texts among names of which it has only the `digested` form."""

    def __init__(self, digests: Sequence[str]) -> None:
        self.names = digests
        self._exact, self._alike = (_places_of([one.split()[at] for one in digests]) for at in (0, 1))

    def exactly(self, text: str) -> int | None:
        return self._exact.get(_digest(text))

    def _like(self, text: str) -> int:
        return self._alike.get(_digest(str(likeness(text))), UNSEEN)


def digested(name: str) -> str:
    """Digests of a name and of its likeness. They only tell whether a given text is that name."""
    return f"{_digest(name)} {_digest(str(likeness(name)))}"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _places_of(keys: Sequence[Any]) -> dict[Any, int]:
    places: dict[Any, int] = {}
    for place, key in enumerate(keys):
        places[key] = UNSEEN if key in places else place  # it could be either
    return places
