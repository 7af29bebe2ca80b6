"""Chooses between torch and the CPU's kernels. Those are imported late, as Numba is slow to load."""

from collections.abc import Callable
from operator import call
from typing import Any

from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.best_arm import best_arms, paid
from bandit_sweep.models.gaussian_process import GaussianProcess, KernelName
from bandit_sweep.models.history import History
from bandit_sweep.models.mlp import MLP
from bandit_sweep.models.neighbours import nearby
from bandit_sweep.models.network import Model, Network
from bandit_sweep.models.ridge import Ridge
from bandit_sweep.models.thompson import UnknownNoiseSampler


def new_ridge(lanes: Lanes, groups: int, features: int, lam: float | Tensor) -> Ridge:
    if lanes.use_kernels:
        from bandit_sweep.models.fused_ridge import FusedRidge

        return FusedRidge(lanes, groups, features, lam)
    return Ridge(lanes, groups, features, lam)


def new_history(problem: Problem, lanes: Lanes, backend: str, limit: int | None = None) -> History:
    """`backend` is the network's: it is not worth loading Numba for the history alone."""
    if backend == "kernel":
        from bandit_sweep.models.fused_rounds import FusedHistory

        return FusedHistory(problem, lanes, limit)
    return History(problem, lanes, limit)


def arm_chooser(backend: str) -> Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor]]:
    if backend == "kernel":
        from bandit_sweep.models import fused_rounds

        return fused_rounds.best_arms
    return best_arms


def payer(backend: str) -> Callable[[Tensor, Tensor], Tensor]:
    if backend == "kernel":
        from bandit_sweep.models import fused_rounds

        return fused_rounds.paid
    return paid


def formula_caller(lanes: Lanes) -> Callable[..., Any]:
    """What gives `formula(*arguments)`, for a formula that meets the same shapes in every round."""
    if lanes.use_kernels:
        from bandit_sweep.models.fused_formulas import computed

        return computed
    return call


def new_gaussian_process(
    lanes: Lanes, groups: int, features: int, budget: int, kernel: KernelName, lam: float | Tensor
) -> GaussianProcess:
    if lanes.use_kernels:
        from bandit_sweep.models.fused_gaussian_process import FusedGaussianProcess

        return FusedGaussianProcess(lanes, groups, features, budget, kernel, lam)
    return GaussianProcess(lanes, groups, features, budget, kernel, lam)


def new_sampler(lanes: Lanes, a0: float | Tensor, b0: float | Tensor) -> UnknownNoiseSampler:
    if lanes.use_kernels:
        from bandit_sweep.models.fused_ridge import FusedSampler

        return FusedSampler(lanes, a0, b0)
    return UnknownNoiseSampler(lanes, a0, b0)


def new_network(model: Model, problem: Problem, lanes: Lanes) -> Network:
    if lanes.use_float32_kernels and isinstance(model, MLP) and model.hidden_layers:
        from bandit_sweep.models.fused_mlp import FusedMLPNetwork

        return FusedMLPNetwork(model, problem)
    return model.network(problem).on(lanes)


def neighbour_search(backend: str) -> Callable[[History, Tensor, Tensor, int], Tensor]:
    if backend == "kernel":
        from bandit_sweep.models import fused_neighbours

        return fused_neighbours.nearby
    return nearby
