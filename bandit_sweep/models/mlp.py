"""A ReLU network for many models at once, in torch, with its backward pass written out.

That is several times faster than autograd at these sizes, and gives each layer's part of the gradient,
so NeuralUCB's diagonal form never builds a whole one.
"""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Count, NonNegative, PositiveCount, settings
from bandit_sweep.models.network import Batch, Model, Network, Pullback
from bandit_sweep.models.size_limits import check_layers, check_parameters


@settings
class MLP(Model):
    width: PositiveCount
    hidden_layers: Count
    arms: Literal["disjoint", "heads"]  # on shared contexts: a first layer an arm, or an output an arm
    bias: bool
    init: Literal["fan_in", "uniform"]  # uniform within init_scale / sqrt(fan in), or within init_scale
    init_scale: NonNegative

    def __post_init__(self) -> None:
        check_layers(self.width, self.hidden_layers)

    def network(self, problem: Problem) -> Network:
        return MLPNetwork(self, problem)

    def unused_settings(self, problem: Problem) -> set[str]:
        if self.hidden_layers == 0:
            return {"model.width", "model.arms"}
        return {"model.arms"} if problem.per_arm else set()


class Layer(NamedTuple):
    """Where a layer lies in `params`, as [blocks, inputs (+ 1 for the bias), units].

    There is one block, or one for each arm. The output layer has one unit.
    """

    start: int
    blocks: int
    inputs: int
    units: int


