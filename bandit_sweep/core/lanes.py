"""Runs that differ only in seed and scalar settings are lanes of one computation.

A lane's random streams follow from its seed alone, so lanes that share a seed share their draws.
"""

import json
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.host import on_host
from bandit_sweep.core.per_lane import PerLane
from bandit_sweep.core.state import Stateful

_BLOCK = 8192  # numbers drawn for a lane at a time
_MOST_CUT, _MOST_CUT_NUMBERS = 64, 2**14  # draws that are cut from a block at a time, and their numbers

Sampler = Callable[[np.random.Generator, int], NDArray[Any]]


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """A stream that depends on nothing but its arguments. Environments' purposes begin with "env"."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    )


@dataclass(frozen=True)
class Lanes:
    seeds: tuple[int, ...]
    device: torch.device
    dtype: torch.dtype = torch.float32  # of networks; ridge posteriors are always float64
    kernels: bool = True  # False takes the torch path on the CPU too

    @property
    def use_kernels(self) -> bool:
        return self.kernels and self.device.type == "cpu"

    @property
    def use_float32_kernels(self) -> bool:
        """Those of networks and histories have no other type."""
        return self.use_kernels and self.dtype == torch.float32

    def __len__(self) -> int:
        return len(self.seeds)

    def put(self, array: NDArray[Any]) -> Tensor:
        """Send an array to the device without waiting for it. On the CPU, memory is shared."""
        tensor = torch.from_numpy(array)
        return tensor if self.device.type == "cpu" else tensor.to(self.device, non_blocking=True)

    def zeros(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.zeros(len(self), *shape, device=self.device, dtype=dtype or self.dtype)

    def draw(self, purpose: str, sample: Callable[[np.random.Generator], Any], index: int = 0) -> Tensor:
        """`sample` once from each lane's `generator(seed, purpose, index)`, stacked along the lane axis."""
        return self.spread([sample(generator(seed, purpose, index)) for seed in self.distinct_seeds])

    @cached_property
    def distinct_seeds(self) -> list[int]:
        return list(dict.fromkeys(self.seeds))

    def spread(self, arrays: list[NDArray[Any]]) -> Tensor:
        """An array for each of `distinct_seeds`, as one tensor [lanes, ...]."""
        of_seed = dict(zip(self.distinct_seeds, arrays, strict=True))
        return self.put(np.stack([of_seed[seed] for seed in self.seeds]))

    def uniform(self, purpose: str) -> "Draws":
        return Draws(self, purpose, lambda rng, n: rng.random(n))

    def coins(self, purpose: str, probability: PerLane) -> "Draws":
        if isinstance(probability, Tensor):
            return Draws(
                self, purpose, lambda rng, n: rng.random(n, dtype=np.float32), below=probability.float()
            )
        return Draws(self, purpose, lambda rng, n: rng.random(n, dtype=np.float32) < probability)

    def normal(self, purpose: str) -> "Draws":
        return Draws(self, purpose, lambda rng, n: rng.standard_normal(n, dtype=np.float32))


class Draws(Stateful):
    """A stream of random numbers for each lane, drawn on the host in blocks.

    A lane's numbers are the same in any pack, as long as the sizes asked for do not depend on the pack.
    """

    learns = False

    def __init__(self, lanes: Lanes, purpose: str, sample: Sampler, below: Tensor | None = None) -> None:
        """With `below` [lanes, 1], it gives whether each number is below that."""
        self._lanes, self._sample, self._below = lanes, sample, below
        self._generators = [generator(seed, purpose) for seed in lanes.distinct_seeds]
        self._shape: tuple[int, ...] = ()  # of the last draws
        self._repeats = 0  # how many in a row had it
        self._cut: Iterator[Tensor]  # the next draws of that shape
        self._keep(lanes.zeros(0), 0)

    def __call__(self, *shape: int) -> Tensor:
        """The next numbers, as [lanes, *shape]. They may be a view of the block: do not write to them."""
        return on_host(lambda: self._next(shape))

    def _next(self, shape: tuple[int, ...]) -> Tensor:
        count = math.prod(shape)
        if shape != self._shape:
            self._shape, self._repeats, self._cut = shape, 0, iter(())
        numbers = next(self._cut, None)
        if numbers is None:
            if self._used + count > self._block.shape[1]:
                size = max(_BLOCK // count, 1) * count
                block = self._lanes.spread([self._sample(rng, size) for rng in self._generators])
                self._keep(block if self._below is None else block < self._below, 0)
            numbers = self._cut_some(shape, count)
        self._used += count
        self._repeats += 1
        return numbers

    def _cut_some(self, shape: tuple[int, ...], count: int) -> Tensor:
        """The next draw. On the CPU, later ones of its shape are made too, as each then costs less."""
        lanes, size = self._block.shape
        if not self._block.is_cpu:
            return self._block[:, self._used : self._used + count].reshape(lanes, *shape)
        count_or_1 = max(count, 1)
        most = min((size - self._used) // count_or_1, _MOST_CUT_NUMBERS // (lanes * count_or_1), _MOST_CUT)
        draws = max(min(self._repeats, most), 1)
        numbers = self._block.numpy()[:, self._used : self._used + draws * count].reshape(
            lanes, draws, *shape
        )
        self._cut = iter(torch.from_numpy(np.ascontiguousarray(numbers.swapaxes(0, 1))).unbind(0))
        return next(self._cut)

    def _keep(self, block: Tensor, used: int) -> None:
        self._block, self._used = block, used
        self._cut = iter(())

    def state_dict(self) -> dict[str, Any]:
        generators = json.dumps([rng.bit_generator.state for rng in self._generators])
        return {"generators": generators, "block": self._block, "used": self._used}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for rng, saved in zip(self._generators, json.loads(state["generators"]), strict=True):
            rng.bit_generator.state = saved
        self._keep(state["block"], state["used"])

    def reseed(self, rng: np.random.Generator) -> None:
        self._generators = [np.random.default_rng(rng.integers(2**63))]
        self._keep(self._lanes.zeros(0), 0)
