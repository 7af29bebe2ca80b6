"""Serves a user's `Environment` in blocks: an instance for each seed, each of which fails alone."""

import copy
import functools
import inspect
import math
import traceback
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.custom.checked_rounds import CheckedClass, Round, TooLargeError, check_size, next_rounds
from bandit_sweep.custom.context_scale import ContextScale, scale_of
from bandit_sweep.custom.environment import Environment
from bandit_sweep.custom.environment_sample import draw_sample
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment, each_round
from bandit_sweep.errors import InputError

_SWITCHES = ("scale_rewards", "scale_contexts")  # keys that the class is given only if it names them
_LARGE_SAMPLE = 32_768  # rounds
_LARGE_SAMPLE_REWARDS = 2**25  # so with very many arms it has fewer rounds
_FIRST_ROUNDS = 8  # so many are drawn twice before any run starts, and must agree
_REDRAWS = 32  # so many instances with the same means show that drift would change nothing
_HEADROOM = 2  # times the most arms in the sample, where their number varies
_BLOCK_NUMBERS = 2**24  # in a block, over all lanes, unless one round has more


class _Served(NamedTuple):
    """One seed's rounds of a block, end to end."""

    x: NDArray[np.float32]
    means: NDArray[np.float64]
    rewards: NDArray[np.float64]
    sizes: list[int]  # each round's number of arms


