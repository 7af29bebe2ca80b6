"""A module's forward pass for some models, and the backward pass that may follow it."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from bandit_sweep.models.modules.flat import FlatModule
from bandit_sweep.models.modules.noise import Noise
from bandit_sweep.models.network import Batch


@dataclass(frozen=True)
class Pass:
    flat: FlatModule
    trained: list[Tensor]
    outputs: Tensor  # [models, rows, outputs, outputs an arm], or without `outputs` if it was given `arms`
    hidden: Tensor  # [models, rows, width]
    tensors: list[Tensor]  # as the module left them: it may move its buffers, and clip its weights

    def slopes(self, by_outputs: Tensor | None, by_hidden: Tensor | None) -> list[Tensor]:
        """A loss's gradient, tensor by tensor, from its derivatives by the outputs and the hidden layer."""
        pairs = (self.outputs, by_outputs), (self.hidden, by_hidden)
        ends = [(end, slope) for end, slope in pairs if slope is not None and end.requires_grad]
        if not ends:
            return [torch.zeros_like(tensor) for tensor in self.trained]
        with torch.inference_mode(False), _repeatable_kernels():
            # To be given the slopes themselves, autograd would import SymPy, which takes most of a second.
            totals = [(end * (slope.clone() if slope.is_inference() else slope)).sum() for end, slope in ends]
            return list(torch.autograd.grad(totals, self.trained, materialize_grads=True))

    def back(self, by_outputs: Tensor | None, by_hidden: Tensor | None) -> Tensor:
        return _end_to_end(self.slopes(by_outputs, by_hidden))

    def derivatives(
        self, batch: Batch, models: slice, rows: int | Tensor
    ) -> tuple[Tensor | None, Tensor | None]:
        """Those of the batch's loss, summed and divided by `rows`. This pass is of its `models`."""
        if batch.heads is not None:
            heads = batch.heads[models]
            return None, batch.errors((self.hidden.detach() * heads).sum(2), models)[..., None] / rows * heads
        errors, further = (
            batch.errors(self.outputs.detach()[..., 0], models) / rows,
            self.flat.outputs_per_arm - 1,
        )
        return torch.cat([errors[..., None], errors.new_zeros(*errors.shape, further)], 2), None

    def store(self, into: Tensor) -> None:
        """`into` is [models, p], or only the buffers' part of that."""
        tensors = self.tensors if into.shape[1] == self.flat.length else self.tensors[self.flat.trained :]
        into.copy_(_end_to_end([tensor.detach().to(into.dtype) for tensor in tensors]))


@torch.inference_mode(False)
def forward(
    flat: FlatModule, params: Tensor, x: Tensor, arms: Tensor | None, training: bool, noise: Noise | None
) -> Pass:
    """Only a pass that is given `arms` can go back. Several models are batched by `vmap`.

    The module may change `params` and `x`. No argument was made in inference mode.
    """
    tensors = flat.unpack(params)
    trained = [tensor.requires_grad_(arms is not None) for tensor in tensors[: flat.trained]]
    with torch.set_grad_enabled(arms is not None):
        with _mode(flat, training), _repeatable_kernels(), noise or contextlib.nullcontext():
            outputs, hidden, tensors = _each_model(flat.__call__, tensors, x)
        if arms is not None and flat.outputs > 1:
            outputs = outputs.gather(2, arms[:, :, None, None].expand(-1, -1, 1, flat.outputs_per_arm))
        return Pass(flat, trained, outputs if arms is None else outputs.squeeze(2), hidden, tensors)


Results = tuple[Tensor, Tensor, list[Tensor]]


def _each_model(
    module: Callable[[list[Tensor], Tensor], Results], tensors: list[Tensor], x: Tensor
) -> Results:
    if len(x) == 1:
        outputs, hidden, tensors = module([tensor.squeeze(0) for tensor in tensors], x.squeeze(0))
        return outputs[None], hidden[None], [tensor[None] for tensor in tensors]
    with warnings.catch_warnings(), _FixedPadding():
        warnings.filterwarnings("ignore", "There is a performance drop")  # It loops over such an operator.
        results: Results = torch.func.vmap(module, randomness="different")(tensors, x)
    return results


class _FixedPadding(TorchFunctionMode):
    """Under `vmap`, torch gives an embedding's `padding_idx` a gradient in every model but the first."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if function is not functional.embedding or kwargs["padding_idx"] is None:
            return result
        is_padding = args[0] == kwargs["padding_idx"] % len(args[1])
        return torch.where(is_padding[..., None], result.detach(), result)


def _end_to_end(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(len(tensor), -1) for tensor in tensors], 1)


@contextlib.contextmanager
def _mode(flat: FlatModule, training: bool) -> Iterator[None]:
    if not training:
        yield
        return
    flat.module.train()
    try:
        yield
    finally:
        flat.module.eval()


@contextlib.contextmanager
def _repeatable_kernels() -> Iterator[None]:
    """Convolutions on a GPU give the same bits every time, and attention is made of what can be batched."""
    cudnn, attention = torch.backends.cudnn, torch.backends.mha
    before = cudnn.deterministic, attention.get_fastpath_enabled()
    cudnn.deterministic = True
    attention.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        cudnn.deterministic = before[0]
        attention.set_fastpath_enabled(before[1])
