"""Yahoo's data may not be shared, so its files are made up here, in its format."""

import gzip

import numpy as np
import pandas as pd
import pytest
import torch

import bandit_sweep
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.data import text_input
from bandit_sweep.errors import InputError
from bandit_sweep.logs.replay import EVENT, POOL, SLOT

DAY = "yahoo/ydata-fp-td-clicks-v1_0.2009050"
BAD = 109528


def block(name, first):
    if name == BAD:
        return f"|{name} 7:1.000000"
    return f"|{name} " + " ".join(f"{index}:{first + index / 8:.6f}" for index in range(2, 7)) + " 1:1.000000"


def visit(shown, click, pool, user=0):
    return f"1241160900 {shown} {click} {block('user', user)} {' '.join(block(a, a % 10) for a in pool)}\n"


@pytest.fixture
def yahoo(make_env, save, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path))

    def yahoo(text, **keys):
        save(gzip.compress(text.encode()), f"{DAY}1.gz")
        return make_env("yahoo", **keys)

    return yahoo


def test_a_context_is_the_outer_product_then_the_user_then_the_article(yahoo):
    env = yahoo(visit(103, 1, [105, BAD, 103], user=2) * 4)
    tickets = env.replay.deal(0, 0)
    x = env.replay.open(Lanes((0,), torch.device("cpu")))(tickets[None]).x[0, 0]
    user, article = (np.array([1, *(first + np.arange(2, 7) / 8)]) for first in (2, 3))
    assert x.shape == (2, 48)
    assert x[tickets[0, SLOT]].tolist() == [*np.outer(user, article).ravel(), *user, *article]


def test_small_pools_count_no_more_than_large_ones(yahoo, play, monkeypatch):
    monkeypatch.setattr(text_input, "_BLOCK", 100_000)
    rng = np.random.default_rng(0)
    pools = [[101, 102]] * 1500 + [[102, 103, 104, BAD]] * 1500 + [[104, 103, 105, 106, 107, 108]] * 1500
    shown = np.array([rng.choice(pool) for pool in pools])
    text = "".join(visit(arm, int(len(pool) == 2), pool) for arm, pool in zip(shown, pools, strict=True))
    env = yahoo(text)
    data, kept = env.describe(), shown[shown != BAD]
    assert (data.details["bad_articles"], data.details["skipped"]) == ([str(BAD)], (shown == BAD).sum())
    assert (data.rows, data.sample) == (len(kept), True)
    assert data.details["uniform_ctr"] == pytest.approx(1 / 3, abs=0.01)
    assert env.problem(None).rounds == pytest.approx(750, abs=15)
    runs = play("uniform", env, range(8))
    assert np.mean([run["reward"].mean() for run in runs]) == pytest.approx(1 / 3, abs=0.02)
    assert [int(data.arm_names[arm]) for arm in runs[0]["arm"]] == kept[runs[0]["event"]].tolist()
    assert (np.diff(runs[0]["event"]) > 0).all()


def changing_pools(rng, count=3000):
    """Article 101 pays for users of type 0, and the others for users of type 1."""
    for at in range(count):
        pool, user = [102, 101, BAD] if at < count / 2 else [104, 103, 101], int(rng.integers(2))
        shown = rng.choice(pool)
        yield visit(shown, int((shown == 101) == (user == 0)), pool, user)


def test_offline_it_is_unbiased_by_a_dropped_article_and_gives_a_policy(yahoo, tmp_path):
    env = yahoo("".join(changing_pools(np.random.default_rng(0))), evaluation="offline")
    assert env.warnings() == [] and "whose 'click' has a mean" in env.notes()[-1]
    result = bandit_sweep.run("linucb", "yahoo", settings={"env.evaluation": "offline"}, device="cpu")
    assert result.summary[["value", "ips"]].iloc[0].tolist() == pytest.approx([1, 1], abs=0.1)
    chosen = np.array(result.arm_names)[result.rounds["arm"]]
    assert ((chosen == "101") == (env.log.users[result.rounds["event"], 1] < 1)).mean() > 0.95
    result.policy(result.summary["run"][0]).save(tmp_path / "policy.npz")
    rows = pd.DataFrame({f"user_{at}": [at / 8, 1 + at / 8, 0] for at in range(2, 7)})
    rows = rows.assign(user_1=1, offered=[[101, 103], [101, 103], [102, BAD]])
    chosen = bandit_sweep.load_policy(tmp_path / "policy.npz").select(rows)
    assert chosen["arm"].tolist() == ["101", "103", "102"]


