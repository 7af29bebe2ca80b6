"""The regret that each arm would have had if it had been played throughout, and so the best single arm."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes

_MOST_SPANS = 50  # of rounds, which give the curve its points
_MOST_SUMS = 2**16  # in a lane, so very many arms have fewer spans


class ArmRegrets:
    def __init__(self, problem: Problem, lanes: Lanes) -> None:
        spans = max(min(_MOST_SPANS, problem.rounds, _MOST_SUMS // problem.arms), 1)
        self._edges = [problem.rounds * span // spans for span in range(spans + 1)]
        self.sums = torch.zeros(len(lanes), spans, problem.arms, dtype=torch.float64, device=lanes.device)

    def add(self, start: int, means: Tensor) -> None:
        """Adds the whole block that begins at round `start`, so that no interruption reorders a sum."""
        regrets, stop = means.amax(2, keepdim=True) - means, start + means.shape[1]
        for span, (first, last) in enumerate(pairwise(self._edges)):
            if first < stop and start < last:
                self.sums[:, span] += regrets[:, max(first - start, 0) : last - start].sum(1)

    def best_arms(self) -> list[dict[str, Any] | None]:
        """For each lane's record: the arm, and its regret after each of `rounds`.

        `following` is the regret of playing, in each span, the best arm of the spans on either side. That
        is less only if the best arm changes over time.

        None if no arm was on offer throughout, as an arm's regret is infinite in a round that lacks it.
        """
        found: list[dict[str, Any] | None] = []
        for sums in self.sums.cpu().numpy():
            curves, padded = sums.cumsum(0), np.pad(sums, ((1, 1), (0, 0)))
            following = np.take_along_axis(sums, (padded[:-2] + padded[2:]).argmin(1)[:, None], 1).sum()
            arm = int(curves[-1].argmin())
            best = {"arm": arm, "rounds": self._edges[1:], "regret": curves[:, arm].tolist()}
            best["following"] = float(min(following, curves[-1, arm]))
            found.append(best if np.isfinite(curves[-1, arm]) else None)
        return found
