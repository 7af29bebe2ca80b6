"""Arms come and go after the run, and a policy says what it expects of each."""

import copy

import numpy as np
import pandas as pd
import pytest
from customers import AGENTS, ARMS, ITEMS, clicks, customers, log_policy, table_policy
from own_agents import Borrower, Counter, linear

import bandit_sweep
from bandit_sweep.errors import InputError

QUICK, SILENT = ("linucb", "auto", "vw"), ("uniform", "vw")
every_agent = pytest.mark.parametrize(
    "agent", [a if a in QUICK else pytest.param(a, marks=pytest.mark.long) for a in AGENTS]
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = customers(300, seed=7)
SHELF = pd.DataFrame({"arm": list("abcdef"), "quality": [1.0, 2.0, 3.0, 4.0, 5.0, 0.0]})


def shelf_policy(agent, items=SHELF, **keys):
    """Clicks follow an item's quality, and the log shows only the first four."""
    rng = np.random.default_rng(0)
    shown = rng.integers(4, size=1500)
    log = clicks(1500).assign(arm=SHELF["arm"].to_numpy()[shown], chance=0.25, offer="a|b|c|d")
    log["click"] = rng.random(1500) < 0.15 * (shown + 1)
    return log_policy(
        agent, log, {"env.items": items, "env.evaluation": "offline", "env.features": ["city"]} | keys
    )


def reloaded(policy, folder):
    policy.save(folder / "policy", keep_rows=policy._agent.needs_rows)
    return bandit_sweep.load_policy(folder / "policy", trust=True)


@every_agent
def test_an_item_that_was_never_logged_is_judged_by_its_features(agent, tmp_path):
    policy = reloaded(shelf_policy(agent), tmp_path)
    assert set(policy.select(ROWS, 1.0)["arm"]) == set("abcdef")
    assert set(policy.select(ROWS, explore=True, seed=0)["arm"]) >= {"e", "f"}
    if agent not in (*SILENT, "context_free"):
        assert (policy.predict(ROWS)["e"] > policy.predict(ROWS)["f"]).all()
    if agent in ("linucb", "lints", "auto"):
        assert (policy.select(ROWS)["arm"] == "e").all()
    policy.update(ROWS[:2], ["e", "f"], [1, 0], [0.5, 0.5])
    assert policy._agent.round == 1502


def test_an_added_item_is_as_one_that_the_file_had(tmp_path):
    whole, later = shelf_policy("linucb"), reloaded(shelf_policy("linucb", SHELF[:4]), tmp_path)
    later.add_arms(SHELF[::-1].set_index("arm"))
    pd.testing.assert_frame_equal(
        reloaded(later, tmp_path).predict(ROWS)[list("abcdef")], whole.predict(ROWS)
    )
    for arms, message in [
        (["g"], "pass a frame with the columns 'arm', 'quality'"),
        (pd.DataFrame({"arm": ["g"]}), "needs 'quality'"),
        (pd.DataFrame({"arm": ["g", "g"], "quality": 1}), "a second row for 'g'"),
        (pd.DataFrame({"arm": ["g"], "quality": "high"}), "holds 'high'"),
        (pd.DataFrame({"name": ["g"], "quality": 1}), "in the column 'arm'"),
    ]:
        with pytest.raises(InputError, match=message):
            later.add_arms(arms)
    assert later.predict(ROWS).shape == (300, 6)


def test_an_item_takes_new_features_but_not_absurd_ones():
    policy = shelf_policy("linucb")
    before = policy.predict(ROWS)
    with pytest.warns(UserWarning, match="'quality' holds 400, beyond training's range of 1 to 4"):
        policy.add_arms(pd.DataFrame({"arm": ["A", "g"], "quality": [3, 400]}))
    np.testing.assert_allclose(policy.predict(ROWS), before[list("cbcdefd")], rtol=1e-6)


@every_agent
def test_a_new_name_is_explored_and_wins_where_it_pays(agent, tmp_path):
    log = clicks(900).assign(click=lambda log: log["click"] * 0.5)
    policy = log_policy(agent, log, {"env.evaluation": "offline"})
    before = policy.select(ROWS, seed=0)
    policy.add_arms(["gift", "mail"])
    if agent not in SILENT:
        pd.testing.assert_frame_equal(policy.select(ROWS, seed=0), before)
    for rule in ({"epsilon": 0.4}, {"explore": True}):
        assert (policy.select(ROWS, seed=1, **rule)["arm"] == "gift").mean() > 0.04
    policy, oslo = reloaded(policy, tmp_path), ROWS["city"] == "Oslo"
    policy.update(ROWS, ["gift"] * 300, 1.0 * oslo)
    policy.add_arms("voucher")
    chosen = reloaded(policy, tmp_path).select(ROWS, seed=0)["arm"]
    if agent != "uniform":
        least = 0.5 if agent == "vw" else 0.8  # VW's own rule goes on exploring.
        assert (chosen[oslo] == "gift").mean() > least and (chosen[~oslo] == "gift").mean() < 0.2


@pytest.mark.parametrize(("agent", "model"), [(Counter, "mlp"), (Borrower, "mlp"), ("greedy", linear)])
def test_a_users_class_meets_no_arm_that_it_does_not_know(agent, model):
    policy = table_policy(agent, customers(60), model=model)
    policy.add_arms(["gift"])
    chosen = policy.select(ROWS, 0.5, seed=0)
    policy.update(ROWS, chosen["arm"], np.ones(300), chosen["propensity"])
    assert (
        set(chosen["arm"]) == {*ARMS, "gift"} and (policy.select(ROWS, offered="gift")["arm"] == "gift").all()
    )


@pytest.mark.parametrize("agent", ["linucb", "squarecb"])
def test_with_new_arms_each_comes_as_often_as_its_propensity_says(agent):
    policy = table_policy(agent, customers(100))
    policy.add_arms(["gift", "voucher"])
    chosen = policy.select(ROWS.iloc[[0] * 6000], 0.2, offered=["call", "mail", "gift"], explore=True, seed=0)
    chances = chosen.groupby("arm")["propensity"].first()
    assert chances.sum() == pytest.approx(1) and chances["gift"] == pytest.approx(0.8 * 0.1 + 0.2 / 3)
    assert chosen["arm"].value_counts(normalize=True).to_dict() == pytest.approx(chances.to_dict(), abs=0.02)


@every_agent
@pytest.mark.parametrize("items", [None, ITEMS], ids=["shared", "items"])
def test_it_takes_the_best_predicted_of_the_arms_that_are_offered(agent, items):
    policy = log_policy(agent, clicks(450).eval("click = 100 + 50 * click"), {"env.items": items})
    chosen = policy.select(ROWS, offered=["none", "call"])
    assert set(policy.select(ROWS, 0.5, offered=["none", "call"], explore=True)["arm"]) == {"none", "call"}
    if agent in SILENT:
        with pytest.raises(InputError, match="predicts no rewards"):
            policy.predict(ROWS)
        return
    predicted = policy.predict(ROWS)
    assert list(predicted) == ARMS and predicted.index.equals(ROWS.index)
    of_chosen = predicted.to_numpy()[np.arange(300), chosen["arm"].map(ARMS.index)]
    np.testing.assert_allclose(of_chosen, predicted[["none", "call"]].max(axis=1), rtol=1e-6)
    assert (110 if agent == "context_free" else 120) < predicted.max(axis=1).mean() < 160


@pytest.mark.parametrize("items", [None, SHELF], ids=["shared", "items"])
def test_offered_narrows_the_rows_own_column_or_stands_in_for_it(items):
    policy, rows = shelf_policy("linucb", items, **{"env.offered": "offer"}), ROWS[:4]
    offers = rows.assign(offer=["a|b|c", "a|d", "a", "b|c|d"])
    assert policy.select(offers, offered=("a", "b", "d"))["arm"].tolist() == list("bdad")
    assert policy.select(rows, offered=[["a"], ["b", "a"], ["c"], ["a", "d"]])["arm"].tolist() == list("abcd")
    assert (policy.select(offers, 1.0, offered={"a", "b"})["propensity"] == [0.5, 1, 1, 1]).all()
    assert policy.select(rows, offered=offers["offer"])["arm"].tolist() == list("cdad")
    policy.update(rows, list("abcd"), [0, 0, 1, 1])
    assert policy.select(rows[:0], offered=["a"]).empty and copy.deepcopy(policy).predict(rows).equals(
        policy.predict(rows)
    )
    for frame, offered, message in [
        (rows, None, "needs 'offer'"),
        (rows, [], "one or more"),
        (rows, {"a": False}, "not a dict"),
        (rows, [["a"], None, ["a"], ["b"]], "row 1 .*offers no arm"),
        (rows, ["a", "z"], "no arm 'z'.*add_arms"),
        (rows, [["a"]] * 3, "each of the 4 rows"),
        (offers, ["d"], "row 0 .*none of the arms"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.select(frame, offered=offered)
