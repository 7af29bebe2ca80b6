"""A budget is never passed, and is spent well."""

import io

import numpy as np
import pytest
import torch
from priced import Dearest, game_of, prompts, run, table_of
from scipy.optimize import linprog

import bandit_sweep
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.spending import UNLIMITED, Spending
from bandit_sweep.errors import InputError
from bandit_sweep.toolkit import Choice, LaneAgent, LinearAgent, settings
from benchmarks.routing import linear_table, optimum

AGENTS = sorted({path.stem for path in (CONF / "agent").glob("*.yaml")} - {"proposed"})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    prompts().to_csv(path := tmp_path_factory.mktemp("priced") / "prompts.csv", index=False)
    return path


def finished(game):
    game.play()
    assert [outcome.error for outcome in game.outcomes()] == [None] * len(game.lanes)
    return [outcome.columns for outcome in game.outcomes()]


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_keeps_a_budget_and_spends_it(agent, path):
    for columns, budget in zip(
        finished(game_of(agent, path, [Spending(0, 1.5), Spending(0, 3)], rounds=120)), (1.5, 3), strict=True
    ):
        assert budget - 0.3 * (budget - 1) * 2 < columns["cost"].mean() <= budget


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_no_budget_is_passed_whatever_the_costs_and_offers(seed):
    """Costs have heavy tails and any unit, some arms are free or absent, and the budget may be the least."""
    rng = np.random.default_rng(seed)
    rows, arms, unit = rng.integers(30, 150), rng.integers(2, 6), 10.0 ** rng.integers(-8, 8)
    costs = unit * rng.lognormal(rng.normal(0, 2, arms), 2, (rows, arms)) * (rng.random(arms) > 0.15)
    offered = (rng.random((rows, arms)) > 0.3 * (seed % 2)) | (
        np.arange(arms) == rng.integers(arms, size=(rows, 1))
    )
    frame = table_of(np.where(offered, rng.random((rows, arms)), np.nan), costs, x=rng.normal(size=rows))
    order = np.where(offered, costs.mean(0, where=offered), np.inf)
    least = costs[np.arange(rows), order.argmin(1)].mean()
    agent, late = ["linucb", Dearest, "uniform"][seed % 3], {"feedback.delay": 7 * (seed % 4 == 0)}
    for budget in least, least + 0.02 * costs.mean(), least + costs.mean():
        played = run(agent, frame, budget=budget, settings=late)
        assert (played.summary["cost"] <= budget * rows * (1 + 1e-12)).all()
        assert offered[played.rounds["row"], played.rounds["arm"]].all()
    if least:
        with pytest.raises(InputError, match="cannot be kept, as the cheapest arm"):
            run("linucb", frame, budget=0.999 * least)


def test_a_refusal_names_a_budget_that_can_be_typed():
    frame = prompts()
    with pytest.raises(InputError, match=r"cheapest arm, reward_a, costs (\S+) a round") as refusal:
        run("linucb", frame, budget=0.5)
    least = float(str(refusal.value).split("costs ")[1].split()[0])
    assert 0 <= least - frame["cost_a"].mean() < 0.001
    assert (run("linucb", frame, budget=least).summary["status"] == "finished").all()


def test_each_seed_of_a_short_run_is_checked_on_its_own_rows():
    frame = prompts()
    met = run("uniform", frame, seed=range(8), rounds=10).rounds
    needs = frame["cost_a"][met["row"]].to_numpy().reshape(8, 10).mean(1)
    with pytest.raises(InputError, match=f"under seed {needs.argmax()}"):
        run("linucb", frame, seed=range(8), rounds=10, budget=np.sort(needs)[-2:].mean())


def test_the_dual_gives_the_linear_programs_optimum():
    _, means, costs = linear_table(60)
    one_arm_a_row = np.kron(np.eye(60), np.ones(4))
    solved = linprog(-means.ravel(), [costs.ravel()], [2.5 * 60], one_arm_a_row, np.ones(60))
    assert optimum(means, costs, 2.5) == pytest.approx(-solved.fun / 60)


@pytest.mark.parametrize("budget", [1.5, 3])
def test_linucb_comes_within_two_per_cent_of_the_linear_program(budget):
    frame, means, costs = linear_table(5000, seed=1)
    rounds = run("linucb", frame, seed=range(4), budget=budget).rounds
    assert means[rounds["row"], rounds["arm"]].mean() > 0.98 * optimum(means, costs, budget)
    assert 0.99 * budget < rounds["cost"].mean() <= budget


def test_the_unit_of_cost_changes_no_choice():
    frame = prompts()
    in_dollars = frame.assign(**{name: frame[name] * 2.0**-20 for name in frame.filter(like="cost")})
    arms = [
        run("linucb", *one, budget=budget).rounds["arm"]
        for *one, budget in ((frame, 5), (in_dollars, 5 * 2.0**-20))
    ]
    assert arms[0].equals(arms[1]) and arms[0].nunique() == 3


def test_costs_that_were_not_paid_change_no_choice():
    """The pacer is told only each arm's least and highest, and the cheapest arm's."""
    frame = prompts()
    before = run("linucb", frame, seed=0, budget=6).rounds
    for arm, name in (1, "cost_b"), (2, "cost_c"):
        unpaid = np.setdiff1d(
            before["row"][before["arm"] != arm], [frame[name].argmin(), frame[name].argmax()]
        )
        frame.loc[unpaid, name] = frame[name][unpaid].to_numpy()[::-1]
    assert run("linucb", frame, seed=0, budget=6).rounds["arm"].equals(before["arm"])


