"""A scoreboard for each kind of evaluation: all that the report does differently for one lies here."""

from functools import cached_property

import numpy as np

from bandit_sweep.core.datasets import Evaluation
from bandit_sweep.report.analysis import replay_intervals
from bandit_sweep.report.analysis.grouping import Problem, StoredRun
from bandit_sweep.report.analysis.replay_intervals import FEWEST_CLICKS, Accepted, with_log_error
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Floats
from bandit_sweep.results.curves import read_columns


class LiveScoreboard(Scoreboard):
    metric = metric_name = "regret"
    measure = "final regret (lower is better)"
    axis_labels = ("round", "cumulative regret")
    drawn_from = ("regret", "measure")

    def final(self, run: StoredRun) -> float:
        return run.total("regret")


class ReplayScoreboard(Scoreboard):
    metric, metric_name = "relative_ctr", "relative CTR"
    measure = "relative CTR (higher is better)"
    axis_labels = ("accepted rounds", "relative CTR")
    drawn_from = ("reward", "measure")
    caveat = "Replay intervals include the log's sampling error."
    sign, baseline, noisy_share = -1, 1.0, 0.2
    curve_points = 40  # each costs a pass over the accepted events

    def __init__(self, problem: Problem) -> None:
        self._read: dict[Cell, Accepted] = {}
        super().__init__(problem)

    @property
    def scorable(self) -> bool:
        return self.horizon > 0 and (self.details["uniform_ctr"] or 0) > 0

    @property
    def extent(self) -> str:
        return (
            f"Replay of {self.details['events']:,} events with {self.details['clicks']:,} clicks, "
            f"compared at {self.horizon:,} accepted rounds, which every run reached."
        )

    def final(self, run: StoredRun) -> float:
        return float(self.curves(run)[self.metric][-1])

    def estimate(self, cell: Cell, scores: Floats, rounds: int) -> Estimate:
        estimate = super().estimate(cell, scores, rounds)
        if len(scores) < 2:
            return estimate
        estimate = with_log_error(estimate, self._click, self._accepted(cell).until(rounds))
        # The denominator comes from the same log.
        relative_error = self.details["uniform_ctr_se"] / self.details["uniform_ctr"]
        return estimate.plus((estimate.mean * relative_error) ** 2, max(1, self.details["clicks"] - 1))

    def band(self, cell: Cell, column: str) -> Floats:
        if column != self.metric:
            return super().band(cell, column)
        at_points = zip(cell.curves(column).T, self.points, strict=True)
        return np.array([self.estimate(cell, *at).half_width for at in at_points])

    def widened(self, difference: Estimate, pair: list[Cell], seeds: list[int]) -> tuple[Estimate, str]:
        sides = [self._accepted(cell).of_seeds([*map(list(cell.runs).index, seeds)]) for cell in pair]
        few = replay_intervals.distinct_clicks(*sides) < FEWEST_CLICKS
        return with_log_error(difference, self._click, *sides), f"fewer than {FEWEST_CLICKS} clicks met" * few

    @cached_property
    def _click(self) -> float:
        """What a click pays, in relative CTR: the range of the rewards that were met, or else of 0 and 1."""
        ranges = [np.ptp(self._accepted(cell).rewards) for cell in self.cells if cell.runs]
        return float(max(ranges, default=0) or 1 / self.details["uniform_ctr"])

    def _accepted(self, cell: Cell) -> Accepted:
        if cell not in self._read:
            runs = [
                read_columns(r.folder, r.name, {"event", "reward"}.__contains__) for r in cell.runs.values()
            ]
            events = np.array([run["event"][: self.horizon] for run in runs], np.int64)
            rewards = np.array([run["reward"][: self.horizon] for run in runs], float)
            self._read[cell] = Accepted(events, rewards / self.details["uniform_ctr"])
        return self._read[cell]


SCOREBOARDS: dict[Evaluation, type[Scoreboard]] = {"live": LiveScoreboard, "replay": ReplayScoreboard}
