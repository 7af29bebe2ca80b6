"""Picks what may be summarised across environments, and summarises it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandit_sweep.report.analysis import aggregates, statistics
from bandit_sweep.report.analysis.grouping import StoredRun
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Floats, Span


@dataclass
class Suite:
    boards: list[Scoreboard]
    rows: list[list[Cell]]  # an agent's cell on each board
    left_out: list[str]  # rows with results on too few boards
    regrets: list[Floats]  # for each board, [rows, shared seeds]; a failed run has the board's worst
    seconds: list[Floats]  # the same shapes; NaN for a failed run

    @property
    def labels(self) -> list[str]:
        return [row[0].label for row in self.rows]

    @cached_property
    def ratios(self) -> dict[Scoreboard, Floats]:
        """Only the boards whose best mean is positive."""
        pairs = zip(self.boards, map(aggregates.relative_to_best, self.regrets), strict=True)
        return {board: ratios for board, ratios in pairs if ratios is not None}

    @property
    def least_ratio(self) -> float:
        """The lower bound of a ratio. There is none if a regret, such as `fitted_regret`, is negative."""
        return 0 if all(ratios.min() >= 0 for ratios in self.ratios.values()) else -math.inf

    @property
    def widenings(self) -> list[float]:
        return [max(cell.widening for cell in row) for row in self.rows]

    @cached_property
    def ranks(self) -> list[Estimate]:
        """Mean ranks, with standard errors over seeds."""
        return aggregates.bootstrapped(aggregates.mean_rank, self.regrets, self.widenings)

    def summaries(self) -> dict[str, list[Span]]:
        """Each agent's summaries, by name, with intervals over seeds alone."""
        summaries = {"mean rank": [rank.within(1, len(self.rows)) for rank in self.ranks]}
        if ratios := list(self.ratios.values()):
            means = aggregates.bootstrapped(aggregates.interquartile_mean, ratios, self.widenings)
            summaries["interquartile mean of regret / best"] = [one.within(self.least_ratio) for one in means]
        return summaries


def suite_of(boards: list[Scoreboard], column: str = "regret") -> Suite | None:
    """None unless two agents have completed two environments that have this regret, on a common seed.

    An agent is kept if it has results on most environments, and an environment if all those agents have some.
    """
    cells = {board: {cell.label: cell for cell in board.cells} for board in boards if _has(board, column)}
    played = {
        board: {label: runs for label, cell in by_label.items() if (runs := _counted_runs(cell))}
        for board, by_label in cells.items()
    }
    played = {board: by_label for board, by_label in played.items() if len(by_label) > 1}
    counts = Counter(label for by_label in played.values() for label in by_label)
    kept = [label for label, count in counts.items() if 2 * count > len(played)]
    if len(kept) < 2:
        return None

    shared: dict[Scoreboard, list[list[StoredRun]]] = {}  # [rows][seeds]
    for board, by_label in played.items():
        if seeds := sorted(set.intersection(*(set(by_label.get(label, ())) for label in kept))):
            shared[board] = [[by_label[label][seed] for seed in seeds] for label in kept]
    if len(shared) < 2:
        return None

    regrets, seconds = [], []
    for board, by_row in shared.items():
        finals = np.array([[_final(board, run, column) for run in row] for row in by_row])
        times = np.array([[run.record.get("seconds") for run in row] for row in by_row], float)
        regrets.append(_failures_as_worst(finals, board, column))
        seconds.append(np.where(np.isfinite(finals), times, math.nan))
    everyone = dict.fromkeys(label for by_label in cells.values() for label in by_label)
    rows = [[cells[board][label] for board in shared] for label in kept]
    return Suite(list(shared), rows, [label for label in everyone if label not in kept], regrets, seconds)


def _has(board: Scoreboard, column: str) -> bool:
    if board.metric != "regret" or board.description.kind_of(column) != "regret":
        return False
    return any(math.isfinite(_final(board, run, column)) for run in board.problem.runs)


def _final(board: Scoreboard, run: StoredRun, column: str) -> float:
    if column == board.metric or not run.finished:
        return board.score(run)
    return float(board.curves(run).get(column, [math.nan])[-1])


def _failures_as_worst(finals: Floats, board: Scoreboard, column: str) -> Floats:
    """Gives a failed run the worst score of any finished run. Leaving it out would favour its agent."""
    if np.isfinite(finals).all():
        return finals
    worst = max(filter(math.isfinite, (_final(board, run, column) for run in board.problem.runs)))
    return np.where(np.isfinite(finals), finals, worst)


def _counted_runs(cell: Cell) -> dict[int, StoredRun]:
    """The finished or failed run that scores each seed. It is empty while any run is unfinished."""
    contender, board = cell.contender, cell.board
    if cell.complete or not contender.settled:
        return cell.runs if cell.complete else {}
    seeds, trials = contender.seeds, contender.trials
    # A seed that fails under every setting must not keep the other seeds from choosing one.
    losses = np.array([[board.score(trial.runs.get(seed)) for trial in trials] for seed in seeds])
    planned = np.array([[seed in trial.runs for trial in trials] for seed in seeds])
    losses[planned] = _failures_as_worst(losses[planned], board, board.metric)
    choices = statistics.cross_fit(losses) if len(trials) > 1 else [0] * len(seeds)
    return {
        seed: trials[choice].runs[seed]
        for seed, choice in zip(seeds, choices, strict=True)
        if choice is not None and seed in trials[choice].runs
    } | cell.runs
