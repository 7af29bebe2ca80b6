"""SquareCB (Foster and Rakhlin 2020): inverse-gap weighting of a regression's predictions.

    with b the best predicted of K arms, play a != b with chance 1 / (K + gamma_t (f_b - f_a));
    b takes the rest;  gamma_t = gamma sqrt(t)

The played arm's chance is recorded as `propensity`.
"""

import math

import torch
from torch import Tensor

from bandit_sweep.agents.greedy import Greedy
from bandit_sweep.agents.shared.base import Choice
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import PerLane, like
from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.models.ties import shared_among_best


def inverse_gap_chances(predictions: Tensor, best: Tensor, gamma: PerLane, mask: Tensor | None) -> Tensor:
    """[lanes, events, arms] chances, given the best arm on offer, [lanes, events]."""
    best = best[..., None]
    gaps = predictions.gather(2, best).double() - predictions
    gamma = like(gaps, gamma)
    if mask is None:
        chances = 1 / (predictions.shape[2] + gamma * gaps)
    else:
        chances = torch.where(mask, 1 / (mask.sum(2, keepdim=True) + gamma * gaps), 0.0)
    chances.scatter_(2, best, 0.0)
    return chances.scatter_(2, best, 1 - chances.sum(2, keepdim=True))


@settings
class SquareCB(Greedy):
    gamma: NonNegative

    capturable = True

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._uniforms = lanes.uniform("arm")

    def draw(self) -> None:
        super().draw()
        self._clocks = -self._uniforms(1, self.problem.arms).log()

    def select(self, contexts: Contexts) -> Choice:
        f = self.scores(contexts)
        greedy = self.best(f, contexts)
        chances = self._chances_given(greedy.arms, f, contexts)
        # A race of exponential clocks: each arm wins with its chance, and one of chance 0 never does.
        arms = (chances / self._clocks[:, :, : chances.shape[2]]).argmax(2, keepdim=True)
        return Choice(arms.squeeze(2), greedy.health, {"propensity": chances.gather(2, arms).squeeze(2)})

    def _chances_given(self, best: Tensor, f: Tensor, contexts: Contexts) -> Tensor:
        gamma = self.gamma * on_host(lambda: math.sqrt(self.round + 1))
        return inverse_gap_chances(self.worths(f, best), best, gamma, contexts.mask)

    def chances(self, contexts: Contexts) -> Tensor:
        """Arms that tie are b equally often, so they share what they get in all."""
        f = self.scores(contexts)
        shares = shared_among_best(f, contexts.mask)
        chances = self._chances_given(self.best(f, contexts).arms, f, contexts)
        tied = chances * (shares > 0)
        return chances - tied + shares * tied.sum(2, keepdim=True)

    def worths(self, f: Tensor, best: Tensor) -> Tensor:
        """That in which the gaps are measured, [lanes, events, arms]."""
        return self.as_rewards(f)

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | {"update.initial_pulls"}  # every round has exact chances
