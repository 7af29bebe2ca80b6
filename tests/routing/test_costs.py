"""`env.costs`, `env.cost_weight` and offers, in tables and in users' environments."""

import json

import numpy as np
import pandas as pd
import pytest
from priced import ON_THE_COMMAND_LINE, Dearest, Models, prompts, run, table_of

import bandit_sweep
from bandit_sweep.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*empty rewards, where that arm")


def columns_of(frame, name):
    return frame.filter(like=f"{name}_").to_numpy(copy=True)


def test_the_record_is_the_tables_own_and_regret_is_net_of_costs():
    frame = prompts()
    played = run(Dearest, frame, cost_weight=0.03)
    rounds, net = played.rounds, columns_of(frame, "reward") - 0.03 * columns_of(frame, "cost")
    cells = rounds["row"], rounds["arm"]
    assert sorted(rounds["row"]) == sorted([*range(400)] * 2)
    np.testing.assert_array_equal(rounds["reward"], columns_of(frame, "reward")[cells])
    np.testing.assert_array_equal(rounds["cost"], columns_of(frame, "cost")[cells])
    np.testing.assert_allclose(rounds["shown"], net[cells])
    np.testing.assert_allclose(rounds["regret"], net.max(1)[rounds["row"]] - net[cells])
    np.testing.assert_allclose(played.summary["cost"], frame["cost_c"].sum())
    assert (rounds["agent_cost"] == -1).all()


def test_costs_are_no_features_and_without_a_weight_change_nothing():
    frame = prompts()
    without = run("linucb", frame[frame.columns[:5]], costs=None).rounds
    assert run("linucb", frame).rounds.drop(columns="cost").equals(without)


@pytest.mark.parametrize("agent", ["linucb", "auto", "context_free"])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_an_agent_learns_a_cost_that_depends_on_the_prompt(agent, unit):
    long = np.arange(600) % 2
    frame = table_of(np.tile([0.5, 0.8], (600, 1)), np.c_[0 * long, 0.1 + 0.4 * long] * unit, long=long)
    late = run(agent, frame, seed=range(8), cost_weight=1 / unit).rounds.query("round >= 300")
    assert (late["arm"] == 1 - long[late["row"]]).mean() > 0.95


def test_a_network_learns_a_cost_that_is_not_linear():
    x = np.random.default_rng(0).uniform(-1, 1, 1500)
    frame = table_of(np.tile([0.0, 1.0], (1500, 1)), np.c_[0 * x, 1.6 * (abs(x) > 0.5)], x=x)
    late = run("neural_ucb", frame, cost_weight=1).rounds.query("round >= 1000")
    assert (late["arm"] == (abs(x[late["row"]]) < 0.5)).mean() > 0.85


@pytest.mark.parametrize("agent", ["auto", "context_free"])
def test_a_very_dear_arm_does_not_drown_the_choice_between_the_others(agent):
    rng = np.random.default_rng(0)
    rewards, costs = (rng.random((1000, 3)) < [0.5, 0.8, 0.85]) * 1.0, rng.lognormal(size=(1000, 1))
    frame = table_of(rewards, costs * [1, 10, 5000], x=rng.normal(size=1000))
    arms = run(agent, frame, cost_weight=0.005).rounds["arm"]
    assert (arms == 1).mean() > 0.8 and (arms == 2).sum() <= 4


@pytest.mark.parametrize(
    ("agent", "settings"), [("fastcb", {}), ("vw", {}), ("greedy", {"update.loss": "log"})]
)
def test_a_weight_counts_in_full_where_scores_are_no_rewards(agent, settings):
    rewards = (np.random.default_rng(0).random((800, 2)) < [0.3, 0.8]) * 1.0
    frame = table_of(rewards, np.tile([0.0, 1.0], (800, 1)), x=np.ones(800))
    shares = [run(agent, frame, cost_weight=w, settings=settings).rounds["arm"].mean() for w in (0.2, 0.8)]
    assert shares[0] > 0.7 and shares[1] < 0.4


NAMES = ["gpt", "gpt_mini", "gpt_2"]  # By name, the rewards and the costs below come in different orders.
SUFFIXED = {f"{name}_{part}": [value] * 30 for value, name in enumerate(NAMES) for part in ("score", "cost")}


