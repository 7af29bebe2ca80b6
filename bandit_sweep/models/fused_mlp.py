"""The MLP on the CPU, in float32: the same interface, computed by the Numba kernels."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.models.kernels import mlp as kernels
from bandit_sweep.models.mlp import MLP, MLPNetwork
from bandit_sweep.models.network import Batch, every_event

_ABSENT_2D, _ABSENT_3D = np.empty((0, 0), np.float32), np.empty((0, 0, 0), np.float32)


def _floats(tensor: Tensor) -> NDArray[np.float32]:
    return np.ascontiguousarray(tensor.numpy(), np.float32)


def _arrays(batch: Batch) -> kernels.Rows:
    x = _floats(batch.x)
    return kernels.Rows(
        x if x.ndim == 3 else x.reshape(*x.shape[:2], -1),
        np.ascontiguousarray(batch.rows.numpy()),
        np.ascontiguousarray(batch.arms.numpy()),
        _ABSENT_2D if batch.targets is None else _floats(batch.targets),
        _ABSENT_3D if batch.heads is None else _floats(batch.heads),
        _ABSENT_3D if batch.keep is None else _floats(batch.keep),
        *((_ABSENT_2D, _ABSENT_2D) if batch.bounds is None else map(_floats, batch.bounds)),
    )


class FusedMLPNetwork(MLPNetwork):
    backend = "kernel"

    def __init__(self, model: MLP, problem: Problem) -> None:
        super().__init__(model, problem)
        body = (problem.features, self.width, model.hidden_layers, self.layers[0].blocks)
        self._layout = (*body, self.outputs, int(model.bias))
        self._headless_layout = (*body, 1, int(model.bias))  # one output, so rows need no sorting by arm
        self._slope = np.empty(self.size, np.float32)
        self._room = 0
        self._make_room(kernels.CHUNK)

    def _make_room(self, rows: int) -> None:
        if rows > self._room:
            floats, integers = kernels.scratch_sizes(self._layout, rows)
            self._scratch = (torch.empty(floats).numpy(), np.empty(integers, np.int64))  # torch aligns it
            self._room = rows

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        values = np.empty(batch.rows.shape, np.float32)
        kernels.evaluate(self._layout, self._scratch, _floats(params), _arrays(batch), values, _ABSENT_3D)
        return torch.from_numpy(values)

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        values = np.empty(batch.rows.shape, np.float32)
        hidden = np.empty((*batch.rows.shape, self.width), np.float32)
        kernels.evaluate(
            self._headless_layout, self._scratch, _floats(params), _arrays(batch), values, hidden
        )
        return torch.from_numpy(hidden)

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        if self.outputs == 1:
            return super().predict(params, contexts)
        values = np.empty((*contexts.x.shape[:2], self.outputs), np.float32)
        kernels.every_output(
            self._layout, self._scratch, _floats(params), _arrays(every_event(contexts)), values
        )
        return torch.from_numpy(values)

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        self._make_room(batch.rows.shape[1])
        gradients = np.empty(params.shape, np.float32)
        kernels.gradient(self._layout, self._scratch, _floats(params), _arrays(batch), gradients)
        return torch.from_numpy(gradients)

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch = self.every_arm(contexts)
        results = np.empty((2, *batch.rows.shape), np.float32)
        kernels.evaluate_with_variance(
            self._layout, self._scratch, _floats(params), _arrays(batch), _floats(variances), results
        )
        results = results.reshape(2, *contexts.x.shape[:2], -1)
        return torch.from_numpy(results[0]), torch.from_numpy(results[1])

    def fused_adam(
        self,
        state: tuple[Tensor, ...],
        batch: Batch,
        rates: list[float] | NDArray[np.float64],
        taken: int,
        constants: tuple[Any, ...],
    ) -> bool:
        """`rates` is [steps] or [models, steps], and the penalty, `constants[3]`, a number or [models]."""
        table = np.array(rates, np.float64, ndmin=2)
        penalties = np.array(constants[3], np.float64, ndmin=1)
        self._make_room(batch.rows.shape[1] // table.shape[1])
        arrays = tuple(tensor.numpy() for tensor in state)
        kernels.adam(
            self._layout,
            self._scratch,
            arrays,
            _arrays(batch),
            self._slope,
            table,
            penalties,
            taken,
            constants[:3],
        )
        return True
