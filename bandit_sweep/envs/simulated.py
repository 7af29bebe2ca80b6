"""Problems that need no data. A seed draws its own reward function as well as its rounds.

Blocks are drawn on the host, a lane at a time and always whole, so no pack or horizon changes their bits.
"""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.settings import NonNegative, PositiveCount, Probability, settings
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment, block_noise, each_round
from bandit_sweep.errors import InputError

Array = NDArray[np.float64]
ArmCount = Annotated[PositiveCount, Field(ge=2, le=1000)]
Width = Annotated[PositiveCount, Field(le=2000)]
_MOST_VALUES = 50_000  # in one round's contexts: a lane's block then takes about 100 MB


class Drawn(NamedTuple):
    """One lane's block."""

    x: Array  # [rounds, features], or [rounds, arms, features]
    means: Array  # [rounds, arms]
    deviations: Array | float  # of the Gaussian noise


@settings
class Simulation(LiveEnvironment):
    horizon: PositiveCount

    @abstractmethod
    def world(self, rng: Generator) -> Callable[[Generator], Drawn]:
        """Draw a reward function. The result draws a block of its rounds."""

    def problem(self, rounds: int | None) -> Problem:
        x, means, _ = self.world(generator(0, "env world"))(generator(0, "env rounds"))
        return Problem(means.shape[1], x.shape[-1:], per_arm=x.ndim == 3, rounds=rounds or self.horizon)

    def unused_settings(self) -> set[str]:
        return {"env.horizon"}

    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        worlds = {seed: self.world(generator(seed, "env world")) for seed in lanes.distinct_seeds}
        return self.blocks(
            lanes, rounds, lambda seed, index: worlds[seed](generator(seed, "env rounds", index))
        )

    def reward_function(self, rng: Generator) -> Callable[[Array], Array]:
        """Where each arm has its own context: `world`'s map from contexts to means, for the same `rng`."""
        raise NotImplementedError

    def why_no_drift(self, problem: Problem) -> str | None:
        redrawn = type(self).reward_function is not Simulation.reward_function
        return None if redrawn else super().why_no_drift(problem)

    def open_drifting(self, lanes: Lanes, rounds: int, every: int) -> Callable[[int], Block]:
        """Arms with their own contexts do not last, so there each period has a new reward function."""
        if not self.problem(rounds).per_arm:
            return super().open_drifting(lanes, rounds, every)
        worlds = {seed: self.world(generator(seed, "env world")) for seed in lanes.distinct_seeds}

        @functools.lru_cache(2 * len(lanes))
        def mean_of(seed: int, period: int) -> Callable[[Array], Array]:
            return self.reward_function(generator(seed, "env world", period))

        def draw(seed: int, index: int) -> Drawn:
            still = worlds[seed](generator(seed, "env rounds", index))
            means = [mean_of(seed, period)(still.x[part]) for period, part in _periods_in(index, every)]
            return still._replace(means=np.concatenate(means))

        return self.blocks(lanes, rounds, draw)

    def blocks(self, lanes: Lanes, rounds: int, draw: Callable[[int, int], Drawn]) -> Callable[[int], Block]:
        """`draw` is given a seed and a block's index."""

        def block(index: int) -> Block:
            drawn = [draw(seed, index) for seed in lanes.distinct_seeds]
            kept = slice(rounds - index * BLOCK_ROUNDS)
            x = lanes.spread([one.x[kept].astype(np.float32) for one in drawn])
            means = lanes.spread([one.means[kept] for one in drawn])
            deviations = [np.broadcast_to(one.deviations, one.means.shape)[kept] for one in drawn]
            rewards = means + lanes.spread(deviations) * block_noise(lanes, index, means)
            return Block(each_round(x, per_arm=x.ndim == 4), means, rewards)

        return block


