"""Logs that would crown a false winner, and what is said of them."""

import numpy as np
import pandas as pd
import pytest

from benchmarks._judged_logs import Judge
from benchmarks._made_up_logs import World
from benchmarks.log_intervals import KINDS, coverage, false_winners

both_ways = pytest.mark.parametrize("evaluation", ["replay", "offline"])
UNIFORM = {"env.propensity": None, "env.logging": "uniform"}


def judged(log, evaluation, agent="linucb", world=World(), seeds=2, **settings):  # noqa: B008
    return Judge(world, agent, seeds, **{"env.evaluation": evaluation} | settings)(log.drop(columns="user"))[
        0
    ]


@pytest.fixture
def load(make_env, tmp_path):
    def load(log, features=("x0", "x1"), **keys):
        log.drop(columns="user", errors="ignore").to_parquet(path := tmp_path / "log.parquet")
        keys = {"arm": "arm", "reward": "click", "propensity": "chance", "evaluation": "offline"} | keys
        env = make_env("logged", path=path, features=list(features), **keys)
        env.problem(None)
        return env

    return load


def coarse(log, levels=2):
    """With features that many events share."""
    return log.assign(**{name: pd.qcut(log[name], levels, labels=False) for name in ("x0", "x1")})


def sticky(log, seed=0, lag=1):
    """35% of the events repeat the arm and the click of an earlier neighbour."""
    source = np.arange(len(log))
    for event in np.flatnonzero(np.random.default_rng(seed).random(len(log)) < 0.35):
        source[event] = source[max(event - lag, 0)]
    return log.assign(**{name: log[name].to_numpy()[source] for name in ("arm", "click", "chance")})


def swapped(events=3_000):
    """Three arms give way to three others, and all the arms on offer click alike."""
    rng, late = np.random.default_rng(0), np.arange(events) >= events / 2
    arm, click = rng.integers(3, size=events) + 3 * late, 1 * (rng.random(events) < 0.1 + 0.2 * late)
    offered = np.where(late, "d|e|f", "a|b|c")
    return World().log(events).assign(arm=np.array([*"abcdef"])[arm], click=click, chance=1 / 3, on=offered)


@both_ways
def test_copies_of_noise_have_no_winner_and_are_named(evaluation):
    world = World(signal=0, features=10, copies=8)
    verdict = judged(world.log(3_200), evaluation, world=world)
    assert verdict.brief.startswith("cannot tell")
    assert verdict.board.log.units == 400
    assert "rows repeat" in verdict.board.extent
    assert ("by heart" in verdict.sentence) == (evaluation == "replay")


def test_copies_say_no_more_than_the_log_written_once():
    once = World().log(1_000)
    single, copied = (judged(log, "offline").lifts[0].gain for log in (once, pd.concat([once] * 6)))
    assert copied.mean == pytest.approx(single.mean, abs=single.error)
    assert copied.error == pytest.approx(single.error, rel=0.25)


@pytest.mark.parametrize(
    ("make", "units", "words"),
    [
        (lambda: World(copies=3, least=0.02).log(1_500), 500, "rows repeat"),
        (lambda: pd.concat([World().log(1_000), World().log(1_000)[:100]]), 1_000, "rows repeat"),
        (
            lambda: pd.concat([coarse(World().log(700))] * 3).sample(frac=1, random_state=0),
            700,
            "rows repeat",
        ),
        (lambda: World(visits=10).log(2_000), 200, "env.unit can name the user"),
        (lambda: sticky(World().log(2_500)), 50, "neighbours"),
        (lambda: sticky(coarse(World(least=0.05).log(2_500)), lag=3), 50, "neighbours"),
    ],
)
def test_events_that_belong_together_are_found(load, make, units, words):
    env = load(make())
    assert env.summary.units == units
    assert words in str(env.warnings())
    assert env.describe().details["faults"] == []


def test_copies_that_no_unit_can_gather_are_a_fault(load):
    once = coarse(World().log(400), 3)
    copied = once.loc[once.index.repeat(np.random.default_rng(0).integers(1, 16, 400))]
    (fault,) = load(copied.sample(frac=1, random_state=0)).describe().details["faults"]
    assert "rows repeat" in fault


@pytest.mark.parametrize("world", [World(), World(least=0.002), World(arms=30, rate=0.03)])
def test_independent_events_raise_no_alarm_however_alike_their_rows(load, world):
    log = world.log(5_000)
    for variant in (log, coarse(log), coarse(log, 30), log.round({"x0": 1, "x1": 2}), log.sort_values("arm")):
        env = load(variant)
        assert (env.log.units, env.warnings()) == (None, [])


