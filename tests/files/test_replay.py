"""Replay against logs whose answers are known."""

import io
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bandit_sweep.agents.linucb import LinUCB
from bandit_sweep.agents.uniform import Uniform
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.replay import ReplayGame
from bandit_sweep.errors import InputError
from bandit_sweep.logs.replay import EVENT, POOL, SLOT, draw_pools
from bandit_sweep.toolkit import Choice, LaneAgent

CPU = torch.device("cpu")


class Rule(LaneAgent):
    """Takes `rule(x, round)` of the first feature, and records that feature."""

    def __init__(self, rule):
        self.rule = rule

    def select(self, contexts):
        x = contexts.x[..., 0]
        return Choice(self.rule(x, self.round).long(), x, {"seen": x})


def always(arm):
    return Rule(lambda x, _: torch.full_like(x, arm))


@pytest.fixture
def logged(make_env, save):
    def logged(arm, click, x=None, chance=None, **keys):
        x = np.zeros(len(arm), int) if x is None else x
        columns = {"arm": arm, "click": np.asarray(click) * 1, "x": x}
        if chance is not None:
            columns["p"] = chance
        keys = {"evaluation": "replay"} | keys
        keys |= {"logging": "uniform"} if chance is None else {"propensity": "p"}
        return make_env("logged", path=save(**columns), arm="arm", reward="click", features=["x"], **keys)

    return logged


def four_arms(events, seed=0):
    rng = np.random.default_rng(seed)
    arm = rng.integers(4, size=events)
    return arm, rng.random(events) < 0.1 * (arm + 1), rng.normal(size=events).round(3)


def finished(agent, env, seeds=(0, 1, 2), rounds=None, chunk=0):
    game = ReplayGame(agent, env, Lanes(seeds, CPU), rounds, chunk)
    game.play()
    return game.outcomes()


class LastArmInLaneOne(Uniform):
    """Two agents for the price of one game."""

    def select(self, contexts):
        choice = super().select(contexts)
        choice.arms.numpy()[1] = 3
        return choice


@pytest.mark.long
def test_a_uniform_log_of_200000_rows(logged, play):
    env = logged(*four_arms(200_000))
    assert env.problem(None).rounds == 50_000
    assert "50,000 rounds" in env.notes()[-1]
    assert env.warnings() == []
    for run, ctr in zip(play(LastArmInLaneOne(), env, (0, 1)), (0.25, 0.40), strict=True):
        assert len(run["reward"]) == pytest.approx(50_000, abs=600)
        assert run["reward"].mean() == pytest.approx(ctr, abs=0.007)


