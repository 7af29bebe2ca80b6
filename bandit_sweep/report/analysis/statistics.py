"""Intervals, paired tests and cross-fitting."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.special on first use, and one seed needs none
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEVEL = 0.95
ALPHA = 1 - LEVEL


class Span(NamedTuple):
    """A mean with the ends of its interval, which are NaN where there is none."""

    mean: float
    low: float
    high: float


class Estimate(NamedTuple):
    """A mean, with what Student's t needs. The error is NaN where there is no interval."""

    mean: float
    error: float = math.nan
    freedom: float = math.nan

    @property
    def half_width(self) -> float:
        if math.isnan(self.error):
            return math.nan
        return self.error * float(scipy.special.stdtrit(self.freedom, 1 - ALPHA / 2))

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a true mean of zero."""
        if self.error == 0:
            # Equal counts are often a coincidence, and t would call them certain: use the sign test.
            return 1.0 if self.mean == 0 else 0.5**self.freedom
        return 2 * float(scipy.special.stdtr(self.freedom, -abs(self.mean) / self.error))

    def within(self, least: float, most: float = math.inf) -> Span:
        """The interval, cut to what the quantity can be. That loses no coverage."""
        low, high = np.clip([self.mean - self.half_width, self.mean + self.half_width], least, most)
        return Span(self.mean, float(low), float(high))

    def plus(self, variance: float, freedom: float) -> "Estimate":
        """Add an independent source of error, with Welch and Satterthwaite's degrees of freedom."""
        if variance == 0 or math.isnan(self.error):
            return self
        total = self.error**2 + variance
        spread = self.error**4 / self.freedom + variance**2 / freedom
        return Estimate(self.mean, math.sqrt(total), total**2 / spread)


def mean_of(scores: Floats, widening: float = 1.0) -> Estimate:
    """The mean over seeds. One seed has no interval."""
    if len(scores) < 2:
        return Estimate(float(scores[0]) if len(scores) else math.nan)
    is_rounding = np.ptp(scores) <= 1e-10 * np.abs(scores).max()  # as when one sum is taken in several orders
    error = 0.0 if is_rounding else float(scores.std(ddof=1)) / math.sqrt(len(scores))
    return Estimate(float(scores.mean()), widening * error, len(scores) - 1)


def difference_of(first: Floats, second: Floats, widening: float = 1.0) -> Estimate:
    """The mean difference, paired by seed. A difference as small as rounding errors counts as zero."""
    estimate = mean_of(first - second, widening)
    rounding = 1e-9 * np.abs([first, second]).max(initial=0)
    return estimate._replace(
        mean=0.0 if abs(estimate.mean) <= rounding else estimate.mean,
        error=0.0 if estimate.error <= rounding else estimate.error,
    )


def jackknifed(
    figures: Callable[[list[int]], list[float]], seeds: list[int], widening: float
) -> list[Estimate]:
    """Each of the `figures` of some seeds, with the standard error that leaving out each in turn gives."""
    if len(seeds) < 2:
        return [*map(Estimate, figures(seeds))]
    without = np.array([figures([other for other in seeds if other != seed]) for seed in seeds]).T
    errors = (mean_of(values, widening * (len(seeds) - 1)) for values in without)
    return [one._replace(mean=value) for one, value in zip(errors, figures(seeds), strict=True)]


def band_of(curves: Floats, widening: float = 1.0) -> Floats:
    """The half-width of `mean_of` at each point of `curves`, [seeds, points]."""
    seeds = len(curves)
    if seeds < 2:
        return np.full(curves.shape[1], math.nan)
    return Estimate(0, widening, seeds - 1).half_width * curves.std(0, ddof=1) / math.sqrt(seeds)


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p-value against wins and losses being equally likely."""
    as_lopsided = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * as_lopsided / (1 << wins + losses))


def holm(p_values: Sequence[float]) -> Floats:
    """Holm's adjusted p-values, which control the family-wise error rate. NaN (no test) stays NaN."""
    raw = np.asarray(p_values, dtype=float)
    tests = int(np.isfinite(raw).sum())
    order = np.argsort(raw)[:tests]
    adjusted = np.full(len(raw), math.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(tests, 0, -1)))
    return adjusted


def cross_fit(losses: Floats) -> list[int | None]:
    """For each seed, the setting with the least loss on the other seeds.

    `losses` is [seeds, settings], NaN where a run did not finish. A setting must have finished on all the
    other seeds to be chosen. Whether it finished on the seed itself is ignored: that would leak its result.
    """
    if len(losses) < 2:
        return [None] * len(losses)
    return [best_setting(np.delete(losses, seed, axis=0)) for seed in range(len(losses))]


def best_setting(losses: Floats) -> int | None:
    totals = losses.sum(0)
    return None if np.isnan(totals).all() else int(np.nanargmin(totals))


@cache
def cross_fit_widening(seeds: int, settings: int) -> float:
    """How much wider than Student's an interval on cross-fitted scores must be.

    Each seed helps to choose the others' settings, so the scores are correlated and the plain interval is
    too narrow. That is worst when all settings are equally good, so that case is simulated.
    """
    if seeds < 2 or settings < 2:
        return 1.0
    generator = np.random.default_rng(0)
    studies = []
    for _ in range(40):
        losses = generator.standard_normal((100, seeds, settings))
        chosen = (losses.sum(1, keepdims=True) - losses).argmin(2, keepdims=True)
        studies.append(np.take_along_axis(losses, chosen, 2)[:, :, 0])
    scores = np.concatenate(studies).T
    return max(1.0, float(np.quantile(np.abs(scores.mean(0)) / band_of(scores), LEVEL)))
