"""`env.hashed`: identifiers and text as a fixed number of features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction import FeatureHasher

import bandit_sweep
from bandit_sweep.errors import InputError
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.hashed import hashed, parts_of, words
from bandit_sweep.features.kind import Column


def test_words_are_hashed_as_by_scikit_learn():
    texts = {
        "Red shoes, RED laces!": ["red", "shoes", "red", "laces"],
        "u-17": ["u-17"],
        "Zürich": ["zürich"],
    }
    expected = FeatureHasher(32, input_type="string").transform(texts.values()).toarray()
    np.testing.assert_array_equal(hashed(list(texts), 32).T, expected / [[2], [1], [1]])


def test_a_number_has_one_spelling_and_keeps_every_digit():
    x = hashed(["007", "7", "7.0", "", "1" * 40, "1" * 39 + "2"], 4096).T
    assert (x[0] == x[1]).all() and (x[1] == x[2]).all() and not x[3].any() and (x[4] != x[5]).any()


@pytest.mark.parametrize("keys", [{}, {"categorical": ["user"]}])
def test_the_advice_for_many_identifiers_leads_to_it(make_env, save, keys):
    path = save(user=[f"u{at}" for at in range(12_000)], plan=["a", "b"] * 6000)
    with pytest.raises(InputError, match=r"name it in env\.hashed"):
        make_env("table", path=path, label="plan", **keys).problem(None)
    env = make_env("table", path=path, label="plan", hashed=["user"])
    assert env.problem(None).features == 257 and not env.warnings()
    assert (np.abs(env.rows.x).sum(1) == 2).all() and "1 hashed ('user')" in env.notes()[1]


def test_an_agent_learns_from_a_word_in_free_text(make_env, save, play):
    plans = np.random.default_rng(0).choice(["small", "large"], 600)
    notes = [f"Ticket {at}: wants something {plan.upper()}." for at, plan in enumerate(plans)]
    env = make_env("table", path=save(note=notes, plan=plans), label="plan", hashed="note", hash_size=64)
    assert play("linucb", env)[0]["regret"][300:].mean() < 0.05


@pytest.mark.parametrize(
    "text",
    [
        *(
            "user-123",
            "ann.lee+shop@example.org",
            "123e4567-e89b-12d3-a456-426614174000",
            "new_york",
            "用户17",
        ),
        *(
            "-1.5e+3",
            "-5",
            "25/02/2020",
            "2020-02-25t14:30:00+0100",
            "https://example.org/a?b=1&c=2",
            "don't",
            "?!",
        ),
    ],
)
def test_an_identifier_or_a_number_stays_one_word(text):
    np.testing.assert_array_equal(hashed([text], 4096), hashed([text], 4096, splits_joined=False))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("red,blue|a@b.org;sci-fi/u_1", ["red", "blue", "a@b.org", "sci-fi", "u_1"]),
        ('["hat","scarf"]', ["hat", "scarf"]),
        ("12,7,300", ["12", "7", "300"]),
        ("1,234", ["1,234", "1", "234"]),
        ("退款iPhone、快", ["退款", "退", "款", "iphone", "快"]),
        ("ありがとう", ["あり", "りが", "がと", "とう"]),
    ],
)
def test_joined_words_are_parted(text, expected):
    assert [part for word in words(text) for part in parts_of(word)] == expected


def test_a_policy_that_a_release_saved_hashes_as_it_did():
    stored = {"name": "note", "levels": None, "hashed": 32}
    encoding = Encoding.from_json({"columns": [stored], "unit_rows": False, "intercept": False})
    texts = ["red,blue|green", "我要退款"]
    expected = FeatureHasher(32, input_type="string").transform([[text] for text in texts]).toarray()
    np.testing.assert_array_equal(encoding.transform([Column("note", np.arange(2), texts)]), expected)


_ENGLISH = "refund delivery please order today my the very help again soon thanks"
# What joins the words; and the words, of which the first two tell the right arm.
JOINED = {
    "chinese": ("", "退款 快递 请问 订单 今天 我的 这个 非常 帮忙 再次 尽快 谢谢"),
    "japanese": ("", "キャンセル とどけて ください 注文 今日 私の この とても 助けて また すぐに ありがとう"),
    "thai": ("", "คืนเงิน จัดส่ง กรุณา คำสั่ง วันนี้ ของฉัน นี้ มาก ช่วย อีกครั้ง เร็ว ขอบคุณ"),
    "commas": (",", _ENGLISH),
    "bars": ("|", _ENGLISH),
}


def test_text_without_spaces_is_learnt(command, tmp_path):
    rng = np.random.default_rng(0)
    for name, (between, vocabulary) in JOINED.items():
        known, plans = vocabulary.split(), rng.integers(0, 2, 400)
        notes = [between.join(rng.permutation([known[plan], *rng.choice(known[2:], 5)])) for plan in plans]
        pd.DataFrame({"note": notes, "plan": plans}).to_csv(tmp_path / f"{name}.csv", index=False)
    paths = ",".join(f"{name}.csv" for name in JOINED)
    keys = ["agent=linucb", "env=table", f"env.path={paths}", "env.label=plan", "env.hashed=[note]"]
    done = command(*keys, "wandb.mode=offline", "report=false", "hydra.sweep.dir=out", "-m", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    regrets = bandit_sweep.load(tmp_path / "out").summary["regret"]
    assert len(regrets) == len(JOINED) and regrets.max() < 60  # Chance makes 200 mistakes.


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hashed": ["usr"]}, "env.hashed=usr: .*no such column"),
        ({"hashed": ["plan"]}, "only one part"),
        ({"hashed": ["user"], "categorical": ["user"]}, "choose one"),
        ({"hashed": ["user"], "hash_size": 10_000}, "a smaller env.hash_size"),
    ],
)
def test_what_cannot_be_hashed_is_refused(table, keys, message):
    with pytest.raises(InputError, match=message):
        table("user,plan\nann,a\nbo,b\n", **keys)