def test_a_lopsided_log_is_corrected(logged, play):
    rng = np.random.default_rng(1)
    arm = (rng.random(40_000) < 0.1) * 1
    click = rng.random(40_000) < np.where(arm, 0.5, 0.1)
    chance = np.where(arm, 0.1, 0.9)
    env = logged(arm, click, chance=chance)
    details = env.describe().details
    assert click.mean() == pytest.approx(0.14, abs=0.005)
    assert details["uniform_ctr"] == pytest.approx((click / chance).sum() / (1 / chance).sum())
    assert details["uniform_ctr_se"] == pytest.approx(
        np.sqrt((0.29 / 0.1 + 0.13 / 0.9) / 4 / 40_000), rel=0.05
    )
    assert env.problem(None).rounds == pytest.approx(4_000, rel=0.03)
    assert env.warnings() == []
    ctr = np.mean([run["reward"].mean() for run in play("uniform", env, range(8))])
    assert ctr == pytest.approx(0.30, abs=0.012)
    assert ctr / details["uniform_ctr"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("pool", [None, 2])
def test_contexts_count_equally_whatever_the_logging_policy_did_in_them(logged, make_agent, pool):
    rng = np.random.default_rng(2)
    x = rng.integers(2, size=12_000)
    chances = np.array([[0.8, 0.1, 0.1], [0.2, 0.3, 0.5]])[x]
    arm = (rng.random((len(x), 1)) > chances.cumsum(1)).sum(1)
    env = logged(arm, x, x, chances[np.arange(len(x)), arm], pool=pool)
    agent = make_agent("uniform") if pool else always(0)  # the log favours arm 0 where x is 0
    runs = [outcome.columns for outcome in finished(agent, env, tuple(range(6)))]
    assert np.mean([run["reward"].mean() for run in runs]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([len(run["arm"]) for run in runs]) == pytest.approx(1200 * 3 / (pool or 3), rel=0.06)


def test_it_is_the_plain_loop(logged):
    arm, click, x = four_arms(5_000)

    def rule(x, clock):
        return ((x > 0) + clock) % 4

    events = []
    for event in range(len(arm)):
        if rule(x[event], len(events)) == arm[event]:
            events.append(event)
    (run,) = finished(Rule(rule), logged(arm, click, x, shuffle=False, scaling="none"), (0,))
    expected = {"arm": arm[events], "reward": click[events], "regret": np.full(len(events), np.nan)}
    np.testing.assert_equal(run.columns, expected | {"event": events, "seen": x[events].astype(np.float32)})


@pytest.fixture
def with_items(logged, save):
    def with_items(events=3_000, **keys):
        rng = np.random.default_rng(3)
        sign, arm, user = np.array([-1, 1] * 3), rng.integers(6, size=events), rng.choice([-1, 1], events)
        items = save(file="items.csv", arm=range(5, -1, -1), sign=sign[::-1])
        return logged(arm, user == sign[arm], user, items=items, **keys)

    return with_items


def test_chunk_and_pack_change_nothing(with_items, make_agent):
    env, agent = with_items(2_200, pool=4), "lints"
    runs = [finished(make_agent(agent), env, chunk=chunk)[1] for chunk in (2, 7, 300)]
    runs += finished(make_agent(agent), env, (1,))
    assert len(runs[0].columns["arm"]) > 450
    for run in runs[1:]:
        np.testing.assert_equal(run, runs[0])


@pytest.mark.parametrize("keys", [{"pool": 4}, {"interactions": False}])
def test_screening_changes_nothing(logged, save, keys):
    class Unscreened(LinUCB):
        def select(self, contexts):  # a rule of its own, for which no event is skipped
            return super().select(contexts)

    rng = np.random.default_rng(4)
    items = save(file="items.csv", arm=range(12), a=[0, 0, 0, *rng.normal(size=9)], b=[1] * 4 + [0] * 8)
    arm, x = rng.integers(12, size=2_500), rng.normal(size=2_500)
    env = logged(arm, rng.random(2_500) < 0.3 + 0.2 * (arm < 3), x, items=items, **keys)  # three arms tie
    screened, plain = (finished(kind(alpha=0.7, lam=1, discount=1), env) for kind in (LinUCB, Unscreened))
    np.testing.assert_equal(screened, plain)


def test_linucb_learns_that_signs_must_agree(with_items, play):
    (run,) = play("linucb", with_items())
    assert run["reward"][-300:].mean() > 0.99
    (run,) = play("linucb", with_items(interactions=False))
    assert run["reward"].mean() == pytest.approx(0.5, abs=0.08)


def test_the_names_of_arms_change_nothing(logged, play):
    arm, click, x = four_arms(1_500)
    runs = []
    for names in ([0, 1, 2], [1, 2, 3], [7, 20, 100], ["a", "B", "c"]):
        env = logged(np.array(names)[arm % 3], click, x)
        runs += play("linucb", env)
        assert env.describe().arm_names == list(map(str, names))
        np.testing.assert_equal(runs[-1]["arm"], arm[runs[-1]["event"]] % 3)
        np.testing.assert_equal(runs[-1], runs[0])


@pytest.mark.parametrize("agent", ["linucb", "npr"])
def test_stopping_and_resuming_gives_the_same_bits(with_items, make_agent, agent):
    env, lanes = with_items(2_100), Lanes((0, 1, 2), CPU)
    whole = finished(make_agent(agent, every=20), env)
    lengths = sorted(len(outcome.columns["arm"]) for outcome in whole)
    assert lengths[0] + 1 < lengths[-1]
    game = ReplayGame(make_agent(agent, every=20), env, lanes, None)
    for stop in (1, 130, lengths[0] + 1, None):  # the third after a lane has run out
        game.play(lambda game=game, stop=stop: game.round == stop)
        saved = io.BytesIO()
        torch.save(game.state_dict(), saved)
        game = ReplayGame(make_agent(agent, every=20), env, lanes, None)
        game.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    assert game.done
    np.testing.assert_equal(game.outcomes(), whole)


class Fragile(Rule):
    """Lane 1 breaks in round `when`, and any lane once it is fed a blank."""

    def __init__(self, when):
        self.when, self.calls, self.errors = when, 0, {}

    def select(self, contexts):
        self.calls += 1
        choice = self.best(self.indifferent(contexts), contexts)
        choice.health[list(self.errors)] = torch.nan
        if self.round >= self.when:
            choice.health[1], choice.arms[1] = torch.nan, 0
        return choice

    def update(self, contexts, choice, reward):
        super().update(contexts, choice, reward)
        self.errors |= {int(lane): "fed a blank" for lane in (~contexts.mask.any(2)[:, 0]).nonzero()}


def test_a_broken_lane_fails_alone_and_one_that_ran_out_does_not(logged):
    env = logged(*four_arms(1_000))
    sound = finished(Fragile(10**9), env)
    assert [outcome.error for outcome in sound] == [None] * 3
    assert len({len(outcome.columns["arm"]) for outcome in sound}) > 1
    broken = finished(Fragile(5), env)
    assert broken[1].error
    assert len(broken[1].columns["arm"]) == 6
    np.testing.assert_equal([broken[0], broken[2]], [sound[0], sound[2]])


def test_non_finite_scores_end_the_scan_at_once(logged):
    class Broken(Rule):
        def select(self, contexts):
            self.rule.append(1)
            x = contexts.x[..., 0]
            return Choice(torch.full_like(x, 9).long(), x * torch.nan)

    calls = []
    outcomes = finished(Broken(calls), logged(*four_arms(5_000)))
    assert all("not finite in round 0" in outcome.error for outcome in outcomes)
    assert len(calls) == 1


def test_a_run_without_a_round_fails(logged):
    env = logged([0, 1] * 4, [1] * 8, [1, 0] * 4)
    assert "no event" in finished(Rule(lambda x, _: x), env)[0].error


def test_rounds_is_a_prefix_and_cannot_pass_the_log(logged, play):
    env = logged(*four_arms(2_000))
    (short,), (whole,) = play("uniform", env, rounds=100), play("uniform", env)
    np.testing.assert_equal(short, {name: values[:100] for name, values in whole.items()})
    with pytest.raises(InputError, match=r"rounds=501: .* about 500 rounds"):
        env.problem(501)


@pytest.mark.parametrize("by", ["arm", "reward"])
def test_a_sorted_log_is_shuffled_or_warned_of(logged, play, by):
    arm, click, _ = four_arms(8_000)
    order = np.argsort(arm if by == "arm" else click, kind="stable")
    runs = play("uniform", logged(arm[order], click[order]), range(4), rounds=600)
    assert np.mean([run["reward"] for run in runs]) == pytest.approx(0.25, abs=0.03)
    assert f"sorted by {by}" in str(logged(arm[order], click[order], shuffle=False).warnings())
    assert logged(arm, click, shuffle=False).warnings() == []


@pytest.mark.parametrize("events", [2, 6, 2048, 2310])
def test_each_seed_meets_every_event_once(logged, events):
    replay = logged(np.arange(events) % 2, np.ones(events)).replay
    orders = [np.concatenate([replay.deal(seed, index)[:, EVENT] for index in (0, 1)]) for seed in range(20)]
    assert all(sorted(order) == list(range(events)) for order in orders)
    assert len({tuple(order) for order in orders}) >= min(events, 20)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(2, 40), st.integers(0, 40))
def test_a_pool_holds_the_shown_item_and_no_item_twice(size, spare):
    rng = np.random.default_rng(size)
    shown = rng.integers(size + spare, size=50)
    pools = draw_pools(shown, size + spare, size, rng)
    for item, pool in zip(shown, pools.tolist(), strict=True):
        assert len(set(pool)) == size
        assert {item} <= set(pool) <= set(range(size + spare))


def test_every_ordered_pool_is_equally_likely():
    pools = draw_pools(np.full(36_000, 2), 5, 3, np.random.default_rng(0))
    seen, counts = np.unique(pools, axis=0, return_counts=True)
    assert list(map(tuple, seen)) == [pool for pool in itertools.permutations(range(5), 3) if 2 in pool]
    assert stats.chisquare(counts).pvalue > 0.01


def test_contexts_are_products_of_the_files_features(logged, save):
    items = save(file="items.csv", arm=["b", "unseen", "A"], v=[3, 9, 2])
    env = logged(["a", "b"], [1, 0], [5, 7], items=items, scaling="none", shuffle=False)
    tickets = env.replay.deal(0, 0)
    contexts = env.replay.open(Lanes((0,), CPU))(tickets[None])
    assert contexts.x[0].tolist() == [[[10, 5, 2, 1], [15, 5, 3, 1]], [[14, 7, 2, 1], [21, 7, 3, 1]]]
    assert (tickets[:, SLOT].tolist(), tickets[:, POOL:].tolist()) == ([0, 1], [[1, 2], [1, 2]])
    assert "never shows 'unseen'" in str(env.warnings())


def test_every_tensor_is_made_on_the_lanes_device(logged, with_items):
    for make in (lambda: logged(*four_arms(50), pool=2), lambda: with_items(50, interactions=False)):
        replay = make().replay
        contexts = replay.open(Lanes((0,), torch.device("meta")))(replay.deal(0, 0)[None])
        assert (contexts.x.device.type, contexts.mask.device.type) == ("meta", "meta")
        elsewhere = SimpleNamespace(device=torch.device("cuda"), put=torch.from_numpy)  # takes torch's path
        ours, theirs = (
            replay.open(lanes)(replay.deal(0, 0)[None]) for lanes in (Lanes((0,), CPU), elsewhere)
        )
        assert torch.equal(ours.x, theirs.x)


def test_tiny_propensities_are_named_even_where_enough_rounds_are_left(logged):
    arm = np.arange(60_000) % 50 == 0
    (warning,) = logged(arm, np.ones(60_000), chance=np.where(arm, 0.02, 0.98)).warnings()
    assert "goes unused. Tiny propensities" in warning


def test_warnings_name_the_cause(logged):
    arm, click, _ = four_arms(4_000)
    assert "too few to rank" in logged(arm[:800], click[:800]).warnings()[0]
    chance = np.full(4_000, 0.25)
    chance[17] = 0.005
    assert "Tiny propensities are the cause: the least, 0.005 in event 17" in str(
        logged(arm, click, chance=chance).warnings()
    )
    chance[17] = 1e-9
    with pytest.raises(InputError, match=r"no event.*Tiny propensities"):
        logged(arm, click, chance=chance).problem(None)
    for env in (lambda: logged(arm > 0, click), lambda: logged(arm, click, chance=np.full(4_000, 0.5))):
        assert "as often as its chances imply" in str(env().warnings())
        assert "contradicts" in env().describe().preprocessing
