"""The random numbers that a module draws, as its dropout does, from a stream for each model.

Torch's generator would deal one stream out among a pack's lanes, so that a run would depend on its pack.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from bandit_sweep.models.kernels.instructions import BITS, INCREMENT, MULTIPLIERS, SHIFT
from bandit_sweep.models.programs.recorder import OperatorMode


class Noise(OperatorMode):
    """Stands in for torch's random operators. Under `vmap`, their results have the models first."""

    def __init__(self, source: Callable[[int, int], Tensor], models: int = 1) -> None:
        """`source(first, count)` is that part of each stream of uniform numbers."""
        super().__init__()
        self._source, self._models, self._used = source, models, 0
        self.drew = False

    @classmethod
    def of(cls, keys: Tensor) -> Self:
        return cls(functools.partial(uniforms, keys), len(keys))

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in operator.tags:
            return operator(*args, **kwargs)
        self.drew, name = True, operator.overloadpacket.__name__
        declared = operator._schema.arguments
        given = {one.name: one.default_value for one in declared} | kwargs
        given |= {one.name: value for one, value in zip(declared, args, strict=False)}
        x = args[0]
        match name:
            case "rand" | "randn" | "rand_like" | "randn_like":
                shape, dtype = (x.shape, x.dtype) if isinstance(x, Tensor) else (x, torch.float32)
                return (self._normal if "randn" in name else self._uniform)(shape).to(given["dtype"] or dtype)
            case "bernoulli" | "bernoulli_":
                heads = self._uniform(x.shape) < given.get("p", x)
                return x.copy_(heads) if name == "bernoulli_" else heads.to(x.dtype)
            case "native_dropout" if given["train"] is not False and given["p"] < 1:
                kept = self._uniform(x.shape) < 1 - given["p"]
                return x * kept / (1 - given["p"]), kept
            case "normal_":
                return x.copy_(given["mean"] + given["std"] * self._normal(x.shape))
            case "uniform_":
                return x.copy_(given["from"] + (given["to"] - given["from"]) * self._uniform(x.shape))
        if self._models > 1:
            raise NotImplementedError(f"{name} has no stream for each lane")
        return operator(*args, **kwargs)  # Lane by lane, torch's own generator is seeded.

    def _uniform(self, shape: Any) -> Tensor:
        count = math.prod(shape) // self._models
        self._used += count
        return self._source(self._used - count, count).view(shape)

    def _normal(self, shape: Any) -> Tensor:
        """By Box and Muller's transform."""
        return (-2 * self._uniform(shape).log()).sqrt() * (2 * math.pi * self._uniform(shape)).cos()


def uniforms(keys: Tensor, first: int, count: int) -> Tensor:
    """Float32 [models, count], for int64 `keys` [models, 1]. `Op.UNIFORM` gives the same numbers."""
    places = torch.arange(first, first + count, device=keys.device) * INCREMENT
    top_bits = _mixed(_mixed(keys) + places) >> (64 - BITS)  # from -2^22 to 2^22 - 1
    return top_bits.float().mul_(2.0**-BITS).add_(0.5 + 2.0 ** -(BITS + 1))


def _mixed(numbers: Tensor) -> Tensor:
    for multiplier in MULTIPLIERS:
        numbers = (numbers ^ (numbers >> SHIFT)).mul_(multiplier)
    return numbers
