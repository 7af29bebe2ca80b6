"""Which differences are real, and whether a problem has a winner."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bandit_sweep.errors import InputError
from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.evaluations import SCOREBOARDS, OfflineScoreboard
from bandit_sweep.report.analysis.grouping import StoredProblem, read_problems
from bandit_sweep.report.analysis.hindsight import HindsightArm, hindsight_arm
from bandit_sweep.report.analysis.lifts import CANNOT_TELL, LOGGING_POLICY, Lift, lifts_of
from bandit_sweep.report.analysis.lineup import Lineup, arranged
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.shipping import Decision, decide
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.results.folder import POLICY_FILE, SINGLE_ARM_FILE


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
    decision: Decision | None  # of what to ship. Only offline evaluation makes one

    @cached_property
    def hindsight(self) -> HindsightArm | None:
        """The best single arm of a live problem."""
        return hindsight_arm(self.board)

    @property
    def winner(self) -> Cell | None:
        """The cell that is shown to beat every other one, and the logging policy if there is one.

        There is none where a single arm would do as well.
        """
        if self.shipped and self.shipped is self.board.single_arm:
            return None
        best = self._best_agent
        if self.lifts:
            return best if any(lift.cell is best and lift.sign > 0 for lift in self.lifts) else None
        return best if len(self.board.cells) > 1 else None

    @property
    def _best_agent(self) -> Cell | None:
        """The cell that is shown to beat every other one."""
        wins = [pair.first for pair in self.comparisons if pair.decided]
        return next((cell for cell in self.unbeaten if wins.count(cell) == len(self.board.cells) - 1), None)

    @property
    def shipped(self) -> Cell | None:
        return self.decision.shipped.cell if self.decision and self.decision.shipped else None

    @property
    def policy_file(self) -> Path | None:
        """That of the policy to ship, if its runs lie in a folder."""
        if not (self.shipped and (run := self.shipped.first_run).folder):
            return None
        return (
            run.folder.runs
            / run.name
            / (SINGLE_ARM_FILE if self.shipped is self.board.single_arm else POLICY_FILE)
        )

    @property
    def candidates(self) -> list[Lift]:
        """The agents' lifts, and then any of the best single arm."""
        return self.decision.candidates if self.decision else self.lifts

    @property
    def logging_wins(self) -> bool:
        return bool(self.decision and self.decision.keeps_logging_policy)

    @property
    def brief(self) -> str:
        if len(self.board.cells) == 1 and not self.lifts:
            return "nothing to compare"
        if not all(cell.complete for cell in self.board.cells):
            return "no winner: incomplete"
        if self.shipped:
            return f"ship {self.shipped.label}"
        if self.decision:
            return f"keep the {LOGGING_POLICY}" if self.logging_wins else f"{CANNOT_TELL}: nothing to ship"
        return f"{self.winner.label} is best" if self.winner else CANNOT_TELL

    @property
    def sentence(self) -> str:
        board = self.board
        if board.horizon and not board.scorable:
            return f"{CANNOT_TELL}: the log holds no reward, so there is no {board.metric_name}."
        if board.faults:
            ship = " There is nothing to ship." if isinstance(board, OfflineScoreboard) else ""
            return f"{CANNOT_TELL}, as the log would mislead: {'; and '.join(board.faults)}.{ship}"
        if len(board.cells) == 1 and not self.lifts:
            return "one agent, so nothing to compare."
        if partial := [cell.label for cell in board.cells if not cell.complete]:
            return f"no winner is named while results are missing for {listed(partial)}."
        if self.decision:
            return self.decision.sentence + self._about_the_others + self.decision.about_time
        if not self.lifts:
            return self._among_the_agents
        best = self.lifts[0]
        doubt = f", but {best.obstacle}" if best.obstacle else ""
        return (
            f"{best.cell.label}, learning from nothing, earns {best.figures}{doubt}. "
            + (f"Among the agents, {self._among_the_agents} " if self.comparisons else "")
            + "Replay only compares learners: to decide what should run, set env.evaluation=offline."
        )

    @property
    def _among_the_agents(self) -> str:
        board = self.board
        if best := self._best_agent:
            rivals = [cell.label for cell in board.cells if cell is not best]
            return f"{best.label} is better than {rivals[0] if len(rivals) == 1 else 'every other'}."
        obstacles = {pair.obstacle for pair in self.comparisons}
        if "" not in obstacles:
            return f"{CANNOT_TELL} which is best: {', '.join(sorted(obstacles))}."
        if len(self.unbeaten) == len(board.cells):
            return f"{CANNOT_TELL} which is best: no difference is beyond chance."
        unbeaten = listed([cell.label for cell in self.unbeaten])
        return f"{CANNOT_TELL} which is best. Not shown to be beaten: {unbeaten}."

    @property
    def _about_the_others(self) -> str:
        """How an agent that is shipped compares with the other agents."""
        if self.shipped not in self.board.cells or len(self.board.cells) == 1:
            return ""
        beaten = [pair.second for pair in self.comparisons if pair.decided and pair.first is self.shipped]
        tied = [lift.cell.label for lift in self.lifts if lift.cell not in (self.shipped, *beaten)]
        return (
            f" It is not shown to be better than {listed(tied, between=' or ')}."
            if tied
            else " It beats every other agent."
        )


def judge_folders(folders: Sequence[Path], lineup: Lineup | None = None) -> list[Verdict]:
    return judge_problems(arranged(read_problems(folders), lineup))


def judge_problems(problems: list[StoredProblem]) -> list[Verdict]:
    return [judge(SCOREBOARDS[one.description.evaluation](one)) for one in problems]


def judge(board: Scoreboard) -> Verdict:
    cells = sorted((c for c in board.cells if c.complete), key=lambda c: board.sign * c.estimate.mean)
    comparisons = [_compare(*pair) for pair in itertools.combinations(cells, 2)]
    raw = [
        math.nan if pair.obstacle else board.p_value(pair.difference, [pair.first, pair.second])
        for pair in comparisons
    ]
    for pair, adjusted in zip(comparisons, statistics.holm(raw), strict=True):
        pair.p_value = float(adjusted)
    beaten = {pair.second for pair in comparisons if pair.decided}
    lifts = lifts_of(board)
    decision = decide(board, lifts) if lifts and isinstance(board, OfflineScoreboard) else None
    return Verdict(board, comparisons, [cell for cell in cells if cell not in beaten], lifts, decision)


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


def verdict_that_ships(verdicts: Sequence[Verdict]) -> Verdict:
    """Raises InputError, which says why, unless exactly one has a policy to ship."""
    shipping = [(verdict, verdict.shipped) for verdict in verdicts if verdict.shipped]
    if len(shipping) > 1:
        logs = listed([verdict.board.label for verdict, _ in shipping])
        raise InputError(
            f"several logs have a policy to ship ({logs}): judge each in a folder of its own, or name a run"
        )
    if not shipping:
        offline = [one for one in verdicts if isinstance(one.board, OfflineScoreboard)]
        why = " ".join(f"{verdict.board.label}: {verdict.sentence}" for verdict in offline)
        raise InputError(
            f"no row of the verdict is marked ship. {why or 'Only a log that is judged offline has one.'} "
            "To take a run's policy all the same, name that run"
        )
    ((verdict, cell),) = shipping
    if cell in verdict.board.cells and cell.first_run.description.settings["agent._target_"].endswith(
        ".Proposed"
    ):
        raise InputError(f"the model to ship is your own, whose choices agent={cell.label} only repeats")
    return verdict
