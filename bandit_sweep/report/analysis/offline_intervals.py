"""The error of a doubly robust estimate. Arrays in, numbers out.

Its terms' spread over the log's units is only the first of three parts. The others are those that leave a
plain interval too narrow: folds that teach each other's judges, and heavy weights that the log did not show.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.report.analysis.replay_intervals import UNSEEN_CLICKS
from bandit_sweep.report.analysis.statistics import Estimate, Floats

Units = NDArray[np.int64] | None

# Squared shifts times this are the part of the variance that a policy's dependence on its rows makes. Where
# it has learnt only noise, the policy of four folds and that of five disagree 0.3 times as often as two
# independent ones, whose squared difference is twice that part.
SHIFT_FACTOR = 1.7
_SURE = 4  # standard errors
_LEAST_GAP = 0.05


class Weights(NamedTuple):
    """Means over the seeds."""

    mean: float  # 1, but for chance, if the log can judge the policy
    largest: float
    effective_events: float
    gap: float  # 1 - mean, or 0 if chance explains it

    @property
    def obstacle(self) -> str:
        if abs(self.gap) < _LEAST_GAP:
            return ""
        if self.gap < 0:
            causes = "the propensities are wrong or a feature was recorded after the choice"
            return f"its weights average {self.mean:.2g}, not 1, so {causes}"
        return f"about {self.gap:.0%} of its choices are arms that the log all but never shows in such events"


class Terms(NamedTuple):
    """One policy's, over its seeds."""

    values: Floats  # [events]: each event's mean term
    hidden: float  # the variance of their mean that their spread does not show
    weights: Weights


def terms_of(
    runs: Iterable[Mapping[str, Any]], logged: Floats, units: Units, least_propensity: float, spread: float
) -> Terms:
    """`runs` have the columns of an offline run. `spread` is the range of the rewards.

    A fold's noise moves its own terms, and again those of the other folds through the policy that it
    teaches. That covariance is at most the variance which the policy's dependence on its rows makes.
    """
    events, heavy = len(logged), 0.25 / least_propensity
    values, weights, figures = np.zeros(events), np.zeros(events), []
    for run in runs:
        values, weights, own = values + run["reward"], weights + run["weight"], run["weight"]
        shared = min(
            SHIFT_FACTOR * _squares(run["shift"], units).sum(), _squares(run["reward"] - logged, units).sum()
        )
        effective = own.sum() ** 2 / (own @ own) if own.any() else 0
        figures.append([shared, 1 - own[own <= heavy].sum() / events, own.max(), effective])
    shared, rare, largest, effective = np.mean(figures, 0).tolist()
    weight = mean_over_units(weights / len(figures), units)
    gap = (1 - weight.mean) * (abs(1 - weight.mean) > _SURE * weight.error + 1e-9)

    # The share `rare` of its choices may have the least propensity. They make this variance, of which a few
    # events that the log happens to lack may be all; and they can err by no more than the rewards' range.
    rare, squares = max(rare, 0), np.square((logged - logged.mean()) / (spread or 1))
    surprise = spread * math.sqrt(squares @ squares / (squares.sum() or 1))  # a click, where clicks are rare
    unseen = min(
        rare * logged.var() / least_propensity / events,
        UNSEEN_CLICKS * (surprise / least_propensity / events) ** 2,
        (rare * spread / 2) ** 2,
    )
    hidden = shared + max(unseen, (gap * spread / 2) ** 2)
    return Terms(values / len(figures), float(hidden), Weights(weight.mean, largest, effective, gap))


def mean_over_units(values: Floats, units: Units, hidden: float = 0.0) -> Estimate:
    """The mean of `values`, [events], of which those of one unit may depend on each other."""
    squares = _squares(values, units)
    variance = squares.sum() + hidden
    if not variance:
        return Estimate(float(values.mean()), 0.0, max(1, len(squares) - 1))
    # The effective number of units behind that variance: few, where a few heavy weights make it.
    freedom = min(2 * variance**2 / max(squares @ squares, 1e-300), len(squares) - 1)
    return Estimate(float(values.mean()), math.sqrt(variance), float(max(1, freedom)))


def _squares(values: Floats, units: Units) -> Floats:
    """What each unit adds to the variance of the mean."""
    moves = (values - values.mean()) / len(values)
    if units is not None:
        moves = np.bincount(units, moves)
    return np.square(moves) * len(moves) / max(1, len(moves) - 1)
