"""Signs that a log's propensities are not the probabilities with which its arms were shown. Any estimate
from such a log is biased, however narrow its interval."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.features.doubts import sorted_warnings
from bandit_sweep.logs.log import Clustering, Log
from bandit_sweep.logs.units import is_sorted

_LEAST_SHARE = 0.05  # of the events that offer an arm: a smaller fault passes
_MANY_COPIES = 0.02  # of the events: an agent that memorises them could then win a replay
_ADVICE = "name the column of the arms on offer in env.offered, or cut the log to a period with the same arms"


class Fault(NamedTuple):
    text: str
    only_gaps: bool  # the propensities may be true, and some arms just had no chance in some events


class Findings(NamedTuple):
    faults: list[str]  # as in `LogSummary`
    gaps: list[str]
    order: list[str]  # warnings that the file's order, if it is kept, seems to be no order of time
    contradicted: bool  # whether the arms' counts contradict the propensities


def check_log(log: Log, replayed: bool, shuffled: bool) -> Findings:
    absence, contradiction = _absent_arms(log), _contradicted_propensities(log)
    found, faults, gaps = [*filter(None, (absence, contradiction))], [], []
    # A logging policy may give arms up. Offline, the weights show which agents that hinders.
    if found and not replayed and np.ptp(log.propensities) and all(fault.only_gaps for fault in found):
        gaps.append(
            f"{found[0].text}. Until then, only an agent that seldom chooses such an arm can be judged"
        )
    elif found:
        faults.append(found[0].text)
    _, copies, unexplained = log.clustering or Clustering()
    if unexplained and not faults:
        faults.append(
            "events with the same features show the same arm more often than their chances allow: either "
            "rows repeat (remove the copies, or name their env.unit), or the chances are wrong"
        )
    if replayed and copies > _MANY_COPIES:
        faults.append(
            f"rows repeat (about {min(copies, 1):.0%} are copies), and in replay an agent can learn the "
            "first by heart: remove the copies, or set env.evaluation=offline"
        )
    # Shuffling would only hide absent arms, so it is not advised for them.
    orders = {} if shuffled or absence else {"arm": log.shown, "reward": log.rewards}
    if log.pools is not None or log.units is not None:  # they make neighbours alike in any order
        orders = {by: values for by, values in orders.items() if is_sorted(values)}
    order = [warning for by, values in orders.items() for warning in sorted_warnings(by, values)]
    return Findings(faults, gaps, order, bool(contradiction))


def _absent_arms(log: Log) -> Fault | None:
    """Arms that go unshown for longer than chance explains."""
    if is_sorted(log.shown) or is_sorted(log.rewards):
        return None
    # A run of one arm may be a single choice, written several times.
    choices = np.cumsum(np.diff(log.shown, prepend=-1) != 0)
    stretch = max(1.0, len(log) * (1 - log.propensities.mean()) / choices[-1])
    order, gaps = np.argsort(log.shown, kind="stable"), {}
    only_gaps = True
    for item, events in enumerate(np.split(order, np.cumsum(np.bincount(log.shown))[:-1])):
        if not len(events):  # its count is left to the other check
            continue
        edges = np.concatenate([[0], events + 1, [len(log)]])
        offers = edges  # how many events before each edge offer it
        if log.pools is not None:
            offers = np.flatnonzero((log.pools == item).any(1)[log.pool_of]).searchsorted(edges)
        longest = int(np.diff(offers).argmax())
        missed = offers[longest + 1] - offers[longest]
        expected = missed * log.propensities[events].min() / stretch
        if missed >= _LEAST_SHARE * offers[-1] and expected > 1.5 * (math.log(len(log)) + 7):
            gaps[_name(log, item)] = edges[longest : longest + 2]
            only_gaps &= (1 / log.propensities[events]).sum() < offers[-1] - missed / 2
    if not gaps:
        return None
    name, (start, end) = next(iter(gaps.items()))
    return Fault(
        f"some arms are absent from long stretches of the log ({listed(list(gaps))}; {quoted(name)} from "
        f"events {start:,} to {end - 1:,}), so they were not always on offer: {_ADVICE}",
        bool(only_gaps),
    )


def _contradicted_propensities(log: Log) -> Fault | None:
    """With true propensities, each arm's 1 / propensity sums to about the number of events that offer it."""
    items, weights = len(log.item_arms), 1 / log.propensities
    offers = np.full(items, len(log))
    if log.pools is not None and log.pool_of is not None:
        pools, slots = np.nonzero(log.pools >= 0)
        uses = np.bincount(log.pool_of, minlength=len(log.pools))
        offers = np.bincount(log.pools[pools, slots], uses[pools], items).clip(min=1)
    share = np.bincount(log.shown, weights, items) / offers
    variance = np.bincount(log.shown, weights**2, items)
    if log.units is not None:
        variance = np.maximum(variance, _variance_over_units(log, weights, share * offers / len(log)))
    # Where an arm falls short, a few showings with the least chance may be all that is missing.
    unseen = (share < 1) * 2 * weights.max() ** 2
    error = np.sqrt(variance / share.clip(1e-300, 1) + unseen) / offers
    wrong = np.abs(share - 1) >= np.maximum(5 * error, _LEAST_SHARE)
    if not wrong.any():
        return None
    if log.least_propensity == 1:
        return Fault("every propensity is 1, so the log does not show what another choice would earn", False)
    worst = int((wrong * np.abs(share - 1) / error).argmax())
    return Fault(
        f"arm {quoted(_name(log, worst))} was shown {share[worst]:.2g} times as often as its chances "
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
        np.bincount(shown, sums * (sums - 2 * rates[shown] * sizes[units]), arms) + rates**2 * (sizes @ sizes)
    )


def _name(log: Log, item: int) -> str:
    return log.schema.arm_names[log.item_arms[item]]
