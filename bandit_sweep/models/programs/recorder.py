"""Runs a function once, and writes an instruction for each of its operators that depends on its arguments."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from bandit_sweep.models.kernels.instructions import NotCompilableError, Op
from bandit_sweep.models.programs.rewrites import REWRITES
from bandit_sweep.models.programs.writer import Writer

_ELEMENTWISE = {op.name.lower(): op for op in Op if op >= Op.ADD} | {
    "clamp_min": Op.MAXIMUM,
    "clamp_max": Op.MINIMUM,
}
_MIRRORED = {"gt": Op.LT, "ge": Op.LE}
_OF_TRUTH_VALUES = {"bitwise_not": "logical_not", "bitwise_and": "logical_and", "bitwise_or": "logical_or"}
# These take no more from a tensor than its shape and its type.
_FACTORIES = {f"{name}_like" for name in ("empty", "zeros", "ones", "full")} | {
    f"new_{name}" for name in ("empty", "empty_strided", "zeros", "ones", "full")
}


class OperatorMode(TorchDispatchMode):
    """Sees each of torch's operators, below `vmap` and autograd."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Guarding against torch.compile would import it, which takes two seconds.


class Recorder(OperatorMode):
    def __init__(self, arguments: list[Tensor]) -> None:
        super().__init__()
        self.writer = Writer(arguments)
        self._open: list[Any] = []  # the operators that are being decomposed

    def uniforms(self, first: int, count: int) -> Tensor:
        """Stands for that part of the model's stream of random numbers."""
        numbers = torch.full((1, count), 0.5)
        self.writer.uniforms(numbers, first)
        return numbers

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        given = [item for value in (*args, *kwargs.values()) for item in _listed(value)]
        if torch.Tag.nondeterministic_seeded in operator.tags:
            raise NotCompilableError(f"{operator} draws random numbers")
        if name in _FACTORIES or not any(map(self.writer.varies, given)):
            return operator(*args, **kwargs)
        if operator.namespace == "prims":  # Decompositions end in these, which are aten's by other names.
            return self._decomposed(operator, operator.impl_aten, args, kwargs)
        with self:
            if (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
                return result  # It is one that torch itself defines by others, as `reshape` is.
        if operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags:
            if operator is torch.ops.aten.view.dtype:
                raise NotCompilableError("it reads a number's bits")
            return operator(*args, **kwargs)
        if operator._schema.is_mutable and name.endswith("_"):
            return self._in_place(name, args, kwargs)
        if args and getattr(args[0], "dtype", None) is torch.bool:
            name = _OF_TRUTH_VALUES.get(name, name)
        if name in REWRITES and "out" not in kwargs:
            with self:
                result = REWRITES[name](*args, **kwargs)
            if result is not NotImplemented:
                return result
        if (result := self._instruction(operator, name, args, kwargs)) is not None:
            return result
        from torch._decomp import decomposition_table  # slow to import

        return self._decomposed(operator, decomposition_table.get(operator), args, kwargs)

    def _instruction(self, operator: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
        """The operator's result, if it has an instruction."""
        writer, direct = (
            self.writer,
            ("clone", "_to_copy", "mm", "addmm", "bmm", "sum", "amax", "gather", "scatter_add"),
        )
        if name not in (*_ELEMENTWISE, *_MIRRORED, *direct) or kwargs.get("rounding_mode") or "out" in kwargs:
            return None
        result: Tensor = operator(*args, **kwargs)
        if not result.numel():
            return result
        if name in _ELEMENTWISE:
            is_union = name == "add" and result.dtype is torch.bool
            writer.elementwise(
                Op.MAXIMUM if is_union else _ELEMENTWISE[name], result, *args[: 3 if name == "where" else 2]
            )
        elif name in _MIRRORED:
            writer.elementwise(_MIRRORED[name], result, args[1], args[0])
        elif name in ("sum", "amax"):
            writer.reduce(name, result, *args[:2])
        elif name in ("gather", "scatter_add"):
            writer.pick(result, *args)
        elif name == "addmm":
            writer.product(result, args[1], args[2], args[0])
        elif name == "mm":
            writer.product(result, *args)
        elif name == "bmm":
            for matrices in zip(result, *args, strict=True):
                writer.product(*matrices)
        else:
            writer.copy(result, self._converted(args[0], result.dtype))
        return result

    def _converted(self, source: Tensor, dtype: torch.dtype) -> Tensor:
        """The numbers that `source` would have in another type."""
        with self:
            if dtype is torch.bool:
                return source if source.dtype is torch.bool else source != 0
            return source.trunc() if source.is_floating_point() and not dtype.is_floating_point else source

    def _in_place(self, name: str, args: Any, kwargs: dict[str, Any]) -> Tensor:
        target: Tensor = args[0]
        with self:
            if name in ("copy_", "fill_", "zero_"):
                values = torch.as_tensor(args[1] if args[1:] else 0)
            elif hasattr(torch.ops.aten, name[:-1]):
                values = getattr(torch.ops.aten, name[:-1])(*args, **kwargs)
            else:
                raise NotCompilableError(name)
        if target.numel():
            self.writer.before_writing_into(target)
            self.writer.copy(target, self._converted(values, target.dtype))
        return target.copy_(values)

    def _decomposed(self, operator: Any, rule: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if rule is None or operator in self._open:
            raise NotCompilableError(str(operator))
        self._open.append(operator)
        with self:
            result = rule(*args, **kwargs)
        self._open.pop()
        return result


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]
