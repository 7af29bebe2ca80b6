"""`env.hashed`: identifiers and text as a fixed number of features."""

import numpy as np
import pytest
from sklearn.feature_extraction import FeatureHasher

from bandit_sweep.errors import InputError
from bandit_sweep.features.hashed import hashed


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
