"""What the engine asks of an environment.

An environment is a `@settings` class. Building one only checks its settings; data are fetched, parsed
and cached on first use. Its rounds depend on the seed alone: not on the agent, the horizon or the pack.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.reward_scale import RewardScale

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


class LiveEnvironment(Environment):
    evaluation = "live"

    @abstractmethod
    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        """Move the data to the device. The result maps a block's index to the block, keeps no state
        between calls (so a checkpoint needs none) and never waits for the device."""

    def block_rounds(self, lanes: Lanes, rounds: int) -> int:
        """The length of its blocks. One that has another also has its own `open_drifting`."""
        return BLOCK_ROUNDS

    def why_no_drift(self, problem: Problem) -> str | None:
        return "its arms are new in every round, so they cannot trade rewards" if problem.per_arm else None

    def open_drifting(self, lanes: Lanes, rounds: int, every: int) -> Callable[[int], Block]:
        """As `open`, but after every so many rounds each arm's rewards pass to the next arm.

        A comparator follows the change, so its means stay the same.
        """
        block_at = self.open(lanes, rounds)

        def block(index: int) -> Block:
            stationary = block_at(index)
            _, count, arms = stationary.means.shape
            changes = (index * BLOCK_ROUNDS + np.arange(count)) // every
            sources = lanes.put((np.arange(arms) - changes[:, None]) % arms).expand_as(stationary.means)
            means, rewards = stationary.means.gather(2, sources), stationary.rewards.gather(2, sources)
            return stationary._replace(means=means, rewards=rewards)

        return block


def each_round(x: Tensor, per_arm: bool) -> Callable[[int], Contexts]:
    """`Block.contexts` for unmasked contexts `x` [lanes, rounds, ...]. Each round's are contiguous."""
    rounds = x.transpose(0, 1).contiguous().unsqueeze(2).unbind(0)
    return lambda step: Contexts(rounds[step], per_arm)


def block_noise(lanes: Lanes, index: int, means: Tensor) -> Tensor:
    """Standard normal numbers for block `index`, shaped like `means`, however short the block is."""
    _, rounds, arms = means.shape
    return lanes.draw("env noise", lambda rng: rng.standard_normal((rounds, arms)), index)
