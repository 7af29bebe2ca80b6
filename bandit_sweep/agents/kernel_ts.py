"""KernelTS (Chowdhury and Gopalan 2017): each arm draws its score from a kernel regression's posterior.

    score ~ N(mean, nu^2 variance)

The regression is described in `toolkit/kernel`. Arms draw independently, as in the NeuralTS paper's baseline.

It never stops learning, where the NeuralTS paper's baseline stops after 1,000 rows. That paper's code has
the `laplace` kernel.
"""

from bandit_sweep.toolkit import (
    Choice,
    Contexts,
    KernelAgent,
    Lanes,
    NonNegative,
    Problem,
    add_scaled,
    settings,
)


@settings
class KernelTS(KernelAgent):
    nu: NonNegative

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("scores")

    def draw(self) -> None:
        super().draw()
        self._noise = self._normals(1, self.problem.arms)

    def select(self, contexts: Contexts) -> Choice:
        mean, deviation = self.process.mean_and_deviation(contexts)
        return self.best(add_scaled(mean, self.nu, deviation * self._noise[:, :, : mean.shape[2]]), contexts)
