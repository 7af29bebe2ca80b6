"""A table, a log with its items and users, and a policy's rows give one result, however they were saved."""

import random

import numpy as np
import pandas as pd
import pytest
from ways_to_save import WAYS, text, with_totals, workbook

import bandit_sweep
from bandit_sweep.commands.choose import main as choose
from benchmarks._dialects import comes_back, random_table, saved_at_random

ROWS, ARMS = 60, ["hat", "scarf", "écharpe"]
_rng = np.random.default_rng(0)
CUSTOMERS = pd.DataFrame(
    {
        "city": _rng.choice(["Zürich", "Århus", "New York"], ROWS),
        "age": _rng.integers(18, 80, ROWS),
        "income": np.where(np.arange(ROWS) % 13 == 5, np.nan, _rng.uniform(500, 400_000, ROWS).round(2)),
    }
)
TABLE = CUSTOMERS.assign(plan=np.array(ARMS)[CUSTOMERS["age"] // 27])
USERS = CUSTOMERS.assign(user=[f"u{row}" for row in range(ROWS)])[["city", "income", "age", "user"]]
ITEMS = pd.DataFrame({"colour": ["rot", "grün", "rot"], "price": [1299.5, 20.25, 7.0], "item": ARMS})
LOG = pd.DataFrame(
    {
        "user": _rng.choice(USERS["user"], ROWS),
        "when": pd.date_range("2024-05-01 08:30", periods=ROWS, freq="7h").astype(str),
        "spend": _rng.choice([0, 0, 12.5, 8041.04], ROWS),
        "chance": _rng.choice([0.25, 0.6], ROWS),
        "click": _rng.integers(2, size=ROWS),
        "item": _rng.choice(ARMS, ROWS),
    }
)
LOG_KEYS = {"arm": "item", "reward": "spend", "propensity": "chance", "unit": "user", "evaluation": "replay"}


@pytest.fixture
def saved_as(save):
    def saved_as(way, frame, name):
        suffix, write, _ = WAYS[way]
        return save(write(frame), f"{name}.{suffix}")

    return saved_as


def check_decisions(way, lines, *paths):
    for path in paths:
        decisions = [line for line in lines if line.startswith(f"{path.name}: ") and " arms (" not in line]
        decisions = [line for line in decisions if "encoded features" not in line]
        assert [WAYS[way][2] in line for line in decisions] == [True] * bool(WAYS[way][2]), lines


@pytest.mark.parametrize("way", WAYS)
def test_a_table(make_env, saved_as, way):
    env = make_env("table", path=(path := saved_as(way, TABLE, "table")), label="plan", scaling="none")
    income = TABLE["income"]
    cities = pd.get_dummies(TABLE["city"])[["New York", "Zürich", "Århus"]]
    expected = np.c_[TABLE["age"], cities, income.fillna(income.mean()), income.isna(), np.ones(ROWS)]
    np.testing.assert_array_equal(env.rows.x, expected.astype(np.float32))
    assert np.array(env.describe().arm_names)[env.rows.outcomes].tolist() == TABLE["plan"].tolist()
    check_decisions(way, env.notes(), path)


def read_log(make_env, path, **keys):
    env = make_env("logged", path=path, **LOG_KEYS | {"features": []} | keys)
    log = env.read()
    arrays = [log.users, log.shown, log.rewards, log.propensities, log.times, log.pools, log.pool_of]
    return env, [*arrays, log.schema.arm_names, log.schema.products and log.schema.products.item_factors]


@pytest.mark.parametrize("way", WAYS)
def test_a_log_with_its_items_and_users(make_env, saved_as, way):
    def read(way):
        frames = {"path": LOG, "items": ITEMS, "users": USERS}
        paths = {key: saved_as(way, frame, f"{way} {key}") for key, frame in frames.items()}
        env, arrays = read_log(make_env, features=["age", "city", "income", "when"], **paths)
        return env, [*arrays, env.schema.users], paths

    (env, arrays, paths), (_, clean, _) = read(way), read("clean")
    np.testing.assert_equal(arrays, clean)
    assert (arrays[2].tolist(), arrays[3].tolist()) == (LOG["spend"].tolist(), LOG["chance"].tolist())
    check_decisions(way, env.notes(), *paths.values())


@pytest.fixture(scope="module")
def policy_file(tmp_path_factory):
    with pytest.warns(match="all but decides"):
        run = bandit_sweep.run("linucb", "table", settings={"env.path": TABLE, "env.label": "plan"})
    run.policy(run.summary["run"][0]).save(path := tmp_path_factory.mktemp("policy") / "policy.npz")
    return path


@pytest.mark.parametrize("way", WAYS)
def test_rows_for_choose(policy_file, saved_as, tmp_path, capsys, way):
    path = saved_as(way, TABLE, "rows")
    choose(policy_file, path, [], tmp_path / "out.csv", False, epsilon=0.0, explore=False, seed=None)
    expected = bandit_sweep.load_policy(policy_file).select(CUSTOMERS)
    assert pd.read_csv(tmp_path / "out.csv").equals(expected) and expected["arm"].nunique() == 3
    check_decisions(way, capsys.readouterr().err.splitlines(), path)


def once(cell):
    return lambda items: items.mask(items.index == items.eq("scarf").idxmax(), cell)


TYPED = {
    "per cent": ("chance", lambda chances: chances.map("{:.0%}".format)),
    "Y and N": ("click", lambda clicks: clicks.map({0: "N", 1: "Y"})),
    "german excel": ("click", lambda clicks: clicks.map({0: "FALSCH", 1: "WAHR"})),
    "a space": ("item", once("scarf ")),
    "capitals": ("item", once("SCARF")),
    "two systems": ("item", lambda items: items.mask(items.index % 3 == 1, items.str.title())),
    "python's list": ("offers", lambda offers: offers.str.split("|").map(repr)),
    "numpy's array": ("offers", lambda offers: offers.str.split("|").map(np.array).map(str)),
    "numpy's strings": ("offers", lambda o: o.map(lambda one: repr(list(np.array(one.split("|")))))),
    "json's list": (
        "offers",
        lambda o: o.map(lambda one: pd.Series(one.split("|")).to_json(orient="values")),
    ),
    "sql's array": ("offers", lambda offers: "{" + offers.str.replace("|", ",") + "}"),
    "commas": ("offers", lambda offers: offers.str.replace("|", ", ")),
}


@pytest.mark.parametrize("way", TYPED)
def test_a_logs_cells_as_they_are_typed(make_env, save, way):
    clean = LOG.assign(
        offers=["hat|" + item if item != "hat" else "scarf|hat|écharpe" for item in LOG["item"]]
    )
    column, change = TYPED[way]
    files = save(text(clean), "clean.csv"), save(text(clean.assign(**{column: change(clean[column])})))
    expected, got = (read_log(make_env, path, reward="click", offered="offers")[1] for path in files)
    np.testing.assert_equal(got, expected)


@pytest.mark.long
def test_the_command_says_what_it_decided_and_no_policy_picks_the_totals(command, save, tmp_path):
    save(workbook(with_totals(LOG, column=-1), above=[["Clicks in May"], []]), "log.xlsx")
    save(WAYS["german excel"][1](LOG[["user", "chance", "click"]]), "rows.csv")
    keys = (
        "env=logged env.path=log.xlsx env.arm=item env.reward=spend env.logging=uniform env.features=[chance]"
    )
    quiet = ["wandb.mode=disabled", "report=false", "hydra.run.dir=out"]
    done = command("agent=linucb", *keys.split(), *quiet, cwd=tmp_path)
    assert (
        "log.xlsx: the table is on the sheet 'Sheet'; the header is row 3, and what stands above it is "
        "skipped; row 64 is left out as totals ('Total')\n"
    ) in done.stdout
    (run,) = (tmp_path / "out" / "runs").iterdir()
    chosen = command("choose", run, "rows.csv", cwd=tmp_path)
    arms = [line.split(",")[0] for line in chosen.stdout.splitlines()[1:]]
    assert len(arms) == ROWS and set(arms) <= set(ARMS) and "decimal comma" in chosen.stderr


def test_random_tables_in_random_dialects_come_back_as_they_were(save):
    outcomes = []
    for seed in range(100):
        table = random_table(rng := random.Random(seed))
        name, content = saved_at_random(table, rng)
        outcomes.append(comes_back(table, save(content, name)))
        assert outcomes[-1] != "misread", seed
    assert outcomes.count("ambiguous") < 8
