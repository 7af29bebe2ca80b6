"""Bootstrapped networks (Osband, Blundell, Pritzel and Van Roy 2016; Riquelme, Tucker and Snoek 2018).

Each of several separately initialised networks keeps each new row with probability `keep`, and always the
first. Each round one of them, drawn uniformly, acts greedily. One that kept no row of `update.window`
learns from the newest.
"""

from typing import Any

import torch
from torch import Tensor

from bandit_sweep.toolkit import (
    Batch,
    Contexts,
    InputError,
    Lanes,
    NeuralAgent,
    PositiveCount,
    PositiveProbability,
    Problem,
    settings,
)


@settings
class Bootstrap(NeuralAgent):
    members: PositiveCount
    keep: PositiveProbability

    rebuilt = ("_first_member",)
    of_rows = ("kept", "kept_count", "forgotten")
    plain_fit_suffices = True  # on a log and in a policy, as the members' own rows only explore

    def initial_params(self) -> Tensor:
        members = [self.network.initial(self.lanes, member) for member in range(self.members)]
        return torch.stack(members, 1).flatten(0, 1)

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._coins = lanes.coins("kept rows", self.keep)
        self._member_draws = lanes.uniform("member")
        self._first_member = torch.arange(len(lanes), device=lanes.device) * self.members
        self.kept = lanes.zeros(self.members, problem.rounds, dtype=torch.long).flatten(0, 1)  # lists of rows
        self.kept_count = torch.zeros_like(self.kept[:, :1])
        self.forgotten = torch.zeros_like(self.kept_count)  # how many of a list's rows have left the window

    def draw(self) -> None:
        super().draw()
        self._actor = self._first_member + (self._member_draws(1)[:, 0] * self.members).long()

    def scores(self, contexts: Contexts) -> Tensor:
        return self.network.predict(self.params.index_select(0, self._actor), contexts)

    def predict(self, contexts: Contexts) -> Tensor:
        """The members' mean."""
        members = self.params.unflatten(0, (-1, self.members)).unbind(1)
        outputs = [self.network.predict(params.contiguous(), contexts) for params in members]
        return torch.stack([self.as_rewards(f.double()) for f in outputs]).mean(0)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        if self.history.added >= self.kept.shape[1]:
            self.kept = torch.cat([self.kept, torch.zeros_like(self.kept)], 1)
        row = self.history.next_row()
        self.kept.scatter_(1, self.kept_count, row.expand_as(self.kept_count))
        self.kept_count += self._coins(self.members).reshape(-1, 1) if self.history.count else 1
        if self.training.window:
            self.forgotten += self.kept.gather(1, self.forgotten) == row - self.training.window

    def training_batch(self) -> Batch:
        size = self.training.steps * self.batch_size(self.history.count)
        uniforms = self._row_draws(self.members * size).reshape(-1, size)
        if self.training.window:
            places = self.forgotten + (uniforms * (self.kept_count - self.forgotten)).long()
            rows = self.kept.gather(1, places) % self.training.window
        else:
            rows = self.kept.gather(1, (uniforms * self.kept_count).long())
        return self.with_loss(self.history.batch(rows.view(len(self.lanes), -1))).among(self.members)

    def export(self, lane: int) -> dict[str, Any]:
        """A policy drops old rows, so the members' lists are cut and numbered anew."""
        state = super().export(lane)
        if rows := self.history.saved_rows:
            lists = [listed[:count] for listed, count in zip(state["kept"], state["kept_count"], strict=True)]
            lists = [listed[listed >= rows.start] - rows.start for listed in lists]
            state["kept_count"] = torch.tensor([[len(listed)] for listed in lists])
            state["kept"] = torch.nn.utils.rnn.pad_sequence(lists, batch_first=True)
        return state

    def __post_init__(self) -> None:
        if self.training.batch_size is None:
            raise InputError(
                "update.batch_size=null: should be a number, as Bootstrap's members differ in rows"
            )
