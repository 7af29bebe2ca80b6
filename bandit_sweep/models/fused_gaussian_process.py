"""The Gaussian process on the CPU: the same interface and state, with the work done by Numba kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.gaussian_process import JITTER, LEAST_NOVELTY, GaussianProcess
from bandit_sweep.models.kernels import gaussian_process as kernels
from bandit_sweep.models.kernels.compiler import as_array, as_mask


class FusedGaussianProcess(GaussianProcess):
    backend = "kernel"

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        x = as_array(contexts.x, np.float32)
        x = x.reshape(*x.shape[:2], -1, self.centres.shape[2])
        results = np.zeros((2, *x.shape[:2], x.shape[2] if contexts.per_arm else self.groups))
        kernels.mean_and_deviation(*self._arguments(), x, as_mask(contexts.mask), results)
        return torch.from_numpy(results[0]), torch.from_numpy(results[1])

    def add(self, x: Tensor, arm: Tensor, reward: Tensor, weight: float = 1.0) -> None:
        rows = (as_array(x, np.float32).reshape(len(x), -1), as_array(arm, np.int64), as_array(reward))
        kernels.add(*self._arguments(), rows, self.lam.numpy() / weight, JITTER, LEAST_NOVELTY)

    def _arguments(self) -> tuple[Any, ...]:
        state = tuple(part.numpy() for part in self._of_groups())
        return state, self.length.numpy(), self.kernel == "laplace", np.empty((3, self.centres.shape[1]))
