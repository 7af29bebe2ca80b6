"""The best single arm of a live problem, in hindsight, and whether an agent beat it.

It is a reference and no contender: it takes no part in the agents' tests, ranks or winner.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bandit_sweep.core.evaluations import HINDSIGHT
from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Floats

_IGNORE_CONTEXTS = (".ContextFree", ".Uniform")  # how the `_target_` of such an agent ends


class Gap(NamedTuple):
    cell: Cell
    difference: Estimate  # its regret less the arm's, paired by seed
    sign: int  # -1 if it is shown to have less regret, 1 if more, and otherwise 0


@dataclass
class HindsightArm:
    board: Scoreboard
    by_seed: Mapping[int, Mapping[str, Any]]  # as the runs recorded it

    @property
    def estimate(self) -> Estimate:
        return statistics.mean_of(self._regrets(list(self.by_seed)))

    @property
    def name(self) -> str:
        """Empty if the seeds have different ones."""
        arm, *others = {one["arm"] for one in self.by_seed.values()}
        names = self.board.problem.arm_names
        return "" if others else names[arm] if names else f"arm {arm}"

    @property
    def curve(self) -> tuple[Floats, Floats]:
        """Rounds from 0, and the mean regret after each."""
        points = np.array([0.0, *next(iter(self.by_seed.values()))["rounds"]])
        curves = [
            np.interp(points, [0, *one["rounds"]], [0, *one["regret"]]) for one in self.by_seed.values()
        ]
        return points, np.mean(curves, 0)

    @cached_property
    def gap(self) -> Gap | None:
        """Of the complete cell with the best mean. Holm's correction allows for its being picked."""
        differences = {}
        for cell in self.board.cells:
            if cell.complete and (seeds := sorted(cell.runs.keys() & self.by_seed.keys())):
                pair = cell.scores(seeds), self._regrets(seeds)
                differences[cell] = statistics.difference_of(*pair, cell.widening)
        if not differences:
            return None
        raw = [
            math.nan if math.isnan(one.error) else self.board.p_value(one, [cell])
            for cell, one in differences.items()
        ]
        p_values = dict(zip(differences, statistics.holm(raw), strict=True))
        best = min(differences, key=lambda cell: cell.estimate.mean)
        sign = int(np.sign(differences[best].mean)) if p_values[best] < statistics.ALPHA else 0
        return Gap(best, differences[best], sign)

    @property
    def why_not_the_context(self) -> str:
        """What else may have let the best agent beat the arm, if anything."""
        assert self.gap
        if self.gap.cell.first_run.description.settings["agent._target_"].endswith(_IGNORE_CONTEXTS):
            return "it ignores the context"
        following = np.mean([one["following"] for one in self.by_seed.values()])
        if self.board.description.conditions.drift_every or following <= self.gap.cell.estimate.mean:
            return "following the drift can do that too"
        return ""

    def _regrets(self, seeds: list[int]) -> Floats:
        return np.array([self.by_seed[seed]["regret"][-1] for seed in seeds])


def hindsight_arm(board: Scoreboard) -> HindsightArm | None:
    """Under a seed, every agent's run records the same one. None where arms do not last, or no run has it."""
    runs = (run for run in board.problem.runs if run.finished and run.record.get(HINDSIGHT))
    by_seed = {int(run.record["seed"]): run.record[HINDSIGHT] for run in runs}
    return HindsightArm(board, dict(sorted(by_seed.items()))) if by_seed else None
