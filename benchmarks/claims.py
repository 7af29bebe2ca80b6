"""The numbers behind docs/papers.md and docs/results.md that a report does not hold.

Intervals are 95% over seeds, and pooled rows are averaged within a seed first.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

import bandit_sweep
from bandit_sweep.api.load import Results
from bandit_sweep.errors import InputError
from bandit_sweep.report.analysis.statistics import mean_of
from bandit_sweep.report.render.table_formats import interval

FEWEST_ROUNDS, FEWEST_SEEDS = 1000, 5  # the windows below, and a bootstrap, need them


def over_seeds(values: pd.Series) -> str:
    return interval(mean_of(values.groupby("seed").mean().to_numpy()))


def show(title: str, values: pd.Series, *by: str) -> None:
    """`values` has `seed` and `by` in its index."""
    texts = values.groupby(list(by)).apply(over_seeds)
    print(f"\n{title}\n{(texts.unstack() if len(by) > 1 else texts).to_string()}")


def in_rounds(results: Results, keys: list[str], part: slice, column: str = "regret") -> pd.Series:
    """Each run's mean of a column over some of its rounds. Shorter runs, as on a sample, are left out."""
    runs = results.summary.query(f"rounds >= {FEWEST_ROUNDS}").set_index([*keys, "seed"]).run
    return runs.map(lambda run: results.rounds_of(run).get(column, pd.Series())[part].mean()).dropna()


def less(values: pd.Series, key: str, base: object) -> pd.Series:
    """Paired differences from the rows whose `key` is `base`."""
    return (values - values.xs(base, level=key)).drop(base, level=key).dropna()


def spread_ratio(first: pd.DataFrame, second: pd.DataFrame) -> str:
    """Of the root mean variance over seeds (the rows), with a paired bootstrap's interval."""

    def ratio(seeds: np.ndarray) -> float:
        return float(np.sqrt(first.iloc[seeds].var().mean() / second.iloc[seeds].var().mean()))

    seeds = np.arange(len(first))
    low, high = stats.bootstrap(
        (seeds,), ratio, n_resamples=1000, method="percentile", rng=0
    ).confidence_interval
    return f"{ratio(seeds):.1f} ({low:.1f} to {high:.1f})"


def uci(results: Results) -> None:
    regret = results.summary.set_index(["agent", "env", "seed"]).regret
    show("Mistakes less LinUCB's", gaps := less(regret, "agent", "linucb"), "agent", "env")
    show("The same, the neural agents pooled", gaps, "env")
    early = 500 * in_rounds(results, ["agent", "env"], slice(500))
    show("The same, in the first 500 rounds", less(early, "agent", "linucb"), "env")
    print("\nThe neural agents' deviation over seeds, divided by LinUCB's")
    for env, runs in regret.groupby("env"):
        table = runs.unstack("agent")
        print(f"{env:12}{spread_ratio(table.drop(columns='linucb'), table[['linucb']])}")


def sensitivity(results: Results) -> None:
    keys = ["env", "agent", "model.width", "update.every"]
    if "update.dense_rounds" in results.summary:
        keys.append("update.dense_rounds")
    regret = results.summary.set_index([*keys, "seed"]).regret
    late = 1000 * in_rounds(results, keys, slice(-1000, None))
    if "update.dense_rounds" in keys:
        show("Mistakes with early fits, less those without", less(regret, keys[-1], 0), "env")
        regret, late = (values.xs(0, level=keys[-1]) for values in (regret, late))
    show("Mistakes less those with a fit every 20", less(regret, "update.every", 20), "env", "update.every")
    show("Mistakes less those at width 16", less(regret, "model.width", 16), "env", "model.width")
    show("Mistakes in the last 1,000 rounds", late, *keys[:4])
    print("\nThe deviation over seeds at width 64, divided by that at 16")
    for env, runs in regret.groupby("env"):
        wide, narrow = (runs.xs(width, level="model.width").unstack("seed").T for width in (64, 16))
        print(f"{env:12}{spread_ratio(wide, narrow)}")


def rofu_simulated(results: Results) -> None:
    keys = [key for key in results.summary if key.startswith("agent.")]
    show("Bonus, rounds 30 to 530", in_rounds(results, keys, slice(30, 530), "bonus"), *keys)
    show("Bonus, the last 500 rounds", in_rounds(results, keys, slice(-500, None), "bonus"), *keys)


def rofu_real(results: Results) -> None:
    runs = results.summary.set_index(["agent", "env", "seed"]).run
    regret = runs.map(lambda run: results.rounds_of(run).fitted_regret.sum())
    ratios = regret / regret.groupby(["agent", "env"]).mean().groupby("env").min()
    show("Mean of fitted regret over the best, less ROFU's", less(ratios, "agent", "rofu"), "agent")
    first, last = (in_rounds(results, ["agent", "env"], part) for part in (slice(500), slice(-500, None)))
    show("Regret of the last 500 rounds over that of the first 500", last / first, "agent", "env")


def main() -> None:
    analyses = {one.__name__: one for one in (uci, sensitivity, rofu_simulated, rofu_real)} | {
        "defaults": uci
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.claims", description=__doc__)
    parser.add_argument("experiment", choices=analyses)
    parser.add_argument("folder", help="its output, with all its agents and settings")
    given = parser.parse_args()
    try:
        results = bandit_sweep.load(given.folder)
    except InputError as error:
        parser.error(str(error))
    runs = results.summary
    if (
        set(runs.status) != {"finished"}
        or runs.rounds.max() < FEWEST_ROUNDS
        or runs.seed.nunique() < FEWEST_SEEDS
    ):
        parser.error(f"needs a finished sweep of at least {FEWEST_ROUNDS} rounds and {FEWEST_SEEDS} seeds")
    analyses[given.experiment](results)


if __name__ == "__main__":
    main()
