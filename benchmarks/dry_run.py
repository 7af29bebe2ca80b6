"""How near `dry_run`'s estimate of a sweep's time comes to what the sweep then takes."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._measuring import CHECKOUT, command
from benchmarks.copied_agent import copy_into

QUIET = ("wandb.mode=disabled", "report=false", "-m")
SECONDS = {"s": 1, "min": 60, "h": 3600}
LOG = "env=logged env.path=LOG env.features=[a,b,c] env.arm=arm env.reward=click env.logging=uniform"
SWEEPS = {
    "tuning": "agent=npr env=digits tune=true seed=range(3)",
    "linear": "agent=linucb,lints env=linear rounds=40000 seed=range(10)",
    "trees": "agent=tree_ucb env=quadratic rounds=5000 seed=range(4)",
    "kernels": "agent=kernel_ucb env=digits seed=range(30)",
    "rebuilds": "agent=neural_linear env=quadratic rounds=5000 seed=range(4)",
    "opening": "agent=rofu env=digits update.initial_pulls=40 seed=range(3)",
    "rare fits": "agent=greedy update=riquelme env=quadratic rounds=4000 seed=range(4)",
    "many kinds": "agent=greedy,npr,dropout env=linear,wheel model.width=range(8,40,2) rounds=400 seed=0,1",
    "replay": f"agent=linucb,neural_ucb {LOG} env.evaluation=replay seed=range(5)",
    "offline": f"agent=linucb,greedy,tree_ucb {LOG} seed=0,1",
    "two cores": "agent=greedy,neural_ts,lints env=quadratic rounds=9000 seed=range(8) hydra/launcher=local",
    "own": "--config-dir OWN agent=boltzmann env=digits seed=range(16)",
    "own module": "--config-dir OWN agent=neural_ucb model=gated env=quadratic rounds=5000 seed=range(4)",
    "own toolkit": "--config-dir OWN agent=copied env=quadratic rounds=8000 seed=range(8)",
    "own, growing": "--config-dir OWN agent=neighbours env=linear rounds=15000 seed=0,1",
}
NEIGHBOURS = """
import bandit_sweep, numpy as np

class Neighbours(bandit_sweep.Agent):
    def __init__(self, problem):
        self.rows = np.zeros((problem.rounds, problem.features))
        self.rewards, self.count = np.zeros(problem.rounds), 1

    def select(self, context):
        near = np.exp(np.stack([context.of(arm) for arm in context.arms]) @ self.rows[: self.count].T)
        return context.arms[(near @ self.rewards[: self.count] / near.sum(1)).argmax()]

    def update(self, context, arm, reward):
        self.rows[self.count - 1], self.rewards[self.count - 1] = context.of(arm), reward
        self.count += 1
"""
GATED = """
from torch import nn

class Gated(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(in_features, 32), nn.GLU(), nn.LayerNorm(16))
        self.head = nn.Linear(16, out_features)

    def forward(self, x):
        return self.head(self.body(x))
"""


def write_inputs(folder: Path) -> None:
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(60_000, 3)), rng.integers(3, size=60_000)
    log = pd.DataFrame(x, columns=["a", "b", "c"]).assign(arm=arms, click=(x[range(len(x)), arms] > 0) * 1)
    log.to_csv(folder / "log.csv", index=False)
    copy_into(folder, "npr")
    page = (CHECKOUT / "docs" / "own-agent.md").read_text()
    for name, text in re.findall(r"`(?:conf/)?([\w/.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL)[:2]:
        (folder / name).write_text(text)
    (folder / "neighbours.py").write_text(NEIGHBOURS)
    (folder / "agent" / "neighbours.yaml").write_text("_target_: neighbours.Neighbours")
    (folder / "model").mkdir()
    (folder / "gated.py").write_text(GATED)
    (folder / "model" / "gated.yaml").write_text("_target_: gated.Gated")


def estimated(arguments: list[str]) -> tuple[float, float, float]:
    """The estimates of CPU time and of wall time, and the wall time that the dry run took."""
    line = [sys.executable, "-m", "bandit_sweep", *arguments, "dry_run=true", *QUIET]
    started = time.perf_counter()
    printed = subprocess.run(line, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True).stdout
    times = re.findall(r"([\d.]+) (s|min|h) ", printed.partition("Time:")[2])[:2]
    cpu, wall = (float(number) * SECONDS[unit] for number, unit in times)
    return cpu, wall, time.perf_counter() - started


def main(*names: str) -> None:
    print("| Sweep | CPU: estimate | real | ratio | Wall: estimate | real | ratio | The dry run |")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for place, name in enumerate(names or SWEEPS):
            arguments = SWEEPS[name].replace("LOG", f"{folder}/log.csv").replace("OWN", folder).split()
            arguments.append(f"hydra.sweep.dir={folder}/{place}")
            *estimates, took = estimated(arguments)
            pairs = zip(estimates, command(*arguments, *QUIET)[:2], strict=True)
            cells = " | ".join(f"{guess:.1f} s | {real:.1f} s | {guess / real:.2f}" for guess, real in pairs)
            print(f"| {name} | {cells} | {took:.1f} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
