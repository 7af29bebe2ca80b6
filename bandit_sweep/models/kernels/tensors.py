"""Tensors on their way to and from the kernels that run every round.

Between two kernels, torch's own code leaves the CPU's cache, so even a NumPy view of a tensor costs more than
a small kernel's work. These kernels take addresses, and their results' tensors are made many at a time.
"""

import functools
import math

import torch
from torch import Tensor

_MOST_TENSORS, _MOST_VALUES = 64, 2**14  # that are made at a time


def ready(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor, or a copy that a kernel can read. Keep it in a variable while its address is in use."""
    if tensor.dtype is dtype and tensor.is_contiguous() and tensor.is_cpu:
        return tensor
    return tensor.to("cpu", dtype).contiguous()


def address_to_change(tensor: Tensor, dtype: torch.dtype = torch.float64) -> int:
    if tensor.dtype is not dtype or not tensor.is_contiguous() or not tensor.is_cpu:
        raise TypeError(f"a kernel can change only a contiguous tensor of {dtype} on the CPU")
    return tensor.data_ptr()


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A new tensor, whose values nothing else shares."""
    if not torch.is_inference_mode_enabled():  # What is made in that mode cannot be changed outside it.
        return torch.empty(shape, dtype=dtype)
    stock = _stock(shape, dtype)
    try:
        return stock.unused.pop()
    except IndexError:
        return stock.refill()


def scratch_for(size: int) -> Tensor:
    """Room for at least so many bytes, in which a kernel keeps nothing from one call to the next."""
    return _scratch(size.bit_length())


@functools.lru_cache(maxsize=8)
def _scratch(bits: int) -> Tensor:
    return torch.empty(2**bits, dtype=torch.uint8)


class _Stock:
    """Tensors that are cut from one block, which is much quicker than making and freeing each alone."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        self._shape, self._dtype, self._count = shape, dtype, 0
        self.unused: list[Tensor] = []

    def refill(self) -> Tensor:
        """It makes more each time, so a shape that is needed once costs one tensor."""
        self._count = min(2 * self._count + 1, _MOST_TENSORS, _MOST_VALUES // max(math.prod(self._shape), 1))
        first, *self.unused = torch.empty(self._count or 1, *self._shape, dtype=self._dtype).unbind(0)
        return first


_stock = functools.lru_cache(maxsize=64)(_Stock)
