"""What a log's agents gain over the policy that wrote it."""

import math
from dataclasses import dataclass

from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate

LOGGING_POLICY = "logging policy"
CANNOT_TELL = "cannot tell"


@dataclass
class Lift:
    cell: Cell
    gain: Estimate  # its mean reward less the logging policy's
    obstacle: str  # why no test was made
    p_value: float = math.nan  # adjusted for all of the log's agents

    @property
    def sign(self) -> int:
        """1 if it is shown to be better, -1 if worse, and otherwise 0."""
        return int(math.copysign(1, self.gain.mean)) if self.p_value < statistics.ALPHA else 0

    @property
    def outcome(self) -> str:
        unknown = f"{CANNOT_TELL} ({self.obstacle})" if self.obstacle else CANNOT_TELL
        return {1: "better", -1: "worse", 0: unknown}[self.sign]

    @property
    def share(self) -> float:
        """The gain as a share of the logging policy's reward, or NaN if the log has negative rewards."""
        board = self.cell.board
        base = board.logging.mean if board.logging and board.log.reward_range[0] >= 0 else 0
        return self.gain.mean / base if base > 0 else math.nan

    @property
    def earned(self) -> str:
        return f"{self.cell.estimate.mean:z,.{self._decimals}f}"

    @property
    def figures(self) -> str:
        board, gain, half_width = self.cell.board, self.gain.mean, self.gain.half_width
        assert board.logging
        lift, low, high = (
            f"{value:+z,.{self._decimals}f}" for value in (gain, gain - half_width, gain + half_width)
        )
        of_what = "" if board.log.reward_name == "reward" else f" in {board.log.reward_name}"
        share = "" if math.isnan(self.share) or not self.sign else f", or {self.share:+.1%}"
        return (
            f"{self.earned} an event{of_what} against {board.logging.mean:z,.{self._decimals}f}, a lift of "
            f"{lift} (95% interval {low} to {high}){share}"
        )

    @property
    def _decimals(self) -> int:
        """Enough for two significant digits of the interval, and of the logging policy's reward."""
        logging, half_width = self.cell.board.logging, self.gain.half_width
        assert logging
        finest = min(half_width or abs(self.gain.mean) or 1, abs(logging.mean) or math.inf)
        return max(0, 1 - math.floor(math.log10(max(finest, half_width / 100))))


def lifts_of(board: Scoreboard) -> list[Lift]:
    """The lift of each complete cell, best first."""
    lifts = [Lift(cell, *board.lift(cell)) for cell in board.cells if cell.complete and board.logging]
    raw = [math.nan if lift.obstacle else lift.gain.p_value for lift in lifts]
    for lift, adjusted in zip(lifts, statistics.holm(raw), strict=True):
        lift.p_value = float(adjusted)
    return sorted(lifts, key=lambda lift: -lift.gain.mean)
