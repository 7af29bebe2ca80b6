"""When and how a network is fitted: the `update` config group, and the optimiser that it describes.

A fit takes warm-started minibatch steps on

    mean (f - target)^2 / 2  +  lam |params - centre|^2 / (2 n)

which is 1/n of the papers' ridge loss over n rows. lam = weight_decay * n^decay_growth: the papers'
constant lam fades like a prior, and a growing one keeps a network from fitting noisy rewards.

With `loss: clamped` a row's error is clamp(f) - target, where f is clamped to the range of the rewards seen.
The best f is still the mean reward, but f may pass below the lowest reward for free. Arms that are known
to fail then fall behind untried ones, where the plain squared loss would hold them all level at that reward.

With `loss: log` f is a logit, and a row's loss is the cross-entropy of its target and sigmoid(f).
"""

from typing import Literal

import torch
from torch import Tensor

from bandit_sweep.core.host import on_host
from bandit_sweep.core.per_lane import PerLane, add_scaled, like
from bandit_sweep.core.settings import Count, NonNegative, Positive, PositiveCount, Probability, settings
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.network import Batch, Network

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam's
RMSPROP_DECAY, RMSPROP_EPSILON = 0.9, 1e-10  # as in TensorFlow, for which Riquelme's recipe was set


@settings
class Training:
    every: PositiveCount  # rounds between fits
    dense_rounds: Count  # fit every round for this many first
    initial_pulls: Count  # of each arm, before the agent chooses
    steps: PositiveCount
    batch_size: PositiveCount | None  # rows drawn with replacement; None is every stored row
    window: PositiveCount | None  # only so many of the newest rows are stored
    loss: Literal["squared", "clamped", "log"]
    optimizer: Literal["adam", "rmsprop", "sgd"]
    lr: Positive
    lr_decay: NonNegative  # the rate is lr / (1 + lr_decay * steps taken)
    weight_decay: NonNegative
    decay_growth: Probability
    decay_to: Literal["zero", "initial"]
    clip: Positive | None  # the largest norm of a model's gradient

    def is_due(self, rounds: int) -> bool:
        return rounds <= self.dense_rounds or rounds % self.every == 0

    def rate(self, step: int) -> PerLane:
        return self.lr / (1 + self.lr_decay * step)

    def penalty(self, stored: PerLane) -> PerLane:
        """lam / n"""
        return self.weight_decay * stored ** (self.decay_growth - 1)

    def unused_settings(self) -> set[str]:
        unused = {"update.dense_rounds"} if self.every == 1 else set()
        return unused | ({"update.decay_to", "update.decay_growth"} if self.weight_decay == 0 else set())


class Trainer(Stateful):
    """Owns some models' parameters, [models, p], and their optimiser's state."""

    rebuilt = ("network", "training")

    def __init__(self, network: Network, training: Training, params: Tensor) -> None:
        self.network = network
        self.training = training
        self.params = params
        weights = network.weights(params)
        self.centre = weights.clone() if training.decay_to == "initial" else torch.zeros_like(weights)
        self.first = torch.zeros_like(weights)
        self.second = torch.full_like(weights, 1.0 if training.optimizer == "rmsprop" else 0.0)
        self.taken = 0

    def fit(self, batch: Batch, stored: PerLane, steps: int = 0) -> None:
        """A step on each of `steps` equal parts of the batch, by default `update.steps`. n is `stored`."""
        training, steps = self.training, steps or self.training.steps
        penalty = training.penalty(stored)
        fused_adam = getattr(self.network, "fused_adam", None)  # It takes all the steps in one call.
        is_plain_adam = training.optimizer == "adam" and training.clip is None
        state = (self.params, self.first, self.second, self.centre)
        if fused_adam and is_plain_adam:
            rates = [training.rate(step) for step in range(self.taken, self.taken + steps)]
            if fused_adam(state, batch, rates, penalty, self.taken):
                self.taken += steps
                return
        if is_plain_adam and self.network.backend == "kernel" and all(map(_suits_a_kernel, state)):
            from bandit_sweep.models.fused_adam import adam_step  # Numba is slow to load.

            for part in batch.split(steps):
                slope = self.network.gradient(self.params, part, self.taken)
                adam_step(
                    state, slope, training.rate(self.taken), penalty, self.taken, (BETA1, BETA2, EPSILON)
                )
                self.taken += 1
            return
        penalty = like(self.centre, penalty)
        for part in batch.split(steps):
            self._descend(self.slope(part, penalty=penalty))

    def slope(self, batch: Batch, *, penalty: PerLane) -> Tensor:
        """The gradient of the penalised loss, clipped, for one more step."""
        slope = self.network.gradient(self.params, batch, self.taken)
        on_host(self._count_step)
        offset = self.network.weights(self.params) - self.centre
        add_scaled(slope, penalty, offset)
        if self.training.clip is not None:
            share = slope.norm(dim=1, keepdim=True).reciprocal_().mul_(like(slope, self.training.clip))
            slope *= share.clamp_(max=1)
        return slope

    def _count_step(self) -> None:
        self.taken += 1

    def _stride(self) -> PerLane:
        """Minus the rate of the step just counted. Adam's also undoes its first moment's bias."""
        stride = -self.training.rate(self.taken - 1)
        return stride / (1 - BETA1**self.taken) if self.training.optimizer == "adam" else stride

    def _descend(self, slope: Tensor) -> None:
        weights = self.network.weights(self.params)
        stride = on_host(lambda: like(self.first, self._stride()))
        if self.training.optimizer == "sgd":
            add_scaled(weights, stride, slope)
        elif self.training.optimizer == "rmsprop":
            self.second.lerp_(slope.square(), 1 - RMSPROP_DECAY).clamp_(min=1e-30)  # clear of denormals
            weights.addcdiv_(slope * stride, (self.second + RMSPROP_EPSILON).sqrt_())
        else:
            self.first.lerp_(slope, 1 - BETA1)
            self.second.lerp_(slope.square(), 1 - BETA2)
            scale = (self.second / on_host(lambda: 1 - BETA2**self.taken)).sqrt_().add_(EPSILON)
            weights.addcdiv_(self.first * stride, scale)


def _suits_a_kernel(tensor: Tensor) -> bool:
    return tensor.dtype is torch.float32 and tensor.is_contiguous()
