"""A policy reads new rows as its run read the file."""

import numpy as np
import pandas as pd
import pytest
from customers import (
    ARMS,
    FEATURES,
    ITEMS,
    LOG,
    clicks,
    contexts_of,
    customers,
    log_policy,
    played,
    table_policy,
)

import bandit_sweep
from bandit_sweep.api.frames import frames_as_files
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_env
from bandit_sweep.errors import InputError


def env_of(name, settings):
    return build_env(compose({"env": name}, settings))


@pytest.fixture(scope="module")
def policy():
    return table_policy("linucb", customers(400))


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    rng, frame = np.random.default_rng(1), customers(120)
    frame["code"] = rng.choice([7, 12, np.nan], 120)
    frame["member"], frame["visits"] = rng.random(120) < 0.5, rng.choice([0, 1, 2, -99], 120)
    frame["note"] = rng.choice(["Wants a CALL, today!", "007", "NA", ""], 120)
    frame.loc[::11, "city"] = None
    path = tmp_path_factory.mktemp("messy") / "messy.csv"
    frame.to_csv(path, index=False)
    keys = {
        "env.categorical": ["code"],
        "env.hashed": ["note"],
        "env.hash_size": 8,
        "env.missing": ["na", -99],
    }
    return path, keys | {"env.path": path, "env.label": "best"}


@pytest.mark.parametrize("coding", ["one_hot", "integer"])
@pytest.mark.parametrize("scaling", ["robust", "standard_all", "unit_rows"])
def test_the_training_rows_get_their_very_contexts_however_they_are_typed(messy, coding, scaling):
    path, keys = messy
    keys = keys | {"env.coding": coding, "env.scaling": scaling}
    policy, x, frame = table_policy("uniform", path, keys), env_of("table", keys).rows.x, pd.read_csv(path)
    forms = [
        frame,
        frame[frame.columns[::-1]].rename(columns=lambda name: f" {name.upper()}"),
        frame.convert_dtypes(),
        frame.astype(object),
        frame.astype("category"),
        frame.set_index("city"),
        pd.read_csv(path, dtype=str, keep_default_na=False),
    ]
    # The ends of a number's range are rounded, so a row at one may move a little.
    numbers = frame[["age", "spend"]]
    inner = ~((numbers == numbers.min()) | (numbers == numbers.max())).any(axis=1)
    for form in forms:
        served = contexts_of(policy, form)
        np.testing.assert_array_equal(served[inner], x[inner])
        np.testing.assert_allclose(served, x, atol=0.01)
        np.testing.assert_array_equal(
            contexts_of(policy, form[:12]), served[:12]
        )  # Few rows are read another way.


def test_a_frame_is_served_as_it_was_trained_on():
    """Whatever its types: a large number as an identifier, times as categories, and a mixture."""
    frame = customers(60).assign(
        card=[1.2345678901234567e18, np.nan, 7.0] * 20,
        day=pd.to_datetime(["2024-01-01", "2024-01-02"] * 30).as_unit("ns"),
        mixed=["a", 1, "b"] * 20,
    )
    keys = {"env.hashed": ["card"], "env.categorical": ["day"], "env.path": frame, "env.label": "best"}
    with frames_as_files(keys) as with_files:
        x = env_of("table", with_files).rows.x
    policy = table_policy("uniform", frame, keys)
    np.testing.assert_array_equal(contexts_of(policy, frame), x)
    np.testing.assert_array_equal(contexts_of(policy, frame[:3]), x[:3])


@pytest.mark.parametrize("times", [["2024-01-01", "2024-01-02"], ["2024-01-01 00:00", "2024-01-01 12:30"]])
def test_a_time_is_one_category_in_any_unit_or_spelling(times):
    texts = pd.DataFrame({"day": times * 50, "label": ["one", "two"] * 50})
    stamps = texts.assign(day=pd.to_datetime(texts["day"]))
    forms = [texts, *(stamps.astype({"day": f"datetime64[{unit}]"}) for unit in ("s", "ns"))]
    forms.append(texts.assign(day=[stamp.isoformat() for stamp in stamps["day"]]))
    for trained in forms[:2]:
        keys = {"env.path": trained, "env.label": "label", "env.categorical": ["day"]}
        result = bandit_sweep.run("linucb", "table", settings=keys)
        policy = result.policy(result.summary["run"][0])
        for rows in (form[:count] for form in forms for count in (2, 100)):
            assert policy.select(rows)["arm"].tolist() == rows["label"].tolist()


