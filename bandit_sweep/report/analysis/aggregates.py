"""Summaries across environments, each of which counts equally.

`table` holds an array [agents, seeds] for each environment. Lower is better.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bandit_sweep.report.analysis.statistics import Estimate, Floats

Scores = Sequence[Floats]
RESAMPLES, AT_ONCE = 1000, 100


def mean_rank(table: Scores) -> Floats:
    """Agents are ranked by their mean in each environment; ties share their ranks."""
    means = np.array([scores.mean(-1) for scores in table])  # [environments, agents, ...]
    beaten_by = np.array([(one[:, None] > one).sum(1) + (one[:, None] == one).sum(1) / 2 for one in means])
    return beaten_by.mean(0) + 0.5


def relative_to_best(scores: Floats) -> Floats | None:
    """One environment's scores divided by its best mean, or None if that mean is not positive."""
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
    """An estimate for each agent. Seeds are resampled within each environment, alike for all agents.

    Percentile intervals are too narrow with few seeds, so the bootstrap gives only the standard error.
    """
    seeds = min(scores.shape[1] for scores in table)
    if seeds < 2:
        return [Estimate(float(value)) for value in statistic(table)]

    generator = np.random.default_rng(0)

    def resampled(scores: Floats) -> Floats:
        """[agents, resamples, seeds]"""
        return scores[:, generator.integers(scores.shape[1], size=(AT_ONCE, scores.shape[1]))]

    draws = np.concatenate([statistic([*map(resampled, table)]) for _ in range(RESAMPLES // AT_ONCE)], 1)
    errors = draws.std(1, ddof=1) * math.sqrt(seeds / (seeds - 1))
    return [
        Estimate(float(value), float(error) * widening, seeds - 1)
        for value, error, widening in zip(statistic(table), errors, widenings, strict=True)
    ]


def _run_weights(table: Scores) -> Floats:
    return np.concatenate([np.full(scores.shape[-1], 1 / scores.shape[-1]) for scores in table]) / len(table)
