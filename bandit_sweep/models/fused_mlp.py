"""The MLP on the CPU, in float32: the same interface, computed by the Numba kernels."""

from array import array
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.per_lane import PerLane, per_model
from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import listed
from bandit_sweep.models.kernels import mlp as kernels
from bandit_sweep.models.kernels.grouped import ROWS_AT_ONCE
from bandit_sweep.models.kernels.passes import Layout, Rows, scratch_bytes
from bandit_sweep.models.kernels.simd import VECTOR
from bandit_sweep.models.kernels.tensors import empty
from bandit_sweep.models.mlp import MLP, MLPNetwork
from bandit_sweep.models.network import Batch, every_event
from bandit_sweep.models.nonzero_entries import NonzeroEntries
from bandit_sweep.models.training import BETA1, BETA2, EPSILON

_MARKED_FROM, _NEVER = 2 * VECTOR, 2**62  # Skipping the zeros among fewer inputs saves no time.


class FusedMLPNetwork(MLPNetwork):
    backend = "kernel"

    def __init__(self, model: MLP, problem: Problem) -> None:
        super().__init__(model, problem)
        self._layout = Layout(
            features=problem.features,
            width=self.width,
            depth=model.hidden_layers,
            blocks=self.layers[0].blocks,
            outputs=self.outputs,
            bias=int(model.bias),
            parameters=self.size,
            marked_from=_MARKED_FROM if self.width >= VECTOR else _NEVER,
        )
        self._headless = self._layout._replace(outputs=1)  # so that rows are not sorted by their outputs
        self._adam_room = torch.zeros(kernels.adam_floats(self._layout), dtype=torch.float32)
        self._copies: list[Tensor] = []  # converted tensors, kept alive while a kernel uses their addresses
        self._scratch_rows = 0
        self._entries: NonzeroEntries | None = None

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        values = _empty(*batch.rows.shape)
        self._run(kernels.evaluate, self._layout, batch, self._address(params), values.data_ptr(), 0, 0, 0)
        return values

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        hidden = _empty(*batch.rows.shape, self.width)
        batch = Batch(batch.x, batch.rows, batch.arms, keep=batch.keep)
        self._run(kernels.evaluate, self._headless, batch, self._address(params), 0, hidden.data_ptr(), 0, 0)
        return hidden

    def values_and_hidden(self, params: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        values, hidden = _empty(*batch.rows.shape), _empty(*batch.rows.shape, self.width)
        addresses = self._address(params), values.data_ptr(), hidden.data_ptr()
        self._run(kernels.evaluate, self._layout, batch, *addresses, 0, 0)
        return values, hidden

    def add_feature_moments(self, params: Tensor, history: History, moments: tuple[Any, ...]) -> None:
        """Add every stored row's z and reward to the `moments` of `kernels.grouped`."""
        address, (lanes, stored) = self._address, history.arms.shape
        x, arms, rewards = address(history.x), address(history.arms, torch.int64), address(history.rewards)
        rows = Rows(lanes, stored, lanes, stored, x, 0, arms, rewards, 0, 0, 0, 0)
        arguments = self._scratch_for(ROWS_AT_ONCE), rows, address(params), history.count, moments
        if self._entries is None or self._entries.x is not history.x:  # it has grown, or been loaded
            self._entries = NonzeroEntries(history)
        if self._layout.blocks == 1 and self.width >= VECTOR and self._entries.catch_up(history.count):
            layout = self._headless._replace(marked_from=_NEVER)
            listed.feature_moments(layout, *arguments, self._entries.places, self._entries.values)
        else:
            kernels.feature_moments(self._headless, *arguments)
        self._copies.clear()

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        if self.outputs == 1:
            return super().predict(params, contexts)
        batch = every_event(contexts)
        values = _empty(*batch.rows.shape, self.outputs)
        weights = self._address(params)
        self._run(kernels.evaluate, self._headless, batch, weights, 0, 0, values.data_ptr(), self.outputs)
        return values

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        gradients = _empty(*params.shape)
        addresses = self._address(params), gradients.data_ptr()
        self._run(kernels.gradient, self._layout, batch, *addresses, rows_at_once=batch.rows.shape[1])
        return gradients

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch, shape = self.every_arm(contexts), contexts.x.shape
        values = _empty(shape[0], shape[1], batch.rows.shape[1] // shape[1])
        spreads = _empty(*values.shape)
        addresses = self._address(params), self._address(variances), values.data_ptr(), spreads.data_ptr()
        self._run(kernels.evaluate_with_variance, self._layout, batch, *addresses)
        return values, spreads

    def fused_adam(
        self, state: tuple[Tensor, ...], batch: Batch, rates: list[PerLane], penalty: PerLane, taken: int
    ) -> bool:
        """An Adam step at each of `rates`. If the state is not in the kernel's form, it takes none."""
        addresses = tuple([self._address(tensor) for tensor in state])
        if self._copies:  # the steps would change these copies and not the state
            self._copies.clear()
            return False
        models, size = batch.rows.shape
        table = _by_model([penalty, *rates], models)
        schedule = table.buffer_info()[0], len(table) // (len(rates) + 1), len(rates)
        arguments = addresses, self._adam_room.data_ptr(), schedule, taken, (BETA1, BETA2, EPSILON)
        self._run(kernels.adam, self._layout, batch, *arguments, rows_at_once=size // len(rates))
        return True

    def _address(self, tensor: Tensor, dtype: torch.dtype = torch.float32) -> int:
        if tensor.dtype is not dtype or not tensor.is_contiguous() or not tensor.is_cpu:
            tensor = tensor.to("cpu", dtype).contiguous()
            self._copies.append(tensor)
        return tensor.data_ptr()

    def _scratch_for(self, rows: int) -> int:
        if rows > self._scratch_rows:
            self._scratch_rows = rows
            self._scratch = torch.empty(scratch_bytes(self._layout, rows), dtype=torch.uint8)
        return self._scratch.data_ptr()

    def _run(
        self, kernel: Any, layout: Layout, batch: Batch, *arguments: Any, rows_at_once: int = kernels.CHUNK
    ) -> None:
        address, (lanes, stored, *_), (models, size) = self._address, batch.x.shape, batch.rows.shape
        rows = Rows(
            lanes,
            stored,
            models,
            size,
            address(batch.x),
            address(batch.rows, torch.int64),
            address(batch.arms, torch.int64),
            0 if batch.targets is None else address(batch.targets),
            0 if batch.heads is None else address(batch.heads),
            0 if batch.keep is None else address(batch.keep),
            0 if batch.bounds is None else address(batch.bounds[0]),
            0 if batch.bounds is None else address(batch.bounds[1]),
            int(batch.logistic),
        )
        kernel(layout, self._scratch_for(rows_at_once), rows, *arguments)
        self._copies.clear()


def _by_model(values: list[Any], models: int) -> "array[float]":
    """[models, values], or [1, values] if the lanes agree."""
    if not (isinstance(values[0], Tensor) or isinstance(values[1], Tensor)):
        return array("d", values)
    table = np.empty((models, len(values)))
    for column, value in enumerate(values):
        table[:, column : column + 1] = per_model(value, models)
    return array("d", table.tobytes())


def _empty(*shape: int) -> Tensor:
    return empty(shape, torch.float32)
