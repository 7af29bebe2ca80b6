"""Which differences are real, and whether a problem has a winner."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.evaluations import SCOREBOARDS
from bandit_sweep.report.analysis.grouping import read_problems
from bandit_sweep.report.analysis.lineup import Lineup, arranged
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate

CANNOT_TELL = "cannot tell"


@dataclass
class Comparison:
    first: Cell  # no worse than `second` on the seeds that they share
    second: Cell
    seeds: int
    difference: Estimate  # first less second
    obstacle: str = ""  # why no test was made
    p_value: float = math.nan  # adjusted for all of the problem's comparisons

    @property
    def decided(self) -> bool:
        return self.p_value < statistics.ALPHA

    @property
    def outcome(self) -> str:
        if self.decided:
            return f"{self.first.label} is better"
        return f"{CANNOT_TELL} ({self.obstacle})" if self.obstacle else CANNOT_TELL


@dataclass
class Verdict:
    board: Scoreboard
    comparisons: list[Comparison]  # every pair of whole cells
    unbeaten: list[Cell]  # the whole cells that no other is shown to beat, best mean first

    @property
    def winner(self) -> Cell | None:
        """It beat every other contender itself, and every contender is whole."""
        rivals = len(self.board.cells) - 1
        wins = [pair.first for pair in self.comparisons if pair.decided]
        return next((cell for cell in self.unbeaten if rivals and wins.count(cell) == rivals), None)

    @property
    def brief(self) -> str:
        if len(self.board.cells) == 1:
            return "nothing to compare"
        if not all(cell.whole for cell in self.board.cells):
            return "no winner: incomplete"
        return f"{self.winner.label} is best" if self.winner else CANNOT_TELL

    @property
    def sentence(self) -> str:
        board = self.board
        if board.horizon and not board.scorable:
            return f"{CANNOT_TELL}: the log holds no reward, so there is no {board.metric_name}."
        if len(board.cells) == 1:
            return "one agent, so nothing to compare."
        if partial := [cell.label for cell in board.cells if not cell.whole]:
            return f"no winner is named while results are missing for {listed(partial)}."
        if self.winner:
            rivals = [cell.label for cell in board.cells if cell is not self.winner]
            return f"{self.winner.label} is better than {rivals[0] if len(rivals) == 1 else 'every other'}."
        obstacles = {pair.obstacle for pair in self.comparisons}
        if "" not in obstacles:
            return f"{CANNOT_TELL} which is best: {', '.join(sorted(obstacles))}."
        if len(self.unbeaten) == len(board.cells):
            return f"{CANNOT_TELL} which is best: no difference is beyond chance."
        unbeaten = listed([cell.label for cell in self.unbeaten])
        return f"{CANNOT_TELL} which is best. Not shown to be beaten: {unbeaten}."


def judge_folders(folders: Sequence[Path], lineup: Lineup | None = None) -> list[Verdict]:
    problems = arranged(read_problems(folders), lineup)
    return [judge(SCOREBOARDS[one.description.evaluation](one)) for one in problems]


def judge(board: Scoreboard) -> Verdict:
    whole = sorted((cell for cell in board.cells if cell.whole), key=lambda c: board.sign * c.estimate.mean)
    comparisons = [_compare(*pair) for pair in itertools.combinations(whole, 2)]
    raw = [math.nan if pair.obstacle else pair.difference.p_value for pair in comparisons]
    for pair, adjusted in zip(comparisons, statistics.holm(raw), strict=True):
        pair.p_value = float(adjusted)
    beaten = {pair.second for pair in comparisons if pair.decided}
    return Verdict(board, comparisons, [cell for cell in whole if cell not in beaten])


def _compare(first: Cell, second: Cell) -> Comparison:
    board, seeds = first.board, sorted(first.runs.keys() & second.runs.keys())
    difference = statistics.difference_of(
        first.scores(seeds), second.scores(seeds), max(first.widening, second.widening)
    )
    if board.sign * difference.mean > 0:  # their other seeds gave the opposite order
        first, second, difference = second, first, difference._replace(mean=-difference.mean)
    if len(seeds) < 2:
        return Comparison(first, second, len(seeds), difference, "fewer than 2 shared seeds")
    return Comparison(first, second, len(seeds), *board.widened(difference, [first, second], seeds))


def listed(names: list[str], most: int = 6) -> str:
    first = "; ".join(names[:most])
    return first if len(names) <= most else f"{first} and {len(names) - most} more"
