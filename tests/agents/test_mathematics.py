"""Each algorithm's identities, against direct calculations or the agent that it reduces to."""

import numpy as np
import pytest
import torch
from scipy import stats
from toys import CPU, KINDS, agent_of, column, config_of, played

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.toolkit import Choice

LAM = 0.7
LINEAR = {  # f = x'th from th = 0, with full-batch gradient descent
    "model.hidden_layers": 0, "model.bias": False, "model.init_scale": 0, "update.batch_size": None,
    "update.optimizer": "sgd", "update.lr": 0.5, "update.lr_decay": 0, "update.weight_decay": LAM,
    "update.decay_growth": 0, "update.clip": None, "update.loss": "squared",
    "update.decay_to": "zero", "update.initial_pulls": 0, "update.dense_rounds": 0,
}  # fmt: skip
both_kinds = pytest.mark.parametrize("env", [KINDS["shared"], KINDS["per arm with padding"]])

rng = np.random.default_rng(0)
X, Y, POOL = rng.normal(size=(12, 3)), rng.normal(size=12), rng.normal(size=(4, 3))
A = LAM * np.eye(3) + X.T @ X
COVARIANCE = np.linalg.inv(A)
FIT = COVARIANCE @ X.T @ Y
VARIANCES = np.diag(POOL @ COVARIANCE @ POOL.T)


def taught(name, settings, lanes=1, x=X, y=Y, arms=None):
    """An agent that has seen the rows (x, y) in every lane, with one fit at the end."""
    if "agent.noise" not in settings:
        settings = LINEAR | {"update.every": len(x), "update.steps": 150} | settings
    agent = agent_of(name, settings)
    agent.start(Problem(4, (3,), arms is None, len(x)), Lanes(tuple(range(lanes)), CPU, torch.float64))
    for index, (row, reward) in enumerate(zip(torch.tensor(x), torch.tensor(y), strict=True)):
        contexts = (
            Contexts(row.expand(lanes, 1, 4, 3), True)
            if arms is None
            else Contexts(row.expand(lanes, 1, 3), False)
        )
        choice = Choice.from_log(torch.full((lanes, 1), 0 if arms is None else arms[index]))
        agent.update(contexts, choice, reward.expand(lanes, 1))
    agent.draw()
    return agent


def pool(lanes=1):
    return Contexts(torch.tensor(POOL).expand(lanes, 1, 4, 3), True)


def assert_normal(samples, mean, covariance):
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (np.asarray(samples) - mean).T)
    assert stats.kstest(whitened.ravel(), "norm").pvalue > 0.001
    np.testing.assert_allclose(np.cov(whitened), np.eye(len(mean)), atol=5 / len(samples) ** 0.5)


def test_linucb_plays_as_a_textbook_loop_does():
    env = KINDS["shared"]
    game = played("linucb", env, {"agent.alpha": 0.8, "agent.lam": LAM}, rounds=60)
    block = env.open(game.lanes, 60)(0)
    precisions, pulls = np.stack([LAM * np.eye(6)] * 4), np.zeros((4, 6))
    for step, (arm, reward) in enumerate(zip(column(game)[1], column(game, "reward")[1], strict=True)):
        x = block.contexts(step).x[1, 0].double().numpy()
        scores = [
            x @ np.linalg.solve(a, b) + 0.8 * np.sqrt(x @ np.linalg.solve(a, x))
            for a, b in zip(precisions, pulls, strict=True)
        ]
        assert scores[arm] == pytest.approx(max(scores), abs=1e-9)
        precisions[arm] += np.outer(x, x)
        pulls[arm] += reward * x


def test_lints_draws_from_the_ridge_posterior():
    agent = taught("lints", {"agent.noise": "fixed", "agent.nu": 0.4, "agent.lam": LAM}, lanes=1500)
    assert_normal(agent._weights[:, 0], FIT, 0.16 * COVARIANCE)


