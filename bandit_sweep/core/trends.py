"""A quantity by period of a log, and how far its end differs from the rest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Trend(NamedTuple):
    """Each has a value for every period, from the oldest to the newest."""

    counts: Floats  # of the events
    sums: Floats
    squares: Floats  # their sum, inflated as far as the events depend on each other

    def part(self, periods: slice) -> "Trend":
        return Trend(*(values[periods] for values in self))

    def merged(self, starts: Any) -> "Trend":
        """Into longer periods, which begin at `starts`."""
        return Trend(*(np.add.reduceat(values, starts) for values in self))

    @property
    def means(self) -> Floats:
        return self.sums / self.counts.clip(min=1)

    @property
    def variances(self) -> Floats:
        """Those of one event."""
        return np.asarray((self.squares / self.counts.clip(min=1) - self.means**2).clip(min=0))

    def scores(self, shapes: NDArray[Any]) -> Floats:
        """For each of `shapes`, [shapes, periods]: the slope of the means on it, in standard errors."""
        centred = shapes - (shapes @ self.counts / max(self.counts.sum(), 1))[:, None]
        variances = self.merged([0]).variances * (centred**2 @ self.counts)
        return np.asarray(centred @ self.sums / np.sqrt(np.where(variances > 0, variances, np.inf)))

    def ends(self) -> tuple["Trend", Floats, Floats]:
        """For each period but the first: all from there on, how far their mean lies above that of the
        earlier ones, and that difference in standard errors.

        The error is the larger of the pooled one and the two sides' own. Either alone is far too small where
        a side happens to have, or to lack, a few rare rewards.
        """
        end = Trend(*(values[::-1].cumsum()[-2::-1] for values in self))
        rest = Trend(*(values.cumsum()[:-1] for values in self))
        sides = [(side.variances, side.counts.clip(min=1)) for side in (end, rest)]
        pooled = self.merged([0]).variances
        variance = np.maximum(sum(own / n for own, n in sides), sum(pooled / n for _, n in sides))
        differences = (end.means - rest.means) * (end.counts * rest.counts > 0)
        return end, differences, differences / np.sqrt(variance.clip(min=1e-300))
