"""Replay of a log (Li, Chu, Langford and Wang, 2011): an event counts as a round only if the agent
picks the item that was shown.

The counted events are distributed like a live run only if every context and every choice has the same
chance of counting. An event logged with propensity p is therefore kept with chance (least p) / p before
any agent sees it. That one rule corrects both a non-uniform logging policy and pools of varying size.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.datasets import ColumnKind, Evaluation
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.data.event_log import Log
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.errors import InputError, TooManyRoundsError

DEAL_EVENTS = 2048  # part of the random streams' definition: changing it changes results
FEW_CLICKS = 100  # a run's CTR then has a standard error of a tenth of itself
FEW_ROUNDS = 500

# An event on its way to one lane is a row of integers, a ticket. A blank ticket is all zeros.
PLACE = 0  # in the seed's order of the log, from 1
EVENT = 1  # its row in the log
SLOT = 2  # where the shown item lies in the pool
POOL = 3  # from here on: each item's index plus one, or zero for a slot that is not on offer

Term = Literal["product", "user", "item"]


@dataclass(frozen=True)
class Replay:
    """A log, and the rules by which it is played."""

    log: Log
    terms: tuple[Term, ...]  # the parts of an arm's context, if the log has item features
    pool: int | None  # offer the shown item among this many, drawn at random, rather than all
    shuffle: bool

    @property
    def slots(self) -> int:
        if self.log.pools is not None:
            return int(self.log.pools.shape[1])
        return self.pool if self.pool and self.log.items is not None else len(self.log.item_arms)

    @property
    def features(self) -> int:
        return self.log.users.shape[1] if self.log.items is None else len(self.user_factors)

    @cached_property
    def shown_slots(self) -> NDArray[np.int64]:
        """Where each event's shown item lies among all those on offer."""
        if self.log.pools is None:
            return self.log.shown.astype(np.int64)
        parts = np.array_split(np.arange(len(self.log)), 1 + len(self.log) // DEAL_EVENTS)
        return np.concatenate([self.tickets(events)[:, SLOT] for events in parts])

    @cached_property
    def chances(self) -> NDArray[Any]:
        """Each event's chance of becoming a round of the uniform policy."""
        return np.asarray(
            self.log.least_propensity / self.log.propensities / (self.pool or self.log.on_offer)
        )

    @cached_property
    def expected_rounds(self) -> int:
        return round(float(self.chances.sum()))

    @cached_property
    def expected_clicks(self) -> float:
        return float(self.chances[self.log.rewards != 0].sum())

    def deal(self, seed: int, index: int) -> NDArray[np.int64]:
        """The tickets that survive rejection among the `index`-th `DEAL_EVENTS` of a seed's order."""
        log, rng = self.log, generator(seed, "env replay", index)
        places = np.arange(index * DEAL_EVENTS, min((index + 1) * DEAL_EVENTS, len(log)))
        events = self._shuffled(seed, places) if self.shuffle else places
        kept = rng.random(len(events)) * log.propensities[events] < log.least_propensity
        places, events = places[kept], events[kept]
        return self._tickets(places, events, self._pools(events, rng))

    def tickets(self, events: NDArray[Any], only_shown: bool = False) -> NDArray[np.int64]:
        """Of `events`, in any shape, with all the items on offer, or with a pool of the shown one alone."""
        flat = events.ravel()
        pools = self.log.shown[flat, None] if only_shown else self._offered(flat)
        return self._tickets(flat, flat, pools).reshape(*events.shape, -1)

    def _tickets(self, places: NDArray[Any], events: NDArray[Any], pools: NDArray[Any]) -> NDArray[np.int64]:
        slots = (pools == self.log.shown[events, None]).argmax(1)
        return np.column_stack([places + 1, events, slots, pools + 1]).astype(np.int64, copy=False)

    def open(self, lanes: Lanes, only_proposed: bool = False) -> Callable[[NDArray[np.int64]], Contexts]:
        """Move the features to the device. The result maps tickets [lanes, events, :] to their contexts."""
        proposed = self.log.proposed if only_proposed else None
        # The same lines serve arrays and tensors. On the CPU, NumPy's calls cost a fraction of torch's.
        put: Callable[[Any], Any] = np.asarray if lanes.device.type == "cpu" else lanes.put
        users, per_arm = put(self.log.users), self.log.items is not None
        if per_arm:
            items, constant = put(self.item_factors), self.user_factors == users.shape[1]
            spread, ones = put(np.where(constant, 0, self.user_factors)), put(np.flatnonzero(constant))

        def contexts(tickets: NDArray[np.int64]) -> Contexts:
            x, pools = users[put(tickets[..., EVENT])], tickets[..., POOL:]
            if per_arm:
                user = x[:, :, None, spread]
                user[..., ones] = 1
                x = items[put(pools)]
                x *= user
            offered = pools > 0 if proposed is None else pools == 1 + proposed[tickets[..., EVENT, None]]
            return Contexts(torch.as_tensor(x), per_arm, lanes.put(offered))

        return contexts

    @cached_property
    def user_factors(self) -> NDArray[Any]:
        """Each feature is a user's factor times an item's. These are the users' columns, [features]."""
        return np.ascontiguousarray(self._columns[0])

    @cached_property
    def item_factors(self) -> NDArray[np.float32]:
        """The items' factors themselves, [1 + items, features], after a row of zeros for padding."""
        assert self.log.items is not None
        factors = np.pad(self.log.items, ((0, 0), (0, 1)), constant_values=1)[:, self._columns[1]]
        return np.ascontiguousarray(np.pad(factors, ((1, 0), (0, 0))))

    @cached_property
    def _columns(self) -> NDArray[Any]:
        """For each feature, its column of the users and of the items; one past the last stands for 1."""
        assert self.log.items is not None
        users, items = self.log.users.shape[1], self.log.items.shape[1]
        pairs = {
            "product": [(user, item) for user in range(users) for item in range(items)],
            "user": [(user, items) for user in range(users)],
            "item": [(users, item) for item in range(items)],
        }
        return np.array([pair for term in self.terms for pair in pairs[term]]).T

    @cached_property
    def _mixed(self) -> NDArray[Any]:
        return generator(0, "env replay order").permutation(len(self.log))

    def _shuffled(self, seed: int, places: NDArray[Any]) -> NDArray[Any]:
        """Each seed strides through one shuffle in its own way, so lanes need no shuffle each in memory."""
        rng, events = generator(seed, "env replay stride"), len(self.log)
        start, stride = rng.integers(events, size=2)
        while math.gcd(stride, events) != 1:
            stride += 1
        return np.asarray(self._mixed[(start + stride * places) % events])

    def _offered(self, events: NDArray[Any]) -> NDArray[Any]:
        """[events, slots] of items, -1 where none."""
        if self.log.pools is not None and self.log.pool_of is not None:
            return np.asarray(self.log.pools[self.log.pool_of[events]])
        return np.broadcast_to(np.arange(self.slots), (len(events), self.slots))

    def _pools(self, events: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        """As `_offered`, or a random `pool` of them."""
        log = self.log
        if self.pool is None:
            return self._offered(events)
        pools = draw_pools(log.shown[events], len(log.item_arms), self.pool, rng)
        if log.items is not None:
            return pools
        in_place = np.full((len(events), self.slots), -1)  # under a shared context, an arm's slot is the arm
        np.put_along_axis(in_place, pools, pools, 1)
        return in_place


def draw_pools(shown: NDArray[Any], items: int, size: int, rng: np.random.Generator) -> NDArray[Any]:
    """Each shown item and `size - 1` distinct others, by Floyd's sampling, in random order."""
    others = np.empty((size - 1, len(shown)), np.int32)
    for step, top in enumerate(range(items - size, items - 1)):
        drawn = rng.integers(top + 1, size=len(shown), dtype=np.int32)
        others[step] = np.where((others[:step] == drawn).any(0), top, drawn)
    others += others >= shown
    return rng.permuted(np.column_stack([shown, others.T]), axis=1)


class ReplayEnvironment(Environment):
    evaluation: Evaluation = "replay"

    @cached_property
    def replay(self) -> Replay:
        return self.load()

    @abstractmethod
    def load(self) -> Replay: ...

    def problem(self, rounds: int | None) -> Problem:
        replay = self.replay
        if not replay.expected_rounds:
            raise InputError(f"replay would count no event of this log. {self._advice()}")
        if rounds is not None and rounds > replay.expected_rounds:
            raise TooManyRoundsError(
                f"rounds={rounds}: this log's {len(replay.log):,} events give about "
                f"{replay.expected_rounds:,} rounds; ask for fewer, or rounds=null to play to its end"
            )
        return self._problem_of(rounds or replay.expected_rounds)

    def _problem_of(self, rounds: int) -> Problem:
        replay, log = self.replay, self.replay.log
        proposals = log.proposed is not None
        return Problem(replay.slots, (replay.features,), log.items is not None, rounds, proposals=proposals)

    def columns(self) -> dict[str, ColumnKind]:
        return super().columns() | {"event": "index", "unit": "index"}

    def details(self) -> dict[str, Any]:
        log, in_order = self.replay.log, {}
        if not self.replay.shuffle:  # for the logging policy's mean over the period that a short run reads
            ends = np.unique(np.geomspace(1, len(log), 100).round().astype(int))
            in_order["reward_sums"] = [ends.tolist(), log.rewards.cumsum(dtype=np.float64)[ends - 1].tolist()]
        return in_order | {
            "events": len(log),
            "clicks": int(np.count_nonzero(log.rewards)),
            "uniform_ctr": log.uniform_ctr[0],
            "uniform_ctr_se": log.uniform_ctr[1],
            "logging_mean": log.logging_mean[0],
            "logging_se": log.logging_mean[1],
            "reward_range": [float(log.rewards.min()), float(log.rewards.max())],
            "least_propensity": log.least_propensity,
            "units": len(log) if log.units is None else int(log.units.max()) + 1,
        }

    def notes(self) -> list[str]:
        replay, details = self.replay, self.details()
        return [
            f"{details['events']:,} events with {details['clicks']:,} clicks: expect about "
            f"{replay.expected_rounds:,} rounds from the whole log, and {replay.expected_clicks:,.0f} "
            f"clicks at the uniform policy's CTR of {details['uniform_ctr']:.4g}"
        ]

    def warnings(self) -> list[str]:
        replay = self.replay
        if replay.expected_clicks >= FEW_CLICKS and replay.expected_rounds >= FEW_ROUNDS:
            cause = self._tiny_propensities(0.05)
            return [self._unused(cause)] if cause else []
        return [
            f"about {replay.expected_rounds:,} rounds and {replay.expected_clicks:,.0f} clicks a run are too "
            f"few to rank agents, and more seeds reuse the same clicks. {self._advice()}"
        ]

    def resident_bytes(self) -> int:
        log = self.replay.log
        return log.users.nbytes + (0 if log.items is None else 4 * len(log.items) * self.replay.features)

    def _unused(self, cause: str) -> str:
        return f"most of the log goes unused. {cause}"

    def _advice(self) -> str:
        """For a log that gives too few rounds."""
        replay = self.replay
        pools_help = replay.log.pools is None and (replay.pool or replay.slots) > 2
        return self._tiny_propensities(0.2) or "Use a longer log" + ", or a smaller env.pool" * pools_help

    def _tiny_propensities(self, share: float) -> str:
        """Empty unless they leave less than this share of the rounds that a uniform log would give."""
        log = self.replay.log
        kept = log.least_propensity * log.on_offer.max()
        if kept >= share:
            return ""
        return (
            f"Tiny propensities are the cause: the least, {log.least_propensity:.3g} in event "
            f"{log.propensities.argmin():,}, leaves {kept:.2g} of the rounds that a uniform log would give. "
            "Use a period in which the logging policy explored more"
        )
