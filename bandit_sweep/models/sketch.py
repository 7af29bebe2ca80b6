"""Narrows contexts that are too wide for a regression's covariance, by a fixed random projection."""

import math

import numpy as np
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes, generator

_MOST_WORK = 400_000  # arms * features^2, in one round's deviations


def sketched_size(problem: Problem) -> int:
    return min(problem.features, max(math.isqrt(_MOST_WORK // problem.arms), 32))


class Sketch:
    """The projection is the same for every seed, and keeps lengths on average."""

    def __init__(self, problem: Problem, lanes: Lanes) -> None:
        self._axes, size = len(problem.shape), sketched_size(problem)
        self.matrix = None
        if size < problem.features:
            normals = generator(0, "sketch").standard_normal((problem.features, size), np.float32)
            self.matrix = lanes.put(normals / np.float32(size**0.5)).to(lanes.dtype)

    def __call__(self, x: Tensor) -> Tensor:
        """For x [..., *shape]."""
        return x if self.matrix is None else x.flatten(-self._axes).to(self.matrix.dtype) @ self.matrix
