"""What a log's agents gain over the policy that wrote it, and how to say so."""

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
    def figures(self) -> str:
        logging = self.cell.board.logging
        assert logging
        gain, half_width = self.gain.mean, self.gain.half_width
        # Show two significant digits of the interval, and of the logging policy's reward.
        finest = min(half_width or abs(gain) or 1, abs(logging.mean) or math.inf)
        decimals = max(0, 1 - math.floor(math.log10(max(finest, half_width / 100))))
        own, base = (f"{mean:z,.{decimals}f}" for mean in (self.cell.estimate.mean, logging.mean))
        lift, low, high = (
            f"{value:+z,.{decimals}f}" for value in (gain, gain - half_width, gain + half_width)
        )
        share = "" if math.isnan(self.share) or not self.sign else f", or {self.share:+.1%}"
        return f"{own} an event against {base}, a lift of {lift} (95% interval {low} to {high}){share}"


def lifts_of(board: Scoreboard) -> list[Lift]:
    """The lift of each complete cell, best first."""
    lifts = [Lift(cell, *board.lift(cell)) for cell in board.cells if cell.complete and board.logging]
    raw = [math.nan if lift.obstacle else lift.gain.p_value for lift in lifts]
    for lift, adjusted in zip(lifts, statistics.holm(raw), strict=True):
        lift.p_value = float(adjusted)
    return sorted(lifts, key=lambda lift: -lift.gain.mean)


def in_words(lifts: list[Lift]) -> str:
    """The verdict on a log, as a sentence. `lifts` must not be empty."""
    if better := [lift for lift in lifts if lift.sign > 0]:
        return f"{better[0].cell.label} beats the {LOGGING_POLICY}: it earns {better[0].figures}."
    best, alone = lifts[0], len(lifts) == 1
    subject = "It" if alone else f"The best estimate is for {best.cell.label}, which"
    estimate = f"{subject} earns {best.figures}"
    if all(lift.sign < 0 for lift in lifts):
        who = best.cell.label if alone else "every agent"
        return f"keep the {LOGGING_POLICY}: {who} is worse. {estimate}."
    why = ""
    if best.obstacle:
        why = f", but {best.obstacle}"
    elif abs(best.gain.mean) > best.gain.half_width:
        why = f", but chance could do that for one of {len(lifts)} agents"
    who = best.cell.label if alone else "any agent"
    return f"{CANNOT_TELL} whether {who} beats the {LOGGING_POLICY}. {estimate}{why}."
