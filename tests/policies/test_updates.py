"""`update` adds to what a policy knows, and takes nothing from it."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from customers import AGENTS, ARMS, clicks, contexts_of, customers, log_policy, table_policy

import bandit_sweep
from bandit_sweep.agents import vw
from bandit_sweep.core.contexts import Problem
from bandit_sweep.errors import InputError
from bandit_sweep.logs.folds import Folds
from bandit_sweep.models.row_summary import RowSummary, WeightedRows
from bandit_sweep.policies.event_weights import event_weights
from benchmarks import nightly_updates

OFFLINE = {"env.evaluation": "offline"}
# Each of these is fitted as one of the other agents is, and differs only in how it explores.
ALIKE = ("greedy", "epsilon_greedy", "neural_ts", "squarecb", "param_noise", "lints", "kernel_ts", "tree_ucb")
# VW's online rule spreads what it learns to other contexts, and its RegCB ignores propensities.
LEARNERS = [agent for agent in AGENTS if agent not in (*ALIKE, "uniform", "context_free", "vw")]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def one_judged_fold(monkeypatch):
    """A policy is the fit to the whole log. Each fold costs a further fit, which no test here looks at."""
    deal = Folds.__init__

    def deal_and_keep_one(folds, *arguments, **keywords):
        deal(folds, *arguments, **keywords)
        folds.judged = folds.judged[:1]

    monkeypatch.setattr(Folds, "__init__", deal_and_keep_one)


@functools.cache
def fitted_to_900_clicks(agent):
    return log_policy(agent, clicks(900), OFFLINE)


def some_quick(agents, *quick):
    return pytest.mark.parametrize(
        "agent", [a if a in quick else pytest.param(a, marks=pytest.mark.long) for a in agents]
    )


@pytest.mark.long
@pytest.mark.parametrize("agent", ["auto", "neural_ucb"])
def test_a_night_of_rare_clicks_does_not_undo_a_long_log(agent):
    start, after = nightly_updates.values("clicks", agent, seed=0, nights=1)
    assert after > start - 0.005 and start > 0.8


@pytest.mark.long
@pytest.mark.parametrize("agent", [*LEARNERS, "vw"])
def test_thirty_nights_leave_it_no_worse(agent, monkeypatch):
    monkeypatch.setitem(nightly_updates.WORLDS, "short", (4000, 100, 0.1, 0.4))
    start, _, end = nightly_updates.values("short", agent, seed=1)
    assert end > start - 0.02


@some_quick(LEARNERS, "auto", "neural_ucb", "tree_ts")
@pytest.mark.parametrize("keep_rows", [False, pytest.param(True, marks=pytest.mark.long)])
def test_it_learns_a_change_in_one_city_and_remembers_the_others(agent, keep_rows, tmp_path):
    fitted_to_900_clicks(agent).save(tmp_path / "p", keep_rows=keep_rows or agent.startswith("kernel"))
    policy, rows, new = bandit_sweep.load_policy(tmp_path / "p"), customers(600, seed=8), clicks(4500, seed=4)
    oslo, new = rows["city"] == "Oslo", new[new["city"] == "Oslo"]
    before = (policy.select(rows)["arm"] == rows["best"])[~oslo].mean()
    for night in np.array_split(np.arange(len(new)), 3):
        policy.update(new.iloc[night], new["arm"].iloc[night], new["arm"].iloc[night] == "call")
    chosen = policy.select(rows)["arm"]
    assert (chosen[oslo] == "call").mean() > 0.8 and (chosen == rows["best"])[~oslo].mean() > before - 0.1


def test_many_single_rows_do_not_shake_a_network():
    policy, new = log_policy("neural_ucb", clicks(3000), OFFLINE), clicks(40, seed=5)
    before = policy.predict(new)
    for row in (new[at : at + 1] for at in range(40)):
        policy.update(row, row["arm"], row["click"])
    assert 0 < (policy.predict(new) - before).abs().to_numpy().mean() < 0.01


def test_vw_learns_at_half_its_rate_after_400_rounds_and_chooses_at_the_whole(monkeypatch):
    def weights(policy):
        workspace = policy._agent.workspaces[0]
        return np.array([workspace.get_weight(at) for at in range(workspace.num_weights())])

    steps, row = [], clicks(1, seed=2)
    for full_rate_rounds in (100, 400):
        monkeypatch.setattr(vw, "FULL_RATE_ROUNDS", full_rate_rounds)
        before = weights(policy := table_policy("vw", customers(400), {"agent.lr": 1 / 64}))
        policy.update(row, row["arm"], [1])
        steps.append(np.linalg.norm(weights(policy) - before))
        assert "--learning_rate 0.015625 " in policy._agent.workspaces[0].get_arguments()
    assert steps[0] / steps[1] == pytest.approx(0.5, rel=0.02)


def test_a_window_still_forgets():
    policy, new = table_policy("neural_ucb", customers(2000), {"update.window": 200}), clicks(300, seed=2)
    policy.update(new, new["arm"], new["arm"] == "none")
    assert (policy.select(new)["arm"] == "none").mean() > 0.95 and policy._agent.summary.total < 302


def test_linucb_weights_each_event_by_the_root_of_its_inverse_propensity():
    log, new = clicks(300).dropna(), clicks(80, seed=3).dropna()
    new = new.assign(age=new["age"].clip(25, 55), chance=np.random.default_rng(0).uniform(0.05, 1, len(new)))
    policy = log_policy(
        "linucb", log.eval("click = 5 + 20 * click"), OFFLINE | {"env.features": ["age", "city"]}
    )
    policy.update(new, new["arm"], 5 + 20 * new["click"], new["chance"])
    rows = pd.concat([log, new], ignore_index=True)
    x, weights = contexts_of(policy, rows).astype(float), (3 * rows["chance"].to_numpy()) ** -0.5
    for arm in ARMS:
        own = weights * (rows["arm"] == arm).to_numpy()
        fitted = np.linalg.solve((own * x.T) @ x + np.eye(x.shape[1]), (own * x.T) @ rows["click"])
        np.testing.assert_allclose(policy.predict(rows)[arm], 5 + 20 * x @ fitted, atol=1e-3)


def confounded(count, rng):
    """The logger knows who is keen, which no feature says, and mostly calls them. Mail is better for all."""
    rows, keen = customers(count, seed=int(rng.integers(99))), rng.random(count) < 0.5
    calls = rng.random(count) < (chance := np.where(keen, 0.9, 0.1))
    rows["arm"], rows["chance"] = np.where(calls, "call", "mail"), np.where(calls, chance, 1 - chance)
    return rows.assign(click=rng.random(count) < 0.1 + 0.6 * keen + 0.15 * ~calls)


@some_quick(LEARNERS, "linucb", "neural_ucb")
def test_propensities_keep_a_logger_that_knows_more_from_misleading_it(agent):
    rng = np.random.default_rng(0)
    log, new = clicks(200).query("arm != 'none'").assign(chance=0.5), confounded(4000, rng)
    log["click"], shares = rng.random(len(log)) < 0.45, []
    for propensities in (None, new["chance"]):
        policy = log_policy(agent, log, OFFLINE | {"env.features": ["city"]})
        policy.update(new, new["arm"], new["click"], propensities)
        shares.append((policy.select(new[:300])["arm"] == "mail").mean())
    assert shares[1] > 0.6 and shares[0] < 0.4


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_roots_unless_the_errors_depend_on_the_propensities(seed):
    rng = np.random.default_rng(seed)
    arms, chances = rng.integers(4, size=3000), rng.choice([0.025, 0.925], 3000, p=[0.075, 0.925])
    errors = (rng.random(3000) < 0.02) - 0.02
    np.testing.assert_allclose(event_weights(chances, 4, arms, errors), (4 * chances) ** -0.5)
    np.testing.assert_allclose(event_weights(chances, 4, arms, errors + (chances < 0.5)), 1 / (4 * chances))
    assert (event_weights(chances * np.nan, 4, arms, errors) == 1).all()


@pytest.mark.parametrize("chance", [0, 1.5, -1, "high"])
def test_a_propensity_that_is_no_chance_teaches_nothing(chance):
    policy = table_policy("linucb", customers(50))
    with pytest.raises(InputError, match=r"row 1 .*propensit"):
        policy.update(customers(2), ["call"] * 2, [1, 1], [0.5, chance])
    assert policy._agent.round == 50


@pytest.mark.parametrize("seed", range(3))
def test_stand_ins_have_the_rows_weights_moments_and_categories(seed):
    rng = np.random.default_rng(seed)
    numbers, cities = (
        rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)) + 5,
        np.eye(3)[rng.choice(3, 500, p=[0.6, 0.3, 0.1])],
    )
    x, arms, weights = np.c_[numbers, cities, np.ones(500)], rng.integers(2, size=500), rng.uniform(1, 3, 500)
    summary = RowSummary(Problem(2, (7,), False, 500))
    for part in (slice(200), slice(200, None)):
        summary.add(WeightedRows(*(torch.tensor(values[None, part]) for values in (x, arms, weights))))
    made_up, of_arms, made_up_weights = (values[0].numpy() for values in summary.stand_ins(rng))
    np.testing.assert_allclose(np.bincount(of_arms, made_up_weights), np.bincount(arms, weights))
    np.testing.assert_allclose(made_up.mean(0), np.average(x, 0, weights), rtol=0.03, atol=0.08)
    np.testing.assert_allclose(
        np.cov(made_up[:, :3].T), np.cov(numbers.T, aweights=weights), rtol=0.1, atol=0.1
    )
    assert (made_up[:, 3:6].sum(1) == 1).all() and (made_up[:, 6] == 1).all()


@pytest.mark.parametrize("agent", ["lints", "vw", "neural_ts"])
def test_threads_get_what_one_thread_gets(agent):
    rows = clicks(24, seed=2)
    shared, alone = (table_policy(agent, customers(100)) for _ in range(2))

    def choices(seed, policy=shared):
        return policy.select(rows, 0.1, explore=True, seed=seed)["arm"].tolist()

    def learn(_, policy=shared):
        policy.update(rows, rows["arm"], rows["click"])

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(choices, range(24))) == [choices(seed, alone) for seed in range(24)]
        list(threads.map(lambda seed: choices(seed) if seed % 4 else learn(seed), range(24)))
    for seed in range(6):
        learn(seed, alone)
    assert choices(0) == choices(0, alone) and shared._agent.round == 100 + 6 * 24
