"""A policy takes the vectors that its run was given, in any of their forms."""

import numpy as np
import pandas as pd
import pytest
from customers import contexts_of, log_policy, table_policy
from sklearn.decomposition import PCA

import bandit_sweep
from bandit_sweep.errors import InputError
from bandit_sweep.features.projection import LENGTH

AXES = np.random.default_rng(0).normal(size=(2, 40))
FORMS = {"lists": {}, "columns": {"env.vectors": ["e*"]}}


def vectors(rows, seed):
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(rows, 2)) * [2, 1]
    return 5 + hidden @ AXES + 0.1 * rng.normal(size=(rows, 40)), np.where(hidden[:, 0] > 0, "call", "mail")


def frame_of(x, form):
    return pd.DataFrame({"emb": list(x)}) if form == "lists" else pd.DataFrame(x).add_prefix("e")


@pytest.fixture(scope="module", params=FORMS)
def trained(request, tmp_path_factory):
    form, (x, best), path = request.param, vectors(300, 0), tmp_path_factory.mktemp("vectors") / "policy.npz"
    table_policy("linucb", frame_of(x, form).assign(best=best), FORMS[form] | {"env.components": 2}).save(
        path
    )
    return form, path


def test_it_projects_new_rows_as_training_did(trained):
    form, path = trained
    policy, (x, best) = bandit_sweep.load_policy(path), vectors(100, 1)
    rows, pca = frame_of(x, form), PCA(2).fit(vectors(300, 0)[0])
    scale = LENGTH / np.sqrt(pca.explained_variance_.sum() * 299 / 300)
    contexts = contexts_of(policy, rows)
    np.testing.assert_allclose(np.abs(contexts[:, :2]), np.abs(scale * pca.transform(x)), atol=1e-5)
    np.testing.assert_allclose(contexts_of(policy, rows[:1]), contexts[:1], atol=1e-7)
    assert (policy.select(rows)["arm"] == best).mean() > 0.9
    before = policy.predict(rows)["call"].mean()
    policy.update(rows, ["call"] * 100, [0] * 100)
    assert policy.predict(rows)["call"].mean() < before


def test_choose_reads_them_from_a_spreadsheets_file(trained, command, tmp_path):
    form, path = trained
    rows = frame_of(vectors(30, 1)[0], form)
    rows.to_csv(tmp_path / "rows.csv", sep=";", decimal=",")
    done = command("choose", path, tmp_path / "rows.csv")
    arms = [line.partition(",")[0] for line in done.stdout.split()[1:]]
    assert arms == bandit_sweep.load_policy(path).select(rows)["arm"].tolist(), done.stderr


def test_unfamiliar_vectors_are_refused_or_told_of(trained):
    form, path = trained
    policy, x = bandit_sweep.load_policy(path), vectors(3, 1)[0]
    message = (
        "a list of 39 numbers, but the policy was trained on vectors of 40" if form == "lists" else "'e39'"
    )
    with pytest.raises(InputError, match=message):
        policy.select(frame_of(x[:, :39], form))
    with pytest.warns(UserWarning, match="are its units the same"):
        assert np.abs(contexts_of(policy, frame_of(1e6 * x, form))[:, :2]).max() < 10 * LENGTH
    with pytest.warns(UserWarning, match="has no value"):
        assert not contexts_of(bandit_sweep.load_policy(path), frame_of(np.nan * x, form))[:, :2].any()
    assert policy.select(frame_of(x, form)[:0]).empty


@pytest.mark.parametrize("form", FORMS)
def test_a_logs_users_and_items_may_have_vectors(form, tmp_path):
    rng, (x, best) = np.random.default_rng(0), vectors(200, 0)
    users = frame_of(x, form).assign(user=range(200))
    items = frame_of(np.array([[1.0, 0, 2], [0, 1, 2]]), form).assign(arm=["call", "mail"])
    log = pd.DataFrame({"user": rng.integers(0, 200, 900), "arm": rng.choice(["call", "mail"], 900)})
    log = log.assign(click=1 * (log["arm"] == best[log["user"]]), chance=0.5, offer=[["call", "mail"]] * 900)
    keys = {"env.users": users, "env.items": items, "env.unit": "user", "env.offered": "offer"}
    keys |= FORMS[form] | {"env.components": 2, "env.features": ["e*"]}
    policy = log_policy("linucb", log, keys)
    policy.save(tmp_path / "with.npz", keep_rows=True)
    policy.save(tmp_path / "without.npz")

    asked = users[["user"]].assign(offer="call|mail")
    chosen = policy.select(users.drop(columns="user").assign(offer="call|mail"))["arm"]
    assert (chosen == best).mean() > 0.9
    assert bandit_sweep.load_policy(tmp_path / "with.npz").select(asked)["arm"].equals(chosen)
    assert bandit_sweep.load_policy(tmp_path / "without.npz", users=users).select(asked)["arm"].equals(chosen)
    policy.add_arms(items[:1].assign(arm="ring"))
    predicted = policy.predict(asked)
    np.testing.assert_allclose(predicted["ring"], predicted["call"], atol=1e-6)


def test_a_longer_vector_is_refused_unless_trainings_table_had_the_further_column():
    x, best = vectors(100, 0)
    rows = frame_of(x, "columns")
    with pytest.raises(InputError, match="'e10' makes the vector longer"):
        table_policy("linucb", rows.iloc[:, :10].assign(best=best), {"env.vectors": ["e*"]}).select(rows)
    assert len(table_policy("linucb", rows.assign(best=best), {"env.vectors": ["e?"]}).select(rows)) == 100
