"""Signs that a log's propensities are not the chances with which its arms were shown. Any estimate from such
a log is biased, however narrow its interval."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.event_log import Log
from bandit_sweep.data.log_units import is_sorted
from bandit_sweep.data.text_input import listed, quoted

_LEAST_SHARE = 0.05  # of the events that offer an arm: a smaller fault passes
_ADVICE = "name the column of the arms on offer in env.offered, or cut the log to a period with the same arms"


class Fault(NamedTuple):
    text: str
    only_gaps: bool  # the propensities may be true, and some arms just had no chance in some events


def absent_arms(log: Log) -> Fault | None:
    """Arms that go unshown for longer than chance explains."""
    if is_sorted(log.shown) or is_sorted(log.rewards):
        return None
    # A run of one arm may be a single choice, written several times.
    choices = np.cumsum(np.diff(log.shown, prepend=-1) != 0)
    stretch = max(1.0, len(log) * (1 - log.propensities.mean()) / choices[-1])
    order, gaps = np.argsort(log.shown, kind="stable"), {}
    only_gaps = True
    for arm, events in enumerate(np.split(order, np.cumsum(np.bincount(log.shown))[:-1])):
        edges = np.concatenate([[0], events + 1, [len(log)]])
        offers = edges if log.pools is None else np.pad(np.cumsum(log.offers(arm)), (1, 0))[edges]
        longest = int(np.diff(offers).argmax())
        missed = offers[longest + 1] - offers[longest]
        expected = missed * log.propensities[events].min() / stretch
        if missed >= _LEAST_SHARE * offers[-1] and expected > 1.5 * (math.log(len(log)) + 7):
            gaps[log.arm_names[arm]] = edges[longest : longest + 2]
            only_gaps &= (1 / log.propensities[events]).sum() < offers[-1] - missed / 2
    if not gaps:
        return None
    name, (start, end) = next(iter(gaps.items()))
    return Fault(
        f"some arms are absent from long stretches of the log ({listed(list(gaps))}; {quoted(name)} from "
        f"events {start:,} to {end - 1:,}), so they were not always on offer: {_ADVICE}",
        bool(only_gaps),
    )


def contradicted_chances(log: Log) -> Fault | None:
    """With true propensities, each arm's 1 / propensity sums to about the number of events that offer it."""
    offers, weights = log.offer_counts, 1 / log.propensities
    share = np.bincount(log.shown, weights) / offers
    variance = np.bincount(log.shown, weights**2)
    if log.units is not None:
        variance = np.maximum(variance, _variance_over_units(log, weights, share * offers / len(log)))
    # Where an arm falls short, a few showings with the least chance may be all that is missing.
    unseen = (share < 1) * 2 * weights.max() ** 2
    error = np.sqrt(variance / np.minimum(share, 1) + unseen) / offers
    wrong = np.abs(share - 1) >= np.maximum(5 * error, _LEAST_SHARE)
    if not wrong.any():
        return None
    if log.least_propensity == 1:
        return Fault("every propensity is 1, so the log does not show what another choice would earn", False)
    worst = int((wrong * np.abs(share - 1) / error).argmax())
    return Fault(
        f"arm {quoted(log.arm_names[worst])} was shown {share[worst]:.2g} times as often as its chances "
        "imply, so estimates will be biased: env.propensity should hold the true chances (or "
        "env.logging=uniform be true), and env.offered should list the arms if they were not always on offer",
        bool((share[wrong] < 1).all()),
    )


def _variance_over_units(log: Log, weights: NDArray[Any], rates: NDArray[Any]) -> NDArray[Any]:
    """For each arm, the sum over units of (its weights there - rate * the unit's events)^2."""
    assert log.units is not None
    arms, sizes = len(rates), np.bincount(log.units).astype(float)
    pairs, pair_of = np.unique(log.units * arms + log.shown, return_inverse=True)
    sums, (units, shown) = np.bincount(pair_of, weights), np.divmod(pairs, arms)
    return np.asarray(
        np.bincount(shown, sums * (sums - 2 * rates[shown] * sizes[units])) + rates**2 * (sizes @ sizes)
    )
