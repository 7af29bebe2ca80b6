"""Operators in terms of simpler ones. For those that are not here, torch's own decompositions serve."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _scaled(term: Any, factor: Any) -> Any:
    return term if factor == 1 else term * factor


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x.clone() if min is None else x.clamp_min(min)
    return x if max is None else x.clamp_max(max)


def _power(x: Any, exponent: Any) -> Any:
    if isinstance(exponent, Tensor) or exponent not in (0.5, 1, 2, 3, -0.5, -1, -2):
        return NotImplemented
    if exponent < 0:
        return x.pow(-exponent).reciprocal()
    return x.sqrt() if exponent == 0.5 else math.prod([x] * int(exponent - 1), start=x.clone())


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total * (total.numel() / x.numel())


def _var_mean(
    x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = _mean(x, dim, True)
    squares = (x - mean).square().sum(dim, keepdim)
    count = x.numel() // mean.numel() - (1 if correction is None else correction)
    return squares / count, mean.view_as(squares)


def _cat(parts: list[Tensor], dim: int = 0) -> Tensor:
    parts = [part for part in parts if part.numel()]
    sizes, shape = [part.shape[dim] for part in parts], list(parts[0].shape)
    shape[dim] = sum(sizes)
    whole = parts[0].new_empty(
        shape, dtype=max((part.dtype for part in parts), key=lambda d: d.is_floating_point)
    )
    for place, part in zip(whole.split(sizes, dim), parts, strict=True):
        place.copy_(part)
    return whole


def _within_zeros(view: Any) -> Callable[..., Tensor]:
    """The backward pass of a view."""

    def backward(slope: Tensor, shape: list[int], *where: Any) -> Tensor:
        whole = slope.new_zeros(shape)
        view(whole, *where).copy_(slope)
        return whole

    return backward


# By the operator's name. A rule that returns NotImplemented leaves the operator to its instruction.
REWRITES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a + b * alpha,
    "sub": lambda a, b, alpha=1: NotImplemented if alpha == 1 else a - b * alpha,
    "rsub": lambda a, b, alpha=1: a * -alpha + b,
    "neg": lambda x: x * -1,
    "reciprocal": lambda x: torch.ones(()) / x,
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "expm1": lambda x: x.exp() - 1,
    "pow": _power,
    "ne": lambda a, b: ~(a == b),
    "isnan": lambda x: ~(x == x),
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "sgn": lambda x: x.sign(),
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: a.bool().minimum(b.bool()),
    "logical_or": lambda a, b: a.bool().maximum(b.bool()),
    "relu": lambda x: x.clamp_min(0),
    "clamp": _clamp,
    "threshold_backward": lambda slope, x, threshold: torch.where(x <= threshold, 0, slope),
    "mean": _mean,
    "var_mean": _var_mean,
    "var": lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    "amin": lambda x, dim=(), keepdim=False: -(-x).amax(dim, keepdim),
    "addmm": lambda c, a, b, beta=1, alpha=1: (
        NotImplemented if beta == alpha == 1 else _scaled(c, beta) + _scaled(a @ b, alpha)
    ),
    "baddbmm": lambda c, a, b, beta=1, alpha=1: _scaled(c, beta) + _scaled(a @ b, alpha),
    "cat": _cat,
    "slice_backward": _within_zeros(torch.ops.aten.slice),
    "select_backward": _within_zeros(torch.ops.aten.select),
}
