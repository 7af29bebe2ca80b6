"""What should run tomorrow: an agent, the best single arm, or the logging policy, which runs today.

An agent is shipped if it beats the logging policy, and also the single arm where that would do. The agents
together have a 2.5% chance of shipping something that is no better, and the arm has 1.5%.

Cross-fitting makes the single arm's estimate fair, but not its test: on noise, all the folds often choose
the same lucky arm. So the test allows for every arm of the log, and an agent that mostly plays that arm
is held to the arm's tests.
"""

import math
from dataclasses import dataclass
from typing import Any

from bandit_sweep.core.evaluations import SINGLE_ARM
from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.evaluations import OfflineScoreboard
from bandit_sweep.report.analysis.lasting import ASK_FOR_TIME
from bandit_sweep.report.analysis.lifts import CANNOT_TELL, LOGGING_POLICY, Lift

_ARMS_SHARE = 0.6  # of the agents' chance of error
_MOSTLY = 0.6  # of an agent's choices, and of its lift


@dataclass
class Decision:
    board: OfflineScoreboard
    agents: list[Lift]  # best first
    arm: Lift | None  # None if an earlier release played the runs
    shipped: Lift | None = None

    @property
    def candidates(self) -> list[Lift]:
        return [*self.agents, *filter(None, [self.arm])]

    @property
    def arm_name(self) -> str:
        return str(_found(self.arm)[f"{SINGLE_ARM}name"]) if self.arm else ""

    @property
    def keeps_logging_policy(self) -> bool:
        """Whether every candidate is shown to be worse."""
        return len(self.agents) == len(self.board.cells) and all(lift.sign < 0 for lift in self.candidates)

    def name(self, lift: Lift) -> str:
        if lift is not self.arm:
            return lift.cell.label
        others = " (or the next best on offer)" if _found(lift)["has_offers"] else ""
        return f"the {lift.cell.label}, {self.arm_name!r}{others}"

    @property
    def sentence(self) -> str:
        return self._to_ship(self.shipped) if self.shipped else f"nothing to ship: {self._why_not}"

    @property
    def about_time(self) -> str:
        """The sentences that follow it, if the log has changed."""
        log = self.board.log
        said = f" {log.change[0].upper()}{log.change[1:]}." if log.change else ""
        if log.may_be_late:
            said += (
                " But rewards keep falling to the end of the log, as when the latest have yet to arrive. If "
                "so, remove the events whose rewards may still come; if not, judge those last events alone."
            )
        if said and not log.timed and not any(ASK_FOR_TIME in lift.obstacle for lift in self.candidates):
            said += f" That takes their order for time. To be sure, {ASK_FOR_TIME}."
        return said

    def _to_ship(self, lift: Lift) -> str:
        assert self.arm
        said = f"ship {self.name(lift)}. It beats the {LOGGING_POLICY}: it earns {lift.figures}."
        if lift is self.arm:
            best = self.agents[0]
            return (
                f"{said} Personalising is not shown to add anything: {best.cell.label} earns {best.earned}."
            )
        gain = self.board.over_single_arm(lift.cell)
        if gain.mean > gain.half_width:
            return f"{said} It also beats {self.name(self.arm)}, which earns {self.arm.earned}."
        return f"{said} No single arm is shown to do that: the best earns {self.arm.earned}."

    @property
    def _why_not(self) -> str:
        best = max(self.candidates, key=lambda lift: lift.gain.mean)
        named = self.name(best) + ("," if best is not self.arm else ", for everyone,")
        estimate = f"The best estimate is for {named} which earns {best.figures}"
        if self.keeps_logging_policy:
            return f"keep the {LOGGING_POLICY}, as all else is worse. {estimate}."
        if best.sign > 0:
            return (
                f"an earlier release played these runs, so judge the log again in a new folder. {estimate}."
            )
        why = ""
        if best.obstacle:
            why = f", but {best.obstacle}"
        elif best.gain.mean > best.gain.half_width:
            why = ", but among all the arms and agents that were tried, chance could do that for one"
        return f"{CANNOT_TELL} whether anything is better than the {LOGGING_POLICY}. {estimate}{why}."


def decide(board: OfflineScoreboard, agents: list[Lift]) -> Decision:
    """`agents` are the lifts of its complete cells, of which there is at least one."""
    if board.single_arm is None:
        return Decision(board, agents, None)
    arm = Lift(board.single_arm, *board.lift(board.single_arm))
    arms = len(board.description.data.arm_names or ())
    if not arm.obstacle:
        kept = min(1, arms * board.lift_of_kept_arm().p_value / _ARMS_SHARE) if arm.gain.mean > 0 else 0
        arm.p_value = max(arm.gain.p_value, kept)
    for lift in agents:
        found = _found(lift)
        plays_it = found["shares"].get(found[f"{SINGLE_ARM}name"], 0) >= _MOSTLY
        if plays_it and lift.sign > 0 and arm.gain.mean >= _MOSTLY * lift.gain.mean:
            lift.obstacle = arm.obstacle
            lift.p_value = math.nan if arm.obstacle else min(1, max(lift.p_value, arms * lift.gain.p_value))
    if len(agents) < len(board.cells):
        return Decision(board, agents, arm)
    better = [lift for lift in agents if lift.sign > 0]
    if arm.sign > 0:
        gains = [board.over_single_arm(lift.cell) for lift in agents]
        tested = zip(agents, gains, statistics.holm([gain.p_value for gain in gains]), strict=True)
        better = [
            lift for lift, gain, p in tested if lift.sign > 0 and gain.mean > 0 and p < statistics.ALPHA
        ] + [arm]
    return Decision(board, agents, arm, better[0] if better else None)


def _found(lift: Lift) -> Any:
    return lift.cell.first_run.record["policy"]
