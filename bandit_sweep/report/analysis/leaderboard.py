"""Ranks the agents of a suite. Its environments count as a sample of such problems."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandit_sweep.report.analysis import aggregates, statistics
from bandit_sweep.report.analysis.statistics import Estimate, Floats, Span
from bandit_sweep.report.analysis.suite import Suite


class Duel(NamedTuple):
    """One agent against another, in numbers of environments."""

    wins: int  # by the lower mean regret
    losses: int
    ties: int
    p_value: float  # of the sign test, adjusted for all pairs

    @property
    def won(self) -> bool:
        return self.wins > self.losses and self.p_value < statistics.ALPHA


@dataclass
class Standing:
    label: str
    rank: Span
    ratio: Span  # the geometric mean of its regret over the best
    seconds: Span  # of a finished run
    failed: int
    runs: int
    duels: dict[str, Duel]  # by rival

    @property
    def wins(self) -> int:
        return sum(duel.wins for duel in self.duels.values())

    @property
    def losses(self) -> int:
        return sum(duel.losses for duel in self.duels.values())


def leaderboard(suite: Suite) -> list[Standing]:
    """Sorted by mean rank, best first."""
    labels = suite.labels
    ranks = np.array([aggregates.mean_rank([regrets]) for regrets in suite.regrets])  # [boards, rows]
    duels, standings = _duels(ranks), []
    for row, (label, widening) in enumerate(zip(labels, suite.widenings, strict=True)):
        times = [seconds[row][np.isfinite(seconds[row])] for seconds in suite.seconds]
        runs = sum(regrets.shape[1] for regrets in suite.regrets)
        standings.append(
            Standing(
                label,
                _over_environments(ranks[:, row], suite.ranks[row]).within(1, len(labels)),
                geometric_mean([ratios[row] for ratios in suite.ratios.values()], widening),
                statistics.mean_of(np.array([one.mean() for one in times if len(one)])).within(0),
                runs - sum(map(len, times)),
                runs,
                {rival: duels[row, other] for other, rival in enumerate(labels) if other != row},
            )
        )
    return sorted(standings, key=lambda one: (one.rank.mean, one.ratio.mean))


def geometric_mean(ratios: Sequence[Floats], widening: float = 1.0) -> Span:
    """Over environments. `ratios` has, for each, an agent's regret by seed divided by the best mean."""
    if not ratios:
        return Span(math.nan, math.nan, math.nan)
    means = [statistics.mean_of(scores, widening) for scores in ratios]
    logs = np.log([max(1, one.mean) for one in means])  # the best's own ratio can round to under 1
    # The error of a logarithm is the relative error.
    error = math.sqrt(np.nansum([(one.error / one.mean) ** 2 for one in means])) / len(means)
    from_seeds = Estimate(0, error, max(1, min(map(len, ratios)) - 1))
    return Span(*map(float, np.exp(_over_environments(logs, from_seeds).within(0))))


def _over_environments(values: Floats, from_seeds: Estimate) -> Estimate:
    """The seeds' variance is added because a few environments can agree by chance and hide it."""
    estimate = statistics.mean_of(values)
    return estimate.plus(from_seeds.error**2, from_seeds.freedom) if from_seeds.error > 0 else estimate


def _duels(ranks: Floats) -> dict[tuple[int, int], Duel]:
    wins = (ranks[:, :, None] < ranks[:, None, :]).sum(0).tolist()  # [winner][loser]
    pairs = list(itertools.combinations(range(ranks.shape[1]), 2))
    p_values = statistics.holm([statistics.sign_test(wins[a][b], wins[b][a]) for a, b in pairs])
    return {
        (a, b): Duel(wins[a][b], wins[b][a], len(ranks) - wins[a][b] - wins[b][a], float(p_value))
        for pair, p_value in zip(pairs, p_values, strict=True)
        for a, b in (pair, pair[::-1])
    }
