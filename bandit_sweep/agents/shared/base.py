"""The lane interface that the engine plays. It is internal; users subclass `bandit_sweep.Agent`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import PerLane
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.backends import arm_chooser
from bandit_sweep.models.ridge import Ridge
from bandit_sweep.models.ties import shared_among_best


class Choice(NamedTuple):
    arms: Tensor  # [lanes, events]; a valid index even in a broken lane
    health: Tensor  # [lanes, events]; finite exactly where every score was
    columns: Mapping[str, Tensor] = {}  # further results, each [lanes, events]
    scores: Tensor | None = None  # [lanes, events, arms], if `arms` are simply the best of them


class LaneAgent(Stateful, ABC):
    """One algorithm, played for every lane at once.

    Building one only checks its settings; `start` makes its state. Each round the engine calls `draw`,
    then `select` (in replay, many times), then `update`. Where rewards are held back it calls `update_late`
    instead, for each as it arrives.
    """

    resumable = True  # whether `state_dict` holds all that it has learned
    scaled_rewards = True  # whether it is shown rewards on the environment's `reward_scale`
    capturable = False  # whether it follows the rules of `core/host.py`. A subclass must say so again
    rebuilt: ClassVar[tuple[str, ...]] = ("problem", "lanes", "_best_arms", "waiting")
    # Why a lane failed, where the agent knows more than "not finite". All agents share this empty one.
    errors: Mapping[int, str] = MappingProxyType({})
    causes: Mapping[int, Exception] = MappingProxyType({})  # what was raised, for a debugger; never saved
    waiting = 0  # choices whose rewards are still to come. The engine keeps this second clock

    def start(self, problem: Problem, lanes: Lanes) -> None:
        self.problem = problem
        self.lanes = lanes
        self.round = 0  # updates so far
        self._tie_draws = lanes.uniform("ties")

    def draw(self) -> None:
        """Draw the round's random numbers, which then serve every event that `select` is shown."""
        self._priority = self._tie_draws(1, self.problem.arms)

    @abstractmethod
    def select(self, contexts: Contexts) -> Choice:
        """Choose an arm for each event. Changes no state."""

    def predict(self, contexts: Contexts) -> Tensor | None:
        """Each arm's expected reward, [lanes, events, arms], without bonus or noise. Needs no `draw`."""
        return None

    def as_fitted(self, predicted: Tensor) -> Tensor:
        """`predict`'s rewards as the loss sees them. Policies rank the raw ones, which do not tie."""
        return predicted

    def bonuses(self, scores: Tensor, predicted: Tensor) -> Tensor | None:
        """What exploration added to `predict`'s rewards to make a choice's `scores`."""
        return scores - predicted

    def chances(self, contexts: Contexts) -> Tensor | None:
        """With which `select` takes each arm, over all draws: float64 [lanes, events, arms], or None.

        Here they are known if nothing is drawn but the order of ties. It is asked after a `draw`.
        """
        scores = self.select(contexts).scores if type(self).draw is LaneAgent.draw else None
        return None if scores is None else shared_among_best(scores, contexts.mask)

    @abstractmethod
    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """Take in the played arm's context x [lanes, 1, *shape]. `self.round` already counts it."""

    def update(self, contexts: Contexts, arm: Tensor, reward: Tensor) -> None:
        """`contexts` has one event a lane; `arm` and `reward` (float64) are [lanes, 1]."""
        on_host(self._count_round)
        self.learn(contexts.played(arm), arm, reward)

    def update_late(self, contexts: Contexts, choice: Choice, reward: Tensor) -> None:
        """`update` for an earlier `choice`, which `select` may no longer make."""
        self.update(contexts, choice.arms, reward)

    def taking_a_batch(self) -> AbstractContextManager[None]:
        """Around updates that arrive together."""
        return nullcontext()

    def recorded(self, lane: int, rounds: int) -> dict[str, NDArray[Any]]:
        """Further columns of a lane's rounds, which the agent keeps itself."""
        return {}

    def _count_round(self) -> None:
        self.round += 1

    def next_round_kind(self) -> Hashable | None:
        """Live rounds of one kind are the same device operations, and share a CUDA graph. None is eager."""
        return "usual" if vars(type(self)).get("capturable") and self.round else None

    def best(self, scores: Tensor, contexts: Contexts) -> Choice:
        """The arm on offer with the highest of `scores` [lanes, events, arms], ties at random."""
        return Choice(*self._best_arms(scores, self._priority, contexts.mask), scores=scores)

    @cached_property
    def _best_arms(self) -> Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor]]:
        return arm_chooser(self.backend)

    def pool_size(self, contexts: Contexts) -> int:
        """The length of the arm axis, padding included."""
        return contexts.x.shape[2] if contexts.per_arm else self.problem.arms

    def indifferent(self, contexts: Contexts) -> Tensor:
        """Equal scores, [lanes, events, arms]."""
        return self.lanes.zeros(contexts.x.shape[1], self.pool_size(contexts))

    def linear_bound(self) -> tuple[Ridge, PerLane] | None:
        """The posterior and alpha, if `select` is exactly LinUCB's rule. Replay then skips sure misses."""
        return None

    def check(self, problem: Problem) -> None:
        """Raise InputError if the mathematics does not allow this problem."""

    def warnings(self, problem: Problem) -> list[str]:
        return []

    def unused_settings(self, problem: Problem) -> set[str]:
        """Dotted keys that cannot change play here, so that sweeping one makes no further runs."""
        return set()

    @property
    def is_built_in(self) -> bool:
        """False for a user's subclass, which may do anything with its settings and its rounds."""
        return type(self).__module__.startswith("bandit_sweep.agents.")

    @property
    def backend(self) -> str:
        """What does the arithmetic, once started: `kernel`, `torch` or `python`."""
        return "torch"

    def lane_bytes(self, problem: Problem) -> int:
        """An estimate of one lane's peak memory."""
        return 0

    def lane_work(self, problem: Problem) -> float:
        """An estimate of one lane's multiply-adds a round."""
        return 0.0
