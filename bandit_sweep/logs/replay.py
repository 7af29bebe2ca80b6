"""Replay of a log (Li, Chu, Langford and Wang, 2011): an event counts as a round only if the agent
picks the item that was shown.

The counted events are distributed like a live run only if every context and every choice has the same
chance of counting. An event logged with propensity p is therefore kept with chance (least p) / p before
any agent sees it. That one rule corrects both a non-uniform logging policy and pools of varying size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.datasets import LogSummary
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.data import limits
from bandit_sweep.errors import InputError, TooManyRoundsError
from bandit_sweep.logs.log import FEW_CLICKS, Log

DEAL_EVENTS = 2048  # part of the random streams' definition: changing it changes results
FEW_ROUNDS = 500

# An event on its way to one lane is a row of integers, a ticket. A blank ticket is all zeros.
PLACE = 0  # in the seed's order of the log, from 1
EVENT = 1  # its row in the log
SLOT = 2  # where the shown item lies in the pool
POOL = 3  # from here on: each item's index plus one, or zero for a slot that is not on offer


@dataclass(frozen=True)
class Replay:
    """A log, and the rules by which it is played."""

    log: Log
    pool: int | None  # offer the shown item among this many, drawn at random, rather than all
    shuffle: bool

    @property
    def per_arm(self) -> bool:
        return self.log.schema.products is not None

    @property
    def slots(self) -> int:
        if self.log.pools is not None:
            return int(self.log.pools.shape[1])
        return self.pool if self.pool and self.per_arm else len(self.log.item_arms)

    @property
    def features(self) -> int:
        products = self.log.schema.products
        return len(products.user_factors) if products else self.log.users.shape[1]

    @cached_property
    def shown_slots(self) -> NDArray[np.int64]:
        """Where each event's shown item lies among all those on offer."""
        if self.log.pools is None:
            return self.log.shown.astype(np.int64)
        parts = np.array_split(np.arange(len(self.log)), 1 + len(self.log) // DEAL_EVENTS)
        return np.concatenate([self.tickets(events)[:, SLOT] for events in parts])

    def horizon(self, rounds: int | None) -> int:
        """`rounds`, or those expected of the whole log."""
        arms = len(self.log.item_arms)
        if self.pool is not None and self.pool > arms:
            raise InputError(f"env.pool={self.pool}: should be at most {arms:,}, the arms in the log")
        if self.pool is None and self.log.pools is None and arms > limits.ARMS:
            raise InputError(
                f"the log shows {arms:,} arms, and the limit for one event is {limits.ARMS:,}: set env.pool"
            )
        expected, _ = self._expected
        if not expected:
            raise InputError(f"replay would count no event of this log. {self._advice()}")
        if rounds is not None and rounds > expected:
            raise TooManyRoundsError(
                f"rounds={rounds}: this log's {len(self.log):,} events give about {expected:,} rounds; ask "
                "for fewer, or rounds=null to play to its end"
            )
        return rounds or expected

    def note(self, log: LogSummary) -> str:
        rounds, clicks = self._expected
        return (
            f"{log.events:,} events: expect about {rounds:,} rounds from the whole log, and among them "
            f"{log.rewarded(clicks)}, at the uniform policy's mean of {log.uniform_ctr:.4g}"
        )

    def warnings(self, log: LogSummary) -> list[str]:
        rounds, clicks = self._expected
        if clicks < FEW_CLICKS or rounds < FEW_ROUNDS:
            return [
                f"about {rounds:,} rounds a run, with {log.rewarded(clicks)}, are too few to rank agents, "
                f"and more seeds reuse the same events. {self._advice()}"
            ]
        if cause := self._tiny_propensities(0.05):
            return [
                f"most of the log goes unused. {cause}, or env.evaluation=offline, which uses every event"
            ]
        return []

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
        users, products = put(self.log.users), self.log.schema.products
        by_items = products and products.open(users.shape[1], put)

        def contexts(tickets: NDArray[np.int64]) -> Contexts:
            x, pools = users[put(tickets[..., EVENT])], tickets[..., POOL:]
            x = by_items(x, pools) if by_items else x
            offered = pools > 0 if proposed is None else pools == 1 + proposed[tickets[..., EVENT, None]]
            return Contexts(torch.as_tensor(x), bool(products), lanes.put(offered))

        return contexts

    @cached_property
    def _expected(self) -> tuple[int, float]:
        """The rounds and the clicks of the uniform policy."""
        counted = self.log.least_propensity / self.log.propensities / (self.pool or self.log.on_offer)
        return round(float(counted.sum())), float(counted[self.log.rewards != 0].sum())

    def _advice(self) -> str:
        """For a log that gives too few rounds."""
        pools_help = self.log.pools is None and (self.pool or self.slots) > 2
        longer = "Use a longer log, or a smaller env.pool" if pools_help else "Use a longer log"
        offline = "env.evaluation=offline learns from every event, and judges on them all"
        return f"{self._tiny_propensities(0.2) or longer}. {offline}"

    def _tiny_propensities(self, share: float) -> str:
        """Empty unless they leave less than this share of the rounds that a uniform log would give."""
        log = self.log
        kept = log.least_propensity * log.on_offer.max()
        if kept >= share:
            return ""
        return (
            f"Tiny propensities are the cause: the least, {log.least_propensity:.3g} in event "
            f"{log.row_of(log.propensities.argmin()):,}, leaves {kept:.2g} of the rounds that a uniform log "
            "would give. Use a period in which the logging policy explored more"
        )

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
        if self.per_arm:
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
