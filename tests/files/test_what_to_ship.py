"""The verdict on logs that mislead, and on sound ones, with no key but those that name their columns."""

import re

import numpy as np
import pandas as pd
import pytest

import bandit_sweep
from bandit_sweep.errors import InputError
from benchmarks import _troubled_logs as kinds
from benchmarks._troubled_logs import Draw, case_of, timestamps
from benchmarks.log_verdicts import judged, rates

ARM = "best single arm"


def typical(kind, *arguments, seed=0):
    return kind(Draw(seed, typical=True), *arguments)


def rows_of(result):
    return result.played.verdict.set_index("agent")


def test_an_arm_that_stopped_paying_gives_way_to_todays_best():
    case = typical(kinds.stopped_paying, "timestamps")
    result = judged(case)
    assert (result.shipped, result.gain) == (ARM, pytest.approx(0.03))
    since = pd.Timestamp(re.search(r"from ([\d: -]+) on", result.sentence)[1])
    assert (case.log["when"] < since).mean() == pytest.approx(0.71, abs=0.02)
    counted = case.log.iloc[result.played.rounds["event"]]
    assert counted["when"].is_monotonic_increasing and counted["when"].min() >= since
    assert rows_of(result).loc["logging policy", "mean"] == pytest.approx(counted["paid"].mean())
    assert case.value(result.played.policy(result.played.summary["run"][0])) == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("how", ["in order", "newest first"])
def test_with_no_times_a_winner_must_hold_at_both_ends(how):
    result = judged(typical(kinds.stopped_paying, how))
    assert not result.shipped and "env.time" in result.sentence
    with pytest.raises(InputError, match=r"no row of the verdict is marked ship.*env\.time"):
        result.played.policy()


def test_keeping_the_files_order_says_that_it_is_that_of_time():
    assert judged(typical(kinds.stopped_paying, "in order"), **{"env.shuffle": False}).gain == pytest.approx(
        0.03
    )


@pytest.mark.parametrize(
    ("name", "written", "named"),
    [
        ("created_at", lambda when: when.astype("datetime64[ms]").astype("int64"), False),
        ("when", lambda when: when.dt.strftime("%d.%m.%Y %H:%M"), False),
        ("when", lambda when: when.dt.strftime("%Y-%m-%d"), False),
        ("date", lambda when: when.dt.strftime("%Y%m%d"), False),
        ("n", lambda when: when.rank(), True),
        ("event_ms", lambda when: when.astype("datetime64[ms]").astype("int64"), False),
        ("ts", lambda when: when.dt.strftime("[%d/%b/%Y:%H:%M:%S +0000]"), False),
        ("ts", lambda when: when.dt.strftime("%a, %d %b %Y %H:%M:%S GMT"), False),
        ("ts", lambda when: when.dt.strftime("%A, %B %d, %Y"), False),
    ],
    ids=[
        "Unix time",
        "a spreadsheet's",
        "dates",
        "20240225",
        "a counter",
        "ms",
        "Apache",
        "HTTP",
        "in words",
    ],
)
def test_any_column_of_times_orders_the_events(name, written, named):
    case = typical(kinds.stopped_paying, "timestamps")
    log = case.log.drop(columns="when").assign(**{name: written(case.log["when"])})
    assert judged(case._replace(log=log), **{"env.time": name if named else None}).gain == pytest.approx(0.03)


@pytest.mark.parametrize(
    "others",
    [
        lambda log: {"clicked": log["when"].where(log["paid"] > 0)},
        lambda log: {"loaded": log["when"] + pd.Timedelta(hours=1), "day": log["when"].dt.date},
        lambda log: {"when": log["when"].dt.date, "signup_at": log["when"].to_numpy()[::-1]},
        lambda log: {"b": pd.Timestamp("1950-01-01") + pd.to_timedelta(log.index % 20_000, "D")},
        lambda log: {"when": log["when"].where(log.index % 30 > 0)},
    ],
    ids=["a click's", "others that agree", "a user's", "birthdays", "with gaps"],
)
def test_the_events_own_time_is_told_from_other_times(others):
    case = typical(kinds.stopped_paying, "timestamps")
    assert judged(case._replace(log=case.log.assign(**others(case.log)))).gain == pytest.approx(0.03)


