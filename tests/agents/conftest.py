import numpy as np
import pytest

from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_env


def uniform_log(folder, events, **more):
    """An environment whose three arms were logged uniformly."""
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(events, 3)), rng.integers(3, size=events)
    rows = np.column_stack([x, arms, x[range(events), arms] > 0])
    np.savetxt(folder / "log.csv", rows, "%g", ",", header="a,b,c,arm,click", comments="")
    keys = {
        "path": str(folder / "log.csv"),
        "arm": "arm",
        "reward": "click",
        "features": ["a", "b", "c"],
        "logging": "uniform",
    }
    return build_env(
        compose({"env": "logged"}, {f"env.{key}": value for key, value in (keys | more).items()})
    )


@pytest.fixture(scope="session")
def click_log(tmp_path_factory):
    return uniform_log(tmp_path_factory.mktemp("log"), 400, evaluation="replay")


@pytest.fixture(scope="session")
def offline_log(tmp_path_factory):
    return uniform_log(tmp_path_factory.mktemp("log"), 40, evaluation="offline")
