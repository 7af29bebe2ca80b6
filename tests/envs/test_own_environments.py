"""Users' environments: the documented example through the command, and the adapter's guarantees."""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import bandit_sweep
from bandit_sweep.config.build import build_env
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.custom import environment_adapter
from bandit_sweep.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs" / "own-environment.md").read_text()


@pytest.fixture
def example(tmp_path):
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def sweep_of(example, command):
    [line] = re.findall(r"```sh\npython -m bandit_sweep (.*) -m\n", PAGE)
    quiet = ["wandb.mode=disabled", "report=false", "hydra.sweep.dir=out"]
    result = command(*line.replace("'", "").split(), *quiet, "-m", cwd=example)
    assert result.returncode == 0, result.stderr
    return bandit_sweep.load(example / "out").summary.groupby("agent").regret.mean()


def test_the_documented_example_runs_from_outside_the_checkout_and_is_learned(example, command):
    regret = sweep_of(example, command)
    assert regret["linucb"] < 0.7 * regret["uniform"]


def test_scaled_and_unscaled_rewards_are_two_runs(example, command):
    [line] = re.findall(r"```sh\npython -m bandit_sweep (.*) -m\n", PAGE)
    words = [word for word in line.split() if not word.startswith(("agent=", "'seed"))]
    result = command(
        *words, "agent=linucb", "env.scale_rewards=true,false", "dry_run=true", "-m", cwd=example
    )
    assert "Plan: 2 runs" in result.stdout, result.stderr


@pytest.mark.long
def test_the_documented_call_of_run_gives_the_commands_result(example, command):
    script = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=example, capture_output=True, text=True, check=True
    )
    assert float(done.stdout) == pytest.approx(sweep_of(example, command)["linucb"])


class Linear(bandit_sweep.Environment):
    horizon = 150

    def __init__(self, rng, pools=None, offset=0.0, factor=1.0, spoil=None, at=None):
        self.weights, self.pools = rng.normal(size=(3, 4)), pools
        self.offset, self.factor, self.spoil, self.at = offset, factor, spoil, at

    def round(self, t, rng):
        x = rng.normal(size=(self.pools(t), 4) if self.pools else 4)
        means = x @ self.weights[0] if self.pools else self.weights @ x
        paid = [self.offset + self.factor * r for r in (means, means + rng.normal(size=len(means)))]
        return self.spoil(x, *paid) if t == self.at else (x, *paid)


def play(agent="linucb", env=Linear, seed=0, rounds=None, keys=None, **settings):
    settings = {f"env.{name}": value for name, value in settings.items()} | (keys or {})
    return bandit_sweep.run(agent, env, seed=seed, rounds=rounds, settings=settings)


@pytest.mark.parametrize(
    "pools", [None, lambda t: 3, lambda t: 1 + t % 5], ids=["shared", "fixed", "varying"]
)
def test_results_are_those_of_the_rounds_that_the_class_returned(pools):
    served = []

    class Logged(Linear):
        def round(self, t, rng):
            served.append(super().round(t, rng))
            return served[-1]

    class Last(bandit_sweep.Agent):
        def select(self, context):
            self.record(total=context.x.sum(), arms=len(context.arms))
            return context.arms[-1]

        def update(self, context, arm, reward):
            self.record(told=reward)

    rounds = play(Last, Logged, pools=pools).rounds
    expected = [
        [x.sum(), len(means), paid[-1], paid[-1], max(means) - means[-1]] for x, means, paid in served
    ]
    np.testing.assert_allclose(
        rounds[["total", "arms", "told", "reward", "regret"]], expected[-150:], atol=1e-5
    )


@pytest.mark.parametrize("agent", ["lints", "neural_ucb"])
def test_a_seed_meets_the_same_rounds_in_any_pack_and_for_any_length(agent):
    class Uneven(Linear):
        def round(self, t, rng):
            self.pools = lambda t: rng.integers(2, 7)
            return super().round(t, rng)

    pack, alone = play(agent, Uneven, (3, 4), 30).rounds, play(agent, Uneven, 4, 20).rounds
    np.testing.assert_array_equal(pack.reward[30:50], alone.reward)
    assert np.isfinite(pack.regret).all() and (pack.reward[:20].values != alone.reward.values).all()


