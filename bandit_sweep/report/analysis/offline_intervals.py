"""The standard error of a doubly robust estimate.

The variance of its terms over the log's units gives too narrow an interval. Two parts are added: the
covariance between folds, and the variance of rare events with large weights that the log happens to lack.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.report.analysis.replay_intervals import UNSEEN_CLICKS
from bandit_sweep.report.analysis.statistics import Estimate, Floats

Units = NDArray[np.int64] | None

# Turns squared shifts into the variance that is due to the policy's training data. On pure noise, policies
# fitted to four and to five folds disagree 0.3 times as often as two independent ones, whose squared
# difference is twice that variance. So this is about 1 / (0.3 * 2).
SHIFT_FACTOR = 1.7
_GAP_ERRORS = 4  # a mean weight within so many standard errors of 1 counts as 1
_LEAST_GAP = 0.05


class Weights(NamedTuple):
    """A policy's importance weights. Each figure is a mean over the seeds."""

    mean: float  # near 1 if the log can judge the policy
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
        return (
            f"about {self.gap:.0%} of its choices are arms that the log all but never shows in such events "
            "(if they were not on offer, set env.offered)"
        )


class Terms(NamedTuple):
    """One policy's doubly robust terms, averaged over its seeds."""

    values: Floats  # [events]
    extra_variance: float  # of their mean, beyond what their spread shows
    weights: Weights


def terms_of(
    runs: Iterable[Mapping[str, Any]], logged: Floats, units: Units, least_propensity: float, spread: float
) -> Terms:
    """`runs` have the columns of an offline run. `spread` is the range of the rewards.

    An event affects its own fold's terms, and those of the other folds by being in their training data.
    That covariance is at most the variance that is due to the policy's training data.
    """
    events, heavy = len(logged), 0.25 / least_propensity
    values, weights, figures = np.zeros(events), np.zeros(events), []
    for run in runs:
        values, weights, own = values + run["reward"], weights + run["weight"], run["weight"]
        covariance = min(
            SHIFT_FACTOR * _squares(run["shift"], units).sum(), _squares(run["reward"] - logged, units).sum()
        )
        effective = own.sum() ** 2 / (own @ own) if own.any() else 0
        figures.append([covariance, 1 - own[own <= heavy].sum() / events, own.max(), effective])
    covariance, rare, largest, effective = np.mean(figures, 0).tolist()
    weight = mean_over_units(weights / len(figures), units)
    gap = 1 - weight.mean if abs(1 - weight.mean) > _GAP_ERRORS * weight.error + 1e-9 else 0.0

    # Up to a share `rare` of the policy's choices have the least propensity, and the log may lack them all.
    # Their variance is bounded three ways: by that share, by a few unseen clicks, and by the rewards' range.
    rare, squares = max(rare, 0), np.square((logged - logged.mean()) / (spread or 1))
    residual = spread * math.sqrt(squares @ squares / (squares.sum() or 1))  # one click's, if they are rare
    unseen = min(
        rare * logged.var() / least_propensity / events,
        UNSEEN_CLICKS * (residual / least_propensity / events) ** 2,
        (rare * spread / 2) ** 2,
    )
    extra_variance = covariance + max(unseen, (gap * spread / 2) ** 2)
    return Terms(values / len(figures), float(extra_variance), Weights(weight.mean, largest, effective, gap))


def mean_over_units(values: Floats, units: Units, extra_variance: float = 0.0) -> Estimate:
    """The mean of `values`, [events], with a standard error that is clustered by unit."""
    squares = _squares(values, units)
    variance = squares.sum() + extra_variance
    if not variance:
        return Estimate(float(values.mean()), 0.0, max(1, len(squares) - 1))
    # The degrees of freedom are the effective number of units, which is small if a few weights dominate.
    freedom = min(2 * variance**2 / max(squares @ squares, 1e-300), len(squares) - 1)
    return Estimate(float(values.mean()), math.sqrt(variance), float(max(1, freedom)))


def _squares(values: Floats, units: Units) -> Floats:
    """What each unit adds to the variance of the mean."""
    deviations = (values - values.mean()) / len(values)
    if units is not None:
        deviations = np.bincount(units, deviations)
    return np.square(deviations) * len(deviations) / max(1, len(deviations) - 1)
