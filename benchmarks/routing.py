"""Routing under a budget: `auto` beside the blind mix and the published result, the pacer beside the linear
program, and what a budget and the whole experiment cost in time.

The published scores are those of ParetoBandit (Taberner-Miller, arXiv 2604.00136) on the second of its files.
"""

import os
import tempfile

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

import bandit_sweep
from bandit_sweep.config.build import build_env
from bandit_sweep.core.hulls import upper_hull
from benchmarks._measuring import command, config_of

PUBLISHED = {0.000083: 0.813, 0.000235: 0.859, 0.000664: 0.898, 0.00188: 0.917, 0.00531: 0.924, 0.015: 0.929}
FIRST_SCORED_ROW = {"llmrouter": 0, "paretobandit": 1785}


def experiment(folder: str) -> None:
    """Its seeds, 0 to 9, chose nothing. The cache is empty, so both tables are embedded."""
    keys = "wandb.mode=disabled", "hydra/launcher=local", f"hydra.sweep.dir={folder}/out"
    usage = command("+experiment=routing", *keys, "-m")
    print(f"+experiment=routing takes {usage.cpu_seconds / 60:.1f} CPU minutes")
    results = bandit_sweep.load(f"{folder}/out")
    runs = results.summary
    print(
        "The most of its budget that a run spent:", (runs["cost"] / runs["rounds"] / runs["env.budget"]).max()
    )
    for (name, budget), same in runs.query("agent == 'auto'").groupby(["env.name", "env.budget"]):
        table, first = (
            build_env(config_of("auto", "routing", {"env.name": name})).rows,
            FIRST_SCORED_ROW[name],
        )
        hull = upper_hull(np.column_stack([table.costs[first:].mean(0), table.outcomes[first:].mean(0)]))
        scored = [
            results.rounds_of(run).query(f"row >= {first}")[["reward", "cost"]].mean() for run in same["run"]
        ]
        scores, costs = pd.DataFrame(scored).T.to_numpy()
        published = f", published {PUBLISHED[budget]}" if first else ""
        print(
            f"{name} at {budget:g}: auto {scores.mean():.4f} +- {2.26 * scores.std(ddof=1) / 10**0.5:.4f} "
            f"for {costs.mean():.3g}, the blind mix {np.interp(budget, *np.array(hull).T):.4f}{published}"
        )
    print(pd.read_csv(f"{folder}/out/report/aiq.csv").round(3).to_string())


def linear_table(rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Four arms whose mean rewards and costs are linear in five features; and those means and costs."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 5))
    means = [0.4, 0.5, 0.6, 0.7] + x @ rng.normal(0, 0.1, (5, 4))
    costs = [1.0, 2, 4, 8] * (1 + x @ rng.uniform(-0.15, 0.15, (5, 4)))
    parts = {"x": x, "reward": means + rng.normal(0, 0.1, means.shape), "cost": costs}
    columns = {f"{name}{at}": column for name, part in parts.items() for at, column in enumerate(part.T)}
    return pd.DataFrame(columns), means, costs


def optimum(means: np.ndarray, costs: np.ndarray, budget: float) -> float:
    """The linear program's mean reward, by its dual."""

    def dual(price: float) -> float:
        return (means - price * costs).max(1).mean() + price * budget

    return minimize_scalar(dual, bounds=(0, 10), options={"xatol": 1e-9}).fun


def against_the_linear_program() -> None:
    frame, means, costs = linear_table(10_000)
    keys = {"env.path": frame, "env.rewards": ["reward*"], "env.costs": ["cost*"]}
    for budget in 1.2, 2, 3, 4:
        rounds = bandit_sweep.run(
            "linucb", "table", seed=range(10), settings=keys | {"env.budget": budget}
        ).rounds
        share = means[rounds["row"], rounds["arm"]].mean() / optimum(means, costs, budget)
        print(f"linucb at a budget of {budget}: {share:.4f} of the optimum, for {rounds['cost'].mean():.4f}")


def overhead() -> None:
    """The least of three timings of ten seeds, with and without a budget in turn."""
    for agent in "auto", "neural_ucb", "linucb":
        for name, budget in ("llmrouter", 0.3), ("paretobandit", 0.000664):
            keys = [{"env.name": name, "env.budget": own} for own in (None, budget)] * 3
            runs = (bandit_sweep.run(agent, "routing", seed=range(10), settings=own) for own in keys)
            free, paced = np.reshape([run.summary["seconds"].mean() for run in runs], (3, 2)).min(0)
            print(
                f"{agent}, {name}: {free:.3f} s a run, {paced:.3f} s with a budget ({paced / free - 1:+.0%})"
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BANDIT_SWEEP_CACHE"] = folder
        experiment(folder)
        against_the_linear_program()
        overhead()


if __name__ == "__main__":
    main()
