"""ROFU, regularised optimism in the face of uncertainty: ask how high an arm's value can be pushed.

With thb fitted to the n stored rows, each arm takes M steps of gradient ascent, from thb to thh, on

    J(th) = f(x; th) - eta R(th),   R(th) = sum_i (f(x_i; th) - r_i)^2 + lam |th|^2

    Option 1:  score = J(thh) + eta R(thb)
    Option 2:  score = f(x; thb) + sqrt(max(0, f(x; thh) - f(x; thb)))

lam is the fit's own penalty. The paper prints the mean in R; its proofs and experiments need the sum,
which is estimated on minibatches that all arms share. R's curvature grows with n, so a step is
`step_size` / n. It also grows with the contexts' size, so the step on R is cut where it would overshoot.

`scaling: arm_pulls` follows the paper's code, which puts the arm's own pulls, plus one, in n's place.
`anchored` fits the rows to f(x_i; thb) and decays towards thb. As thb is no exact minimiser, the plain
ascent also goes on training, and that drift can drown the bonus. The two agree for an exact linear fit.

Recorded each round: the played arm's `bonus`, and how many arms' gaps were negative, `clamped_gaps`.
"""

from typing import Literal

import torch
from torch import Tensor

from bandit_sweep.toolkit import (
    Batch,
    Choice,
    Contexts,
    Lanes,
    NeuralAgent,
    PerLane,
    Positive,
    PositiveCount,
    Problem,
    like,
    settings,
)


@settings
class ROFU(NeuralAgent):
    option: Literal[1, 2]
    ascent_steps: PositiveCount  # M
    step_size: Positive
    eta: Positive
    scaling: Literal["rows", "arm_pulls"]
    anchored: bool

    rebuilt = ("_batches",)

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.pulls = lanes.zeros(problem.arms)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        if not self.problem.per_arm:  # Per-arm contexts have no lasting arms.
            self.pulls.scatter_add_(1, arm, torch.ones_like(self.pulls))

    def draw(self) -> None:
        super().draw()
        count = self.ascent_steps + (self.option == 1)  # Option 1 judges R on a batch of its own
        batch = self.draw_batches(count)
        if self.anchored:
            fitted = self.network.values(self.params, batch)
            batch = batch._replace(targets=fitted.sigmoid() if batch.logistic else fitted, bounds=None)
        self._batches = batch.split(count)

    def select(self, contexts: Contexts) -> Choice:
        # An event at a time: all of a replayed chunk's arms at once could fill the memory.
        events = [contexts._replace(x=x) for x in contexts.x.split(1, 1)]
        values, gaps = (
            torch.stack(parts, 1) for parts in zip(*map(self.values_and_gaps, events), strict=True)
        )
        bonus = gaps if self.option == 1 else gaps.clamp(min=0).sqrt_()
        choice = self.best(self.after_opening(values + bonus), contexts)
        clamped = gaps < 0 if contexts.mask is None else (gaps < 0) & contexts.mask
        columns = {
            "bonus": bonus.gather(2, choice.arms[..., None]).squeeze(2),
            "clamped_gaps": clamped.sum(2),
        }
        return choice._replace(columns=columns, health=choice.health + self.best(gaps, contexts).health)

    def values_and_gaps(self, event: Contexts) -> tuple[Tensor, Tensor]:
        """f(x; thb), and how far the ascent raises it (less the penalty, in Option 1), [lanes, arms]."""
        network, arms = self.network, self.pool_size(event)
        own_row = network.every_arm(event).among(arms)  # from here on every arm is a model
        fitted = self.params.repeat_interleave(arms, 0)
        centre = network.weights(fitted) if self.anchored else self.trainer.centre.repeat_interleave(arms, 0)
        batches = [batch.repeated(arms) for batch in self._batches]
        stored = self.stored_rows()
        decay = self.training.penalty(stored)
        by_pulls = self.scaling == "arm_pulls" and not event.per_arm
        count = (self.pulls + 1).view(-1, 1) if by_pulls else fitted.new_zeros(len(fitted), 1).add_(stored)

        ascended = fitted.clone()
        weights = network.weights(ascended)
        rate = 2 * self.eta * self.step_size
        stride = count.reciprocal() * like(count, self.step_size)
        # The initial pulls use no bonus, and the ascent of an untrained deep network can overflow.
        steps = 0 if self.round < self.opening_ends[0] else self.ascent_steps
        for step, batch in enumerate(batches[:steps]):
            optimism = network.gradient(ascended, own_row)
            if self.round and (step or not self.anchored):  # an anchored R is flat at thb
                misfit = self._misfit_step(ascended, batch, rate)
                weights.lerp_(centre, like(weights, rate * decay)).sub_(misfit)
            weights.addcmul_(optimism, stride)

        values = network.values(fitted, own_row)
        gaps = network.values(ascended, own_row) - values
        if self.option == 1:
            before, after = (
                self._mean_penalty(params, batches[-1], centre, decay) for params in (fitted, ascended)
            )
            gaps -= like(count, self.eta) * count * (after - before)
        return values.view(-1, arms), self.unless_opening(gaps.view(-1, arms), lambda: 0.0)

    def _misfit_step(self, params: Tensor, batch: Batch, rate: PerLane) -> Tensor:
        """The batch's gradient times `rate`, or times the mean squared error over |gradient|^2 if less.

        That ratio is at least one over the top curvature, so it only cuts a step that would overshoot.
        """
        slope = self.network.gradient(params, batch)
        error = batch.errors(self.network.values(params, batch)).square_().mean(1, keepdim=True)
        safe = error / torch.linalg.vecdot(slope, slope)[:, None]
        return slope.mul_(safe.nan_to_num_(torch.inf).clamp_(max=like(safe, rate)))

    def _mean_penalty(self, params: Tensor, batch: Batch, centre: Tensor, decay: PerLane) -> Tensor:
        """R / n, [models, 1]."""
        squares = 2 * batch.losses(self.network.values(params, batch))
        offsets = (self.network.weights(params) - centre).double()
        return squares.mean(1, keepdim=True) + like(offsets, decay) * offsets.square().sum(1, keepdim=True)

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | ({"agent.scaling"} if problem.per_arm else set())
