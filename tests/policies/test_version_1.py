"""Saved policies of format version 1 keep loading, choosing as they did, and learning.

Commit 318724c wrote the files in version_1/, by running this module. They are never written again.
"""

import dataclasses
import json
import warnings
from pathlib import Path

import pandas as pd
import pytest
from customers import AGENTS, ITEMS, clicks, customers, log_policy, table_policy
from own_agents import Borrower, Counter, Resumable, linear

import bandit_sweep
from bandit_sweep.errors import InputError
from bandit_sweep.policies.stored import read_policy

FOLDER = Path(__file__).parent / "version_1"
ROWS = pd.read_csv(FOLDER / "rows.csv")
NAMES = sorted(file.stem for file in FOLDER.glob("*.npz"))
QUICK = ("linucb", "neural_ucb", "auto", "log", "own_borrower")


def choices_of(policy):
    """Each row's arm, by its first letter: the greedy ones, and those of the agent's own rule."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some rules have no exact propensities.
        return ["".join(policy.select(ROWS, explore=own, seed=0)["arm"].str[0]) for own in (False, True)]


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in NAMES]
)
def test_it_chooses_as_it_did_and_learns(name):
    policy = bandit_sweep.load_policy(FOLDER / f"{name}.npz", trust=name.startswith("own_"))
    assert choices_of(policy) == json.loads((FOLDER / "choices.json").read_text())[name]
    rounds, chosen = policy._agent.round, policy.select(ROWS, seed=0)["arm"]
    policy.update(ROWS, chosen, chosen == "mail")
    assert policy._agent.round == rounds + len(ROWS) and policy.select(ROWS)["arm"].notna().all()


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in NAMES]
)
def test_saved_again_it_keeps_its_rows_and_users_only_if_asked(name, tmp_path):
    policy = bandit_sweep.load_policy(FOLDER / f"{name}.npz", trust=True)
    policy.save(tmp_path / "kept", keep_rows=True)
    assert choices_of(bandit_sweep.load_policy(tmp_path / "kept", trust=True)) == choices_of(policy)
    if not name.startswith("kernel"):
        policy.save(tmp_path / "plain")
        stored = read_policy(tmp_path / "plain")
        assert stored.learned.get("history", {}).get("x") is None and "examples" not in stored.learned
        assert (stored.rows["users"] or {}).get("names") is None


def test_it_reads_a_duration_as_a_count_of_its_own_unit():
    """As it was trained, if its file was Parquet. Today's policies count seconds."""
    policy, rows = bandit_sweep.load_policy(FOLDER / "linucb.npz"), ROWS.dropna().round().astype({"age": int})
    expected = policy.predict(rows)
    pd.testing.assert_frame_equal(policy.predict(rows.astype({"age": "timedelta64[ms]"})), expected)


def each_without_one_key(state):
    for name, value in state.items():
        yield name, {key: other for key, other in state.items() if key != name}
        for inner, less in each_without_one_key(value if isinstance(value, dict) else {}):
            yield inner, state | {name: less}


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in NAMES]
)
def test_a_file_that_lacks_any_part_of_its_agent_is_refused(name, tmp_path):
    stored = read_policy(FOLDER / f"{name}.npz")
    agent = bandit_sweep.load_policy(FOLDER / f"{name}.npz", trust=True)._agent
    for key, state in each_without_one_key(stored.learned):
        key = key.replace("examples", "model")  # VW's examples are what a later format has its model for.
        with pytest.raises(InputError, match=rf"the policy lacks (\w+\.)*{key},"):
            agent.restore(state)
    (tmp_path / "policy").write_bytes(dataclasses.replace(stored, learned=state).as_bytes())
    with pytest.raises(InputError, match="would be untrained"):
        bandit_sweep.load_policy(tmp_path / "policy", trust=True)


def new_policies():
    table, small = customers(80), {"model.width": 8}
    for agent in AGENTS:
        yield agent, table_policy(agent, table, small, seed=[0, 1])
    yield "linucb_discounted", table_policy("linucb", table, {"agent.discount": 0.95})
    yield "bootstrap_windowed", table_policy("bootstrap", table, small | {"update.window": 30})
    for agent in Counter, Resumable, Borrower:
        yield f"own_{agent.__name__.lower()}", table_policy(agent, table, small)
    yield "own_network", table_policy("greedy", table, model=linear)
    for agent in "auto", "neural_ts":
        yield f"{agent}_offline", log_policy(agent, clicks(200), small | {"env.evaluation": "offline"})

    log = clicks(300).assign(user=lambda log: log.index, offer="call|mail|none", note=["a b", "c"] * 150)
    keys = {"env.users": log[["user", "city"]], "env.unit": "user", "env.offered": "offer"}
    keys |= {"env.items": ITEMS, "env.hashed": ["note"], "env.hash_size": 4, "env.features": ["age", "city"]}
    yield "log", log_policy("linucb", log.drop(columns="city").eval("click = 3 + 4 * click"), keys)


if __name__ == "__main__":
    choices = {}
    for name, policy in new_policies():
        policy.save(FOLDER / f"{name}.npz")
        choices[name] = choices_of(policy)
    (FOLDER / "choices.json").write_text(json.dumps(choices, indent=1, sort_keys=True) + "\n")
