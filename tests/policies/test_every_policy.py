"""What the policy of every agent in conf/agent must do."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from customers import AGENTS, ARMS, FEATURES, ITEMS, LOG, clicks, customers, log_policy, table_policy
from scipy import stats

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.data.user_tables.frame_table import FrameTable
from bandit_sweep.engine import new_game
from bandit_sweep.models import history
from bandit_sweep.policies.keeper import Keeper
from bandit_sweep.sweep.worker import checkpoints
from bandit_sweep.toolkit.frozen import greedy_probabilities, sampled

QUICK = {"linucb", "neural_ucb", "bootstrap", "uniform"}
every_agent = pytest.mark.parametrize(
    "agent", [pytest.param(agent, marks=[pytest.mark.long] * (agent not in QUICK)) for agent in AGENTS]
)
NEW = customers(40, seed=5)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "customers.csv"
    customers(150).to_csv(path, index=False)
    return path


def quietly(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return call(*arguments, **options)


def assert_same_state(one, other):
    assert one.keys() == other.keys()
    for name, value in one.items():
        if isinstance(value, dict):
            assert_same_state(value, other[name])
        elif name != "model":  # VW's file also counts the questions that it was asked.
            assert torch.equal(value, other[name]) if torch.is_tensor(value) else value == other[name], name


@every_agent
def test_it_is_the_greedy_policy_of_its_own_lane(agent, table):
    choices = {"agent": agent, "env": "table", "model": "mlp", "update": "adam"}
    config = compose(choices, {"env.path": table, "env.label": "best"})
    env = build_env(config)
    game = new_game(build_agent(config), env, Lanes((3, 4), torch.device("cpu")), None)
    game.play()
    if not game.agent.needs_rows:
        game.agent.stop_reading_rows()
    with torch.inference_mode():
        rows = Contexts(torch.tensor(env.rows.x).expand(2, -1, -1).contiguous(), False)
        expected = greedy_probabilities(game.agent, rows)[1].numpy()

    chosen = table_policy(agent, table, seed=[3, 4]).select(pd.read_csv(table))
    of_chosen = expected[np.arange(150), chosen["arm"].map(ARMS.index)]
    assert (of_chosen > 0).all()
    np.testing.assert_allclose(chosen["propensity"], of_chosen)


@every_agent
@pytest.mark.parametrize("source", ["table", "log with items"])
def test_saved_and_reloaded_it_chooses_and_learns_as_it_would_have(
    agent, source, table, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        history, "MOST_SAVED_ROWS", 100
    )  # so that rows are dropped, but not those learnt below
    if source == "table":
        policy = table_policy(agent, table, seed=[0, 1])
    else:
        policy = log_policy(agent, clicks(300), {"env.items": ITEMS, "env.pool": 2}, seed=[0, 1])
    monkeypatch.undo()
    policy.update(NEW[:10], NEW["best"][:10], np.ones(10))
    policy.save(tmp_path / "policy", keep_rows=agent.startswith("kernel"))
    again, before = bandit_sweep.load_policy(tmp_path / "policy"), policy._agent.export(0)

    for explore in (False, True):
        first, second = (quietly(one.select, NEW, 0.1, explore=explore, seed=7) for one in (policy, again))
        pd.testing.assert_frame_equal(first, second)
    assert_same_state(policy._agent.export(0), before)  # choosing taught it nothing
    for one in (policy, again):
        one.update(NEW, first["arm"], first["arm"] == NEW["best"])
    assert_same_state(*(one._agent.without_rows(one._agent.export(0)) for one in (policy, again)))
    assert policy._agent.round == before["round"] + len(NEW)


@pytest.mark.long
@pytest.mark.parametrize("agent", AGENTS)
def test_a_propensity_of_its_own_rule_is_the_rules_frequency_or_is_left_empty(agent):
    """The frequency is that of the agent's `select`, as a run calls it."""
    policy, rows = table_policy(agent, customers(150), rounds=70), NEW.iloc[[1] * 400]
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        chosen = policy.select(rows[:2], explore=True)
    if told:
        assert "left empty" in str(told[0].message) and chosen["propensity"].isna().all()
        assert agent not in ("uniform", "linucb", "neural_ucb", "epsilon_greedy", "squarecb", "fastcb", "vw")
        return
    # A share of uniform choices brings out every arm, and is taken off again.
    mixed = policy.select(rows, 0.5, explore=True, seed=0).groupby("arm")["propensity"].first()
    with torch.inference_mode():
        ((_, contexts),) = policy._schema.contexts(policy._read(FrameTable(rows)))
        counts = sampled(policy._agent, contexts)[0].sum(0)
    for count, chance in zip(counts, np.clip(2 * mixed[ARMS] - 1 / 3, 0, 1).round(12), strict=True):
        assert stats.binomtest(int(count), 400, chance).pvalue > 1e-4


