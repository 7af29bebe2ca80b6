"""The network of NeuralUCB's analysis (Zhou, Li and Gu 2020), whose output starts at exactly zero.

    f = sqrt(m) W_L relu(... relu(W_1 (x, x) / sqrt(2))), without biases

Hidden matrices start as blockdiag(W, W), with entries of variance 4/m, and the output as (w, -w), with
variance 2/m. The paper also assumes inputs of unit length, which is the environment's setting.
"""

import dataclasses
import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.errors import InputError
from bandit_sweep.models.mlp import MLP, MLPNetwork
from bandit_sweep.models.network import Batch, Model, Network
from bandit_sweep.models.size_limits import check_layers


@settings
class NTK(Model):
    width: PositiveCount
    hidden_layers: PositiveCount

    def __post_init__(self) -> None:
        check_layers(self.width, self.hidden_layers)
        if self.width % 2:
            raise InputError(
                f"model.width={self.width}: should be even, as this network has two equal halves"
            )

    def network(self, problem: Problem) -> Network:
        layout = MLP(**vars(self), arms="disjoint", bias=False, init="fan_in", init_scale=0)
        return NTKNetwork(layout, dataclasses.replace(problem, shape=(2 * problem.features,)))


class NTKNetwork(MLPNetwork):
    def _draw(self, rng: np.random.Generator, scale: float) -> NDArray[np.float64]:
        pieces = []
        for layer in self.layers[:-1]:
            half = rng.normal(
                0, math.sqrt(4 / self.width), (layer.blocks, layer.inputs // 2, layer.units // 2)
            )
            pieces.append(np.block([[half, 0 * half], [0 * half, half]]).ravel())
        output = rng.normal(0, math.sqrt(2 / self.width), self.width // 2)
        return np.concatenate([*pieces, output, -output])

    def _inputs(self, params: Tensor, batch: Batch) -> Tensor:
        # Without biases f is homogeneous in x, so the factor sqrt(m) can be applied here.
        x = super()._inputs(params, batch) * math.sqrt(self.width / 2)
        return torch.cat([x, x], 2)
