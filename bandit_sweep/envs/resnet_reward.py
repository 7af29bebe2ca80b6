"""The ROFU paper's second simulation: images of noise, and a CIFAR-10 classifier's logits as means."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import NonNegative, PositiveCount, settings
from bandit_sweep.data import sources
from bandit_sweep.data.cache import CacheEntry, Writer, cached
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment, block_noise, each_round
from bandit_sweep.envs.shared.pretraining import seeded, train
from bandit_sweep.errors import InputError
from bandit_sweep.formats import cifar
from bandit_sweep.models.resnet import ResNet

_RECIPE: dict[str, Any] = {"version": 1, "batch_size": 64, "lr": 0.005}
_CHUNK = 32  # images scored at once, and always this many: the batch's size changes the rounding


@settings
class ResNetReward(LiveEnvironment):
    """The classifier is trained once, on the CPU, and serves every seed."""

    horizon: PositiveCount
    noise_variance: NonNegative
    image_size: Annotated[PositiveCount, Field(ge=8, le=256)]  # of the contexts; training is at 32
    depth: PositiveCount
    width: PositiveCount
    epochs: PositiveCount

    def __post_init__(self) -> None:
        if self.depth < 8 or self.depth % 6 != 2:
            raise InputError(f"env.depth={self.depth}: should be 6n + 2, such as 8, 14, 20 or 32")

    def problem(self, rounds: int | None) -> Problem:
        self.describe()  # this trains the network at planning, not during a run
        shape = (3, self.image_size, self.image_size)
        return Problem(len(cifar.CLASSES), shape, per_arm=False, rounds=rounds or self.horizon)

    def describe(self) -> DataDescription:
        facts = self._trained.facts
        return DataDescription(
            checksum=facts["network_sha256"],  # the rounds come from the network, whose bits vary by machine
            preprocessing=f"simulated: pixels uniform in [0, 1), means from a ResNet-{self.depth} with "
            f"{facts['accuracy']:.1%} held-out accuracy on CIFAR-10",
            files=[file.record() for file in self._files],
            rows=facts["images"],
            sample=facts["images"] < cifar.IMAGES or not all(file.publishers for file in self._files),
            arm_names=cifar.CLASSES,
            details={name: facts[name] for name in ("network_sha256", "accuracy")},
        )

    def downloads(self) -> list[str]:
        return sources.downloads(cifar.batches())

    def notes(self) -> list[str]:
        return [self.describe().preprocessing]

    def warnings(self) -> list[str]:
        images = self._trained.facts["images"]
        if images < cifar.IMAGES:
            return [f"the data hold only {images:,} of CIFAR-10's {cifar.IMAGES:,} training images"]
        return sources.doubts(self.describe().files)

    def unused_settings(self) -> set[str]:
        return {"env.horizon"}

    def resident_bytes(self) -> int:
        return sum(array.nbytes for array in self._trained.arrays.values())

    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        network = self._network().eval().requires_grad_(False)
        shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
        weights = {name: torch.from_numpy(self._trained.arrays[name]).view(shapes[name]) for name in shapes}
        network.load_state_dict(weights)
        network.to(lanes.device)
        shape = self.problem(rounds).shape

        def block(index: int) -> Block:
            kept = min(rounds - index * BLOCK_ROUNDS, BLOCK_ROUNDS)
            count = kept + -kept % _CHUNK
            x = lanes.draw("env images", lambda rng: rng.random((count, *shape), np.float32), index)
            logits = torch.cat([network(_centred(chunk)) for chunk in x.flatten(0, 1).split(_CHUNK)])
            means = logits.view(len(lanes), count, -1)[:, :kept].double()
            rewards = means + self.noise_variance**0.5 * block_noise(lanes, index, means)
            return Block(each_round(x[:, :kept], per_arm=False), means, rewards)

        return block

    @cached_property
    def _files(self) -> list[sources.File]:
        return sources.locate(cifar.batches())

    @cached_property
    def _trained(self) -> CacheEntry:
        key = {"files": [file.sha256 for file in self._files], "size": [self.depth, self.width, self.epochs]}
        return cached("resnet", key | _RECIPE, self._train)

    def _network(self) -> nn.Module:
        with seeded():
            return ResNet(cifar.SHAPE, len(cifar.CLASSES), self.depth, self.width)

    def _train(self, writer: Writer) -> dict[str, Any]:
        """Fits the first nine tenths of the images, mirrored at random, and scores the rest."""
        with seeded():
            pixels, labels = map(torch.from_numpy, cifar.read(self._files))
            seen = len(labels) - len(labels) // 10
            network = self._network()
            order = torch.cat([torch.randperm(seen) for _ in range(self.epochs)])
            batches = order.split(_RECIPE["batch_size"])
            remaining = iter(batches)

            def loss() -> Tensor:
                batch = next(remaining)
                images = _centred(pixels[batch] / 255)
                images = torch.where(torch.rand(len(batch), 1, 1, 1) < 0.5, images.flip(3), images)
                return nn.functional.cross_entropy(network(images), labels[batch])

            train(network, loss, len(batches), _RECIPE["lr"], f"Training ResNet-{self.depth} on CIFAR-10")
        held_out = pixels[seen:].split(_CHUNK)
        guesses = torch.cat([network(_centred(chunk / 255)).argmax(1) for chunk in held_out])
        weights = hashlib.sha256()
        for name, tensor in network.state_dict().items():
            writer.append(name, tensor.numpy().ravel())
            weights.update(tensor.numpy().tobytes())
        accuracy = (guesses == labels[seen:]).double().mean().item()
        return {"network_sha256": weights.hexdigest(), "accuracy": accuracy, "images": len(labels)}


def _centred(images: Tensor) -> Tensor:
    """Pixels in [0, 1], brought to about mean 0 and deviation 1."""
    return (images - 0.5) * 4
