"""A log's features in a few bins each, under the user's own names.

The test of the propensities and the description of a policy both split events by them.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.features.kind import Column
from bandit_sweep.features.times import WEEKDAYS, Timestamp, hours_of, weekdays_of

_MOST_NUMBERS, _MOST_CATEGORIES = 64, 250
_GRID = 12  # a band of many bins begins and ends at one of so many steps


class Bins(NamedTuple):
    name: str
    codes: NDArray[np.uint8]  # [events]; one past the last label is a missing cell
    labels: list[str]  # each bin's category, or its largest number
    numeric: bool

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def cuts(self) -> NDArray[np.bool_]:
        """[cuts, size]: the bins up to each one, and of categories also each one alone."""
        up_to = np.tri(self.size - 1, self.size, dtype=bool)
        return up_to if self.numeric else np.concatenate([np.eye(self.size, dtype=bool), up_to[1:8]])

    def parts(self) -> NDArray[np.bool_]:
        """[parts, size]: the cuts, and of numbers also each bin alone and the bands between two steps."""
        if not self.numeric:
            return self.cuts()
        places, steps = np.arange(self.size), np.unique(np.linspace(0, self.size - 1, _GRID).round())
        bands = [(low <= places) & (places < high) for low in steps[1:] for high in steps if high > low + 1]
        return np.vstack([self.cuts(), np.eye(self.size, dtype=bool), *bands])

    def in_words(self, part: NDArray[np.bool_]) -> str:
        """Such as `age is over 35, up to 59`, or `country is de or fr`."""
        names, inside = np.array([*self.labels, "missing"]), np.flatnonzero(part[:-1])
        if not self.numeric or not len(inside):
            occurs = np.append(np.ones(len(self.labels), bool), (self.codes == len(self.labels)).any())
            held, others = names[part & occurs], names[~part & occurs]
            is_short = len(held) <= max(len(others), 3)
            return f"{self.name} is {'' if is_short else 'not '}{' or '.join(held if is_short else others)}"
        ends = [f"over {names[inside[0] - 1]}"] if inside[0] else []
        ends += [f"up to {names[inside[-1]]}"] if inside[-1] < len(self.labels) - 1 else []
        or_missing = " or missing" if part[-1] and (self.codes == len(self.labels)).any() else ""
        return f"{self.name} is {', '.join(ends) or 'known'}{or_missing}"


def group_means(groups: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    """For each event, the mean of the `values` in its group, such as its bin."""
    return np.asarray((np.bincount(groups, values) / np.bincount(groups).clip(min=1))[groups])


def binned(columns: Iterable[Column]) -> Iterator[Bins]:
    """Vectors have no bins."""
    for name, values, levels, kind, vectors in columns:
        if isinstance(kind, Timestamp):
            days = np.nan_to_num(weekdays_of(values), nan=7).astype(np.uint8)
            yield _of_numbers(f"the hour of {name}", hours_of(values))
            yield Bins(f"the weekday of {name}", days, WEEKDAYS, False)
        elif levels is not None:
            yield _of_categories(name, values, list(levels))
        elif values.ndim == 1 and vectors is None:
            yield _of_numbers(name, values)


def _of_numbers(name: str, values: NDArray[Any]) -> Bins:
    """Some edges are quantiles of the distinct numbers, so that a column of mostly zeros has bins too."""
    known = np.sort(values[~np.isnan(values)])
    edges = np.unique(known)
    if len(edges) > _MOST_NUMBERS:
        edges = np.union1d(_quantiles(known, 32), _quantiles(edges, 16))
    labels = [
        np.format_float_positional(edge, None if edge % 1 == 0 else 6, fractional=False, trim="-")
        for edge in edges
    ]
    return Bins(name, edges.searchsorted(values).astype(np.uint8), labels, True)


def _quantiles(ordered: NDArray[Any], count: int) -> NDArray[Any]:
    return np.asarray(ordered[np.arange(1, count + 1) * len(ordered) // count - 1])


def _of_categories(name: str, codes: NDArray[Any], levels: list[str]) -> Bins:
    """The rarest of very many share a bin."""
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
    labels = [levels[code] for code in kept] + ["a rare value"] * (len(kept) < len(levels))
    places = np.full(len(levels), len(kept))
    places[kept] = np.arange(len(kept))
    return Bins(name, np.append(places, len(labels))[codes.clip(min=-1)].astype(np.uint8), labels, False)
