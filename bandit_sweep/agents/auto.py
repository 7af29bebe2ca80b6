"""Auto: optimism on a blend of five predictors, whose weights are learnt from how well each has predicted.

Each gives a logit f_k of an arm's reward, taken as a share of the rewards' range:

    a network, with its parameters averaged over recent fits
    a logistic regression on nothing, which is the arm's mean
    two on the context, one with a firm prior and one with a weak prior
    the nearest stored rows, as a correction to the blend of the others

    prediction = sigmoid(w_0 + sum w_k f_k),  w_k >= 0

w is itself a logistic regression, on each row's logits from before that row was learnt, so a predictor that
fits noise loses its weight. Three bonuses follow the noise that the blend leaves. With s the firm
regression's deviation and n the arm's pulls:

    bound = sigmoid(logit + 1.4 s / max(|x|^2, 2))         large for a lone category, and small among many
                                                           features, which make arms take turns anyway
            + 0.4 noise sqrt(max(log(mean n / n), 0) / n)  as in MOSS: no arm is given up for good
    score = bound + min(0.06 s, 0.9) max(hope - bound, 0)  where no arm is known to pay, try the least known

`hope` is what a good arm pays in a good context, going by how much of the rewards the blend has explained.
Nothing is assumed of how the arms' rewards go together.
"""

from typing import ClassVar

import torch
from torch import Tensor

from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import like
from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.models.backends import neighbour_search, new_ridge
from bandit_sweep.models.logistic import linearised, newton_step
from bandit_sweep.models.mlp import MLPNetwork
from bandit_sweep.models.neighbours import relevance, searched_rows
from bandit_sweep.models.network import Batch, Bounds
from bandit_sweep.models.ridge import ridge_bytes
from bandit_sweep.models.sketch import Sketch, sketched_size

NETWORK, MEAN, FIRM, WEAK, NEARBY, ONE = range(6)  # the order of the logits. The last is 1, for w_0
PRIOR_WEIGHTS = (0.4, 0.2, 0.3, 0.1, 0.5, 0.0)
BLEND_PRECISION, MEAN_PRECISION, FIRM_PRECISION, WEAK_PRECISION = 20.0, 0.2, 1.0, 0.01  # of their priors
HOPE = 2.5  # explained deviations above the mean reward
AVERAGED_SHARE, MOST_AVERAGED = 0.01, 200  # of the fits so far


