"""A network that is fitted by an agent's own loss.

Autograd differentiates only the loss, for all lanes at once, and the network's own backward pass does the
rest. The agent's further parameters lie before the network's in `params`, so that whatever trains, saves or
perturbs the network does so to them too.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Draws, Lanes
from bandit_sweep.models.network import Batch, Network, Pullback
from bandit_sweep.models.own_loss.rows import Extras, Rows

_OUTPUT_WEIGHTS, _OUTPUT_BIASES = "weights of further outputs", "biases of further outputs"


class Slopes(NamedTuple):
    """A loss's derivatives. None is for what it does not use."""

    by_outputs: Tensor | None
    by_hidden: Tensor | None
    by_further: Tensor  # [models, further parameters]


class OwnLossNetwork(Network):
    compiled: Callable[[Tensor, Batch, Tensor, Tensor], Slopes | None] | None = None  # a faster `slopes`

    def __init__(
        self, inner: Network, further: Mapping[str, Tensor], losses: Callable[[Rows], Tensor], extras: Extras
    ) -> None:
        """`further` holds initial values [lanes, ...], and `losses` gives each row's loss."""
        super().__init__(inner.problem)
        self.inner, self.losses, self.extras, self._further = inner, losses, extras, further
        self._sizes = [values[0].numel() for values in further.values()]
        self.further_size = sum(self._sizes)
        self._differentiated: dict[str, Tensor] | None = None
        self._is_checked = False
        self.size, self.width, self.outputs = self.further_size + inner.size, inner.width, inner.outputs
        self.has_features, self.droppable_units = inner.has_features, inner.droppable_units
        self.row_work, self.row_floats, self.backend = inner.row_work, inner.row_floats, inner.backend

    def learnt(self, params: Tensor) -> dict[str, Tensor]:
        """The further parameters by name. Within the loss, they are the ones that autograd follows."""
        if self._differentiated is not None:
            return self._differentiated
        pieces = zip(self._further.items(), params[:, : self.further_size].split(self._sizes, 1), strict=True)
        return {name: piece.view(len(params), *like.shape[1:]) for (name, like), piece in pieces}

    def initial(self, lanes: Lanes, member: int = 0) -> Tensor:
        further = [values.reshape(len(lanes), -1).to(lanes.dtype) for values in self._further.values()]
        return torch.cat([*further, self.inner.initial(lanes, member)], 1).detach()

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        return self.inner.values(params[:, self.further_size :], batch)

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        return self.inner.hidden(params[:, self.further_size :], batch)

    def output_layer(self, params: Tensor) -> Tensor:
        return self.inner.output_layer(params[:, self.further_size :])

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        return self.inner.predict(params[:, self.further_size :], contexts)

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.inner.predict_with_variance(
            params[:, self.further_size :], contexts, variances[:, self.further_size :]
        )

    def pullback(self, params: Tensor, batch: Batch, step: int | None = None) -> Pullback:
        return self.inner.pullback(params[:, self.further_size :], batch, step)

    def rows(self, params: Tensor, batch: Batch) -> Rows:
        outputs, hidden, _ = self.pullback(params, batch)
        return self._rows(params, batch, outputs, hidden)

    def held_out_losses(self, params: Tensor, batch: Batch) -> Tensor:
        with self._following(self.learnt(params)):
            return self.losses(self.rows(params, batch)).double()

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        """Without targets it is f's own gradient, on which the further parameters have no bearing."""
        if batch.targets is None:
            return torch.nn.functional.pad(
                self.inner.gradient(params[:, self.further_size :], batch), (self.further_size, 0)
            )
        outputs, hidden, back = self.pullback(params, batch, step)
        slopes = self.compiled(params, batch, outputs, hidden) if self.compiled and step is not None else None
        by_outputs, by_hidden, by_further = slopes or self.slopes(params, batch, outputs, hidden)[1]
        return torch.cat([by_further, back(by_outputs, by_hidden)], 1)

    def slopes(
        self,
        params: Tensor,
        batch: Batch,
        outputs: Tensor,
        hidden: Tensor,
        objective: Callable[[Rows], Tensor] | None = None,
    ) -> tuple[Tensor, Slopes]:
        """A sum over the models, by default of their mean losses, and its derivatives."""
        with torch.inference_mode(False), torch.enable_grad():
            leaves = [
                one.clone().requires_grad_() for one in (outputs, hidden, *self.learnt(params).values())
            ]
            with self._following(dict(zip(self._further, leaves[2:], strict=True))), _AsOrdinaryTensors():
                rows = self._rows(params, batch, leaves[0], leaves[1])
                total = objective(rows) if objective else self.losses(rows).mean(1).sum()
            if not total.requires_grad:
                raise TypeError(
                    "loss should be computed from rows.f, rows.outputs, rows.hidden or self.learnt"
                )
            if objective is None and not self._is_checked:
                _refuse_untrained_parameters(total)
                self._is_checked = True
            by_outputs, by_hidden, *by_further = torch.autograd.grad(total, leaves, allow_unused=True)
        pieces = [
            params.new_zeros(len(params), size) if slope is None else slope.reshape(len(params), size)
            for slope, size in zip(by_further, self._sizes, strict=True)
        ]
        return total.detach(), Slopes(
            by_outputs, by_hidden, torch.cat(pieces, 1) if pieces else params[:, :0]
        )

    def _rows(self, params: Tensor, batch: Batch, outputs: Tensor, hidden: Tensor) -> Rows:
        if batch.heads is not None:
            outputs = torch.cat([(hidden * batch.heads).sum(2, keepdim=True), outputs[..., 1:]], 2)
        rows = Rows(outputs, hidden if self.has_features else None, batch, partial(self.extras.of, batch))
        if _OUTPUT_WEIGHTS not in self._further:
            return rows
        learnt = self.learnt(params)
        further = rows.by_arm(hidden, learnt[_OUTPUT_WEIGHTS])
        further = further + rows.by_arm(torch.ones_like(outputs[..., :1]), learnt[_OUTPUT_BIASES])
        return replace(rows, outputs=torch.cat([outputs, further], 2))

    @contextlib.contextmanager
    def _following(self, learnt: dict[str, Tensor]) -> Iterator[None]:
        self._differentiated = learnt
        try:
            yield
        finally:
            self._differentiated = None


