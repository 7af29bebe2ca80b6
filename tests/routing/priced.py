"""Small tables and environments with costs."""

import numpy as np
import pandas as pd
import torch

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.core.conditions import USUAL
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game

KEYS = {"rewards": ["reward*"], "costs": ["cost*"]}
ON_THE_COMMAND_LINE = ["env=table", "env.rewards=[reward*]", "env.costs=[cost*]", "wandb.mode=disabled"]


def prompts(rows=400, seed=0):
    """The small model answers only easy prompts, and dearer models are better. Long prompts cost more."""
    rng = np.random.default_rng(seed)
    hard, length = rng.integers(2, size=rows), rng.uniform(0.5, 1.5, rows)
    rewards = (rng.random((rows, 3)) < np.where(hard[:, None], [0.1, 0.5, 0.9], [0.85, 0.9, 0.95])) * 1.0
    return table_of(rewards, length[:, None] * [1, 4, 20], hard=hard, length=length)


def table_of(rewards, costs, **features):
    parts = {"reward": rewards, "cost": costs}
    columns = {
        f"{name}_{'abcdefg'[at]}": one for name, part in parts.items() for at, one in enumerate(part.T)
    }
    return pd.DataFrame(features | columns)


def run(agent, frame, seed=range(2), rounds=None, settings=None, **keys):
    keys = {f"env.{key}": value for key, value in (KEYS | {"path": frame} | keys).items()}
    return bandit_sweep.run(agent, "table", seed=seed, rounds=rounds, settings=keys | (settings or {}))


def game_of(agent, path, spendings, seeds=None, rounds=None, conditions=USUAL, device="cpu", **lanes):
    keys = {f"env.{key}": value for key, value in (KEYS | {"path": path}).items()}
    config = compose({"agent": agent, "env": "table", "model": "mlp", "update": "adam"}, keys)
    place = Lanes(tuple(seeds or [0] * len(spendings)), torch.device(device), **lanes)
    return new_game(build_agent(config), build_env(config), place, rounds, conditions, spendings)


class Dearest(bandit_sweep.Agent):
    """It takes the last arm on offer, and records the reward that it is shown."""

    def select(self, context):
        return context.arms[-1]

    def update(self, context, arm, reward):
        self.record(shown=reward, cost=-1)


class Models(bandit_sweep.Environment):
    """The large model is added in round 100, and the small one withdrawn in round 200."""

    horizon = 300
    arm_names = ("small", "medium", "large")

    def round(self, t, rng):
        x = rng.uniform(0.5, 1.5)
        means, offered = np.array([0.3, 0.6, 0.9]), [t < 200, True, t >= 100]
        more = {"costs": x * np.array([1, 2, 10]), "offered": offered, "latency": [10, 20, 30]}
        return [x, 1], np.where(offered, means, np.nan), rng.random(3) < means, more
