"""What NeuralUCB and NeuralTS share: the uncertainty of f, from a ridge regression on its gradient g.

    V = lam I + sum gg' / m,  deviation = sqrt(g'V^-1 g / m)

m is the network's width. Each g is taken at the parameters of its own round, before that round's fit,
and never recomputed. `covariance: diagonal` keeps only V's diagonal, as the authors do on real data.

The papers' bonus grows with time. A constant one loses for good an arm whose first few rewards were unlucky.
A subclass that has the setting `retry` plays such an arm again. After t = K j^2 rounds, for each j, one of
the K arms is in doubt if it has n < j pulls and

    its mean reward + s sqrt(2 ln(t / K n) / n) > the mean of all rewards

where s is their standard deviation. That is, always playing it might pay more than the agent earns. Each arm
in doubt is played once in the next K rounds. An agent that learns from its contexts soon earns too much for
any doubt, and then plays just as it would without `retry`.
"""

import math
from collections.abc import Iterator
from typing import Literal, cast

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.network import in_order
from bandit_sweep.toolkit.base import Choice
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.neural import NeuralAgent

_SAMPLED_GRADIENTS = 2000  # Offline, so many rows stand for all in V.


@settings
class NeuralTangentAgent(NeuralAgent):
    lam: Positive
    covariance: Literal["diagonal", "full"]

    # [lanes, 1, arms], as of the latest review. With an annotation it would be a setting, and not be saved.
    _in_doubt = cast(Tensor | None, None)

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        prior = self.lam * self.network.width  # both forms hold m V, which takes in both factors of 1/m
        if self.covariance == "full":
            self.ridge = new_ridge(lanes, 1, self.network.size, prior)
        else:
            self.precision = lanes.zeros(self.network.size).add_(prior)

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | ({"agent.retry"} if problem.per_arm else set())

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        if self.covariance == "full":
            gradients = Contexts(self.network.gradients(self.params, contexts), True, contexts.mask)
            return self.network.predict(self.params, contexts), self.ridge.mean_and_deviation(gradients)[1]
        mean, variance = self.network.predict_with_variance(
            self.params, contexts, self.precision.reciprocal()
        )
        return mean, variance.sqrt_()

    def select(self, contexts: Contexts) -> Choice:
        return self.best(self.after_opening(self._with_retries(self.scores(contexts))), contexts)

    def rounds_since_review(self, round_: int) -> float:
        """Infinite if it makes no reviews. A policy makes none, as it has lost most of its rows."""
        arms = self.problem.arms
        if not getattr(self, "retry", False) or self.problem.per_arm or self.summary:
            return math.inf
        return round_ - arms * math.isqrt(round_ // arms) ** 2

    def _with_retries(self, scores: Tensor) -> Tensor:
        """Turns are counted in choices made, and not in rewards seen, so that no delay prolongs one."""
        turn = self.rounds_since_review(self.round + self.waiting)
        if turn >= self.problem.arms or self._in_doubt is None or getattr(scores, "ndim", 0) != 3:
            return scores
        is_due = self._in_doubt & (self._opening_order[:, None] == turn)
        return torch.where(is_due, scores.amax(2, keepdim=True) + 1, scores)

    def _review(self) -> None:
        stored, arms = self.history.count, self.problem.arms
        played, rewards = self.history.arms[:, :stored], self.history.rewards[:, :stored].double()
        zeros, excess = rewards.new_zeros(len(rewards), arms), rewards - rewards.mean(1, keepdim=True)
        pulls = zeros.scatter_add(1, played, torch.ones_like(rewards)).clamp_(min=1)
        variance = excess.square().mean(1, keepdim=True)
        width = (2 * variance * (stored / arms / pulls).log().clamp_(min=0) / pulls).sqrt_()
        may_pay_more = zeros.scatter_add(1, played, excess) / pulls + width > 0
        self._in_doubt = (may_pay_more & (pulls < math.isqrt(stored // arms)))[:, None]

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        super().learn(x, arm, reward)
        if self.rounds_since_review(self.round) == 0:
            self._review()

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self._add(self.network.gradient(self.params, in_order(x, arm)), arm, reward)

    def observe_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        sample = range(0, len(rows), math.ceil(len(rows) / _SAMPLED_GRADIENTS))
        for row in (slice(start, start + 1) for start in sample):
            arm = rows.arms[:, row]
            gradient = self.network.gradient(self.params, in_order(self.history.x[:, row], arm))
            self._add(gradient * (len(rows) / len(sample)) ** 0.5, arm, rows.rewards[:, row])
        yield

    def _add(self, gradient: Tensor, arm: Tensor, reward: Tensor) -> None:
        if self.covariance == "full":
            self.ridge.add(gradient[:, None], arm, reward)
        else:
            self.precision.addcmul_(gradient, gradient)