class EnvironmentAdapter(LiveEnvironment):
    def __init__(self, kind: type[Environment], options: Mapping[str, Any]) -> None:
        self._switches = {name: options.get(name) for name in _SWITCHES}
        for name, value in self._switches.items():
            if not isinstance(value, bool | None):
                raise InputError(f"env.{name}={value}: should be true or false")
        self._withheld = self._switches.keys() - inspect.signature(kind).parameters.keys()
        self._class = CheckedClass(
            kind, {k: value for k, value in options.items() if k not in self._withheld}
        )
        self._sample = functools.cache(functools.partial(draw_sample, self._class))
        self._context_scale: ContextScale | None = None  # Only the copy that is scaled has one.

    def problem(self, rounds: int | None) -> Problem:
        rounds, first = rounds or self._count("horizon"), self._class.first
        self._try_first_rounds(min(rounds, _FIRST_ROUNDS))
        shape = self._context_scale.shape_of(first.shape) if self._context_scale else first.shape
        return Problem(self._arms(rounds), shape, first.per_arm, rounds)

    def describe(self) -> DataDescription:
        return DataDescription(checksum="", preprocessing=f"simulated by {self._class.name}")

    def reward_scale(self) -> RewardScale | None:
        if not self._is_on("scale_rewards"):
            return None
        sample = self._sample(self._count("horizon"))
        if sample.pays_alike:  # such as clicks too rare for the usual sample
            rounds = min(_LARGE_SAMPLE, _LARGE_SAMPLE_REWARDS // max(sample.sizes))
            sample = self._sample(self._count("horizon"), rounds)
        scale = sample.reward_scale
        return None if scale.changes_nothing else scale

    def unused_settings(self) -> set[str]:
        """Of that key, a run's settings state only whether it has the contexts scaled."""
        return {"env.scale_contexts"} if "scale_contexts" in self._withheld else set()

    def scales_contexts(self) -> bool:
        return self._is_on("scale_contexts") and self._scaled._context_scale is not None

    def with_scaled_contexts(self) -> Self:
        return self._scaled

    @functools.cached_property
    def _scaled(self) -> Self:
        scaled = copy.copy(self)
        scaled._context_scale = scale_of(self._sample(self._count("horizon")).contexts)
        return scaled

    def _is_on(self, switch: str) -> bool:
        """The key wins over the class's attribute."""
        key = self._switches[switch]
        return bool(getattr(self._class.example, switch) if key is None else key)

    def why_no_drift(self, problem: Problem) -> str | None:
        if not problem.per_arm:
            return None
        for period in range(1, _REDRAWS):
            means = self._class.first_of(self._class.of_period(period)).means
            if not np.array_equal(means, self._class.first.means):
                return None
        return "each arm has its own context, and the constructor draws no reward function from `rng`"

    def open(self, lanes: Lanes, rounds: int) -> Callable[[int], Block]:
        return self._blocks(lanes, rounds, None)

    def open_drifting(self, lanes: Lanes, rounds: int, every: int) -> Callable[[int], Block]:
        """Per-arm contexts have no fixed arms to rotate, so each period gets a new instance."""
        return self._blocks(lanes, rounds, every)

    def block_rounds(self, lanes: Lanes, rounds: int) -> int:
        """Large rounds come in shorter blocks. That changes no result, as a run's rounds are one stream."""
        arms, first = self._arms(rounds), self._class.first
        numbers = 4 * arms + math.prod(first.shape) * (arms if first.per_arm else 1)  # a float64 counts twice
        return min(max(_BLOCK_NUMBERS // (len(lanes) * numbers), 1), BLOCK_ROUNDS)

    def _blocks(self, lanes: Lanes, rounds: int, every: int | None) -> Callable[[int], Block]:
        """An instance may remember its earlier rounds, so any block is reached by drawing those before it."""
        most_arms, length = self._arms(rounds), self.block_rounds(lanes, rounds)
        per_arm = self._class.first.per_arm

        def run_of(seed: int) -> Iterator[Round]:
            if not every or per_arm:
                return self._class.run(seed, every, most_arms)
            return (_rotated(one, t // every) for t, one in enumerate(self._class.run(seed)))

        def in_order() -> Iterator[tuple[int, Block]]:
            runs = {seed: run_of(seed) for seed in lanes.distinct_seeds}
            streams = {seed: GlobalStream(seed, "env") for seed in runs}
            faults: dict[int, tuple[str, BaseException]] = {}
            for index, start in enumerate(range(0, rounds, length)):
                count, drawn = min(length, rounds - start), []
                for seed, run in runs.items():
                    try:
                        served = next_rounds(run, count, streams[seed])
                    except InputError as error:
                        served, fault = [], (_with_traceback(error), error.__cause__ or error)
                        faults |= {lane: fault for lane, own in enumerate(lanes.seeds) if own == seed}
                    drawn.append(
                        self._as_shown(served or [self._class.first] * count)
                    )  # filler, if it failed
                yield index, _stacked(drawn, lanes, per_arm)._replace(faults=dict(faults))

        blocks, reached = in_order(), -1

        @functools.lru_cache(1)
        def block(index: int) -> Block:
            nonlocal blocks, reached
            if index <= reached:
                blocks = in_order()
            reached = index
            return next(one for place, one in blocks if place == index)

        return block

    def _as_shown(self, rounds: list[Round]) -> _Served:
        xs, means, rewards = zip(*rounds, strict=True)
        join: Callable[..., NDArray[Any]] = np.concatenate if rounds[0].per_arm else np.array
        x = self._context_scale(join(xs)) if self._context_scale else join(xs, dtype=np.float32)
        return _Served(x, np.concatenate(means), np.concatenate(rewards), [len(one) for one in means])

    def _count(self, name: str) -> int:
        value = getattr(self._class.example, name)
        whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if not whole or isinstance(value, bool) or value < 1:
            raise InputError(f"{self._class.name}.{name} is {value!r}, and should be a whole number from 1")
        return int(value)

    def _try_first_rounds(self, count: int) -> None:
        """Refuses randomness that no seed reaches, which would give each agent different rounds."""
        tries = [next_rounds(self._class.run(0), count, GlobalStream(0, "env")) for _ in range(2)]
        for t, (one, again) in enumerate(zip(*tries, strict=True)):
            pairs = zip(one, again, strict=True)
            if not all(a.shape == b.shape and np.allclose(a, b, 1e-6, 0) for a, b in pairs):
                raise InputError(
                    f"{self._class.name}, round {t}: it came out differently when it was drawn again. "
                    "Take all randomness from `rng`, also in the constructor"
                )

    def _arms(self, rounds: int) -> int:
        """The most arms in a round. It shapes the agents' random streams, so no seed may change it."""
        if not self._class.first.per_arm:
            return len(self._class.first.means)
        if self._class.example.max_arms is not None:
            arms = self._count("max_arms")
            try:
                check_size(arms, self._class.first.x.shape[1], per_arm=True)
            except TooLargeError as fault:
                raise InputError(f"{self._class.name}.max_arms says that {fault}") from None
            return arms
        sizes = self._sample(max(rounds, self._count("horizon"))).sizes
        return max(sizes) * (_HEADROOM if len(sizes) > 1 else 1)


def _rotated(one: Round, changes: int) -> Round:
    """After each change, an arm's rewards have passed to the next arm."""
    return one._replace(means=np.roll(one.means, changes), rewards=np.roll(one.rewards, changes))


def _with_traceback(error: InputError) -> str:
    return "".join(traceback.format_exception(error.__cause__) if error.__cause__ else []) + str(error)


def _stacked(drawn: list[_Served], lanes: Lanes, per_arm: bool) -> Block:
    """`drawn` has the rounds of each distinct seed. Pools are padded to the largest."""
    xs, all_means, all_rewards, all_sizes = zip(*drawn, strict=True)
    sizes = np.array(all_sizes)
    offered = np.arange(sizes.max()) < sizes[..., None]  # [seeds, rounds, arms]

    def padded(values: tuple[Any, ...], filler: float) -> torch.Tensor:
        wide = np.full(offered.shape + values[0].shape[1:], filler, values[0].dtype)
        wide[offered] = np.concatenate(values)
        return lanes.spread(list(wide))

    means, rewards = padded(all_means, -np.inf), padded(all_rewards, 0)
    x = padded(xs, 0) if per_arm else lanes.spread(list(xs))
    if offered.all():
        return Block(each_round(x, per_arm), means, rewards)
    mask, widths = lanes.spread(list(offered)), sizes.max(0).tolist()

    def contexts(step: int) -> Contexts:
        pool = np.s_[:, step : step + 1, : widths[step]]
        return Contexts(x[pool].contiguous(), True, mask[pool].contiguous())

    return Block(contexts, means, rewards)
