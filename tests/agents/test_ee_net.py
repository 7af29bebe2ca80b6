"""EE-Net, against autograd and the agent that it reduces to."""

import numpy as np
import pytest
import torch
from toys import KINDS, column, game_of, played, taught_on

from bandit_sweep.core.contexts import Contexts


@pytest.mark.parametrize("kind", ["shared", "per arm with padding"])
def test_with_no_weight_it_is_greedy(kind):
    settings = {"update.loss": "squared", "update.initial_pulls": 1}
    ee_net = played("ee_net", KINDS[kind], settings | {"agent.weight": 0, "agent.retry": False}, rounds=60)
    np.testing.assert_array_equal(column(ee_net), column(played("greedy", KINDS[kind], settings, rounds=60)))


def test_a_row_keeps_the_gradient_and_the_shortfall_of_its_own_round():
    env, size = KINDS["shared"], 5
    game = game_of("ee_net", env, {"agent.gradient_size": size}, seeds=[0], kernels=False)
    agent = game.agent
    game.play(lambda: game.round == 12)
    params = agent.params.clone().requires_grad_()
    game.play()
    x = env.open(game.lanes, 30)(0).contexts(12).x
    f = agent.network.predict(params, Contexts(x, False))[0, 0, column(game)[0, 12]]
    signed = (torch.autograd.grad(f, params)[0] * agent.signs[0, 0])[0].numpy()
    reduced = np.bincount(np.arange(len(signed)) % size, signed)
    np.testing.assert_allclose(agent.shortfalls.x[0, 12], reduced / np.linalg.norm(reduced), atol=1e-5)
    assert agent.shortfalls.rewards[0, 12] == pytest.approx(
        column(game, "reward")[0, 12] - f.item(), abs=1e-6
    )


def test_the_second_network_makes_up_what_the_first_had_missed():
    """The one fit comes after every row, so all shortfalls are those of the initial f."""
    x = np.random.default_rng(0).normal(size=(4, 3))
    y = np.array([1.0, -1, 0.5, 2])
    settings = {"update.every": 4, "update.steps": 600, "update.weight_decay": 0, "update.initial_pulls": 0}
    settings["model.init_scale"] = 2  # with small weights, every gradient is nearly that of the last bias
    pool = Contexts(torch.tensor(x).float()[None, None], True)
    before = taught_on("ee_net", settings, x[:1], y[:1])
    after = taught_on("ee_net", settings | {"agent.weight": 0.5}, x, y)
    after.trainer.params = before.params
    initial = before.network.predict(before.params, pool)[0, 0].numpy()
    np.testing.assert_allclose(after.scores(pool)[0, 0], initial + 0.5 * (y - initial), atol=0.02)
