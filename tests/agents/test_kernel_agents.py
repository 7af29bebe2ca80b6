"""KernelUCB and KernelTS, against scikit-learn's Gaussian process and direct solves."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from toys import taught_on

from bandit_sweep.core.contexts import Contexts

LAM, BANDWIDTH = 0.3, 0.8
rng = np.random.default_rng(0)
X, POOL = (rng.normal(size=(rows, 3)).astype(np.float32).astype(float) for rows in (90, 4))
Y = (np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 90)).astype(np.float32).astype(float)
ARMS = rng.integers(3, size=90)  # arm 3 is never played
on_both_backends = pytest.mark.parametrize("kernels", [False, True])


def reference_kernel(name, x):
    distances = np.sort(pdist(x[:64]))
    distances = distances[distances > 0]
    length = BANDWIDTH * distances[(len(distances) - 1) // 2]
    return Matern(length, nu=0.5) if name == "laplace" else RBF(length)


def posterior(kernel, x, y):
    return (
        GaussianProcessRegressor(kernel, alpha=LAM, optimizer=None).fit(x, y).predict(POOL, return_std=True)
    )


def taught(agent, x, y, arms=None, lanes=1, kernels=True, **settings):
    settings = {"lam": LAM, "bandwidth": BANDWIDTH, "kernel": "laplace"} | settings
    return taught_on(
        agent, {f"agent.{key}": value for key, value in settings.items()}, x, y, arms, lanes, kernels
    )


def on_the_pool(agent):
    return [
        part[0, 0].numpy()
        for part in agent.process.mean_and_deviation(Contexts(torch.tensor(POOL)[None, None], True))
    ]


@on_both_backends
@pytest.mark.parametrize("name", ["laplace", "gaussian"])
def test_under_budget_each_arm_has_scikit_learns_posterior(name, kernels):
    agent = taught("kernel_ucb", X, Y, ARMS, kernels=kernels, kernel=name)
    mean, deviation = agent.process.mean_and_deviation(Contexts(torch.tensor(POOL)[None], False))
    for arm in range(3):
        expected = posterior(reference_kernel(name, X), X[arm == ARMS], Y[arm == ARMS])
        np.testing.assert_allclose([mean[0, :, arm], deviation[0, :, arm]], expected, atol=1e-9)
    assert (mean[0, :, 3] == 0).all() and (deviation[0, :, 3] == 1).all()


@on_both_backends
def test_repeated_rows_use_no_budget_and_stay_exact(kernels):
    x = X[np.arange(90) % 7]
    agent = taught("kernel_ucb", x, Y, kernels=kernels, budget=8)
    assert agent.process.count.item() == 7
    np.testing.assert_allclose(on_the_pool(agent), posterior(reference_kernel("laplace", x), x, Y), atol=1e-6)


@on_both_backends
def test_past_the_budget_every_row_counts_as_in_a_direct_solve_on_the_centres(kernels):
    """That solve is Snelson and Ghahramani's FITC."""
    k, centres = reference_kernel("laplace", X), X[:12]
    gram, seen, asked = k(centres), k(centres, X), k(centres, POOL)
    noise = LAM + 1 - (seen * np.linalg.solve(gram, seen)).sum(0)
    covariance = np.linalg.inv(gram + seen / noise @ seen.T)
    mean = asked.T @ covariance @ seen @ (Y / noise)
    variance = 1 - np.diag(asked.T @ (np.linalg.inv(gram) - covariance) @ asked)
    agent = taught("kernel_ucb", X, Y, kernels=kernels, budget=12)
    np.testing.assert_allclose(on_the_pool(agent), [mean, variance**0.5], atol=1e-6)


@on_both_backends
def test_a_smooth_kernel_on_crowded_rows_stays_accurate(kernels):
    x = (X * [1, 0.01, 0]).astype(np.float32).astype(float)
    agent = taught("kernel_ucb", x, Y, kernels=kernels, kernel="gaussian")
    mean = agent.process.mean_and_deviation(Contexts(torch.tensor(x)[None, None], True))[0]
    exact = GaussianProcessRegressor(reference_kernel("gaussian", x), alpha=LAM, optimizer=None).fit(x, Y)
    np.testing.assert_allclose(mean[0, 0], exact.predict(x), atol=1e-2)


def test_the_contexts_units_do_not_matter_and_equal_contexts_make_a_plain_bandit():
    small, large = (taught("kernel_ucb", scale * X, Y).process for scale in (1, 1024))
    torch.testing.assert_close(small.weights, large.weights)
    plain = taught("kernel_ucb", 0 * X, Y).process.mean_and_deviation(Contexts(torch.zeros(1, 1, 1, 3), True))
    np.testing.assert_allclose(
        torch.cat(plain).ravel(), [Y.sum() / (90 + LAM), (LAM / (90 + LAM)) ** 0.5], 1e-5
    )


def test_ucb_adds_a_multiple_of_the_deviation_and_ts_draws_with_it():
    mean, deviation = posterior(reference_kernel("laplace", X[:4]), X[:4], Y[:4])

    def first_arms_score(agent, lanes):
        """`health` sums the scores of the arms on offer."""
        return agent.select(Contexts(torch.tensor(POOL[:1]).expand(lanes, 1, 1, 3), True)).health[:, 0]

    ucb = first_arms_score(taught("kernel_ucb", X[:4], Y[:4], alpha=1.7), 1)
    assert ucb.item() == pytest.approx(mean[0] + 1.7 * deviation[0])
    draws = first_arms_score(taught("kernel_ts", X[:4], Y[:4], lanes=500, nu=0.4, budget=4), 500)
    assert stats.kstest(draws, stats.norm(mean[0], 0.4 * deviation[0]).cdf).pvalue > 0.01