def test_what_it_never_met_sets_no_flag_and_a_gap_takes_the_usual_value():
    frame = customers(100).dropna()[["age", "city", "best"]]
    policy = table_policy("linucb", frame)
    rows = pd.DataFrame(
        {
            "age": [None, frame["age"].mean(), np.nan],
            "city": ["Paris", None, " zu\N{COMBINING DIAERESIS}rich"],
        }
    )
    np.testing.assert_allclose(
        contexts_of(policy, rows), [[0, 0, 0, 0, 1]] * 2 + [[0, 0, 0, 1, 1]], atol=1e-7
    )


def test_the_choices_keep_the_rows_index(policy):
    rows = customers(300, seed=3).set_axis([f"r{at % 100}" for at in range(300)])
    chosen = policy.select(rows)
    assert list(chosen) == ["arm", "propensity"] and chosen.index.equals(rows.index)
    assert (chosen["arm"] == rows["best"]).mean() > 0.85 and (chosen["propensity"] == 1).all()
    assert policy.select(rows[:0]).shape == (0, 2)


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: rows.drop(columns=["age", "city"]),
            "needs 'age', 'city': the frame has no such column",
        ),
        (lambda rows: pd.concat([rows, rows["age"]], axis=1), "columns 1 and 5 are both called 'age'"),
        (
            lambda rows: rows.assign(age=rows["age"].astype(object).where(rows.index != 2, "old")),
            "row 2 .*'old'",
        ),
        (
            lambda rows: rows.assign(age=rows["age"].where(rows.index != 1, np.inf)),
            "row 1 .*'age' holds 'inf'",
        ),
        (lambda rows: rows.assign(age=pd.Timestamp("2020-01-01")), "'age' holds '2020-01-01"),
        (lambda rows: rows.assign(city=[["Oslo"]] * len(rows)), "'city' holds a list"),
        (lambda rows: rows.iloc[0], "DataFrame, not a Series"),
    ],
)
def test_bad_rows_are_named(policy, change, message, count):
    with pytest.raises(InputError, match=message):
        policy.select(change(customers(count)))


@pytest.mark.parametrize("epsilon", [-0.1, 1.5, float("nan"), "0.1", True])
def test_epsilon_is_a_chance(policy, epsilon):
    with pytest.raises(InputError, match="from 0 to 1"):
        policy.select(customers(1), epsilon)


@pytest.mark.parametrize(
    ("arms", "rewards", "message"),
    [
        (["call", "call", "fax"], [1, 1, 1], "row 2 .*no arm 'fax'"),
        (["call"] * 3, [1, 1, None], "row 2 .*reward is missing"),
        (["call"] * 3, [1, -999, 0], "row 1 .*reward is -999, but should be from -50 to 51"),
        (pd.DataFrame({"arm": ["call"] * 3}), [1, 1, 1], "arms should be one column"),
        (["call"] * 3, [1, 1], "each of the 3 rows, not 2"),
        (["call"] * 3, pd.Series([1, 0, 0], [2, 1, 0]), "index in another order"),
    ],
)
def test_a_bad_update_teaches_nothing(policy, arms, rewards, message):
    with pytest.raises(InputError, match=message):
        policy.update(customers(3), arms, rewards)
    assert policy._agent.round == policy._agent.ridge.count.sum() == 400


@pytest.mark.parametrize("items", [None, ITEMS], ids=["shared", "items"])
def test_arms_come_as_often_as_their_propensities_say_and_only_if_on_offer(items):
    log = clicks(600).assign(offer="call|mail|none")
    policy = log_policy(
        "linucb", log, {"env.offered": "offer", "env.items": items, "env.evaluation": "offline"}
    )
    rows = pd.DataFrame({"age": 30.0, "spend": 9.0, "city": "Oslo"}, range(6000))
    rows["offer"] = ["none|mail|call", ["mail", "none", "brand new"], "call"] * 2000
    chosen = policy.select(rows, epsilon=0.3, seed=0)
    expected = [{"mail": 0.8, "call": 0.1, "none": 0.1}, {"mail": 0.85, "none": 0.15}, {"call": 1}]
    for place, chances in enumerate(expected):
        own = chosen[place::3]
        np.testing.assert_allclose(own["propensity"], own["arm"].map(chances))
        assert own["arm"].value_counts(normalize=True).to_dict() == pytest.approx(chances, abs=0.03)
    with pytest.raises(InputError, match=r"row 2 .*'mail' was not on offer"):
        policy.update(rows[:3], ["mail"] * 3, [1] * 3)
    with pytest.raises(InputError, match="offers no arm that the policy knows"):
        policy.select(rows.assign(offer=None))


