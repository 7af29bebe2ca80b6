"""Live play over a table whose rows are rounds: one shared context, and a label or a reward for each arm."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import ColumnKind, DataDescription
from bandit_sweep.core.evaluations import ROW
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.settings import settings
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment, each_round
from bandit_sweep.envs.shared.fitted_comparator import fitted_choices
from bandit_sweep.errors import InputError, TooManyRoundsError
from bandit_sweep.features.kind import Coding


class RewardTable(NamedTuple):
    x: NDArray[np.float32]  # [rows, features]
    outcomes: NDArray[Any]  # the right arm, [rows] of integers; or each arm's reward, [rows, arms] of float64
    description: DataDescription  # with `arm_names`
    places: NDArray[np.int64] | None = None  # [rows]: the number of each in its file, to be recorded as `row`
    costs: NDArray[np.float64] | None = None  # [rows, arms]
    offered: NDArray[np.bool_] | None = None  # [rows, arms]; None if every arm always is

    def on_offer(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.offered is None else values[self.offered]


@settings
class RowsEnvironment(Coding, LiveEnvironment):
    """Each row is used at most once. A subclass supplies `load`."""

    shuffle: bool
    fitted_regret: bool  # add a column of that name: regret against a model fitted to all the rows

    varies_by_seed: ClassVar[bool] = False
    always_caps_rounds: ClassVar[bool] = False  # as the key `cap_rounds` does, where there is one

    @abstractmethod
    def load(self) -> RewardTable:
        """Called once, by `rows`."""

    @cached_property
    def rows(self) -> RewardTable:
        return self.load()

    @property
    def arms(self) -> int:
        return len(self.rows.description.arm_names or ())

    def own_horizon(self) -> int:
        return len(self.rows.x)

    def most_rounds(self) -> float:
        return len(self.rows.x)

    def context_shape(self, features: int) -> tuple[int, ...]:
        return (features,)

    def preprocessing(self, categories: bool = True) -> str:
        order = "rows shuffled" if self.shuffle else "rows in the file's order"
        return f"{order}, {super().preprocessing(categories)}"

    def problem(self, rounds: int | None) -> Problem:
        if rounds is not None and rounds > self.most_rounds():
            if not getattr(self, "cap_rounds", self.always_caps_rounds):
                unless = ", unless env.cap_rounds=true" if hasattr(self, "cap_rounds") else ""
                raise TooManyRoundsError(
                    f"rounds={rounds}: should be at most {self.most_rounds()}, the rows of the data{unless}"
                )
            rounds = len(self.rows.x)
        if self.fitted_regret and getattr(self, "cost_weight", False):
            raise InputError(
                "env.fitted_regret=true takes no account of env.cost_weight. Leave it false: the frontier "
                "has a router that is shown every reward"
            )
        # Asking for the shared arrays fits any comparator now, at planning, outside the runs' time.
        x = self.rows.x if self.varies_by_seed else self._shared_arrays[0]
        shape = self.context_shape(x.shape[1])
        return Problem(self.arms, shape, per_arm=False, rounds=rounds or self.own_horizon())

    def describe(self) -> DataDescription:
        return self.rows.description

    def resident_bytes(self) -> int:
        return sum(part.nbytes for part in self.rows if isinstance(part, np.ndarray))

    def further_columns(self) -> dict[str, ColumnKind]:
        return {} if self.rows.places is None else {ROW: "index"}

    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        seeds = lanes.distinct_seeds
        orders = self._orders(seeds, rounds)
        if self.varies_by_seed:  # one table of the rows that each seed will meet
            met = [
                [array[order] for array in self._arrays(self.rows_of(seed))]
                for seed, order in zip(seeds, orders, strict=True)
            ]
            arrays = [np.concatenate(pieces) for pieces in zip(*met, strict=True)]
            orders = np.arange(orders.size).reshape(orders.shape)
        else:
            arrays = self._shared_arrays
        order = lanes.spread(list(orders))
        x, outcomes, *rival = map(lanes.put, arrays)
        places, costs, offered = (None if part is None else lanes.put(part) for part in self.rows[3:])
        arms, shape = torch.arange(self.arms, device=lanes.device), self.context_shape(x.shape[1])

        def block(index: int) -> Block:
            rows = order[:, index * BLOCK_ROUNDS : (index + 1) * BLOCK_ROUNDS]
            means = outcomes[rows] if outcomes.ndim == 2 else (outcomes[rows][:, :, None] == arms).double()
            comparators = {}
            if rival:
                comparators["fitted_regret"] = means.gather(2, rival[0][rows][:, :, None].long()).squeeze(2)
            rewards, mask = self.pay(means, lanes, index), None if offered is None else offered[rows]
            return Block(
                each_round(torch.embedding(x, rows.T).transpose(0, 1).unflatten(2, shape), False, mask),
                means if mask is None else means.where(mask, -torch.inf),
                rewards,
                comparators,
                labels={} if places is None else {ROW: places[rows][:, :, None].expand_as(means)},
                costs=None if costs is None else costs[rows],
            )

        return block

    def rows_of(self, seed: int) -> RewardTable:
        """One run's table, shaped like `rows`. Asked only if `varies_by_seed`."""
        return self.rows

    def order(self, rng: np.random.Generator, rounds: int) -> NDArray[np.int64]:
        """One lane's rows. Fewer rounds give a prefix."""
        return rng.permutation(len(self.rows.x))[:rounds].copy() if self.shuffle else np.arange(rounds)

    def pay(self, means: Tensor, lanes: Lanes, index: int) -> Tensor:
        """What each arm would pay in block `index`."""
        return means

    def _orders(self, seeds: list[int], rounds: int) -> NDArray[np.int64]:
        """The last ones are kept, as a job's next pack mostly has the same seeds, and a long table is slow
        to shuffle."""
        key, kept = (*seeds, rounds), self._last_orders
        if key not in kept:
            kept.clear()
            kept[key] = np.stack([self.order(generator(seed, "env rows"), rounds) for seed in seeds])
        return kept[key]

    @cached_property
    def _last_orders(self) -> dict[tuple[int, ...], NDArray[np.int64]]:
        return {}

    @cached_property
    def _shared_arrays(self) -> list[NDArray[Any]]:
        return self._arrays(self.rows)

    def _arrays(self, rows: RewardTable) -> list[NDArray[Any]]:
        """A value a row: contexts, outcomes and, if wanted, the fitted model's arm."""
        rival = [fitted_choices(rows.x, rows.outcomes, self.arms, rows.offered)] if self.fitted_regret else []
        return [rows.x, rows.outcomes, *rival]
