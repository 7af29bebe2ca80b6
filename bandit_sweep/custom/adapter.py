"""Makes lanes of a user's `Agent`: an instance for each lane, each of which fails alone."""

import contextlib
import dataclasses
import operator
import pickle
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.global_generators import drew_since_seeding, key_of, seed_globals
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.state import State, require_keys
from bandit_sweep.custom import pickling
from bandit_sweep.custom.agent import RECORDED, Agent, Context
from bandit_sweep.custom.lent_network import LentNetwork
from bandit_sweep.custom.recording import Recording
from bandit_sweep.custom.signatures import wanted_by
from bandit_sweep.toolkit import Choice, LaneAgent, NeuralAgent

SUPPLIED = ("problem", "rng", "network")
_BUILDING, _SELECTING, _UPDATING = range(3)


class Adapter(LaneAgent):
    """It is called within a `GlobalStream`, and seeds the global generators before each call to a lane."""

    backend = "python"
    is_built_in = False

    def __init__(self, kind: type[Agent], options: Mapping[str, Any], **network_settings: Any) -> None:
        """`network_settings` are `model` and `training`, for an agent that borrows the network."""
        self.kind, self.options = kind, options
        self.learner = NeuralAgent(**network_settings) if network_settings else None
        self.model, self.training = network_settings.get("model"), network_settings.get("training")
        self.resumable = hasattr(kind, "state_dict") and hasattr(kind, "load_state_dict")
        self.scaled_rewards = kind.scaled_rewards is True
        self.scaled_contexts = kind.scaled_contexts is True
        self._wanted = wanted_by("agent", kind, options, SUPPLIED)

    def check(self, problem: Problem) -> None:
        if self.learner:
            self.learner.check(problem)

    def warnings(self, problem: Problem) -> list[str]:
        return self.learner.warnings(problem) if self.learner else []

    def unused_settings(self, problem: Problem) -> set[str]:
        return self.learner.unused_settings(problem) | {"update.initial_pulls"} if self.learner else set()

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._rngs = [generator(seed, "agent") for seed in lanes.seeds]
        self._networks = [self._lend(seed) for seed in lanes.seeds] if self.learner else []
        self._agents: dict[int, Any] = {}
        self._recordings = [Recording() for _ in lanes.seeds]
        self._keys = [key_of(seed, "agent") for seed in lanes.seeds]  # for the global generators
        self._turns = [0] * len(lanes)  # of each lane: the draws that it has been asked to select after
        self._reseeded: list[Any] | None = None
        for lane in range(len(lanes)):
            self._seed(lane, _BUILDING, 0)
            supplied = {name: self._supplied(lane)[name] for name in self._wanted}
            with self._failing_alone(lane):
                self._agents[lane] = self.kind(**self.options, **supplied)

    @property
    def learners(self) -> list[NeuralAgent]:
        """Those behind the lent networks, one for each lane."""
        return [network._learner for network in self._networks]

    def _supplied(self, lane: int) -> dict[str, Any]:
        networks = {"network": self._networks[lane]} if self._networks else {}
        return {"problem": self.problem, "rng": self._rngs[lane]} | networks

    def _lend(self, seed: int) -> LentNetwork:
        learner = dataclasses.replace(cast(NeuralAgent, self.learner))
        learner.start(self.problem, dataclasses.replace(self.lanes, seeds=(seed,)))
        return LentNetwork(learner)

    @contextlib.contextmanager
    def _failing_alone(self, lane: int) -> Iterator[None]:
        try:
            with torch.inference_mode(False):  # a user's agent may train a network of its own
                yield
        except Exception as error:
            self.errors[lane], self.causes[lane] = traceback.format_exc(), error

    def _seed(self, lane: int, call: int, count: int) -> int:
        seed_globals(key := hash((self._keys[lane], call, count)) % 2**64)
        return key

    def draw(self) -> None:
        self._round_starts, self._turn_starts = self._rng_states(), list(self._turns)

    def _rng_states(self) -> list[Any]:
        return [rng.bit_generator.state for rng in self._rngs]

    def select(self, contexts: Contexts) -> Choice:
        arms = np.zeros(contexts.x.shape[:2], np.int64)
        for lane, event, context in self._events(contexts):
            with self._failing_alone(lane):
                arms[lane, event] = self._select(lane, context)
        health = np.zeros(arms.shape)
        health[list(self.errors)] = np.nan
        return Choice(self.lanes.put(arms), self.lanes.put(health))

    def _select(self, lane: int, context: Context) -> int:
        self._rngs[lane].bit_generator.state = self._round_starts[lane]  # the same numbers for every event
        self._turns[lane] = self._turn_starts[lane] + 1
        key = self._seed(lane, _SELECTING, self._turns[lane])
        answer, round_ = self._agents[lane].select(context), self.round + self.waiting
        if self._reseeded and drew_since_seeding(key):
            self._reseeded = None
        self._recordings[lane].erase_from(round_)  # in replay, what was recorded of an event that was dropped
        self._keep_recorded(lane, round_)
        with contextlib.suppress(TypeError):
            if (arm := operator.index(answer)) in context.arms:
                return arm
        offered = np.array2string(context.arms, threshold=12)
        raise ValueError(f"select returned {answer!r} in round {round_}; the arms on offer were {offered}")

    def update(self, contexts: Contexts, choice: Choice, reward: Tensor) -> None:
        arms, rewards = choice.arms.tolist(), reward.tolist()
        for network in self._networks:
            network._learner.event_weight = self.event_weight
        for lane, _, context in self._events(contexts):
            with self._failing_alone(lane):
                if choice.logged:
                    # Asking about this event leaves the generator, and anything that the agent notes while
                    # choosing, as a live round would.
                    self._select(lane, context)
                self._seed(lane, _UPDATING, self.round)
                self._agents[lane].update(context, arms[lane][0], rewards[lane][0])
                self._keep_recorded(lane, self.round)
        self.round += 1

    @contextlib.contextmanager
    def taking_a_batch(self) -> Iterator[None]:
        with contextlib.ExitStack() as batches:
            batches.enter_context(torch.inference_mode(False))  # as are the networks' other fits
            for network in self._networks:
                batches.enter_context(network._learner.taking_a_batch())
            yield

    def _keep_recorded(self, lane: int, round_: int) -> None:
        self._recordings[lane].write(round_, vars(self._agents[lane]).pop(RECORDED, {}))

    def recorded(self, lane: int, rounds: int) -> dict[str, NDArray[Any]]:
        return self._recordings[lane].columns(rounds)

    def _events(self, contexts: Contexts) -> Iterator[tuple[int, int, Context]]:
        """Each has its own copy of x, without the padding, which depends on the other lanes."""
        for lane, event, x, arms in self.each_event(contexts):
            shown = x[: arms[-1] + 1] if contexts.per_arm else x
            yield lane, event, Context(shown.copy(), arms, contexts.per_arm)

    def state_dict(self) -> dict[str, Any]:
        agents = {}
        for lane in self._agents.keys() - self.errors.keys():
            with self._failing_alone(lane):
                agents[lane] = pickle.dumps(self._agents[lane].state_dict())
        return {
            "round": self.round,
            "own": pickle.dumps((self.errors, agents)),
            "streams": self.place_in_streams(),
            "recordings": pickle.dumps(self._recordings),
            "networks": [network.state_dict() for network in self._networks],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.round = state["round"]
        self.errors, agents = pickle.loads(state["own"])
        self._recordings = pickle.loads(state["recordings"])
        for lane, saved in agents.items():
            with self._failing_alone(lane):
                self._agents[lane].load_state_dict(pickle.loads(saved))
        self.return_to(state["streams"])
        for network, saved in zip(self._networks, state["networks"], strict=True):
            network.load_state_dict(saved)

    def place_in_streams(self) -> State:
        return {"generators": pickle.dumps(self._rng_states()), "turns": list(self._turns)}

    def return_to(self, place: State) -> None:
        self._turns = list(place["turns"])
        for rng, saved in zip(self._rngs, pickle.loads(place["generators"]), strict=True):
            rng.bit_generator.state = saved

    def export(self, lane: int) -> State:
        """The user's `state_dict()` if there is one, and otherwise the whole agent, as a pickle."""
        own = self._agents[lane]
        try:
            pickled = pickling.dumps(own.state_dict() if self.resumable else own, self._supplied(lane))
        except Exception as error:
            advice = "give the class a state_dict() that can be pickled, and a load_state_dict(state)"
            raise TypeError(f"{error!r}: {advice}") from error
        networks = {"network": self._networks[lane]._learner.export(0)} if self._networks else {}
        return {"round": self.round, "own": pickled} | networks

    def restore(self, state: State) -> None:
        require_keys(state, ["round", "own", "network"] if self._networks else ["round", "own"])
        self.round = state["round"]
        for network in self._networks:
            network._learner.restore(state["network"])
        own = pickling.loads(state["own"], self._supplied(0))
        if self.resumable:
            self._agents[0].load_state_dict(own)
        else:
            self._agents[0] = own

    def without_rows(self, state: State) -> State:
        """Only a borrowed network's rows are known to be such."""
        if not self._networks:
            return state
        return state | {"network": self._networks[0]._learner.without_rows(state["network"])}

    def widen(self, arms: int) -> None:
        super().widen(arms)
        for network in self._networks:
            network._learner.widen(arms)

    def policy_problem(self, arms: int) -> Problem:
        """The user's agent keeps its `problem`, which must have every arm that it will be offered."""
        return dataclasses.replace(self.problem, arms=arms)

    def reseed(self, rng: np.random.Generator) -> None:
        self._keys, self._turns = [int(rng.integers(2**63))], [0]
        self._rngs[0].bit_generator.state = np.random.PCG64(self._keys[0]).state
        for network in self._networks:
            network.reseed(rng)
        self._reseeded = self._rng_states()

    def chose_without_drawing(self) -> bool:
        return self._reseeded == self._rng_states()
