"""Seeing why an agent failed: `self.record`, `diagnostics=true`, and tracebacks."""

import traceback

import numpy as np
import pytest
import torch
from toys import AGENTS, KINDS, Toy, column, game_of, played, resumed

import bandit_sweep
from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.reward_scale import RewardScale

ON = Conditions(diagnostics=True)
WITHOUT = {"uniform": {"prediction", "bonus"}, "vw": {"prediction", "bonus"}}
WITHOUT |= {agent: {"bonus"} for agent in ("epsilon_greedy", "squarecb", "fastcb")}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_switch_adds_its_columns_and_changes_no_choice(agent):
    env, settings = KINDS["per arm with padding"], {"update.steps": 1}
    plain, game = (
        played(agent, env, settings, rounds=12),
        played(agent, env, settings, rounds=12, conditions=ON),
    )
    np.testing.assert_array_equal(column(game), column(plain))
    added = {"prediction", "bonus", "best_arm"} - WITHOUT.get(agent, set())
    assert game.outcomes()[0].columns.keys() == plain.outcomes()[0].columns.keys() | added
    assert all(np.isfinite(column(game, name)).all() for name in added)
    np.testing.assert_array_equal(column(game, "best_arm"), env.open(game.lanes, 12)(0).means.argmax(2))


def test_linucbs_prediction_and_bonus_are_the_formulas_in_the_environments_units():
    class Scaled(Toy):
        def reward_scale(self):
            return RewardScale(-2.0, 3.0)

    game = played("linucb", Scaled(), {"agent.alpha": 0.7, "agent.lam": 1.0}, [0], 40, conditions=ON)
    block = Scaled().open(game.lanes, 40)(0)
    x = np.array([block.contexts(step).x[0, 0].double().numpy() for step in range(40)])
    arms, rewards = column(game)[0], column(game, "reward")[0]
    for t in range(40):
        own = np.flatnonzero(arms[:t] == arms[t])
        covariance = np.linalg.inv(np.eye(6) + x[own].T @ x[own])
        prediction = x[t] @ covariance @ x[own].T @ (rewards[own] + 2) - 2
        assert column(game, "prediction")[0, t] == pytest.approx(prediction)
        assert column(game, "bonus")[0, t] == pytest.approx(5 * 0.7 * np.sqrt(x[t] @ covariance @ x[t]))


@pytest.mark.parametrize("agent", ["greedy", "neural_ucb", "bootstrap"])
def test_the_clamped_loss_predicts_no_more_than_a_reward_can_be(agent):
    """That loss lets an output grow past the highest reward, which is no overestimate."""
    settings = {"diagnostics": True, "update.loss": "clamped"}
    rounds = bandit_sweep.run(agent, "digits", seed=[0, 1], rounds=700, settings=settings).rounds
    late = rounds[rounds["round"] >= 500]
    assert late.prediction.min() >= 0 and late.prediction.max() == 1
    assert late.prediction.mean() == pytest.approx(late.reward.mean(), abs=0.15)


@pytest.mark.parametrize("loss", ["squared", "log"])
@pytest.mark.parametrize(
    ("agent", "key"), [("neural_ucb", "gamma"), ("neural_linucb", "alpha"), ("ee_net", "weight")]
)
def test_a_bonus_is_zero_in_the_opening_and_where_its_weight_is(agent, key, loss):
    each = [{f"agent.{key}": w, "update.loss": loss, "update.initial_pulls": 1} for w in (0.0, 1.0)]
    bonus = column(played(agent, KINDS["shared"], each, (0, 0), 10, conditions=ON), "bonus")
    np.testing.assert_allclose(bonus[0], 0, atol=1e-6)
    assert not bonus[1, :4].any() and (abs(bonus[1, 4:]) > 1e-6).all()


def test_replay_records_them_of_the_accepted_events(click_log):
    game = played("linucb", click_log, {"agent.alpha": 0.5, "agent.lam": 1.0}, [0], 20, conditions=ON)
    events = click_log.log.users[column(game, "event")[0]]
    assert column(game, "prediction")[0, 0] == 0 and "best_arm" not in game.outcomes()[0].columns
    assert column(game, "bonus")[0, 0] == pytest.approx(0.5 * np.linalg.norm(events[0]))


class Noting(bandit_sweep.Agent):
    def select(self, context):
        if context.x[0] > 0:
            self.record(first=context.x[0], positive=True)
        return 1

    def update(self, context, arm, reward):
        self.record(again=torch.tensor([context.x[0]], requires_grad=True))

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.mark.parametrize("kind", ["live", "delayed", "replay"])
def test_a_recorded_value_goes_to_its_own_round_and_survives_a_checkpoint(kind, click_log):
    env, conditions = click_log if kind == "replay" else Toy(), Conditions(delay=4 * (kind == "delayed"))
    game = resumed(lambda: game_of(Noting, env, conditions=conditions), 13)
    first, positive, again = (column(game, name)[:, :26] for name in ("first", "positive", "again"))
    assert np.isfinite(again).all() and 0.2 < (again > 0).mean() < 0.8
    np.testing.assert_array_equal(first, np.where(again > 0, again, np.nan))
    np.testing.assert_array_equal(positive, np.where(again > 0, 1, np.nan))


@pytest.mark.parametrize(
    ("values", "message"),
    [({"regret": 1}, "have their own regret"), ({"p": [1, 2]}, "one number"), ({"p": "1"}, "one number")],
)
def test_what_cannot_be_a_column_is_refused(values, message):
    with pytest.raises(ValueError, match=message):
        Noting().record(**values)


def test_run_raises_with_the_agents_own_frames_for_a_debugger():
    class Faulty(Noting):
        def update(self, context, arm, reward):
            clue = "a local variable"
            return {}[clue]

    with pytest.raises(RuntimeError, match="seed 0 failed") as caught:
        bandit_sweep.run(Faulty, "wheel", rounds=3)
    *_, (frame, _) = traceback.walk_tb(caught.tb)
    assert isinstance(caught.value.__cause__, KeyError) and frame.f_locals["clue"] == "a local variable"
