"""Toolkit agents that use their settings, and the global generators, as researchers do."""

import math
import os
import random
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

import bandit_sweep
from bandit_sweep.toolkit import LinearAgent, NeuralAgent, like, settings

AT_IMPORT = np.random.normal() + random.random() + torch.randn(()).item()


def stop_once(now):
    """Interrupts the command, if the test has asked for that."""
    if now and Path("stop").exists():
        Path("stop").unlink()
        os.kill(os.getpid(), signal.SIGTERM)


def slope(a, f, b):
    with torch.inference_mode(False), torch.enable_grad():
        leaf = b.clone().requires_grad_()
        return f + torch.autograd.grad((a * leaf.square()).sum(), leaf)[0]


def caught(a, f, b):
    with suppress(Exception):
        return f + float(a) * b
    return f


# Each makes scores of a setting, the predictions and the deviations. There are three lanes and three arms.
SHARED = {
    "plain": lambda a, f, b: f + a * b,
    "numbers": lambda a, f, b: f + b / (1 + 1 / a**0.5) * np.sqrt(a) * (a > 1),
    "in_place": lambda a, f, b: f.add_(b.mul_(a)),
    "clamp": lambda a, f, b: f + (9 * b).clamp(max=a),
    "where": lambda a, f, b: torch.where(b > a / 9, a, f),
    "agreed": lambda a, f, b: f + a * b if a > 0 and isinstance(a, float) else f,
    "like": lambda a, f, b: f + (like(b.flatten(), a) * b.flatten()).view_as(b),
    "autograd": slope,
}
APART = {
    "eye": lambda a, f, b: f + b @ (a * torch.eye(3, dtype=b.dtype)),
    "arms": lambda a, f, b: f + b * (a * torch.arange(3)),
    "stacked": lambda a, f, b: f + (a * torch.cat([b, f]))[: len(b)],
    "root": lambda a, f, b: f + math.sqrt(a) * b,
    "branch": lambda a, f, b: f + b if a > 1 else f - b,
    "count": lambda a, f, b: f + b * len(range(int(a))),
    "tensor": lambda a, f, b: f + torch.tensor(a) * b,
    "full": lambda a, f, b: f + torch.full((3,), a) * b,
    "keyword": lambda a, f, b: f.add_(b, alpha=a),
    "caught": caught,
}


@settings
class Habits(LinearAgent):
    alpha: float
    habit: str
    after: int  # rounds

    def __post_init__(self):
        self.double = 2 * self.alpha
        if self.habit == "built":
            self.weights = torch.full((1, 1, 3), self.alpha)

    rebuilt = ("weights",)

    def start(self, problem, lanes):
        super().start(problem, lanes)
        self.fading_alpha = self.double

    def select(self, contexts):
        stop_once(self.round == 25)
        f, b = self.ridge.mean_and_deviation(contexts)
        if self.habit == "built":
            return self.best(f + self.weights * b, contexts)
        rule = (SHARED | APART)[self.habit if self.round >= self.after else "plain"]
        return self.best(rule(self.fading_alpha, f, b), contexts)

    def learn(self, x, arm, reward):
        super().learn(x, arm, reward)
        self.fading_alpha *= 0.99


@settings
class Fitting(NeuralAgent):
    """It uses its settings only when it is fitted to a log."""

    alpha: float

    def fit_log(self, rows):
        self.params[:, -3:] += self.alpha * torch.arange(3)[:, None].expand(3, 3).sum(1) * self.training.lr
        yield


def noise(size):
    return torch.randn(size).numpy() + np.random.normal(size=size) + random.gauss(0, 1) * np.arange(size)


@settings
class Careless(LinearAgent):
    rebuilt = ("offsets",)

    def start(self, problem, lanes):
        super().start(problem, lanes)
        self.offsets = torch.randn(problem.arms) * AT_IMPORT

    def predict(self, contexts):
        return None

    def select(self, contexts):
        stop_once(self.round == 25)
        f = self.ridge.predict(self.ridge.mean, contexts)
        return self.best(f + self.offsets + torch.tensor(noise(f.shape[2])), contexts)


class Dropping(bandit_sweep.Agent):
    def __init__(self, problem):
        self.net = torch.nn.Sequential(torch.nn.Linear(problem.features, problem.arms), torch.nn.Dropout())
        self.rounds, self.drift = 0, np.zeros(problem.arms)

    def select(self, context):
        stop_once(self.rounds == 25)
        scores = self.net(torch.tensor(context.x)).detach().numpy() + self.drift
        return (scores + AT_IMPORT * noise(len(scores))).argmax()

    def update(self, context, arm, reward):
        self.rounds, self.drift = self.rounds + 1, noise(len(self.drift))

    def state_dict(self):
        return self.net.state_dict(), self.rounds, self.drift

    def load_state_dict(self, state):
        weights, self.rounds, self.drift = state
        self.net.load_state_dict(weights)


class Weather(bandit_sweep.Environment):
    def __init__(self):
        self.weights = noise(6).reshape(3, 2)

    def round(self, t, rng):
        means = self.weights @ (x := noise(2))
        return x, means, means + noise(3)
