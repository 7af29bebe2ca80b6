"""Ranking as a bandit: a round draws a query, whose documents are the arms and pay their relevance."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.settings import FilePath, PositiveCount, settings
from bandit_sweep.data import sources
from bandit_sweep.data.cache import digest
from bandit_sweep.data.user_tables.file_settings import Encoding, users_file
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment, UsersRewards
from bandit_sweep.features.kind import Coding, Scaling
from bandit_sweep.formats.letor import Queries, load_queries


@settings
class Letor(LiveEnvironment):
    """Queries are drawn with replacement. A subclass supplies `files`."""

    horizon: PositiveCount | None  # None: as many rounds as there are queries
    scaling: Scaling
    intercept: bool

    @property
    @abstractmethod
    def files(self) -> list[sources.File]: ...

    @property
    def coding(self) -> Coding:
        return Coding(coding="one_hot", scaling=self.scaling, intercept=self.intercept)

    @cached_property
    def queries(self) -> Queries:
        return load_queries(self.files, getattr(self, "encoding", "utf-8"), self.coding)

    @cached_property
    def sizes(self) -> NDArray[Any]:
        return np.diff(self.queries.starts)

    def problem(self, rounds: int | None) -> Problem:
        rounds = rounds or self.horizon or len(self.sizes)
        return Problem(int(self.sizes.max()), self.queries.x.shape[1:], per_arm=True, rounds=rounds)

    def describe(self) -> DataDescription:
        return DataDescription(
            checksum=digest([file.sha256 for file in self.files]),
            preprocessing=f"queries drawn with replacement, {self.coding.preprocessing(categories=False)}",
            files=[file.record() for file in self.files],
            rows=len(self.queries.x),
            sample=bool(self.warnings()),
            details={"queries": len(self.sizes)},
        )

    def notes(self) -> list[str]:
        x, relevance, *_ = self.queries
        return [
            f"{len(self.sizes):,} queries of {self.sizes.min():,} to {self.sizes.max():,} documents "
            f"({len(x):,} in all), {x.shape[1] - self.intercept:,} features, relevance "
            f"{relevance.min():g} to {relevance.max():g}"
        ]

    def unused_settings(self) -> set[str]:
        return {"env.path", "env.data", "env.horizon"} | super().unused_settings()

    def resident_bytes(self) -> int:
        return self.queries.x.nbytes

    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        x, queries = lanes.put(self.queries.x), self.queries

        def block(index: int) -> Block:
            count = min(BLOCK_ROUNDS, rounds - index * BLOCK_ROUNDS)
            drawn, places = self._draw(lanes.seeds, index, count)
            widths, offered = self.sizes[drawn].max(0).tolist(), places >= 0
            rows = queries.documents[queries.starts[drawn, None] + places * offered]  # padded with the first
            relevance = queries.relevance[rows]
            documents, mask = lanes.put(rows), lanes.put(offered)

            def contexts(step: int) -> Contexts:
                pool = (slice(None), slice(step, step + 1), slice(widths[step]))
                return Contexts(torch.embedding(x, documents[pool]), True, mask[pool].contiguous())

            means = lanes.put(np.where(offered, relevance, -np.inf))
            labels = {"arm": lanes.put(places), "document": documents}
            return Block(contexts, means, lanes.put(relevance), labels=labels)

        return block

    def _draw(self, seeds: tuple[int, ...], index: int, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Queries [lanes, rounds], and their documents' places in the file's list [lanes, rounds, arms],
        padded with -1. These are shuffled, as files often list the relevant ones first."""
        generators = [generator(seed, "env queries", index) for seed in seeds]
        drawn = np.stack([rng.integers(len(self.sizes), size=BLOCK_ROUNDS)[:count] for rng in generators])
        places = np.full((*drawn.shape, self.sizes[drawn].max()), -1)
        for rng, sizes, pools in zip(generators, self.sizes[drawn].tolist(), places, strict=True):
            for size, pool in zip(sizes, pools, strict=True):
                pool[:size] = rng.permutation(size)
        return drawn, places


@settings
class Ranking(UsersRewards, Letor):
    path: FilePath
    encoding: Encoding | None
    scale_rewards: bool

    @cached_property
    def files(self) -> list[sources.File]:
        return [users_file("env.path", self.path)]

    def all_rewards(self) -> NDArray[Any]:
        return self.queries.relevance


@settings
class Web10K(Letor):
    data: tuple[sources.Source, ...]

    @cached_property
    def files(self) -> list[sources.File]:
        """Whichever parts of the fold are there; if none is, the message says where to get the first."""
        return sources.locate([source for source in self.data if sources.find(source)] or self.data)

    def warnings(self) -> list[str]:
        absent = [
            source.name for source in self.data if source.name not in {file.name for file in self.files}
        ]
        doubts = sources.doubts([file.record() for file in self.files])
        return [f"{name} is not there, so its queries are left out" for name in absent] + doubts
