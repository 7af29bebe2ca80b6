"""The ridge posterior on the CPU: the same interface, with the work of each round done by Numba kernels."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, float32, float64, int64

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.fused_mlp import FusedMLPNetwork
from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import grouped, matching, posterior
from bandit_sweep.models.kernels import ridge as kernels
from bandit_sweep.models.kernels.compiler import as_array
from bandit_sweep.models.kernels.tensors import address_to_change, empty, ready
from bandit_sweep.models.matching import CHANGE_PENALTY, by_eigenvalues
from bandit_sweep.models.network import Network
from bandit_sweep.models.ridge import Prior, Ridge
from bandit_sweep.models.thompson import UnknownNoiseSampler

LARGEST = 160  # the most features that the kernels factorise; with more, LAPACK is faster
_NO_MATRICES, _NO_VECTORS = np.empty((0, 0, 0, 0)), np.empty((0, 0, 0))


def _of_lanes(setting: float | Tensor) -> NDArray[np.float64]:
    """A setting as an array [lanes], or [1] if all lanes share it."""
    return as_array(setting).ravel() if isinstance(setting, Tensor) else np.array([setting], np.float64)


def _zeros(*shape: int) -> NDArray[np.float64]:
    return torch.zeros(shape, dtype=torch.float64).numpy()  # torch aligns them with the CPU's cache lines


class FusedRidge(Ridge):
    backend = "kernel"
    rebuilt = ("_scratch", "_moments", "_elimination", "_squares")

    def __init__(self, lanes: Lanes, groups: int, features: int, lam: float | Tensor) -> None:
        super().__init__(lanes, groups, features, lam)
        self._scratch = torch.empty(kernels.scratch_bytes(features), dtype=torch.uint8)

    def predict(self, weights: Tensor, contexts: Contexts) -> Tensor:
        x, (lanes, groups, features) = contexts.x, weights.shape
        arms = x.shape[2] if contexts.per_arm else groups
        if (
            x.dtype is not float32
            or x.shape[1] != 1
            or x.numel() != lanes * features * (arms if contexts.per_arm else 1)
        ):
            return super().predict(weights, contexts)
        x, weights, results = ready(x, float32), ready(weights, float64), empty((lanes, 1, arms), float64)
        given = weights.data_ptr(), x.data_ptr(), arms, contexts.per_arm
        kernels.predict((lanes, groups, features), *given, results.data_ptr())
        return results

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        if contexts.x.dtype is not float32:
            return super().mean_and_deviation(contexts)
        x, mask, (lanes, groups, features) = ready(contexts.x, float32), contexts.mask, self.mean.shape
        events, vectors = x.shape[1], x.shape[2] if contexts.per_arm else 1
        self._check(x, events * vectors)
        shape = lanes, events, vectors if contexts.per_arm else groups
        mask = None if mask is None else ready(mask.expand(shape), torch.bool)
        means, deviations = empty(shape, float64), empty(shape, float64)
        kernels.mean_and_deviation(
            (lanes, groups, features),
            self._scratch.data_ptr(),
            (address_to_change(self.root), address_to_change(self.mean)),
            x.data_ptr(),
            (events, shape[2], vectors),
            0 if mask is None else mask.data_ptr(),
            (means.data_ptr(), deviations.data_ptr()),
        )
        return means, deviations

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self._check(x, 1)
        is_double = x.dtype is not float32
        x, arm, reward = (
            ready(x, float64 if is_double else float32),
            ready(arm, int64),
            ready(reward, float64),
        )
        state = tuple(map(address_to_change, (self.root, self.mean, self.count, self.residual)))
        row = x.data_ptr(), is_double, arm.data_ptr(), reward.data_ptr()
        kernels.add(tuple(self.mean.shape), self._scratch.data_ptr(), state, *row)

    def _check(self, x: Tensor, vectors: int) -> None:
        lanes, _, features = self.mean.shape
        if x.numel() != lanes * vectors * features:  # the kernel would read out of bounds
            raise ValueError(f"contexts of shape {[*x.shape]}, for {lanes} lanes of {features} features")

    def matched(self, before: Tensor, after: Tensor, arms: Tensor, steps: int) -> Tensor:
        lanes, count, features = after.shape
        if after.dtype != torch.float32 or features > LARGEST:
            return super().matched(before, after, arms, steps)
        rows = as_array(before, np.float32), as_array(after, np.float32), as_array(arms, np.int64)
        converted = torch.empty(2 * count * grouped.padded(features), dtype=torch.float64).numpy()
        scratch = self._squares, self._elimination, converted, np.empty(count + self.groups + 2, np.int64)
        matched, indefinite = np.empty(self.root.shape), np.empty((lanes, self.groups), bool)
        results = matched, np.empty((lanes, count)), indefinite
        for step in range(steps):
            matching.step(rows, _NO_MATRICES if step else self.root.numpy(), CHANGE_PENALTY, scratch, results)
            if indefinite.any():
                matched[indefinite] = by_eigenvalues(torch.from_numpy(matched[indefinite])).numpy()
        return torch.from_numpy(matched)

    def assume(self, covariance: Tensor) -> Tensor:
        if covariance.shape[3] > LARGEST:
            return super().assume(covariance)
        precision = np.empty(covariance.shape)
        posterior.invert(as_array(covariance), self._elimination, self.root.numpy(), precision)
        return torch.from_numpy(precision)

    def rebuild_on_features(self, network: Network, params: Tensor, history: History) -> None:
        if not isinstance(network, FusedMLPNetwork):
            return super().rebuild_on_features(network, params, history)
        network.add_feature_moments(params, history, self._cleared_moments())
        return self._solve_from_moments(None)

    def rebuild(self, x: Tensor, arms: Tensor, rewards: Tensor, prior: Prior | None = None) -> None:
        if x.dtype != torch.float32:
            return super().rebuild(x, arms, rewards, prior)
        rows = as_array(x, np.float32), as_array(rewards), as_array(arms, np.int64)
        grouped.row_moments(*rows, self._cleared_moments())
        return self._solve_from_moments(prior)

    def solve(self, moments: Tensor) -> None:
        self._moments[0][..., : moments.shape[3]] = moments.numpy()
        self._solve_sums(None)

    def _solve_from_moments(self, prior: Prior | None) -> None:
        self.count.numpy()[:] = self._moments[1]
        self._solve_sums(prior)

    def _solve_sums(self, prior: Prior | None) -> None:
        sums = self._moments[0]
        columns = sums.shape[2]
        if columns - 1 > LARGEST:
            lower = torch.from_numpy(sums)[..., :columns].tril()
            return self._solve(lower + lower.tril(-1).mT, prior)
        arrays = (as_array(prior[0]), as_array(prior[1])) if prior else (_NO_MATRICES, _NO_VECTORS)
        state = self.root.numpy(), self.mean.numpy(), self.residual.numpy()
        return posterior.solve(sums, _of_lanes(self.lam), *arrays, self._elimination, state)

    def _cleared_moments(self) -> tuple[Any, ...]:
        for total in self._moments[:2]:
            total.fill(0)
        return self._moments

    @cached_property
    def _moments(self) -> tuple[Any, ...]:
        return grouped.empty_moments(_zeros, *self.mean.shape)

    @cached_property
    def _elimination(self) -> NDArray[np.float64]:
        return _zeros(*posterior.elimination_shape(self.mean.shape[2]))

    @cached_property
    def _squares(self) -> NDArray[np.float64]:
        return _zeros(*matching.squares_shape(self.mean.shape[2]))


class FusedSampler(UnknownNoiseSampler):
    def _weights(self, ridge: Ridge, normals: Tensor, uniforms: Tensor) -> Tensor:
        state = ridge.root.numpy(), ridge.mean.numpy(), ridge.count.numpy(), ridge.residual.numpy()
        weights, draws = np.empty(state[1].shape), (as_array(normals, np.float32), as_array(uniforms))
        posterior.sample(state, _of_lanes(self.a0), _of_lanes(self.b0), *draws, weights)
        return torch.from_numpy(weights)
