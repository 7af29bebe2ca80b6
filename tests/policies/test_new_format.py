"""A format of log that is defined in one file outside the package has all that a log has."""

import json

import numpy as np
import pandas as pd
import pytest
from customers import played
from own_format import JsonLines

import bandit_sweep


def events(count, seed=0, shares=(0.5, 0.5)):
    """Tea pays when it is cold, and ice when it is not. Each propensity is said to be a half."""
    rng = np.random.default_rng(seed)
    heat, wind = rng.normal(size=(2, count))
    did = rng.choice(["ice", "tea"], count, p=shares)
    return [
        {"seen": {"heat": h, "wind": w}, "did": arm, "got": int((arm == "ice") == (h > 0)), "p": 0.5}
        for h, w, arm in zip(heat.tolist(), wind.tolist(), did.tolist(), strict=True)
    ]


@pytest.fixture
def keys(tmp_path):
    def keys(events, evaluation):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
        return {"env.path": tmp_path / "log.jsonl", "env.evaluation": evaluation, "env.shuffle": True}

    return keys


@pytest.mark.parametrize("evaluation", ["replay", "offline"])
def test_it_has_both_evaluations_and_a_policy(keys, evaluation, tmp_path):
    result = bandit_sweep.run("linucb", JsonLines, settings=keys(events(1200), evaluation), device="cpu")
    assert len(result.rounds) == pytest.approx({"replay": 600, "offline": 1200}[evaluation], abs=60)
    assert ("weight" in result.rounds) == (evaluation == "offline")
    assert result.rounds["reward"].mean() == pytest.approx(1, abs=0.08)
    result.policy(result.summary["run"][0]).save(tmp_path / "policy.npz")
    rows = pd.DataFrame({"wind": [0.3, 0.3], "heat": [-1, 1]})
    assert bandit_sweep.load_policy(tmp_path / "policy.npz").select(rows)["arm"].tolist() == ["tea", "ice"]


@pytest.mark.parametrize(
    ("log", "warning"),
    [
        (events(1200, shares=(0.8, 0.2)), r"'ice' was shown 1\.[56]\d times as often"),
        (events(600) + events(600, 1, shares=(1, 0)), "the order of the rows predicts the arm"),
        (events(600) * 2, "about 50% are copies"),
    ],
    ids=["wrong propensities", "an absent arm", "copies"],
)
def test_it_has_the_checks(keys, log, warning):
    with pytest.warns(UserWarning) as told:
        bandit_sweep.run("uniform", JsonLines, settings=keys(log, "replay"), device="cpu")
    assert pd.Series([str(one.message) for one in told]).str.contains(warning).any()


def test_copies_of_an_event_make_one_unit(keys):
    rounds = played("uniform", JsonLines, keys(events(300) * 2, "offline")).rounds
    assert (rounds["unit"] == rounds["event"] % 300).all()
