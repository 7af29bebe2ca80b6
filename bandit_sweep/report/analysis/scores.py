"""Scores a problem's contenders. `evaluations.py` has a subclass for each kind of evaluation."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandit_sweep.core.datasets import ColumnKind, LogSummary
from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.grouping import Contender, StoredProblem, StoredRun, Trial
from bandit_sweep.report.analysis.statistics import Estimate, Floats
from bandit_sweep.results.curves import curves_at

MEAN_REWARD = "mean reward so far"  # a curve of live runs


class Scoreboard:
    """One problem, scored. Rounds are read only when asked for, and thinned at once."""

    metric: str  # the curve whose last point is a run's score
    metric_name: str  # this and the next two are how the report names the metric
    measure: str
    axis_labels: tuple[str, str]
    drawn_from: tuple[ColumnKind, ...]  # the columns that its curves need
    over = "seeds"  # what its intervals are taken over
    caveat = ""
    tuning = "Tuned agents are cross-fitted."
    sign = 1  # a score times this is a loss: lower is better
    noisy_share = 0.0  # the first share of a curve, which is so noisy that the axis need not fit it
    curve_points = 100

    def __init__(self, problem: StoredProblem) -> None:
        self.problem, self.label, self.description = problem, problem.label, problem.description
        # The flag is part of the title, so that it also reaches figures and tables copied into a paper.
        self.title = f"{self.label} [sample]" if self.description.data.sample else self.label
        # Replays of a whole log stop at different rounds, and are cut to the shortest.
        self.horizon = int(min((run.total("rounds") for run in problem.runs if run.finished), default=0))
        self.points = np.unique(np.linspace(0, self.horizon, self.curve_points + 1).round().astype(int))[1:]
        self._curves: dict[StoredRun, dict[str, Floats]] = {}
        self.cells = [self._cell(contender) for contender in problem.contenders]

    @cached_property
    def log(self) -> LogSummary:
        """Only where the runs were judged on a log."""
        return self.description.data.log

    @property
    def scorable(self) -> bool:
        return self.horizon > 0

    @property
    def extent(self) -> str:
        return f"{self.horizon:,} rounds."

    @property
    def baseline(self) -> float:
        """The score that a figure's axis always shows."""
        return 0.0

    @cached_property
    def logging(self) -> Estimate | None:
        """The score of the policy that wrote a log."""
        return None

    @property
    def faults(self) -> list[str]:
        """Faults in the data. If there are any, no winner is named."""
        return []

    @cached_property
    def single_arm(self) -> "Cell | None":
        """The policy that shows one arm to everyone, where the runs have valued it."""
        return None

    def lift(self, cell: "Cell") -> tuple[Estimate, str]:
        """The gain over the `logging` policy, and the reason, if any, not to test it."""
        raise NotImplementedError

    def choices(self, losses: Floats) -> list[int | None]:
        """The trial that scores each seed, given `losses` [seeds, trials]."""
        return statistics.cross_fit(losses)

    def final(self, run: StoredRun) -> float:
        """A finished run's score."""
        return run.total(self.metric)

    def estimate(self, cell: "Cell", scores: Floats, rounds: int) -> Estimate:
        """The mean of `scores`, which are the cell's by seed after so many `rounds`."""
        return statistics.mean_of(scores, cell.widening)

    def band(self, cell: "Cell", column: str) -> Floats:
        """The half-width of the cell's interval at each of `points`."""
        return statistics.band_of(cell.curves(column), cell.widening)

    def widened(self, difference: Estimate, pair: list["Cell"], seeds: list[int]) -> tuple[Estimate, str]:
        """Adds the error that all seeds share to a difference. Also gives any reason not to test it."""
        return difference, "fewer than 2 shared seeds" if len(seeds) < 2 else ""

    def p_value(self, difference: Estimate, cells: list["Cell"]) -> float:
        """Of a difference between the cells, or between one and a reference."""
        return difference.p_value

    def score(self, run: StoredRun | None) -> float:
        return self.final(run) if run and run.finished and self.scorable else math.nan

    def curves(self, run: StoredRun) -> dict[str, Floats]:
        """The metric and any further columns, at `points`."""
        if run not in self._curves:
            kind_of = run.description.kind_of
            columns = run.columns(lambda name: kind_of(name) in self.drawn_from)
            self._curves[run] = curves_at(self.points, columns, run.description)
            if self.metric == "regret":
                self._curves[run][MEAN_REWARD] = self._curves[run]["reward"] / self.points
            for name in ("reward", "relative_ctr"):  # these would only repeat another curve
                self._curves[run].pop(name, None)
        return self._curves[run]

    def of_trial(self, contender: Contender, trial: Trial) -> "Cell":
        """One setting on all seeds, as if nothing had been tuned."""
        setting = {key: trial.settings.get(key) for key in contender.tuned}
        return self._cell(Contender(contender.agent, [trial], [], trial.settings, contender.label, setting))

    def _cell(self, contender: Contender) -> "Cell":
        seeds, trials = contender.seeds, contender.trials
        losses = self.sign * np.array([[self.score(one.runs.get(seed)) for one in trials] for seed in seeds])
        choices = self.choices(losses) if len(trials) > 1 else [0] * len(seeds)
        runs = {
            seed: trials[choice].runs[seed]
            for seed, choice, row in zip(seeds, choices, losses, strict=True)
            if choice is not None and math.isfinite(row[choice])
        }
        best = statistics.best_setting(losses)
        return Cell(self, contender, runs, None if best is None else trials[best])


@dataclass(eq=False)
class Cell:
    """One contender, scored: a cell of the verdict's table."""

    board: Scoreboard
    contender: Contender
    runs: dict[int, StoredRun]  # by seed: the run that scores it, where there is one
    winner: Trial | None  # the trial with the best mean over all seeds, which is optimistic

    @property
    def label(self) -> str:
        return self.contender.label

    @property
    def first_run(self) -> StoredRun:
        """Its policy stands for all the seeds': the one with the best estimate would only be the luckiest."""
        return next(iter(self.runs.values()))

    @cached_property
    def complete(self) -> bool:
        """Whether every seed has a score and no run is unfinished. Only such cells are compared."""
        return self.contender.settled and len(self.runs) == len(self.contender.seeds)

    @property
    def widening(self) -> float:
        return statistics.cross_fit_widening(len(self.contender.seeds), len(self.contender.trials))

    def scores(self, seeds: list[int] | None = None) -> Floats:
        chosen = self.runs.values() if seeds is None else [self.runs[seed] for seed in seeds]
        return np.array([self.board.score(run) for run in chosen])

    @cached_property
    def estimate(self) -> Estimate:
        return self.board.estimate(self, self.scores(), self.board.horizon)

    @cached_property
    def seconds(self) -> Estimate:
        """It has no interval, as the lanes of a pack share one measurement."""
        return Estimate(float(np.mean([run.record["seconds"] for run in self.runs.values()])))

    @property
    def columns(self) -> list[str]:
        return list({column: None for run in self.runs.values() for column in self.board.curves(run)})

    def curves(self, column: str) -> Floats:
        """[seeds, points]"""
        missing = np.full(len(self.board.points), math.nan)
        return np.array([self.board.curves(run).get(column, missing) for run in self.runs.values()])