@pytest.mark.parametrize("rewards", [["*_score"], ["gpt_mini_score", "gpt_2_score", "gpt_score"]])
def test_a_pattern_pairs_costs_with_rewards_by_their_arm(rewards):
    rounds = run("uniform", pd.DataFrame(SUFFIXED), rewards=rewards, costs=["*_cost"]).rounds
    assert rounds["cost"].equals(rounds["reward"]) and rounds["cost"].nunique() == 3


def test_numbers_and_columns_mix_and_two_arms_may_share_a_column():
    frame = prompts().drop(columns=["cost_a", "cost_c"])
    rounds = run("uniform", frame, costs=[0.25, "cost_b", "cost_b"]).rounds
    np.testing.assert_array_equal(
        rounds["cost"], np.where(rounds["arm"], frame["cost_b"][rounds["row"]], 0.25)
    )


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (prompts(), {"costs": [1, 2]}, "has 2 costs and env.rewards 3 arms"),
        (prompts(), {"costs": [1, 2, -3]}, "-3 should be a column, or a number from 0"),
        (prompts(), {"costs": [1, 2, "price"]}, "env.costs=price: .* no such column"),
        (prompts(), {"costs": None, "budget": 2}, "env.budget=2 needs the arms' costs"),
        (prompts(), {"costs": None, "cost_weight": 2}, "env.cost_weight=2 needs the arms' costs"),
        (
            prompts(),
            {"rewards": ["reward_b", "reward_a"], "costs": ["cost_a", "cost_b"]},
            "as 'cost_b', 'cost_a'",
        ),
        (prompts(), {"budget": -1}, "env.budget=-1"),
        (prompts(), {"rewards": None, "label": "hard"}, "env.costs needs env.rewards"),
        (prompts(), {"fitted_regret": True, "cost_weight": 1}, "takes no account of env.cost_weight"),
        (prompts().assign(cost_b=[1, 1, -2, 1] * 100), {}, "row 3: column 'cost_b' holds -2"),
        (prompts().assign(cost_b=[1, np.nan] * 200), {}, "row 2: column 'cost_b' has no cost for an arm"),
        (prompts().assign(reward_b=np.nan), {}, "'reward_b' has no reward in any row"),
        (prompts().assign(offer="d"), {"offered": "offer"}, "row 1: column 'offer' offers no arm"),
        (
            pd.DataFrame(SUFFIXED),
            {"rewards": ["*_score"], "costs": [0, 1, 2]},
            "unclear which cost goes with",
        ),
    ],
)
def test_bad_input_is_refused(frame, keys, message):
    with pytest.raises(InputError, match=message):
        run("uniform", frame, **keys)


def coming_and_going():
    """The best model is added in row 150, and the cheapest is withdrawn in row 300."""
    frame = prompts()
    frame.loc[:149, ["reward_c", "cost_c"]] = frame.loc[300:, ["reward_a", "cost_a"]] = np.nan
    return frame, ~np.isnan(columns_of(frame, "reward"))


@pytest.mark.parametrize("agent", ["auto", "linucb", "neural_ucb", "context_free", "squarecb"])
def test_an_arm_that_is_added_is_found_and_one_that_is_withdrawn_is_left(agent):
    frame, offered = coming_and_going()
    rounds = run(agent, frame, seed=range(4), shuffle=False).rounds
    assert offered[rounds["row"], rounds["arm"]].all() and rounds["row"].equals(rounds["round"])
    assert (rounds.query("round >= 300")["arm"] == 2).mean() > 0.4
    best = np.nanmax(columns_of(frame, "reward"), 1)
    np.testing.assert_allclose(rounds["regret"], best[rounds["row"]] - rounds["reward"])


def test_a_column_of_offers_does_what_empty_cells_do():
    frame, offered = coming_and_going()
    lists = ["|".join(np.array(["reward_a", "reward_b", "reward_c"])[row]) for row in offered]
    listed = run("linucb", prompts().assign(on=lists), offered="on", shuffle=False, budget=6).rounds
    assert listed.equals(run("linucb", frame, shuffle=False, budget=6).rounds)


@pytest.mark.filterwarnings("ignore:column .x. alone")
def test_a_table_of_labels_takes_offers_and_its_policy_needs_them():
    frame = pd.DataFrame({"x": [0, 1, 2] * 40, "y": [*"abc"] * 40, "on": ["a|b", "a|b", "b|c", "a|c"] * 30})
    played = run("linucb", frame, rewards=None, costs=None, label="y", offered="on")
    assert all("abc"[arm] in frame["on"][row] for row, arm in played.rounds[["row", "arm"]].to_numpy())
    assert (played.rounds["regret"] >= 0).all()
    policy = played.policy(played.summary["run"][0])
    assert policy.select(pd.DataFrame({"x": [0, 0], "on": ["a|b", "c"]}))["arm"].tolist() == ["a", "c"]


