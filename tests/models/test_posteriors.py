"""The ridge posterior, its sampler and likelihood matching, against direct calculations."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.backends import new_network, new_ridge, new_sampler
from bandit_sweep.models.history import History
from bandit_sweep.models.matching import by_matrix_sign, nearest_semidefinite
from bandit_sweep.models.mlp import MLP
from bandit_sweep.models.thompson import CANDIDATES, UnknownNoiseSampler, gamma_variates

CPU = torch.device("cpu")
both_backends = pytest.mark.parametrize("kernels", [False, True])


def rows(count, groups, features):
    torch.manual_seed(0)
    x = torch.randn(2, count, features) * (torch.rand(2, count, features) < 0.7)
    return x, torch.randint(groups, (2, count)), torch.randn(2, count).double()


def fed(ridge, x, arms, rewards):
    for row in zip(x.split(1, 1), arms.split(1, 1), rewards.split(1, 1), strict=True):
        ridge.add(*row)
    return ridge


@both_backends
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 4), st.integers(1, 19), st.integers(1, 40), st.sampled_from([0.01, 1, 30]))
def test_rank_one_updates_and_a_rebuild_equal_batch_ridge(kernels, groups, features, count, lam):
    lanes, (x, arms, rewards) = Lanes((0, 1), CPU, kernels=kernels), rows(count, groups, features)
    updated, rebuilt = (
        fed(new_ridge(lanes, groups, features, lam), x, arms, rewards),
        new_ridge(lanes, groups, features, lam),
    )
    rebuilt.rebuild(x, arms, rewards.float())
    for ridge in (updated, rebuilt):
        means, deviations = ridge.mean_and_deviation(Contexts(x, False))
        for group in range(groups):
            z, y = x[1, arms[1] == group].double().numpy(), rewards[1, arms[1] == group].numpy()
            covariance = np.linalg.inv(lam * np.eye(features) + z.T @ z)
            mean, probes = covariance @ z.T @ y, x[1].double().numpy()
            np.testing.assert_allclose(means[1, :, group], probes @ mean, atol=1e-8)
            np.testing.assert_allclose(
                deviations[1, :, group] ** 2, np.diag(probes @ covariance @ probes.T), atol=1e-8
            )
            np.testing.assert_allclose(
                ridge.residual[1, group], ((y - z @ mean) ** 2).sum() + lam * mean @ mean, atol=1e-8
            )
            assert ridge.count[1, group] == len(y)


@pytest.mark.parametrize(
    ("features", "width", "layout", "count"),
    [
        (9, 16, "heads", 700),
        (37, 21, "disjoint", 300),
        (200, 64, "heads", 257),
        (3, 5, "heads", 1),
        (3, 170, "heads", 40),
    ],
)
def test_a_rebuild_on_features_equals_batch_ridge(features, width, layout, count):
    lanes, problem = Lanes((0, 1), CPU), Problem(3, (features,), False, count + 5)
    model = MLP(width=width, hidden_layers=2, arms=layout, bias=True, init="fan_in", init_scale=2.0)
    network, history = new_network(model, problem, lanes), History(problem, lanes)
    params, (x, arms, rewards) = network.initial(lanes), rows(count, 3, features)
    x *= torch.rand_like(x) < 9 / features
    for row in zip(x.split(1, 1), arms.split(1, 1), rewards.split(1, 1), strict=True):
        history.add(*row)
    ridge = new_ridge(lanes, network.outputs, width, torch.tensor([[9.0], [0.5]]).double())
    for _ in range(2):  # the second must not build on the first
        ridge.rebuild_on_features(network, params, history)
    hidden = network.hidden(params, history.everything())[1].double().numpy()
    for group in range(network.outputs):
        own = (arms[1] % network.outputs == group).numpy()
        z, y = hidden[own], history.rewards[1, :count].double().numpy()[own]
        covariance = np.linalg.inv(0.5 * np.eye(width) + z.T @ z)
        np.testing.assert_allclose(ridge.root[1, group] @ ridge.root[1, group].T, covariance, atol=1e-10)
        np.testing.assert_allclose(ridge.mean[1, group], covariance @ z.T @ y, atol=1e-10)
        np.testing.assert_allclose(ridge.residual[1, group], y @ y - y @ z @ covariance @ z.T @ y, atol=1e-9)
        assert ridge.count[1, group] == len(y)


@pytest.mark.parametrize(("width", "depth", "bias"), [(16, 2, True), (21, 3, False), (64, 1, True)])
def test_listing_stored_rows_entries_changes_no_bit_as_they_grow_fuller(width, depth, bias):
    lanes, problem = Lanes((0, 1), CPU), Problem(3, (60,), False, 280)  # the history outgrows this
    model = MLP(width=width, hidden_layers=depth, arms="heads", bias=bias, init="fan_in", init_scale=2.0)
    network, history = new_network(model, problem, lanes), History(problem, lanes)
    params, (x, arms, rewards) = network.initial(lanes), rows(300, 3, 60)
    x *= torch.rand_like(x).argsort() < torch.arange(300)[:, None] // 20
    x[0, 298] = 1  # too full to list
    listing, plain = new_ridge(lanes, 3, width, 1.0), new_ridge(lanes, 3, width, 1.0)
    for count, row in enumerate(zip(x.split(1, 1), arms.split(1, 1), rewards.split(1, 1), strict=True), 1):
        history.add(*row)
        if count % 9 < 2 or count == 300:
            listing.rebuild_on_features(network, params, history)
            stored = history.everything()
            plain.rebuild(network.hidden(params, stored), stored.arms, stored.targets)
            torch.testing.assert_close(listing.state_dict(), plain.state_dict(), rtol=0, atol=0)
            assert network._entries.catch_up(count) == (count < 299)


@both_backends
def test_block_encoded_contexts_equal_separate_models(kernels):
    lanes, (x, arms, rewards) = Lanes((0, 1), CPU, kernels=kernels), rows(30, 3, 5)
    blocks = Contexts((torch.eye(3)[:, :, None] * x[:, :, None, None]).flatten(3), True)
    separate = fed(new_ridge(lanes, 3, 5, 0.5), x, arms, rewards)
    joint = fed(new_ridge(lanes, 1, 15, 0.5), blocks.played(arms), arms, rewards)
    torch.testing.assert_close(
        joint.mean_and_deviation(blocks), separate.mean_and_deviation(Contexts(x, False))
    )


@both_backends
def test_the_noises_scale_with_a_prior_mean(kernels):
    x, arms, rewards = rows(20, 1, 4)
    factor, centre = torch.randn(2, 1, 4, 4).double(), torch.randn(2, 1, 4).double()
    precision = factor @ factor.mT + torch.eye(4)
    ridge = new_ridge(Lanes((0, 1), CPU, kernels=kernels), 1, 4, 1.0)
    ridge.rebuild(x, arms, rewards, (precision, centre))
    z, y, p0, mu0 = x[1].double(), rewards[1], precision[1, 0], centre[1, 0]
    mu = torch.linalg.solve(p0 + z.T @ z, p0 @ mu0 + z.T @ y)
    torch.testing.assert_close(ridge.mean[1, 0], mu)
    torch.testing.assert_close(ridge.residual[1, 0], ((y - z @ mu) ** 2).sum() + (mu - mu0) @ p0 @ (mu - mu0))


@both_backends
@pytest.mark.parametrize("fault", [torch.nan, 1e12])
def test_a_singular_or_nan_rebuild_poisons_its_own_lane_only(kernels, fault):
    x, arms, rewards = rows(20, 1, 4)
    x[0] = fault
    ridge = new_ridge(Lanes((0, 1), CPU, kernels=kernels), 1, 4, 1e-12)
    ridge.rebuild(x, arms, rewards)
    assert ridge.mean[0].isnan().all() and ridge.mean[1].isfinite().all()


@pytest.mark.parametrize("shape", [1.0, 6.0, 5000.0])
def test_gamma_variates_follow_the_gamma_law(shape):
    torch.manual_seed(0)
    size = (20000, CANDIDATES)
    variates = gamma_variates(
        torch.full(size[:1], shape).double(), torch.randn(size).double(), torch.rand(size).double()
    )
    assert stats.kstest(variates, stats.gamma(shape).cdf).pvalue > 0.01


def test_unknown_noise_samples_follow_students_law():
    lanes, (x, arms, rewards) = Lanes((0, 1), CPU), rows(6, 1, 3)
    ridge, sampler = fed(new_ridge(lanes, 1, 3, 0.25), x, arms, rewards), UnknownNoiseSampler(lanes, 1.5, 2.0)
    z, y = x[1].double().numpy(), rewards[1].numpy()
    precision = 0.25 * np.eye(3) + z.T @ z
    mu = np.linalg.solve(precision, z.T @ y)
    a, b = 1.5 + 6 / 2, 2.0 + (y @ y - mu @ precision @ mu) / 2
    law = stats.t(2 * a, mu.sum(), np.sqrt(b / a * np.linalg.inv(precision).sum()))
    assert stats.kstest([sampler.sample(ridge)[1].sum().item() for _ in range(3000)], law.cdf).pvalue > 0.01


def test_the_kernel_samples_as_torch_does():
    lanes, a0 = Lanes((0, 1), CPU), torch.tensor([[1.0], [6.0]]).double()
    ridge = fed(new_ridge(lanes, 4, 11, 0.5), *rows(9, 3, 11))  # a group without rows rejects the most
    fused, plain = new_sampler(lanes, a0, 0.2), UnknownNoiseSampler(lanes, a0, 0.2)
    for _ in range(100):
        torch.testing.assert_close(fused.sample(ridge), plain.sample(ridge), rtol=0, atol=1e-10)


def carried_over(kernels, covariance, before, after, arms, rewards):
    """What `NeuralLinearLM` does after a fit."""
    lanes, groups, features, _ = covariance.shape
    ridge = new_ridge(Lanes(tuple(range(lanes)), CPU, kernels=kernels), groups, features, 1.0)
    ridge.assume(covariance)
    matched = ridge.matched(before, after, arms, 3)
    precision = ridge.assume(matched + 1e-3 * torch.eye(features))
    root = ridge.root.clone()
    ridge.rebuild(after, arms, rewards, (precision, covariance[..., 0]))
    return matched, precision, root, ridge.root, ridge.mean, ridge.residual


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 4), st.sampled_from([1, 3, 8, 16, 17, 41]), st.sampled_from([1, 5, 70, 300]))
def test_the_kernels_match_likelihoods_as_torch_does_whatever_the_other_lanes_hold(groups, features, count):
    before, arms, rewards = rows(count, groups, features)
    after, factor = (
        (before + 0.5 * torch.randn_like(before)).relu(),
        torch.randn(2, groups, features, 2).double(),
    )
    covariance = factor @ factor.mT + 1e-3 * torch.eye(features)  # so flat that a step can need projecting
    case = covariance, before, after, arms, rewards.float()
    torch.testing.assert_close(carried_over(True, *case), carried_over(False, *case), rtol=1e-5, atol=1e-5)
    after[0, 0, 0] = torch.nan
    alone = carried_over(True, *(part[1:] for part in case))
    for packed, own in zip(carried_over(True, *case), alone, strict=True):
        assert packed[0].isnan().any() and torch.equal(packed[1:], own)


def matching_case():
    torch.manual_seed(0)
    factor = torch.randn(1, 2, 3, 3).double()
    return factor @ factor.mT + 0.1 * torch.eye(3), torch.randn(1, 40, 3)


def matched_by(kernels, covariance, before, after, steps):
    """Every row is in the first of the two groups."""
    ridge, arms = new_ridge(Lanes((0,), CPU, kernels=kernels), 2, 3, 1.0), torch.zeros(1, 40).long()
    ridge.assume(covariance)
    return ridge.matched(before, after, arms, steps)


@both_backends
def test_matching_undoes_a_linear_change_of_features(kernels):
    covariance, before = matching_case()
    change = torch.eye(3).double() + 0.3 * torch.randn(3, 3).double()
    matched = matched_by(kernels, covariance, before, before @ change.T.float(), 1)
    torch.testing.assert_close(matched, change.inverse().T @ covariance @ change.inverse(), rtol=1e-3, atol=0)


@both_backends
def test_matching_converges_to_what_a_general_solver_finds(kernels):
    covariance, before = matching_case()
    after = before.tanh() + 0.3 * before.roll(1, 2).abs()
    u, z = before[0].double().numpy(), after[0].double().numpy()
    targets = np.einsum("ni,ij,nj->n", u, covariance[0, 0].numpy(), u)
    factor = optimize.least_squares(
        lambda f: ((z @ f.reshape(3, 3)) ** 2).sum(1) - targets, np.eye(3).ravel()
    ).x
    matched = matched_by(kernels, covariance, before, after, 400)[0, 0]
    np.testing.assert_allclose(matched, factor.reshape(3, 3) @ factor.reshape(3, 3).T, atol=0.01)


@both_backends
def test_matching_leaves_the_covariance_of_unchanged_features(kernels):
    covariance, before = matching_case()
    torch.testing.assert_close(matched_by(kernels, covariance, before, before, 5), covariance)


@pytest.mark.parametrize("project", [nearest_semidefinite, by_matrix_sign])
def test_projection_zeroes_negative_eigenvalues_and_keeps_a_nan_to_itself(project):
    basis = torch.from_numpy(stats.ortho_group.rvs(5, random_state=0))
    values = torch.tensor([[-3, -1e-4, 0, 1e-5, 8], [1, 2, 3, 4, 5], [torch.nan] * 5]).double()
    projected = project((basis * values[:, None]) @ basis.T)
    expected = (basis * values.clamp(min=0)[:, None]) @ basis.T
    torch.testing.assert_close(projected, expected, rtol=0, atol=1e-7, equal_nan=True)
