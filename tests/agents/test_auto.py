"""The parts of `auto`, each against an independent calculation, and what its blend learns."""

from operator import call

import numpy as np
import pytest
import torch
from scipy.special import expit, logit, softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, Ridge
from toys import CPU, KINDS, Toy, agent_of, column, played

from bandit_sweep.agents import auto
from bandit_sweep.agents.auto.blend import FIRM, MEAN, NETWORK, WEAK
from bandit_sweep.agents.auto.clustered import ClusteredModel
from bandit_sweep.agents.auto.discriminant import Discriminant
from bandit_sweep.agents.auto.pooled import PooledModel
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_env
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.backends import neighbour_search, new_ridge
from bandit_sweep.models.history import History
from bandit_sweep.models.logistic import linearised, newton_step
from bandit_sweep.models.sketch import Sketch, sketched_size
from bandit_sweep.toolkit import Choice

both_paths = pytest.mark.parametrize("kernels", [False, True])
UNIT_RANGE = torch.zeros(1, 1).double(), torch.ones(1, 1).double()


def clicks(rows=300):
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(rows, 3)).astype(np.float32), rng.integers(2, size=rows)
    chances = expit((x * np.array([[1, -1, 0], [0, 0.5, 1]])[arms]).sum(1) / 2)
    return x, arms, (rng.random(rows) < chances).astype(float)


def noisy(**settings):
    choices = {"agent": "auto", "env": "noisy", "model": "mlp", "update": "adam"}
    return build_env(compose(choices, {f"env.{key}": value for key, value in settings.items()}))


@both_paths
def test_newtons_steps_reach_each_arms_logistic_regression(kernels):
    x, arms, y = clicks()
    ridge = new_ridge(Lanes((0,), CPU, kernels=kernels), 2, 3, 4.0)
    for _ in range(8):
        newton_step(ridge, *(torch.tensor(part)[None] for part in (x, arms, y)))
    for arm in range(2):
        own = arms == arm
        fitted = LogisticRegression(C=1 / 4, fit_intercept=False, tol=1e-10).fit(x[own].astype(float), y[own])
        np.testing.assert_allclose(ridge.mean[0, arm], fitted.coef_[0], atol=1e-4)
        p, root = fitted.predict_proba(x[own])[:, 1], ridge.root[0, arm].numpy()
        laplace = np.linalg.inv(4 * np.eye(3) + (x[own].T * p * (1 - p)) @ x[own])
        np.testing.assert_allclose(root @ root.T, laplace, atol=1e-5)


def test_adding_linearised_rows_is_the_extended_kalman_filter():
    x, _, y = clicks(40)
    ridge, mean, covariance = new_ridge(Lanes((0,), CPU), 1, 3, 20.0), np.zeros(3), np.eye(3) / 20
    for row, target in zip(x.astype(float), y, strict=True):
        scale, new = linearised(ridge.mean[0] @ torch.tensor(row)[:, None], torch.tensor([[target]]))
        ridge.add((torch.tensor(row) * scale)[None], torch.zeros(1, 1).long(), new)
        p = expit(row @ mean)
        covariance = np.linalg.inv(np.linalg.inv(covariance) + p * (1 - p) * np.outer(row, row))
        mean += covariance @ row * (target - p)
    np.testing.assert_allclose(ridge.mean[0, 0], mean)


def test_a_confident_mistake_moves_a_logit_by_a_bounded_step():
    logits = torch.tensor([-800.0, -30, 30, 800]).double()
    scales, targets = linearised(logits, torch.tensor([1.0, 1, 0, 0]).double())
    np.testing.assert_allclose(targets / scales - logits, [10, 10, -10, -10])


@pytest.mark.parametrize("backend", ["torch", "kernel"])
def test_nearby_rows_are_weighted_as_described(backend, monkeypatch):
    monkeypatch.setattr("bandit_sweep.models.neighbours._MOST_ROWS", 50)
    rng, lanes = np.random.default_rng(1), Lanes((0, 1), CPU)
    history = History(Problem(3, (5,), False, 80), lanes)
    x, arms, rewards = rng.normal(size=(2, 70, 5)), rng.integers(3, size=(2, 70)), rng.normal(size=(2, 70))
    for row in range(70):
        history.add(
            *(torch.tensor(part[:, row, None]) for part in (x.astype("f"), arms, rewards.astype("f")))
        )
    asked, relevance = np.concatenate([rng.normal(size=(2, 3, 5)), x[:, -1:]], 1), rng.random((2, 5))
    sums = neighbour_search(backend)(history, torch.tensor(asked).float(), torch.tensor(relevance).float(), 3)
    for lane, event in np.ndindex(2, 4):
        d = (x[lane, 20:] - asked[lane, event]) ** 2 @ relevance[lane]
        d += d.mean() / 1000
        weights = np.where(d < 3 * d.min(), (d.min() / d) ** 6, 0)
        expected = [np.bincount(arms[lane, 20:], w, 3) for w in (weights, weights * rewards[lane, 20:])]
        np.testing.assert_allclose(sums[:, lane, event], expected, atol=1e-4)