def _refuse_untrained_parameters(total: Tensor) -> None:
    waiting: list[Any] = [total.grad_fn]
    seen = set()
    while waiting:
        if isinstance(getattr(node := waiting.pop(), "variable", None), torch.nn.Parameter):
            raise TypeError(
                "loss uses an nn.Parameter, or an nn.Module's, which no fit would train. Return its initial "
                "value from further_parameters() and use self.learnt, or call requires_grad_(False) on it"
            )
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions if earlier and earlier not in seen]


def further_outputs(network: Network, count: int, lanes: Lanes) -> dict[str, Tensor]:
    """The initial parameters of so many more outputs an arm, which are linear in the last hidden layer."""
    if count <= 0:
        return {}
    bound, shape = 1 / math.sqrt(network.width), (network.outputs, network.width, count)
    weights = lanes.draw("further outputs", lambda rng: rng.uniform(-bound, bound, shape))
    return {_OUTPUT_WEIGHTS: weights, _OUTPUT_BIASES: lanes.zeros(network.outputs, 1, count)}


def rewinder(agent: object) -> Callable[[], None]:
    """A function that puts the agent's random streams back to where they are now."""
    streams = [(part, part.state_dict()) for part in vars(agent).values() if isinstance(part, Draws)]

    def rewind() -> None:
        for stream, state in streams:
            stream.load_state_dict(state)

    return rewind


class _AsOrdinaryTensors(TorchFunctionMode):
    """Autograd refuses the tensors of inference mode, in which rounds are played. It gets their memory."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ == "__get__":  # It only asks for an attribute, such as the shape.
            return function(*args)
        return function(*_ordinary(args), **{name: _ordinary(one) for name, one in (kwargs or {}).items()})


def _ordinary(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_ordinary, value))
    if type(value) is not Tensor or not value.is_inference():
        return value
    return value.new_empty(0).set_(
        value.untyped_storage(), value.storage_offset(), value.shape, value.stride()
    )
