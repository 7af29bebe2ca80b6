"""The trials of `trials=N`: the first N distinct points of one fixed Sobol sequence.

They depend on the ranges alone. So they are known before any run, which cross-fitting needs, and a larger N
keeps the trials of a smaller one.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import scipy  # loads scipy.stats on first use
from hydra.core.override_parser.types import IntervalSweep

_BITS = 12
MAX_TRIALS = _CELLS = 2**_BITS  # each range is cut into as many cells, and the sequence visits each once


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool
    whole: bool  # then both ends belong to it

    @classmethod
    def of(cls, sweep: IntervalSweep) -> "Interval":
        low, high = cast(tuple[float, float], (sweep.start, sweep.end))
        if unknown := sorted(sweep.tags - {"log"}):
            raise ValueError(f"a range knows only the tag log, not {unknown[0]}")
        if not 0 < high - low < math.inf:
            raise ValueError("a range needs two finite ends, the lower one first")
        if sweep.tags and low <= 0:
            raise ValueError("a logarithmic range must start above 0")
        return cls(low, high, bool(sweep.tags), isinstance(low, int))

    def __str__(self) -> str:
        text = f"interval({self.low:.12g},{self.high:.12g})"
        text = f"int({text})" if self.whole else text
        return f"tag(log,{text})" if self.log else text

    def value_in(self, cell: int) -> float:
        """The number in that cell with the fewest digits, as people will read and type it."""
        start, middle, end = (self._at((cell + part) / _CELLS) for part in (0, 0.5, 1))
        if self.whole:
            return round(middle)
        rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
        return next((value for value in rounded if start < value < end), middle)

    def _at(self, share: float) -> float:
        low, high = self.low - self.whole / 2, self.high + self.whole / 2  # what rounds to its numbers
        return low ** (1 - share) * high**share if self.log else low + (high - low) * share


def sobol_trials(space: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    """`space` has, for each key, one `Interval` or some alternatives. Few alternatives give fewer trials."""
    if not space:
        return [{}]
    keys = sorted(space)
    points = scipy.stats.qmc.Sobol(len(keys), scramble=False, bits=_BITS).random_base2(_BITS)
    # A digital shift, seeded by the key. SciPy's own scrambling may change, and values are in runs' names.
    shifts = [zlib.crc32(key.encode()) % _CELLS for key in keys]
    trials: dict[str, dict[str, Any]] = {}
    for cells in (points * _CELLS).astype(int) ^ shifts:
        trial = {key: _value(space[key], int(cell)) for key, cell in zip(keys, cells, strict=True)}
        trials[repr(trial)] = trial
        if len(trials) == count:
            break
    return list(trials.values())


def _value(values: Sequence[Any], cell: int) -> Any:
    value = values[cell * len(values) // _CELLS]
    return value.value_in(cell) if isinstance(value, Interval) else value
