"""Finds the events of a log that are not independent draws. Those of one *unit* stay in one fold, and count
once in an interval.

Equal rows prove nothing: with few features they are common. But the propensities say how often two events
with the same features should show the same arm, and copies agree far more often than that.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted
from bandit_sweep.logs.log import Clustering, Log

CAUSES = {
    "named": "share a value of env.unit",
    "column": "share a value of column {}, within which events are alike (env.unit=false ignores it)",
    "copies": "are copies of one row, as far as their features and arms tell (rows repeat)",
    "features": "have the very same features, as one user's do (rows repeat; env.unit can name the user)",
    "neighbours": "lie in one stretch of the file, since events repeat or resemble their neighbours",
}

FEWEST_UNITS = 20  # that offline evaluation needs

_SURE = 4.5  # standard errors
_LAGS = 10  # a list of several slots repeats at the distance of its length
_LEAST_LIKENESS = 0.02  # a correlation between neighbours that is too small to matter
_LEAST_SHARE = 0.01  # of events or clicks: fewer repeats do not matter
_FEWEST_PEOPLE = 100
_CHUNK_CELLS = 2**21


def with_units(log: Log) -> Log:
    """With its units numbered from 0 by first appearance. Any that it has are those of a column."""
    if log.clustering and not log.clustering.causes:  # The column has too few values.
        return log
    contexts, events = numbered(_hashes(log.users)), len(log)
    pairs, copies = _copies_among(contexts, log)
    firsts = _firsts(contexts)
    causes: list[str] = []
    units = np.arange(events)
    if 2 * copies > pairs and len(firsts) >= _FEWEST_PEOPLE and _repeats_matter(firsts, log):
        units, causes = contexts, ["copies"]
    elif _tell_people_apart(log.users, firsts) and _repeats_matter(firsts, log):
        units, causes = contexts, ["copies" if copies else "features"]
    elif (multiples := _multiples(contexts, log)) is not None:
        units, causes, copies = multiples, ["copies"], events - int(multiples.max()) - 1
    firsts, copies = _firsts(units), copies / events if "copies" in causes else 0.0
    if log.units is not None:
        pairs, across = _copies_among(contexts, log, apart=log.units)
        # Every copy takes the unit of the first, where the column differs among them.
        causes = causes if 2 * across > pairs else []
        units = numbered(log.units[firsts][units] if "copies" in causes else log.units)
        causes.insert(0, "column" if log.clustering else "named")
    elif _resemble_neighbours(log.shown[firsts], log.rewards[firsts]):
        units = units // math.isqrt(len(firsts))
        causes.append("neighbours")
    clustering = (log.clustering or Clustering())._replace(causes=causes, copies=copies)
    return replace(log, units=units if causes else None, clustering=clustering)


def shared_choice(log: Log, units: NDArray[Any], events: NDArray[Any] | None = None) -> float:
    """How far the `events` of a unit share their arm: from 0, if each was drawn afresh, to 1.

    After a fresh draw, 1 / propensity where the arm is that of an earlier event, and else 0, has a mean of 1.
    """
    order = np.random.default_rng(0).permutation(len(units))  # in case the file is sorted by arm
    order = order[np.argsort(units[order], kind="stable")]
    pairs = np.stack([order[:-1], order[1:]])[:, np.diff(units[order]) == 0]
    earlier, later = np.sort(pairs if events is None else events[pairs], axis=0)
    weights = 1 / log.propensities[later]
    excess = (log.shown[earlier] == log.shown[later]) * weights - 1
    if excess.sum() <= _SURE * math.sqrt(excess @ excess):
        return 0.0
    return float(min(1, excess.sum() / (weights - 1).sum()))


def dependence(log: Log) -> str:
    """Says how its events make units. Empty if they are independent."""
    if log.units is None or log.clustering is None:
        return ""
    return (
        f"the {len(log):,} events count as {log.units.max() + 1:,} independent units: those of a unit "
        + ", or ".join(CAUSES[cause].format(quoted(log.clustering.column)) for cause in log.clustering.causes)
    )


def numbered(codes: NDArray[Any]) -> NDArray[np.int64]:
    """Equal codes get equal numbers, from 0, in the order of their first appearance."""
    _, firsts, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[inverse], np.int64)


def is_sorted(values: NDArray[Any]) -> bool:
    """Whether equal values stand together, as no order of time would put them."""
    earlier, later, counts = values[:-1], values[1:], np.unique(values, return_counts=True)[1]
    in_runs = np.count_nonzero(earlier != later) < len(counts) < (len(values) - counts.max()) / 2
    return bool(in_runs or (earlier <= later).all() or (earlier >= later).all())


def _firsts(numbers: NDArray[Any]) -> NDArray[Any]:
    """The first event with each of the numbers that `numbered` gave."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def _hashes(rows: NDArray[np.float32]) -> NDArray[np.uint64]:
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64) | np.uint64(1)
    step = max(1, _CHUNK_CELLS // rows.shape[1])
    return np.concatenate([rows[i : i + step].view(np.uint32) @ factors for i in range(0, len(rows), step)])


def _copies_among(contexts: NDArray[Any], log: Log, apart: NDArray[Any] | None = None) -> tuple[int, float]:
    """How many events have the features of an earlier one, and how many of them are copies, if surely any.

    Two events with one value of `apart` are not compared.
    """
    order = np.arange(len(log))
    # In a sorted file, neighbours agree whether or not they are copies.
    if is_sorted(log.shown) or (np.ptp(log.propensities) and is_sorted(log.propensities)):
        order = np.random.default_rng(0).permutation(order)
    order = order[np.argsort(contexts[order], kind="stable")]
    same = (np.diff(contexts[order]) == 0) & (apart is None or np.diff(apart[order]) != 0)
    earlier, later = order[:-1][same], order[1:][same]
    by_chance = (log.propensities[earlier] + log.propensities[later]) / 2
    excess = (log.shown[earlier] == log.shown[later]) - by_chance
    if excess.sum() <= _SURE * math.sqrt(excess @ excess):
        return len(later), 0.0
    return len(later), float(excess.sum() / (1 - by_chance.mean()))


def _repeats_matter(firsts: NDArray[Any], log: Log) -> bool:
    clicks = float((log.rewards[firsts] != 0).sum() / max(1, (log.rewards != 0).sum()))
    return bool(min(len(firsts) / len(log), clicks or 1) < 1 - _LEAST_SHARE)


def _tell_people_apart(users: NDArray[Any], firsts: NDArray[Any]) -> bool:
    """Whether two features each take so many values that events would not share both by chance."""
    sample = np.sort(users[firsts[:: 1 + len(firsts) // 2000]], axis=0)
    distinct = 1 + np.count_nonzero(np.diff(sample, axis=0), axis=0)
    return bool(len(sample) >= _FEWEST_PEOPLE and (2 * distinct > len(sample)).sum() >= 2)


def _multiples(contexts: NDArray[Any], log: Log) -> NDArray[Any] | None:
    """Units, if the count of every distinct row has one divisor: the whole log was written several times."""
    rows = numbered(numbered(contexts * len(log.item_arms) + log.shown) * len(log) + numbered(log.rewards))
    counts = np.bincount(rows)
    times = int(np.gcd.reduce(counts))
    if len(counts) < 8 or len(counts) * math.log10(times) < 6:  # the chance of that is about times^-rows
        return None
    return numbered(np.argsort(rows, kind="stable").argsort() // times)


def _resemble_neighbours(shown: NDArray[Any], rewards: NDArray[Any]) -> bool:
    """Whether near events are more alike, in arm or reward, than those a block apart."""
    block = math.isqrt(len(shown))
    if block <= _LAGS or is_sorted(shown) or is_sorted(rewards):
        return False
    centred = rewards - rewards.mean()
    products = (lambda lag: 1.0 * (shown[lag:] == shown[:-lag]), lambda lag: centred[lag:] * centred[:-lag])
    for product, itself in zip(products, (1.0, centred.var()), strict=True):
        far = product(block)
        for near in map(product, range(1, _LAGS + 1)):
            error = math.sqrt((near.var() + far.var()) / len(far))
            if near.mean() - far.mean() > max(_SURE * error, _LEAST_LIKENESS * (itself - far.mean())):
                return True
    return False
