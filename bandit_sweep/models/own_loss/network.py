"""A network that is fitted by an agent's own loss.

Autograd differentiates only the loss, for all lanes at once, and the network's own backward pass does the
rest. The agent's further parameters lie before the network's in `params`, so that whatever trains, saves or
perturbs the network does so to them too.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Draws, Lanes
from bandit_sweep.models.network import Batch, Network, Pullback
from bandit_sweep.models.own_loss.following import (
    FollowedPass,
    for_autograd,
    is_followed,
    refuse_untrained_parameters,
)
from bandit_sweep.models.own_loss.rows import Extras, Rows

_OUTPUT_WEIGHTS, _OUTPUT_BIASES = "weights of further outputs", "biases of further outputs"


class Slopes(NamedTuple):
    """A loss's derivatives. None is for what it does not use."""

    by_outputs: Tensor | None
    by_hidden: Tensor | None
    by_params: Tensor | None  # of all the parameters, or only of the further ones; not through the other two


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
        self._is_checked = False
        self.size, self.width, self.outputs = self.further_size + inner.size, inner.width, inner.outputs
        self.has_features, self.droppable_units = inner.has_features, inner.droppable_units
        self.row_work, self.row_floats, self.backend = inner.row_work, inner.row_floats, inner.backend

    def learnt(self, params: Tensor) -> dict[str, Tensor]:
        """The further parameters by name."""
        pieces = zip(self._further.items(), params[:, : self.further_size].split(self._sizes, 1), strict=True)
        return {name: piece.view(len(params), *like.shape[1:]) for (name, like), piece in pieces}

    def initial(self, lanes: Lanes, member: int = 0) -> Tensor:
        further = [values.reshape(len(lanes), -1).to(lanes.dtype) for values in self._further.values()]
        return torch.cat([*further, self.inner.initial(lanes, member)], 1).detach()

    def values(self, params: Tensor, batch: Batch) -> Tensor:
        if is_followed(params):
            return self.rows(params, batch).f
        return self.inner.values(self._of_inner(params), batch)

    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        if is_followed(params):
            return self.rows(params, batch).hidden
        return self.inner.hidden(self._of_inner(params), batch)

    def output_layer(self, params: Tensor) -> Tensor:
        return self.inner.output_layer(params[:, self.further_size :])

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        if is_followed(params):
            return super().predict(params, contexts)
        return self.inner.predict(self._of_inner(params), contexts)

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        inner = self._of_inner(params), contexts, variances[:, self.further_size :]
        return self.inner.predict_with_variance(*inner)

    def pullback(self, params: Tensor, batch: Batch, step: int | None = None) -> Pullback:
        return self.inner.pullback(self._of_inner(params), batch, step)

    def rows(self, params: Tensor, batch: Batch) -> Rows:
        if is_followed(params):
            outputs, hidden = FollowedPass.apply(params[:, self.further_size :], self.inner, batch)
        else:
            outputs, hidden, _ = self.pullback(params, batch)
        return self._rows(params, batch, outputs, hidden)

    def held_out_losses(self, params: Tensor, batch: Batch) -> Tensor:
        return self.losses(self.rows(params, batch)).double()

    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        """Without targets it is f's own gradient, on which the further parameters have no bearing."""
        if batch.targets is None:
            return pad(self.inner.gradient(self._of_inner(params), batch), (self.further_size, 0))
        outputs, hidden, _ = pullback = self.pullback(params, batch, step)
        slopes = self.compiled(params, batch, outputs, hidden) if self.compiled and step is not None else None
        return self.whole_gradient(pullback, slopes or self.slopes(params, batch, outputs, hidden)[1])

    def whole_gradient(self, pullback: Pullback, slopes: Slopes) -> Tensor:
        by_inner, direct = pullback.back(slopes.by_outputs, slopes.by_hidden), slopes.by_params
        if direct is not None and direct.shape[1] == self.further_size:
            return torch.cat([direct, by_inner], 1)
        gradient = pad(by_inner, (self.further_size, 0))
        return gradient if direct is None else gradient + direct[:, : self.size]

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
            leaves = [one.clone().requires_grad_() for one in (outputs, hidden, params)]
            with for_autograd(params):
                rows = self._rows(leaves[2], batch, leaves[0], leaves[1])
                total = objective(rows) if objective else self.losses(rows).mean(1).sum()
            if not total.requires_grad:
                raise TypeError(
                    "loss should be computed from rows.f, outputs or hidden, or self.learnt or params"
                )
            if objective is None and not self._is_checked:
                refuse_untrained_parameters(total)
                self._is_checked = True
            return total.detach(), Slopes(*torch.autograd.grad(total, leaves, allow_unused=True))

    def _of_inner(self, params: Tensor) -> Tensor:
        if is_followed(params):
            raise TypeError(
                "loss asks for the network's gradients, which have no derivatives of their own. To take them "
                "as constants, ask within torch.no_grad()"
            )
        return params.detach()[:, self.further_size :]

    def _rows(self, params: Tensor, batch: Batch, outputs: Tensor, hidden: Tensor) -> Rows:
        if batch.heads is not None:
            outputs = torch.cat([(hidden * batch.heads).sum(2, keepdim=True), outputs[..., 1:]], 2)
        last_layer = hidden if self.has_features else None
        rows = Rows(outputs, last_layer, params, batch, partial(self.extras.of, batch))
        if _OUTPUT_WEIGHTS not in self._further:
            return rows
        learnt = self.learnt(params)
        further = rows.by_arm(hidden, learnt[_OUTPUT_WEIGHTS])
        further = further + rows.by_arm(torch.ones_like(outputs[..., :1]), learnt[_OUTPUT_BIASES])
        return replace(rows, outputs=torch.cat([outputs, further], 2))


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
