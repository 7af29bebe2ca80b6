"""Dropout as Thompson sampling (Gal and Ghahramani 2016; Riquelme, Tucker and Snoek 2018).

Inverted dropout on the hidden units stays on in selection, with one mask a round for all arms.
In training each sampled row has a mask of its own.
"""

from torch import Tensor

from bandit_sweep.toolkit import (
    Batch,
    Contexts,
    InputError,
    Lanes,
    NeuralAgent,
    PositiveProbability,
    Problem,
    like,
    settings,
)


@settings
class Dropout(NeuralAgent):
    keep: PositiveProbability

    plain_fit_suffices = True  # on a log and in a policy, as the masks only explore

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._coins = lanes.coins("masks", self.keep)

    def _masks(self, rows: int) -> Tensor:
        kept = self._coins(rows, self.network.droppable_units).to(self.lanes.dtype)
        return kept.div_(like(kept, self.keep))

    def draw(self) -> None:
        super().draw()
        self._mask = self._masks(1)

    def scores(self, contexts: Contexts) -> Tensor:
        batch = self.network.every_arm(contexts)
        batch = batch._replace(keep=self._mask.expand(-1, batch.rows.shape[1], -1))
        return self.network.values(self.params, batch).view(*contexts.x.shape[:2], -1)

    def training_batch(self) -> Batch:
        batch = super().training_batch()
        return batch._replace(keep=self._masks(batch.rows.shape[1]))

    def check(self, problem: Problem) -> None:
        if not self.model.network(problem).droppable_units:
            raise InputError(
                "model: Dropout masks an MLP's hidden units, so it needs model=mlp with hidden layers"
            )
