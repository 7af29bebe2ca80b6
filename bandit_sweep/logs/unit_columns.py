"""Finds a column, such as `user_id` or `school`, that ties events together although no key names it.

Its values repeat, and within each the arm or the reward is alike beyond chance. That must hold between
neighbouring values too, which rules out what changes smoothly: a measurement, a date in a ramp, and another
outcome of the same event.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.logs.bins import group_means
from bandit_sweep.logs.log import Clustering, Log
from bandit_sweep.logs.units import FEWEST_UNITS, numbered, shared_choice

Codes = NDArray[np.int64]

_SURE = 4  # standard errors
_DEALT = 0.8  # a value whose events share their choice so far was dealt one arm
_FEWEST_PEOPLE = 50  # fewer values that differ only in reward are kinds of user, which tomorrow has too
_MANY_AN_ARM = 10  # fewer values than this for each arm may just describe it, as its price does
_SHUFFLES, _MOST_EVENTS = 3, 300_000


def with_unit_column(log: Log, columns: Mapping[str, Codes]) -> Log:
    """`columns` give each event's value by its rank, or -1 if it is missing. `log.units` are any named ones.

    They are tried from the finest to the coarsest, each on one event of every unit so far. So pupils give way
    to their schools only if whole schools are alike.
    """
    found, shares_arms, too_few = "", log.units is not None and shared_choice(log, log.units) > 0, ""
    for name in sorted(columns, key=lambda name: -int(columns[name].max())):
        codes, units = columns[name], np.arange(len(log)) if log.units is None else numbered(log.units)
        firsts = np.unique(units, return_index=True)[1]
        is_nested = bool((codes[firsts][units] == codes).mean() > 0.99)
        if not is_nested and shares_arms:
            continue
        events = firsts if is_nested else np.arange(len(log))
        likeness = _likeness(log, events[codes[events] >= 0], codes)
        if likeness == "arm" and codes.max() + 1 < FEWEST_UNITS:
            too_few = name
        elif likeness == "arm" or (likeness and is_nested):
            kept = (codes[firsts][units], units) if is_nested else (codes, np.arange(len(log)))
            log = replace(log, units=np.where(kept[0] < 0, -1 - kept[1], kept[0]))
            found, shares_arms = name, shares_arms or likeness == "arm"
    if too_few:
        return replace(log, units=None, clustering=Clustering(column=too_few))
    return replace(log, clustering=Clustering(["column"], column=found)) if found else log


def _likeness(log: Log, events: Codes, codes: Codes) -> str:
    """What is alike among those `events` that share a value: `arm`, `reward`, or nothing."""
    if len(events) > _MOST_EVENTS and codes.max() > 1000:  # The first values stand for them all.
        events = events[codes[events] <= np.quantile(codes[events], _MOST_EVENTS / len(events))]
    groups = np.unique(codes[events], return_inverse=True)[1]
    sizes, arms = np.bincount(groups), log.shown_arms[events]
    if len(sizes) < 4 or len(sizes) > 0.98 * len(events) or 2 * sizes.max() > len(events):
        return ""
    rewards, shown = log.rewards[events], np.bincount(arms)
    if (codes < 0).any() and ((codes >= 0) == (log.rewards != 0)).mean() > 1 - 0.1 * (codes >= 0).mean():
        return ""  # It is filled only where there was a reward, as an order's number is.
    high = 1.0 * (rewards > min(np.median(rewards), np.nextafter(rewards.max(), -np.inf)))
    high -= group_means(arms, high)

    an_arm, shared = len(sizes) / np.count_nonzero(shown), shared_choice(log, groups, events)
    signs = (-1.0) ** np.argsort(-shown, kind="stable").argsort()  # which split the arms into even halves
    is_dealt = shared >= _DEALT or (
        shared > 0
        and len(sizes) >= FEWEST_UNITS
        and _is_jagged(signs[arms] / log.propensities[events], groups)
    )
    if is_dealt and an_arm >= 2 and (an_arm >= _MANY_AN_ARM or _differ(high, groups, len(np.unique(arms)))):
        return "arm"
    many = len(events) ** 2 >= _FEWEST_PEOPLE * (sizes @ sizes)
    return "reward" if many and not is_dealt and _is_jagged(high, groups) else ""


def _is_jagged(values: NDArray[Any], groups: Codes) -> bool:
    """Whether neighbouring groups' means differ more than they do once the values are shuffled.

    Each difference is capped, so that one step does not count as many.
    """
    sizes, rng = np.bincount(groups), np.random.default_rng(0)
    variances = max(values.var(), 1e-300) * (1 / sizes[1:] + 1 / sizes[:-1])

    def squares(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray((np.diff(np.bincount(groups, values) / sizes) ** 2 / variances).clip(max=9))

    by_chance = np.array([squares(rng.permutation(values)) for _ in range(_SHUFFLES)])
    # Neighbouring differences share a group, which adds half to their sum's variance.
    error = math.sqrt(1.5 * by_chance.var() * (1 + 1 / _SHUFFLES) / len(variances))
    return bool(squares(values).mean() - by_chance.mean() > max(_SURE * error, 1e-9))


def _differ(values: NDArray[Any], groups: Codes, arms: int) -> bool:
    """An analysis of variance within the arms, at about the 2% level, by Wilson and Hilferty's cube root."""
    sizes = np.bincount(groups)
    freedom, between = len(sizes) - arms, (np.bincount(groups, values) ** 2 / sizes).sum()
    spread = 2 / (9 * freedom)
    return bool(between > freedom * (1 - spread + 2 * math.sqrt(spread)) ** 3 * values.var())
