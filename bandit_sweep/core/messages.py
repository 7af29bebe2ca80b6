"""Small pieces of the messages that commands print."""

import difflib
import functools
import sys
from collections.abc import Iterable


@functools.cache
def warn(message: str) -> None:
    """Each message once."""
    print(f"warning: {message}", file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{max(size / 1e6, 1):.0f} MB"


def duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds / size:,.{int(seconds < 9.95 * size)}f} {name}"


def choices(given: str, allowed: Iterable[str]) -> str:
    names = sorted(set(allowed))
    nearest = difflib.get_close_matches(given, names, n=1, cutoff=0.75)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    return f"{hint}{'Choose' if hint else 'choose'} from {', '.join(names)}" if names else "there are none"
