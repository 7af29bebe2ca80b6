"""CPU time of the engine's loop and of whole commands, on one thread."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.periodic import periodically
from bandit_sweep.engine import Game, new_game
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, LiveEnvironment

CHECKOUT = Path(__file__).parents[1]

# The network and steps of every comparison with a loop or a peer, whatever the agent's defaults are.
COMMON = {
    "model.width": 16,
    "model.hidden_layers": 2,
    "update.every": 1,
    "update.steps": 4,
    "update.batch_size": 64,
    "update.loss": "squared",
}

torch.set_num_threads(1)


class Cost(NamedTuple):
    microseconds: float  # a round of one run
    regret: float  # mean total

    def __str__(self) -> str:
        return f"{self.microseconds:9.1f} us a round, regret {self.regret:6.0f}"


class Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    gigabytes: float  # of all its processes together


def names(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def config_of(agent: Any, env: str, settings: dict[str, Any], model: Any = "mlp") -> Any:
    return compose({"agent": agent, "env": env, "model": model, "update": "adam"}, settings)


def game_on(device: str, config: Any, lanes: int, rounds: int, dtype: torch.dtype = torch.float32) -> Game:
    place = Lanes(tuple(range(lanes)), torch.device(device), dtype)
    return new_game(build_agent(config), build_env(config), place, rounds)


def loop_cost(config: Any, lanes: int, rounds: int) -> Cost:
    """Without start-up: a short game first loads the data and the kernels."""
    game_on("cpu", config, 1, 20).play()  # long enough for the trees' first fit
    game = game_on("cpu", config, lanes, rounds)
    started = time.process_time()
    game.play()
    seconds = time.process_time() - started
    regrets = [np.nan if outcome.error else outcome.columns["regret"].sum() for outcome in game.outcomes()]
    return Cost(1e6 * seconds / lanes / rounds, float(np.mean(regrets)))


def classification_rounds(
    env: str, seed: int, rounds: int, settings: dict[str, Any] | None = None
) -> Iterator[tuple[torch.Tensor, list[float]]]:
    """The context and each arm's reward in the rounds that our agents meet under this seed."""
    environment = build_env(config_of("uniform", env, settings or {}))
    assert isinstance(environment, LiveEnvironment)
    block_at = environment.open(Lanes((seed,), torch.device("cpu")), rounds)
    for index in range(-(-rounds // BLOCK_ROUNDS)):
        block = block_at(index)
        for step, rewards in enumerate(block.rewards[0].tolist()):
            yield block.contexts(step).x[0, 0], rewards


def command(*arguments: str, checkout: Path = CHECKOUT) -> Usage:
    """Run `python -m bandit_sweep`. Its children's CPU time counts once it has waited for them."""
    # As for a user, bytecode is kept from one command to the next.
    variables = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    started, sums = time.perf_counter(), [0]
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, "-m", "bandit_sweep", *arguments]
        process = psutil.Popen(line, stdout=output, stderr=output, cwd=checkout, env=variables)
        with periodically(0.5, lambda: sums.append(_memory_of_family(process))):
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read())
    gigabytes = max(usage.ru_maxrss / 1e6, max(sums) / 1e9)
    return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, gigabytes)


def _memory_of_family(process: psutil.Process) -> int:
    try:
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
    except psutil.Error:  # one has just ended
        return 0
