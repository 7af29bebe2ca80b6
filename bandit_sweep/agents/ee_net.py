"""EE-Net (Ban, Yan, Banerjee and He 2022): a second network learns how far the first falls short.

    score = f(x) + weight * f2(g(x));  f2 is fitted to r - f(x)

g is f's gradient, reduced to `gradient_size` numbers and scaled to unit length. A stored row keeps its g and
its r - f(x) as they were when the arm was played. f2 has one hidden layer, and takes the same steps as f on
the same rows, on the squared loss.

The authors' code averages g in blocks of 50, which leaves too little of a small network. Here each
parameter's slope is added, with a fixed random sign, to one of the numbers. That keeps inner products on
average.
"""

import dataclasses
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from bandit_sweep.toolkit import (
    MLP,
    Contexts,
    Lanes,
    LoggedRows,
    NeuralAgent,
    NonNegative,
    PositiveCount,
    Problem,
    add_scaled,
    in_order,
    settings,
)

OFFLINE_FITS = 500  # of f2, once f has been fitted to a log


@settings
class EENet(NeuralAgent):
    weight: NonNegative
    gradient_size: PositiveCount
    width: PositiveCount  # of f2

    scores_are_outputs = False
    plain_fit_suffices = True  # on a log and in a policy, as f2 only explores

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.explorer, self.shortfalls = self.further_network(*self.second(problem))
        signs = lanes.draw("gradient signs", lambda rng: rng.choice([-1, 1], (1, 1, self.network.size)))
        self.signs = signs.to(lanes.dtype)

    def second(self, problem: Problem) -> tuple[MLP, Problem]:
        """f2, and the problem as it sees it: a reduced gradient for each arm."""
        model = MLP(width=self.width, hidden_layers=1, arms="heads", bias=True, init="fan_in", init_scale=0.3)
        return model, dataclasses.replace(problem, shape=(self.gradient_size,), per_arm=True)

    def reduced(self, gradients: Tensor) -> Tensor:
        """[lanes, events, arms, parameters] to [lanes, events, arms, gradient_size]."""
        blocks = math.ceil(self.network.size / self.gradient_size)
        signed = torch.nn.functional.pad(gradients * self.signs, (0, -self.network.size % self.gradient_size))
        return torch.nn.functional.normalize(signed.unflatten(3, (blocks, -1)).sum(3), dim=3)

    def scores(self, contexts: Contexts) -> Tensor:
        gradients = Contexts(self.reduced(self.network.gradients(self.params, contexts)), True, contexts.mask)
        shortfall = self.explorer.network.predict(self.explorer.params, gradients)
        return add_scaled(self.as_rewards(super().scores(contexts)), self.weight, shortfall)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        row = in_order(x, arm)
        gradient = self.reduced(self.network.gradient(self.params, row)[:, None, None])[:, 0]
        shortfall = reward - self.as_rewards(self.network.values(self.params, row))
        self.shortfalls.add(gradient, torch.zeros_like(arm), shortfall)

    def fit(self) -> None:
        batch = self.training_batch()
        self.trainer.fit(batch, self.stored_rows())
        self.explorer.fit(self.shortfalls.batch(batch.rows), self.stored_rows())

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        yield from super().fit_in_bulk(rows)
        for _ in range(OFFLINE_FITS):
            self.explorer.fit(self.shortfalls.batch(self.training_batch().rows), len(rows))
