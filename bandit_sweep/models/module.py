"""Any `nn.Module` behind the network interface.

Its trainable parameters are flattened, and its buffers (BatchNorm's statistics) and frozen parameters
follow them, so each model has its own. Models are evaluated one after another: that asks nothing of the
module, and `vmap` gains little on a CPU. Only a training step uses training mode.
"""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.errors import InputError
from bandit_sweep.models.network import Batch, Model, Network
from bandit_sweep.models.size_limits import WithinLimits, check_parameters

CHUNK = 256  # rows evaluated at a time


class ModuleModel(Model):
    """`factory` gets `options`, and any of `in_features`, `input_shape` and `out_features` that it names."""

    def __init__(self, factory: Callable[..., nn.Module], options: Mapping[str, Any]) -> None:
        self.factory, self.options = factory, options
        self._networks: dict[Problem, Network] = {}

    def network(self, problem: Problem) -> Network:
        if problem not in self._networks:
            try:
                self._networks[problem] = ModuleNetwork(self, problem)
            except InputError:
                raise
            except Exception as error:  # a user's module can raise anything
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                raise InputError(
                    f"model: it fails on contexts of shape {problem.shape}, with {cause}"
                ) from error
        return self._networks[problem]


@contextlib.contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Modules draw from torch's global generator, which is put back as it was."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextlib.contextmanager
def _deterministic() -> Iterator[None]:
    """Makes convolutions on a GPU give the same bits every time."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = before


class ModuleNetwork(Network):
    _seeds: tuple[int, ...]

    def __init__(self, model: ModuleModel, problem: Problem) -> None:
        super().__init__(problem)
        self.outputs = 1 if problem.per_arm else problem.arms
        known = {"in_features": problem.features, "input_shape": problem.shape, "out_features": self.outputs}
        named = inspect.signature(model.factory).parameters
        self._model = model
        self._shapes = {name: value for name, value in known.items() if name in named}
        self._flat_input = "in_features" in named and "input_shape" not in named
        with WithinLimits():
            self._module = self._build(0).eval()
        self._tensors = self._in_order(self._module)
        check_parameters(sum(tensor.numel() for tensor in self._tensors.values()))
        self.size = sum(tensor.numel() for tensor in self._tensors.values() if tensor.requires_grad)
        if not self.size:
            raise InputError("model: the module should have parameters to train")
        self._probe()

    def _build(self, seed: int) -> nn.Module:
        with _seeded(seed, torch.device("cpu")):
            return self._model.factory(**self._shapes | dict(self._model.options))

    @staticmethod
    def _in_order(module: nn.Module) -> dict[str, Tensor]:
        tensors = [*module.named_parameters(), *module.named_buffers()]
        return dict(sorted(tensors, key=lambda item: not item[1].requires_grad))

    def _probe(self) -> None:
        """Run the module once, to learn its last layer and its cost."""
        calls: list[tuple[str, nn.Module, Tensor]] = []
        with contextlib.ExitStack() as hooks, torch.no_grad():
            for name, layer in self._module.named_modules():
                if isinstance(getattr(layer, "weight", None), Tensor):
                    record = lambda layer, _, result, name=name: calls.append((name, layer, result))  # noqa: E731
                    hooks.enter_context(layer.register_forward_hook(record))
            result = self._module(self._shaped(torch.zeros(2, *self.problem.shape)))
        if result.shape != (2, self.outputs):
            raise InputError(
                f"model: for 2 rows the module returns {tuple(result.shape)}, not {(2, self.outputs)}"
            )
        self.row_floats = self.problem.features + sum(out.numel() for _, _, out in calls)
        self.row_work = sum(
            out[0].numel() * layer.get_parameter("weight")[0].numel() for _, layer, out in calls
        )
        self.has_features = bool(calls) and isinstance(calls[-1][1], nn.Linear) and calls[-1][2] is result
        self._head = calls[-1][0] if self.has_features else ""
        self.width = calls[-1][1].get_parameter("weight").shape[1] if self.has_features else 1

    def on(self, lanes: Lanes) -> Network:
        network = copy.copy(self)  # the model keeps this one, and may lend it to other lanes
        network._seeds = lanes.seeds
        return network

    def initial(self, lanes: Lanes, member: int = 0) -> Tensor:
        def draw(rng: np.random.Generator) -> Any:
            tensors = self._in_order(self._build(int(rng.integers(2**63)))).values()
            return torch.cat([tensor.detach().flatten().double() for tensor in tensors]).numpy()

        return lanes.draw("network", draw, member).to(lanes.dtype)

    def _shaped(self, x: Tensor) -> Tensor:
        return x.flatten(1) if self._flat_input else x

    def _unpack(self, row: Tensor) -> dict[str, Tensor]:
        """One model's parameters by name, as copies."""
        pieces = row.split([tensor.numel() for tensor in self._tensors.values()])
        return {
            name: piece.view_as(like).to(row.dtype if like.is_floating_point() else like.dtype, copy=True)
            for (name, like), piece in zip(self._tensors.items(), pieces, strict=True)
        }

    def _forward(self, tensors: dict[str, Tensor], x: Tensor, hidden: bool) -> Tensor:
        """Every output, [rows, outputs], or the last hidden layer."""
        if not hidden:
            result: Tensor = functional_call(self._module, tensors, self._shaped(x))
            return result
        seen: list[Tensor] = []
        head = self._module.get_submodule(self._head)
        with head.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            functional_call(self._module, tensors, self._shaped(x))
        return seen[-1]

    @_deterministic()
    def _evaluate(self, params: Tensor, inputs: Tensor, hidden: bool) -> Tensor:
        results = []
        for row, x in zip(params, inputs.to(params.dtype), strict=True):
            tensors = self._unpack(row)
            results.append(torch.cat([self._forward(tensors, part, hidden) for part in x.split(CHUNK)]))
        return torch.stack(results)

    def _played(self, results: Tensor, arms: Tensor) -> Tensor:
        return results.gather(-1, arms[..., None] % self.outputs).squeeze(-1)

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        return self._played(self._evaluate(params, batch.inputs(), False), batch.arms)

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        if contexts.per_arm:
            return super().predict(params, contexts)
        return self._evaluate(params, contexts.x, False)  # one pass gives every arm

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        return self._evaluate(params, batch.inputs(), True)

    def output_layer(self, params: Tensor) -> Tensor:
        prefix = f"{self._head}." if self._head else ""
        layers = []
        for tensors in map(self._unpack, params):
            weight = tensors[f"{prefix}weight"]
            layers.append(torch.column_stack([weight, tensors.get(f"{prefix}bias", 0 * weight[:, 0])]))
        return torch.stack(layers)

    @_deterministic()
    @torch.inference_mode(False)
    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        gradients = []
        for model, x in enumerate(batch.inputs().to(params.dtype)):
            tensors = self._unpack(params[model])
            trained = [
                tensors[name].requires_grad_() for name, like in self._tensors.items() if like.requires_grad
            ]
            with torch.enable_grad(), self._mode(model, len(params), step, params.device):
                results = self._forward(tensors, x, batch.heads is not None)
                if batch.heads is None:
                    values = self._played(results, batch.arms[model])
                else:
                    values = (results * batch.heads[model].clone()).sum(1)
                errors = batch.errors(values.detach(), model)
                pieces = torch.autograd.grad(values, trained, errors / len(x), materialize_grads=True)
            gradients.append(torch.cat([piece.flatten() for piece in pieces]))
            if step is not None and (statistics := list(tensors.values())[len(trained) :]):
                with torch.inference_mode():
                    params[model, self.size :] = torch.cat([tensor.flatten() for tensor in statistics])
        return torch.stack(gradients)

    @contextlib.contextmanager
    def _mode(self, model: int, models: int, step: int | None, device: torch.device) -> Iterator[None]:
        """Training mode for a training step, with the module's own dropout seeded by lane and step."""
        if step is None:
            yield
            return
        lane, member = divmod(model, models // len(self._seeds))
        self._module.train()
        try:
            with _seeded(int(generator(self._seeds[lane], f"module {member}", step).integers(2**63)), device):
                yield
        finally:
            self._module.eval()
