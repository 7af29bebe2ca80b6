"""The decorators of kernels, which compile on their first call, and of the helpers that they call."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.models.kernels import loading_times
from bandit_sweep.models.kernels.cache import KernelCache

Array = Any
Pointer = Any
_NO_MASK = np.empty((0, 0, 0), bool)

_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz"},  # not "there is no NaN": one must reach its lane's scores
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so their arrays need no reference counts
}


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            started = time.monotonic()
            self._compiled = self._compile(tuple(numba.typeof(argument) for argument in arguments))
            loading_times.append(time.monotonic() - started)
        return self._compiled(*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        compiled: Any = numba.njit(**_OPTIONS)(self._function)
        cache = KernelCache(self._function, signature, compiled.targetctx)
        stored = cache.load()
        if stored is None:
            _explain_the_wait()
            with cache.turn_to_compile():
                stored = cache.load()  # by the process that had the turn before
                if stored is None:
                    compiled.compile(signature)
                    cache.save(compiled.overloads[signature])
        if stored is not None:
            compiled.add_overload(stored)
        compiled.disable_compile()  # an argument of another type is a bug, not a second kernel
        # Only an array can be misread. Without one, checking the types would take longer than a small kernel.
        return compiled if any(map(_has_array, signature)) else compiled.overloads[signature].entry_point


def _has_array(kind: Any) -> bool:
    parts = getattr(kind, "types", ())  # of a tuple
    return isinstance(kind, numba.types.Array) or any(map(_has_array, parts))


@functools.cache
def _explain_the_wait() -> None:
    print("Compiling the CPU kernels: up to a minute, on first use only.", flush=True)


# Of a helper's versions in several kernels, a process uses whichever it met first. Were its sums reordered,
# results would depend on that order of events. `part_of_kernel` is always inlined, so it may reorder them.
helper: Any = functools.partial(numba.njit, **_OPTIONS | {"fastmath": False}, no_cpython_wrapper=True)
inlined: Any = functools.partial(helper, forceinline=True)  # too small to be worth a call
part_of_kernel: Any = functools.partial(inlined, fastmath=_OPTIONS["fastmath"])


def as_array(tensor: Tensor, dtype: type = np.float64) -> NDArray[Any]:
    """A kernel is compiled for contiguous arrays of one type."""
    return np.ascontiguousarray(tensor.numpy(), dtype)


def as_mask(mask: Tensor | None) -> NDArray[np.bool_]:
    """An empty mask offers every arm."""
    return _NO_MASK if mask is None else as_array(mask, bool)