def test_shuffling_away_the_time_of_an_offer_warns_and_scattered_gaps_do_not(recwarn):
    run("uniform", prompts().assign(reward_c=[1, np.nan, 0, 1] * 100))
    assert not [one for one in recwarn if "stretches" in str(one.message)]
    with pytest.warns(UserWarning, match="'reward_a', 'reward_c' only in some stretches.*env.shuffle=false"):
        run("uniform", coming_and_going()[0])


def test_a_row_without_any_reward_is_left_out_and_the_others_keep_their_numbers():
    frame = prompts(50)
    frame.loc[[3, 20], ["reward_a", "reward_b", "reward_c"]] = np.nan
    with pytest.warns(UserWarning, match="2 rows without any reward left out"):
        rounds = run("linucb", frame, seed=0).rounds
    clean = run("linucb", frame.dropna(), seed=0).rounds
    assert rounds["row"].tolist() == frame.dropna().index[clean["row"]].tolist()
    assert rounds["arm"].equals(clean["arm"])


def test_under_drift_and_delay_rewards_pass_among_the_arms_on_offer_and_costs_stay():
    frame, offered = coming_and_going()
    conditions = {"drift.every": 90, "feedback.delay": 5}
    rounds = run("uniform", frame, shuffle=False, budget=9, cost_weight=0.01, settings=conditions).rounds
    rewards, costs = columns_of(frame, "reward"), columns_of(frame, "cost")
    for row, on_offer in enumerate(offered):
        rewards[row, on_offer] = np.roll(rewards[row, on_offer], row // 90)
    cells, net = (rounds["row"], rounds["arm"]), rewards - 0.01 * costs
    np.testing.assert_array_equal(rounds[["reward", "cost"]].T, [rewards[cells], costs[cells]])
    np.testing.assert_allclose(rounds["regret"], np.nanmax(net, 1)[rounds["row"]] - net[cells])


def test_a_users_environment_has_costs_offers_names_and_further_columns():
    played = bandit_sweep.run(
        "linucb", Models, seed=range(3), settings={"env.budget": 3, "env.cost_weight": 0.01}
    )
    rounds = played.rounds
    assert played.arm_names == ["small", "medium", "large"]
    assert played.summary["cost"].between(2 * 300, 3 * 300).all()
    assert rounds["latency"].equals(10.0 * (rounds["arm"] + 1))
    assert rounds.query("arm == 2")["round"].min() >= 100 and rounds.query("arm == 0")["round"].max() < 200
    assert np.isfinite(rounds["regret"]).all()


def returning(more, arms=3, **attributes):
    def round_(self, t, rng):
        return [1.0], np.arange(arms), np.arange(arms), more(t) if callable(more) else more

    return type("Own", (bandit_sweep.Environment,), {"round": round_, "horizon": 40} | attributes)


@pytest.mark.parametrize(
    "offered", [[True, False, True], [1, 0, 1], [0, 2], {0, 2}, ["a", "c"], np.r_[1.0, 0, 1]]
)
def test_offers_may_be_flags_numbers_or_names(offered):
    rounds = bandit_sweep.run("uniform", returning({"offered": offered}, arm_names=[*"abc"])).rounds
    assert set(rounds["arm"]) == {0, 2}


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        (returning({"offered": [1, 0]}, arms=2), {}, "could be flags or the arms' numbers"),
        (returning({"offered": []}), {}, "at least one arm should be on offer"),
        (returning({"offered": [5]}), {}, "should have True or False for each of the 3 arms"),
        (returning({"cost": [1, 2, 3]}), {}, "call it 'costs'"),
        (returning({"regret": [1, 2, 3]}), {}, "have their own column 'regret'"),
        (returning({"costs": [1, 2]}), {}, "'costs' should be a number for each of the 3 arms"),
        (returning({"costs": [1, 2, np.nan]}), {}, "costs should be from 0"),
        (returning(lambda t: {"costs": [1, 2, 3]} if t < 2 else {}), {}, r"round 2: .* gave \['costs'\]"),
        (returning({"costs": [1, 2, 3]}), {"env.costs": [1, 2, 3]}, "env.costs should be null"),
        (returning({"costs": [1, 2, 3]}), {"env.budget": 0.9}, "cannot be kept"),
        (returning({"costs": [1, 2, 3]}), {"env.budget": "low"}, "env.budget=low"),
        (returning({}), {"env.budget": 1}, "needs the arms' costs"),
        (returning({}, arm_names=["a", "b"]), {}, "3 arms, and arm_names has 2"),
        (returning([1, 2, 3]), {}, "A fourth item, if any, is a dict"),
    ],
)
def test_a_bad_fourth_item_is_refused(kind, keys, message):
    with pytest.raises(InputError, match=message):
        bandit_sweep.run("uniform", kind, settings=keys)


