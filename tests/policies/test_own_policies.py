"""Policies that hold a user's class."""

import numpy as np
import pandas as pd
import pytest
from customers import customers, played, table_policy
from own_agents import Borrower, Counter, Locked, Resumable, linear

import bandit_sweep
from bandit_sweep.errors import InputError

ROWS = customers(30, seed=4)


@pytest.mark.parametrize(
    ("agent", "model"), [(Counter, "mlp"), (Resumable, "mlp"), (Borrower, "mlp"), ("greedy", linear)]
)
def test_it_loads_only_if_trusted_and_then_carries_on(agent, model, tmp_path):
    policy = table_policy(agent, customers(60), model=model, seed=[0, 1])
    policy.update(ROWS, ["none"] * 30, [5] * 30)
    policy.save(tmp_path / "policy")
    with pytest.raises(InputError, match="trust=True"):
        bandit_sweep.load_policy(tmp_path / "policy")
    again = bandit_sweep.load_policy(tmp_path / "policy", trust=True)
    assert (again.select(ROWS)["arm"] == "none").mean() > 0.7
    for one in (policy, again):
        one.update(ROWS, ["mail"] * 30, [9] * 30)
    chosen = again.select(ROWS, epsilon=0.3, seed=1)
    pd.testing.assert_frame_equal(chosen, policy.select(ROWS, epsilon=0.3, seed=1))
    assert set(chosen["propensity"].round(9)) == {0.1, 0.8}


def test_an_agent_that_draws_has_no_propensities():
    policy = table_policy(Counter, customers(20), {"agent.wander": True})
    with pytest.warns(UserWarning, match="left empty"):
        chosen = policy.select(ROWS, seed=0)
    assert chosen["propensity"].isna().all() and chosen["arm"].nunique() == 3


def test_its_exception_reaches_the_caller_and_it_can_be_asked_again():
    policy = table_policy(Counter, customers(20))
    policy._agent._agents[0].wins = None
    with pytest.raises(AttributeError, match="argmax"):
        policy.select(ROWS)
    policy._agent._agents[0].wins = np.array([1, 0, 0])
    assert (policy.select(ROWS)["arm"] == "call").all()


def test_a_run_that_has_no_policy_finishes_and_says_why():
    result = played(Locked, "table", {"env.path": customers(20), "env.label": "best"})
    with pytest.raises(InputError, match=r"cannot be saved.*state_dict"):
        result.policy(result.summary["run"][0])
    with pytest.raises(InputError, match="there are Locked-table-seed0"):
        result.policy("seed0")
    with pytest.raises(InputError, match="env=cosine gives no policy"):
        played("uniform", "cosine", {}, rounds=3).policy("uniform-cosine-seed0")