class MLPNetwork(Network):
    capturable = True

    def __init__(self, model: MLP, problem: Problem) -> None:
        super().__init__(problem)
        self.model = model
        arms = 1 if problem.per_arm else problem.arms
        disjoint = model.arms == "disjoint" and model.hidden_layers > 0
        sizes = [problem.features, *[model.width] * model.hidden_layers, 1]
        blocks = [1] * (model.hidden_layers + 1)
        blocks[0 if disjoint else -1] = arms
        self.layers: list[Layer] = []
        self.size = 0
        for count, inputs, units in zip(blocks, sizes, sizes[1:], strict=False):
            self.layers.append(Layer(self.size, count, inputs, units))
            self.size += count * (inputs + model.bias) * units
        shared = f": it has a first layer for each of {arms:,} arms, unlike model.arms=heads"
        check_parameters(self.size, advice=shared if blocks[0] > 1 and disjoint else "")
        self.width = sizes[-2]
        self.outputs = blocks[-1]
        self.droppable_units = model.hidden_layers * model.width
        self.row_work = sum(layer.inputs * layer.units for layer in self.layers)
        self.row_floats = sum(layer.inputs + 2 * layer.blocks * layer.units for layer in self.layers)

    def initial(self, lanes: Lanes, member: int = 0) -> Tensor:
        scales = each_lane(self.model.init_scale, len(lanes))
        generators = [generator(seed, "network", member) for seed in lanes.seeds]
        return lanes.put(np.stack(list(map(self._draw, generators, scales)))).to(lanes.dtype)

    def _draw(self, rng: np.random.Generator, scale: float) -> NDArray[np.float64]:
        pieces = []
        for layer in self.layers:
            bound = scale / (math.sqrt(layer.inputs) if self.model.init == "fan_in" else 1)
            pieces.append(
                rng.uniform(-bound, bound, layer.blocks * (layer.inputs + self.model.bias) * layer.units)
            )
        return np.concatenate(pieces)

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        return self._output(params, self._activations(params, batch)[-1], batch)

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        return self._activations(params, batch)[-1]

    def values_and_hidden(self, params: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(params, batch)
        return self._output(params, hidden, batch), hidden

    def output_layer(self, params: Tensor) -> Tensor:
        weights = self._matrix(params, self.layers[-1]).squeeze(3)
        return weights if self.model.bias else torch.nn.functional.pad(weights, (0, 1))

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        activations = self._activations(params, batch)
        if batch.targets is None:  # f's own gradient does not need its value
            errors = params.new_ones(batch.rows.shape)
        else:
            errors = batch.errors(self._output(params, activations[-1], batch))
        deltas = self._deltas(params, activations, batch, errors / batch.rows.shape[1])
        layers = [
            self._layer_gradient(*one, batch.arms)
            for one in zip(self.layers, activations, deltas, strict=True)
        ]
        if batch.heads is not None:
            layers[-1] = [torch.zeros_like(piece) for piece in layers[-1]]
        return torch.cat([piece.flatten(1) for pieces in layers for piece in pieces], 1)

    def pullback(self, params: Tensor, batch: Batch, step: int | None = None) -> Pullback:
        rows, params = Batch(batch.x, batch.rows, batch.arms, keep=batch.keep), params.contiguous()
        f, hidden = self.values_and_hidden(params, rows)

        def back(by_f: Tensor | None, by_hidden: Tensor | None) -> Tensor:
            gradient = (
                torch.zeros_like(params) if by_f is None else self.through(params, rows, f, by_f[..., 0])
            )
            if by_hidden is not None:  # As fixed heads, they give the gradient of the mean f.
                gradient.add_(self.gradient(params, rows._replace(heads=by_hidden)), alpha=f.shape[1])
            return gradient

        return Pullback(f[..., None], hidden, back)

    def _layer_gradient(self, layer: Layer, inputs: Tensor, delta: Tensor, arms: Tensor) -> list[Tensor]:
        """In pieces [models, ...] that lie end to end in `params`."""
        if self._is_heads(layer):
            delta = delta.new_zeros(*arms.shape, layer.blocks).scatter_(2, arms[..., None], delta).mT
            weights = delta @ inputs
            return [torch.cat([weights, delta.sum(2, keepdim=True)], 2) if self.model.bias else weights]
        delta = delta[:, None]  # [models, blocks, size, units], zero outside each row's block
        if layer.blocks > 1:
            blocks = torch.arange(layer.blocks, device=arms.device)[:, None]
            delta = delta * (arms[:, None] == blocks)[..., None]
        pieces = [inputs.mT[:, None] @ delta, *([delta.sum(2, keepdim=True)] if self.model.bias else [])]
        return pieces if layer.blocks == 1 else [torch.cat(pieces, 2)]

    def _is_heads(self, layer: Layer) -> bool:
        """An output for each arm, above hidden layers. Its blocks are taken as the columns of one matrix."""
        return layer.blocks > 1 and layer.start > 0

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch = self.every_arm(contexts)
        activations = self._activations(params, batch)
        values = self._output(params, activations[-1], batch)
        deltas = self._deltas(params, activations, batch, torch.ones_like(values))
        # A layer's gradient is the outer product of its inputs and its delta, which for the last is 1.
        *below, last = (
            self._apply(variances, layer, inputs.square(), batch.arms)
            for layer, inputs in zip(self.layers, activations, strict=True)
        )
        parts = [(part * delta.square()).sum(2) for part, delta in zip(below, deltas, strict=False)]
        spread = functools.reduce(torch.add, [*parts, last.squeeze(2)])
        shape = (*contexts.x.shape[:2], -1)
        return values.view(shape), spread.view(shape)

    def _matrix(self, params: Tensor, layer: Layer) -> Tensor:
        shape = (layer.blocks, layer.inputs + self.model.bias, layer.units)
        return params.narrow(1, layer.start, math.prod(shape)).unflatten(1, shape)

    def _apply(self, params: Tensor, layer: Layer, inputs: Tensor, arms: Tensor) -> Tensor:
        matrix = self._matrix(params, layer)
        if self._is_heads(layer):
            columns = matrix.squeeze(3).mT  # [models, inputs (+ 1), arms]
            results = inputs @ columns[:, : layer.inputs]
            if self.model.bias:
                results += columns[:, layer.inputs :]
            return results.gather(2, arms[..., None])
        results = inputs[:, None] @ matrix[:, :, : layer.inputs]  # [models, blocks, size, units]
        if self.model.bias:
            results += matrix[:, :, layer.inputs :]
        if layer.blocks > 1:
            results = results.gather(1, arms[:, None, :, None].expand(-1, -1, -1, layer.units))
        return results.squeeze(1)

    def _inputs(self, params: Tensor, batch: Batch) -> Tensor:
        return batch.inputs().flatten(2).to(params.dtype)

    def _activations(self, params: Tensor, batch: Batch) -> list[Tensor]:
        """Each layer's input, [models, size, inputs]."""
        activations = [self._inputs(params, batch)]
        for depth, layer in enumerate(self.layers[:-1]):
            units = self._apply(params, layer, activations[-1], batch.arms).relu_()
            activations.append(self._dropped(units, batch, depth))
        return activations

    def _dropped(self, units: Tensor, batch: Batch, depth: int) -> Tensor:
        return units if batch.keep is None else units * batch.keep.narrow(2, depth * self.width, self.width)

    def _output(self, params: Tensor, hidden: Tensor, batch: Batch) -> Tensor:
        if batch.heads is not None:
            return (hidden * batch.heads).sum(2)
        return self._apply(params, self.layers[-1], hidden, batch.arms).squeeze(2)

    def _deltas(
        self, params: Tensor, activations: list[Tensor], batch: Batch, errors: Tensor
    ) -> list[Tensor]:
        """The derivative of sum(errors * f) by each layer's result before its ReLU, [models, size, units]."""
        heads = batch.heads
        if heads is None:
            heads = self._matrix(params, self.layers[-1])[:, :, : self.width, 0]
            if self.outputs > 1:
                heads = heads.gather(1, batch.arms[:, :, None].expand(-1, -1, self.width))
        deltas = [errors[:, :, None]]
        for depth in reversed(range(self.model.hidden_layers)):
            if len(deltas) == 1:
                above = deltas[0] * heads
            else:
                above = deltas[0] @ self._matrix(params, self.layers[depth + 1])[:, 0, : self.width].mT
            through_relu = torch.ops.aten.threshold_backward(above, activations[depth + 1], 0)
            deltas.insert(0, self._dropped(through_relu, batch, depth))
        return deltas
