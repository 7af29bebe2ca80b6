"""Linear Thompson sampling (Agrawal and Goyal 2013): act on one draw from a ridge posterior.

    w ~ N(th, nu^2 A^-1),  score = x'w

With `noise: unknown`, nu^2 is itself drawn from its inverse-gamma posterior (Riquelme et al. 2018).
"""

from typing import Literal

from bandit_sweep.toolkit import (
    Choice,
    Contexts,
    Lanes,
    LinearAgent,
    NonNegative,
    Positive,
    PriorShape,
    Problem,
    like,
    new_sampler,
    settings,
)


@settings
class LinTS(LinearAgent):
    noise: Literal["fixed", "unknown"]
    nu: NonNegative
    a0: PriorShape
    b0: Positive

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("posterior")
        self._sampler = new_sampler(lanes, self.a0, self.b0)

    def draw(self) -> None:
        super().draw()
        if self.noise == "fixed":
            normals = self._normals(*self.ridge.mean.shape[1:])
            self._weights = self.ridge.sample(like(normals, self.nu) * normals)
        else:
            self._weights = self._sampler.sample(self.ridge)

    def select(self, contexts: Contexts) -> Choice:
        return self.best(self.ridge.predict(self._weights, contexts), contexts)

    def unused_settings(self, problem: Problem) -> set[str]:
        return {"agent.a0", "agent.b0"} if self.noise == "fixed" else {"agent.nu"}
