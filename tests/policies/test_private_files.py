"""By default a policy's file holds no training row and no person's record."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from customers import AGENTS, ITEMS, LOG, clicks, contexts_of, customers, log_policy, played, table_policy
from own_agents import Borrower, Counter

import bandit_sweep
from bandit_sweep.errors import InputError
from bandit_sweep.toolkit import LinearAgent, settings

QUICK = ("linucb", "auto", "kernel_ucb", "tree_ts", "vw")
PEOPLE = pd.DataFrame({"user": [f"person{at}@example.org" for at in range(100)]})
PEOPLE = PEOPLE.assign(
    **pd.DataFrame(np.random.default_rng(0).lognormal(10, [0.1, 2], (100, 2)), columns=["income", "wealth"])
)
PEOPLE["street"] = [f"Secret Lane {at % 8}" for at in range(100)]
FEATURES = ["age", "spend", "city", "income", "wealth", "street"]


def events(count, seed=0):
    rng = np.random.default_rng(seed)
    log = clicks(count, seed).dropna().assign(user=lambda log: rng.choice(PEOPLE["user"], len(log)))
    return log.assign(age=log["age"] + rng.random(len(log)), spend=log["spend"] * (1 + rng.random(len(log))))


def contents(path):
    """The file's uncompressed bytes, and every number in it."""
    with zipfile.ZipFile(path) as archive:
        raw = [archive.read(name) for name in archive.namelist()]
    arrays = [np.load(io.BytesIO(one)) for one in raw]
    numbers = [array.ravel().astype(float) for array in arrays if array.dtype.kind == "f"]
    json.loads(arrays[0].tobytes(), parse_float=lambda text: numbers.append([float(text)]))
    return b"".join(raw), np.concatenate(numbers)


def found_in(path, policy, log):
    """Which kinds of secret the file gives away."""
    raw, numbers = contents(path)
    planted = pd.concat([PEOPLE["income"], PEOPLE["wealth"], log["age"], log["spend"]]).to_numpy()
    x = contexts_of(policy, log).reshape(-1, contexts_of(policy, log).shape[-1])
    as_text = [f":{value:.7g}".encode() for value in x[:, 0] if len(f"{value:.7g}") > 7]
    found = {
        "names": b"example.org" in raw or b"Secret Lane" in raw,
        "numbers": np.isin(planted, numbers).any()
        or np.isin(planted.astype(np.float32), numbers).mean() > 0.01,
        "rows": any(row.tobytes() in raw for row in x if row.any()) or any(text in raw for text in as_text),
    }
    return {kind for kind, is_found in found.items() if is_found}


