"""The Gaussian process on the CPU: the same interface and state, with the work done by Numba kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.gaussian_process import JITTER, LEAST_NOVELTY, GaussianProcess
from bandit_sweep.models.kernels import gaussian_process as kernels

_NO_MASK = np.empty((0, 0, 0), bool)


class FusedGaussianProcess(GaussianProcess):
    backend = "kernel"

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        x = np.ascontiguousarray(contexts.x.numpy(), np.float32)
        x = x.reshape(*x.shape[:2], -1, self.centres.shape[2])
        mask = _NO_MASK if contexts.mask is None else np.ascontiguousarray(contexts.mask.numpy())
        results = np.zeros((2, *x.shape[:2], x.shape[2] if contexts.per_arm else self.groups))
        kernels.mean_and_deviation(*self._arguments(), x, mask, results)
        return torch.from_numpy(results[0]), torch.from_numpy(results[1])

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        rows = (
            np.ascontiguousarray(x.numpy(), np.float32).reshape(len(x), -1),
            np.ascontiguousarray(arm.numpy()),
            np.ascontiguousarray(reward.numpy(), np.float64),
        )
        kernels.add(*self._arguments(), rows, self.lam.numpy(), JITTER, LEAST_NOVELTY)

    def _arguments(self) -> tuple[Any, ...]:
        state = tuple(part.numpy() for part in self._of_groups())
        return state, self.length.numpy(), self.kernel == "laplace", np.empty((3, self.centres.shape[1]))
