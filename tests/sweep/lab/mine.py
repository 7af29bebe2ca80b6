"""A user's agents. Files in the current directory let a test hold them at a round, or break them."""

import os
import time
from pathlib import Path

from helper import STEP

from bandit_sweep import Agent
from bandit_sweep.agents.neural_ucb import NeuralUCB


class Forgetful(Agent):
    """Its choices depend on all that it has seen, so a lost or repeated round shows."""

    def __init__(self, rng, offset, trouble):
        self.rng, self.trouble = rng, trouble
        self.total, self.round = offset, 0
        self.unlucky = rng.random() < 0.5

    def select(self, context):
        return context.arms[(int(self.total) + self.rng.integers(2)) % len(context.arms)]

    def update(self, context, arm, reward):
        self.total += STEP + reward
        self.round += 1
        if self.round == 1:
            note_start()
        dawdle(self.round)
        if self.trouble == "crash":
            os._exit(9)
        if self.round == 5 and self.trouble and self.unlucky and not Path("mended").exists():
            raise RuntimeError("out of luck")


class Counter(Forgetful):
    def state_dict(self):
        return {"total": self.total, "round": self.round}

    def load_state_dict(self, state):
        self.total, self.round = state["total"], state["round"]


class Dawdler(NeuralUCB):
    """A real neural agent, which a test can keep in play for as long as it likes."""

    def learn(self, x, arm, reward):
        super().learn(x, arm, reward)
        if not self.lanes.kernels:  # These are the made-up rounds in which it is tried for mixing lanes.
            return
        if self.round == 1:
            note_start()
        dawdle(self.round)


def note_start():
    with Path("starts").open("a") as starts:
        starts.write(f"{os.getpid()}\n")


def dawdle(round):
    if round >= 10 and Path("slow").exists():
        time.sleep(0.1)
