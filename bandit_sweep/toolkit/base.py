"""The base of every agent: how it plays rounds, how it is fitted to a log, and how a policy saves it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import PerLane
from bandit_sweep.core.state import Names, State, Stateful, copied_to_cpu, is_built_in
from bandit_sweep.models.backends import arm_chooser
from bandit_sweep.models.best_arm import shared_among_best
from bandit_sweep.models.history import MOST_SAVED_ROWS
from bandit_sweep.models.ridge import Ridge
from bandit_sweep.toolkit.annealing import GivenSettings
from bandit_sweep.toolkit.inspection import made_by_draw, may_read_horizon, selects_as_linucb
from bandit_sweep.toolkit.logged_rows import LoggedRows


class Choice(NamedTuple):
    arms: Tensor  # [lanes, events]; a valid index even in a broken lane
    health: Tensor  # [lanes, events]; finite exactly where every score was
    columns: Mapping[str, Tensor] = {}  # further results, each [lanes, events], such as the `propensity`
    scores: Tensor | None = None  # [lanes, events, arms], if `arms` are simply the best of them
    memo: Any = None  # what `select` computed and `update` can reuse; it may be dropped on the way
    logged: bool = False  # whether the arms come from a log, and not from `select` on these contexts

    @classmethod
    def from_log(cls, arms: Tensor, propensity: Tensor | None = None) -> Self:
        return cls(arms, arms, {} if propensity is None else {"propensity": propensity}, logged=True)

    @classmethod
    def drawn(cls, probabilities: Tensor, uniforms: Tensor, health: Tensor) -> Self:
        """Draws an arm by a race of exponential clocks, which one of probability 0 never wins."""
        clocks = -uniforms[:, :, : probabilities.shape[2]].log()
        arms = (probabilities / clocks).argmax(2, keepdim=True)
        return cls(arms.squeeze(2), health, {"propensity": probabilities.gather(2, arms).squeeze(2)})


class LaneAgent(Stateful, ABC):
    """One algorithm, played for every lane at once.

    Building one only checks its settings, and `start` makes its state. Each round the engine calls `draw`,
    then `select` (in replay, many times), and `update` once the reward has arrived.
    """

    resumable = True  # whether `state_dict` holds all that it has learnt
    scaled_rewards = True  # whether it is shown rewards on the environment's `reward_scale`
    scaled_contexts = True  # whether it is shown a user's environment `with_scaled_contexts`
    follows_proposals = False  # whether a log offers it only the arm that another model proposed
    needs_rows = False  # whether it predicts from stored rows, so that no policy can be saved without them
    takes_new_arms = False  # whether nothing that it learns is shaped by the number of arms
    event_weight = 1.0  # what the event being learnt counts for; a policy sets it from the propensity
    charges: Tensor | None = None  # what its cost takes off each arm's score; the pacer or a policy sets it
    was_charged = False  # whether it has ranked arms by scores less those charges
    rebuilt: ClassVar[Names] = (
        "charges",
        "was_charged",
        "problem",
        "lanes",
        "_best_arms",
        "waiting",
        "errors",
        "causes",
        "event_weight",
        "_settings",
    )
    _settings: GivenSettings | None = None  # Only a user's class has them.

    def start(self, problem: Problem, lanes: Lanes) -> None:
        if self._settings:  # It starts again.
            self._settings.take_from(self._settings.given)
        elif not is_built_in(self):
            self._settings = GivenSettings(self)
        self.problem = problem
        self.lanes = lanes
        self.round = 0  # updates so far
        self.waiting = 0  # choices whose rewards are still to come, which the engine counts
        self.errors: dict[int, str] = {}  # why a lane failed, where the agent knows more than "not finite"
        self.causes: dict[int, Exception] = {}  # what was raised there, for a debugger
        self._tie_draws = lanes.uniform("ties")

    def draw(self) -> None:
        """Draw the round's random numbers, which then serve every event that `select` is shown."""
        self._priority = self._tie_draws(1, self.problem.arms)

    @abstractmethod
    def select(self, contexts: Contexts) -> Choice:
        """Choose an arm for each event. Changes no state."""

    def update(self, contexts: Contexts, choice: Choice, reward: Tensor) -> None:
        """Learn from one event a lane. `reward` is float64 [lanes, 1]."""
        on_host(self._count_round)
        self.learn(contexts.played(choice.arms), choice.arms, reward)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """The part of `update` that most agents need: x [lanes, 1, *shape] is the played arm's context."""

    def _count_round(self) -> None:
        self.round += 1

    def taking_a_batch(self) -> AbstractContextManager[None]:
        """The engine enters this around updates that arrive together."""
        return nullcontext()

    def fit_log(self, rows: LoggedRows) -> Iterator[None]:
        """Fit a newly started agent to a log, as if each row were a round. It yields where it may pause."""
        for row in (slice(start, start + 1) for start in range(len(rows))):
            self.draw()
            choice = Choice.from_log(rows.arms[:, row], rows.propensities[:, row])
            self.update(rows.contexts(row), choice, rows.rewards[:, row])
            yield

    def export(self, lane: int) -> State:
        """What one lane has learnt, as plain data for a policy's file."""
        return copied_to_cpu(self.lane_state(lane, len(self.lanes)))

    def restore(self, state: State) -> None:
        """Load an `export` into a newly started agent of one lane. A missing key is an InputError."""
        self.load_state_dict(self.checked_state(state))

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(self._settings.take_from(state) if self._settings else state)

    def _parts(self) -> State:
        return super()._parts() | (self._settings.changed() if self._settings else {})

    def _learnt_parts(self) -> State:
        drawn = {name for name in made_by_draw(type(self)) if name.startswith("_")}
        return {name: part for name, part in super()._learnt_parts().items() if name not in drawn}

    def place_in_streams(self) -> State:
        """The part of `state_dict` that choosing changes, though nothing is learnt."""
        streams = {name: part for name, part in vars(self).items() if not getattr(part, "learns", True)}
        return {name: part.state_dict() for name, part in streams.items()}

    def return_to(self, place: State) -> None:
        """Go back to a `place_in_streams`."""
        Stateful.load_state_dict(self, place)

    def stop_reading_rows(self) -> None:
        """From now on, choose as a policy that was saved without its rows does."""

    def why_it_cannot_learn(self) -> str | None:
        """As the agent of a policy."""
        return None

    def widen(self, arms: int) -> None:
        """Draw for so many arms. Its state keeps its shape, so the arms must be told by their features."""
        self.problem = replace(self.problem, arms=max(arms, self.problem.arms))

    def policy_problem(self, arms: int) -> Problem:
        """The problem on which a policy, which chooses among that many arms, starts this agent."""
        if may_read_horizon(type(self)):
            return self.problem
        return replace(self.problem, rounds=min(self.problem.rounds, MOST_SAVED_ROWS))

    def predict(self, contexts: Contexts) -> Tensor | None:
        """Each arm's expected reward, [lanes, events, arms], without bonus or noise. Needs no `draw`."""
        return None

    @property
    def scores_are_rewards(self) -> bool:
        """Whether its scores are in the units of the rewards, as they are taken to be if it predicts any."""
        return type(self).predict is not LaneAgent.predict

    def as_fitted(self, predicted: Tensor) -> Tensor:
        """`predict`'s rewards as the loss sees them. Policies rank the raw ones, which do not tie."""
        return predicted

    def bonuses(self, scores: Tensor, predicted: Tensor) -> Tensor | None:
        """What exploration added to `predict`'s rewards to make a choice's `scores`."""
        return scores - predicted

    def probabilities(self, contexts: Contexts) -> Tensor | None:
        """The probability that `select` takes each arm, float64 [lanes, events, arms]; None if unknown.

        It is asked after a `draw`. By default it is known if nothing is drawn but the order of ties.
        """
        scores = self.select(contexts).scores if type(self).draw is LaneAgent.draw else None
        return None if scores is None else self.best_probabilities(scores, contexts)

    def chose_without_drawing(self) -> bool:
        """Whether no choice since `reseed` has used a random number, so that each had probability 1."""
        return False

    def recorded(self, lane: int, rounds: int) -> dict[str, NDArray[Any]]:
        """Further columns of a lane's rounds, which the agent keeps itself."""
        return {}

    def best(self, scores: Tensor, contexts: Contexts) -> Choice:
        """The arm on offer with the highest of `scores` [lanes, events, arms], ties at random."""
        shape = *contexts.x.shape[:2], self.pool_size(contexts)
        if not isinstance(scores, Tensor) or scores.shape != shape:
            given = f"have shape {list(scores.shape)}" if isinstance(scores, Tensor) else "are no tensor"
            raise ValueError(
                f"{type(self).__name__}'s scores {given}, and should be [lanes, events, arms], here "
                f"{list(shape)}. A tensor [lanes, arms] needs an axis for the events: write tensor[:, None]"
            )
        return Choice(*self._best_arms(self.charged(scores), self._priority, contexts.mask), scores=scores)

    def best_probabilities(self, scores: Tensor, contexts: Contexts) -> Tensor:
        """The probability that `best` takes each arm."""
        return shared_among_best(self.charged(scores), contexts.mask)

    def charged(self, scores: Tensor) -> Tensor:
        """Less any `charges`. Scores that are all 0 stay so, as they are how an agent draws lots."""
        if self.charges is None:
            return scores
        self.was_charged = True
        return torch.addcmul(scores, self.charges, scores.any(2, keepdim=True), value=-1)

    @cached_property
    def _best_arms(self) -> Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor]]:
        # The trees' kernels run on the CPU beside any device, but their scores are on the lanes'.
        return arm_chooser(self.backend if self.lanes.use_kernels else "torch")

    def pool_size(self, contexts: Contexts) -> int:
        """The length of the arm axis, padding included."""
        return contexts.x.shape[2] if contexts.per_arm else self.problem.arms

    def indifferent(self, contexts: Contexts) -> Tensor:
        """Equal scores, [lanes, events, arms]."""
        return self.lanes.zeros(contexts.x.shape[1], self.pool_size(contexts))

    def each_event(self, contexts: Contexts) -> Iterator[tuple[int, int, NDArray[Any], NDArray[np.int64]]]:
        """For code outside torch: each event's lane, index, x and arms on offer. Skips failed lanes."""
        x = contexts.x.numpy(force=True)
        mask = None if contexts.mask is None else contexts.mask.numpy(force=True)
        for lane, event in np.ndindex(x.shape[:2]):
            arms = np.arange(self.pool_size(contexts)) if mask is None else mask[lane, event].nonzero()[0]
            if len(arms) and lane not in self.errors:
                yield lane, event, x[lane, event], arms

    def linear_bound(self) -> tuple[Ridge, PerLane] | None:
        """The posterior and alpha, if `select` is exactly LinUCB's rule. Replay then skips sure misses."""
        own = vars(self)
        if not selects_as_linucb(type(self)) or self.overrides("best") or own.keys() & {"select", "best"}:
            return None
        ridge, alpha = own.get("ridge"), own.get("alpha")
        is_plain = (
            isinstance(ridge, Ridge) and is_built_in(ridge) and ridge.groups == self.problem.regressions
        )
        is_per_lane = isinstance(alpha, int | float) or getattr(alpha, "shape", ()) == (len(self.lanes), 1)
        return (own["ridge"], own["alpha"]) if is_plain and is_per_lane else None

    def check(self, problem: Problem) -> None:
        """Raise InputError if the mathematics does not allow this problem."""

    def warnings(self, problem: Problem) -> list[str]:
        return []

    def unused_settings(self, problem: Problem) -> set[str]:
        """Dotted keys that cannot change play here, so that sweeping one makes no further runs."""
        return set()

    def overrides(self, *methods: str) -> bool:
        """Whether the agent's own class, and not a base of the toolkit, defines any of these."""
        homes = [getattr(type(self), method).__module__ for method in methods]
        return not all(home.startswith(f"{__package__}.") for home in homes)

    def overrides_despite(self, methods: set[str], *waivers: str) -> bool:
        """Whether one of its own classes defines any of `methods`, with no waiver there or in a subclass."""
        for kind in type(self).__mro__:
            own = {} if kind.__module__.startswith(f"{__package__}.") else vars(kind)
            if any(map(own.get, waivers)):
                return False
            if methods & own.keys():
                return True
        return False

    @property
    def is_built_in(self) -> bool:
        """False if it has a class of the user's, whose settings and random draws are then watched."""
        return is_built_in(self)

    @property
    def backend(self) -> str:
        """What does the arithmetic, once started: `kernel`, `torch` or `python`."""
        return "torch"
