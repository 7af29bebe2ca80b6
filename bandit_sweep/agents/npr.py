"""NPR, neural bandits with perturbed rewards (Jia et al. 2022): explore by fitting noisy targets.

    score = f;  each fit minimises the ridge loss on r_i + e_i, with fresh e_i ~ N(0, sigma^2)

A row's noise is fixed for the whole fit. Rows that the fit does not sample need none.
"""

import torch

from bandit_sweep.agents.greedy import Greedy
from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import add_scaled
from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.models.network import Batch


@settings
class NPR(Greedy):
    sigma: NonNegative

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("reward noise")

    def training_batch(self) -> Batch:
        batch = super().training_batch()
        rows, size = batch.rows, batch.rows.shape[1]
        # Each place in the batch has a draw, and a row that is in several takes that of its last place.
        places = torch.arange(size, device=rows.device).expand_as(rows)
        last = rows.new_empty(len(rows), self.history.count).scatter_reduce_(
            1, rows, places, "amax", include_self=False
        )
        noise = self._normals(size).gather(1, last.gather(1, rows))
        assert batch.targets is not None
        add_scaled(batch.targets, self.sigma, noise)
        return batch
