"""Whether a policy's lift over the whole of a log still holds at its end, which is what tomorrow is like.

Before the run, `logs/changes.py` has cut off what clearly belongs to another time. This is a more sensitive
test, of one policy, which can only keep that policy from being shipped.
"""

import math

import numpy as np

from bandit_sweep.core.datasets import LogSummary
from bandit_sweep.core.trends import Trend

ASK_FOR_TIME = (
    "name a column of times in env.time (if there is none, set env.shuffle=false for a file that runs from "
    "oldest to newest, or env.time=false for one whose order means nothing)"
)
_WAIT = "judge again once the log is longer, and the latest rewards have all arrived"

_FADED, _FADED_AGAIN = 2.7, 2.0  # standard errors. Less will do once the log is known to change
_SHORTEST, _LONGEST = 0.04, 0.4  # of the events that count: the ends that are tested
_START = 0.25  # of the periods
_HOLDS = 1.645  # standard errors, for a one-sided test at 5%


def why_not_lasting(lifts: Trend, log: LogSummary) -> str:
    """Empty if it lasts. With no times, either end of the file may be today, so it must last at both."""
    sure = _FADED_AGAIN if log.counted_from else _FADED
    if _fades(lifts.part(slice(log.counted_from, None)), sure):
        return (
            "its lift has faded by the end of the log (see the lift by period): "
            f"{_WAIT if log.timed else ASK_FOR_TIME}"
        )
    if log.may_be_late and not _holds(lifts.part(slice(log.counted_from))):
        return "its lift holds only where rewards may be missing"
    if log.timed:
        return ""
    if first := log.first_end or log.counted_from:
        # A slow drift has no clear place of change, so only the periods near the start can stand for it.
        holds = _holds(lifts.part(slice(min(first, math.ceil(_START * len(lifts.counts))))))
    else:
        holds = not _fades(lifts.part(slice(None, None, -1)), sure)
    return "" if holds else f"its lift does not hold at the log's start, which may be today: {ASK_FOR_TIME}"


def _holds(lifts: Trend) -> bool:
    whole = lifts.merged([0])
    return bool(whole.means[0] > _HOLDS * np.sqrt(whole.variances[0] / max(whole.counts[0], 1)))


def _fades(lifts: Trend, sure: float) -> bool:
    """The likelihood ratio of some end having no lift, against all periods having the same."""
    if len(lifts.counts) < 2:
        return False
    end, differences, errors = lifts.ends()
    shares = end.counts / max(lifts.counts.sum(), 1)
    tested = (differences < 0) & (shares >= _SHORTEST) & (shares <= _LONGEST)
    # The end's own mean has the error of the difference, less the rest's part in it.
    own = end.means[tested].clip(min=0) * (errors[tested] / differences[tested]) / np.sqrt(1 - shares[tested])
    return bool((errors[tested] ** 2 - own**2 > sure**2).any())
