"""Offline evaluation through the real command: how good a shipped policy is, and what a large log costs.

`python -m benchmarks.large_log [quality] [size] [open_bandit]` picks among the three parts.
"""

import dataclasses
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import bandit_sweep
from benchmarks._made_up_logs import World
from benchmarks._measuring import command
from benchmarks._troubled_logs import Draw, timestamps
from benchmarks.large_files import write_open_bandit

AGENTS = "agent=linucb,neural_ucb"
EVENTS = 1_400_000


def judged(home, *keys):
    """One job, and so one core. Parsing and the report are included."""
    fixed = ("env.evaluation=offline", "wandb.mode=disabled")
    return command(AGENTS, *keys, *fixed, f"hydra.sweep.dir={home / 'out'}", "-m")


def write_log(world, events, path):
    """With timestamps out of order and users who come back, so that every check has work to do."""
    draw = Draw(0)
    when, user = draw.rng.permutation(timestamps(draw, events)), draw.rng.integers(events // 4, size=events)
    world.log(events).assign(when=when, user=user).to_csv(path, index=False)


def keys_of(world, events, home):
    with ProcessPoolExecutor(1) as apart:  # a command's peak memory starts at that of its parent
        apart.submit(write_log, world, events, home / "log.csv").result()
    settings = world.settings(home / "log.csv")
    return ["env=logged", *(f"{key}={value}" for key, value in settings.items() if value is not None)]


def quality(home):
    for seed in range(5):
        (folder := home / str(seed)).mkdir()
        world = dataclasses.replace(World(least=0.005), seed=seed)
        judged(folder, *keys_of(world, 40_000, folder), "report=false")
        results = bandit_sweep.load(folder / "out")
        for run in results.summary.itertuples():
            policy = results.policy(run.run)
            value, logged, best = world.truth(lambda rows: policy.select(rows)["arm"].astype(int))  # noqa: B023
            print(
                f"40,000 events, world {seed}, {run.agent}: estimate {run.value:.3f}, truth {value:.3f}, "
                f"best {best:.3f}, logging policy {logged:.3f}"
            )


def size(home):
    _tell("80 arms, 10 features", home, keys_of(World(arms=80, features=10, rate=0.03), EVENTS, home))


def open_bandit(home):
    write_open_bandit(home, EVENTS)
    os.environ["BANDIT_SWEEP_DATA"] = str(home)
    _tell("Open Bandit's layout", home, ["env=open_bandit"])


def _tell(name, home, keys):
    usage = judged(home, *keys)
    seconds = bandit_sweep.load(home / "out").summary.set_index("agent")["seconds"].round().to_dict()
    print(
        f"{EVENTS:,} events, {name}: {usage.cpu_seconds:.0f} CPU seconds, {usage.wall_seconds:.0f} in all, "
        f"{usage.gigabytes:.1f} GB; of the seconds in all, {seconds}"
    )


if __name__ == "__main__":
    for part in (quality, size, open_bandit):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["BANDIT_SWEEP_CACHE"] = str(Path(scratch, "cache"))
                part(Path(scratch))
