"""`env=openml`, on the answers of OpenML's server that scikit-learn ships for its own tests."""

import gzip
import io
import re
from importlib.resources import files
from types import SimpleNamespace
from urllib.error import HTTPError

import numpy as np
import pytest
from sklearn.datasets import _openml, load_iris

import bandit_sweep
from bandit_sweep.errors import InputError

ANSWERS = files("sklearn.datasets") / "tests" / "data" / "openml"
KINDS = {"": "jd", "features/": "jdf", "qualities/": "jdq"}


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Stands in for `urlopen`. `edit` changes each answer."""
    site = SimpleNamespace(asked=[], edit=lambda body: body)

    def urlopen(request):
        site.asked.append(request.full_url)
        if found := re.search(r"json/data/(\w+/|)(\d+)$", request.full_url):
            name = f"api-v1-{KINDS[found[1]]}-{found[2]}.json.gz"
        else:
            name = "data-v1-dl-{}.arff.gz".format(*re.findall(r"download/(\d+)", request.full_url))
        if not (path := next(ANSWERS.glob(f"*/{name}"), None)):
            raise HTTPError(request.full_url, 412, "Unknown dataset", None, io.BytesIO())
        answer = io.BytesIO(site.edit(gzip.decompress(path.read_bytes())))
        answer.info = dict
        return answer

    monkeypatch.setattr(_openml, "urlopen", urlopen)
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path))
    monkeypatch.delenv("SCIKIT_LEARN_DATA", raising=False)
    return site


def test_iris_is_fetched_once_and_learnt(configured, server):
    env = configured("openml", id=61, scaling="none", intercept=False)
    assert (env.downloads(), server.asked) == (["https://www.openml.org/d/61"], [])
    x, labels = load_iris(return_X_y=True)
    assert np.array_equal(env.rows.outcomes, labels)
    assert (~np.isclose(env.rows.x, x).all(1)).sum() == 2  # scikit-learn corrects two of UCI's rows
    assert (env.describe().arm_names[0], env.downloads(), env.warnings()) == ("Iris-setosa", [], [])
    server.asked.clear()
    (run,) = bandit_sweep.run("linucb", "openml", rounds=2000, settings={"env.id": 61}).summary.itertuples()
    assert (run.rounds, server.asked) == (150, [])
    assert run.regret < 50  # half of Uniform's


def test_categories_gaps_and_free_text(configured):
    titanic = configured("openml", id=40945, scaling="none")
    first = dict(zip(titanic.describe().details["coding"]["features"], titanic.rows.x[0], strict=True))
    assert [first[name] for name in ("age", "sex=female", "embarked=S", "body missing")] == [29, 1, 1, 1]
    assert np.bincount(titanic.rows.outcomes).tolist() == [809, 500]
    (warning,) = titanic.warnings()
    assert "free text are left out ('name', 'ticket'" in warning


@pytest.mark.filterwarnings("ignore:.*is inactive")
def test_a_sparse_table_is_read(configured, tmp_path):
    env = configured("openml", id=292, scaling="none", intercept=False)
    x, labels = _openml.fetch_openml(data_id=292, data_home=tmp_path / "data", return_X_y=True)
    assert np.array_equal(env.rows.x, x.toarray().astype(np.float32))
    assert np.array_equal(np.array(env.describe().arm_names)[env.rows.outcomes], labels)
    assert "not active" in env.warnings()[0]


@pytest.mark.parametrize(
    ("number", "message"),
    [
        (561, r"\(cpu\) is no classification table"),
        (40589, r"\(emotions\) is no classification table"),
        (42074, r"\(wine_reviews\) is no classification table"),
        (2, "classes, not 1"),  # it declares six, and the sample's rows all have the same
        (999_999, "could not be fetched from OpenML .*999999 not found"),
    ],
    ids=["regression", "several targets", "no target", "one class", "unknown"],
)
def test_what_cannot_be_played_is_named(configured, number, message):
    with pytest.raises(InputError, match=f"env.id={number}.*{message}"):
        configured("openml", id=number).problem(None)


@pytest.mark.parametrize(
    "edit", [lambda body: b"<html>Sign in</html>", lambda body: body.replace(b"5.1,", b"9.1,")]
)
def test_a_bad_answer_is_refused_and_does_not_last(configured, server, edit):
    server.edit, whole = edit, server.edit
    with pytest.raises(InputError, match="could not be fetched"):
        configured("openml", id=61).problem(None)
    server.edit = whole
    assert configured("openml", id=61, scaling="none").rows.x[0, 0] == np.float32(5.1)
