"""Offline evaluation against logs whose answers are known."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.evaluations import OFFLINE
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game
from bandit_sweep.errors import InputError
from bandit_sweep.logs.folds import Folds
from bandit_sweep.models.reward_model import RewardModel
from bandit_sweep.toolkit import bulk
from benchmarks._made_up_logs import World

BLIND = {"uniform", "proposed", "context_free"}
LEARNERS = sorted({file.stem for file in (CONF / "agent").glob("*.yaml")} - BLIND)
QUICK = ("linucb", "neural_ucb", "auto")
SKILLED = World(least=0.05, signal=3)


def estimates_of(run):
    totals = OFFLINE.totals(run, {})
    return {name: totals[name] for name in OFFLINE.further_totals}


@pytest.fixture
def offline(tmp_path):
    """Makes a game of a frame."""

    def offline(agent, log, seeds=(0,), world=SKILLED, **keys):
        log.to_parquet(path := tmp_path / f"log{len(list(tmp_path.iterdir()))}.parquet")
        keys = {key.replace("__", ".") if "__" in key else f"env.{key}": value for key, value in keys.items()}
        choices = {"agent": agent, "env": "logged", "model": "mlp", "update": "adam"}
        config = compose(choices, world.settings(path) | {"env.evaluation": "offline"} | keys)
        env = build_env(config)

        def make():
            return new_game(build_agent(config), env, Lanes(tuple(seeds), torch.device("cpu")), None)

        game = make()
        game.play()
        return SimpleNamespace(game=game, env=env, make=make, runs=[run.columns for run in game.outcomes()])

    return offline


def test_linucbs_estimates_are_those_of_a_plain_loop(offline):
    log = SKILLED.log(600)
    played = offline("linucb", log, scaling="none", agent__lam=2.0, agent__alpha=5.0)
    x = np.column_stack([log[SKILLED.names].astype(np.float32), np.ones(600)])
    arm, click, chance = (log[name].to_numpy() for name in ("arm", "click", "chance"))

    def coefficients(rows):
        weights = chance[rows] ** -0.5 / np.mean(chance[rows] ** -0.5)
        by_arm = [(x[rows] * (weights * (arm[rows] == one))[:, None]).T for one in range(4)]
        return np.array([np.linalg.solve(a @ x[rows] + 2 * np.eye(5), a @ click[rows]) for a in by_arm])

    chosen, q = np.full(600, -1), np.zeros((600, 4))
    for fold in range(5):
        training, judged = played.env.folds.split(0, fold)
        chosen[judged] = (x[judged] @ coefficients(training).T).argmax(1)
        q[judged] = RewardModel(x[:, :].astype(np.float32), arm, click * 1.0, 4, training)(judged)
    weight, direct = (chosen == arm) / chance, q[np.arange(600), chosen]
    assert played.runs[0]["arm"].tolist() == chosen.tolist()
    single = played.runs[0]["single_arm_weight"] > 0
    for fold in range(5):  # Each plays one arm, whose terms are doubly robust too.
        judged = played.env.folds.split(0, fold).judged
        (own,) = set(arm[judged][single[judged]])
        terms = q[:, own] + (arm == own) / chance * (click - q[:, own])
        np.testing.assert_allclose(played.runs[0]["single_arm_reward"][judged], terms[judged])
    assert estimates_of(played.runs[0]) == pytest.approx(
        {
            "value": np.mean(direct + weight * (click - q[np.arange(600), arm])),
            "ips": np.mean(weight * click),
            "snips": np.sum(weight * click) / np.sum(weight),
            "direct": direct.mean(),
        }
    )
    np.testing.assert_allclose(played.game.agent.ridge.mean[0], coefficients(np.arange(600)), atol=1e-9)


def test_the_reward_model_finds_a_slope_and_ignores_noise():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(5, 100, size=(4_000, 20)).astype(np.float32), rng.integers(3, size=4_000)
    means = np.column_stack([x[:, 0] / 100, np.ones(4_000), np.zeros(4_000)])
    rewards = means[np.arange(4_000), arm] + rng.normal(size=4_000)
    errors = RewardModel(x, arm, rewards, 3, np.arange(3_000))(np.arange(3_000, 4_000)) - means[3_000:]
    assert np.sqrt(np.square(errors).mean()) < 0.2


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 99), st.integers(20, 60), st.booleans())
def test_no_fold_is_judged_by_one_that_met_its_units(seed, count, shuffle):
    rng = np.random.default_rng(seed)
    units = np.concatenate([np.arange(count), rng.integers(count, size=200) ** 2 // count])
    folds = Folds(type("Log", (), {"units": units, "__len__": lambda _: len(units)})(), shuffle)
    splits = [folds.split(seed, fold) for fold in folds.judged]
    for fold, (training, judged) in zip(folds.judged, splits, strict=True):
        assert not set(units[training]) & set(units[judged])
        assert len(training) == len(folds.split(seed + 1, fold).training) > 0
        assert len(judged) <= folds.largest
        assert shuffle or not len(judged) or units[training].max() < units[judged].min()
    judged = np.concatenate([split.judged for split in splits])
    assert len(set(judged)) == len(judged) == len(units) - (0 if shuffle else len(splits[0].training))


@pytest.mark.parametrize(
    "agent", [pytest.param(a, marks=[pytest.mark.long] * (a not in QUICK)) for a in LEARNERS]
)
def test_every_agent_learns_resumes_and_can_go_on_learning(offline, agent, monkeypatch):
    monkeypatch.setattr(bulk, "STEPS", (256, 256))
    played = offline(agent, World(signal=3).log(500), world=World())
    (run,), game = played.runs, played.game
    assert estimates_of(run)["value"] > run["logged_reward"].mean() + 0.1
    assert game.agent.round == 500

    first, second, file = played.make(), played.make(), io.BytesIO()
    first.play(lambda: first.round >= 250)
    first.play(lambda: True)  # into the next fold
    assert not first.done and not len(first.outcomes()[0].columns["arm"])
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    second.play()
    np.testing.assert_equal(second.outcomes(), game.outcomes())

    replay = played.env.replay
    with torch.inference_mode():
        for event in range(3):
            contexts = replay.open(game.lanes)(replay.tickets(np.array([[event]])))
            game.agent.draw()
            choice = game.agent.select(contexts)
            assert choice.health.isfinite().all()
            game.agent.update(contexts, choice, torch.ones(1, 1, dtype=torch.float64))


class Tallies(bandit_sweep.Agent):
    """Remembers every row, and otherwise guesses."""

    def __init__(self, rng):
        self.rng, self.paid = rng, {}

    def select(self, context):
        return self.paid.get(context.x.tobytes(), self.rng.choice(context.arms))

    def update(self, context, arm, reward):
        if reward:
            self.paid[context.x.tobytes()] = arm


@pytest.mark.parametrize("agent", [*QUICK, Tallies])
def test_a_seed_is_judged_alike_alone_and_in_a_pack(offline, agent, monkeypatch):
    monkeypatch.setattr(bulk, "STEPS", (128, 128))
    log = SKILLED.log(150).assign(user=np.arange(150) ** 2 // 500)
    alone, together = (offline(agent, log, seeds, unit="user").runs for seeds in [(7,), (5, 7)])
    for name, values in alone[0].items():
        np.testing.assert_allclose(together[1][name], values, atol=1e-9)
    assert (together[0]["direct"] != alone[0]["direct"]).any()


def test_an_agent_gains_nothing_by_learning_rows_by_heart(offline):
    (run,) = offline(Tallies, World(signal=0, copies=8).log(1_600)).runs
    assert estimates_of(run)["value"] == pytest.approx(run["logged_reward"].mean(), abs=0.06)


def test_a_failing_agent_fails_its_lane_with_the_cause(offline):
    class Moody(Tallies):
        def select(self, context):
            return 0 if self.rng.bit_generator.seed_seq.entropy else 1 / 0

    game = offline(Moody, SKILLED.log(100), (0, 1)).game
    assert "ZeroDivisionError" in game.outcomes()[0].error
    assert isinstance(game.cause(0), ZeroDivisionError)
    assert game.outcomes()[1].error is None


@pytest.mark.parametrize("agent", QUICK)
def test_what_only_the_logger_knew_does_not_mislead_a_learner(offline, agent, monkeypatch):
    """Arm 0 is better for everyone, but keen users were mostly shown arm 1, and no feature tells of them."""
    monkeypatch.setattr(bulk, "STEPS", (1024, 1024))
    rng = np.random.default_rng(0)
    keen, usual = rng.random(8_000) < 0.5, rng.random(8_000) < 0.9
    log = pd.DataFrame({"arm": 1 * (keen == usual), "chance": np.where(usual, 0.9, 0.1)})
    log["click"] = 1 * (rng.random(8_000) < 0.2 + 0.6 * keen - 0.15 * log["arm"])
    assert log.groupby("arm")["click"].mean().idxmax() == 1
    assert set(offline(agent, log, features=[]).runs[0]["arm"]) == {0}


@pytest.mark.long
@pytest.mark.parametrize("curved", [False, True])
def test_auto_trusts_its_network_only_where_no_line_will_do(offline, curved):
    log = World(signal=0).log(4_000)
    score = (log["x0"] * log["x1"] if curved else log["x0"]) * np.where(log["arm"] % 2, 3, -3)
    log["click"] = 1 * (np.random.default_rng(0).logistic(size=4_000) < score)
    played = offline("auto", log)
    network, mean, firm, weak, *_ = played.game.agent.blend.mean[0, 0].tolist()
    assert min(network, mean, firm, weak) >= 0
    assert network > 0.8 if curved else firm + weak > 0.4
    assert estimates_of(played.runs[0])["value"] > (0.7 if curved else 0.8)


def test_a_random_policy_is_valued_by_its_chances(offline):
    log = SKILLED.log(800)
    (run,) = offline("uniform", log).runs
    np.testing.assert_allclose(run["weight"], 0.25 / log["chance"])
    assert np.bincount(run["arm"]) == pytest.approx([200] * 4, abs=45)


def test_in_the_files_order_the_future_teaches_nothing(offline):
    log = World(signal=1).log(2_000)
    other = log.assign(
        click=log["click"].where(log.index < 1_600, log["click"].sample(frac=1, random_state=0).to_numpy())
    )
    first, second = (offline("linucb", one, shuffle=False, time=False).runs[0] for one in (log, other))
    assert first["event"].tolist() == list(range(400, 2_000))
    assert first["arm"].tolist() == second["arm"].tolist()


def test_an_agent_that_forgets_is_taught_in_order(offline):
    log = World(signal=0).log(500)
    log["click"] = (log["arm"] == (log.index >= 400)) * 1
    kept = [
        offline("linucb", log, shuffle=False, time=False, features=[], agent__discount=d).game.agent
        for d in (1, 0.95)
    ]
    assert [int(agent.ridge.mean.argmax()) for agent in kept] == [0, 1]


def test_rewards_keep_their_units(offline):
    log = SKILLED.log(500)
    plain, priced = (offline("linucb", one).runs[0] for one in (log, log.assign(click=log.click * 50 - 80)))
    np.testing.assert_allclose(priced["reward"], plain["reward"] * 50 - 80)


@pytest.mark.parametrize("items", [False, True])
def test_only_arms_on_offer_are_chosen_and_proposals_are_followed(offline, tmp_path, items):
    rng = np.random.default_rng(0)
    pools = [rng.choice(list("abcde"), size, replace=False).tolist() for size in rng.integers(2, 5, size=900)]
    log = pd.DataFrame({"pool": pools, "arm": [rng.choice(pool) for pool in pools], "mine": map(min, pools)})
    log = log.assign(click=log["arm"].map(ord) - 97.0, chance=[1 / len(pool) for pool in pools])
    keys = {"features": [], "offered": "pool", "proposed": "mine"}
    if items:
        pd.DataFrame({"arm": list("abcde"), "size": range(5)}).to_csv(tmp_path / "items.csv", index=False)
        keys["items"] = str(tmp_path / "items.csv")
    for agent, rule in {"linucb": max, "proposed": min}.items():
        (run,) = offline(agent, log, **keys).runs
        assert run["arm"].tolist() == [ord(rule(pool)) - 97 for pool in pools]
        assert estimates_of(run)["value"] == pytest.approx(run["arm"].mean(), abs=0.02)
        (replayed,) = offline(agent, log, evaluation="replay", **keys).runs
        assert (replayed["arm"] == run["arm"][replayed["event"]])[50:].mean() > 0.95
        assert len(replayed["arm"]) == pytest.approx(900 / 4, rel=0.2)
    joined = log.assign(pool=[" | ".join(pool) for pool in pools])
    np.testing.assert_equal(
        offline("proposed", joined, propensity=None, logging="uniform", **keys).runs[0], run
    )


def test_a_file_of_users_gives_what_one_merged_file_does(offline, tmp_path):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user": range(70), "age": rng.integers(18, 80, 70), "zone": np.arange(70) % 3})
    users.loc[69, "zone"] = 9  # of a user whom the log lacks
    log = SKILLED.log(600).assign(user=rng.choice([*range(60), 99, np.nan], 600))
    users[::-1].to_csv(path := tmp_path / "users.csv", index=False)
    keys = {"features": ["zone", "x0", "age"], "categorical": ["zone"], "unit": "user"}
    apart = offline("linucb", log, users=str(path), **keys)
    merged = offline("linucb", log.merge(users, how="left", on="user"), **keys)
    np.testing.assert_equal(apart.env.log.users, merged.env.log.users)
    np.testing.assert_equal(apart.runs, merged.runs)
    keys |= {"hashed": ["user", "age"], "hash_size": 8}
    hashed = [offline("uniform", log, users=str(path), **keys).env.log.users]
    hashed.append(offline("uniform", log.merge(users, how="left", on="user"), **keys).env.log.users)
    np.testing.assert_equal(*hashed)
    lacking = (~log["user"].isin(users["user"])).sum()
    assert f"no row for the user of {lacking} of 600 events" in str(apart.env.warnings())
    assert apart.env.summary.units == 61 + log["user"].isna().sum()

    for table, message in [
        (pd.concat([users, users[3:4]]), "line 72: a second row for '3'"),
        (users.assign(user=users["user"] + 1_000), "has none of the log's user"),
        (users.assign(x0=1), "both .* have that column"),
    ]:
        table.to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            offline("linucb", log, users=str(path), **keys)


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"pool": "0|1|2"}, {"offered": "pool"}, r"row \d+: the arm '3' was shown, but column 'pool' holds"),
        ({"pool": None}, {"offered": "pool"}, "row 1: the arm"),
        ({"mine": 7}, {"proposed": "mine"}, "row 1: column 'mine' holds '7', but env.proposed"),
        ({"mine": ""}, {"proposed": "mine"}, "row 1: column 'mine' is empty"),
        ({"mine": 0}, {"proposed": "mine", "offered": "arm"}, "the proposed arm, '0', was not on offer"),
        ({"user": 1}, {"unit": "user"}, "needs 20 or more independent units"),
        ({}, {"unit": "visitor"}, "env.unit=visitor: .* no such column"),
        ({}, {"users": "users.csv"}, "env.users needs env.unit"),
        ({}, {"offered": "arm", "pool": 2, "evaluation": "replay"}, "env.offered rules it out"),
        ({}, {"evaluation": "ips"}, "should be 'replay' or 'offline'"),
    ],
)
def test_bad_input_is_named(offline, columns, keys, message):
    with pytest.raises(InputError, match=message):
        offline("linucb", SKILLED.log(100).assign(**columns), **keys)


def test_proposed_needs_its_column_and_offline_takes_no_rounds(offline):
    with pytest.raises(InputError, match=r"agent=proposed on env=digits: .*env\.proposed"):
        bandit_sweep.run("proposed")
    with pytest.raises(InputError, match="uses the whole log"):
        offline("uniform", SKILLED.log(100)).env.problem(50)