@settings
class Wheel(Simulation):
    """Riquelme, Tucker and Snoek (2018). Arm 4 is safe; past radius `delta` the quadrant's arm pays 50."""

    delta: Probability
    intercept: bool

    def describe(self) -> DataDescription:
        return DataDescription(
            checksum="",
            preprocessing=f"simulated: points uniform in the unit disc, {_intercept_phrase(self.intercept)}",
            arm_names=["quadrant ++", "quadrant +-", "quadrant -+", "quadrant --", "safe"],
        )

    def world(self, rng: Generator) -> Callable[[Generator], Drawn]:
        def draw(rng: Generator) -> Drawn:
            x = _in_ball(rng, BLOCK_ROUNDS, 2)
            quadrant = 2 * (x[:, :1] < 0) + (x[:, 1:] < 0)
            jackpot = (np.linalg.norm(x, axis=1, keepdims=True) >= self.delta) & (quadrant == np.arange(5))
            means = np.where(jackpot, 50.0, [1.0, 1.0, 1.0, 1.0, 1.2])
            return Drawn(_with_intercept(x, self.intercept), means, np.where(jackpot, 0.01, 0.05))

        return draw


@settings
class Ball(Simulation):
    """Zhou, Li and Gu (2020). Each arm's x, and a hidden vector a, are uniform in the unit ball."""

    function: Literal["linear", "quadratic", "quadratic_form", "cosine"]
    arms: ArmCount
    features: Width
    noise_variance: NonNegative

    def __post_init__(self) -> None:
        if self.arms * self.features > _MOST_VALUES:
            sizes = f"env.arms={self.arms}, env.features={self.features}"
            raise InputError(f"{sizes}: their product should be at most {_MOST_VALUES}")

    def describe(self) -> DataDescription:
        return DataDescription(
            checksum="", preprocessing="simulated: each arm's vector uniform in the unit ball"
        )

    def reward_function(self, rng: Generator) -> Callable[[Array], Array]:
        hidden = _in_ball(rng, self.features)
        matrix = rng.standard_normal((self.features, self.features))
        mean_of: Callable[[Array], Array] = {
            "linear": lambda x: x @ hidden,
            "quadratic": lambda x: 10 * (x @ hidden) ** 2,
            "quadratic_form": lambda x: np.square(x @ matrix.T).sum(-1),
            "cosine": lambda x: np.cos(3 * x @ hidden),
        }[self.function]
        return mean_of

    def world(self, rng: Generator) -> Callable[[Generator], Drawn]:
        mean_of = self.reward_function(rng)

        def draw(rng: Generator) -> Drawn:
            x = _in_ball(rng, BLOCK_ROUNDS, self.arms, self.features)
            return Drawn(x, mean_of(x), self.noise_variance**0.5)

        return draw


@settings
class MlpReward(Simulation):
    """The ROFU paper's first simulation. The outputs of a random two-layer ReLU network are the means."""

    arms: ArmCount
    features: Width
    width: Width
    noise_variance: NonNegative
    intercept: bool

    def describe(self) -> DataDescription:
        phrase = _intercept_phrase(self.intercept)
        return DataDescription(checksum="", preprocessing=f"simulated: standard normal contexts, {phrase}")

    def world(self, rng: Generator) -> Callable[[Generator], Drawn]:
        # These variances give the outputs a mean square of 1.
        first = rng.normal(0, (2 / self.features) ** 0.5, (self.features, self.width))
        second = rng.normal(0, (1 / self.width) ** 0.5, (self.width, self.arms))

        def draw(rng: Generator) -> Drawn:
            x = rng.standard_normal((BLOCK_ROUNDS, self.features))
            means = np.maximum(x @ first, 0) @ second
            return Drawn(_with_intercept(x, self.intercept), means, self.noise_variance**0.5)

        return draw


def _periods_in(index: int, every: int) -> Iterator[tuple[int, slice]]:
    """The number of each period of drift that block `index` touches, and its rounds there."""
    first = index * BLOCK_ROUNDS
    for period in range(first // every, (first + BLOCK_ROUNDS - 1) // every + 1):
        yield period, slice(max(period * every - first, 0), (period + 1) * every - first)


def _in_ball(rng: Generator, *shape: int) -> Array:
    """Points uniform in the unit ball, along the last axis."""
    direction = rng.standard_normal(shape)
    radius = rng.random((*shape[:-1], 1)) ** (1 / shape[-1])
    return direction * radius / np.linalg.norm(direction, axis=-1, keepdims=True)


def _with_intercept(x: Array, intercept: bool) -> Array:
    return np.concatenate([x, np.ones((len(x), int(intercept)))], 1)


def _intercept_phrase(intercept: bool) -> str:
    return "an intercept" if intercept else "no intercept"
