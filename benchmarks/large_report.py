"""What a report costs: of thousands of runs of 10,000 rounds, and of a small sweep.

Each is made by a fresh process, so imports count. The results are made up; only their number and size matter.
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks._made_up import MadeUpSweep

ROUNDS = 10_000
AGENTS = [
    "linucb",
    "neural_linear",
    "neural_linear_lm",
    "neural_linucb",
    "neural_ucb",
    "neural_ts",
    "npr",
    "rofu",
    "greedy",
    "dropout",
]
QUIET = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]


def make_up(path, agents, envs, seeds, grid):
    generator = np.random.default_rng(0)
    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    with MadeUpSweep(path) as sweep:
        for agent, env, settings in itertools.product(AGENTS[:agents], range(envs), combinations):
            chances = generator.uniform(1, 3) / np.sqrt(np.arange(ROUNDS) + 10)
            mistakes = (generator.random((seeds, ROUNDS)) < chances).astype(float)
            runs = [
                {"arm": generator.integers(7, size=ROUNDS), "reward": 1 - m, "regret": m} for m in mistakes
            ]
            sweep.add(agent, runs, f"env{env}", settings, grid, ROUNDS, seconds=generator.uniform(0.1, 9))


def measure(name, **shape):
    with tempfile.TemporaryDirectory() as scratch:
        make_up(Path(scratch), **shape)
        child = os.posix_spawn(
            sys.executable,
            [sys.executable, "-m", "bandit_sweep", "report", scratch],
            os.environ | {"OMP_NUM_THREADS": "1"},
            file_actions=QUIET,
        )
        _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit(f"the report of {name} failed")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{name:<62}{usage.ru_utime + usage.ru_stime:6.1f} s CPU {gigabytes:5.2f} GB")


if __name__ == "__main__":
    tuning = {"agent.alpha": [0.1, 1.0], "update.lr": [0.001, 0.01]}
    measure("32 runs: 1 agent, 32 seeds", agents=1, envs=1, seeds=32, grid={})
    measure("1,000 runs: 10 agents, 5 environments, 20 seeds", agents=10, envs=5, seeds=20, grid={})
    measure("2,000 runs: 4 agents, 100 environments, 5 seeds", agents=4, envs=100, seeds=5, grid={})
    measure("10,000 runs: 10 agents, 100 environments, 10 seeds", agents=10, envs=100, seeds=10, grid={})
    measure(
        "1,000 runs: 5 agents, 5 environments, 4 trials, 10 seeds", agents=5, envs=5, seeds=10, grid=tuning
    )