def test_neural_linear_on_identity_features_is_linear_thompson_sampling():
    """The two keep different square roots of one covariance, so their draws agree in law."""
    prior = {"agent.lam": 0.25, "agent.a0": 6, "agent.b0": 6}
    neural = taught("neural_linear", prior | {"update.every": 5, "update.steps": 1}, lanes=1500)
    linear = taught("lints", prior | {"agent.noise": "unknown"}, lanes=1500)
    for part in (lambda r: r.mean, lambda r: r.root @ r.root.mT, lambda r: r.residual, lambda r: r.count):
        torch.testing.assert_close(part(neural.ridge), part(linear.ridge))
    scores = neural.scores(pool(1500))[:, 0], linear.ridge.predict(linear._weights, pool(1500))[:, 0]
    assert stats.ks_2samp(*scores).pvalue.min() > 0.001


@both_kinds
@pytest.mark.parametrize("rebuild", [False, True])
def test_neural_linucb_on_identity_features_is_linucb(env, rebuild):
    shared = {"agent.lam": LAM, "agent.alpha": 0.8}
    neural = played(
        "neural_linucb", env, LINEAR | shared | {"agent.rebuild": rebuild}, rounds=60, dtype=torch.float64
    )
    np.testing.assert_array_equal(column(neural), column(played("linucb", env, shared, rounds=60)))


def test_neural_linucb_trains_against_the_head_of_each_rows_own_round():
    agent = taught("neural_linucb", {"agent.lam": LAM})
    heads = [np.linalg.solve(LAM * np.eye(3) + X[:n].T @ X[:n], X[:n].T @ Y[:n]) for n in range(1, 13)]
    np.testing.assert_allclose(agent.training_batch().heads[0, :12], heads)


@pytest.mark.parametrize("count_once", [True, False])
def test_likelihood_matching_keeps_evicted_rows_and_counts_as_documented(count_once):
    settings = {"agent.lam": LAM, "agent.memory": 5, "agent.count_once": count_once}
    agent = taught("neural_linear_lm", settings | {"update.every": 4, "update.steps": 1})
    z = np.column_stack([X, np.ones(12)])
    counted = (
        z if count_once else np.concatenate([z, z[:4], z[3:8], z[7:]])
    )  # the rows kept at each fit, again
    root = agent.ridge.root[0, 0].numpy()
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(LAM * np.eye(4) + counted.T @ counted), atol=1e-4)
    assert sorted(agent.history.rewards[0].tolist()) == sorted(Y[7:])


def test_likelihood_matching_centres_its_prior_on_the_output_layer():
    agent = taught("neural_linear_lm", {"agent.lam": 1e4, "agent.count_once": True, "model.bias": True})
    np.testing.assert_allclose(agent.ridge.mean[0, 0], agent.params[0], atol=0.002)
    assert agent.params.abs().max() > 0.1


def test_full_neural_ucb_on_a_linear_model_is_linucb():
    agent = taught(
        "neural_ucb", {"agent.covariance": "full", "agent.gamma": 0.8, "agent.lam": LAM / 3}
    )  # m = 3
    np.testing.assert_allclose(agent.scores(pool())[0, 0], POOL @ FIT + 0.8 * VARIANCES**0.5, atol=1e-8)


def test_diagonal_neural_ucb_equals_full_for_one_hot_gradients():
    x = np.eye(3)[np.arange(12) % 3] * X
    diagonal, full = (taught("neural_ucb", {"agent.covariance": form}, x=x) for form in ("diagonal", "full"))
    torch.testing.assert_close(diagonal.scores(pool()), full.scores(pool()))


def test_neural_ts_has_linear_thompson_samplings_marginals_and_independent_arms():
    settings = {"agent.covariance": "full", "agent.nu": 0.9, "agent.lam": LAM / 3}
    scores = taught("neural_ts", settings, lanes=1500).scores(pool(1500))[:, 0]
    assert_normal(scores, POOL @ FIT, np.diag(0.81 * LAM / 3 * VARIANCES))


