from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game

PRESETS = {"agent": "uniform", "env": "digits", "model": "mlp", "update": "adam"}


@pytest.fixture(scope="session")
def make_env():
    defaults = {}

    def make(name, **keys):
        if name not in defaults:
            defaults[name] = OmegaConf.to_container(OmegaConf.load(CONF / "env" / f"{name}.yaml"))
        keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
        return build_env({"env": defaults[name] | keys})

    return make


@pytest.fixture(scope="session")
def make_agent():
    def make(name, **update):
        settings = {f"update.{key}": value for key, value in update.items()}
        return build_agent(compose(PRESETS | {"agent": name}, settings))

    return make


@pytest.fixture(scope="session")
def play(make_agent):
    """Each seed's columns. `agent` is an agent or its name."""

    def play(agent, env, seeds=(0,), rounds=None):
        agent = make_agent(agent) if isinstance(agent, str) else agent
        game = new_game(agent, env, Lanes(tuple(seeds), torch.device("cpu")), rounds)
        game.play()
        assert [outcome.error for outcome in game.outcomes()] == [None] * len(seeds)
        return [outcome.columns for outcome in game.outcomes()]

    return play


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes, or columns given by name, and returns the path."""

    def save(content=None, file="data.csv", **columns):
        if columns:
            rows = zip(*(np.asarray(values).astype(str) for values in columns.values()), strict=True)
            content = "\n".join(map(",".join, [columns, *rows])) + "\n"
        path = tmp_path / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def table(make_env, save):
    """Saves a table and loads it as `env=table`."""

    def table(content, file="data.csv", **keys):
        env = make_env("table", path=save(content, file), **{"label": "plan", "scaling": "none"} | keys)
        env.problem(None)
        return env

    return table
