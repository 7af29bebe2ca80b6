"""As shipped, `auto` loses to nothing simple.

The margins allow for the noise of a few seeds. `benchmarks.simple_rivals` measures more finely.
"""

import json

import numpy as np
import pandas as pd
import pytest

import bandit_sweep

pytestmark = pytest.mark.long
SEEDS = range(500, 516)
PROMPTS = 1000


def totals(agent, env, column="regret", rounds=None, **keys):
    settings = {f"env.{key}": value for key, value in keys.items()}
    return bandit_sweep.run(agent, env, seed=SEEDS, rounds=rounds, settings=settings).summary[column]


def test_it_finds_the_jackpots_of_the_wheel():
    assert totals("auto", "wheel").mean() < 0.7 * totals("uniform", "wheel").mean()


def test_no_seed_gives_up_eating_mushrooms(real_data):
    """Never eating costs about 5,200."""
    assert totals("auto", "mushroom_risk").max() < 3500


@pytest.mark.parametrize(
    "keys",
    [
        {"rate": 0.5, "arms": 8, "useless": 384, "rounds": 500},
        {"rate": 0.2, "arms": 5, "useless": 20, "rounds": 1500},
        {"rate": 0.3, "arms": 4, "rounds": 1500},
    ],
    ids=["wide", "useless", "featureless"],
)
def test_features_that_tell_nothing_cost_it_little(keys):
    auto, rival = (totals(one, "noisy", useful=0, **keys) for one in ("auto", "context_free"))
    assert auto.mean() < 1.4 * rival.mean()


def test_every_arm_has_a_fair_trial_where_some_contexts_are_hard_for_all():
    """No arm pays in half of the rows. The other bonuses would try a neglected arm only there."""
    rng = np.random.default_rng(0)
    x, chances = rng.normal(size=(1500, 8)), np.linspace(0.2, 0.9, 8)
    easy = x[:, 0] + rng.normal(0, 0.7, 1500) > 0
    paid = pd.DataFrame(easy[:, None] & (rng.random((1500, 8)) < chances), dtype=float).add_prefix("paid")
    keys = {"path": pd.DataFrame(x).add_prefix("x").join(paid), "rewards": ["paid*"]}
    auto, rival = (totals(one, "table", "reward", **keys) for one in ("auto", "context_free"))
    assert auto.mean() > rival.mean() and auto.min() > 0.8 * paid["paid7"].sum()


@pytest.fixture(scope="module")
def prompts(real_data):
    """Real prompts, as 384 plain columns of an embedding, and what nine language models scored on each."""
    from sentence_transformers import SentenceTransformer

    rows = json.loads((real_data / "llmrouter" / "train.json").read_text())
    rows = [rows[at] for at in np.random.default_rng(0).permutation(len(rows))[:PROMPTS]]
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    vectors = pd.DataFrame(encoder.encode([row["question"] for row in rows])).add_prefix("e")
    return vectors.join(pd.DataFrame([row["scores"] for row in rows]).add_prefix("score "))


def test_it_keeps_up_on_the_columns_of_an_embedding_whether_or_not_they_are_named_a_vector(prompts):
    def score(agent, **keys):
        return totals(agent, "table", "reward", path=prompts, rewards=["score *"], **keys).mean() / PROMPTS

    rival = score("context_free")
    assert score("auto") > rival - 0.025 and score("auto", vectors=["e*"]) > rival - 0.01
