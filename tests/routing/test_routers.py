"""A policy keeps its run's weight on cost, and a price that holds it to its budget."""

import pickle

import numpy as np
import pytest
from priced import Dearest, prompts, run, table_of

import bandit_sweep
from bandit_sweep.errors import InputError

NEW = prompts(4000, seed=1)


def policy_of(agent, frame=None, **keys):
    played = run(agent, prompts(1000) if frame is None else frame, seed=0, **keys)
    return played.policy(played.summary["run"][0])


def of_chosen(chosen, name, rows=NEW):
    return rows.filter(like=f"{name}_").to_numpy()[np.arange(len(rows)), chosen["arm"].map("abc".find)]


def choose(policy, rows=NEW, **options):
    chosen = policy.select(rows[["hard", "length"]], seed=0, **options)
    return chosen.assign(arm=chosen["arm"].str[-1])


@pytest.mark.parametrize("agent", ["auto", "linucb", "neural_ucb", "context_free", "squarecb"])
@pytest.mark.parametrize("budget", [2, 7])
def test_a_saved_router_spends_its_budget_on_new_prompts(agent, budget, tmp_path):
    policy = policy_of(agent, budget=budget)
    policy.save(tmp_path / "router")
    chosen = choose(bandit_sweep.load_policy(tmp_path / "router"))
    assert chosen.equals(choose(policy)) and chosen.equals(choose(pickle.loads(pickle.dumps(policy))))
    assert of_chosen(chosen, "cost").mean() == pytest.approx(budget, rel=0.1)
    assert "cost at a price of" in repr(policy)


@pytest.mark.parametrize(
    ("agent", "budget"), [("context_free", 1), ("context_free", 2), ("linucb", 1), ("linucb", 9), ("auto", 6)]
)
def test_it_keeps_its_budget_through_updates(agent, budget, tmp_path):
    """With list prices and one flag, its spending jumps with the least change in a prediction."""
    policy = policy_of(
        agent, prompts(1000).assign(length=1), costs=[1, 4, 20], features=["hard", "length"], budget=budget
    )
    for batch in NEW[:1], NEW[1:20], NEW[20:300], NEW[300:900]:
        chosen = choose(policy, batch := batch.assign(length=1), epsilon=0.2)
        policy.update(
            batch, "reward_" + chosen["arm"], of_chosen(chosen, "reward", batch), chosen["propensity"]
        )
        policy.save(tmp_path / "router")
        policy = bandit_sweep.load_policy(tmp_path / "router")
        spent = choose(policy, NEW.assign(length=1))["arm"].map({"a": 1, "b": 4, "c": 20}).mean()
        assert spent == pytest.approx(budget, rel=0.1)


def test_when_a_model_grows_dearer_it_is_used_less():
    """At its old price it would spend over 11. The old costs in its regression leave it near 8."""
    policy = policy_of("linucb", budget=7)
    policy.update(NEW, ["reward_c"] * len(NEW), NEW["reward_c"], costs=2 * NEW["cost_c"])
    assert of_chosen(choose(policy), "cost", NEW.assign(cost_c=2 * NEW["cost_c"])).mean() == pytest.approx(
        7, rel=0.25
    )


def test_where_spending_jumps_past_the_budget_it_draws_with_exact_propensities():
    frame = table_of(np.tile([0.2, 0.8], (200, 1)), np.tile([1.0, 5], (200, 1)), hard=1, length=1)
    chosen = choose(policy_of("context_free", frame, budget=2), NEW.assign(hard=1, length=1))
    assert chosen.groupby("arm")["propensity"].mean().tolist() == pytest.approx([0.75, 0.25])
    assert (chosen["arm"] == "b").mean() == pytest.approx(0.25, abs=0.03)


def test_with_a_weight_it_chooses_by_net_reward_and_predicts_the_tables_own():
    policy = policy_of("linucb", cost_weight=0.01, settings={"agent.alpha": 1.0})
    chosen, rows = choose(policy), NEW.query("hard == 1")
    assert ((chosen["arm"] == "c") == NEW["hard"]).mean() > 0.9
    assert policy.predict(rows)["reward_c"].mean() == pytest.approx(0.9, abs=0.08)


def test_an_arm_that_the_run_could_never_afford_is_not_taken_to_be_free():
    frame = prompts(1000)
    chosen = choose(policy_of("auto", frame.assign(cost_c=1e4 * frame["cost_c"]), budget=2))
    assert set(chosen["arm"]) == {"a", "b"}


def test_updates_teach_it_new_costs_and_a_bad_one_changes_nothing():
    policy, rows = (
        policy_of("linucb", cost_weight=0.01, settings={"agent.alpha": 1.0}),
        NEW.query("hard == 1"),
    )
    before = policy.predict(rows)
    assert (choose(policy, rows)["arm"] == "c").mean() > 0.9
    with pytest.raises(InputError, match="its cost is -1"):
        policy.update(rows, ["reward_c"] * len(rows), rows["reward_c"], costs=[-1] * len(rows))
    assert policy.predict(rows).equals(before)
    policy.update(rows, ["reward_c"] * len(rows), rows["reward_c"])
    assert (choose(policy, rows)["arm"] == "c").mean() > 0.9
    policy.update(rows, ["reward_c"] * len(rows), rows["reward_c"], costs=20 * rows["cost_c"])
    assert (choose(policy, rows)["arm"] == "c").mean() < 0.1
    assert policy.predict(rows)["reward_c"].mean() == pytest.approx(0.9, abs=0.08)


def test_it_keeps_to_the_offers_and_refuses_an_arm_whose_cost_it_cannot_know():
    policy = policy_of("linucb", budget=7)
    assert set(choose(policy, offered=["reward_b", "reward_c"])["arm"]) <= {"b", "c"}
    with pytest.raises(InputError, match="a new arm's is unknown"):
        policy.add_arms(["reward_d"])


@pytest.mark.filterwarnings("ignore:agent=Dearest")
@pytest.mark.parametrize(
    ("agent", "why"), [(Dearest, "no scores to put a price on"), ("uniform", "no price holds")]
)
def test_no_policy_is_kept_that_would_pass_its_budget(agent, why):
    with pytest.raises(InputError, match=why):
        policy_of(agent, budget=3)
