"""What the engine asks of an environment.

An environment is a `@settings` class. Building one only checks its settings; data are fetched, parsed
and cached on first use. Its rounds depend on the seed alone: not on the agent, the horizon or the pack.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.datasets import ColumnKind, DataDescription
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.core.spending import KEYS

BLOCK_ROUNDS = 128  # part of every random stream's definition: changing it changes results


class Environment(ABC):
    evaluation: str  # the name of one of `core/evaluations.py`

    @abstractmethod
    def problem(self, rounds: int | None) -> Problem:
        """Load the data. `rounds=None` is the environment's horizon; too many raise TooManyRoundsError."""

    @abstractmethod
    def describe(self) -> DataDescription: ...

    def reward_scale(self) -> RewardScale | None:
        """The scale, if any, on which an agent with `scaled_rewards` sees the rewards."""
        return None

    def scales_contexts(self) -> bool:
        """Whether a new run of an agent with `scaled_contexts` is to play `with_scaled_contexts`."""
        return False

    def with_scaled_contexts(self) -> Self:
        """The same rounds, with contexts of about unit size, which may have a further feature."""
        return self

    def downloads(self) -> list[str]:
        """The files that loading would have to download. Fetches nothing."""
        return []

    def decisions(self) -> list[str]:
        """What the reader of a user's file decided, such as to leave totals out. They are among the notes."""
        return []

    def notes(self) -> list[str]:
        """Lines to print before launch, such as what was understood of a user's file."""
        return []

    def warnings(self) -> list[str]:
        return []

    def unused_settings(self) -> set[str]:
        """Dotted keys that cannot change the rounds (`env.path`: the checksum stands for it)."""
        return set()

    def resident_bytes(self) -> int:
        """What a pack keeps on its device, whatever the number of lanes."""
        return 0


class UsersRewards(Environment):
    """Its rewards come from a user's file, so they may have any scale."""

    scale_rewards: bool

    @abstractmethod
    def all_rewards(self) -> NDArray[Any]:
        """Those of all arms together, so that their scale favours none."""

    def reward_scale(self) -> RewardScale | None:
        return None if self._scale.changes_nothing or not self.scale_rewards else self._scale

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | ({"env.scale_rewards"} if self._scale.changes_nothing else set())

    @cached_property
    def _scale(self) -> RewardScale:
        return RewardScale.of(self.all_rewards())


class Block(NamedTuple):
    """`BLOCK_ROUNDS` consecutive rounds of every lane, or fewer where the horizon ends."""

    contexts: Callable[[int], Contexts]  # of the block's i-th round, with one event a lane, in float32
    means: Tensor  # [lanes, rounds, arms], float64; -inf for an arm that is not on offer
    rewards: Tensor  # [lanes, rounds, arms], float64: what each arm would pay, finite everywhere
    comparators: Mapping[str, Tensor] = {}  # further regret columns: a comparator's mean, [lanes, rounds]
    # [lanes, rounds, arms] each; the played arm's entry is recorded, and one called "arm" replaces the slot
    labels: Mapping[str, Tensor] = {}
    faults: Mapping[int, tuple[str, BaseException]] = {}  # by lane: why a user's class could not serve it
    costs: Tensor | None = None  # [lanes, rounds, arms], float64 and finite, if the description `has_costs`


class LiveEnvironment(Environment):
    evaluation = "live"

    @abstractmethod
    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        """Move the data to the device. The result maps a block's index to the block, keeps no state
        between calls (so a checkpoint needs none) and never waits for the device."""

    def block_rounds(self, lanes: Lanes, rounds: int) -> int:
        """The length of its blocks."""
        return BLOCK_ROUNDS

    def open_with_drift(self, lanes: Lanes, rounds: int, drift_every: int | None) -> Callable[[int], Block]:
        return self.open_drifting(lanes, rounds, drift_every) if drift_every else self.open(lanes, rounds)

    def further_columns(self) -> dict[str, ColumnKind]:
        """Those of its blocks' labels that are no measures, and that not every evaluation knows."""
        return {}

    def lane_keys(self) -> set[str]:
        """The dotted keys that leave its rounds as they are, so that a pack's lanes may differ in them."""
        return set(KEYS) if self.describe().has_costs else set()

    def why_no_drift(self, problem: Problem) -> str | None:
        return "its arms are new in every round, so they cannot trade rewards" if problem.per_arm else None

    def open_drifting(self, lanes: Lanes, rounds: int, every: int) -> Callable[[int], Block]:
        """As `open`, but after every so many rounds each arm's rewards pass to the next arm on offer.

        Costs and offers stay with their arms. A comparator follows the change, so its means stay the same.
        """
        block_at, length = self.open(lanes, rounds), self.block_rounds(lanes, rounds)

        def block(index: int) -> Block:
            stationary = block_at(index)
            offered = stationary.means > -torch.inf
            changes = lanes.put((index * length + np.arange(offered.shape[1]))[:, None] // every)
            places = (offered.cumsum(2) - 1 - changes) % offered.sum(2, keepdim=True)  # among those on offer
            sources = (~offered).byte().argsort(dim=2, stable=True).gather(2, places)
            means, rewards = stationary.means.gather(2, sources), stationary.rewards.gather(2, sources)
            return stationary._replace(means=means.where(offered, -torch.inf), rewards=rewards)

        return block


def each_round(x: Tensor, per_arm: bool, offered: Tensor | None = None) -> Callable[[int], Contexts]:
    """`Block.contexts` for contexts `x` [lanes, rounds, ...]. Each round's are contiguous."""

    def by_round(values: Tensor) -> tuple[Tensor, ...]:
        return values.transpose(0, 1).contiguous().unsqueeze(2).unbind(0)

    rounds, masks = by_round(x), None if offered is None else by_round(offered)
    return lambda step: Contexts(rounds[step], per_arm, masks[step] if masks else None)


def block_noise(lanes: Lanes, index: int, means: Tensor) -> Tensor:
    """Standard normal numbers for block `index`, shaped like `means`, however short the block is."""
    _, rounds, arms = means.shape
    return lanes.draw("env noise", lambda rng: rng.standard_normal((rounds, arms)), index)
