"""How fast a policy loads, chooses and learns, and how large its file is, on a made-up table and log.

Both have 10,000 rows, with 15 numeric columns (5 with heavy tails), 5 of 8 categories each, and 5 arms. The
log's arms have 3 features each. The last table shows whether loading grows with the rounds.
`python -m benchmarks.policies tree_ts vw` measures other agents, and `all` every one.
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
from benchmarks.nightly_updates import AGENTS as EVERY_AGENT

AGENTS = ["linucb", "neural_ucb", "auto"]
ARMS, TRAINING_ROWS, BULK_ROWS, SINGLE_ROWS = 5, 10_000, 20_000, 300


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


def seconds(call, *arguments):
    started = time.process_time()
    call(*arguments)
    return time.process_time() - started


def reloaded(agent, env, settings):
    """The policy, its file's bytes, and the seconds that it takes to load."""
    played = bandit_sweep.run(agent, env, settings=settings, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.npz")
        played.policy(played.summary["run"][0]).save(path, keep_rows=agent.startswith("kernel"))
        loading = min(seconds(bandit_sweep.load_policy, path) for _ in range(5))
        return bandit_sweep.load_policy(path), path.stat().st_size, loading


def main(agents):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows, of_data = raw_rows(BULK_ROWS, rng), problems(rng)
    print(
        "CPU time on one core.\n\n| Data | Agent | One row (median) | Rows a second | 1,000 updates | File |"
    )
    print("|---|---|---|---|---|---|")
    for name, (env, settings) in of_data.items():
        for agent in agents:
            policy, size, _ = reloaded(agent, env, settings)
            one = statistics.median(
                seconds(policy.select, rows[at : at + 1], 0.05) for at in range(SINGLE_ROWS)
            )
            rate, events = (
                BULK_ROWS / seconds(policy.select, rows, 0.05),
                (rows[:1000], [0] * 1000, [1] * 1000),
            )
            update = min(seconds(policy.update, *events) for _ in range(2))
            cells = f"{1e3 * one:.2f} ms | {rate:,.0f} | {update:.2f} s | {size / 1e3:,.0f} kB"
            print(f"| {name} | `{agent}` | {cells} |", flush=True)
    print("\n| Agent | Loading, after 10,000 events | After 100,000 |\n|---|---|---|")
    log = of_data["log with items"][1] | {"env.items": None, "env.evaluation": "offline", "env.unit": False}
    logs = [
        log | {"env.path": log["env.path"].sample(count, replace=count > TRAINING_ROWS, random_state=0)}
        for count in (TRAINING_ROWS, 100_000)
    ]
    for agent in agents:
        times = (f"{1e3 * reloaded(agent, 'logged', settings)[2]:.0f} ms" for settings in logs)
        print(f"| `{agent}` | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main(EVERY_AGENT if sys.argv[1:] == ["all"] else sys.argv[1:] or AGENTS)
