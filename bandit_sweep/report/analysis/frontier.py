"""The frontier of an environment with costs: mean reward against mean cost, by budget or weight.

A *hull* is the most that a random mix of some points earns at each cost. An agent's is that of its mean
points and of the cheapest arm, which any router can fall back on. The *best model* is the blind mix's last
corner.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bandit_sweep.core.evaluations import COST, REFERENCES
from bandit_sweep.core.hulls import upper_hull
from bandit_sweep.core.spending import KEYS, Spending
from bandit_sweep.report.analysis.axes import Family
from bandit_sweep.report.analysis.grouping import grouped
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Floats, Span, jackknifed, mean_of

BLIND_MIX = "blind mix"
# The references' labels, by their keys in a run's record.
ROUTERS = {"blind_mix": BLIND_MIX, "full_information": "full-information router", "oracle": "oracle"}
SHARES = (1.0, 0.95)  # of the best model's reward, at which the saving is given
_GRID_SEEDS = 10  # The corners of so many seeds' hulls are those of their mean.


class Point(NamedTuple):
    label: str
    kind: str  # agent, model or reference
    spending: Spending | None  # None for a model
    by_seed: dict[int, Floats]  # mean cost and mean reward
    widening: float = 1.0
    complete: bool = True

    @property
    def cost(self) -> Estimate:
        return mean_of(np.array([one[0] for one in self.by_seed.values()]), self.widening)

    @property
    def cost_span(self) -> Span:
        """Its interval, within what a run can spend."""
        budget = self.spending and self.spending.budget
        return self.cost.within(0, math.inf if budget is None else budget)

    @property
    def reward(self) -> Estimate:
        return mean_of(np.array([one[1] for one in self.by_seed.values()]), self.widening)


class Summary(NamedTuple):
    label: str
    aiq: Estimate
    savings: list[Estimate]  # at each of `SHARES`, as a share of the best model's cost; NaN if not reached
    is_cut_short: bool = False


class Frontier:
    def __init__(self, title: str, boards: list[Scoreboard]) -> None:
        self.title, self.boards = title, boards
        runs = [run for board in boards for run in board.problem.runs if run.finished]
        self._found: dict[int, Any] = {int(run.record["seed"]): run.record[REFERENCES] for run in runs}
        # Each reference's hull under each seed, [corners, 2].
        self.hulls = {
            label: {seed: np.array(found[key]) for seed, found in self._found.items()}
            for key, label in ROUTERS.items()
            if runs and key in runs[0].record[REFERENCES]
        }

    @cached_property
    def agents(self) -> dict[str, list[Point]]:
        """By label."""
        points = (_point_of(cell) for board in self.boards for cell in board.cells if cell.runs)
        return grouped(points, lambda point: point.label)

    @cached_property
    def models(self) -> list[Point]:
        """From the cheapest. Each has its means over the rounds in which it is on offer."""
        arms = {seed: np.array(found["arms"]) for seed, found in self._found.items() if "arms" in found}
        names, points = self.boards[0].problem.arm_names, []
        for arm in range(min(map(len, arms.values()), default=0)):
            if met := {seed: own[arm, :2] for seed, own in arms.items() if own[arm, 2]}:
                note = "" if all(own[arm, 2] == 1 for own in arms.values()) else " (while on offer)"
                points.append(Point((names[arm] if names else f"arm {arm}") + note, "model", None, met))
        return sorted(points, key=lambda point: float(f"{point.cost.mean:.9g}"))

    def references(self) -> Iterator[Point]:
        """What each would earn and spend under each board's budget and weight."""
        for label, hulls in self.hulls.items():
            for spending in (board.description.spending for board in self.boards):
                yield Point(
                    label, "reference", spending, {s: _at(hull, spending) for s, hull in hulls.items()}
                )

    def over_blind_mix(self, point: Point) -> Estimate:
        """The reward beyond that of the blind mix with the same budget, or with none at the same cost."""
        if BLIND_MIX not in self.hulls or point.spending is None:
            return Estimate(math.nan)
        hulls, budget = self.hulls[BLIND_MIX], point.spending.budget
        gains = [
            reward - np.interp(cost if budget is None else budget, *hulls[seed].T)
            for seed, (cost, reward) in point.by_seed.items()
        ]
        return mean_of(np.array(gains), point.widening)

    @cached_property
    def cost_range(self) -> tuple[float, float]:
        """From playing the cheapest arm to playing the dearest. It needs `models`."""
        return self._ends(list(self._found))[0][0], self.models[-1].cost.mean

    def mean_hull(self, label: str, seeds: list[int] | None = None) -> Floats:
        """A reference's, as a mean over the seeds at each cost."""
        costs, rewards = self._on_a_grid[label]
        return np.column_stack([costs, np.mean([rewards[seed] for seed in seeds or rewards], 0)])

    @cached_property
    def _on_a_grid(self) -> dict[str, tuple[Floats, dict[int, Floats]]]:
        grids = {}
        for label, hulls in self.hulls.items():
            least, most = np.mean([hull[[0, -1], 0] for hull in hulls.values()], 0)
            corners = np.concatenate([hull[:, 0] for hull in hulls.values()][:_GRID_SEEDS])
            costs = np.unique(np.r_[least, corners.clip(least, most), most])
            grids[label] = costs, {seed: np.interp(costs, *hull.T) for seed, hull in hulls.items()}
        return grids

    @cached_property
    def summaries(self) -> list[Summary]:
        """Of the agents whose points are all complete, and of the references."""
        if not self.models or math.isclose(*self.cost_range):
            return []
        found = []
        for label, points in self.agents.items():
            seeds = sorted(set.intersection(*(set(point.by_seed) for point in points)))
            if seeds and all(point.complete for point in points):
                hull_of = partial(self._hull_of, points)
                summary = self._summary(label, hull_of, seeds, points[0].widening)
                found.append(summary._replace(is_cut_short=self._is_cut_short(points)))
        return found + [
            self._summary(one, partial(self.mean_hull, one), list(self._found)) for one in self.hulls
        ]

    def _summary(
        self, label: str, hull_of: Callable[[list[int]], Floats], seeds: list[int], widening: float = 1.0
    ) -> Summary:
        aiq, *savings = jackknifed(lambda some: self._figures(hull_of(some), some), seeds, widening)
        return Summary(label, aiq, savings)

    def _hull_of(self, points: list[Point], seeds: list[int]) -> Floats:
        means = [np.mean([point.by_seed[seed] for seed in seeds], 0).tolist() for point in points]
        return np.array(upper_hull([self._ends(seeds)[0], *means]))

    def _is_cut_short(self, points: list[Point]) -> bool:
        """Whether a higher budget could raise the hull, as even its dearest point spent nearly all it had."""
        dearest = max(points, key=lambda point: point.cost.mean)
        budget = dearest.spending and dearest.spending.budget
        return budget is not None and 0.9 * budget < dearest.cost.mean and budget < 0.9 * self.cost_range[1]

    def _figures(self, hull: Floats, seeds: list[int]) -> list[float]:
        """AIQ, the hull's mean height over `cost_range`, and then its savings."""
        (least, most), (cost, reward) = self.cost_range, self._ends(seeds)[1]
        costs = np.unique(np.r_[least, hull[:, 0].clip(least, most), most])
        heights = np.interp(costs, *hull.T)
        figures = [float(np.diff(costs) @ (heights[1:] + heights[:-1])) / (2 * (most - least))]
        for wanted in (reward - (1 - share) * abs(reward) for share in SHARES):
            reaches = cost > 0 and hull[-1, 1] >= wanted - 1e-9 * abs(wanted)
            rising = hull[: hull[:, 1].argmax() + 1]
            saving = 1 - float(np.interp(wanted, rising[:, 1], rising[:, 0])) / cost if reaches else math.nan
            figures.append(round(saving, 9))
        return figures

    def _ends(self, seeds: list[int]) -> list[list[float]]:
        """The cost and the reward of the cheapest arm, and of the best model."""
        return list(np.mean([self.hulls[BLIND_MIX][seed][[0, -1]] for seed in seeds], 0).tolist())


def frontiers_of(families: Sequence[Family]) -> list[Frontier]:
    frontiers = (
        Frontier(title, costed)
        for family in families
        for title, boards in family.slices(KEYS)
        if (costed := [board for board in boards if board.description.data.has_costs])
    )
    return [frontier for frontier in frontiers if frontier.agents]


def _point_of(cell: Cell) -> Point:
    by_seed = {
        seed: np.array([run.total(COST), run.total("reward")]) / run.total("rounds")
        for seed, run in cell.runs.items()
    }
    return Point(cell.label, "agent", cell.board.description.spending, by_seed, cell.widening, cell.complete)


def _at(hull: Floats, spending: Spending) -> Floats:
    """The point of the hull with the most reward, less its weighed cost, that the budget allows."""
    cost = hull[np.argmax(hull @ [-spending.cost_weight, 1]), 0]
    cost = cost if spending.budget is None else min(cost, spending.budget)
    return np.array([cost, np.interp(cost, *hull.T)])
