"""How fast a reloaded policy chooses, and how large its file is, on a made-up table and a made-up log.

Both have 10,000 rows, with 15 numeric columns (5 with heavy tails), 5 of 8 categories each, and 5 arms. The
log's arms have 3 features each. `python -m benchmarks.policies tree_ts vw` measures other agents.
"""

import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import bandit_sweep

AGENTS = ["linucb", "neural_ucb", "bootstrap"]
ARMS, TRAINING_ROWS, BULK_ROWS, SINGLE_ROWS = 5, 10_000, 200_000, 300


def raw_rows(count, rng):
    columns = {f"n{at}": rng.normal(size=count) for at in range(10)}
    columns |= {f"h{at}": rng.lognormal(0, 2, count) for at in range(5)}
    return pd.DataFrame(columns | {f"c{at}": rng.choice(list("abcdefgh"), count) for at in range(5)})


def problems(rng):
    rows = raw_rows(TRAINING_ROWS, rng)
    best, shown = rows.iloc[:, :ARMS].to_numpy().argmax(1), rng.integers(ARMS, size=TRAINING_ROWS)
    table = {"env.path": rows.assign(best=best), "env.label": "best"}
    items = pd.DataFrame(rng.normal(size=(ARMS, 3)), columns=list("uvw")).rename_axis("arm")
    log = {"env.path": rows.assign(arm=shown, click=shown == best), "env.features": list(rows)}
    log |= {"env.items": items, "env.arm": "arm", "env.reward": "click", "env.logging": "uniform"}
    log["env.evaluation"] = "replay"
    return {
        "table": ("table", table),
        "table, c0 hashed": ("table", table | {"env.hashed": ["c0"]}),
        "log with items": ("logged", log),
    }


def seconds(policy, rows):
    started = time.process_time()
    policy.select(rows, epsilon=0.05)
    return time.process_time() - started


def main(agents):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows = raw_rows(BULK_ROWS, rng)
    print("CPU time on one core.")
    print("| Data | Agent | One row (median) | Rows a second | File |\n|---|---|---|---|---|")
    for name, (env, settings) in problems(rng).items():
        for agent in agents:
            played = bandit_sweep.run(agent, env, settings=settings, device="cpu")
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "policy.npz")
                played.policy(played.summary["run"][0]).save(path)
                policy, size = bandit_sweep.load_policy(path), path.stat().st_size
            one = statistics.median(seconds(policy, rows[at : at + 1]) for at in range(SINGLE_ROWS))
            rate = BULK_ROWS / seconds(policy, rows)
            print(
                f"| {name} | `{agent}` | {1e3 * one:.2f} ms | {rate:,.0f} | {size / 1e3:,.0f} kB |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or AGENTS)
