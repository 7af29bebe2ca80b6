"""Compiles a kernel on its first call. Numba's disk cache may speed that up, but can never fail it."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from bandit_sweep.models.kernels import loading_times

Array = Any
Pointer = Any

# Fast arithmetic, short of assuming that there is no NaN: one must reach the scores, to fail its lane.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
_UNWRAPPED: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_STRICT: dict[str, Any] = _UNWRAPPED | {"fastmath": False}

# A helper is a function that only kernels call. It is optimised again inside each of them, and the process
# uses whichever version it met first. Were its sums reordered, results would depend on that order of events.
helper: Any = numba.njit(**_STRICT)
inlined: Any = numba.njit(forceinline=True, **_STRICT)  # a helper too small to be worth a call
part_of_kernel: Any = numba.njit(forceinline=True, **_UNWRAPPED)  # always inlined, so free to reorder sums


class _Notice(event.Listener):
    """Tells the user, once, that the wait is for the compiler. Loading from the cache stays silent."""

    given = False

    def on_start(self, _: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            print("Compiling the CPU kernels: up to a minute, on first use only.", flush=True)

    def on_end(self, _: Any) -> None:
        pass


class Kernel:
    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: Callable[..., None] | None = None

    def __call__(self, *arguments: Any) -> None:
        if self._compiled is None:
            started = time.monotonic()
            with event.install_listener("numba:compile", _Notice()):
                self._compiled = self._compile(tuple(numba.typeof(argument) for argument in arguments))
            loading_times.append(time.monotonic() - started)
        self._compiled(*arguments)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        try:
            compiled = numba.njit(cache=True, **_OPTIONS)(self._function)
            compiled.compile(signature)
        except Exception:  # no folder is writable, the disk is full, or a cache file is cut short
            with contextlib.suppress(Exception):
                numba.njit(cache=True)(self._function).recompile()  # empties a damaged index, for next time
            compiled = numba.njit(**_OPTIONS)(self._function)
            compiled.compile(signature)
        compiled.disable_compile()  # an argument of another type is a bug, not a second kernel
        return compiled
