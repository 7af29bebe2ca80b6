"""Simulated problems as they come in practice: rewards that are mostly noise, and features that may not help.

    mean reward = sigmoid(logit(rate) + spread z),  z of variance about 1

Half of z's variance is the arm's own, and half depends on the useful features, if there are any.
"""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Count, NonNegative, Number, settings
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block
from bandit_sweep.envs.simulated import ArmCount, Array, Drawn, Simulation
from bandit_sweep.errors import InputError

Features = Annotated[Count, Field(le=1000)]
_NORMAL_DEVIATION = 0.25


@settings
class Noisy(Simulation):
    reward: Literal["click", "normal", "lognormal"]
    rate: Annotated[Number, Field(gt=0, lt=1)]
    spread: NonNegative
    arms: ArmCount
    context: Literal["linear", "curved", "category", "per_arm"]
    useful: Features
    useless: Features

    def __post_init__(self) -> None:
        if self.context == "per_arm" and not self.useful:
            raise InputError("env.context=per_arm: arms differ only by their features, so set env.useful")

    def describe(self) -> DataDescription:
        return DataDescription(checksum="", preprocessing="simulated: standard normal or one-hot features")

    def reward_function(self, rng: Generator) -> Callable[[Array], Array]:
        own, weights = rng.standard_normal(self.arms), rng.standard_normal((self.useful, self.arms))

        def effect(x: Array) -> Array:
            if self.context == "per_arm":
                return x @ weights[:, 0] / np.linalg.norm(weights[:, 0])
            if not self.useful:
                return np.tile(own, (BLOCK_ROUNDS, 1))
            z = x @ weights / (1 if self.context == "category" else self.useful**0.5)
            return (own + (2**0.5 * np.cos(2 * z) if self.context == "curved" else z)) / 2**0.5

        return lambda x: 1 / (1 + (1 / self.rate - 1) * np.exp(-self.spread * effect(x[..., : self.useful])))

    def world(self, rng: Generator) -> Callable[[Generator], Drawn]:
        mean_of = self.reward_function(rng)
        rows = (BLOCK_ROUNDS, self.arms) if self.context == "per_arm" else (BLOCK_ROUNDS,)

        def draw(rng: Generator) -> Drawn:
            x = rng.standard_normal((*rows, self.useful))
            if self.context == "category" and self.useful:
                x = np.eye(self.useful)[x.argmax(1)]
            shown = [x, rng.standard_normal((*rows, self.useless)), np.ones((*rows, 1))]
            return Drawn(np.concatenate(shown, -1), mean_of(x), 1.0)

        return draw

    def blocks(self, lanes: Lanes, rounds: int, draw: Callable[[int, int], Drawn]) -> Callable[[int], Block]:
        with_normal_noise = super().blocks(lanes, rounds, draw)

        def block(index: int) -> Block:
            drawn = with_normal_noise(index)
            means, noise = drawn.means, drawn.rewards - drawn.means
            if self.reward == "click":
                return drawn._replace(rewards=(torch.special.ndtr(noise) < means).double())
            if self.reward == "lognormal":
                return drawn._replace(rewards=means * (noise - 0.5).exp())
            return drawn._replace(rewards=means + _NORMAL_DEVIATION * noise)

        return block