def test_a_users_environment_takes_list_prices():
    played = bandit_sweep.run(
        "context_free", returning({}), settings={"env.costs": [1, 2, 8], "env.budget": 3}
    )
    assert played.rounds["cost"].tolist() == [[1, 2, 8][arm] for arm in played.rounds["arm"]]
    assert 2.5 < played.rounds["cost"].mean() <= 3


class Shop(bandit_sweep.Environment):
    def __init__(self, budget, costs):
        self.means = np.array([budget, *costs])

    def round(self, t, rng):
        return [1.0], self.means, self.means


def test_a_class_that_has_such_settings_of_its_own_keeps_them():
    rounds = bandit_sweep.run(
        "uniform", Shop, rounds=30, settings={"env.budget": -7, "env.costs": [5]}
    ).rounds
    assert set(rounds["reward"]) == {-7, 5} and "cost" not in rounds


class Documents(bandit_sweep.Environment):
    """Each round has new arms, each with its reward and its cost as features."""

    horizon = 400

    def round(self, t, rng):
        x = rng.random((rng.integers(2, 6), 2))
        return np.c_[x, np.ones(len(x))], x[:, 0], x[:, 0], {"costs": x[:, 1]}


def test_per_arm_contexts_keep_a_budget():
    summary = bandit_sweep.run("linucb", Documents, seed=range(3), settings={"env.budget": 0.33}).summary
    assert summary["cost"].between(0.32 * 400, 0.33 * 400).all() and (summary["reward"] > 0.64 * 400).all()


def test_budgets_and_weights_share_a_pack_and_a_later_command_adds_to_it(command, tmp_path):
    prompts().to_csv(tmp_path / "prompts.csv", index=False)
    keys = [*ON_THE_COMMAND_LINE, "env.path=prompts.csv", "agent=linucb", "seed=0,1", "report=false"]
    keys += ["hydra.sweep.dir=out", "-m"]
    first = command("env.budget=null,3,6", "env.cost_weight=0,0.02", *keys, cwd=tmp_path)
    assert "12 runs in 1 pack" in first.stdout and "mean costs: reward_a" in first.stdout, first.stderr
    assert command("env.budget=3,9", *keys, cwd=tmp_path).returncode == 0
    summary = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert len(summary) == 14 and not (summary["cost"] > 400 * summary["env.budget"]).any()
    plan = json.loads((tmp_path / "out/plans/0002/plan.json").read_text())
    assert all(
        one["config"]["env"]["budget"] == one["settings"]["env.budget"] for one in plan["descriptions"]
    )

    refused = command("env.budget=0.5,3", *keys[:-2], "hydra.sweep.dir=none", "-m", cwd=tmp_path)
    assert refused.returncode == 2 and "cannot be kept" in refused.stderr and not (tmp_path / "none").exists()


def test_a_users_yaml_needs_no_key_for_a_budget(command, tmp_path):
    (tmp_path / "conf/env").mkdir(parents=True)
    (tmp_path / "conf/env/models.yaml").write_text("_target_: priced.Models\n")
    keys = (
        "--config-dir conf env=models agent=linucb env.budget=3,4 wandb.mode=disabled hydra.sweep.dir=out -m"
    )
    done = command(*keys.split(), cwd=tmp_path, env={"PYTHONPATH": __file__.rpartition("/")[0]})
    assert "2 runs in 1 pack" in done.stdout, done.stderr
    assert "large (while on offer)" in pd.read_csv(tmp_path / "out/report/frontier.csv")["agent"].tolist()
    assert "simulated" not in (tmp_path / "out/report/index.html").read_text()
