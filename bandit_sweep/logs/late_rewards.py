"""Tells a change of the world from rewards that have yet to arrive, as orders follow a mailing by days.

Late rewards make an arm seem to pay less and less towards the end of the log, and never more. An arm that is
slower than the others then seems to have stopped paying.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.features.times import DAY
from bandit_sweep.logs.log import Log
from bandit_sweep.logs.periods import Periods

_LONGEST_WAIT = 30 * DAY
_ARMS = 8  # those with the most rewards are followed one by one
_CLEAR = 3  # standard errors
_SETTLED = 6  # by so much in squared standard errors, a step must fit better than a fall that goes on


def may_be_late(log: Log, periods: Periods, residuals: NDArray[Any], change: int) -> bool:
    """Whether they could explain the change in period `change`. `residuals` are the unforeseen rewards."""
    clock = log.times if log.source.has_calendar else None
    if clock is not None and clock[-1] - clock[periods.starts[change]] > _LONGEST_WAIT:
        return False
    arms = np.argsort(-np.bincount(log.shown_arms, np.abs(log.rewards)))[:_ARMS]
    parts = [slice(None), *(log.shown_arms == arm for arm in arms)]
    trends = [periods.trend(residuals[events], events) for events in parts]
    steps = np.tri(len(periods)).T[1:]
    stepped, sloped = (
        np.array([one.scores(shapes) for one in trends]) for shapes in (steps, steps.cumsum(1))
    )
    if stepped[:, change - 1].max() > _CLEAR:
        return False
    falling = sloped.min(1).argmin()
    fall, step = sloped[falling].min(), stepped[falling].min()
    return bool(fall < -_CLEAR and step**2 - fall**2 < _SETTLED)
