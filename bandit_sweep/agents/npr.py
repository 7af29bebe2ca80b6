"""NPR, neural bandits with perturbed rewards (Jia et al. 2022): explore by fitting noisy targets.

    score = f;  each fit minimises the ridge loss on r_i + e_i, with fresh e_i ~ N(0, sigma^2)

A row's noise is fixed for the whole fit. Rows that the fit does not sample need none.
"""

from bandit_sweep.toolkit import Batch, Lanes, NeuralAgent, NonNegative, Problem, add_scaled, settings


@settings
class NPR(NeuralAgent):
    sigma: NonNegative

    plain_fit_suffices = True  # on a log and in a policy, as the noise only explores

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("reward noise")

    def training_batch(self) -> Batch:
        batch = super().training_batch()
        noise = self.history.one_for_each_row(batch.rows, self._normals(batch.rows.shape[1]))
        assert batch.targets is not None
        add_scaled(batch.targets, self.sigma, noise)
        return batch
