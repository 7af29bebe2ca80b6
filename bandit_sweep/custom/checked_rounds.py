"""The rounds of a user's environment, checked against the contract of `Environment.round`."""

import functools
import itertools
import math
import reprlib
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.core.lanes import generator
from bandit_sweep.custom.environment import Environment
from bandit_sweep.custom.further_numbers import COSTS, OFFERED, Further, checked_further, on_offer
from bandit_sweep.custom.signatures import wanted_by
from bandit_sweep.errors import InputError

# docs/own-environment.md states these limits.
ARMS = 25_000
FEATURES = 1_000_000  # of one context, or an image's numbers
CONTEXT_NUMBERS = 50_000_000  # arms times features, where each arm has its own context

_PARTS = {"the context": np.float32, "the means": np.float64, "the rewards": np.float64}


class TooLargeError(InputError):
    """A round is past a limit. It is refused wherever it is met, also in a sample."""


class Round(NamedTuple):
    x: NDArray[np.floating]  # finite in float32, but as precise as it was given until it has been scaled
    means: NDArray[np.float64]  # -inf for an arm that is not on offer
    rewards: NDArray[np.float64]
    further: Further

    @property
    def per_arm(self) -> bool:
        return self.x.ndim == 2

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one context."""
        return self.x.shape[self.per_arm :]


class CheckedClass:
    """Calls the user's class. Whatever goes wrong is an InputError, whose cause is what the class raised."""

    def __init__(
        self, kind: type[Environment], options: Mapping[str, Any], costs: Sequence[float] | None
    ) -> None:
        """`costs` are those of `env.costs`, which hold in every round."""
        self.name, self._kind, self._options, self._costs = kind.__name__, kind, options, costs
        self._wanted = wanted_by("env", kind, options, supplied=("rng",))

    @functools.cached_property
    def example(self) -> Environment:
        """Seed 0's instance, from which attributes are read."""
        return self.of_period(0)

    @functools.cached_property
    def first(self) -> Round:
        """Seed 0's first round, whose shapes hold for all."""
        return self.first_of(self.example)

    @functools.cached_property
    def arm_names(self) -> list[str] | None:
        if (given := self.example.arm_names) is None:
            return None
        names = list(map(str, given)) if np.iterable(given) and not isinstance(given, str) else []
        if len(set(names)) < max(len(names), 1):
            raise InputError(
                f"{self.name}.arm_names should list a different name for each arm, not {given!r}"
            )
        return names

    def of_period(self, period: int) -> Environment:
        """An instance as seed 0 has after so many changes."""
        with GlobalStream(0, "env world", period):
            return self.new(generator(0, "env world", period))

    def first_of(self, instance: Environment) -> Round:
        with _users_code(), GlobalStream(0, "env rounds"):
            return self._round(instance, 0, generator(0, "env rounds"), None, np.inf)

    def new(self, rng: np.random.Generator) -> Environment:
        """Like `round`, it is called within a `GlobalStream`."""
        try:
            with _users_code():
                return self._kind(**self._options, **dict.fromkeys(self._wanted, rng))
        except Exception as error:
            raise InputError(f"{self.name} cannot be built: {_located(error)}") from error

    def round(self, instance: Environment, t: int, rng: np.random.Generator) -> Round:
        with _users_code():
            return self._round(instance, t, rng, self.first, np.inf)

    def run(self, seed: int, every: int | None = None, most_arms: float = np.inf) -> Iterator[Round]:
        """One seed's rounds, to be read by `next_rounds`. A new instance takes over every `every` rounds."""
        rng, period = generator(seed, "env rounds"), every or sys.maxsize
        for t in itertools.count():
            if t % period == 0:
                instance = self.new(generator(seed, "env world", t // period))
            yield self._round(instance, t, rng, self.first, most_arms)

    def _round(
        self, instance: Environment, t: int, rng: np.random.Generator, first: Round | None, most_arms: float
    ) -> Round:
        try:
            returned = instance.round(t, rng)
        except Exception as error:
            raise InputError(f"{self.name}, round {t}: {_located(error)}") from error
        try:
            return _checked(returned, first, most_arms, self.arm_names, self._costs)
        except InputError as fault:
            raise type(fault)(f"{self.name}, round {t}: {fault}") from None


def next_rounds(run: Iterator[Round], count: int, stream: GlobalStream) -> list[Round]:
    """`stream` is the run's own."""
    with _users_code(), stream:
        return list(itertools.islice(run, count))


def _users_code() -> torch.inference_mode:
    """Leaves inference mode, as the user's class may train a network of its own."""
    return torch.inference_mode(False)


def _located(error: Exception) -> str:
    """The error's text, with the last line that was reached in the user's own file."""
    _, *frames = places = traceback.extract_tb(error.__traceback__)
    place = [one for one in places if one.filename == (frames or places)[0].filename][-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def _checked(
    returned: Any,
    first: Round | None,
    most_arms: float,
    names: list[str] | None,
    costs: Sequence[float] | None,
) -> Round:
    """A copy of what was returned, which must be of the same kind as the `first` round."""
    has_more = isinstance(returned, tuple | list) and len(returned) == 4 and isinstance(returned[3], Mapping)
    if not isinstance(returned, tuple | list) or len(returned) != len(_PARTS) + has_more:
        raise InputError(
            f"should return the context, the means and the rewards, not {reprlib.repr(returned)}. A fourth "
            "item, if any, is a dict"
        )
    more: Mapping[Any, Any] = returned[3] if has_more else {}
    with suppress(AttributeError):  # Arrays are measured before they are copied, and lists only after.
        _check_shapes(returned[0].shape, returned[1].shape)
    x = _numbers("the context", returned[0])
    offered = on_offer(more[OFFERED], len(np.atleast_1d(returned[1])), names) if OFFERED in more else None
    means, rewards = (
        _numbers("the means", returned[1], offered),
        _numbers("the rewards", returned[2], offered),
    )
    one = Round(x, means if offered is None else np.where(offered, means, -np.inf), rewards, {})
    _check_shapes(x.shape, means.shape)
    if not (x.size and 1 <= x.ndim <= 3):
        raise InputError(f"the context has shape {x.shape}; it should be [features] or [arms, features]")
    if means.ndim != 1 or not means.size or rewards.shape != means.shape:
        shapes = f"the means have shape {means.shape} and the rewards {rewards.shape}"
        raise InputError(f"{shapes}; both should be [arms], with a number for each arm")
    if one.per_arm and len(x) != len(means):
        raise InputError(
            f"the context has shape {x.shape}, a row for each arm, but there are {len(means)} means"
        )
    if first and (one.per_arm, one.shape) != (first.per_arm, first.shape):
        raise InputError(f"the context has shape {x.shape}, and had {first.x.shape} in round 0")
    if first and not one.per_arm and len(means) != len(first.means):
        counts = f"there are {len(means)} arms, and were {len(first.means)} in round 0"
        raise InputError(f"{counts}; their number can vary only if the context is [arms, features]")
    if not one.per_arm and len(means) < 2:
        raise InputError("there is one arm, and should be at least two")
    if len(means) > most_arms:
        raise InputError(f"there are {len(means)} arms, and room for {most_arms}: raise its max_arms")
    for key, each in ("arm_names", names), ("env.costs", costs):
        if each is not None and len(each) != len(means):
            raise InputError(f"there are {len(means)} arms, and {key} has {len(each)} entries")
    if costs is not None and COSTS in more:
        raise InputError("it returns costs, and so env.costs should be null")
    if more or costs or (first and first.further):
        more = more if costs is None else {**more, COSTS: costs}
        one.further.update(checked_further(more, one.means > -np.inf, first.further if first else None))
    return one


def check_size(arms: int, features: int, per_arm: bool) -> None:
    if arms > ARMS:
        raise TooLargeError(f"there are {arms:,} arms: the limit is {ARMS:,}")
    if features > FEATURES:
        raise TooLargeError(f"a context has {features:,} features: the limit is {FEATURES:,}")
    if per_arm and arms * features > CONTEXT_NUMBERS:
        counts = f"{arms:,} arms have {features:,} features each"
        raise TooLargeError(f"{counts}: the limit is {CONTEXT_NUMBERS:,} numbers a round")


def _check_shapes(x: tuple[int, ...], means: tuple[int, ...]) -> None:
    if len(x) == 2:
        check_size(*x, per_arm=True)
    else:
        check_size(means[0] if means else 1, math.prod(x), per_arm=False)


def _numbers(part: str, given: Any, offered: NDArray[np.bool_] | None = None) -> NDArray[Any]:
    """An arm that is not `offered` gets 0, whatever number it was given."""
    try:
        with np.errstate(over="ignore"):
            exact = np.asarray(given)
            if offered is not None and exact.shape == offered.shape:
                exact = np.where(offered, exact, 0)
            array = exact.astype(_PARTS[part], casting="same_kind")
    except (TypeError, ValueError, RuntimeError):  # a tensor that requires a gradient raises the last
        raise InputError(f"{part} should be an array of numbers, not {reprlib.repr(given)}") from None
    if not np.isfinite(array).all():
        bad = exact[~np.isfinite(array)].flat[0]
        finite = "finite in float32" if np.isfinite(bad) else "finite"
        raise InputError(f"{part} should be {finite}, but one number is {bad}")
    return array if np.can_cast(exact.dtype, array.dtype) else exact.astype(np.float64)
