"""Summaries across environments, each of which counts equally.

`table` holds an array [agents, seeds] for each environment. Lower is better.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy  # loads scipy.stats on first use
from numpy.typing import NDArray

from bandit_sweep.report.analysis.statistics import Estimate, Floats

Scores = Sequence[Floats]
RESAMPLES = 1000


def mean_rank(table: Scores) -> Floats:
    """Agents are ranked by their mean in each environment; ties share their ranks."""
    return np.mean([scipy.stats.rankdata(scores.mean(-1), axis=0) for scores in table], axis=0)


def relative_to_best(scores: Floats) -> Floats | None:
    """One environment's scores over its best mean. None unless that is positive: ratios would mislead."""
    best = scores.mean(-1).min()
    return scores / best if best > 0 else None


def interquartile_mean(table: Scores) -> Floats:
    """The mean of the middle half of an agent's runs. A run on a quartile counts in part."""
    scores, weights = np.concatenate(table, -1), _run_weights(table)
    order = scores.argsort(-1)
    upper = weights[order].cumsum(-1)
    inside = np.clip(upper, 0.25, 0.75) - np.clip(upper - weights[order], 0.25, 0.75)
    return 2 * (np.take_along_axis(scores, order, -1) * inside).sum(-1)


def profile(table: Scores, thresholds: Floats) -> Floats:
    """[agents, thresholds]: the share of runs at or under each threshold."""
    return (np.concatenate(table, -1)[:, None] <= thresholds[:, None]) @ _run_weights(table)


def bootstrapped(
    statistic: Callable[[Scores], Floats], table: Scores, widenings: Sequence[float]
) -> list[Estimate]:
    """An estimate an agent. Seeds are resampled within each environment, the same ones for every agent.

    Percentile intervals are too narrow with few seeds, so the bootstrap gives only the standard error.
    """
    seeds = min(scores.shape[1] for scores in table)
    if seeds < 2:
        return [Estimate(float(value)) for value in statistic(table)]

    def resampled(*picks: NDArray[np.int64], axis: int) -> Floats:
        return statistic([scores[:, pick.astype(int)] for scores, pick in zip(table, picks, strict=True)])

    errors = scipy.stats.bootstrap(
        [np.arange(scores.shape[1]) for scores in table],
        resampled,
        n_resamples=RESAMPLES,
        batch=100,
        method="percentile",
        rng=np.random.default_rng(0),
    ).standard_error * math.sqrt(seeds / (seeds - 1))
    return [
        Estimate(float(value), float(error) * widening, seeds - 1)
        for value, error, widening in zip(statistic(table), errors, widenings, strict=True)
    ]


def _run_weights(table: Scores) -> Floats:
    return np.concatenate([np.full(scores.shape[-1], 1 / scores.shape[-1]) for scores in table]) / len(table)
