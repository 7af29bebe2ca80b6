"""The values of `range(START,STOP,STEP)`, where Hydra 1.3 gets them wrong.

It turns a range round by moving its ends, so that `sort(range(10,0,-3))` gives 3, 6, 9 and 12. And it counts
in binary, so that `range(0,0.9,0.3)` ends with 0.8999999999999999.
"""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, RangeSweep

MAX_RUNS = 1_000_000


def values_of(sweep: RangeSweep) -> list[Any]:
    """Hydra's own numbers, to the last digit, as they are part of runs' names."""
    length = _length(sweep)
    return list(itertools.islice(sweep.range(), length))


def corrected_sort(sort: Callable[..., Any]) -> Callable[..., Any]:
    def corrected(*given: Any, reverse: bool = False, **named: Any) -> Any:
        sweep = given[0] if len(given) == 1 else named.get("sweep")
        if not isinstance(sweep, RangeSweep) or (sweep.step > 0) != reverse:
            return sort(*given, reverse=reverse, **named)
        start, _, step = _exact(sweep)
        kind = int if all(isinstance(end, int) for end in _ends(sweep)) else float
        return ChoiceSweep(sweep.tags, [kind(start + i * step) for i in reversed(range(_length(sweep)))])

    return corrected


def _length(sweep: RangeSweep) -> int:
    if sweep.step == 0 or not all(math.isfinite(end or 0) for end in _ends(sweep)):
        raise ValueError("a range needs finite ends and a step other than 0")
    start, stop, step = _exact(sweep)
    length = math.ceil((stop - start) / step)
    if not 0 < length <= MAX_RUNS:
        raise ValueError(f"should give between 1 and {MAX_RUNS:,} values")
    return length


def _ends(sweep: RangeSweep) -> tuple[Any, ...]:
    return sweep.start, sweep.stop, sweep.step


def _exact(sweep: RangeSweep) -> list[Fraction]:
    return [Fraction(str(end)) for end in _ends(sweep)]