def test_npr_on_a_linear_model_has_the_ridge_mean_and_the_predicted_covariance():
    agent = taught("npr", {"agent.sigma": 0.6}, lanes=1500)
    assert_normal(agent.params, FIT, 0.36 * (COVARIANCE - LAM * COVARIANCE @ COVARIANCE))
    np.testing.assert_array_equal(agent.history.rewards[0], Y)  # stored clean


def test_npr_gives_a_row_one_noise_in_a_fit_and_another_in_the_next():
    agent = taught("npr", {"update.batch_size": 50, "update.steps": 4})
    noisy = [
        set(zip(b.rows[0].tolist(), b.targets[0].tolist(), strict=True))
        for b in (agent.training_batch() for _ in "12")
    ]
    assert len(noisy[0]) == len(noisy[1]) == 12 and not noisy[0] & noisy[1]


def test_lmc_ts_reaches_the_stationary_law_of_its_linear_chain():
    agent = taught("lmc_ts", {"agent.step_size": 0.2, "agent.temperature": 0.5}, lanes=1500)
    assert_normal(agent.params, FIT, np.linalg.inv(2 / 0.5 * A @ (np.eye(3) - 0.2 / 12 * A)))


@both_kinds
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("npr", {"agent.sigma": 0}),
        ("neural_ts", {"agent.nu": 0}),
        ("neural_ucb", {"agent.gamma": 0}),
        ("epsilon_greedy", {"agent.epsilon": 0}),
        ("dropout", {"agent.keep": 1}),
        ("bootstrap", {"agent.members": 1, "agent.keep": 1}),
        ("param_noise", {"agent.sigma": 0}),
    ],
)
def test_without_its_exploration_an_agent_is_greedy(env, agent, settings):
    config = config_of(agent)
    same_network = {
        f"{group}.{key}": value for group in ("model", "update") for key, value in config[group].items()
    }
    greedy = played("greedy", env, same_network, rounds=80)
    np.testing.assert_array_equal(column(played(agent, env, settings, rounds=80)), column(greedy))


@pytest.mark.parametrize(
    ("agent", "settings"),
    [("uniform", {}), ("squarecb", {"agent.gamma": 0}), ("epsilon_greedy", {"agent.epsilon": 1})],
)
def test_uniform_play_errs_three_times_in_four(agent, settings):
    game = played(agent, KINDS["shared"], settings, seeds=range(20), rounds=100)
    assert stats.chisquare(np.bincount(column(game).ravel())).pvalue > 0.001
    assert stats.binomtest(int((column(game, "regret") > 0).sum()), 2000, 0.75).pvalue > 0.001


def test_bootstraps_members_keep_their_share_of_the_rows_and_always_the_first():
    agent = played("bootstrap", KINDS["shared"], {"agent.members": 5, "agent.keep": 0.3}, rounds=101).agent
    kept = [rows[:count].tolist() for rows, count in zip(agent.kept, agent.kept_count, strict=True)]
    assert (
        all(rows[0] == 0 and rows == sorted(set(rows)) for rows in kept) and len(set(map(tuple, kept))) == 10
    )
    assert stats.binomtest(sum(map(len, kept)) - 10, 1000, 0.3).pvalue > 0.001
    assert all(
        set(drawn) <= set(rows)
        for drawn, rows in zip(agent.training_batch().rows.tolist(), kept, strict=True)
    )


@pytest.mark.parametrize(("sigma", "factor"), [(1e-4, 1.01), (30.0, 1 / 1.01)])
def test_param_noise_moves_its_scale_towards_the_target_divergence(sigma, factor):
    agent = played("param_noise", KINDS["shared"], {"agent.sigma": sigma, "update.every": 2}, rounds=20).agent
    np.testing.assert_allclose(agent.scale, sigma * factor**10, rtol=1e-5)


