"""The part of a neural agent that lets it have its own loss, weights, outputs and parameters."""

from functools import partial
from typing import ClassVar, Self

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.state import Names
from bandit_sweep.models.network import Batch, Network
from bandit_sweep.models.own_loss.network import OwnLossNetwork, further_outputs, rewinder
from bandit_sweep.models.own_loss.revision import faded, revise_by_own_loss
from bandit_sweep.models.own_loss.rows import Extras, Rows
from bandit_sweep.models.training import Trainer
from bandit_sweep.toolkit.rehearsal import RehearsingAgent

_HOOKS = "loss", "row_weights", "further_parameters"


class OwnLossAgent(RehearsingAgent):
    network: Network
    trainer: Trainer
    _extras: Extras | None = None  # Only an agent that uses this file's methods has them.

    rebuilt: ClassVar[Names] = ("network",)

    def loss(self, rows: Rows) -> Tensor:
        """Each row's loss, [lanes, rows]. A fit descends their mean, with the penalty of `update`."""
        return rows.batch.losses(rows.f, rows.f.dtype)

    def row_weights(self, rows: Rows) -> Tensor | None:
        """What each row's loss is multiplied by, [lanes, rows]."""
        return None

    def row_extras(self, x: Tensor, arms: Tensor, rewards: Tensor) -> Tensor | None:
        """What is stored with each of these rows, [lanes, rows, ...]. The loss finds it in `rows.extras`."""
        return None

    def further_parameters(self) -> dict[str, Tensor]:
        """The initial values, each [lanes, ...], of what is trained with the network. See `learnt`."""
        return {}

    def outputs_per_arm(self) -> int:
        """The length of `rows.outputs`, whose first is f."""
        return 1

    @property
    def learnt(self) -> dict[str, Tensor]:
        return self.network.learnt(self.trainer.params) if isinstance(self.network, OwnLossNetwork) else {}

    def every_arm(self, contexts: Contexts) -> Rows:
        """A row for each event and arm, so that results can be viewed as [lanes, events, arms]."""
        network = self.network
        if not isinstance(network, OwnLossNetwork):
            network = OwnLossNetwork(network, {}, self.loss, Extras(self.lanes, None))
        return network.rows(self.trainer.params, network.every_arm(contexts))

    def _own(self, network: Network, limit: int | None) -> Network:
        """`network`, with whatever the agent adds to it."""
        if not self.overrides(*_HOOKS) and self.outputs_per_arm() <= network.outputs_per_arm:
            return network
        self.network, self._extras = network, Extras(self.lanes, limit)  # The hooks may ask for its width.
        further = self.further_parameters()
        for name, values in further.items():
            self._require(f"further_parameters()[{name!r}]", values, len(self.lanes), more=True)
        further = further | further_outputs(
            network, self.outputs_per_arm() - network.outputs_per_arm, self.lanes
        )
        own = OwnLossNetwork(network, further, partial(self._weighted_losses, self), self._extras)
        if network.backend == "kernel":
            from bandit_sweep.models.own_loss.compiled import CompiledLoss  # Numba is slow to load.

            own.compiled = self._compiled_loss = CompiledLoss(self, own, self._weighted_losses)
        return own

    def _weighted_losses(self, agent: Self, rows: Rows) -> Tensor:
        """By this agent, or a stand-in for it. Meanwhile its parameters are those that autograd follows."""
        real, self.trainer.params = self.trainer.params, rows.params
        try:
            losses = self._require("loss", agent.loss(rows), *rows.arms.shape)
            with torch.no_grad():
                weights = agent.row_weights(rows)
        finally:
            self.trainer.params = real
        if weights is None:
            return losses
        return losses * self._require("row_weights", weights, *losses.shape).detach()

    def _keep_extras(self, x: Tensor, arms: Tensor, rewards: Tensor) -> None:
        if self._extras:
            new = self.row_extras(x, arms, rewards)
            if new is not None:
                new = self._require("row_extras", new, *arms.shape, more=True)
                new = new.to(self.lanes.dtype) if new.is_floating_point() else new
            self._extras.add(new, arms.shape[1])

    def _revise_by_own_loss(self, batch: Batch, weights: tuple[Tensor, Tensor]) -> None:
        """The stand-ins borrow the extras of the new rows, in turn."""
        assert isinstance(self.network, OwnLossNetwork) and self._extras
        extras, trainer, (old, new) = self._extras, self.trainer, (part.shape[1] for part in weights)
        if extras.values.shape[1]:
            extras.values = extras.values[:, (torch.arange(old + new) - old) % new]
        extras.added, extras.stand_ins = old + new, old
        if self.overrides("row_weights") and self.round > new:
            oldest = min(self.round, max(self.history.limit or self.round, new + 1))
            shares = faded(self.row_weights, self.network.rows(trainer.params, batch), range(new, oldest))
            weights = weights[0] * shares[:, :old].mean(0), weights[1]
        revise_by_own_loss(self.network, trainer.training, trainer.params, batch, weights, rewinder(self))

    def _require(self, hook: str, result: Tensor, *shape: int, more: bool = False) -> Tensor:
        """A mean over the lanes, or a broadcast along them, would make a run depend on its pack."""
        found = tuple(result.shape) if isinstance(result, Tensor) else None
        if found is None or (found[: len(shape)] if more else found) != shape:
            wanted = ", ".join(["lanes", "rows"][: len(shape)] + (["..."] if more else []))
            sizes, got = (
                " and ".join(map(str, shape)),
                type(result).__name__ if found is None else list(found),
            )
            raise TypeError(
                f"{type(self).__name__}.{hook} should give [{wanted}], here {sizes}, but gave {got}"
            )
        return result
