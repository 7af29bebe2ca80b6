"""What every live environment promises. `live` runs over conf/env/, less those for users' own files."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from bandit_sweep.core.lanes import Lanes
from bandit_sweep.envs.shared import fitted_comparator as fitted

ROUNDS = 150  # past a block's end
OTHER_WORDS = {
    "click": "normal",
    "credit_g": "car",
    "one_hot": "integer",
    "linear": "cosine",
    "cosine": "quadratic",
    "quadratic": "quadratic_form",
}


def test_rounds_depend_on_the_seed_alone(live, make, unroll):
    pack = unroll(make(live), ROUNDS, seeds=(7, 0, 3))
    alone = unroll(make(live), 131, seeds=(3,))
    for name, values in vars(alone).items():
        assert np.array_equal(values[0], getattr(pack, name)[2, :131]), name
    assert not np.array_equal(pack.x[0], pack.x[1])
    assert not np.array_equal(pack.x[0, :20], pack.x[0, 128:148])


def test_blocks_fit_the_problem(live, make, unroll):
    env = make(live)
    problem, played = env.problem(ROUNDS), unroll(env, ROUNDS, seeds=(0, 1, 2))
    assert played.x.shape == (3, ROUNDS, *[problem.arms] * problem.per_arm, *problem.shape)
    assert played.means.shape == played.rewards.shape == (3, ROUNDS, problem.arms)
    assert (played.x.dtype, played.means.dtype, played.rewards.dtype) == ("float32", "float64", "float64")
    assert all(np.isfinite(values).all() for values in (played.x, played.rewards, played.means.max(2)))
    description = json.loads(json.dumps(dataclasses.asdict(env.describe())))
    assert description["arm_names"] is None or len(description["arm_names"]) == problem.arms
    assert description["sample"] == bool(description["files"]) == bool(env.warnings())  # files are generated
    assert env.downloads() == []


def test_it_plays_on_a_device_that_cannot_be_read(live, make):
    block = make(live).open(Lanes((0, 1), torch.device("meta")), ROUNDS)(1)
    assert all(tensor.is_meta for tensor in (block.contexts(3).x, block.means, block.rewards))
    assert block.means.shape[:2] == (2, ROUNDS - 128)


def another(name, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return "curved" if name == "context" else OTHER_WORDS.get(value, "unit_rows")
    return value / 2 if isinstance(value, float) else value + (6 if name == "depth" else 1)


def test_each_setting_changes_the_rounds_unless_it_is_declared_unused(live, make, unroll, monkeypatch):
    monkeypatch.setitem(fitted._RECIPE, "steps", 2)
    env = make(live)
    before = vars(unroll(env, 30))
    for name in {field.name for field in dataclasses.fields(env)} - {"data", "files"}:
        after = vars(unroll(make(live, **{name: another(name, getattr(env, name))}), 30))
        same = before.keys() == after.keys() and all(
            np.array_equal(before[key], after[key]) for key in before
        )
        assert same == (f"env.{name}" in env.unused_settings()), name
    if hasattr(env, "horizon"):
        assert make(live, horizon=17).problem(None).rounds == 17


WARM = """
import sys, yaml
from bandit_sweep.config.build import build_env
from bandit_sweep.config.paths import CONF
for name in sys.argv[1:]:
    build_env({"env": yaml.safe_load((CONF / "env" / f"{name}.yaml").read_text())}).problem(None)
print(*{"pandas", "sklearn", "scipy", "pooch", "requests", "pyarrow"} & set(sys.modules))
"""


def test_a_warm_cache_needs_no_parsing_library(make):
    names = ["digits", "shuttle", "mushroom_risk", "financial", "jester", "wheel", "mnist"]
    for name in names:
        make(name).problem(None)
    done = subprocess.run([sys.executable, "-c", WARM, *names], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("digits", {"scaling": "minmax"}, "env.scaling=minmax: should be 'standard'"),
        ("pmlb", {"name": "leter"}, "env.name=leter: no such table; did you mean letter"),
        ("wheel", {"delta": 1.5}, "env.delta=1.5"),
        ("linear", {"arms": 1}, "env.arms=1"),
        ("linear", {"arms": 1000, "features": 1000}, "product should be at most"),
        ("resnet_reward", {"depth": 21}, "env.depth=21"),
    ],
)
def test_a_bad_setting_is_named(make, name, changes, message):
    with pytest.raises(ValueError, match=message):
        make(name, **changes)