CLICKS = np.array([0.0, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1])
CLAMPED = {"update.loss": "clamped", "update.weight_decay": 0, "update.steps": 500}


def test_the_clamped_loss_learns_mean_rewards():
    groups = np.arange(12) // 4
    agent = taught("greedy", CLAMPED, x=np.eye(3)[groups], y=CLICKS)
    np.testing.assert_allclose(agent.params[0], [0.25, 0.75, 0.5])


@pytest.mark.parametrize("name", ["greedy", "bootstrap"])
def test_the_clamped_loss_lets_predictions_pass_the_rewards_seen(name):
    """Clicks that a line separates are fitted exactly, which the squared loss cannot do."""
    settings = CLAMPED | ({"update.batch_size": 12, "agent.keep": 1} if name == "bootstrap" else {})
    clicks = (X[:, 0] > 0).astype(float)
    fits = (
        taught(name, settings, lanes=2, x=X * [10, 0.1, 0.1], y=clicks).params.numpy()
        @ (X * [10, 0.1, 0.1]).T
    )
    np.testing.assert_allclose(fits.clip(0, 1) - clicks, 0, atol=0.01)
    assert (fits.min(1) < -1).all()


def test_the_clamped_loss_learns_while_all_rewards_are_equal():
    """Or an arm that never pays could stay the favourite for good."""
    agent = taught("greedy", CLAMPED, x=np.eye(3)[np.arange(12) % 3], y=np.full(12, -2.0))
    np.testing.assert_allclose(agent.params[0], -2)


def test_initial_pulls_play_each_arm_in_turn():
    arms = column(played("greedy", KINDS["shared"], {"update.initial_pulls": 2}, rounds=8))
    assert (np.sort(arms.reshape(2, 2, 4)) == np.arange(4)).all()


def test_squarecbs_chances_are_the_papers_whatever_the_other_lanes_and_the_padding_hold():
    predictions = torch.tensor([[[1, 0.5, 0, 9]], [[-4, -90, -2, -2]], [[0, 0, 0, 0]], [[torch.nan] * 4]])
    mask = torch.tensor([[[1, 1, 1, 0]], [[1, 1, 1, 1]], [[0, 1, 0, 1]], [[1, 1, 1, 1]]]).bool()
    agent = agent_of("squarecb", {"agent.gamma": 10})
    agent.start(Problem(4, (1,), False, 1), Lanes((0, 1, 2, 3), CPU))
    agent.draw()
    agent.scores = lambda contexts: predictions
    chances = agent.probabilities(Contexts(torch.zeros(4, 1, 1), False, mask))[:3, 0]
    np.testing.assert_allclose(chances[0], [0.798, 0.125, 0.077, 0], atol=5e-4)
    np.testing.assert_allclose(chances[2], [0, 0.5, 0, 0.5])
    np.testing.assert_allclose(chances.sum(1), 1)
    assert chances.min() >= 0 and chances.max() <= 1


def test_squarecb_plays_each_arm_with_the_chance_that_it_records():
    agent = taught("squarecb", {"agent.gamma": 2}, lanes=3000)
    choice, predictions = agent.select(pool(3000)), POOL @ FIT
    expected = 1 / (4 + 2 * 13**0.5 * (predictions.max() - predictions))
    expected[predictions.argmax()] += 1 - expected.sum()
    np.testing.assert_allclose(choice.columns["propensity"], expected[choice.arms], atol=1e-8)
    assert stats.chisquare(np.bincount(choice.arms[:, 0]), 3000 * expected).pvalue > 0.001


def rofu_gaps(anchored, steps, option=2):
    settings = {
        "option": option,
        "eta": 1.5,
        "step_size": 0.1,
        "ascent_steps": steps,
        "anchored": anchored,
        "scaling": "rows",
    }
    agent = taught("rofu", {f"agent.{key}": value for key, value in settings.items()})
    values, gaps = agent.values_and_gaps(pool())
    np.testing.assert_allclose(values[0], POOL @ FIT, atol=1e-8)
    return gaps[0].numpy(), agent.select(pool())


