"""`agent=vw` is Vowpal Wabbit: its chances equal those of a plain loop over VW's own interface."""

import sys

import numpy as np
import pandas as pd
import pytest
from toys import KINDS, agent_of, assert_same_bits, column, game_of, played, resumed
from vowpalwabbit import Workspace

import bandit_sweep
from bandit_sweep.errors import InputError

BAKE_OFF = {
    "regcb": "--regcb --regcbopt --mellowness 0.001 --cb_min_cost -3 --cb_max_cost 2",
    "greedy": "--epsilon 0",
    "cover": "--cover 4 --psi 0.1 --nounif --cb_type dr",
    "bag": "--bag 4 --greedify",
    "squarecb": "--squarecb --gamma_scale 1000",
}
DISJOINT = (
    "--regcb --regcbopt --mellowness 0.05 --cb_min_cost 0 --cb_max_cost 5 --noconstant --ignore_linear s"
)
every_algorithm = pytest.mark.parametrize("algorithm", [*BAKE_OFF, "regcb_disjoint"])


@every_algorithm
@pytest.mark.parametrize("kind", ["shared with a pool", "per arm with padding"])
def test_its_propensities_are_those_of_a_plain_loop(algorithm, kind):
    settings = {"agent.algorithm": algorithm, "agent.lr": 0.2, "agent.min_reward": -2, "agent.max_reward": 3}
    game = played("vw", KINDS[kind], settings, seeds=[5], rounds=60)
    block = KINDS[kind].open(game.lanes, 60)(0)
    flags, free = BAKE_OFF[algorithm.removesuffix("_disjoint")], 0
    if algorithm == "regcb_disjoint" and kind.startswith("shared"):
        flags, free = DISJOINT, 3
    learner = Workspace(f"--cb_explore_adf -q sa --quiet -l 0.2 --random_seed 5 {flags}")
    expected = []
    for step, (arm, reward) in enumerate(zip(column(game)[0], column(game, "reward")[0], strict=True)):
        x, per_arm, mask = block.contexts(step)
        rows = [" ".join(f"f{i}:{v:.7g}" for i, v in enumerate(row)) for row in x.view(-1, 6).tolist()]
        shared = [] if per_arm else [f"shared |s {rows[0]}"]
        actions = {a: f"|a {rows[a] if per_arm else f'arm{a}'}" for a in range(4) if mask[0, 0, a]}
        chances = dict(zip(actions, learner.predict([*shared, *actions.values()]), strict=True))
        expected.append(chances[arm] / sum(chances.values()))
        actions[arm] = f"0:{free - float(reward):.9g}:{expected[-1]:.9g} {actions[arm]}"
        learner.learn([*shared, *actions.values()])
    assert min(expected) > 0
    np.testing.assert_allclose(column(game, "propensity")[0], expected, 1e-6)


@every_algorithm
@pytest.mark.parametrize("replay", [False, True])
def test_each_algorithm_resumes_to_the_same_bits(algorithm, replay, click_log):
    def make_game():
        return game_of(
            "vw", click_log if replay else KINDS["shared"], {"agent.algorithm": algorithm}, [3], 60
        )

    whole = make_game()
    whole.play()
    assert_same_bits(resumed(make_game, 25), whole)


def test_a_policy_that_was_fitted_to_a_log_is_the_bake_offs_even_after_loading(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=300), "arm": rng.integers(3, size=300)})
    log["click"] = rng.binomial(1, np.where(log["arm"] == (log["x"] > 0), 0.6, 0.2))
    keys = {"path": log, "arm": "arm", "reward": "click", "logging": "uniform", "features": ["x"]}
    chosen = []
    for algorithm in ("regcb", "regcb_disjoint"):
        settings = {f"env.{key}": value for key, value in keys.items()} | {"agent.algorithm": algorithm}
        results = bandit_sweep.run("vw", "logged", seed=0, settings=settings)
        results.policy(results.summary["run"].iloc[0]).save(tmp_path / algorithm)
        policy = bandit_sweep.load_policy(tmp_path / algorithm)
        policy.update(log[:50], log["arm"][:50], log["click"][:50])
        chosen.append(policy.select(log, seed=0))
    pd.testing.assert_frame_equal(*chosen)


def test_arms_are_played_with_the_recorded_chances():
    """Then 1 / propensity has the number of arms as its mean. Tiny steps keep every chance well above 0."""
    settings = {"agent.algorithm": "squarecb", "agent.lr": 1e-4}
    weights = 1 / column(played("vw", KINDS["shared"], settings, rounds=400), "propensity")
    assert weights.std() > 1 and abs(weights.mean() - 4) < 3 * weights.std() / weights.size**0.5


def test_without_its_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "vowpalwabbit", None)
    with pytest.raises(InputError, match=r"agent=vw .*pip install vowpalwabbit"):
        bandit_sweep.run("vw", "linear", rounds=5)


def test_an_empty_range_of_rewards_is_refused():
    with pytest.raises(InputError, match=r"should be below agent\.max_reward"):
        agent_of("vw", {"agent.min_reward": 1})
