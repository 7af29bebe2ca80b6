"""What would bias any estimate from a log, however narrow its interval, in words that name the cure."""

from typing import NamedTuple

import numpy as np

from bandit_sweep.data.text_input import quoted
from bandit_sweep.features.doubts import sorted_warnings
from bandit_sweep.logs.folds import Folds
from bandit_sweep.logs.log import FEW_CLICKS, Clustering, Log
from bandit_sweep.logs.periods import Periods
from bandit_sweep.logs.propensities import Contradiction, contradiction_in
from bandit_sweep.logs.units import FEWEST_UNITS, dependence, is_sorted

_MANY_COPIES = 0.02  # of the events: an agent that memorises them could then win a replay
_TRUE_CHANCES = "give the true chances, unrounded, in env.propensity"
_OFFERED = "if the arms were not always on offer, list them in env.offered"


class Findings(NamedTuple):
    faults: list[str]  # as in `LogSummary`
    gaps: list[str]
    warnings: list[str]  # that stop no verdict
    contradicted: bool  # whether the log contradicts its propensities


def check_log(log: Log, periods: Periods, change: int, replayed: bool, shuffled: bool) -> Findings:
    """`change` is the period in which the world last changed."""
    faults, gaps, (causes, copies, column) = [], [], log.clustering or Clustering()
    if column and not causes:
        faults.append(
            f"the arm goes with column {quoted(column)}, as in a trial that was split by it, and its values "
            f"are fewer than the {FEWEST_UNITS} units that an interval needs. If that column only describes "
            "what was shown, set env.unit=false"
        )
    found = None if faults else contradiction_in(log, periods.bins)
    # A logging policy may give arms up. Offline, the weights show which agents that hinders.
    if found and found.is_gap and not replayed:
        gaps.append(
            f"{_observation(log, found)}, so a policy that chooses it where it had no chance cannot be "
            f"judged: {_OFFERED}"
        )
    elif found:
        faults.append(_fault(log, found))
    if replayed and copies > _MANY_COPIES:
        faults.append(
            f"rows repeat (about {min(copies, 1):.0%} are copies), and in replay an agent can learn the "
            "first by heart: remove the copies, or set env.evaluation=offline"
        )
    # Shuffling would only hide a fault, so it is not advised for one.
    orders = {} if shuffled or found else {"arm": log.shown, "reward": log.rewards}
    if log.pools is not None or log.units is not None:  # they make neighbours alike in any order
        orders = {by: values for by, values in orders.items() if is_sorted(values)}
    order = [warning for by, values in orders.items() for warning in sorted_warnings(by, values)]
    return Findings(faults or _too_recent(log, periods, change), gaps, order + _lone_reward(log), bool(found))


def _too_recent(log: Log, periods: Periods, change: int) -> list[str]:
    """The events before a change of the world are no stand-in for those after it, however few those are."""
    if not change or Folds(log, True, int(periods.starts[change])).can_be_dealt:
        return []
    return [
        f"what the arms pay has changed, and the events from {periods.names[change]} on make too few "
        f"independent units to learn from ({dependence(log)}): judge again once the log is longer"
    ]


def _lone_reward(log: Log) -> list[str]:
    """One event may make most of the rewards' variance, and then no length of log narrows an interval."""
    squares = np.square(log.rewards - log.rewards.mean())
    if np.count_nonzero(log.rewards) < FEW_CLICKS or squares.max() <= 0.8 * squares.sum():
        return []
    event = int(squares.argmax())
    return [
        f"the reward of row {log.row_of(event) + 1:,}, {log.rewards[event]:,.10g}, outweighs all the "
        "others. It counts in full, so correct it if it is a mistake"
    ]


def _fault(log: Log, found: Contradiction) -> str:
    if log.least_propensity == 1:
        return "every propensity is 1, so the log does not show what another choice would earn"
    seen, columns = _observation(log, found), [bins.name for bins, _ in found.where if bins.name]
    if found.is_gap:
        return f"{seen}, and replay needs every arm to have had a chance: {_OFFERED}, or judge offline"
    if columns:
        return (
            f"column {' with '.join(map(quoted, columns))} predicts the arm better than the propensities do "
            f"({seen}). If it was recorded after the choice, leave it out of env.features. If the logging "
            f"policy used it, that would only hide the bias: {_TRUE_CHANCES}. If rows repeat, or arms were "
            "dealt to whole groups, set env.unit. If some events were not logged, it takes the whole log"
        )
    if found.where:
        time = f"the time in {quoted(log.source.time)}" if log.source.time else "the order of the rows"
        return (
            f"{time} predicts the arm better than the propensities do ({seen}). If the split changed over "
            f"time, {_TRUE_CHANCES}, or keep one period with a steady split; {_OFFERED}"
        )
    return f"{seen}: {_TRUE_CHANCES}, or set env.logging=fixed for a split that was uneven; {_OFFERED}"


def _observation(log: Log, found: Contradiction) -> str:
    where = []
    for bins, part in found.where:
        words = bins.in_words(part)
        where.append(f"where {words}" if bins.name else words.replace(" is ", "").replace("over ", "from "))
    arm = quoted(log.schema.arm_names[found.arm])
    shown = f"shown {found.ratio:.2f} times as often as its chances imply"
    return f"arm {arm} was {shown if found.ratio >= 0.005 else 'never shown'} {' and '.join(where)}".strip()
