"""A kind of column that is defined in one file outside the package trains and serves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from customers import contexts_of, policy_of
from own_kind import ReadingsTable
from sklearn.decomposition import PCA

import bandit_sweep


def machines(rows, seed):
    """The repair that a machine needs shows only in its sensors."""
    rng = np.random.default_rng(seed)
    heat = rng.normal(size=rows)
    sensors = 5 + heat[:, None] * [3, -2, 1] + rng.normal(size=(rows, 3)) * [0.1, 0.2, 0.3]
    return pd.DataFrame(
        {
            "hall": rng.choice(["a", "b"], rows),
            "sensors": sensors.tolist(),
            "repair": np.where(heat > 0, "cool", "oil"),
        }
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of the table, and a function from a number of components to a policy."""
    folder = tmp_path_factory.mktemp("machines")
    machines(300, 0).to_parquet(folder / "machines.parquet")
    keys = {"env.path": folder / "machines.parquet", "env.label": "repair", "env.readings": ["SENSORS"]}
    return folder, lambda kept: policy_of("linucb", ReadingsTable, keys | {"env.readings_kept": kept})


@pytest.mark.parametrize("kept", [1, 2])
def test_it_trains_and_a_reloaded_policy_serves_with_what_it_fitted(trained, kept):
    folder, policy_with = trained
    policy_with(kept).save(folder / "policy.npz")
    policy, rows = bandit_sweep.load_policy(folder / "policy.npz"), machines(200, 1)
    assert (policy.select(rows)["arm"] == rows["repair"]).mean() > 0.9

    components = PCA(kept).fit(machines(300, 0)["sensors"].tolist()).transform(rows["sensors"].tolist())
    x = contexts_of(policy, rows)[:, 2:-1]  # after the two halls, and before the intercept
    np.testing.assert_allclose(np.abs(x), np.abs(components), atol=1e-5)
    np.testing.assert_array_equal(contexts_of(policy, rows[:1])[:, 2:-1], x[:1])
    assert not contexts_of(policy, rows[:1].assign(sensors=None))[:, 2:-1].any()


def test_loading_a_policy_never_imports_its_kind(trained, command):
    folder, policy_with = trained
    policy_with(1).save(folder / "unknown.npz")
    importable = {"PYTHONPATH": str(Path(__file__).parent)}
    done = command("choose", "unknown.npz", "machines.parquet", cwd=folder, env=importable)
    assert done.returncode and "'sensors' is of the kind 'readings', which is not defined" in done.stderr