@pytest.mark.parametrize("evaluation", ["offline", pytest.param("replay", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "agent", [a if a in QUICK else pytest.param(a, marks=pytest.mark.long) for a in AGENTS]
)
def test_nothing_that_was_planted_in_a_log_or_its_users_is_in_the_file(agent, evaluation, tmp_path):
    log, later, path = events(400), events(60, seed=3), tmp_path / "policy.npz"
    keys = {"env.users": PEOPLE, "env.unit": "user", "env.features": FEATURES, "env.evaluation": evaluation}
    policy = log_policy(agent, log, keys)
    policy.update(later, later["arm"], later["click"])
    log = pd.concat([log, later])
    policy.save(path, keep_rows=True)
    has_rows = agent not in ("linucb", "lints", "uniform", "context_free", "vw")
    assert found_in(path, policy, log) == {"names", "numbers"} | ({"rows"} if has_rows else set())
    pd.testing.assert_frame_equal(
        bandit_sweep.load_policy(path).select(log, seed=0), policy.select(log, seed=0)
    )

    path.unlink()
    if agent.startswith("kernel"):
        with pytest.raises(InputError, match="keep_rows=True"):
            policy.save(path)
        assert not list(tmp_path.iterdir())
        return
    policy.save(path)
    assert not found_in(path, policy, log)
    again = bandit_sweep.load_policy(path, users=PEOPLE)
    pd.testing.assert_frame_equal(again.select(log, seed=0), policy.select(log, seed=0))
    again.update(later, later["arm"], later["click"])
    again.save(path)
    assert not found_in(path, policy, log)


def test_a_sweep_keeps_rows_only_if_asked_and_choose_is_told_where_the_users_are(command, tmp_path):
    (log := events(400)).to_csv(tmp_path / "log.csv", index=False)
    PEOPLE.to_csv(tmp_path / "users.csv", index=False)
    keys = LOG | {
        "env.path": "log.csv",
        "env.users": "users.csv",
        "env.unit": "user",
        "env.evaluation": "offline",
    }
    sweep = [
        "env=logged",
        *(f"{key}={value}" for key, value in keys.items()),
        "env.features=[age,city,income]",
    ]
    sweep += ["agent=linucb,kernel_ucb", "wandb.mode=disabled", "report=false", "-m"]
    done = command(*sweep, "hydra.sweep.dir=plain", cwd=tmp_path)
    assert done.returncode == 0 and "agent=kernel_ucb keeps no policy" in done.stderr
    assert command(*sweep, "hydra.sweep.dir=kept", "keep_rows=true", cwd=tmp_path).returncode == 0
    plain, kept = (bandit_sweep.load(tmp_path / name) for name in ("plain", "kept"))
    runs = dict(zip(plain.summary["agent"], plain.summary["run"], strict=True))
    assert not any(b"example.org" in contents(file)[0] for file in plain.folder.rglob("*.npz"))
    with pytest.raises(InputError, match="keep_rows=true"):
        plain.policy(runs["kernel_ucb"])
    assert (kept.policy(runs["kernel_ucb"]).select(log)["arm"] == log["best"]).mean() > 0.7

    expected = kept.policy(runs["linucb"]).select(log)
    pd.testing.assert_frame_equal(
        plain.policy(runs["linucb"], users=tmp_path / "users.csv").select(log), expected
    )
    with pytest.raises(InputError, match=r"needs 'income', and holds no user's record.*env\.users=FILE"):
        plain.policy(runs["linucb"]).select(log)
    PEOPLE.to_csv(tmp_path / "today.csv", index=False, sep=";", decimal=",")
    done = command("choose", f"plain/runs/{runs['linucb']}", "log.csv", "env.users=today.csv", cwd=tmp_path)
    assert pd.read_csv(io.StringIO(done.stdout))["arm"].tolist() == expected["arm"].tolist()


def test_a_number_that_one_row_alone_has_is_not_in_the_file(tmp_path):
    rows = customers(100).assign(bonus=[73412.57] + [np.nan] * 99, debt=[98765.43] + [0] * 99)
    table_policy("linucb", rows).save(tmp_path / "policy")
    assert not np.isin([73412.57, 98765.43], contents(tmp_path / "policy")[1]).any()


def test_saving_says_so_if_it_drops_the_users_that_were_loaded(tmp_path):
    keys = {"env.users": PEOPLE, "env.unit": "user", "env.features": FEATURES}
    log_policy("linucb", events(200), keys).save(tmp_path / "policy", keep_rows=True)
    with pytest.warns(UserWarning, match="lacks the users' records"):
        bandit_sweep.load_policy(tmp_path / "policy").save(tmp_path / "policy")


def test_users_that_do_not_suit_the_policy_are_refused(tmp_path):
    log_policy(
        "linucb", events(200), {"env.users": PEOPLE, "env.unit": "user", "env.features": FEATURES}
    ).save(tmp_path / "p")
    for users, message in [
        (PEOPLE.drop(columns="income"), "needs 'income': the users' frame has no such column"),
        (PEOPLE[:0], "names no user"),
        (pd.concat([PEOPLE, PEOPLE]), "a second row"),
        (tmp_path / "absent.csv", "no such file"),
        ({"user": []}, "not a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            bandit_sweep.load_policy(tmp_path / "p", users=users)
    table_policy("linucb", customers(50)).save(tmp_path / "p")
    with pytest.raises(InputError, match=r"had no env\.users"):
        bandit_sweep.load_policy(tmp_path / "p", users=PEOPLE)


class Diarist(Counter):
    def update(self, context, arm, reward):
        self.seen = [*getattr(self, "seen", [])[-50:], context.x.tolist()]


class Landmarks(Counter):
    def update(self, context, arm, reward):
        self.first = [*getattr(self, "first", []), context.x][:20]


class Regression(Counter):
    def update(self, context, arm, reward):
        self.sums = getattr(self, "sums", 0) + np.outer(np.eye(3)[arm], context.x)


@settings
class Hoarder(LinearAgent):
    def start(self, problem, lanes):
        super().start(problem, lanes)
        self.rows = lanes.zeros(1, *problem.shape)

    def select(self, contexts):
        return self.best(self.predict(contexts), contexts)

    def learn(self, x, arm, reward):
        super().learn(x, arm, reward)
        self.rows = torch.cat([self.rows, x], 1)


@settings
class TidyHoarder(Hoarder):
    of_rows = ("rows",)


@pytest.mark.parametrize(
    ("agent", "stores_rows"),
    [
        (Diarist, True),
        (Landmarks, True),
        (Hoarder, True),
        (TidyHoarder, False),
        (Regression, False),
        (Borrower, False),
    ],
)
def test_a_users_agent_that_stores_rows_is_saved_only_if_asked(agent, stores_rows, tmp_path):
    keys = {"agent.lam": 1.0, "agent.discount": 1.0} if issubclass(agent, Hoarder) else {}
    policy, rows = table_policy(agent, customers(60), keys), customers(60)
    policy.save(tmp_path / "kept", keep_rows=True)
    if stores_rows:
        with pytest.raises(InputError, match="stores the rows"):
            policy.save(tmp_path / "plain")
        return
    policy.save(tmp_path / "plain")
    assert not any(row.tobytes() in contents(tmp_path / "plain")[0] for row in contexts_of(policy, rows))
    assert bandit_sweep.load_policy(tmp_path / "plain", trust=True).select(rows).equals(policy.select(rows))


@pytest.mark.parametrize("agent", ["vw", "neural_ucb", pytest.param("tree_ts", marks=pytest.mark.long)])
def test_the_file_does_not_grow_with_the_rounds(agent, tmp_path):
    sizes = []
    for rounds in (200, 2000):
        log_policy(agent, clicks(rounds).fillna(40), {"env.items": ITEMS}).save(tmp_path / "policy")
        sizes.append(
            len(contents(tmp_path / "policy")[1]) if agent == "vw" else contents(tmp_path / "policy")[1].size
        )
        assert len(contents(tmp_path / "policy")[0]) < 200_000
    assert sizes[1] < sizes[0] + 1400  # A heavy-tailed column has up to a thousand knots and their scores.


def test_auto_searches_its_rows_only_where_they_are_kept(tmp_path):
    rows = customers(300)
    keys = {"env.path": rows, "env.label": "best"}
    plain, kept = (
        played("auto", "table", keys | {"keep_rows": keep}).policy("auto-table-seed0")
        for keep in (False, True)
    )
    assert not np.allclose(plain.predict(rows), kept.predict(rows))
    kept.save(tmp_path / "policy")
    pd.testing.assert_frame_equal(
        bandit_sweep.load_policy(tmp_path / "policy").predict(rows), plain.predict(rows)
    )