@settings
class Auto(NeuralAgent):
    exploration: NonNegative  # times every bonus

    scores_are_outputs = False
    rebuilt: ClassVar[tuple[str, ...]] = ("_sketch", "_nearby", "_latest")

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._sketch, self._nearby = Sketch(problem, lanes), neighbour_search(self.backend)
        self._latest: tuple[Tensor, Tensor] | None = None  # the x that was last scored, and its logits
        groups = 1 if problem.per_arm else problem.arms
        self.means = new_ridge(lanes, groups, 1, MEAN_PRECISION)
        self.firm = new_ridge(lanes, groups, sketched_size(problem), FIRM_PRECISION)
        self.weak = new_ridge(lanes, groups, sketched_size(problem), WEAK_PRECISION)
        self.blend = new_ridge(lanes, 1, ONE + 1, BLEND_PRECISION)
        self.blend.mean += self.blend.mean.new_tensor(PRIOR_WEIGHTS)
        self.average = self.params.clone()
        self.searches = not problem.per_arm  # whose arms have no past of their own
        self.relevance = lanes.zeros(problem.features) + 1
        self.low = lanes.zeros(1, dtype=torch.float64)
        self.span = self.low + 1
        # Sums of the blend's squared errors, of the p (1 - p) that clicks would leave, of targets and of
        # their squares. They begin with one click at even odds.
        self.sums = self.span * self.span.new_tensor([0.25, 0.25, 0.5, 0.5])

    def scores(self, contexts: Contexts) -> Tensor:
        linear, logits = self._linear(contexts), self.logits(contexts)
        s = self.firm.mean_and_deviation(linear)[1]
        self._latest = contexts.x, logits
        errors, of_clicks, mean, squares = (self.sums / (self.round + 1)).view(-1, 4, 1, 1).unbind(1)
        noise = errors.sqrt().mul_(like(errors, self.exploration))
        s *= noise * of_clicks.rsqrt()  # the regression takes the noise to be that of clicks
        squared_lengths = (
            linear.x.reshape(*s.shape[:2], -1, self.firm.mean.shape[2]).square().sum(3).clamp_(min=2)
        )
        bound = self.blended(logits).addcdiv_(s, squared_lengths, value=1.4).sigmoid_()
        if not contexts.per_arm:
            n = self.means.count[:, None] + 1
            neglect = (n.mean(2, keepdim=True) / n).clamp_(min=1).log_()
            bound.addcmul_(noise, neglect.div_(n).sqrt_(), value=0.4)
        explained = (squares - errors).addcmul_(mean, mean, value=-1).clamp_(min=0).sqrt_()
        shortfall = (mean.add(explained, alpha=HOPE).clamp_(max=1) - bound).clamp_(min=0)
        return self.in_reward_units(bound.addcmul_(s.mul_(0.06).clamp_(max=0.9), shortfall))

    def predict(self, contexts: Contexts) -> Tensor:
        return self.in_reward_units(self.blended(self.logits(contexts)).sigmoid_())

    def blended(self, logits: Tensor) -> Tensor:
        return (logits * self.blend.mean[:, None]).sum(3)

    def logits(self, contexts: Contexts) -> Tensor:
        """Each predictor's, [lanes, events, arms, 6]."""
        f, linear = self.network.predict(self.average, contexts).double(), self._linear(contexts)
        if self.training.loss != "log":  # the logit's tangent at a half
            f = 4 * (f - self.low[..., None]) / self.span[..., None] - 2
        firm, weak = (regression.predict(regression.mean, linear) for regression in (self.firm, self.weak))
        mean = self.means.mean.mT.expand_as(f)
        logits = torch.stack([f, mean, firm, weak, torch.zeros_like(f), torch.ones_like(f)], 3)
        if self.searches:
            rows, paid = self._nearby(self.history, contexts.x.flatten(2), self.relevance, f.shape[2])
            surplus = paid.addcmul_(rows, self.in_reward_units(self.blended(logits).sigmoid_()), value=-1)
            logits[..., NEARBY] = surplus.div_(rows.add_(0.5).mul_(self.span[..., None] / 4))
        return logits

    def _linear(self, contexts: Contexts) -> Contexts:
        return Contexts(self._sketch(contexts.x), contexts.per_arm, contexts.mask)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        logits, target = self._logits_of_played(x, arm), self.as_shares(reward)
        blended = (logits * self.blend.mean).sum(2)
        scales, targets = linearised(torch.cat([blended, logits[:, 0, MEAN:NEARBY]], 1), target)
        scale_of, target_of, row = (
            scales[..., None, None].unbind(1),
            targets[..., None].unbind(1),
            self._sketch(x).flatten(2),
        )
        self.blend.add(logits * scale_of[0], arm, target_of[0])
        self.blend.mean[..., :ONE].clamp_(min=0)
        self.means.add(scale_of[MEAN], arm, target_of[MEAN])
        self.firm.add(row * scale_of[FIRM], arm, target_of[FIRM])
        self.weak.add(row * scale_of[WEAK], arm, target_of[WEAK])
        p = blended.sigmoid_()
        self.sums += torch.cat(
            [(target - p).square_(), p.addcmul(p, p, value=-1), target, target.square()], 1
        )
        super().learn(x, arm, reward)
        window = self.training.window
        if self.round.bit_count() == 1 or (window and self.round % max(window // 4, 1) == 0):
            self.refit()

    def _logits_of_played(self, x: Tensor, arm: Tensor) -> Tensor:
        """[lanes, 1, 6]. In a live round without delay, they have just been computed."""
        latest, self._latest = self._latest, None
        if self.problem.per_arm:
            return self.logits(Contexts(x[:, :, None], True))[:, :, 0]
        logits = latest[1] if latest and latest[0] is x else self.logits(Contexts(x, False))
        return logits[:, 0].take_along_dim(arm[..., None], 1)

    def fit(self) -> None:
        super().fit()
        fits = self.trainer.taken // self.training.steps
        self.average.lerp_(self.params, 1 / min(1 + AVERAGED_SHARE * fits, MOST_AVERAGED))
        if fits % 16 == 0 and isinstance(self.network, MLPNetwork):
            self.relevance = relevance(self.network, self.average)

    def refit(self) -> None:
        """Whenever the rows have doubled: take the rewards' range anew, undo what the regressions' early
        steps got wrong, and let the weights move again, as the network gains on the others with time."""
        low, high = super().reward_range()
        self.low, self.span = low.double(), (high - low).double()
        stored = self.history.everything()
        assert stored.targets is not None
        x, targets = (
            self._sketch(stored.x[:, : self.history.count]).flatten(2),
            self.as_shares(stored.targets),
        )
        for regression, rows in (self.means, torch.ones_like(x[..., :1])), (self.firm, x), (self.weak, x):
            for _ in range(2):
                newton_step(regression, rows, stored.arms, targets)
        self.blend.root.zero_().diagonal(dim1=2, dim2=3).fill_(BLEND_PRECISION**-0.5)

    def as_shares(self, rewards: Tensor) -> Tensor:
        """Of the range at the last refit. Until the next, a reward outside it counts as its end."""
        return (rewards - self.low).div_(self.span).clamp_(0, 1)

    def in_reward_units(self, shares: Tensor) -> Tensor:
        return self.low[..., None].addcmul(self.span[..., None], shares)

    def reward_range(self) -> Bounds:
        return self.low, self.low + self.span

    def with_loss(self, batch: Batch) -> Batch:
        if self.training.loss != "log":
            return super().with_loss(batch)
        assert batch.targets is not None
        return batch._replace(targets=self.as_shares(batch.targets).to(self.lanes.dtype), logistic=True)

    def lane_bytes(self, problem: Problem) -> int:
        groups, size = 1 if problem.per_arm else problem.arms, sketched_size(problem)
        return (
            super().lane_bytes(problem)
            + 6 * ridge_bytes(groups, size)
            + 24 * problem.rounds * (size + groups)
        )

    def lane_work(self, problem: Problem) -> float:
        search = searched_rows(problem.features) * problem.features
        return super().lane_work(problem) + search + (problem.arms + 6) * sketched_size(problem) ** 2
