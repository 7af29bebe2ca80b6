"""Text and vectors as contexts: the score on real prompts, and what wide vectors cost.

The prompts are LLMRouter's `train.json`, in `llmrouter/` under BANDIT_SWEEP_DATA. Its `cluster_id` tells
much about the scores, and a new prompt has none, so the file is played both with it and without.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bandit_sweep
from benchmarks._measuring import command, config_of, loop_cost

SEEDS = range(300, 400)  # none of which chose a default
AGENTS = ("auto", "linucb", "neural_ucb")
NUMBERS, ARMS = 1536, 9


def score(agent: str, seeds: range = SEEDS, **keys: object) -> str:
    path = Path(os.environ["BANDIT_SWEEP_DATA"], "llmrouter", "train.json")
    keys |= {"path": path, "text": ["question"], "rewards": ["scores*"]}
    runs = bandit_sweep.run(
        agent, "table", seed=seeds, settings={f"env.{k}": v for k, v in keys.items()}
    ).summary
    means = runs["reward"] / runs["rounds"]
    return f"{agent} {means.mean():.4f} +- {2 * means.sem():.4f}"


def write_vectors(path: Path, rows: int) -> None:
    """Each row's label is the nearest of a few centres."""
    rng = np.random.default_rng(0)
    labels, centres = rng.integers(ARMS, size=rows), rng.standard_normal((ARMS, NUMBERS), np.float32)
    vectors = centres[labels] / 8 + rng.standard_normal((rows, NUMBERS), np.float32)
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), NUMBERS)
    pq.write_table(pa.table({"vector": lists, "label": labels}), path)


def main() -> None:
    print(score("context_free"), flush=True)
    for keys in {}, {"ignore": ["cluster_id"]}:
        print(keys, *(score(agent, **keys) for agent in AGENTS), flush=True)
    uncut = (score(agent, SEEDS[:10], ignore=["cluster_id"], components=None) for agent in AGENTS)
    print("All 384 numbers:", *uncut, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BANDIT_SWEEP_CACHE"] = folder
        for rows in 5_000, 10_000, 20_000, 40_000:
            write_vectors(path := Path(folder, f"{rows}.parquet"), rows)
            keys = "env.label=label", f"env.path={path}", f"hydra.sweep.dir={folder}/{rows}"
            usage = command("agent=auto", "env=table", *keys, "wandb.mode=disabled", "-m")
            cost = loop_cost(config_of("auto", "table", {"env.path": path, "env.label": "label"}), 1, rows)
            print(
                f"{rows:6} vectors: {cost}; in all {usage.cpu_seconds:.0f} s, {usage.gigabytes:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
