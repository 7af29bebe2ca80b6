"""The shipped defaults learn, on the publishers' data."""

import pytest
from toys import AGENTS, agent_of

import bandit_sweep
from bandit_sweep.toolkit import NeuralAgent

NEURAL = [agent for agent in AGENTS if isinstance(agent_of(agent), NeuralAgent)]


@pytest.mark.parametrize(
    "agent", [pytest.param(agent, marks=[pytest.mark.long] * (agent != "neural_ts")) for agent in NEURAL]
)
@pytest.mark.parametrize(("env", "uniforms_loss"), [("shuttle", 6 / 7), ("mushroom", 1 / 2)])
def test_a_neural_agent_is_soon_ten_times_better_than_uniform(real_data, agent, env, uniforms_loss):
    """A short run, so its last third is judged."""
    rounds = bandit_sweep.run(agent, env, seed=[0, 1], rounds=900).rounds
    assert rounds.regret[rounds["round"] >= 600].mean() < uniforms_loss / 10


def test_rofus_bonus_stays_bounded_on_jesters_unscaled_ratings(real_data):
    played = bandit_sweep.run("rofu", "jester", seed=range(4), rounds=200)
    assert set(played.summary.status) == {"finished"} and played.rounds.bonus.max() < 1000


@pytest.mark.long
def test_rofu_with_a_small_resnet_plays_resnet_reward(real_data):
    settings = {
        "env.depth": 8, "env.width": 2, "env.epochs": 1, "env.image_size": 8,
        "model.depth": 8, "model.width": 2, "update.initial_pulls": 1,
        "update.batch_size": 16, "update.steps": 2, "agent.ascent_steps": 1,
    }  # fmt: skip
    rounds = bandit_sweep.run("rofu", "resnet_reward", model="resnet", rounds=25, settings=settings).rounds
    assert len(rounds) == 25 and (rounds.regret >= 0).all() and (rounds.bonus[10:] > 0).all()
    assert rounds.arm[:10].nunique() == 10
