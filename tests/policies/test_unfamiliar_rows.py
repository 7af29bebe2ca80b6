"""Rows that are unlike the training rows get the nearest thing that the policy knows, and it says so once."""

import warnings

import numpy as np
import pandas as pd
import pytest
from customers import clicks, customers, log_policy, table_policy

import bandit_sweep
from bandit_sweep.errors import InputError


def told_by(call):
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        call()
    assert all(warning.filename == __file__ for warning in told)
    return [str(warning.message) for warning in told]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scaling", ["robust", "standard", "none"])
@pytest.mark.filterwarnings("ignore:column")
def test_a_number_beyond_the_range_counts_as_its_end(seed, scaling, tmp_path):
    frame = customers(200, seed).eval("age = age * 1.2345678")
    table_policy("linucb", frame, {"env.scaling": scaling}).save(tmp_path / "policy")
    policy = bandit_sweep.load_policy(tmp_path / "policy")
    for name in ("age", "spend"):
        for end, beyond in (frame[name].max(), 1e300), (frame[name].min(), -5):
            at_the_end = policy.predict(frame.assign(**{name: end}))
            pd.testing.assert_frame_equal(policy.predict(frame.assign(**{name: beyond})), at_the_end)


@pytest.mark.parametrize("name", ["timestamp", "x9"])
def test_an_irrelevant_unix_time_is_no_trend(name):
    rng = np.random.default_rng(0)
    log = clicks(3000).assign(**{name: 1.7e9 + np.sort(rng.uniform(0, 86_400, 3000)).round()})
    policy = log_policy("linucb", log, {"env.features": ["age", "city", name], "env.evaluation": "offline"})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        now, later = (
            policy.select(log.assign(**{name: log[name] + days * 86_400}))["arm"] for days in (0, 90)
        )
    assert (later == log["best"]).mean() > (now == log["best"]).mean() - 0.02 > 0.85


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize(
    ("change", "messages"),
    [
        ({"city": "Spain"}, ["'city' has a value that the policy does not know in", "such as 'Spain'"]),
        ({"city": None}, ["'city' has no value"]),
        ({"age": 4000}, ["'age' holds 4000, beyond training's range"]),
    ],
)
def test_it_says_so_once_for_a_column(change, messages, size):
    policy, rows = table_policy("linucb", customers(100)), customers(size + 1, seed=1)[1:].assign(**change)
    (told,) = told_by(lambda: [policy.select(rows), policy.select(rows), policy.predict(rows)])
    assert all(message in told for message in messages)


@pytest.mark.parametrize("size", [1, 50])
def test_every_column_of_empty_rows_is_told_of(size):
    policy, rows = (
        table_policy("linucb", customers(100)),
        customers(size).assign(age=None, spend=None, city=None),
    )
    told = told_by(lambda: [policy.update(rows, ["mail"] * size, [0] * size), policy.select(rows)])
    assert [message.split("'")[1] for message in told] == ["age", "city", "spend"]


def test_rows_like_the_training_rows_are_served_in_silence():
    policy, rows = table_policy("linucb", customers(300)), customers(40, seed=2)
    assert not told_by(lambda: [policy.select(rows), *(policy.select(rows[at : at + 1]) for at in range(40))])


def test_a_batch_in_too_small_a_unit_is_told_of():
    policy = table_policy("linucb", customers(100))
    (told,) = told_by(lambda: policy.select(customers(30).eval("age = age / 100")))
    assert "'age' holds 0." in told and "are its units the same?" in told


def test_a_date_that_training_does_not_help_to_read_is_refused():
    days = pd.date_range("2024-01-01", periods=56).repeat(10)
    log = clicks(560).assign(day=days.strftime("%Y-%m-%d"))
    log["click"] = (log["arm"] == "mail") == (days.weekday == 5)
    policy = log_policy("linucb", log, {"env.features": ["day"], "env.evaluation": "offline"})
    for saturdays in (
        ["2025-03-01"],
        ["03/01/2025", "03/15/2025"],
        ["15/03/2025"],
        ["01.03.2025", "01.02.2025"],
    ):
        assert (policy.select(pd.DataFrame({"day": saturdays}))["arm"] == "mail").all()
    with pytest.raises(InputError, match="may begin with its day or its month"):
        policy.select(pd.DataFrame({"day": ["03/01/2025"]}))


def test_users_whose_names_differ_only_in_case_are_never_taken_for_each_other():
    users = pd.DataFrame({"user": ["ax1", "aX1", "bq2"], "city": ["Oslo", "Zürich", "Oslo"]})
    log = clicks(90).drop(columns="city").assign(user=[*users["user"]] * 30)
    policy = log_policy("linucb", log, {"env.users": users, "env.unit": "user"})
    assert "names no user" in told_by(lambda: policy.select(log[1:2].assign(user="Bq2")))[0]


def test_an_unknown_user_is_told_of_but_not_named():
    users = customers(50).assign(user=[f"{at}@example.org" for at in range(50)])[["user", "city"]]
    log = clicks(200).drop(columns="city").assign(user=[*users["user"]] * 4)
    policy = log_policy("linucb", log, {"env.users": users, "env.unit": "user"})
    (told,) = told_by(lambda: policy.select(log[1:2].assign(user="new@example.org")))
    assert "'user' names no user" in told and "example" not in told