def test_wide_contexts_are_narrowed_and_keep_their_lengths():
    problem = Problem(10, (1, 28, 28), False, 5)
    x = torch.randn(2, 50, 1, 28, 28, generator=torch.Generator().manual_seed(0))
    narrow = Sketch(problem, Lanes((0, 1), CPU))(x)
    assert narrow.shape == (2, 50, sketched_size(problem)) == (2, 50, 200)
    assert (narrow.norm(dim=2) / x.flatten(2).norm(dim=2)).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("per_arm", [False, True])
def test_it_learns_from_contexts_that_are_narrowed(per_arm, monkeypatch):
    monkeypatch.setattr("bandit_sweep.models.sketch._MOST_WORK", 1)
    env = Toy(per_arm, shape=(40,))
    game = played("auto", env, rounds=300)
    assert game.agent.firm.mean.shape[2] == 32
    uniform = column(played("uniform", env, rounds=300), "regret").mean()
    assert column(game, "regret")[:, 200:].mean() < 0.7 * uniform


@pytest.mark.parametrize("kind", ["shared", "per arm"])
def test_the_logits_that_a_choice_carries_change_nothing(kind, monkeypatch):
    usual, select = played("auto", KINDS[kind]), auto.Auto.select
    monkeypatch.setattr(auto.Auto, "select", lambda *given: select(*given)._replace(memo=None))
    again = played("auto", KINDS[kind])
    assert (column(again) == column(usual)).all()
    torch.testing.assert_close(again.agent.blend.mean, usual.agent.blend.mean)


def test_the_discriminant_is_bayes_rule_on_normal_densities():
    rng = np.random.default_rng(3)
    arms, shares = rng.integers(3, size=90), rng.random(90).round()
    x = rng.normal(size=(90, 4)) @ rng.normal(size=(4, 4)) + arms[:, None] + 7
    discriminant, parts = (
        Discriminant(Lanes((0,), CPU), 3, 4),
        [torch.tensor(one)[None] for one in (x, arms, shares)],
    )
    discriminant.refit(*(part[:, :60] for part in parts), 60)
    discriminant.add(*(part[:, 60:] for part in parts), 90)

    paid = [x[(arms == arm) & (shares == 1)] for arm in range(3)]
    centres = [(own.sum(0) + 0.2 * x[shares == 1].mean(0)) / (len(own) + 0.2) for own in paid]
    scatter = sum(len(own) * np.cov(own.T, bias=True) for own in paid) + 12 * x[:60].var(0).mean() * np.eye(4)
    densities = [multivariate_normal(centre, scatter / (shares.sum() + 12)).logpdf(x) for centre in centres]
    posterior, payments = discriminant(parts[0])
    np.testing.assert_allclose(posterior[0], softmax(np.transpose(densities) / 2, 1), atol=1e-9)
    assert payments[0].tolist() == [len(own) for own in paid]


@pytest.mark.parametrize(
    ("limit", "added", "expected"), [(None, 5, [2, 3, 4]), (4, 6, [3, 4, 5]), (2, 5, [3, 4])]
)
def test_the_latest_rows_are_found_in_a_window_too(limit, added, expected):
    history = History(Problem(2, (1,), False, 8), Lanes((0,), CPU), limit)
    for row in range(added):
        history.add(torch.full((1, 1, 1), row), torch.zeros(1, 1).long(), torch.full((1, 1), row))
    assert history.latest(3).targets[0].tolist() == expected


