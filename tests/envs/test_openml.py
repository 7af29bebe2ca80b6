"""`env=openml`, on the answers of OpenML's server that scikit-learn ships for its own tests."""

import gzip
import hashlib
import io
import json
import re
from importlib.resources import files
from types import SimpleNamespace
from urllib.error import HTTPError

import numpy as np
import pytest
from sklearn.datasets import _openml, load_iris

import bandit_sweep
from bandit_sweep.data.cache import cached
from bandit_sweep.errors import InputError

ANSWERS = files("sklearn.datasets") / "tests" / "data" / "openml"
KINDS = {"": "jd", "features/": "jdf", "qualities/": "jdq"}


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Stands in for `urlopen`. `own` has further answers or statuses, and `edit` changes the others."""
    site = SimpleNamespace(asked=[], own={}, edit=lambda body: body)

    def urlopen(request):
        site.asked.append(request.full_url)
        if found := re.search(r"json/data/(\w+/|)(\d+)$", request.full_url):
            name = f"api-v1-{KINDS[found[1]]}-{found[2]}.json.gz"
        else:
            name = "data-v1-dl-{}.arff.gz".format(*re.findall(r"download/(\d+)", request.full_url))
        if isinstance(body := site.own.get(name), int):
            raise HTTPError(request.full_url, body, "Refused", None, io.BytesIO())
        if not (body or (path := next(ANSWERS.glob(f"*/{name}"), None))):
            raise HTTPError(request.full_url, 412, "Unknown dataset", None, io.BytesIO())
        answer = io.BytesIO(body or site.edit(gzip.decompress(path.read_bytes())))
        answer.info = dict
        return answer

    monkeypatch.setattr(_openml, "urlopen", urlopen)
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path))
    monkeypatch.delenv("SCIKIT_LEARN_DATA", raising=False)
    return site


def publish(server, attributes, rows, sparse=False):
    """As table 7, whose target is `y`. The answers have the fields of those that scikit-learn ships."""
    header = [f"@ATTRIBUTE\t{name}\t{kind}" for name, kind in attributes.items()]
    arff = "\n".join(["@relation toy", *header, "@data", *rows, "% the end", ""]).encode()
    description = {
        "name": "toy",
        "status": "active",
        "description": "",
        "format": "Sparse_ARFF" if sparse else "ARFF",
        "file_id": "7",
        "url": "https://www.openml.org/data/v1/download/7/toy.arff",
        "md5_checksum": hashlib.md5(arff).hexdigest(),
    }
    features = [
        {
            "index": str(index),
            "name": name,
            "data_type": {"{": "nominal", "d": "date"}.get(kind[0], "numeric"),
            "is_target": json.dumps(name == "y"),
            "is_ignore": "false",
            "is_row_identifier": "false",
            "number_of_missing_values": str(sum("?" in row for row in rows)),
        }
        for index, (name, kind) in enumerate(attributes.items())
    ]
    server.own = {
        "api-v1-jd-7.json.gz": json.dumps({"data_set_description": description}).encode(),
        "api-v1-jdf-7.json.gz": json.dumps({"data_features": {"feature": features}}).encode(),
        "api-v1-jdq-7.json.gz": b"{}",
        "data-v1-dl-7.arff.gz": arff,
    }


def labels_of(env):
    return [env.describe().arm_names[label] for label in env.rows.outcomes]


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


def test_a_label_that_a_sparse_row_omits_is_the_first_that_is_declared(configured, server):
    """A table that the first version of the parser cached, with wrong labels, is not used."""

    def wrongly(writer):
        writer.append("x", np.ones((2, 1), np.float32))
        writer.append("labels", np.arange(2))
        return {
            "name": "toy",
            "md5": "",
            "arms": ["no", "yes"],
            "coding": {"categorical": []},
            "warnings": [],
        }

    rows = ["{0 1}", "{0 2, 1 no}", "{}", "{0 4, 1 maybe}"] * 50 + ["{}"]
    publish(server, {"a": "numeric", "y": "{yes, no, maybe}"}, rows, sparse=True)
    env = configured("openml", id=7, scaling="none", intercept=False)
    cached("openml", env._key() | {"version": 1}, wrongly)
    assert labels_of(env) == ["yes", "no", "yes", "maybe"] * 50 + ["yes"]
    assert env.rows.x[:, 0].tolist() == [1, 2, 0, 4] * 50 + [0]


@pytest.mark.parametrize("rows", [["1,p", "2,?", "3,q"], ["{0 1}", "{0 2, 1 ?}", "{0 3, 1 q}"]], ids=str)
def test_rows_with_no_label_are_left_out(configured, server, rows):
    publish(server, {"a": "numeric", "y": "{p, q}"}, rows, sparse="{" in rows[0])
    env = configured("openml", id=7, scaling="none", intercept=False)
    assert (labels_of(env), env.rows.x.tolist()) == (["p", "q"], [[1], [3]])
    assert "rows with no label are left out (1)" in env.warnings()[0]


def test_dates_are_left_out_and_whole_numbers_may_begin_with_a_gap(configured, server):
    attributes = {"day": 'date "yyyy-MM-dd HH:mm"', "count": "integer", "y": "{p, q}"}
    publish(server, attributes, ["'2020-01-01 10:00',?,p", "'2020-01-02 10:00',2,q", "?,4,p"])
    env = configured("openml", id=7, scaling="none", intercept=False)
    assert (labels_of(env), env.rows.x[1:, 0].tolist()) == (["p", "q", "p"], [2, 4])
    assert "left out ('day')" in env.warnings()[0]


@pytest.mark.parametrize(
    ("kind", "rows", "cause"),
    [
        ("relational", ["1,p"], "Bad @ATTRIBUTE type"),
        ("numeric", ["1,r"], "r not found in nominal"),
        ("numeric", ["1,5%,p"], "BadDataFormat"),
        ("numeric", [], "StopIteration"),
    ],
)
def test_a_table_that_cannot_be_parsed_is_refused_in_a_line(configured, server, kind, rows, cause):
    publish(server, {"a": kind, "y": "{p, q}"}, rows)
    with pytest.raises(InputError, match=f"env.id=7.*{cause}"):
        configured("openml", id=7).problem(None)


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (403, 1), (503, 4)])
def test_only_a_passing_fault_is_tried_again(configured, server, monkeypatch, status, tries):
    monkeypatch.setattr(_openml, "time", SimpleNamespace(sleep=lambda seconds: None))
    server.own = {"api-v1-jd-7.json.gz": status}
    with pytest.raises(InputError, match=f"could not be fetched.*{status}"):
        configured("openml", id=7).problem(None)
    assert len(server.asked) == tries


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
