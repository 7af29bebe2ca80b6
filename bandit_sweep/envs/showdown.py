"""The problems of Riquelme, Tucker and Snoek (2018) that come from data but are not classification."""

import math
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.settings import settings
from bandit_sweep.data import sources
from bandit_sweep.envs.published import Classification, Delimited, Published
from bandit_sweep.envs.shared.base import block_noise
from bandit_sweep.envs.shared.rows import RewardTable
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Column
from bandit_sweep.formats import published_table

_MEAL, _POISONING = 5.0, -35.0
_ARMS = 8  # of Jester and Financial
_JOKES = 40


@settings
class MushroomRisk(Classification):
    """Pass, for 0, or eat: an edible mushroom pays 5, and a poisonous one 5 or -35 with equal chance.

    Rows are drawn with replacement, so a run can be of any length.
    """

    def load(self) -> RewardTable:
        x, labels, description, *_ = super().load()
        eating = np.where(labels == self.data.classes.index("e"), _MEAL, (_MEAL + _POISONING) / 2)
        means = np.stack([np.zeros(len(x)), eating], 1)
        return RewardTable(x, means, replace(description, arm_names=["pass", "eat"]))

    def preprocessing(self, categories: bool = True) -> str:
        return super().preprocessing(categories).replace("shuffled", "drawn with replacement")

    def most_rounds(self) -> float:
        return math.inf

    def order(self, rng: np.random.Generator, rounds: int) -> NDArray[np.int64]:
        rows = len(self.rows.x)
        return rng.integers(rows, size=rounds) if self.shuffle else np.arange(rounds) % rows

    def pay(self, means: Tensor, lanes: Lanes, index: int) -> Tensor:
        gamble = block_noise(lanes, index, means).sign() * (_MEAL - _POISONING) / 2
        return torch.where(means < 0, means + gamble, means)


@settings
class Jester(Published):
    """A user's ratings of 32 jokes are the context, and those of 8 more are the arms' rewards."""

    data: sources.Source
    shuffle_jokes: bool  # each seed picks its own 8; otherwise they are the file's last columns

    varies_by_seed: ClassVar[bool] = True

    def files(self) -> tuple[sources.Source, ...]:
        return (self.data,)

    @cached_property
    def _file(self) -> sources.File:
        return sources.locate([self.data])[0]

    @cached_property
    def _ratings(self) -> NDArray[np.float64]:
        try:
            ratings = np.lib.format.open_memmap(self._file.path, mode="r").astype(np.float64)
        except ValueError:
            raise sources.damaged(self._file, "it is not a whole NumPy array of numbers") from None
        if ratings.shape[1:] != (_JOKES,) or not len(ratings) or not (np.abs(ratings) <= 10).all():
            raise sources.damaged(self._file, f"a row should be {_JOKES} ratings from -10 to 10")
        return np.asarray(ratings)

    def load(self) -> RewardTable:
        return self._split(np.arange(_JOKES))

    def rows_of(self, seed: int) -> RewardTable:
        if not self.shuffle_jokes:
            return self.rows
        return self._split(generator(seed, "env jokes").permutation(_JOKES))

    def _split(self, jokes: NDArray[np.int64]) -> RewardTable:
        columns = [Column(str(joke), self._ratings[:, joke]) for joke in jokes[:-_ARMS]]
        choice = "chosen by the seed" if self.shuffle_jokes else "the last columns"
        description = DataDescription(
            checksum=self._file.sha256,
            preprocessing=f"{self.preprocessing(categories=False)}; the arms' jokes are {choice}",
            files=[self._file.record()],
            rows=len(self._ratings),
            sample=not self._file.publishers,
            arm_names=[f"joke {arm}" for arm in range(_ARMS)],
        )
        x = Encoding.fit(columns, self).transform(columns)
        return RewardTable(x, self._ratings[:, jokes[-_ARMS:]], description)


@settings
class Financial(Delimited):
    """A day's price changes are the context. Each seed draws 8 portfolios of unit length as its arms."""

    data: published_table.TableLayout

    varies_by_seed: ClassVar[bool] = True

    @property
    def layout(self) -> published_table.TableLayout:
        return self.data

    @cached_property
    def _days(self) -> RewardTable:
        return super().load()

    def load(self) -> RewardTable:
        return self.rows_of(seed=0)

    def rows_of(self, seed: int) -> RewardTable:
        x, changes, description, *_ = self._days  # rewards come from the raw changes, however x is scaled
        portfolios = generator(seed, "env portfolios").uniform(-1, 1, (changes.shape[1], _ARMS))
        means = np.einsum("rs,sa->ra", changes, portfolios / np.linalg.norm(portfolios, axis=0))
        names = [f"portfolio {arm}" for arm in range(_ARMS)]
        return RewardTable(x, means, replace(description, arm_names=names))

    def pay(self, means: Tensor, lanes: Lanes, index: int) -> Tensor:
        deviations = 0.01 * torch.arange(1, _ARMS + 1, device=lanes.device, dtype=torch.float64)
        return means + deviations * block_noise(lanes, index, means)