@both_paths
def test_the_pooled_model_is_a_ridge_regression_with_shared_slopes(kernels):
    """Arm 1 is as good as arm 0, but was mostly played where every arm pays little."""
    rng = np.random.default_rng(4)
    x = rng.normal(size=(2000, 3)).astype(np.float32)
    arms = (rng.random(2000) < np.where(x[:, 0] < 0, 0.6, 0.3)).astype(int)
    rewards = 0.5 + 0.2 * x[:, 0] + rng.normal(0, 0.1, 2000)
    pooled = PooledModel(Lanes((0,), CPU, kernels=kernels), 2, 3)
    pooled.refit(*(torch.tensor(part)[None] for part in (x, arms, rewards)), UNIT_RANGE)

    z = (x - x.mean(0)) / np.sqrt(x.var(0).sum())
    priors = np.sqrt([3, 3, 3, 3, 3])
    joint = Ridge(1, fit_intercept=False).fit(np.c_[z, np.eye(2)[arms]] / priors, rewards - rewards.mean())
    fitted = np.r_[pooled.slopes.mean[0, 0], pooled.advantages.mean[0, :, 0]]
    np.testing.assert_allclose(fitted, joint.coef_ / priors, atol=2e-3)
    assert abs(fitted[3] - fitted[4]) < 0.01 and rewards[arms == 0].mean() - rewards[arms == 1].mean() > 0.08


def logits_by_hand(agent, x):
    """Of the four arms, [4, predictors], for one shared context, or for a context each."""
    firm, weak, means, w = (
        part.mean[0].numpy() for part in (agent.firm, agent.weak, agent.means, agent.blend)
    )
    contexts = Contexts(torch.tensor(x).float()[None, None], x.ndim > 1)
    f = agent.network.predict(agent.average, contexts)[0, 0]
    columns = f.numpy(), means[:, 0], (firm * x).sum(1), (weak * x).sum(1), 0, 1
    if x.ndim > 1:
        return np.column_stack(np.broadcast_arrays(*columns))

    posterior, paid = (part.numpy().ravel() for part in agent.discriminant(contexts.x))
    vote = logit(posterior.clip(0.003, 0.997)) * paid / (paid + 2)
    logits = np.column_stack(np.broadcast_arrays(*columns, 0, vote))
    seen, p = agent.history, expit(logits @ w[0])
    rows, arms, rewards = (part[0, : seen.count].numpy() for part in (seen.x, seen.arms, seen.rewards))
    d = (rows - x) ** 2 @ agent.relevance[0].numpy()
    d += d.sum() / max(len(d), 1) / 1000
    nearness = d.min(initial=np.inf) / d
    weights, shares = np.where(nearness > 1 / 3, nearness**6, 0), rewards / agent.span.item()
    logits[:, 4] = (
        4 * np.bincount(arms, weights * (shares - p[arms]), 4) / (np.bincount(arms, weights, 4) + 0.5)
    )
    for arm in range(4):
        of_rivals = (weights * shares)[arms != arm].sum() + 0.5 * np.delete(posterior * p, arm).sum()
        logits[arm, 6] = 4 * of_rivals / (weights.sum() + 0.5)
    return logits


def clustered_by_hand(pooled, x):
    """Each arm's logit, and the bonus on it."""
    model, z = pooled.clustered, (x - pooled.centre[0, 0].numpy()) * pooled.scale.item()
    centres = model.centres[0].numpy().T / 4
    memberships = softmax(-2 * np.square(z - centres).sum(1) - 100 * ~centres.any(1))
    u = np.r_[(memberships - model.mean[0, 0].numpy()) * model.scale.item(), 1.7]
    n, deviations = model.own.count[0].numpy(), np.linalg.norm(u @ model.own.root[0].numpy(), axis=1)
    bonus = 0.36 * deviations + np.sqrt(np.log((n + 1).sum() / (n + 1)) / (n + 3))
    return (model.shared.mean[0] + model.own.mean[0]).numpy() @ u, bonus


def rows_in_topics(rng, rows):
    """Topics differ much in how easy they are, and arm 1 is the better one only in the first."""
    topics, arms = rng.integers(4, size=rows), rng.integers(2, size=rows)
    z = (np.eye(4)[topics] - 0.25 + rng.normal(0, 0.05, (rows, 4))).astype(np.float32)
    logits = np.array([-1, 0, 1, 2])[topics] + arms * np.where(topics == 0, 1, -0.5)
    return z, arms, (rng.random(rows) < expit(logits)).astype(float)


