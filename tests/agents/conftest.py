import numpy as np
import pytest

from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_env


@pytest.fixture(scope="session")
def click_log(tmp_path_factory):
    """A replay environment whose three arms were logged uniformly."""
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(400, 3)), rng.integers(3, size=400)
    path = tmp_path_factory.mktemp("log") / "log.csv"
    rows = np.column_stack([x, arms, x[range(400), arms] > 0])
    np.savetxt(path, rows, "%g", ",", header="a,b,c,arm,click", comments="")
    keys = {
        "path": str(path),
        "arm": "arm",
        "reward": "click",
        "features": ["a", "b", "c"],
        "logging": "uniform",
        "evaluation": "replay",
    }
    return build_env(compose({"env": "logged"}, {f"env.{key}": value for key, value in keys.items()}))
