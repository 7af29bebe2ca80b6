"""Saved policies of format version 1 keep loading, choosing as they did, and learning.

The files in version_1/ are never written again. Running this module adds one for each agent that has none.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from customers import AGENTS, ITEMS, clicks, customers, log_policy, table_policy

import bandit_sweep

FOLDER = Path(__file__).parent / "version_1"
QUICK = ("linucb", "neural_ucb", "log")
CHOICES = json.loads((FOLDER / "choices.json").read_text())  # by file: each row's arm, by its first letter


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in CHOICES]
)
def test_it_chooses_as_it_did_and_learns(name):
    policy, rows = bandit_sweep.load_policy(FOLDER / f"{name}.npz"), pd.read_csv(FOLDER / "rows.csv")
    chosen = policy.select(rows, seed=0)["arm"]
    assert "".join(chosen.str[0]) == CHOICES[name]
    rounds = policy._agent.round
    policy.update(rows, chosen, chosen == "mail")
    assert policy._agent.round == rounds + len(rows) and policy.select(rows)["arm"].notna().all()


def new_policy(name):
    if name != "log":
        return table_policy(name, customers(80), {"model.width": 8})
    log = clicks(300).assign(user=lambda log: log.index, offer="call|mail|none", note=["a b", "c"] * 150)
    keys = {
        "env.users": log[["user", "city"]],
        "env.unit": "user",
        "env.offered": "offer",
        "env.items": ITEMS,
    }
    keys |= {"env.hashed": ["note"], "env.hash_size": 4, "env.features": ["age", "city"]}
    return log_policy("linucb", log.drop(columns="city").eval("click = 3 + 4 * click"), keys)


def add(names):
    rows = pd.read_csv(FOLDER / "rows.csv")
    for name in names:
        policy = new_policy(name)
        policy.save(FOLDER / f"{name}.npz")
        CHOICES[name] = "".join(policy.select(rows, seed=0)["arm"].str[0])
    (FOLDER / "choices.json").write_text(json.dumps(CHOICES, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    add([name for name in ["log", *AGENTS] if name not in CHOICES])