@pytest.mark.parametrize("pools", [None, lambda t: 2 + t // 8 % 3], ids=["shared", "varying"])
def test_large_rounds_come_in_shorter_blocks_which_changes_no_bit(monkeypatch, pools):
    def rounds():
        keys = {"drift.every": 11, "feedback.delay": 3}
        return play("neural_ts", seed=(0, 1), rounds=40, keys=keys, pools=pools).rounds

    whole = rounds()
    monkeypatch.setattr(environment_adapter, "_BLOCK_NUMBERS", 200)
    env, lanes = build_env({"env": {"_target_": Linear, "pools": pools}}), Lanes((0, 1), torch.device("cpu"))
    assert env.open(lanes, 40)(0).means.shape[1] < 8
    pd.testing.assert_frame_equal(rounds(), whole, check_exact=True)


def test_a_class_that_remembers_serves_any_block_alike_whatever_was_asked_before():
    class Walk(Linear):
        def round(self, t, rng):
            self.weights += 0.1 * rng.normal(size=(3, 4))
            return super().round(t, rng)

    env, lanes = build_env({"env": {"_target_": Walk}}), Lanes((0, 1, 0), torch.device("cpu"))
    in_order, jumping = [*map(env.open(lanes, 300), range(3))], env.open(lanes, 300)
    for index in (2, 2, 0, 1):
        assert torch.equal(jumping(index).rewards, in_order[index].rewards)


@pytest.mark.parametrize("agent", ["linucb", "neural_ucb"])
def test_built_in_agents_play_alike_on_any_rewards_unless_that_is_turned_off(agent):
    usual, other = play(agent, rounds=40).rounds, play(agent, rounds=40, offset=-500, factor=30).rounds
    np.testing.assert_array_equal(other.arm, usual.arm)
    np.testing.assert_allclose(
        other[["reward", "regret"]], 30 * usual[["reward", "regret"]] - [500, 0], atol=1e-9
    )
    unscaled = play(agent, rounds=40, offset=-500, factor=30, scale_rewards=False).rounds
    by_class = play(
        agent, type("Raw", (Linear,), {"scale_rewards": False}), rounds=40, offset=-500, factor=30
    )
    assert (unscaled.arm != usual.arm).any() and (by_class.rounds.arm == unscaled.arm).all()


def test_rewards_too_rare_for_the_usual_sample_still_set_the_scale():
    class Rare(bandit_sweep.Environment):
        calls = 0

        def round(self, t, rng):
            self.calls += 1
            return [1], [0, 0.1], [0, 250 * (self.calls == 1000)]

    assert build_env({"env": {"_target_": Rare}}).reward_scale()[:2] == (0, 250)


def test_under_drift_shared_arms_trade_rewards_and_others_get_a_new_instance():
    keys = {"drift.every": 100, "diagnostics": True}
    still, moving = play(keys={"diagnostics": True}).rounds, play(keys=keys).rounds
    np.testing.assert_array_equal(moving.best_arm, (still.best_arm + (still["round"] >= 100)) % 3)
    still, moving = (play("uniform", keys=k, pools=lambda t: 3).rounds for k in (None, keys))
    np.testing.assert_array_equal(moving.reward == still.reward, still["round"] < 100)

    class Fixed(bandit_sweep.Environment):
        def __init__(self, rng):
            pass

        def round(self, t, rng):
            return np.eye(2), [0, 1], [0, 1]

    with pytest.raises(InputError, match=r"cannot drift, as .* draws no reward function from `rng`"):
        play(env=Fixed, keys=keys)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, m, r: (x, m), "should return the context, the means and the rewards"),
        (lambda x, m, r: None, "should return the context"),
        (lambda x, m, r: (x[:3], m, r), r"the context has shape \(3,\), and had \(4,\)"),
        (lambda x, m, r: (x[0], m, r), r"the context has shape \(\)"),
        (lambda x, m, r: (np.ones((2, 4)), m, r), "a row for each arm, but there are 3 means"),
        (lambda x, m, r: (x, m, r[0]), r"the means have shape \(3,\) and the rewards \(\)"),
        (lambda x, m, r: (x, m[:, None], r[:, None]), r"both should be \[arms\]"),
        (lambda x, m, r: (x, m[:2], r[:2]), "there are 2 arms, and were 3"),
        (lambda x, m, r: (x * np.nan, m, r), "the context should be finite, but one number is nan"),
        (lambda x, m, r: (x * 1e300, m, r), "the context should be finite in float32"),
        (lambda x, m, r: (x, m - np.inf, r), "the means should be finite, but one number is -inf"),
        (lambda x, m, r: (x, m, [1, None, 2]), "the rewards should be an array of numbers"),
        (lambda x, m, r: (["a"] * 4, m, r), "the context should be an array of numbers"),
        (lambda x, m, r: 1 / 0, r"ZeroDivisionError: division by zero \(.*test_own_environments.py, line"),
    ],
)
def test_a_fault_is_named_with_its_round(spoil, message):
    with pytest.raises(InputError, match=f"Linear, round 3: .*{message}"):
        play(spoil=spoil, at=3)
    with pytest.raises(RuntimeError, match=f"Linear, round 131: .*{message}"):
        play("uniform", spoil=spoil, at=131, scale_rewards=False)


