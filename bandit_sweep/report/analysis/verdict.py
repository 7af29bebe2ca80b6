"""Which differences are real, and whether a problem has a winner."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.evaluations import SCOREBOARDS
from bandit_sweep.report.analysis.grouping import read_problems
from bandit_sweep.report.analysis.lifts import CANNOT_TELL, LOGGING_POLICY, Lift, in_words, lifts_of
from bandit_sweep.report.analysis.lineup import Lineup, arranged
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate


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
    comparisons: list[Comparison]  # every pair of complete cells
    unbeaten: list[Cell]  # the complete cells that no other is shown to beat, best mean first
    lifts: list[Lift]  # of a log's complete cells over its logging policy, best first

    @property
    def winner(self) -> Cell | None:
        """The cell that is shown to beat every other one, and the logging policy if there is one."""
        rivals = len(self.board.cells) - 1 + bool(self.lifts)
        wins = [pair.first for pair in self.comparisons if pair.decided] + self.improvements
        return next((cell for cell in self.unbeaten if rivals and wins.count(cell) == rivals), None)

    @property
    def improvements(self) -> list[Cell]:
        """The cells that are shown to beat the logging policy, best first."""
        return [lift.cell for lift in self.lifts if lift.sign > 0]

    @property
    def logging_wins(self) -> bool:
        return [lift.sign for lift in self.lifts] == [-1] * len(self.board.cells)

    @property
    def brief(self) -> str:
        if len(self.board.cells) == 1 and not self.lifts:
            return "nothing to compare"
        if not all(cell.complete for cell in self.board.cells):
            return "no winner: incomplete"
        if self.winner or self.logging_wins:
            return f"{self.winner.label if self.winner else LOGGING_POLICY} is best"
        if self.improvements:
            return f"{self.improvements[0].label} beats the {LOGGING_POLICY}"
        return CANNOT_TELL

    @property
    def sentence(self) -> str:
        board = self.board
        if board.horizon and not board.scorable:
            return f"{CANNOT_TELL}: the log holds no reward, so there is no {board.metric_name}."
        if board.faults:
            return f"{CANNOT_TELL}, as the log would mislead: {'; and '.join(board.faults)}."
        if len(board.cells) == 1 and not self.lifts:
            return "one agent, so nothing to compare."
        if partial := [cell.label for cell in board.cells if not cell.complete]:
            return f"no winner is named while results are missing for {listed(partial)}."
        if self.lifts:
            return in_words(self.lifts) + self._about_the_others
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

    @property
    def _about_the_others(self) -> str:
        """How the agent that beats the logging policy compares with the other agents."""
        if not self.improvements or len(self.board.cells) == 1:
            return ""
        if self.winner:
            return " It also beats every other agent."
        best = self.improvements[0]
        beaten = [pair.second for pair in self.comparisons if pair.decided and pair.first is best]
        tied = [lift.cell.label for lift in self.lifts if lift.cell not in (best, *beaten)]
        return f" It is not shown to be better than {listed(tied, between=' or ')}."


def judge_folders(folders: Sequence[Path], lineup: Lineup | None = None) -> list[Verdict]:
    problems = arranged(read_problems(folders), lineup)
    return [judge(SCOREBOARDS[one.description.evaluation](one)) for one in problems]


def judge(board: Scoreboard) -> Verdict:
    cells = sorted((c for c in board.cells if c.complete), key=lambda c: board.sign * c.estimate.mean)
    comparisons = [_compare(*pair) for pair in itertools.combinations(cells, 2)]
    raw = [math.nan if pair.obstacle else pair.difference.p_value for pair in comparisons]
    for pair, adjusted in zip(comparisons, statistics.holm(raw), strict=True):
        pair.p_value = float(adjusted)
    beaten = {pair.second for pair in comparisons if pair.decided}
    return Verdict(board, comparisons, [cell for cell in cells if cell not in beaten], lifts_of(board))


def _compare(first: Cell, second: Cell) -> Comparison:
    board, seeds = first.board, sorted(first.runs.keys() & second.runs.keys())
    difference = statistics.difference_of(
        first.scores(seeds), second.scores(seeds), max(first.widening, second.widening)
    )
    if board.sign * difference.mean > 0:  # their other seeds gave the opposite order
        first, second, difference = second, first, difference._replace(mean=-difference.mean)
    return Comparison(first, second, len(seeds), *board.widened(difference, [first, second], seeds))


def listed(names: list[str], most: int = 6, between: str = "; ") -> str:
    first = between.join(names[:most])
    return first if len(names) <= most else f"{first} and {len(names) - most} more"
