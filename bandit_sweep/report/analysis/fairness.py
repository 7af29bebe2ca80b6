"""Warns of unequal numbers of trials, and of a best trial at the edge of its range."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard

import numpy as np

from bandit_sweep.core.messages import count
from bandit_sweep.report.analysis.grouping import Contender, grouped, show
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.verdict import listed


def tuning_warnings(boards: list[Scoreboard]) -> list[str]:
    warnings = []
    for budgets, same in grouped(boards, _budgets).items():
        if budgets:
            warnings.append(
                f"Unequal search{_where(same, boards)}: {budgets}. More trials favour an agent; "
                "tune=true trials=N gives each the same number."
            )
    edges: dict[str, dict[str, list[Scoreboard]]] = defaultdict(lambda: defaultdict(list))
    for board in boards:
        for cell in board.cells:
            for edge in _edges(cell):
                edges[cell.label][edge].append(board)
    for label, found in edges.items():
        said = ", and ".join(edge + _where(same, boards) for edge, same in found.items())
        warnings.append(
            f"The best trial of {label} is on the edge of its range: {said}. A wider one may do better."
        )
    return warnings


def _where(some: list[Scoreboard], boards: list[Scoreboard]) -> str:
    return f" on {listed([board.label for board in some], 3)}" if len(boards) > 1 else ""


def _budgets(board: Scoreboard) -> str:
    """The numbers of trials, if unequal. Ignores agents without settings, and a tuned one's untuned row."""
    contenders = board.problem.contenders
    tuned = {one.agent for one in contenders if one.tuned}
    rivals = [one for one in contenders if one.tuned or (one.agent not in tuned and _has_numbers(one))]
    by_trials = grouped(rivals, lambda one: len(one.trials))
    if len(by_trials) < 2:
        return ""
    return ", and ".join(
        f"{count(trials, 'trial') if trials > 1 else 'no tuning'} for {listed([one.label for one in same])}"
        for trials, same in sorted(by_trials.items(), reverse=True)
    )


def _has_numbers(contender: Contender) -> bool:
    return any(map(is_number, contender.fixed.values()))


def is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)


def _edges(cell: Cell) -> Iterator[str]:
    """Settings whose best value is in the outer tenth of those tried, and strictly better than the rest."""
    contender, board = cell.contender, cell.board
    if not (contender.tuned and contender.settled and cell.winner):
        return
    losses = {
        trial: board.sign * np.mean([board.score(trial.runs.get(seed)) for seed in contender.seeds])
        for trial in contender.trials
    }
    for key in contender.tuned:
        values = sorted({value for trial in losses if is_number(value := trial.settings.get(key))})
        best, depth = cell.winner.settings.get(key), max(1, len(values) // 10)
        if len(values) < 3 or best == 0:  # two values are both edges, and a range cannot extend below 0
            continue
        for side, edge in (("bottom", values[:depth]), ("top", values[-depth:])):
            others = [loss for trial, loss in losses.items() if trial.settings.get(key) not in edge]
            if best in edge and losses[cell.winner] < min(filter(math.isfinite, others), default=math.inf):
                yield f"{key} is at the {side} of the values tried ({show(values[0])} to {show(values[-1])})"
