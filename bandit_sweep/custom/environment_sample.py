"""A sample of a user's rounds, the same for every agent and seed. It sets the scales and the most arms."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.core.lanes import generator
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.custom.checked_rounds import CheckedClass, TooLargeError
from bandit_sweep.custom.context_scale import Floats
from bandit_sweep.errors import InputError

_SAMPLED_RUNS = 4  # instances
_LEAST_ROUNDS = 1024  # over all those runs
_WHOLE_HORIZON = 4096  # the sample has every round of a horizon up to this
_CONTEXT_NUMBERS = 2**22  # in the contexts that are kept, within these bounds on how many those are:
_LEAST_CONTEXTS, _MOST_CONTEXTS = 16, 16_384


class Sample(NamedTuple):
    sizes: set[int]  # the numbers of arms in its rounds
    reward_scale: RewardScale
    pays_alike: bool
    contexts: Floats  # some of them, of any arm: [contexts, *shape]


def draw_sample(checked: CheckedClass, horizon: int, least: int = _LEAST_ROUNDS) -> Sample:
    """Of rounds from all over the horizon. A run reports any bad round later."""
    times = np.linspace(0, horizon - 1, max(min(horizon, _WHOLE_HORIZON), least)).round().astype(int)
    parts = np.array_split(generator(0, "env sample").permutation(times), _SAMPLED_RUNS)
    first, picker = checked.first, generator(0, "env sampled contexts")
    room = min(max(_CONTEXT_NUMBERS // math.prod(first.shape), _LEAST_CONTEXTS), _MOST_CONTEXTS)
    is_kept, a_round = iter(picker.permutation(len(times)) < room), max(room // len(times), 1)
    sizes, rewards, contexts = {len(first.means)}, [first.rewards[first.means > -np.inf]], []
    for run, part in enumerate(parts):
        rng = generator(0, "env sampled run", run)
        with _left_to_a_run(), GlobalStream(0, "env sampled run", run):
            instance = checked.new(rng)
            for t in sorted(part.tolist()):
                with _left_to_a_run():
                    x, means, paid, _ = checked.round(instance, t, rng)
                    sizes.add(len(means))
                    rewards.append(paid[means > -np.inf])
                    if next(is_kept):
                        contexts.append(x[picker.permutation(len(x))[:a_round]] if first.per_arm else x[None])
    together = np.concatenate(rewards)
    rewards.clear()
    kept = np.concatenate(contexts or [first.x.reshape(-1, *first.shape)], dtype=np.float64)
    return Sample(sizes, RewardScale.of(together), bool((together == together[0]).all()), kept)


@contextmanager
def _left_to_a_run() -> Iterator[None]:
    try:
        yield
    except TooLargeError:
        raise
    except InputError:
        pass
