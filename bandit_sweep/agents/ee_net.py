"""EE-Net (Ban, Yan, Banerjee and He 2022): a second network learns how far the first falls short.

    score = f(x) + weight * f2(g(x));  f2 is fitted to r - f(x)

g is f's gradient, reduced to `gradient_size` numbers and scaled to unit length. A stored row keeps its g and
its r - f(x) as they were when the arm was played. f2 has one hidden layer, and takes the same steps as f on
the same rows, on the squared loss. `weight` is constant, unlike in the authors' code.

The authors' code averages g in blocks of 50, which leaves too little of a small network. Here each
parameter's slope is added, with a fixed random sign, to one of the numbers. That keeps inner products on
average.

f2 learns only from the arms that are played, so nothing lifts an arm that f has wrongly put below the others.
The authors' code makes up optimistic targets for unplayed arms. Here, with `retry`, a score is at least

    the lowest reward + s sqrt(2 ln(t / K n) / n)

for an arm with n of the t pulls, where n < t / K and s is the rewards' standard deviation. That is a bound on
an arm that has never paid. So where no arm is expected to pay, the neglected ones are tried.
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
REVIEW_ROUNDS = 8  # between two computations of the least scores, which would slow each round by a third


@settings
class EENet(NeuralAgent):
    weight: NonNegative
    gradient_size: PositiveCount
    width: PositiveCount  # of f2
    retry: bool

    scores_are_outputs = False
    plain_fit_suffices = True  # on a log and in a policy, as f2 only explores

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.explorer, self.shortfalls = self.further_network(*self.second(problem))
        signs = lanes.draw("gradient signs", lambda rng: rng.choice([-1, 1], (1, 1, self.network.size)))
        self.signs = signs.to(lanes.dtype)
        if self.retries:
            self.pulls = lanes.zeros(problem.arms, dtype=torch.float64)
            self.sums = lanes.zeros(2, dtype=torch.float64)  # of the rewards, and of their squares
            self.floors = lanes.zeros(1, problem.arms) + torch.finfo(lanes.dtype).min

    @property
    def retries(self) -> bool:
        """Per-arm contexts have no lasting arms."""
        return self.retry and not self.problem.per_arm

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | ({"agent.retry"} if problem.per_arm else set())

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
        scores = add_scaled(self.as_rewards(super().scores(contexts)), self.weight, shortfall)
        return scores.maximum(self.floors) if self.retries else scores

    def review(self) -> None:
        """Set the least score of each arm. One that has had its share of the pulls has none."""
        mean, mean_square = (self.sums / self.round).split(1, 1)
        pulls = self.pulls.clamp(min=1)
        neglect = (self.round / self.problem.arms / pulls).log_()
        squared_width = 2 * (mean_square - mean.square()) * neglect / pulls
        floors = self.history.lowest + squared_width.clamp_(min=0).sqrt_()
        self.floors[:, 0] = floors.where(neglect > 0, torch.finfo(self.floors.dtype).min)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        row = in_order(x, arm)
        gradient = self.reduced(self.network.gradient(self.params, row)[:, None, None])[:, 0]
        shortfall = reward - self.as_rewards(self.network.values(self.params, row))
        self.shortfalls.add(gradient, torch.zeros_like(arm), shortfall)
        if self.retries:
            self.pulls.scatter_add_(1, arm, torch.ones_like(reward))
            self.sums += torch.cat([reward, reward.square()], 1)
            if self.round % REVIEW_ROUNDS == 0:
                self.review()

    def fit(self) -> None:
        batch = self.training_batch()
        self.trainer.fit(batch, self.stored_rows())
        self.explorer.fit(self.shortfalls.batch(batch.rows), self.stored_rows())

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        yield from super().fit_in_bulk(rows)
        for _ in range(OFFLINE_FITS):
            self.explorer.fit(self.shortfalls.batch(self.training_batch().rows), len(rows))
