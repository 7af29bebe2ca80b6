"""Lanes that differ in settings: each plays as it would alone."""

import dataclasses

import numpy as np
import pytest
import torch
from test_toolkit import PAPERS, copy_of
from toys import AGENTS, KINDS, agent_of, config_of, played

from bandit_sweep.config.build import used_settings
from bandit_sweep.config.lane_settings import lane_keys

SMALL = {"model.width": 5, "update.steps": 2, "update.batch_size": 6, "update.every": 2}
ROUNDS = 11
VARIANTS = [(agent, {}) for agent in AGENTS if agent not in ("uniform", "context_free")] + [
    ("lints", {"agent.noise": "unknown"}),
    ("lints", {"agent.discount": 0.9}),
    ("neural_ts", {"agent.covariance": "full"}),
    ("neural_linucb", {"agent.rebuild": True}),
    ("rofu", {"agent.option": 1, "agent.anchored": False, "agent.scaling": "rows"}),
    ("bootstrap", {"update.optimizer": "rmsprop", "update.clip": 0.1}),
    ("greedy", {"update.optimizer": "sgd"}),
]
every_variant = pytest.mark.parametrize(("agent", "variant"), VARIANTS, ids=str)


def three_values(agent, base):
    """Of each setting that is used and may differ. They are in no order, and the first is no default."""
    built, env = agent_of(agent, base), KINDS["shared"]
    used = used_settings(config_of(agent, base), built, env, env.problem(ROUNDS))
    values = {}
    for key in sorted(lane_keys(built) & used.keys()):
        usual = used[key] or 0.1
        values[key] = [1, 2, 0] if key == "update.initial_pulls" else [usual * s for s in (0.7, 1, 0.3)]
    if used.get("agent.discount") == 1:  # its cost differs, so it shares no pack with a discount
        del values["agent.discount"]
    return values


def lanes_of(game, env):
    """Each lane's columns, and one more round's scores, which show an effect too small to turn a choice."""
    outcomes = game.outcomes()
    with torch.inference_mode():
        game.agent.draw()
        scores = game.agent.select(env.open(game.lanes, 1)(0).contexts(0)).health
    assert not any(outcome.error for outcome in outcomes)
    return [outcome.columns | {"scores": row} for outcome, row in zip(outcomes, scores.numpy(), strict=True)]


def assert_each_plays_as_alone(agent, env, settings, seeds, tolerance, **lanes):
    together = lanes_of(played(agent, env, settings, seeds, ROUNDS, **lanes), env)
    for lane, own, seed in zip(together, settings, seeds, strict=True):
        (alone,) = lanes_of(played(agent, env, own, [seed], ROUNDS, **lanes), env)
        for name in alone:
            np.testing.assert_allclose(lane[name], alone[name], tolerance, tolerance, err_msg=name)


def all_at_once(agent, base):
    values = three_values(agent, base)
    return [base | {key: three[lane] for key, three in values.items()} for lane in range(3)]


@every_variant
def test_each_setting_reaches_its_own_lane_in_either_order(agent, variant):
    env, base = KINDS["shared"], SMALL | {"update.initial_pulls": 1} | variant
    options = {"rounds": ROUNDS, "dtype": torch.float64, "kernels": False}
    (usual,) = lanes_of(played(agent, env, base, [7], **options), env)
    for turn, (key, values) in enumerate(three_values(agent, base).items()):
        changed, order = base | {key: values[2]}, [turn % 2, 1 - turn % 2, turn % 2]
        (alone,) = lanes_of(played(agent, env, changed, [7], **options), env)
        together = lanes_of(played(agent, env, [(base, changed)[i] for i in order], [7] * 3, **options), env)
        for lane, i in zip(together, order, strict=True):
            torch.testing.assert_close(lane, (usual, alone)[i], rtol=1e-7, atol=1e-7, msg=key)


@every_variant
def test_lanes_that_differ_in_everything_play_as_alone_in_float64(agent, variant):
    """As many lanes as arms and features would hide a wrong broadcast."""
    env = type(KINDS["shared"])(per_arm=True, masked=True, shape=(3,), arms=3)
    settings = all_at_once(agent, SMALL | variant)
    assert_each_plays_as_alone(agent, env, settings, (7, 5, 7), 1e-7, dtype=torch.float64, kernels=False)


@every_variant
def test_on_the_kernels_they_keep_their_bits(agent, variant):
    """A posterior's float64 products may round by the size of the pack."""
    tolerance = 1e-12 if "lin" in agent else 0
    assert_each_plays_as_alone(
        agent, KINDS["shared"], all_at_once(agent, SMALL | variant), (7, 5, 7), tolerance
    )


def test_a_pack_in_which_only_some_lanes_clip_is_refused():
    with pytest.raises(ValueError, match=r"update\.clip: should be a number in all"):
        played("greedy", KINDS["shared"], [{"update.clip": None}, {"update.clip": 0.1}])


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize(
    ("agent", "key"),
    [("bootstrap", "update.lr"), ("neural_linear", "update.lr"), ("rofu", "agent.step_size")],
)
def test_a_lane_whose_setting_diverges_fails_alone(agent, key, kernels):
    settings = [SMALL | {"update.initial_pulls": 0, key: value} for value in (0.01, 1e30, 0.02)]
    outcomes = played(agent, KINDS["shared"], settings, (3, 3, 3), ROUNDS, kernels=kernels).outcomes()
    (alone,) = played(agent, KINDS["shared"], settings[2], [3], ROUNDS, kernels=kernels).outcomes()
    assert [outcome.error is None for outcome in outcomes] == [True, False, True]
    np.testing.assert_array_equal(outcomes[2].columns["arm"], alone.columns["arm"])


@pytest.mark.parametrize("agent", ["linucb", "neural_ucb"])
def test_in_replay_too_each_plays_as_alone(agent, click_log, tmp_path):
    """The arms have features, so that replay skips events by each lane's own alpha."""
    (items := tmp_path / "items.csv").write_text("arm,size\n0,-1\n1,0.5\n2,2\n")
    log = dataclasses.replace(click_log, items=str(items))
    settings = all_at_once(agent, SMALL | ({"agent.alpha": 3.0} if agent == "linucb" else {}))
    together = played(agent, log, settings, (7, 5, 7), 40).outcomes()
    for lane, own, seed in zip(together, settings, (7, 5, 7), strict=True):
        np.testing.assert_equal([lane], played(agent, log, own, [seed], 40).outcomes())


@pytest.mark.parametrize("agent", AGENTS)
def test_a_whole_grid_fits_in_one_pack(agent):
    assert config_of(agent)["agent"]["grid"].keys() <= lane_keys(agent_of(agent))


@pytest.mark.parametrize(("agent", "variant"), [one for one in VARIANTS if one[0] in PAPERS], ids=str)
def test_a_copy_keeps_its_trials_in_one_pack_and_plays_as_the_original(agent, variant, tmp_path, monkeypatch):
    copy, settings = (
        {"agent._target_": copy_of(agent, tmp_path, monkeypatch)},
        all_at_once(agent, SMALL | variant),
    )
    env = KINDS["shared"]
    original, copied = (
        lanes_of(played(agent, env, [one | more for one in settings], (7, 5, 7), ROUNDS + 4), env)
        for more in ({}, copy)
    )
    torch.testing.assert_close(copied, original, rtol=1e-6, atol=1e-6)


def test_with_a_users_module_only_its_own_options_need_packs_of_their_own():
    keys = lane_keys(agent_of("npr", model=torch.nn.Linear))
    assert {"agent.sigma", "update.lr"} <= keys and not any(key.startswith("model.") for key in keys)
