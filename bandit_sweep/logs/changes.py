"""Tomorrow is like the end of the log. This finds since when the world, and the logging policy, have been
as they are today.

Agents learn from the events since the world last changed, and are judged on those since either did.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.trends import Trend
from bandit_sweep.data.text_input import quoted
from bandit_sweep.logs.late_rewards import may_be_late
from bandit_sweep.logs.log import Log
from bandit_sweep.logs.periods import Periods
from bandit_sweep.logs.units import shared_choice
from bandit_sweep.models.reward_model import RewardModel

_SURE = 4.2  # standard errors. Chance passes it somewhere in about one trend of five hundred
_LIKELY = 4  # a later start is preferred if its squared score is within so much of the best
_FEWEST_EVENTS = 100
_LEAST_SHIFT = 0.05  # of the logging policy's probabilities: a smaller one is no new policy
_LEAST_GAIN = 0.1  # of what the best choice gains on a uniform one: a smaller change of reward is none
_ARMS = 8  # that are followed one by one
_PILOT_ROWS, _CHUNK_CELLS = 200_000, 2**21
_LEVELS = 20

Signal = tuple[Trend, float]  # and the least change of its mean that matters


class Changes(NamedTuple):
    world: int = 0  # the period since which the arms have paid as they do at the end
    logger: int = 0  # and since which the logging policy has chosen as it does there
    first_end: int = 0  # where no column tells the time: the periods at the file's start that differ too
    may_be_late: bool = False  # whether rewards that have yet to arrive could explain the world's change
    levels: Any = 0.0  # [events]: what their time adds to the reward of every arm

    @property
    def latest(self) -> int:
        return max(self.world, self.logger)

    def in_words(self, periods: Periods, log: Log) -> str:
        """Empty if nothing has changed."""
        if not self.latest:
            return ""
        chooser = "the logging policy" if log.pools is None else "the logging policy, or what is on offer,"
        by = f" (by {quoted(log.source.time)})" if log.source.time else ""
        return (
            f"{'what the arms pay' if self.world >= self.logger else chooser} has changed, so only the last "
            f"{len(log) - periods.starts[self.latest]:,} events count, from {periods.names[self.latest]} "
            f"on{by}"
        )


def changes_in(log: Log, periods: Periods, in_order: bool) -> Changes:
    """`in_order`: whether the log is known to run from its oldest event to its newest."""
    if len(periods) < 2:
        return Changes()
    pilot = _Pilot(log)
    # Where a unit keeps its arm, a stretch's level would take up the effects of its few units' arms.
    is_dealt = log.units is not None and shared_choice(log, log.units) > 0
    levels = 0.0 if is_dealt else _levels(log.rewards - pilot.of_shown, periods)
    world, logger = [*_world(log, periods, pilot, levels)], [*_logger(log, periods, pilot)]
    backwards = [(trend.part(slice(None, None, -1)), least) for trend, least in world + logger]
    first_end = 0 if in_order else -last_change(backwards) % len(periods)
    changed = min(last_change(world), periods.last_day)
    is_late = in_order and changed > 0 and may_be_late(log, periods, log.rewards - pilot.of_shown, changed)
    return Changes(changed, last_change(logger), first_end, is_late, levels)


def last_change(signals: Sequence[Signal]) -> int:
    """The period since which no trend's end differs from its rest, by repeated splitting."""
    start = 0
    while signals and len(signals[0][0].counts) - start > 1:
        scores = []
        for trend, least in signals:
            end, differences, errors = trend.part(slice(start, None)).ends()
            smaller = np.minimum(end.counts, trend.counts[start:].sum() - end.counts)
            scores.append(errors**2 * (np.abs(differences) > least) * (smaller >= _FEWEST_EVENTS))
        best = max(scores, key=np.max)
        if best.max() < _SURE**2:
            break
        start += 1 + int(np.flatnonzero(best >= best.max() - _LIKELY)[-1])
    return start


class _Pilot:
    """A quick model of the rewards, which predicts each half of the log's units from the other."""

    def __init__(self, log: Log) -> None:
        rng, items = np.random.default_rng(0), len(log.item_arms)
        halves = rng.integers(2, size=len(log))[slice(None) if log.units is None else log.units]
        # It predicts the mean of the items on offer, the shown one, and how far the best exceeds that mean.
        self.mean, self.of_shown, self.spread = np.zeros((3, len(log)))
        self.agrees = np.zeros(len(log), bool)  # whether it would have shown the same
        for half in range(2):
            own, others = np.flatnonzero(halves == half), np.flatnonzero(halves != half)
            if not len(own) or not len(others):
                continue
            model = RewardModel(
                log.users, log.shown, log.rewards, items, others[:: 1 + len(others) // _PILOT_ROWS]
            )
            for events in np.array_split(own, 1 + len(own) * (items + log.users.shape[1]) // _CHUNK_CELLS):
                q, each = model(events), np.arange(len(events))
                self.of_shown[events] = q[each, log.shown[events]]
                if log.pools is not None and log.pool_of is not None:
                    pools = log.pools[log.pool_of[events]]
                    q = np.where(pools >= 0, np.take_along_axis(q, pools, 1), np.nan)
                    self.mean[events], best = np.nanmean(q, 1), pools[each, np.nanargmax(q, 1)]
                    self.spread[events] = np.nanmax(q, 1) - self.mean[events]
                else:
                    self.mean[events], best = q.mean(1), q.argmax(1)
                    self.spread[events] = q[each, best] - self.mean[events]
                self.agrees[events] = best == log.shown[events]


def _levels(residuals: NDArray[Any], periods: Periods) -> Any:
    """Their means over twenty stretches of the log, or 0 if chance explains how those differ."""
    blocks = periods.of_event * _LEVELS // len(periods)
    counts = np.bincount(blocks)
    means = np.bincount(blocks, residuals - residuals.mean()) / counts.clip(min=1)
    freedom = np.count_nonzero(counts) - 1
    return means[blocks] if counts @ means**2 > (freedom + 4 * freedom**0.5) * residuals.var() else 0.0


def _world(log: Log, periods: Periods, pilot: _Pilot, levels: Any) -> Iterator[Signal]:
    """The unforeseen part of what the pilot's policy, and each of the best arms, gains on uniform choice."""
    weighted = (log.rewards - pilot.of_shown - levels) / log.propensities
    values = np.bincount(log.shown_arms, (log.rewards - pilot.mean) / log.propensities)
    uniform = 1 / log.on_offer
    least = max(_LEAST_GAIN * pilot.spread.mean(), 1e-9 * np.abs(log.rewards).max())
    yield periods.trend((pilot.agrees - uniform) * weighted), least
    for arm in np.argsort(-values)[:_ARMS]:
        events = log.offering(arm)
        yield periods.trend((((log.shown_arms == arm) - uniform) * weighted)[events], events), least


def _logger(log: Log, periods: Periods, pilot: _Pilot) -> Iterator[Signal]:
    """How much it explores, how well it chooses, how often it shows each arm, and what is on offer."""
    if log.pools is not None:
        yield periods.trend(pilot.spread), pilot.spread.mean() / 2
    uniform = 1 / log.on_offer
    if np.allclose(log.propensities, uniform, rtol=0.05):
        return
    yield periods.trend(log.propensities - uniform), _LEAST_SHIFT
    yield periods.trend(pilot.of_shown - pilot.mean), _LEAST_GAIN * pilot.spread.mean()
    for arm in np.argsort(-np.bincount(log.shown_arms))[:_ARMS]:
        events = log.offering(arm)
        yield periods.trend(((log.shown_arms == arm) - uniform)[events], events), _LEAST_SHIFT