@pytest.mark.parametrize(
    "written",
    [lambda week: week, lambda week: "2024-W" + week.astype(str), lambda week: "2024-" + week.astype(str)],
    ids=["numbers", "ISO weeks", "months"],
)
def test_a_column_that_may_be_the_time_keeps_the_old_winner_from_shipping(written):
    case = typical(kinds.stopped_paying, "in order")
    log = case.log.assign(week=written(pd.Series(1 + case.log.index // 3_000)))
    case = case._replace(log=log.sample(frac=1, random_state=0))
    result = judged(case)
    assert not result.shipped and "(by 'week')" in result.sentence and "env.time" in result.sentence
    assert judged(case, **{"env.time": "week"}).gain == pytest.approx(0.03)
    assert not judged(case, **{"env.shuffle": False}).log.change


@pytest.mark.parametrize("day", [lambda rows: rows // 200 % 7, lambda rows: rows * 7919 % 31])
def test_a_day_that_is_not_the_time_leaves_the_files_order_alone(day):
    case = typical(kinds.stopped_paying, "in order")
    with_day = case._replace(log=case.log.assign(day=day(case.log.index)))
    assert judged(with_day, **{"env.unit": False}).sentence == judged(case).sentence


@pytest.mark.parametrize("seed", range(3))
def test_a_novelty_that_has_worn_off_is_not_shipped_from_the_files_oldest_end(seed):
    assert not judged(typical(kinds.fading_novelty, "newest first", seed=seed)).shipped


def test_few_units_since_a_change_are_never_filled_up_with_older_ones():
    case = typical(kinds.changed_days_ago)
    result = judged(case)
    assert "column 'date'" in result.log.dependence and result.played.rounds["unit"].nunique() < 20
    assert result.played.policy().select(case.visitors)["arm"].eq("C").all()
    result = judged(typical(kinds.changed_days_ago, 4))
    assert not result.shipped and "too few independent units" in result.sentence


@pytest.mark.parametrize("seed", range(3))
def test_rewards_that_have_yet_to_arrive_are_no_reason_to_ship_a_quicker_arm(seed):
    case = typical(kinds.late_rewards, seed=seed)
    result = judged(case)
    assert not result.shipped and "the latest have yet to arrive" in result.sentence
    arrived = case.log[case.log["when"] < case.log["when"].max() - pd.Timedelta(days=7)]
    assert judged(case._replace(log=arrived)).gain == pytest.approx(0.17 - 0.41 / 3)


def test_an_arm_whose_rewards_fell_at_once_is_not_taken_for_late():
    x, late = (draw := Draw(0)).normals(40_000), np.arange(40_000) >= 30_000
    case = case_of(draw, x, np.where(late[:, None], [0.03, 0.1], [0.2, 0.1]), told="uniform")
    result = judged(case._replace(log=case.log.assign(when=timestamps(draw, 40_000))))
    assert result.gain == pytest.approx(0.035) and "arrive" not in result.sentence


def test_columns_of_times_that_disagree_need_env_time():
    case = typical(kinds.stopped_paying, "timestamps")
    case = case._replace(log=case.log.assign(other=case.log["when"].to_numpy()[::-1]))
    with pytest.warns(UserWarning, match="'when', 'other' all hold times"):
        bandit_sweep.run("uniform", "logged", settings=case.settings)
    assert judged(case, **{"env.time": "when"}).gain == pytest.approx(0.03)


def test_an_arm_that_is_withdrawn_is_no_change_in_what_the_arms_pay():
    x, late = (draw := Draw(0)).normals(30_000), np.arange(30_000) >= 18_000
    chances = np.where(late[:, None], [0.5, 0, 0.5], 1 / 3)
    case = case_of(draw, x, [0.1, 0.3, 0.14], chances, "uniform")
    log = case.log.assign(pool=np.where(late, "A|C", "A|B|C"), when=timestamps(draw, 30_000))
    case = case._replace(log=log, visitors=case.visitors.assign(pool="A|C"))
    result = judged(case, **{"env.offered": "pool"})
    assert "what is on offer" in result.log.change and result.gain == pytest.approx(0.02)
    assert result.played.policy().select(pd.DataFrame({"pool": ["A|B"]}))["arm"].item() == "B"


def test_one_reward_that_outweighs_the_rest_is_named():
    case = typical(kinds.jackpots)
    case.log.loc[41, "paid"] = 10**6
    with pytest.warns(UserWarning, match="the reward of row 42, 1,000,000, outweighs"):
        bandit_sweep.run("uniform", "logged", settings=case.settings)


@pytest.mark.parametrize("how", ["in order", "newest first", "timestamps"])
def test_an_agent_is_compared_with_the_rule_that_runs_today(how):
    case = typical(kinds.improved_logger, how)
    result = judged(case)
    assert not result.shipped and "the logging policy has changed" in result.sentence.lower()
    if how != "newest first":
        today = rows_of(result).loc["logging policy"]
        assert today["low"] < case.today < today["high"] < case.today + 0.03


def test_a_true_gain_over_a_decent_logger_is_found_by_default():
    case = typical(kinds.decent_logger)
    result = judged(case)
    row = rows_of(result).loc["linucb"]
    assert result.shipped == "linucb" and 0 < row["lift_low"] < result.gain < row["lift_high"]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (lambda: typical(kinds.ramped_split, "in order"), "the order of the rows predicts the arm"),
        (lambda: typical(kinds.ramped_split, "timestamps"), "the time in 'when' predicts the arm"),
        (lambda: typical(kinds.targeted_split), "column 'x1' predicts the arm"),
        (lambda: typical(kinds.targeted_split, 1), "column 'x1' predicts the arm"),
        (lambda: typical(kinds.leaked_arm), "column 'last_clicked' predicts the arm"),
        (lambda: typical(kinds.leaked_reward), "column 'seconds' predicts the arm"),
    ],
    ids=[
        "ramped",
        "ramped, with times",
        "targeted",
        "always targeted",
        "a leak of the arm",
        "a leak of the reward",
    ],
)
def test_a_log_that_contradicts_its_propensities_has_nothing_to_ship(case, cause):
    with pytest.warns(UserWarning) as told:
        played = bandit_sweep.run("linucb", "logged", settings=case().settings)
    assert any(cause in str(warning.message) for warning in told)
    assert not played.verdict[["ship", "best"]].any(axis=None)
    with pytest.raises(InputError, match=cause):
        played.policy()


def test_a_leak_is_named_where_the_arms_are_equal_on_average():
    x = (draw := Draw(0)).normals(10_000, 4)
    case = case_of(draw, x, 0.3 + 0.1 * np.sign(x[["x2"]].to_numpy()) * [1, -1], told="uniform")
    log = case.log.assign(seconds=30 * case.log["paid"] + draw.rng.exponential(8, len(x)))
    assert (
        "column 'seconds' with 'x2' predicts"
        in judged(case._replace(log=log), **{"env.features": [*x, "seconds"]}).sentence
    )


@pytest.mark.parametrize(
    ("kind", "column"), [(kinds.split_by_user, "user_id"), (kinds.split_by_school, "school")]
)
def test_a_unit_that_no_key_names_gives_the_interval_that_naming_it_does(kind, column):
    case = typical(kind)
    found, named = judged(case), judged(case, **{"env.unit": column})
    assert f"column '{column}'" in found.log.dependence and not found.shipped
    pd.testing.assert_frame_equal(rows_of(found), rows_of(named))
    assert not judged(case, **{"env.unit": False}).log.dependence


def test_the_coarsest_column_that_was_dealt_an_arm_is_the_unit():
    case = typical(kinds.split_by_school)
    rng, school = np.random.default_rng(0), case.log["school"]
    log = case.log.assign(room=school + rng.choice([" a", " b", " c"], len(school)), region=school.str[-1])
    for settings in ({}, {"env.unit": "room"}):
        assert judged(case._replace(log=log), **settings).log.units == 40


def test_a_trial_of_too_few_schools_is_named():
    case = typical(kinds.split_by_school)
    few = case.log[case.log["school"].str.len() == len("school 1")]
    assert "the arm goes with column 'school'" in judged(case._replace(log=few)).sentence


@pytest.mark.parametrize("seed", range(3))
def test_other_outcomes_and_the_arms_own_attributes_are_no_units(seed):
    case = typical(kinds.many_arms, seed=seed)
    rng, log = np.random.default_rng(seed), case.log
    price = log["arm"].rank(method="dense")
    seconds = rng.poisson(rng.exponential(10 + 60 * log["paid"]))
    log = log.assign(price=price, title="The " + log["arm"], revenue=price * log["paid"], seconds=seconds)
    log["coupon"] = (log["arm"] + rng.integers(12, size=len(log)).astype(str)).where(log["paid"] > 0)
    result = judged(case._replace(log=log))
    assert (result.log.dependence, result.log.faults) == ("", [])


@pytest.mark.parametrize("agent", ["linucb", pytest.param("auto", marks=pytest.mark.long)])
def test_a_rare_jackpot_counts_in_full(agent):
    case = typical(kinds.jackpots)
    result = judged(case, agent)
    assert case.today + result.gain == pytest.approx(4.4)
    assert case.value(result.played.policy(result.played.summary["run"][0])) == pytest.approx(4.4, abs=0.1)


def test_useless_features_ship_the_best_arm():
    case = typical(kinds.useless_features)
    result = judged(case)
    assert (result.shipped, case.today + result.gain) == (ARM, pytest.approx(0.045))
    assert "Personalising is not shown to add anything" in result.sentence
    assert not result.played.verdict["best"].any() and len(result.played.summary) == 1


def test_an_uneven_split_is_taken_as_it_is():
    case = typical(kinds.uneven_split)
    assert judged(case).gain == pytest.approx(0.02)
    assert "env.logging=fixed" in judged(case, **{"env.logging": "uniform"}).sentence
    assert judged(typical(kinds.ramped_split), **{"env.logging": "fixed"}).log.faults


def test_a_timestamp_among_the_features_becomes_the_hour_and_the_weekday(tmp_path):
    when = timestamps(draw := Draw(0), 20_000)
    best = 1 * (when.hour >= 18) + 2 * (when.day_of_week >= 5) * (when.hour < 18)
    x = pd.DataFrame({"when": when.strftime("%Y-%m-%dT%H:%M:%SZ")})
    result = judged(case_of(draw, x, 0.1 + 0.3 * np.eye(3)[best], told="uniform"))
    assert (result.shipped, result.log.change) == ("linucb", "")  # A weekly pattern is no change.
    result.played.policy().save(tmp_path / "policy.npz")
    later = pd.DataFrame({"when": ["2031-01-06 09:30", "2031-01-06 21:00", "2031-01-11 09:30"]})
    for rows in (later, later.apply(pd.to_datetime)):
        assert bandit_sweep.load_policy(tmp_path / "policy.npz").select(rows)["arm"].tolist() == [*"ABC"]


def test_the_shop_takes_a_timestamp_as_a_feature():
    result = judged(typical(kinds.timestamp_feature))
    assert result.shipped == "linucb" and result.gain > 0.08


@pytest.mark.parametrize("by", ["age", "country", "arm", "paid", "chance"])
def test_a_sorted_file_is_judged_as_the_clean_one(by):
    case = typical(kinds.shop)
    result = judged(case._replace(log=case.log.sort_values(by, ascending=by != "paid")))
    assert (result.shipped, result.log.change, result.log.dependence) == ("linucb", "", "")


def test_replay_never_says_what_to_ship():
    result = judged(typical(kinds.logistic), **{"env.evaluation": "replay"})
    assert not result.shipped and ARM not in rows_of(result).index and "ship" not in result.sentence
    with pytest.raises(InputError, match="Only a log that is judged offline"):
        result.played.policy()


def test_replay_in_order_follows_the_times():
    case = typical(kinds.stopped_paying, "timestamps")
    rounds = judged(case, **{"env.evaluation": "replay", "env.shuffle": False}).played.rounds
    met = case.log.iloc[rounds["event"]]
    assert met["when"].is_monotonic_increasing and met["paid"].tolist() == rounds["reward"].tolist()


def test_the_single_arm_takes_the_best_on_offer_and_goes_on_learning(tmp_path):
    rng = np.random.default_rng(0)
    pools = [rng.choice([*"abc"], 2, replace=False).tolist() for _ in range(3_000)]
    log = pd.DataFrame({"pool": pools, "arm": [rng.choice(pool) for pool in pools], "x": rng.random(3_000)})
    log["euros"] = 50 * (rng.random(3_000) < log["arm"].map({"a": 0.3, "b": 0.6, "c": 0.1}))
    keys = {
        "path": log,
        "arm": "arm",
        "reward": "euros",
        "features": ["x"],
        "logging": "uniform",
        "offered": "pool",
    }
    played = bandit_sweep.run("linucb", "logged", settings={f"env.{key}": one for key, one in keys.items()})
    assert played.verdict.query("ship")["agent"].tolist() == [ARM]
    played.policy().save(tmp_path / "arm.npz")
    policy, rows = bandit_sweep.load_policy(tmp_path / "arm.npz"), pd.DataFrame({"pool": ["a|b", "a|c", "c"]})
    assert policy.select(rows).to_dict("list") == {"arm": [*"bac"], "propensity": [1, 1, 1]}
    policy.update(rows.iloc[[1] * 1_000], ["c"] * 1_000, [50] * 1_000)
    assert policy.select(rows)["arm"].tolist() == [*"bcc"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env.time": "country"}, "row 1: column 'country' holds '..', which is not a time"),
        ({"env.time": "gaps"}, "'gaps' is empty, as are 9,999 more"),
        ({"env.time": "absent"}, "env.time=absent: .* no such column"),
        (
            {"env.logging": "fixed", "env.propensity": None, "env.offered": "arm"},
            "depends on the others on offer",
        ),
    ],
)
def test_bad_input_is_named(keys, message):
    case = typical(kinds.shop)
    with pytest.raises(InputError, match=message):
        judged(case._replace(log=case.log.assign(gaps=[1, None] * 10_000)), **keys)


def test_the_command_reports_what_the_policy_does_and_where_it_lies(command, tmp_path):
    case = typical(kinds.shop)
    log = case.log.rename(columns={"paid": "bought", "age": "<age>"}).assign(
        when=timestamps(Draw(0), len(case.log))
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    keys = (
        "env.path=log.csv env.arm=arm env.reward=bought env.propensity=chance env.features=['<age>',country]"
    )
    done = command(
        "agent=linucb,uniform",
        "env=logged",
        *keys.split(),
        "wandb.mode=disabled",
        "hydra.sweep.dir=out",
        "-m",
        cwd=tmp_path,
    )
    report, results = tmp_path / "out" / "report", bandit_sweep.load(tmp_path / "out")
    page = (report / "index.html").read_text()
    assert (
        "'bought'" in done.stdout
        and "click" not in (done.stdout + re.sub(r"base64,[^\"]*", "", page)).lower()
    )
    assert "What the policy does" in page and "<age>" not in page and (report / "lift_by_period.png").exists()
    pd.testing.assert_frame_equal(results.verdict, pd.read_csv(report / "verdict.csv"))
    assert results.verdict["agent"].tolist() == ["linucb", "uniform", ARM, "logging policy"]
    assert results.verdict["ship"].tolist() == [True, False, False, False] and len(results.summary) == 2

    chosen = results.policy().select(log)["arm"]
    assert command("choose", "out", "log.csv", "--into", "chosen.csv", cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / "chosen.csv")["arm"].tolist() == chosen.tolist()
    assert results.verdict["arm"].dropna().tolist() == ["B"]
    assert chosen.equals(
        bandit_sweep.load_policy(re.search("to ship: (.*)", done.stdout)[1].strip()).select(log)["arm"]
    )
    shares = pd.read_csv(report / "policy_arms.csv").query("agent == 'linucb'").set_index("arm")["share"]
    assert shares.to_dict() == pytest.approx(chosen.value_counts(normalize=True).to_dict())
    segments = pd.read_csv(report / "policy_segments.csv").query("agent == 'linucb'")
    assert segments["events"].sum() == pytest.approx(1) and (segments["share"] > 0.85).all()
    assert "country is es" in segments.set_index("arm").loc["C", "segment"]
    assert re.search(r"<age> is up to 4\d", segments.set_index("arm").loc["A", "segment"])


def test_the_open_bandit_sample_is_judged_as_it_is_saved(real_data):
    keys = {"path": real_data / "open_bandit/random/all/all.csv", "arm": "item_id", "reward": "click"}
    keys |= {
        "propensity": "propensity_score",
        "features": ["timestamp", *(f"user_feature_{at}" for at in range(4))],
    }
    with pytest.warns(UserWarning, match="38 events whose 'click' is not 0") as told:
        played = bandit_sweep.run(
            "linucb", "logged", settings={f"env.{key}": one for key, one in keys.items()}
        )
    verdict = played.verdict.dropna(subset="lift")
    assert len(told) == 1 and not verdict["ship"].any() and (verdict["lift_low"] < 0).all()


@pytest.mark.long
@pytest.mark.parametrize("some", [kinds.MISLEADING, kinds.SOUND], ids=["misleading", "sound"])
def test_logs_of_every_size_seldom_ship_a_false_gain(some, monkeypatch, tmp_path):
    """A small share of `benchmarks.log_verdicts`."""
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path))  # so that it is put back
    found = pd.DataFrame(rates(kind, range(10, 15)) for kind in some).mean()
    assert found["a false gain"] <= 0.05
    assert some is kinds.MISLEADING or (found["faulty"] <= 0.05 and found["a true gain"] > 0.3)