def test_repeated_neighbours_widen_the_error_and_do_not_contradict_the_chances(load):
    runs = World(arms=8, signal=0).log(400).loc[np.arange(12_000) // 30, ["arm", "click", "chance"]]
    log = pd.concat([World().log(12_000)[["x0", "x1"]], runs.reset_index(drop=True)], axis=1)
    details = load(log, shuffle=False).describe().details
    assert details["faults"] == []
    assert details["logging_se"] == pytest.approx(np.sqrt(0.3 * 0.7 / 400), rel=0.2)


@both_ways
@pytest.mark.parametrize(
    "settings", [UNIFORM, {"env.shuffle": False}], ids=["uniform", "true chances, in order"]
)
def test_arms_that_come_and_go_need_env_offered(evaluation, settings):
    verdict = judged(swapped(), evaluation, **settings)
    assert verdict.brief.startswith("cannot tell")
    assert "the order of the rows predicts the arm" in verdict.sentence and "env.offered" in verdict.sentence
    mended = judged(swapped(), evaluation, **settings, **{"env.offered": "on"})
    assert mended.board.faults == [] and mended.brief.startswith("cannot tell")
    assert abs(mended.lifts[0].gain.mean) < mended.lifts[0].gain.half_width < 0.06


def test_absent_arms_are_not_taken_for_a_sorted_file(load):
    assert "shuffle" not in str(load(swapped(), shuffle=False).warnings())
    assert load(swapped(), shuffle=False, offered="on").warnings() == []


def test_one_arm_that_joins_late_is_named(load):
    log = World(arms=12).log(4_000)
    log = log[(log["arm"] != 7) | (log.index > 1_200)]
    (warning,) = load(log, propensity=None, logging="uniform").warnings()
    assert "arm '7' was never shown up to row 1,1" in warning


def test_a_skilled_logger_that_is_called_uniform_has_no_winner():
    log = coarse(World().log(4_000))
    log["arm"] = log["arm"].where(
        log.index % 2 == 0, 2 * log["x0"] + log["x1"]
    )  # each arm as often as another
    verdict = judged(log.sample(frac=1, random_state=0), "offline", **{"env.features": ["x0", "x1"]})
    assert verdict.brief.startswith("cannot tell") and "predicts the arm" in verdict.sentence


def test_a_logger_that_never_chose_at_random_is_named(load):
    log = World().log(500)
    assert "every propensity is 1" in str(load(log.assign(arm=1 * (log["x2"] > 0), chance=1)).warnings())


def test_a_policy_that_goes_where_the_logger_never_did_is_not_judged():
    log = World().log(3_000)
    log = log[(log["x0"] > 0) | (log["arm"] < 2)].assign(mine=3)  # below 0, only two arms were possible
    log = log.assign(chance=np.where(log["x0"] > 0, 0.25, 0.5), click=log["click"] | (log["arm"] == 3))
    (lift,) = judged(log, "offline", "proposed", **{"env.proposed": "mine"}).lifts
    assert lift.cell.board.terms(lift.cell).weights.mean == pytest.approx(2 / 3, abs=0.07)
    assert "all but never shows" in lift.cell.board.terms(lift.cell).weights.obstacle
    assert lift.outcome.startswith("cannot tell (about 3")
    (lift,) = judged(log.assign(mine=0), "offline", "proposed", **{"env.proposed": "mine"}).lifts
    assert lift.outcome == "worse"  # arm 0 always had a chance
    assert "where x0 is up to" in lift.cell.board.extent
    assert judged(log, "replay").sentence.startswith("cannot tell, as the log would mislead")


@both_ways
@pytest.mark.parametrize(("scale", "offset"), [(1, -1), (2, -1), (1000, 5)])
def test_any_rewards_are_judged_by_their_mean(evaluation, scale, offset):
    log = World(signal=2).log(2_000)
    plain, moved = (judged(one, evaluation) for one in (log, log.assign(click=scale * log["click"] + offset)))
    assert moved.brief == plain.brief == {"replay": "linucb is best", "offline": "ship linucb"}[evaluation]
    assert moved.lifts[0].gain.mean == pytest.approx(scale * plain.lifts[0].gain.mean)
    assert moved.lifts[0].gain.error == pytest.approx(scale * plain.lifts[0].gain.error)
    assert moved.board.logging.mean == pytest.approx(scale * log["click"].mean() + offset)
    assert ("%." in moved.sentence) == (offset > 0)
    if evaluation == "replay":
        assert (moved.board.problem.runs[0].record["totals"]["relative_ctr"] is None) == (offset < 0)


@both_ways
def test_a_better_logging_policy_wins(evaluation):
    rng = np.random.default_rng(0)
    best, follows = rng.integers(2, size=4_000), rng.random(4_000) < 0.8  # it knows what the features do not
    log = World().log(4_000).assign(arm=1 * (best == follows), chance=np.where(follows, 0.8, 0.2))
    verdict = judged(log.assign(click=1 * follows), evaluation)
    assert (verdict.lifts[0].outcome, verdict.winner, verdict.shipped) == ("worse", None, None)
    assert ("keep the logging policy" in verdict.sentence + verdict.brief) == (evaluation == "offline")
    assert abs(verdict.lifts[0].gain.mean + 0.3) < verdict.lifts[0].gain.half_width


def test_a_short_replay_in_order_is_compared_with_its_own_period():
    log = World(signal=0).log(8_000)
    log["click"] |= log.index < 2_400  # the start of the log pays far more, whatever is shown
    verdict = Judge(World(), seeds=2, rounds=400, **{"env.evaluation": "replay", "env.shuffle": False})(log)[
        0
    ]
    assert (verdict.board.logging.mean, verdict.brief) == (pytest.approx(1), "cannot tell")


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_and_noise_has_no_winner(kind):
    """A small share of `benchmarks.log_intervals`."""
    world, events = KINDS[kind]
    assert coverage(world, events, 25)[0] >= 0.88
    assert false_winners(world, events, 25)[0] <= 0.08