@both_paths
def test_the_clustered_model_is_a_logistic_regression_with_shared_weights(kernels):
    z, arms, y = rows_in_topics(np.random.default_rng(0), 3000)
    model = ClusteredModel(Lanes((0,), CPU, kernels=kernels), 2, 4)
    model.refit(*(torch.tensor(part)[None] for part in (z, arms, y)))
    predicted = model.bounds(torch.tensor(z)[None], 0.0, *UNIT_RANGE, call)[0].numpy()

    u = model._features(torch.tensor(z)[None])[0].numpy()

    def design(played):
        return np.hstack([u / 0.35**0.5, *(u * (played == arm)[:, None] / 3**0.5 for arm in (0, 1))])

    joint = LogisticRegression(fit_intercept=False, max_iter=1000).fit(design(arms), y)
    expected = np.column_stack([joint.predict_proba(design(0 * arms + arm))[:, 1] for arm in (0, 1)])
    assert np.abs(predicted - expected).mean() < 0.01
    assert (predicted.argmax(1) == (z.argmax(1) == 0)).mean() > 0.95


@pytest.mark.parametrize("rows", [1, 7, 40, 600])
def test_no_cluster_shows_a_row(rows):
    z, arms, y = rows_in_topics(np.random.default_rng(1), rows)
    z[0] = 9  # It is the first centre, and no other row comes near it.
    model = ClusteredModel(Lanes((0,), CPU), 2, 4)
    model.refit(*(torch.tensor(part)[None] for part in (z, arms, y)))
    assert np.abs(model.centres[0].numpy().T[:, None] / 4 - z).max(2).min() > 1e-3


def pooled_by_hand(pooled, x):
    """What the arms' means predict, and what the context adds to all."""
    z = (x - pooled.centre[0, 0].numpy()) * pooled.scale.item()
    return pooled.mean.item() + pooled.advantages.mean[0, :, 0].numpy(), z @ pooled.slopes.mean[0, 0].numpy()


def trust_by_hand(errors, span):
    """And the doubt.

    There are four arms, and errors of the means, the pooled model and the blend.
    """
    evidence, earned, squares = 0.6 * 4, np.zeros(2), np.square(errors)
    for row in range(len(errors)):
        gains = (row >= 4) * (squares[row, :2] - squares[row, 2]) / (2 * squares[: row + 1, 2].mean())
        evidence, earned = (
            max(evidence + gains[0] - 0.6 / 40 * (row < 160), -3),
            np.maximum(earned + gains, 0),
        )
    own = (earned[1] + max(4 - len(errors) / 40, 0) + 3) / (0.8 * earned[0] + 3)
    noise = squares[:, 2].sum() / (len(errors) + 1) / span**2
    doubt = np.clip(1 - own, 0, 0.7) / 0.7 * min(noise / 0.15, 1)
    return expit(evidence), doubt


def pooled_bonuses_by_hand(pooled):
    """That for noise, and the sum of those beside a safe arm."""
    n, losses, advantages = (
        part.numpy().ravel()
        for part in (pooled.advantages.count, pooled.advantages.residual, pooled.advantages.mean)
    )
    variance, neglect = (losses.sum() + 0.01) / (n + 1).sum(), np.log((n + 1).sum() / (n + 1))
    for_noise = 0.85 * np.sqrt(np.maximum((losses + 3 * variance) / (n + 3), variance) * neglect / (n + 3))
    squares = np.maximum(losses - 3 * n / (n + 3) * (advantages * (n + 3) / n) ** 2, 0)
    excess = np.sqrt(squares / (n + 1)) - 4 * np.sqrt((squares.sum() - squares) / (n.sum() - n + 1))
    quiet = max(max(pooled.mean.item(), 0.1) - 11 * np.sqrt(variance), 0)
    for_risk = 2.5 * np.maximum(excess, 0) * np.sqrt(neglect / (n + 2))
    return for_noise, for_risk + 1.8 * quiet * neglect / (n + 2)


PAYING = {
    "by a feature": lambda x, arm, rng: 3.0 * (x[0] + rng.normal(0, 0.3) > 0.5),
    "by chance": lambda x, arm, rng: 3.0 * (rng.random() < 0.3 + arm / 10),
    "alike": lambda x, arm, rng: 3.0 * (rng.random() < 0.5 + 0.3 * np.clip(x[0], -1, 1)),
    "safely": lambda x, arm, rng: 2.0 + (arm == 3) * rng.normal(0, 0.5),
}


