"""Picks what may be summarised across environments, and summarises it."""

from dataclasses import dataclass

import numpy as np

from bandit_sweep.report.analysis import aggregates
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Floats


@dataclass
class Suite:
    boards: list[Scoreboard]
    rows: list[list[Cell]]  # an agent's cell on each board
    left_out: list[str]  # rows that are missing or incomplete somewhere
    regrets: list[Floats]  # for each board, [rows, shared seeds]

    @property
    def ratios(self) -> dict[Scoreboard, Floats]:
        """Only the boards whose best mean is positive."""
        pairs = zip(self.boards, map(aggregates.relative_to_best, self.regrets), strict=True)
        return {board: ratios for board, ratios in pairs if ratios is not None}

    @property
    def widenings(self) -> list[float]:
        return [max(cell.widening for cell in row) for row in self.rows]

    def summaries(self) -> dict[str, list[Estimate]]:
        summaries = {"mean rank": aggregates.bootstrapped(aggregates.mean_rank, self.regrets, self.widenings)}
        if ratios := list(self.ratios.values()):
            summaries["interquartile mean of regret / best"] = aggregates.bootstrapped(
                aggregates.interquartile_mean, ratios, self.widenings
            )
        return summaries


def suite_of(boards: list[Scoreboard], column: str = "regret") -> Suite | None:
    """None unless two agents are whole on two environments that have this regret, with a seed in common."""
    boards = [board for board in boards if any(column in cell.columns for cell in board.cells if cell.whole)]
    whole = [
        {cell.label: cell for cell in board.cells if cell.whole and column in cell.columns}
        for board in boards
    ]
    labels = list(dict.fromkeys(cell.label for board in boards for cell in board.cells))
    kept = [label for label in labels if all(label in cells for cells in whole)]
    if len(boards) < 2 or len(kept) < 2:
        return None
    regrets = []
    for board, cells in zip(boards, whole, strict=True):
        seeds = sorted(set.intersection(*(set(cells[label].runs) for label in kept)))
        if not seeds:
            return None
        regrets.append(
            np.array([[board.curves(cells[k].runs[seed])[column][-1] for seed in seeds] for k in kept])
        )
    rows = [[cells[label] for cells in whole] for label in kept]
    return Suite(boards, rows, [label for label in labels if label not in kept], regrets)