def test_the_pacer_buys_an_upgrade_where_it_is_cheap():
    """The dear arm is equally better in every row, but costs a tenth as much in half of them."""
    short = np.arange(1000) % 2
    frame = table_of(np.tile([0.2, 0.8], (1000, 1)), np.c_[0 * short, 10 - 9 * short], short=short)
    rounds = run("context_free", frame, budget=0.5).rounds
    assert rounds["arm"][short[rounds["row"]] == 1].mean() > 0.8


def test_a_lane_plays_as_it_does_alone_and_a_budget_that_cannot_bind_changes_nothing(path):
    spendings = [UNLIMITED, Spending(0, 1000), Spending(0.02, None), Spending(0, 4), Spending(0.01, 3)]
    together = finished(game_of("linucb", path, spendings, seeds=[0, 0, 1, 2, 3]))
    for spending, seed, columns in zip(spendings, [0, 0, 1, 2, 3], together, strict=True):
        np.testing.assert_equal(finished(game_of("linucb", path, [spending], seeds=[seed]))[0], columns)
    np.testing.assert_equal(together[0], together[1])


def test_the_kernels_play_as_torch_does(path):
    fused, plain = (finished(game_of("linucb", path, [Spending(0, 4)], kernels=k))[0] for k in (True, False))
    np.testing.assert_array_equal(fused["arm"], plain["arm"])


@pytest.mark.parametrize("conditions", [USUAL, Conditions(delay=9, batch=4, drift_every=70)])
@pytest.mark.parametrize("agent", ["auto", "vw"])
def test_an_interrupted_run_gives_the_same_bits(agent, conditions, path):
    whole, first, second = (
        game_of(agent, path, [Spending(0, 3), Spending(0.02, None)], rounds=150, conditions=conditions)
        for _ in range(3)
    )
    first.play(lambda: first.round == 131)
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    np.testing.assert_equal(finished(second), finished(whole))


def test_a_paced_round_never_waits_for_the_device(path):
    game = game_of(
        "linucb", path, [Spending(0.1, 3)], rounds=5, conditions=Conditions(drift_every=2), device="meta"
    )
    game.play()
    assert game.pacer.account.is_meta and game.round == 5


@settings
class OwnUCB(LinearAgent):
    lam: float = 1.0
    discount: float = 1.0

    def select(self, contexts):
        mean, deviation = self.ridge.mean_and_deviation(contexts)
        return self.best(mean + deviation, contexts)


def test_a_toolkit_agent_is_priced_as_a_built_in_one_is():
    mine = run(OwnUCB, prompts(), budget=5)
    built_in = run("linucb", prompts(), budget=5, settings={"agent.alpha": 1.0, "agent.lam": 1.0})
    assert mine.rounds["arm"].equals(built_in.rounds["arm"])


def test_an_agent_without_scores_is_paced_evenly_and_is_told_so():
    with pytest.warns(UserWarning, match="has no scores to put a price on"):
        costs = run(Dearest, prompts(), seed=0, budget=8).rounds["cost"]
    assert 7.9 < costs.mean() <= 8 and costs[200:].mean() > 6.5


@settings
class Heedless(LaneAgent):
    def select(self, contexts):
        arms = torch.full(contexts.x.shape[:2], 2)
        return Choice(arms, arms)


def test_an_agent_that_ignores_the_offer_fails():
    with pytest.raises(RuntimeError, match="passed the budget"):
        run(Heedless, prompts(), budget=5)
    with pytest.raises(RuntimeError, match="was not on offer in round"):
        run(Heedless, prompts().assign(on=["reward_a", "reward_b|reward_c"] * 200), offered="on")


@pytest.mark.parametrize("agent", ["tree_ucb", "auto", "greedy"])
def test_where_all_arms_pay_alike_a_weight_picks_the_cheapest(agent):
    x = np.arange(400) % 2
    frame = table_of(np.tile(0.5 + 0.5 * x[:, None], 3), np.tile([5.0, 1, 9], (400, 1)), x=x)
    assert (run(agent, frame, cost_weight=0.05).rounds.query("round > 200")["arm"] == 1).mean() > 0.95


@pytest.mark.parametrize("keys", [{"budget": 4}, {"cost_weight": 0.01}])
def test_linucb_is_not_left_on_a_cheap_arm_that_pays_well(keys):
    rewards = (np.random.default_rng(0).random((1000, 2)) < [0.8, 0.97]) * 1.0
    rounds = run("linucb", table_of(rewards, np.tile([1.0, 5], (1000, 1))), seed=range(8), **keys).rounds
    assert rounds["arm"].mean() > 0.55


def test_lots_are_still_drawn_under_a_budget():
    """Otherwise every exploring round of epsilon-greedy would go to the cheapest arm."""
    frame = table_of(np.tile([0.5, 0.0, 0.9], (400, 1)), np.tile([1.0, 2, 10], (400, 1)), x=np.zeros(400))
    arms = run("epsilon_greedy", frame, budget=3, settings={"agent.epsilon": 0.3}).rounds["arm"]
    assert 0.06 < (arms == 1).mean() < 0.2


@pytest.mark.long
def test_auto_beats_the_blind_mix_on_real_prompts(real_data):
    """The mix earns 0.569. Ten seeds' mean has a standard error of 0.002, and another machine's differs."""
    played = bandit_sweep.run("auto", "routing", seed=range(10), settings={"env.budget": 0.3})
    assert played.rounds["reward"].mean() > 0.569 + 0.012
    assert 0.29 < played.rounds["cost"].mean() <= 0.3
