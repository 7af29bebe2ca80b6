"""`agent.discount` and `update.window`."""

import numpy as np
import pytest
import torch
from toys import AGENTS, KINDS, agent_of, assert_same_bits, column, game_of, played, resumed, taught_on

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.toolkit import NeuralAgent

WINDOWED = [a for a in AGENTS if isinstance(agent_of(a), NeuralAgent) and a != "neural_linear_lm"]


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize(("per_arm", "features"), [(False, 5), (True, 5), (True, 170)])
def test_the_discounted_posterior_is_a_weighted_regression(kernels, per_arm, features):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, features)).astype(np.float32).astype(float), rng.normal(size=30)
    arms = np.zeros(30, int) if per_arm else rng.integers(3, size=30)  # the fourth is never played
    settings = {"agent.discount": 0.9, "agent.lam": 2.0}
    ridge = taught_on("lints", settings, x, y, None if per_arm else arms, kernels=kernels).ridge
    for arm in range(ridge.groups):
        weights = 0.9 ** np.arange(30)[::-1] * (arms == arm)
        covariance = np.linalg.inv(2 * np.eye(features) + x.T * weights @ x)
        mean, root = covariance @ (x.T * weights @ y), ridge.root[0, arm].numpy()
        np.testing.assert_allclose(root @ root.T, covariance, atol=1e-12)
        np.testing.assert_allclose(ridge.mean[0, arm], mean, atol=1e-12)
        assert ridge.count[0, arm] == pytest.approx(weights.sum())
        assert ridge.residual[0, arm] == pytest.approx(weights @ (y - x @ mean) ** 2 + 2 * mean @ mean)


def test_lanes_may_differ_in_their_discount():
    each = [{"agent.discount": discount} for discount in (1.0, 0.9, 0.5)]
    together = column(played("linucb", KINDS["shared"], each, seeds=(3, 3, 3), rounds=60))
    alone = [column(played("linucb", KINDS["shared"], one, seeds=[3], rounds=60))[0] for one in each]
    np.testing.assert_array_equal(together, alone)
    assert len({tuple(arms) for arms in alone}) == 3


@pytest.mark.parametrize("agent", WINDOWED)
def test_a_window_longer_than_the_run_changes_nothing(agent):
    settings = {"update.steps": 1} | ({"agent.rebuild": True} if agent == "neural_linucb" else {})
    whole, windowed = (
        played(agent, KINDS["shared"], settings | {"update.window": window}, rounds=12)
        for window in (None, 10**12)
    )
    assert torch.equal(whole.agent.params, windowed.agent.params)


@pytest.mark.parametrize("agent", WINDOWED)
def test_a_fit_sees_the_newest_rows_and_no_other(agent):
    settings = {"update.window": 5, "update.steps": 2, "update.batch_size": 64, "update.every": 4}
    x = np.arange(23.0)[:, None] / 32
    player = taught_on(agent, settings, x, np.ones(23), np.arange(23) % 4)
    rows = set((32 * player.training_batch().inputs()).flatten().tolist())
    assert rows == {18, 19, 20, 21, 22}


def test_a_bootstrap_member_learns_from_its_own_rows_of_the_window_or_else_the_newest():
    settings = {"update.window": 3, "agent.keep": 0.3, "agent.members": 12, "update.every": 50}
    settings |= {"update.steps": 1, "update.batch_size": 64}
    player = taught_on("bootstrap", settings, np.arange(20.0)[:, None], np.ones(20), np.arange(20) % 4)
    drawn = player.history.x[0, player.training_batch().rows.view(12, -1), 0]
    own = [
        {*kept[:count].tolist()} & {17, 18, 19}
        for kept, count in zip(player.kept, player.kept_count, strict=True)
    ]
    assert [set(rows.tolist()) for rows in drawn] == [rows or {19} for rows in own] and not all(own)


def test_with_a_window_neural_linucbs_regression_forgets_too():
    rewards = np.repeat([1.0, 0.0], [60, 20])
    settings = {"update.window": 20, "update.every": 10, "agent.alpha": 0.0, "agent.rebuild": False}
    player = taught_on("neural_linucb", settings, np.ones((80, 2)), rewards, np.zeros(80, int))
    assert player.scores(Contexts(torch.ones(1, 1, 2), False))[0, 0, 0] == 0


@pytest.mark.parametrize(
    ("agent", "settings"),
    [("lints", {"agent.discount": 0.9}), *((a, {"update.window": 7}) for a in ("bootstrap", "ee_net"))],
)
@pytest.mark.parametrize("kind", ["per arm with padding", "replay"])
def test_a_forgetful_agent_resumes_with_the_same_bits(agent, settings, kind, click_log):
    def make_game():
        return game_of(agent, KINDS.get(kind, click_log), settings, rounds=25)

    whole = make_game()
    whole.play()
    assert_same_bits(resumed(make_game, 11), whole)
