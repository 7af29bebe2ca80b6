"""The interface of a network. It is stateless: parameters are flat rows, `params[models, p]`.

A lane may have several models, side by side (Bootstrap's members, ROFU's arms). They share its data.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import keep_alive
from bandit_sweep.core.lanes import Lanes

Bounds = tuple[Tensor, Tensor]  # the lowest reward and the highest, each [models, 1]


class Batch(NamedTuple):
    """For each model, some rows of its lane's `x`, each paired with an arm."""

    x: Tensor  # [lanes, stored, *shape]
    rows: Tensor  # [models, size]
    arms: Tensor  # [models, size]
    targets: Tensor | None = None  # [models, size]
    heads: Tensor | None = None  # [models, size, width]: fixed weights in place of the output layer
    keep: Tensor | None = None  # [models, size, hidden layers * width]: dropout's multipliers
    bounds: Bounds | None = None
    logistic: bool = False  # the log loss, with f as a logit; it has no bounds

    def inputs(self) -> Tensor:
        """[models, size, *shape]"""
        (models, size), (lanes, stored, *shape) = self.rows.shape, self.x.shape
        lane, _ = _indices(1, lanes, models // lanes, False, self.rows.device)
        if not self.x.is_contiguous():
            return self.x[lane.T, self.rows]
        places = self.rows.add(lane.T, alpha=stored).flatten()  # Whole rows are copied several times faster.
        return self.x.flatten(0, 1).index_select(0, places).view(models, size, *shape)

    def split(self, parts: int) -> list["Batch"]:
        """Equal, consecutive parts of each model's rows."""
        pieces: dict[str, Any] = {name: part.chunk(parts, 1) for name, part in self._per_row().items()}
        return [self._replace(**{name: pieces[name][i] for name in pieces}) for i in range(parts)]

    def among(self, members: int) -> "Batch":
        """Each model's rows, shared out in order among that many models."""
        return self._map(lambda part: part.reshape(len(part) * members, -1, *part.shape[2:]), members)

    def repeated(self, times: int) -> "Batch":
        """Each model's rows, for each of that many models."""
        return self._map(lambda part: part.repeat_interleave(times, 0), times)

    def _map(self, change: Callable[..., Tensor], times: int = 1) -> "Batch":
        """Change all that has a value a row, in a way that makes `times` models of each."""
        parts: dict[str, Any] = {name: change(part) for name, part in self._per_row().items()}
        if self.bounds and times > 1:
            parts["bounds"] = tuple(bound.repeat_interleave(times, 0) for bound in self.bounds)
        return self._replace(**parts)

    def _per_row(self) -> dict[str, Tensor]:
        parts = self._asdict().items()
        return {name: part for name, part in parts if isinstance(part, Tensor) and name != "x"}

    def errors(self, values: Tensor, models: slice | int = slice(None)) -> Tensor:
        """The derivative of each row's loss by its f: f - target, or without targets 1.

        f is first clamped to any `bounds`, unless they meet: the loss would then be flat everywhere.
        The log loss has sigmoid(f) in f's place.
        """
        if self.targets is None:
            return torch.ones_like(values)
        if self.logistic:
            values = values.sigmoid()
        elif self.bounds is not None:
            lowest, highest = (bound[models] for bound in self.bounds)
            values = values.clamp(lowest, highest).where(lowest < highest, values)
        return values - self.targets[models]

    def losses(self, values: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        """Each row's loss. Where f is clamped, half the square goes on as a straight line."""
        assert self.targets is not None
        if self.logistic:
            return torch.nn.functional.softplus(values.to(dtype)) - values.to(dtype) * self.targets
        errors, misses = self.errors(values).to(dtype), (values - self.targets).to(dtype)
        return errors * (misses - errors / 2)


class Pullback(NamedTuple):
    """A forward pass on a batch, for a loss that is differentiated elsewhere."""

    outputs: Tensor  # of each row's arm, [models, size, outputs an arm]; the first is f
    hidden: Tensor  # [models, size, width]
    back: Callable[[Tensor | None, Tensor | None], Tensor]  # from a loss's derivatives by those, its gradient


def in_order(x: Tensor, arms: Tensor) -> Batch:
    """The first rows of `x`, one for each of `arms` [lanes, size]."""
    lanes, size = arms.shape
    if size == 1:  # needed every round, so it is cached
        return Batch(x, _indices(lanes, 1, 1, False, arms.device)[0], arms)
    return Batch(x, torch.arange(size, device=arms.device).expand(lanes, -1), arms)


def every_event(shared: Contexts) -> Batch:
    """A row for each event, for what does not depend on the arm."""
    lanes, events = shared.x.shape[:2]
    return Batch(shared.x, *_indices(lanes, events, 1, False, shared.x.device))


def _indices(
    lanes: int, events: int, arms: int, per_arm: bool, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The row and the arm, each [lanes, events * arms], of every pair of an event and an arm."""
    return keep_alive(_cached_indices(lanes, events, arms, per_arm, device))


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)  # a cached tensor may later be used with autograd
def _cached_indices(
    lanes: int, events: int, arms: int, per_arm: bool, device: torch.device
) -> tuple[Tensor, Tensor]:
    pair = torch.arange(events * arms, device=device).repeat(lanes, 1)
    return (pair, torch.zeros_like(pair)) if per_arm else (pair // arms, pair % arms)


class Network(ABC):
    size: int  # trainable parameters; any BatchNorm statistics follow them in `params`
    width: int  # of the last hidden layer
    outputs: int  # 1, or one an arm; with one, the last hidden layer differs from arm to arm
    outputs_per_arm = 1  # f, and any others that a loss of the agent's own fits
    row_work: int  # multiply-adds to evaluate one row
    row_floats: int  # activations that training keeps for one row
    has_features = True  # whether the output is linear in a last hidden layer
    droppable_units = 0  # the last axis of `Batch.keep`
    backend = "torch"
    capturable = False  # whether its work is the same device operations at every call

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def on(self, lanes: Lanes) -> "Network":
        """This network, ready to compute for `lanes`."""
        return self

    @abstractmethod
    def initial(self, lanes: Lanes, member: int = 0) -> Tensor:
        """Fresh parameters, [lanes, p], from the lanes' seeds."""

    @abstractmethod
    def values(self, params: Tensor, batch: Batch) -> Tensor:
        """f(x, arm), [models, size]."""

    @abstractmethod
    def hidden(self, params: Tensor, batch: Batch) -> Tensor:
        """The last hidden layer z(x, arm), [models, size, width]."""

    @abstractmethod
    def output_layer(self, params: Tensor) -> Tensor:
        """[models, outputs, width + 1]: the weights on z, then the bias."""

    @abstractmethod
    def gradient(self, params: Tensor, batch: Batch, step: int | None = None) -> Tensor:
        """The gradient, [models, size], of the batch's mean loss, which `Batch.errors` defines.

        Given the number of a training `step`, BatchNorm's statistics move, in `params` itself.
        """

    @abstractmethod
    def pullback(self, params: Tensor, batch: Batch, step: int | None = None) -> Pullback:
        """`step` is as in `gradient`. The batch's targets and heads are not used."""

    def through(self, params: Tensor, batch: Batch, f: Tensor, slopes: Tensor) -> Tensor:
        """The gradient of sum(slopes * f), where `f` is the batch's `values`.

        Each row is given the target that makes its error its slope, scaled so that rounding loses little.
        """
        size = slopes.abs().amax(1, keepdim=True).clamp_(min=1e-30)
        rows = Batch(batch.x, batch.rows, batch.arms, (f - slopes / size).to(f.dtype), keep=batch.keep)
        return self.gradient(params, rows) * (size * f.shape[1])

    def held_out_losses(self, params: Tensor, batch: Batch) -> Tensor:
        """How badly each row is predicted, float64 [models, size]."""
        return batch.errors(self.values(params, batch)).double().square()

    def weights(self, params: Tensor) -> Tensor:
        """A view of the trainable part."""
        return params if params.shape[1] == self.size else params[:, : self.size]

    def every_arm(self, contexts: Contexts) -> Batch:
        """A row for each event and arm, in that order."""
        lanes, events = contexts.x.shape[:2]
        arms = contexts.x.shape[2] if contexts.per_arm else self.problem.arms
        x = contexts.x.flatten(1, 2) if contexts.per_arm else contexts.x
        return Batch(x, *_indices(lanes, events, arms, contexts.per_arm, x.device))

    def predict(self, params: Tensor, contexts: Contexts) -> Tensor:
        """f of every arm, [lanes, events, arms]."""
        return self.values(params, self.every_arm(contexts)).view(*contexts.x.shape[:2], -1)

    def features(self, params: Tensor, contexts: Contexts) -> Contexts:
        """The last hidden layer, which is again contexts of one kind or the other."""
        lanes, events = contexts.x.shape[:2]
        if self.outputs > 1:
            return Contexts(self.hidden(params, every_event(contexts)), False, contexts.mask)
        hidden = self.hidden(params, self.every_arm(contexts))
        return Contexts(hidden.view(lanes, events, -1, self.width), True, contexts.mask)

    def gradients(self, params: Tensor, contexts: Contexts) -> Tensor:
        """g = df/dparams of every arm, [lanes, events, arms, size]."""
        batch = self.every_arm(contexts)
        rows = batch.rows.shape[1]
        gradients = self.gradient(params.repeat_interleave(rows, 0), batch.among(rows))
        return gradients.view(*contexts.x.shape[:2], -1, self.size)

    def predict_with_variance(
        self, params: Tensor, contexts: Contexts, variances: Tensor
    ) -> tuple[Tensor, Tensor]:
        """f, and sum(g^2 * variances [lanes, size]), each [lanes, events, arms]."""
        spread = self.gradients(params, contexts).square_() @ variances[:, None, :, None]
        return self.predict(params, contexts), spread.squeeze(3)


class Model(ABC):
    """The settings of a network: what the `model` config group builds."""

    @abstractmethod
    def network(self, problem: Problem) -> Network:
        """Raises InputError if the problem does not suit it."""

    def warnings(self, problem: Problem) -> list[str]:
        return []

    def unused_settings(self, problem: Problem) -> set[str]:
        return set()