def test_ties_are_shared_and_chance_is_fresh_at_each_call():
    policy = log_policy("linucb", clicks(600), {"env.items": ITEMS.assign(cost=[1, 0, 1], kind="text")})
    rows = pd.DataFrame({"age": 60.0, "spend": 9.0, "city": "Zürich"}, range(200))
    chosen = policy.select(rows)
    assert set(chosen["arm"]) == {"call", "none"} and (chosen["propensity"] == 0.5).all()
    assert not chosen.equals(policy.select(rows))


@pytest.mark.parametrize("interactions", [True, False])
@pytest.mark.parametrize("features", [FEATURES, []])
def test_items_make_the_contexts_of_the_replay(tmp_path, interactions, features):
    log = clicks(60)
    log.to_csv(tmp_path / "log.csv", index=False)
    ITEMS.to_csv(tmp_path / "items.csv", index=False)
    keys = {"env.items": tmp_path / "items.csv", "env.features": features, "env.interactions": interactions}
    keys |= LOG | {"env.path": tmp_path / "log.csv"}
    policy, replay = log_policy("uniform", None, keys), env_of("logged", keys).replay
    expected = replay.open(policy._agent.lanes)(replay.tickets(np.arange(60)[None])).x[0]
    np.testing.assert_array_equal(contexts_of(policy, log), expected)


def test_a_users_features_are_looked_up_unless_the_rows_hold_them(tmp_path):
    users = customers(50).assign(user=range(100, 150))
    log = clicks(200).drop(columns=["age", "city"]).assign(user=np.arange(200) % 40 + 100)
    keys = {"env.users": users[["user", "age", "city"]], "env.unit": "user"}
    log_policy("linucb", log, keys).save(tmp_path / "policy")
    policy = bandit_sweep.load_policy(tmp_path / "policy", users=keys["env.users"])
    expected = contexts_of(policy, users[FEATURES])
    np.testing.assert_array_equal(contexts_of(policy, users[["user", "spend"]].astype(float)), expected)
    moved, stranger = users.assign(city="Oslo"), users.assign(user=999, age=None, city=None)[:3]
    for rows, given in [(moved, ["user", "spend", "city"]), (stranger, ["user", "spend"])]:
        np.testing.assert_array_equal(contexts_of(policy, rows[given]), contexts_of(policy, rows[FEATURES]))
    with pytest.raises(InputError, match="needs 'user': the frame has no such column"):
        policy.select(users[["spend"]])


def test_arms_that_read_like_durations_are_in_the_order_of_words():
    log = clicks(90).replace({"arm": dict(zip(ARMS, ["7 days", "30 days", "14 days"], strict=True))})
    assert list(log_policy("linucb", log).predict(log)) == ["14 days", "30 days", "7 days"]


def test_arms_that_are_numbers_may_be_given_as_numbers():
    log = clicks(90)
    policy = log_policy("linucb", log.assign(arm=log["arm"].map(ARMS.index) * 10))
    before = policy._agent.ridge.count.clone()
    policy.update(log[:3], np.array([20.0, 20.0, 0.0]), [True, False, True])
    assert (policy._agent.ridge.count - before).tolist() == [[1, 0, 2]]


def test_a_frame_plays_as_its_file(tmp_path):
    log = clicks(300).assign(
        band=lambda frame: pd.cut(frame["spend"], [0, 20, 1e9]), mixed=["a", 1, "b"] * 100
    )
    log.loc[::2, "mixed"] = "c"
    log.to_csv(tmp_path / "log.csv", index=False)
    ITEMS.to_csv(tmp_path / "items.csv", index=False)
    features = {"env.features": [*FEATURES, "band", "mixed"]}
    for env, keys in {"table": {"env.label": "best"}, "logged": LOG}.items():
        sources = [(log.set_index("city"), ITEMS), (tmp_path / "log.csv", tmp_path / "items.csv")]
        given = [
            {"env.path": path} | ({"env.items": items} if env == "logged" else {}) for path, items in sources
        ]
        ours, files = (played("linucb", env, keys | features | paths) for paths in given)
        pd.testing.assert_frame_equal(ours.rounds, files.rounds)
        assert ours.arm_names == files.arm_names == ARMS
