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
from bandit_sweep.core.settings import checked
from bandit_sweep.core.spending import NO_COSTS, Spending
from bandit_sweep.custom.checked_rounds import CheckedClass, Round, TooLargeError, check_size, next_rounds
from bandit_sweep.custom.context_scale import ContextScale, scale_of
from bandit_sweep.custom.environment import Environment
from bandit_sweep.custom.environment_sample import draw_sample
from bandit_sweep.custom.further_numbers import COSTS, Further
from bandit_sweep.custom.signatures import takes
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment, each_round
from bandit_sweep.envs.shared.costs import ListPrices, SpendingKeys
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
    further: Further
    sizes: list[int]  # each round's number of arms


class EnvironmentAdapter(LiveEnvironment):
    def __init__(self, kind: type[Environment], options: Mapping[str, Any]) -> None:
        self._switches = {name: options.get(name) for name in _SWITCHES}
        for name, value in self._switches.items():
            if not isinstance(value, bool | None):
                raise InputError(f"env.{name}={value}: should be true or false")
        self._withheld = self._switches.keys() - inspect.signature(kind).parameters.keys()
        self._of_costs = {
            name: options.get(name, NO_COSTS[name]) for name in NO_COSTS if not takes(kind, name)
        }
        self._prices = checked(ListPrices, "env.", NO_COSTS | self._of_costs)
        self._options = options
        own = {
            name: value for name, value in options.items() if name not in {*self._withheld, *self._of_costs}
        }
        self._class = CheckedClass(kind, own, self._prices.costs)
        self._sample = functools.cache(functools.partial(draw_sample, self._class))
        self._context_scale: ContextScale | None = None  # Only the copy that is scaled has one.

    def problem(self, rounds: int | None) -> Problem:
        rounds, first = rounds or self._count("horizon"), self._class.first
        if self._has_costs:  # These keys count also where the class takes them.
            checked(
                SpendingKeys, "env.", {key: self._options.get(key, NO_COSTS[key]) for key in Spending._fields}
            )
        else:
            self._prices.refuse_without_costs(
                f"have {self._class.name}.round return them, or add 'env.costs=[...]', a number an arm"
            )
        self._try_first_rounds(min(rounds, _FIRST_ROUNDS))
        shape = self._context_scale.shape_of(first.shape) if self._context_scale else first.shape
        return Problem(self._arms(rounds), shape, first.per_arm, rounds)

    def describe(self) -> DataDescription:
        return DataDescription(
            checksum="",
            preprocessing=f"rounds from the class {self._class.name}",
            arm_names=self._class.arm_names,
            details={"has_costs": True} if self._has_costs else {},
        )

    @property
    def _has_costs(self) -> bool:
        return COSTS in self._class.first.further

    def lane_keys(self) -> set[str]:
        return super().lane_keys() & {f"env.{name}" for name in self._of_costs}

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
        """Of `scale_contexts`, a run's settings state only whether it has the contexts scaled."""
        unused = self._withheld & {"scale_contexts"}
        return {f"env.{name}" for name in (unused if self._has_costs else {*unused, *self._of_costs})}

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
        if not self._class.first.per_arm:
            return super().open_drifting(lanes, rounds, every)
        return self._blocks(lanes, rounds, every)

    def block_rounds(self, lanes: Lanes, rounds: int) -> int:
        """Large rounds come in shorter blocks. That changes no result, as a run's rounds are one stream."""
        arms, first = self._arms(rounds), self._class.first
        numbers = 2 * (2 + len(first.further)) * arms  # A float64 counts twice.
        numbers += math.prod(first.shape) * (arms if first.per_arm else 1)
        return min(max(_BLOCK_NUMBERS // (len(lanes) * numbers), 1), BLOCK_ROUNDS)

    def _blocks(self, lanes: Lanes, rounds: int, every: int | None) -> Callable[[int], Block]:
        """An instance may remember its earlier rounds, so any block is reached by drawing those before it."""
        most_arms, length = self._arms(rounds), self.block_rounds(lanes, rounds)
        per_arm = self._class.first.per_arm

        def in_order() -> Iterator[tuple[int, Block]]:
            runs = {seed: self._class.run(seed, every, most_arms) for seed in lanes.distinct_seeds}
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
        xs, means, rewards, further = zip(*rounds, strict=True)
        join: Callable[..., NDArray[Any]] = np.concatenate if rounds[0].per_arm else np.array
        x = self._context_scale(join(xs)) if self._context_scale else join(xs, dtype=np.float32)
        joined = {name: np.concatenate([one[name] for one in further]) for name in further[0]}
        return _Served(x, np.concatenate(means), np.concatenate(rewards), joined, [len(one) for one in means])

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
            pairs = [
                *zip(one[:3], again[:3], strict=True),
                *((a, again.further[k]) for k, a in one.further.items()),
            ]
            if not all(a.shape == b.shape and np.allclose(a, b, 1e-6, 0, equal_nan=True) for a, b in pairs):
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


def _with_traceback(error: InputError) -> str:
    return "".join(traceback.format_exception(error.__cause__) if error.__cause__ else []) + str(error)


def _stacked(drawn: list[_Served], lanes: Lanes, per_arm: bool) -> Block:
    """`drawn` has the rounds of each distinct seed. Pools are padded to the largest."""
    xs, all_means, all_rewards, further, all_sizes = zip(*drawn, strict=True)
    sizes = np.array(all_sizes)
    in_pool = np.arange(sizes.max()) < sizes[..., None]  # [seeds, rounds, arms]

    def padded(values: tuple[Any, ...], filler: float) -> torch.Tensor:
        wide = np.full(in_pool.shape + values[0].shape[1:], filler, values[0].dtype)
        wide[in_pool] = np.concatenate(values)
        return lanes.spread(list(wide))

    means, rewards = padded(all_means, -np.inf), padded(all_rewards, 0)
    x = padded(xs, 0) if per_arm else lanes.spread(list(xs))
    labels = {name: padded(tuple(one[name] for one in further), 0) for name in further[0]}
    costs, mask = labels.pop(COSTS, None), means > -np.inf
    if in_pool.all():
        lacks_some = min(map(np.min, all_means)) == -np.inf
        return Block(
            each_round(x, per_arm, mask if lacks_some else None), means, rewards, labels=labels, costs=costs
        )
    widths = sizes.max(0).tolist()

    def contexts(step: int) -> Contexts:
        pool = np.s_[:, step : step + 1, : widths[step]]
        return Contexts(x[pool].contiguous(), True, mask[pool].contiguous())

    return Block(contexts, means, rewards, labels=labels, costs=costs)