def test_a_seed_whose_rounds_go_wrong_fails_alone_and_keeps_its_traceback():
    class Picky(Linear):
        def round(self, t, rng):
            assert t < 50 or self.weights[0, 0] < 0, "unlucky"
            return super().round(t, rng)

    with pytest.warns(UserWarning, match="Picky, round 50: AssertionError: unlucky"):
        summary = play(env=Picky, seed=range(6), scale_rewards=False).summary
    good = summary.status == "finished"
    assert 0 < good.sum() < 6
    assert (summary.regret[good] == play(seed=range(6), scale_rewards=False).summary.regret[good]).all()
    with pytest.raises(RuntimeError) as caught:
        play(env=Picky, seed=summary.seed[~good])
    assert traceback.extract_tb(caught.tb)[-1].name == "round"


def test_pools_may_grow_to_the_last_round_and_max_arms_is_held_to():
    assert play(pools=lambda t: 90 if t == 149 else 2).rounds.regret.notna().all()
    assert len(play(pools=lambda t: 1 + t // 10, rounds=400).rounds) == 400
    with pytest.raises(RuntimeError, match="round 40: there are 5 arms, and room for 4: raise its max_arms"):
        play(env=type("Few", (Linear,), {"max_arms": 4}), pools=lambda t: 1 + t // 10)


def test_a_frame_reaches_the_class_as_it_is_and_an_error_names_the_classs_own_line():
    class Rows(bandit_sweep.Environment):
        def __init__(self, path):
            self.frame, self.horizon = path, len(path)

        def round(self, t, rng):
            return (self.frame.iloc[t],) * 3

    frame = pd.DataFrame({"a": [0, 1, 2], "b": [1, 1, 1]})
    assert play(env=Rows, path=frame).summary.rounds[0] == 3
    with pytest.raises(InputError, match=r"Rows, round 3: IndexError.*test_own_environments.py, line"):
        play(env=Rows, path=frame, rounds=4)


class Unseeded(Linear):
    def round(self, t, rng):
        return super().round(t, np.random.default_rng())


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Unseeded, {}, "round 0: it came out differently .* randomness from `rng`"),
        (Linear, {"noise": 1}, "unexpected keyword argument 'noise'; its settings are pools, offset"),
        (Linear, {"scale_rewards": "no"}, "should be true or false"),
        (Linear(np.random.default_rng(0)), {}, "should be the class Linear"),
        (type("Empty", (bandit_sweep.Environment,), {}), {}, "Empty should define round"),
        (type("Long", (Linear,), {"horizon": "all"}), {}, "Long.horizon is 'all'"),
        (dict, {}, "a subclass of bandit_sweep.Environment"),
        (pd.DataFrame({"x": [1]}), {}, 'give a frame as env="table"'),
    ],
)
def test_a_class_that_cannot_play_is_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        play(env=env, **settings)
