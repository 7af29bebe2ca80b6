"""Parsing and replay on generated files of the real sizes: Yahoo R6A, Open Bandit and Web10K.

Each file is made at a quarter of its size and in full, in a temporary folder (6 GB at most), and is read by
a fresh process. `python -m benchmarks.large_files 0.05` scales every size down.
"""

import gzip
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

SEEDS = 5
ROUNDS = 10_000  # of the timed replay, or half of what the log gives
POOL_EVENTS = 50_000  # after which one of Yahoo's articles is replaced


def memberships(rng):
    weights = " ".join(f"{index}:{value:.6f}" for index, value in enumerate(rng.dirichlet(np.ones(5)), 2))
    return f"{weights} 1:1.000000"


def write_yahoo(folder, events):
    rng = np.random.default_rng(0)
    users = [memberships(rng) for _ in range(20_000)]
    articles = [f"|{109_400 + index} {memberships(rng)}" for index in range(events // POOL_EVENTS + 22)]
    path = folder / "yahoo/ydata-fp-td-clicks-v1_0.20090501.gz"
    path.parent.mkdir(parents=True)
    with gzip.open(path, "wt", compresslevel=1) as file:
        for turn, start in enumerate(range(0, events, POOL_EVENTS)):
            pool, count = articles[turn : turn + 19 + turn % 4], min(POOL_EVENTS, events - start)
            tail = " ".join(pool)
            drawn = rng.integers([len(pool), 25, len(users)], size=(count, 3)).tolist()
            file.writelines(
                f"{1241160900 + start // 55} {pool[shown][1:7]} {int(not click)} |user {users[user]} {tail}\n"
                for shown, click, user in drawn
            )


def write_open_bandit(folder, events):
    rng = np.random.default_rng(0)
    hashes = [rng.bytes(16).hex() for _ in range(21)]
    folder = folder / "open_bandit/random/all"
    folder.mkdir(parents=True)
    with (folder / "item_context.csv").open("w") as file:
        print(",item_id", *(f"item_feature_{index}" for index in range(4)), sep=",", file=file)
        for item in range(80):
            print(item, item, rng.normal(), *(hashes[item % n] for n in (12, 21, 7)), sep=",", file=file)
    names = [f"user_feature_{index}" for index in range(4)] + [f"user-item_affinity_{i}" for i in range(80)]
    with (folder / "all.csv").open("w") as file:
        print(",timestamp,item_id,position,click,propensity_score", *names, sep=",", file=file)
        for row, (item, click, *user) in enumerate(rng.integers([80, 290, 4, 6, 8, 8], size=(events, 6))):
            known = ",".join(hashes[level] for level in user)
            when = "2019-11-24 00:00:34.762830+00:00"
            file.write(f"{row},{when},{item},{row % 3 + 1},{int(not click)},0.0125,{known}{',0.0' * 80}\n")


def write_web10k(folder, rows):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(2_000, 136)).round(6) * (rng.random((2_000, 136)) < 0.6)
    bodies = [" ".join(f"{index}:{value:.9g}" for index, value in enumerate(row, 1)) for row in values]
    queries = np.sort(rng.choice(count := rows // 120, rows, p=rng.dirichlet(np.full(count, 3.0))))
    path = folder / "mslr_web10k/Fold1/train.txt"
    path.parent.mkdir(parents=True)
    with path.open("w", newline="\r\n") as file:
        for query, body in zip(queries, rng.integers(len(bodies), size=rows), strict=True):
            file.write(f"{body % 5} qid:{query} {bodies[body]} \n")


def measure(name):
    """CPU seconds to parse; events (or rounds) a second of LinUCB over all seeds; peak gigabytes."""
    import torch

    from bandit_sweep.api.run import compose
    from bandit_sweep.config.build import build_agent, build_env
    from bandit_sweep.core.lanes import Lanes
    from bandit_sweep.engine import new_game

    config = compose({"agent": "linucb", "env": name, "model": "mlp", "update": "adam"}, {})
    env, lanes = build_env(config), Lanes(tuple(range(SEEDS)), torch.device("cpu"))
    start = time.process_time()
    horizon = env.problem(None).rounds
    parsing = time.process_time() - start
    new_game(build_agent(config), env, lanes, 2).play()  # loads the kernels
    game = new_game(build_agent(config), env, lanes, 1_000 if name == "web10k" else min(ROUNDS, horizon // 2))
    start = time.process_time()
    game.play()
    seconds = time.process_time() - start
    played = sum(run["event"][-1] + 1 if "event" in run else len(run["arm"]) for run, _ in game.outcomes())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return parsing, played / seconds, peak


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(scale):
    os.environ["OMP_NUM_THREADS"] = "1"
    print(f"{'':<12}{'rows':>10}{'parse, CPU':>12}{'us a row':>10}{'peak':>9}   LinUCB, {SEEDS} seeds")
    for name, write, full in [
        ("yahoo", write_yahoo, 4_700_000),
        ("open_bandit", write_open_bandit, 1_374_327),
        ("web10k", write_web10k, 1_200_000),
    ]:
        for rows in (round(full * scale / 4), round(full * scale)):
            with tempfile.TemporaryDirectory() as folder:
                os.environ.update(BANDIT_SWEEP_DATA=folder, BANDIT_SWEEP_CACHE=f"{folder}/cache")
                in_fresh_process(write, Path(folder), rows)
                parsing, rate, peak = in_fresh_process(measure, name)
            unit = "rounds/s" if name == "web10k" else "events/s"
            print(
                f"{name:<12}{rows:>10,}{parsing:>10.1f} s{parsing / rows * 1e6:>10.1f}{peak:>6.2f} GB"
                f"{rate:>10,.0f} {unit}",
                flush=True,
            )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
