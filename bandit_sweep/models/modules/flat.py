"""A user's `nn.Module` as a function of flat parameters.

Its trainable parameters come first. Its buffers (BatchNorm's statistics) and frozen parameters follow them,
so that each model has its own.
"""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.errors import InputError
from bandit_sweep.models.replacing import Replacing
from bandit_sweep.models.size_limits import WithinLimits, check_parameters


class FlatModule:
    """`factory` gets `options`, and any of `in_features`, `input_shape` and `out_features` that it names."""

    def __init__(
        self, factory: Callable[..., nn.Module], options: Mapping[str, Any], problem: Problem
    ) -> None:
        self.problem, self.outputs = problem, problem.regressions
        known = {"in_features": problem.features, "input_shape": problem.shape, "out_features": self.outputs}
        named = inspect.signature(factory).parameters
        self._factory = factory
        self._arguments = {name: value for name, value in known.items() if name in named} | dict(options)
        self._flat_input = "in_features" in named and "input_shape" not in named
        with WithinLimits():
            self.rebuild()
        # These stay the first build's, or reading their shapes would trip `own_state`'s search for views.
        self._tensors = tensors_of(self.module)
        self._sizes = [tensor.numel() for tensor in self._tensors.values()]
        self.length = sum(self._sizes)
        check_parameters(self.length)
        self.trained = sum(tensor.requires_grad for tensor in self._tensors.values())  # tensors
        self.size = sum(self._sizes[: self.trained])
        if not self.size:
            raise InputError("model: the module should have parameters to train")
        with GlobalStream("trial"):
            self._measure()

    def rebuild(self, seed: int = 0) -> None:
        """Drop whatever the module has noted on itself."""
        self.module = self._build(seed).eval()
        self._originals = list(tensors_of(self.module).values())

    def _build(self, seed: int) -> nn.Module:
        with GlobalStream(seed):
            module = self._factory(**self._arguments)
            if any(map(nn.parameter.is_lazy, tensors_of(module).values())):  # A first call makes them.
                module.eval()(self._shaped(torch.zeros(2, *self.problem.shape)))
            return module

    def _measure(self) -> None:
        """Run the module once, to learn its outputs, its last layer and its cost."""
        calls: list[tuple[str, nn.Module, Tensor]] = []
        with contextlib.ExitStack() as hooks, torch.no_grad():
            for name, layer in self.module.named_modules():
                if isinstance(getattr(layer, "weight", None), Tensor):
                    record = lambda layer, _, result, name=name: calls.append((name, layer, result))  # noqa: E731
                    hooks.enter_context(layer.register_forward_hook(record))
            result = self.module(self._shaped(torch.zeros(2, *self.problem.shape)))
        parts = result if isinstance(result, tuple) else (result,)
        for part in parts:
            if not isinstance(part, Tensor) or part.shape != (2, self.outputs):
                found = tuple(part.shape) if isinstance(part, Tensor) else f"a {type(part).__name__}"
                raise InputError(f"model: for 2 rows the module returns {found}, not {(2, self.outputs)}")
        self.outputs_per_arm = len(parts)
        self.row_floats = self.problem.features + sum(out.numel() for _, _, out in calls)
        self.row_work = sum(out[0].numel() * _weight(layer)[0].numel() for _, layer, out in calls)
        last = [
            (name, layer) for name, layer, out in calls if isinstance(layer, nn.Linear) and out is parts[0]
        ]
        self.head = last[0][0] if last else None  # the name of the nn.Linear that gives f
        self.width = _weight(last[0][1]).shape[1] if last else 1

    def _shaped(self, x: Tensor) -> Tensor:
        return x.flatten(1) if self._flat_input else x

    def built_params(self, seed: int = 0) -> Tensor:
        """Float64 [p]: those of a module that is newly built under `seed`."""
        tensors = tensors_of(self._build(seed))
        return torch.cat([tensor.detach().flatten().double() for tensor in tensors.values()])

    def pieces(self, params: Tensor) -> dict[str, Tensor]:
        """Views [models, *shape] of the tensors that `params` [models, p or size] holds, by name."""
        sizes = self._sizes[: self.trained] if params.shape[1] == self.size else self._sizes
        pieces = zip(self._tensors.items(), params.split(sizes, 1), strict=False)
        return {name: piece.view(len(params), *like.shape) for (name, like), piece in pieces}

    def unpack(self, params: Tensor) -> list[Tensor]:
        """`pieces` to be called with. The module may change any, so each has its own version in autograd."""
        return [
            piece.data
            if like.requires_grad
            else piece.to(params.dtype if like.is_floating_point() else like.dtype, copy=True)
            for piece, like in zip(self.pieces(params).values(), self._tensors.values(), strict=True)
        ]

    def __call__(self, tensors: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """One model's outputs [rows, outputs, outputs an arm], its last hidden layer, and its tensors."""
        named, seen = dict(zip(self._tensors, tensors, strict=True)), [x.flatten(1)[:, :1]]
        with contextlib.ExitStack() as hooks:
            if self.head is not None:
                head = self.module.get_submodule(self.head)
                hooks.enter_context(head.register_forward_pre_hook(lambda _, args: seen.append(args[0])))
            # The module may also reach its tensors through a list or a closure of its own.
            own = dict(zip(map(id, self._originals), tensors, strict=True))
            with Replacing(lambda tensor, _: own.get(id(tensor), tensor)):
                result = functional_call(self.module, named, self._shaped(x))
        outputs = torch.stack(result, 2) if isinstance(result, tuple) else result[..., None]
        return outputs, seen[-1], list(named.values())

    def output_layer(self, params: Tensor) -> Tensor:
        pieces, prefix = self.pieces(params), f"{self.head}." if self.head else ""
        weight = pieces[f"{prefix}weight"]
        return torch.cat([weight, pieces.get(f"{prefix}bias", 0 * weight[:, :, 0])[..., None]], 2)


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters and buffers, the trained ones first."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return dict(sorted(tensors, key=lambda item: not item[1].requires_grad))


def _weight(layer: Any) -> Tensor:
    weight: Tensor = torch.atleast_1d(layer.weight)
    return weight
