"""Thompson sampling that ignores the context (Thompson 1933): the baseline that shows whether context helps.

    score ~ Beta(1 + n p / d, 1 + n (1 - p) / d)

An arm has had n pulls, and p is their mean reward as a share of the range seen. The dispersion d is the
rewards' variance within arms, over that of clicks with the same means. So on clicks d is 1 and this is the
usual rule, and rewards with less noise are trusted sooner.

Per-arm contexts have no lasting arms, so there it plays uniformly.
"""

from collections.abc import Iterator
from typing import ClassVar

import torch
from torch import Tensor

from bandit_sweep.models.grouped import membership
from bandit_sweep.models.thompson import CANDIDATES, gamma_variates
from bandit_sweep.toolkit import Choice, Contexts, LaneAgent, Lanes, LoggedRows, Problem, settings


@settings
class ContextFree(LaneAgent):
    rebuilt: ClassVar[tuple[str, ...]] = ("_scores",)

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals, self._uniforms = lanes.normal("posterior"), lanes.uniform("acceptance")
        # Each arm's pulls, sum of rewards and sum of squared rewards.
        self.sums = lanes.zeros(3, problem.regressions, dtype=torch.float64)
        self.lowest = lanes.zeros(1, dtype=torch.float64) + torch.finfo(torch.float32).max
        self.highest = -self.lowest

    def posterior(self) -> Tensor:
        """The two parameters of each arm's Beta distribution, [lanes, 2, arms]."""
        n, total, squares = self.sums.unbind(1)
        span, mean = self._span(), total / n.clamp(min=1e-12)
        p = ((mean - self.lowest) / span).clamp(0, 1)
        within_arms, of_clicks = (squares - total * mean).clamp(min=0) / span.square(), n * p * (1 - p)
        dispersion = (1 + within_arms.sum(1, keepdim=True)) / (1 + of_clicks.sum(1, keepdim=True))
        return 1 + torch.stack([p, 1 - p], 1) * (n / dispersion)[:, None]

    def _span(self) -> Tensor:
        return (self.highest - self.lowest).where(self.highest > self.lowest, 1.0)

    def draw(self) -> None:
        super().draw()
        shape = 2, self.problem.regressions, CANDIDATES
        gammas = gamma_variates(self.posterior(), self._normals(*shape), self._uniforms(*shape))
        low = self.lowest.where(self.highest >= self.lowest, 0.0)[..., None]
        self._scores = low + self._span()[..., None] * gammas[:, :1] / gammas.sum(1, keepdim=True)

    def select(self, contexts: Contexts) -> Choice:
        return self.best(self._scores + self.indifferent(contexts), contexts)

    def predict(self, contexts: Contexts) -> Tensor:
        """An arm that has had no pull is given the mean of all rewards."""
        n, total = self.sums[:, :1], self.sums[:, 1:2]
        overall = total.sum(2, keepdim=True) / n.sum(2, keepdim=True).clamp(min=1e-12)
        return (total / n).where(n > 0, overall) + self.indifferent(contexts)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self._add(arm, reward, self.event_weight)

    def fit_log(self, rows: LoggedRows) -> Iterator[None]:
        """Weights of 1 / propensity make each arm's mean that over all events, wherever it was favoured."""
        pulls = torch.zeros_like(self.sums[:, 0])
        for part in rows.parts():
            self._add(rows.arms[:, part], rows.rewards[:, part], 1 / rows.propensities[:, part])
            pulls += membership(rows.arms[:, part], self.problem.regressions).sum(2)
            yield
        self.sums *= (pulls / self.sums[:, 0].clamp(min=1))[:, None]
        self.round = len(rows)

    def _add(self, arms: Tensor, rewards: Tensor, weights: Tensor | float) -> None:
        terms = torch.stack([weights * rewards**power for power in range(3)], 1)
        self.sums += terms @ membership(arms, self.problem.regressions).mT
        self.lowest.copy_(self.lowest.minimum(rewards.amin(1, keepdim=True)))
        self.highest.copy_(self.highest.maximum(rewards.amax(1, keepdim=True)))

    def warnings(self, problem: Problem) -> list[str]:
        if not problem.per_arm:
            return []
        return ["the arms are told apart only by their features here, so context_free plays uniformly"]
