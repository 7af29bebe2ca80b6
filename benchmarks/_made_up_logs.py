"""Logs from a world whose mean rewards are known, so that any policy's true value is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax


@dataclass(frozen=True)
class World:
    """Each arm's chance of a click is a logistic function of normal features."""

    seed: int = 0
    arms: int = 4
    features: int = 4
    rate: float = 0.3  # about the mean chance of a click
    signal: float = 1.0  # at 0, nothing can be learnt
    least: float | None = None  # a skilled logger's least propensity; None logs uniformly
    copies: int = 1  # of each row
    visits: int = 1  # by each user, who has fixed features and tastes of their own

    @property
    def names(self):
        return [f"x{index}" for index in range(self.features)]

    def draw(self, rng, people):
        """Their features, and for each arm their mean reward and the logging policy's chance."""
        weights, hunches = np.random.default_rng(self.seed).normal(size=(2, self.features, self.arms))
        x = rng.normal(size=(people, self.features)).round(5)
        tastes = rng.normal(size=(people, self.arms)) * (self.visits > 1)
        means = expit(logit(self.rate) + self.signal * x @ weights / self.features**0.5 + tastes)
        if self.least is None:
            return x, means, np.full(means.shape, 1 / self.arms)
        skilled = softmax(4 * x @ (weights + hunches) / self.features**0.5, axis=1)
        return x, means, self.least + (1 - self.arms * self.least) * skilled

    def log(self, events, seed=0):
        rng = np.random.default_rng([self.seed, seed, 1])
        people = events // self.copies // self.visits
        user = rng.permutation(np.arange(people).repeat(self.visits))
        x, means, chances = (values[user] for values in self.draw(rng, people))
        arm = (rng.random((len(user), 1)) > chances.cumsum(1)[:, :-1]).sum(1)
        shown = np.arange(len(user)), arm
        log = pd.DataFrame(x, columns=self.names).assign(
            user=user, arm=arm, click=1 * (rng.random(len(user)) < means[shown]), chance=chances[shown]
        )
        return log.iloc[rng.permutation(np.arange(len(log)).repeat(self.copies))].reset_index(drop=True)

    def settings(self, path):
        keys = {"path": str(path), "arm": "arm", "reward": "click", "propensity": "chance"}
        keys |= {"features": self.names, "unit": "user" if self.visits > 1 else None}
        return {f"env.{key}": value for key, value in keys.items()}

    def truth(self, choose, people=20_000):
        """On new users, the value of the policy `choose(frame) -> arms`, of the logger, and of the best."""
        x, means, chances = self.draw(np.random.default_rng([self.seed, 2]), people)
        chosen = means[np.arange(people), choose(pd.DataFrame(x, columns=self.names))]
        return chosen.mean(), (means * chances).sum(1).mean(), means.max(1).mean()