@pytest.mark.parametrize(("per_arm", "paying"), [(True, "by a feature"), *((False, one) for one in PAYING)])
@pytest.mark.parametrize("exploration", [0.0, 1.0, 40.0])
def test_its_scores_are_its_formulas(per_arm, paying, exploration):
    """The noise, the hope and the trust are worked out from its predictions before each row."""
    rng, agent = np.random.default_rng(2), agent_of("auto", {"agent.exploration": exploration})
    agent.start(Problem(4, (3,), per_arm, 190), Lanes((0,), CPU))
    pulls, p, y, errors = np.zeros(4), [], [], []

    def contexts_of(x):
        return Contexts(torch.tensor(x).float()[None, None], per_arm)

    def new_context():
        return rng.normal(size=(4, 3) if per_arm else 3).astype(np.float32).astype(float)

    def blend_of(x):
        return logits_by_hand(agent, x) @ agent.blend.mean[0, 0].numpy()

    for _ in range(190):
        x, arm, span = new_context(), rng.choice(4, p=[0.6, 0.25, 0.1, 0.05]), agent.span.item()
        reward = PAYING[paying](x[arm] if per_arm else x, arm, rng)
        p.append(expit(blend_of(x)[arm]))
        y.append(min(reward / span, 1))
        if not per_arm:
            means, ease = pooled_by_hand(agent.pooled, x)
            errors.append(reward - np.array([means[arm], means[arm] + ease, span * p[-1]]))
        pulls[arm] += 1
        agent.update(
            contexts_of(x), Choice.from_log(torch.tensor([[arm]])), torch.tensor([[reward]]).double()
        )

    p, y, span = np.array(p), np.array(y), agent.span.item()
    error, of_clicks = ((terms.sum() + 0.25) / 191 for terms in ((y - p) ** 2, p * (1 - p)))
    mean, square = ((terms.sum() + 0.5) / 191 for terms in (y, y**2))
    hope = min(mean + 2.5 * np.sqrt(max(square - mean**2 - error, 0)), 1)
    noise, n = exploration * np.sqrt(error), pulls + 1
    covariances = (agent.firm.root[0] @ agent.firm.root[0].mT).numpy()
    agent.draw()
    for x in (new_context() for _ in range(8)):
        each = np.broadcast_to(x, (4, 3))
        s = np.sqrt(np.einsum("ai,aij,aj->a", each, np.broadcast_to(covariances, (4, 3, 3)), each))
        s *= noise / np.sqrt(of_clicks)
        bound = expit(blend_of(x) + 1.4 * s / np.maximum((each**2).sum(1), 2))
        if not per_arm:
            bound += 0.4 * noise * np.sqrt(np.maximum(np.log(n.mean() / n), 0) / n)
        score = span * (bound + np.minimum(0.06 * s, 0.9) * np.maximum(hope - bound, 0))
        predicted = span * expit(blend_of(x))
        if not per_arm:
            trust, doubt = trust_by_hand(np.array(errors), span)
            pooled = sum(pooled_by_hand(agent.pooled, x))
            for_trial = span * np.clip(min(64 * doubt**2, 16, n.mean() / 3) - pulls, 0, 1)
            assert for_trial.any() or paying != "alike"
            for_noise, for_safety = (exploration * one for one in pooled_bonuses_by_hand(agent.pooled))
            assert for_safety.any() == (paying == "safely" and exploration > 0)
            logit, bonus = clustered_by_hand(agent.pooled, x)
            score += doubt**4 * (span * expit(logit + exploration * bonus) - score)
            predicted += doubt**4 * (span * expit(logit) - predicted)
            score = trust * score + (1 - trust) * (pooled + for_noise) + for_safety + exploration * for_trial
            predicted = trust * predicted + (1 - trust) * pooled
        np.testing.assert_allclose(agent.select(contexts_of(x)).scores[0, 0], score, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(agent.predict(contexts_of(x))[0, 0], predicted, atol=1e-4)


@pytest.mark.long
def test_the_blend_follows_the_problem():
    def weights(**settings):
        game = played("auto", noisy(rate=0.5, **settings), seeds=range(4), rounds=2000)
        return game.agent.blend.mean.mean(0)[0]

    useless, curved = weights(useful=0, useless=20), weights(context="curved", useful=2, spread=3.0)
    assert useless[NETWORK] < 0.1 and useless[MEAN] > useless[FIRM] + useless[WEAK]
    assert curved[NETWORK] > max(curved[FIRM] + curved[WEAK], 3 * useless[NETWORK])


@pytest.mark.long
def test_it_predicts_each_arm_where_several_pay_at_once():
    env = noisy(rate=0.8, arms=3, useful=3, context="category")
    game = played("auto", env, {"update.initial_pulls": 500}, rounds=1500)
    block = env.open(game.lanes, 128)(0)
    predicted = torch.cat([game.agent.predict(block.contexts(step)) for step in range(128)], 1)
    assert block.means.sum(2).min() > 1.5
    assert (predicted - block.means).abs().mean() < 0.05
