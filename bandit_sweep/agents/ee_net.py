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

import torch
from torch import Tensor

from bandit_sweep.agents.greedy import Greedy
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import add_scaled
from bandit_sweep.core.settings import NonNegative, PositiveCount, settings
from bandit_sweep.models.backends import new_history, new_network
from bandit_sweep.models.mlp import MLP
from bandit_sweep.models.network import in_order
from bandit_sweep.models.training import Trainer


@settings
class EENet(Greedy):
    weight: NonNegative
    gradient_size: PositiveCount
    width: PositiveCount  # of f2

    scores_are_outputs = False

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        model, of_gradients = self._second(problem)
        network = new_network(model, of_gradients, lanes)
        self.explorer = Trainer(network, self.training, network.initial(lanes, member=1))
        self.shortfalls = new_history(of_gradients, lanes, network.backend, self.training.window)
        signs = lanes.draw("gradient signs", lambda rng: rng.choice([-1, 1], (1, 1, self.network.size)))
        self.signs = signs.to(lanes.dtype)

    def _second(self, problem: Problem) -> tuple[MLP, Problem]:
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

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        row = in_order(x, arm)
        gradient = self.reduced(self.network.gradient(self.params, row)[:, None, None])[:, 0]
        shortfall = reward - self.as_rewards(self.network.values(self.params, row))
        self.shortfalls.add(gradient, torch.zeros_like(arm), shortfall)
        super().learn(x, arm, reward)

    def fit(self) -> None:
        batch = self.training_batch()
        self.trainer.fit(batch, self.stored_rows())
        self.explorer.fit(self.shortfalls.batch(batch.rows), self.stored_rows())

    def lane_bytes(self, problem: Problem) -> int:
        gradients = 12 * problem.arms * self.model.network(problem).size
        return super().lane_bytes(problem) + gradients + 4 * problem.rounds * (self.gradient_size + 3)

    def lane_work(self, problem: Problem) -> float:
        second = Greedy(model=self._second(problem)[0], training=self.training)
        gradients = 4 * problem.arms * self.model.network(problem).size
        return super().lane_work(problem) + gradients + second.lane_work(self._second(problem)[1])
