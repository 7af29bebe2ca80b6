import gzip

import numpy as np
import pytest
import torch
from sklearn.datasets import load_svmlight_file

from bandit_sweep.core.lanes import Lanes
from bandit_sweep.data import text_input
from bandit_sweep.engine import new_game
from bandit_sweep.errors import InputError
from bandit_sweep.formats import letor

CLEAN = "2 qid:7 1:0.5 3:-2\n0 qid:7 2:1e2\n1 qid:9 1:4 2:5 3:6\n3 qid:7 1:1\n"


@pytest.fixture
def ranking(make_env, save):
    def ranking(content, file="ranking.txt", **keys):
        env = make_env("ranking", path=save(content, file), **keys)
        env.problem(None)
        return env

    return ranking


def varied(queries=30):
    """Pools of 1 to 9, all of whose relevances are below the zero that careless padding would offer."""
    rng = np.random.default_rng(0)
    query = np.repeat(np.arange(queries), 1 + np.arange(queries) % 9)
    x = rng.normal(size=(len(query), 2)).round(3)
    relevance = (x[:, 0] - 10).round(3)
    text = "".join(f"{r} qid:{q} 1:{a} 2:{b}\n" for r, q, (a, b) in zip(relevance, query, x, strict=True))
    return text, query, relevance


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN, {}),
        ("\ufeff# about\n\n" + CLEAN.replace("\n", " #docid = é\r\n \r\n"), {}),
        (CLEAN.replace(" ", " \t").replace("qid:7", "QID:q-7").rstrip(), {}),
        (CLEAN.replace("1:0.5 3:-2", "3:-2.0 1:+.5"), {}),
        (CLEAN.replace(" 1:", " 0:").replace(" 3:", " 9000:"), {}),
        (gzip.compress(CLEAN.encode()), {"file": "ranking.txt.gz"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["clean", "comments", "spaces", "order", "indices", "gzip", "utf-16"],
)
def test_it_reads_as_the_clean_file(ranking, content, keys):
    x, relevance, documents, starts = ranking(content, scaling="none", **keys).queries
    assert x.tolist() == [[0.5, 0, -2, 1], [0, 100, 0, 1], [4, 5, 6, 1], [1, 0, 0, 1]]
    assert (relevance.tolist(), documents.tolist(), starts.tolist()) == (
        [2, 0, 1, 3],
        [0, 1, 3, 2],
        [0, 3, 4],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("# nothing\n", "is empty"),
        ("relevance,query\n" + CLEAN, "line 1: found 'relevance,query' in place of the relevance"),
        ("\n" + CLEAN.replace(" qid:9", ""), "line 4: found '1:4' in place of the query"),
        (CLEAN.replace("0.5", "0,5"), "line 1: found '1:0,5' in place of a feature"),
        (CLEAN.replace("1e2", "NaN"), "line 2: found '2:NaN'"),
        (CLEAN + "1 qid:9 1:", "line 5: found '1:'"),
        (CLEAN + "1", "line 5: found '' in place of the query"),
        (CLEAN.replace("1e2", "1e999"), "line 2: .* finite"),
        (CLEAN.replace("2:5", "1:5"), "line 3: .* twice"),
        (CLEAN.replace("2:5", "999999999:5"), "line 3: .* limit of 10,000"),
        ("1 qid:1 1:1\n0 qid:2 1:1\n", "should have 2 to 10,000"),
        ("1 qid:1 1:1\n" * 10_001, "has 10,001 documents"),
    ],
    ids=range(13),
)
def test_a_faulty_file_is_refused(ranking, content, message):
    with pytest.raises(InputError, match=message):
        ranking(content)


def test_blocks_change_nothing(ranking, monkeypatch):
    text = varied()[0] + "#\n" * 300 + "1 qid:0 5:1\n"
    whole = ranking(text).queries
    monkeypatch.setattr(text_input, "_BLOCK", 200)
    monkeypatch.setattr(letor, "_BLOCK_CELLS", 12)
    np.testing.assert_equal(ranking(text + "\n").queries, whole)


@pytest.mark.parametrize("agent", ["uniform", "linucb", "squarecb"])
def test_results_name_the_files_documents(ranking, play, agent):
    text, query, relevance = varied()
    for run in play(agent, ranking(text), (0, 1, 2), 200):
        drawn = query[run["document"]]
        np.testing.assert_equal(run["arm"], run["document"] - np.searchsorted(query, drawn))
        np.testing.assert_equal(run["reward"], relevance[run["document"]])
        np.testing.assert_equal(run["regret"], [relevance[query == q].max() for q in drawn] - run["reward"])


def test_rounds_depend_on_the_seed_alone_and_linucb_learns(ranking, play):
    text, query, _ = varied()
    env = ranking(text)
    (alone,), (_, packed) = play("uniform", env, (5,), 140), play("uniform", env, (1, 5), 300)
    np.testing.assert_equal(alone, {name: values[:140] for name, values in packed.items()})
    (learner,) = play("linucb", env, (5,), 300)
    np.testing.assert_equal(query[learner["document"]], query[packed["document"]])
    assert learner["regret"][100:].sum() < packed["regret"][100:].sum() / 20


def test_listing_the_relevant_document_first_gives_nothing_away(ranking, play):
    text = "".join(f"{int(not place)} qid:{q} 1:{q} 2:0.5\n" for q in range(10) for place in range(5))
    runs = play("greedy", ranking(text), range(8), 300)
    assert np.mean([run["reward"] for run in runs]) == pytest.approx(0.2, abs=0.025)


def test_it_never_waits_for_the_device(ranking, make_agent):
    game = new_game(make_agent("linucb"), ranking(CLEAN), Lanes((0, 1), torch.device("meta")), 3)
    game.play()
    assert game.record["document"][0].shape == (2, 3)


def test_web10k_agrees_with_scikit_learn(make_env, real_data):
    env = make_env("web10k", scaling="none", intercept=False)
    x, relevance, query = load_svmlight_file(
        env.files[0].path, query_id=True, length=1_000_000, n_features=136, zero_based=False
    )
    np.testing.assert_equal(env.queries.x[: len(query)], x.toarray().astype(np.float32))
    np.testing.assert_equal(env.queries.relevance[: len(query)], relevance)
    sizes = np.diff(np.flatnonzero(np.diff(query, prepend=-1)))
    np.testing.assert_equal(env.sizes[: len(sizes)], sizes)
    assert env.describe().sample == (len(env.sizes) < 10_000)
    assert env.problem(None).rounds == 15_000


def test_web10k_says_where_to_get_it(make_env, monkeypatch, tmp_path):
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"microsoft\.com.*mslr_web10k/Fold1/train\.txt"):
        make_env("web10k").problem(None)
