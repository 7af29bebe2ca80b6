"""Thompson sampling from a ridge posterior whose noise is unknown (normal-inverse-gamma).

a = a0 + n / 2,  b = b0 + (least ridge loss) / 2,  v = b / Gamma(a),  w ~ N(mean, v A^-1)
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.ridge import Ridge

PriorShape = Annotated[Positive, Field(ge=1)]  # `gamma_variates` needs it
CANDIDATES = 6  # each is accepted with probability over 0.95, so all fail less than once in 10^7 draws


def gamma_variates(shape: Tensor, normals: Tensor, uniforms: Tensor) -> Tensor:
    """Gamma(shape >= 1) by Marsaglia and Tsang's method, from candidates drawn ahead along the last axis.

    The shapes are on the device, so the host's generator could not be asked without waiting for it.
    """
    d = shape[..., None] - 1 / 3
    cube = (1 + normals * (9 * d).rsqrt()).pow(3)
    accepted = uniforms.log() < normals.square() / 2 + d * (1 - cube + cube.log())  # false if cube <= 0
    first = accepted.byte().argmax(-1, keepdim=True)
    return (d * torch.where(accepted, cube, 1.0).gather(-1, first)).squeeze(-1)


class UnknownNoiseSampler(Stateful):
    learns = False

    def __init__(self, lanes: Lanes, a0: float | Tensor, b0: float | Tensor) -> None:
        """`a0` and `b0` are each one number, or float64 [lanes, 1]."""
        self.a0, self.b0 = a0, b0
        self._normals = lanes.normal("posterior")
        self._uniforms = lanes.uniform("noise level")

    def sample(self, ridge: Ridge) -> Tensor:
        """Weights, [lanes, groups, features]."""
        _, groups, features = ridge.mean.shape
        return self._weights(
            ridge, self._normals(groups, features + CANDIDATES), self._uniforms(groups, CANDIDATES)
        )

    def _weights(self, ridge: Ridge, normals: Tensor, uniforms: Tensor) -> Tensor:
        normals, features = normals.double(), ridge.mean.shape[2]
        gamma = gamma_variates(self.a0 + ridge.count / 2, normals[..., features:], uniforms)
        variance = (self.b0 + ridge.residual / 2) / gamma
        return ridge.sample(normals[..., :features] * variance.sqrt()[..., None])