@pytest.mark.parametrize("anchored", [False, True])
class TestROFUOnALinearModel:
    def test_exact_option_2_is_linucb(self, anchored):
        _, choice = rofu_gaps(anchored, 200)
        bonus = np.sqrt(VARIANCES / (2 * 1.5))
        assert choice.arms.item() == (POOL @ FIT + bonus).argmax()
        assert choice.columns["bonus"].item() == pytest.approx(bonus[choice.arms.item()], rel=1e-5)
        assert choice.columns["clamped_gaps"].item() == 0

    def test_exact_option_1_adds_a_multiple_of_the_variance(self, anchored):
        np.testing.assert_allclose(rofu_gaps(anchored, 200, option=1)[0], VARIANCES / (4 * 1.5), atol=1e-8)

    @pytest.mark.parametrize("steps", [1, 2, 5])
    def test_a_few_steps_give_the_predicted_gap(self, anchored, steps):
        reached = np.eye(3) - np.linalg.matrix_power(np.eye(3) - 2 * 0.1 / 12 * 1.5 * A, steps)
        expected = np.diag(POOL @ reached @ COVARIANCE @ POOL.T) / (2 * 1.5)
        np.testing.assert_allclose(rofu_gaps(anchored, steps)[0], expected, atol=1e-8)


def test_rofus_option_1_measures_the_clamped_loss_that_it_climbs():
    """A short step up a gradient raises the objective by its length times the slope."""
    settings = {"option": 1, "eta": 1.5, "step_size": 1e-5, "ascent_steps": 1, "anchored": False}
    settings = {f"agent.{key}": value for key, value in settings.items()}
    agent = taught("rofu", settings | {"update.loss": "clamped"}, y=CLICKS)
    agent.params[0] = torch.tensor(weights := np.array([1.0, -2, 0.5]))
    slopes = POOL - 2 * 1.5 * (X.T @ ((X @ weights).clip(0, 1) - CLICKS) + LAM * weights)
    np.testing.assert_allclose(agent.values_and_gaps(pool())[1][0], 1e-5 / 12 * (slopes**2).sum(1), rtol=1e-3)


def test_rofu_does_not_ascend_during_its_initial_pulls():
    """A step this long overflows, which would fail the run for a bonus that it does not use."""
    settings = {"agent.step_size": 1e30, "update.initial_pulls": 2}
    assert not column(played("rofu", KINDS["shared"], settings, rounds=8), "bonus").any()
    assert all(outcome.error for outcome in played("rofu", KINDS["shared"], settings, rounds=9).outcomes())


@pytest.mark.parametrize("anchored", [False, True])
def test_rofus_ascent_stays_bounded_where_its_step_is_too_long_for_the_curvature(anchored):
    """The plain ascent would grow a hundredfold at each step."""
    settings = {"agent.anchored": anchored, "agent.ascent_steps": 30, "agent.step_size": 0.1}
    agent = taught("rofu", settings | {"update.lr": 0.0005}, x=30 * X)
    gaps = agent.values_and_gaps(pool())[1][0].numpy()
    assert (np.abs(gaps) < 30 * 0.1 / 12 * (POOL**2).sum(1)).all()  # what f would gain with no R at all


def test_rofu_can_scale_by_each_arms_own_pulls():
    settings = {
        "agent.option": 2,
        "agent.scaling": "arm_pulls",
        "agent.ascent_steps": 1,
        "agent.step_size": 0.1,
        "agent.anchored": True,
    }
    agent = taught("rofu", settings, arms=[0] * 7 + [1] * 4 + [3])
    _, gaps = agent.values_and_gaps(Contexts(torch.tensor(POOL[:1])[None], False))
    np.testing.assert_allclose(gaps[0], 0.1 * POOL[0] @ POOL[0] / np.array([8, 5, 1, 2]))