def test_a_policy_takes_an_articles_latest_features(yahoo):
    changed = visit(101, 1, [101, 102]).replace(block(101, 1), block(101, 5))
    env = yahoo(visit(102, 0, [101, 102]) + changed)
    assert env.schema.products.item_factors[1:, -1].tolist() == [5.75, 2.75]


def test_visits_that_were_not_uniform_are_a_fault(yahoo):
    shown = np.random.default_rng(0).choice([101, 102], 2000, p=[0.7, 0.3])
    env = yahoo("".join(visit(arm, at % 2, [101, 102, 103][: 2 + (at == 0)]) for at, arm in enumerate(shown)))
    (fault,) = env.summary.faults
    assert "times as often as its chances imply" in fault and fault in env.warnings()


def test_days_are_joined_whether_plain_or_gzipped(yahoo, save):
    save(visit(103, 1, [102, 103]).replace("\n", "\r\n\r\n") * 2, f"{DAY}2")
    log = yahoo(visit(101, 0, [101, 102]) * 3, days=[2, 1]).replay.log
    assert [log.schema.arm_names[arm] for arm in log.item_arms[log.shown]] == ["101"] * 3 + ["103"] * 2
    assert log.rewards.tolist() == [0, 0, 0, 1, 1]
    with pytest.raises(InputError, match=r"webscope.*20090503"):
        yahoo("", days=3).problem(None)


def test_a_few_malformed_lines_are_counted_and_many_are_refused(yahoo):
    good = visit(101, 0, [101, 102])
    faults = [
        visit(109, 0, [101, 102]),
        visit(101, 2, [101]),
        good.replace("2:0.25", "2:nan"),
        good[:40] + "\n",
    ]
    env = yahoo(good * 400 + "".join(faults))
    assert env.describe().rows == 400
    assert "malformed lines left out: 4" in env.warnings()
    for text, message in [(good * 20 + "".join(faults), "beginning with line 21"), ("", "no visit")]:
        with pytest.raises(InputError, match=message):
            yahoo(text).problem(None)


def test_open_bandit_agrees_with_pandas(make_env, real_data, play):
    if not (real_data / "open_bandit").is_dir():
        pytest.skip("BANDIT_SWEEP_DATA has no open_bandit folder")
    env, folder = make_env("open_bandit"), real_data / "open_bandit/random/all"
    log = pd.read_csv(folder / "all.csv", usecols=range(2, 10))
    items = pd.read_csv(folder / "item_context.csv").sort_values("item_id").filter(like="feature")
    items = items.apply(lambda c: c if c.dtype == float else c.astype("category").cat.codes).to_numpy()
    items = (items - items.mean(0)) / items.std(0)
    users = pd.get_dummies(log.filter(like="user_feature")).to_numpy(float)

    tickets = env.replay.deal(3, 0)[:50]
    x = env.replay.open(Lanes((3,), torch.device("cpu")))(tickets[None]).x[0]
    pools = tickets[:, POOL:] - 1
    expected = np.einsum("eu,eai->eaui", users[tickets[:, EVENT]], items[pools]).reshape(50, 25, -1)
    np.testing.assert_allclose(x, expected, atol=1e-6)
    assert env.describe().details["uniform_ctr"] == pytest.approx(log["click"].mean())
    assert env.problem(None).rounds == round(len(log) / 25)
    assert env.describe().sample == ("too few to rank" in str(env.warnings()))
    (run,) = play("linucb", env, rounds=200)
    assert run["arm"].tolist() == log["item_id"][run["event"]].tolist()
