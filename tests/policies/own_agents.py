"""Users' classes. The policies in version_1/ name them, so they keep this module and their names."""

import threading

import numpy as np
from torch import nn

import bandit_sweep


class Counter(bandit_sweep.Agent):
    """Takes the arm that has paid most often, and has no `state_dict`."""

    def __init__(self, problem, rng, wander=False):
        self.wins, self.rng, self.wander = np.zeros(problem.arms), rng, wander

    def select(self, context):
        return self.rng.choice(context.arms) if self.wander else self.wins.argmax()

    def update(self, context, arm, reward):
        self.wins[arm] += reward


class Borrower(bandit_sweep.Agent):
    def __init__(self, network):
        self.network = network

    def select(self, context):
        return self.network.predict(context).argmax()

    def update(self, context, arm, reward):
        self.network.update(context, arm, reward)


class Locked(Counter):
    def update(self, context, arm, reward):
        super().update(context, arm, reward)
        self.lock = threading.Lock()


class Resumable(Locked):
    def state_dict(self):
        return {"wins": self.wins}

    def load_state_dict(self, state):
        self.wins = state["wins"]


def linear(in_features, out_features):
    return nn.Linear(in_features, out_features)
