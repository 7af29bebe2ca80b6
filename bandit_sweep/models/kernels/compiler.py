"""The decorators of kernels, which compile on their first call, and of the helpers that they call."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler, types

from bandit_sweep.models.kernels import loading_times
from bandit_sweep.models.kernels.cache import KernelCache

Array = Any
Pointer = Any

_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz"},  # not "there is no NaN": one must reach its lane's scores
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so their arrays need no reference counts
}


class Kernel:
    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: Callable[..., None] | None = None

    def __call__(self, *arguments: Any) -> None:
        if self._compiled is None:
            started = time.monotonic()
            self._compiled = self._compile(tuple(numba.typeof(argument) for argument in arguments))
            loading_times.append(time.monotonic() - started)
        self._compiled(*arguments)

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
        return compiled


@functools.cache
def _explain_the_wait() -> None:
    print("Compiling the CPU kernels: up to a minute, on first use only.", flush=True)


class _UnfinishedLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(compiler.Compiler):
    """Stops short of machine code. A helper is optimised inside each kernel, and never called on its own."""

    def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
        # Numba files a compiled function under its Python entry point: any distinct built-in will do.
        target = target.subtarget(get_executable=lambda *_: [].clear)
        super().__init__(typing, target, _UnfinishedLibrary(target.codegen(), "helper"), *others)


def _without_constants(kind: Any) -> Any:
    if isinstance(kind, (types.Tuple, types.UniTuple)):
        return types.BaseTuple.from_types([_without_constants(part) for part in kind.types])
    return types.unliteral(kind)


def _helper(function: Callable[..., Any], **options: Any) -> Any:
    options = _OPTIONS | {"no_cpython_wrapper": True} | options
    compiled: Any = numba.njit(**options)(function)
    resolve = compiled.get_call_template  # which would compile it again for each constant that it is given
    compiled.get_call_template = lambda given, named: resolve([*map(_without_constants, given)], named)
    return compiled


# Of a helper's versions in several kernels, a process uses whichever it met first. Were its sums reordered,
# results would depend on that order of events. `part_of_kernel` is always inlined, so it may reorder them.
helper: Any = functools.partial(_helper, fastmath=False, pipeline_class=_HelperCompiler)
inlined: Any = functools.partial(helper, forceinline=True)  # too small to be worth a call
part_of_kernel: Any = functools.partial(_helper, forceinline=True)
