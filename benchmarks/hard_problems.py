"""The defaults where they are most likely to fail. Name agents to run only those.

Every agent is checked for stalls, and the five most used on the other problems too.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import bandit_sweep
from benchmarks._measuring import names

SEEDS = range(200, 220)  # none of which chose a default
MOST_USED = ("linucb", "lints", "neural_ucb", "neural_ts", "auto")
LOGS = range(5)  # The seeds share a log's events, so one log may be kind to them all.
UNITS = ((0, 1), (4, 1), (0, 0.001), (100, 1))  # shift and factor


def replayed(
    agent: str, log: pd.DataFrame, features: list[str], seeds: range, shuffle: bool = True
) -> pd.DataFrame:
    keys = {"path": log, "arm": "arm", "reward": "click", "logging": "uniform", "features": features}
    return rounds_of(agent, "logged", seeds, keys | {"evaluation": "replay", "shuffle": shuffle})


def rounds_of(agent: str, env: str, seeds: range, keys: dict[str, object]) -> pd.DataFrame:
    played = bandit_sweep.run(agent, env, seed=seeds, settings={f"env.{k}": one for k, one in keys.items()})
    assert (played.summary["status"] == "finished").all()
    return played.rounds


def mistakes(rounds: pd.DataFrame) -> float:
    return int((rounds["regret"] > 0).sum()) / rounds["run"].nunique()


def stalls_on_clicks(agent: str, log_seed: int = 0, unlucky: int = 0) -> int:
    """A log without features: one arm clicks at 0.6 and three at 0.2. Seeds that end on a wrong arm.

    With `unlucky`, the log is not shuffled, and the best arm has no click in that many first events.
    """
    rng = np.random.default_rng(log_seed)
    arm = rng.integers(4, size=4000)
    log = pd.DataFrame({"arm": arm, "click": rng.binomial(1, np.where(arm == 2, 0.6, 0.2))})
    log.loc[(log.index < unlucky) & (arm == 2), "click"] = 0
    ends = replayed(agent, log, [], SEEDS, shuffle=not unlucky).groupby("run", observed=True).tail(100)
    return int((ends["arm"].eq(2).groupby(ends["run"], observed=True).mean() < 0.5).sum())


def stalls_on_shuttle(agent: str) -> int:
    """Seeds that, in the last 1,000 of 4,000 rounds, have lost one of the three common classes."""
    rounds = bandit_sweep.run(agent, "shuttle", seed=SEEDS, rounds=4000).rounds.query("round >= 3000")
    paid = rounds.pivot_table("reward", "run", "arm", "sum", observed=True)
    return int(((paid >= 10).sum(axis=1) < 3).sum())


def mistakes_in_each_unit(agent: str) -> list[float]:
    """1,500 rows, four arms of which one pays. Chance is 1,125."""
    x = np.random.default_rng(0).normal(size=(1500, 4))
    arms, pays = list("abcd"), np.eye(4)[x.argmax(1)]
    tables = (pd.DataFrame(np.c_[x, a + b * pays], columns=[*"wxyz", *arms]) for a, b in UNITS)
    return [mistakes(rounds_of(agent, "table", SEEDS[:5], {"path": one, "rewards": arms})) for one in tables]


def lift_on_rare_clicks(agent: str) -> float:
    """60,000 events; a customer's right arm clicks at 4%, the other at 3%. Uniform is 1, the best 1.14."""
    rng = np.random.default_rng(0)
    kind, arm = rng.integers(2, size=(2, 60_000))
    log = pd.DataFrame({"kind": np.array(["new", "old"])[kind], "arm": arm})
    log["click"] = rng.binomial(1, np.where(arm == kind, 0.04, 0.03))
    rounds = replayed(agent, log, ["kind"], SEEDS[:10])
    assert (arm[rounds["event"]] == rounds["arm"]).all()
    return float(np.where(kind[rounds["event"]] == rounds["arm"], 0.04, 0.03).mean() / 0.035)


def mistakes_on_a_heavy_tail(agent: str) -> float:
    """500 rows, whose label is decided by one lognormal(0, 4) feature. Chance is 250."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.lognormal(0, 4, 500), "noise": rng.normal(size=500)})
    table["label"] = np.where(table["income"] > 1, "high", "low")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*income")  # that one feature decides the label
        return mistakes(rounds_of(agent, "table", SEEDS[:10], {"path": table, "label": "label"}))


def main() -> None:
    for agent in sys.argv[1:] or sorted({*names("agent")} - {"uniform", "proposed"}):
        line = f"{agent:17} stalls in {len(SEEDS)}: clicks {[stalls_on_clicks(agent, log) for log in LOGS]}"
        line += f", Shuttle {stalls_on_shuttle(agent)}"
        if agent in MOST_USED:
            line += f"; units {mistakes_in_each_unit(agent)}; rare clicks {lift_on_rare_clicks(agent):.3f}"
            line += f"; heavy tail {mistakes_on_a_heavy_tail(agent):.0f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
