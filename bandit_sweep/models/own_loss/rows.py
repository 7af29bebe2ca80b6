"""What an agent's own loss and scores are given, and what the agent keeps with each stored row."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.network import Batch


class Extras(Stateful):
    """The results of `row_extras`, slot for slot beside a history's rows."""

    learns = False  # A policy keeps none.

    def __init__(self, lanes: Lanes, limit: int | None) -> None:
        self.values, self.limit, self.added = lanes.zeros(0), limit, 0
        self.stand_ins = 0  # how many of the first rows are a policy's, which have no ages

    def add(self, new: Tensor | None, count: int) -> None:
        """`new` is [lanes, count, ...]. There is one row, or no limit."""
        slot = self.added % self.limit if self.limit else self.added
        self.added += count
        if new is None:
            return
        if slot + count > self.values.shape[1]:
            larger = new.new_zeros(len(new), 2 * (slot + count), *new.shape[2:])
            self.values = torch.cat([self.values, larger[:, slot:]], 1) if slot else larger
        self.values[:, slot : slot + count] = new

    def clear(self) -> None:
        """From now on it holds one batch of a policy's updates, however long."""
        self.values, self.limit, self.added = self.values[:, :0], None, 0

    def of(self, batch: Batch, name: str) -> Tensor:
        """The `x`, `extras` or `ages` of a batch's rows."""
        if name == "x":
            return batch.inputs()
        if batch.targets is None or (name == "extras" and not self.values.shape[1]):
            raise TypeError(
                f"there is no rows.{name}: only a loss has ages, and the extras that row_extras gave"
            )
        if name == "extras":
            return batch._replace(x=self.values).inputs()
        ages = self.added - 1 - batch.rows
        ages = ages % self.limit if self.limit else ages.clamp(min=0)
        if self.stand_ins:
            ages = ages.where(batch.rows >= self.stand_ins, 0)
        return ages.to(batch.targets.dtype)


@dataclass(frozen=True)
class Rows:
    """Some rows, each a context and an arm, and what the network makes of them."""

    outputs: Tensor  # [lanes, rows, outputs an arm]
    last_layer: Tensor | None
    params: Tensor  # from which they were computed
    batch: Batch
    stored: Callable[[str], Tensor]  # as `Extras.of`

    @property
    def f(self) -> Tensor:
        return self.outputs[..., 0]

    @property
    def hidden(self) -> Tensor:
        if self.last_layer is None:
            raise TypeError(
                "this model has no last hidden layer: it should return the result of an nn.Linear"
            )
        return self.last_layer

    @property
    def x(self) -> Tensor:
        return self.stored("x")

    @property
    def arms(self) -> Tensor:
        return self.batch.arms

    @property
    def rewards(self) -> Tensor:
        assert self.batch.targets is not None, "rows that are being scored have no rewards"
        return self.batch.targets

    @property
    def extras(self) -> Tensor:
        return self.stored("extras")

    @property
    def ages(self) -> Tensor:
        return self.stored("ages")

    def by_arm(self, inputs: Tensor, matrices: Tensor) -> Tensor:
        """Each row of `inputs` [lanes, rows, n], times its arm's one of `matrices` [lanes, outputs, n, m]."""
        _, outputs, n, m = matrices.shape
        if outputs == 1:
            return inputs @ matrices[:, 0]
        arms = self.arms[:, :, None, None]
        if outputs > 4 * n:  # Then a matrix for each row costs less than every arm's results.
            return (inputs[..., None] * matrices.gather(1, arms.expand(-1, -1, n, m))).sum(2)
        every_arm = inputs @ matrices.transpose(1, 2).flatten(2)
        return every_arm.unflatten(2, (outputs, m)).gather(2, arms.expand(-1, -1, 1, m)).squeeze(2)