@pytest.mark.parametrize("agent", ["squarecb", "epsilon_greedy"])
def test_arms_that_tie_share_the_chances_of_an_agents_own_rule(agent):
    twins = ITEMS.assign(cost=[1.0, 1.0, 0.0], kind=["text", "text", "voice"])
    policy = log_policy(
        agent,
        clicks(200),
        {"env.items": twins, "agent.epsilon": 0.3} if agent != "squarecb" else {"env.items": twins},
    )
    for row in range(4):
        chosen = policy.select(NEW.iloc[[row] * 300], 0.3, explore=True, seed=0)
        chances = chosen.groupby("arm")["propensity"].first()
        assert chances["call"] == pytest.approx(chances["mail"]) and chances.sum() == pytest.approx(1)


def test_linucb_is_a_ridge_regression_in_the_users_units():
    """On the rounds of its own seed, whose log ran out before another's did, and then on further rows."""
    log = clicks(400).dropna().reset_index(drop=True)
    log["click"] = 5 + 20 * log["click"]
    keys = {"env.path": log, "env.features": ["age"], "env.scaling": "none", "agent.lam": 2}
    keys |= {"env.arm": "arm", "env.reward": "click", "env.propensity": "chance", "env.evaluation": "replay"}
    result = quietly(bandit_sweep.run, "linucb", "logged", settings=keys, seed=range(4))
    assert result.summary["rounds"].nunique() > 1
    further = clicks(30, seed=9).dropna()
    for run, rounds in result.rounds.groupby("run"):
        policy = result.policy(run)
        policy.update(further, further["arm"], 5 + 20 * further["click"])
        seen = pd.concat([log.iloc[rounds["event"]].eval("click = (click - 5) / 20"), further])
        for place, arm in enumerate(ARMS):
            own = seen[seen["arm"] == arm]
            x = np.column_stack([own["age"].astype(np.float32), np.ones(len(own))])
            weights = np.linalg.solve(x.T @ x + 2 * np.eye(2), x.T @ own["click"])
            np.testing.assert_allclose(policy._agent.ridge.mean[0, place], weights, atol=1e-8)


def test_bootstrap_keeps_the_same_rows_when_old_ones_are_dropped(monkeypatch):
    agent = table_policy("bootstrap", customers(60))._agent
    whole = agent.export(0)
    monkeypatch.setattr(history, "MOST_SAVED_ROWS", 25)
    cut = agent.export(0)
    for member in range(agent.members):
        before, after = (state["kept"][member, : state["kept_count"][member]] for state in (whole, cut))
        assert torch.equal(cut["history"]["x"][0, after], whole["history"]["x"][0, before[before >= 35]])


def test_it_goes_on_learning():
    policy, rows = table_policy("neural_ucb", customers(300)), customers(1500, seed=2)
    assert (policy.select(rows)["arm"] == rows["best"]).mean() > 0.8
    wanted = rows["best"].map({"call": "mail", "mail": "none", "none": "call"})
    arms = policy.select(rows, epsilon=1, seed=0)["arm"]
    policy.update(rows[FEATURES], arms, arms == wanted)
    assert (policy.select(rows)["arm"] == wanted).mean() > 0.7


def test_a_checkpoint_keeps_the_policy_of_a_seed_whose_log_ran_out(tmp_path):
    clicks(300).to_csv(tmp_path / "log.csv", index=False)
    choices = {"agent": "linucb", "env": "logged", "model": "mlp", "update": "adam"}
    config = compose(choices, LOG | {"env.path": tmp_path / "log.csv", "env.features": FEATURES})
    env, cpu, pack = build_env(config), torch.device("cpu"), SimpleNamespace(code="")
    games = [new_game(build_agent(config), env, Lanes((0, 1, 2), cpu), None) for _ in range(2)]
    first, second = (Keeper(game, env) for game in games)
    games[0].play(lambda: bool(first.early))
    assert 0 < len(first.early) < 3
    checkpoints.save(tmp_path / "checkpoint", pack, games[0], 0.0, first)
    saved = checkpoints.load(tmp_path / "checkpoint", pack, cpu)
    assert not second.carries_on(None) and second.carries_on(saved["policies"])
    games[1].load_state_dict(saved["game"])
    for game in games:
        game.play()
    for lane in range(3):
        assert_same_state(first.early[lane], second.early[lane])
        assert second.early[lane]["ridge"]["count"].sum() == games[1].rounds_played(lane)


@pytest.mark.long
@pytest.mark.parametrize("agent", [agent for agent in AGENTS if agent in ("auto", "rofu", "neural_ts")])
def test_it_chooses_among_all_items_after_a_run_on_small_pools(agent):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(60, 14))).assign(arm=range(60))
    log = clicks(240).assign(arm=rng.permutation(240) % 60, chance=1 / 60)
    policy = log_policy(agent, log, {"env.items": items, "env.pool": 2})
    policy.update(NEW[:3], [59, 30, 0], [1, 0, 1])
    for explore in (False, True):
        assert quietly(policy.select, NEW[:8], explore=explore)["arm"].astype(int).max() > 1
