"""Whole commands beside the first release, which is taken from git. Name cases to run only those."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import bandit_sweep
from benchmarks._measuring import CHECKOUT, Usage, command, verdict

RELEASE = "bc874ec"


class Case(NamedTuple):
    arguments: str
    target: float  # times the release's speed
    repeats: int = 1  # the two take turns, and the quickest of each counts


# Where a default has changed, both versions are given one value, so that they do the same work.
SAME = "update.initial_pulls=3"
CASES = {
    "grid": Case("agent=neural_ucb env=shuttle tune=true", 3, 2),
    "widths": Case("agent=npr env=covertype model.width=16,32,64 agent.sigma=0.1", 1.6, 2),
    "small": Case("agent=linucb,neural_ucb rounds=200 seed=0,1,2 agent.alpha=0.1", 1.3, 3),
    "neural_linear": Case("agent=neural_linear,neural_linear_lm env=shuttle seed=range(10)", 2),
    "study": Case(
        "+experiment=defaults seed=range(100,110) hydra/launcher=local model.width=16"
        " agent.alpha=0.1 agent.sigma=0.1",
        1.8,
    ),
}
MOST_GIGABYTES = 4


class Result(NamedTuple):
    usage: Usage
    regret: float  # mean total
    rounds: dict[str, bytes]  # each run's rounds.parquet


def sweep(checkout: Path, arguments: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        options = (SAME, "wandb.mode=disabled", "device=cpu", f"hydra.sweep.dir={folder}", "-m")
        usage = command(*arguments.split(), *options, checkout=checkout)
        rounds = {path.parent.name: path.read_bytes() for path in Path(folder).glob("runs/*/rounds.parquet")}
        return Result(usage, bandit_sweep.load(folder).summary["regret"].mean(), rounds)


def compare(name: str, release: Path) -> None:
    case, sides = CASES[name], {"release": release, "now": CHECKOUT}
    for checkout in sides.values():  # compiles the kernels and parses the data
        sweep(checkout, case.arguments.replace("rounds=200", "") + " rounds=40")
    turns = [[sweep(checkout, case.arguments) for checkout in sides.values()] for _ in range(case.repeats)]
    then, now = (min(side, key=lambda result: result.usage.cpu_seconds) for side in zip(*turns, strict=True))
    print(f"{name}: {case.arguments}")
    for side, (usage, regret, _) in zip(sides, (then, now), strict=True):
        times = f"{usage.cpu_seconds:7.1f} s of CPU, {usage.wall_seconds:7.1f} s of wall time"
        print(f"  {side:8}{times}, {usage.gigabytes:.2f} GB, mean regret {regret:.1f}")
    same = sum(now.rounds.get(run) == bits for run, bits in then.rounds.items())
    print(f"  {same} of {len(then.rounds)} runs have the release's name and bits")
    print(f"  speed {verdict(then.usage.cpu_seconds / now.usage.cpu_seconds, case.target)}")
    print(f"  memory {verdict(now.usage.gigabytes, MOST_GIGABYTES, ' GB', at_least=False)}", flush=True)


def main() -> None:
    print(f"Beside {RELEASE}, on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as release:
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", CHECKOUT, release], check=True)
        subprocess.run(["git", "-C", release, "checkout", "--quiet", RELEASE], check=True)
        for name in sys.argv[1:] or CASES:
            compare(name, Path(release))


if __name__ == "__main__":
    main()
