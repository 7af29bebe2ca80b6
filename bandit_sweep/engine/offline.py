"""Offline evaluation: learn from a log, freeze, and value the policy on events that it has not seen.

With p the logged propensity, pi the frozen policy's probabilities and q a reward model, an event's doubly
robust term (Dudik, Langford and Li 2011) is

    direct + weight (r - q(shown)),  direct = sum_a pi(a) q(a),  weight = pi(shown) / p

The game's own agent learns from the whole log: it is the policy to ship. A fresh copy learns for each fold.
`shift` is how far the whole log's policy would move a term, and so how much the policy depends on its rows.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.engine.game import Game, Outcome
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.logs.replay import POOL, SLOT
from bandit_sweep.models.reward_model import RewardModel
from bandit_sweep.toolkit.base import LaneAgent
from bandit_sweep.toolkit.frozen import greedy_probabilities
from bandit_sweep.toolkit.logged_rows import LoggedRows

_CHUNK_CELLS = 2**21  # of contexts, judged at once
_TERMS = ("reward", "weight", "direct", "shift")
_DIVERGED = "its predictions were not finite: the model diverged or is singular"


class OfflineGame(Game):
    """Its first stage learns from the whole log, and each further one judges a fold. A checkpoint holds the
    finished stages."""

    def __init__(
        self, agent: LaneAgent, env: LogEnvironment, lanes: Lanes, rounds: int | None, conditions: Conditions
    ) -> None:
        self._unstarted = copy.copy(agent)
        super().__init__(agent, env, lanes, rounds, conditions)
        self._replay, self._log, self._folds = env.replay, env.log, env.folds
        self._contexts = env.replay.open(lanes, only_proposed=agent.follows_proposals)
        self._stages = 1 + len(self._folds.judged)
        self._finished = 0  # stages
        self._terms = np.zeros((len(_TERMS), len(lanes), len(self._log)))
        self._arms = np.full((len(lanes), len(self._log)), -1, np.int32)  # -1 until it is judged
        self._steps: Iterator[None] | None = None

    @property
    def round(self) -> int:
        return len(self._log) * self._finished // self._stages

    @property
    def done(self) -> bool:
        return self._finished == self._stages or len(self._errors) == len(self.lanes)

    @torch.inference_mode()
    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        self._steps = self._steps or self._play_stages()
        for _ in self._steps:
            if pause() and not self.done:
                return

    def rounds_played(self, lane: int) -> int:
        return int(np.count_nonzero(self._arms[lane] >= 0)) if self.done else 0

    def outcomes(self) -> list[Outcome]:
        """A row for each judged event, in the log's order. Before the end, there are none."""
        outcomes, log = [], self._log
        for lane, arms in enumerate(self._arms):
            events = np.flatnonzero(arms >= 0)[: self.rounds_played(lane)]
            terms = dict(zip(_TERMS, self._terms[:, lane, events], strict=True))
            columns = {"arm": arms[events].astype(np.int64), "reward": terms.pop("reward")}
            columns |= {"regret": np.full(len(events), np.nan), "event": events}
            columns |= {} if log.units is None else {"unit": log.units[events]}
            columns |= {"logged_reward": log.rewards[events]} | terms
            outcomes.append(Outcome(columns, self._errors.get(lane)))
        return outcomes

    def state_dict(self) -> dict[str, Any]:
        agent = self.agent.state_dict() if self._finished else None  # the first stage starts again
        record = {"terms": torch.from_numpy(self._terms), "arms": torch.from_numpy(self._arms)}
        return {"finished": self._finished, "agent": agent, "errors": dict(self._errors)} | record

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["finished"]:
            self.agent.load_state_dict(state["agent"])
        self._finished, self._errors = state["finished"], dict(state["errors"])
        self._terms, self._arms = state["terms"].cpu().numpy(), state["arms"].cpu().numpy()

    def _play_stages(self) -> Iterator[None]:
        seeds = self.lanes.seeds
        while not self.done:
            if self._finished:
                yield from self._play_fold(self._folds.judged[self._finished - 1])
            else:
                orders = np.stack([self._folds.order(seed) for seed in seeds])
                yield from self.agent.fit_log(self._rows(orders))
                self._note_errors(self.agent)
            self._finished += 1
            yield

    def _play_fold(self, fold: int) -> Iterator[None]:
        log, lanes = self._log, self.lanes
        splits = {seed: self._folds.split(seed, fold) for seed in lanes.distinct_seeds}
        if not any(len(split.judged) for split in splits.values()):
            return  # The fold is empty, as a large unit of the fold before reaches across it.
        learner = copy.copy(self._unstarted)
        learner.start(self.problem, lanes)
        yield from learner.fit_log(self._rows(np.stack([splits[seed].training for seed in lanes.seeds])))
        models = {
            seed: RewardModel(log.users, log.shown, log.rewards, len(log.item_arms), split.training)
            for seed, split in splits.items()
        }
        judged = np.full((len(lanes), self._folds.largest), -1)
        for events, seed in zip(judged, lanes.seeds, strict=True):
            events[: len(splits[seed].judged)] = splits[seed].judged
        arms = self.problem.arms
        chunk = max(1, _CHUNK_CELLS // (len(lanes) * arms * (self.problem.features + arms)))
        draws = np.stack(
            [generator(seed, "offline arms", fold).random(judged.shape[1]) for seed in lanes.seeds]
        )
        for part in (slice(start, start + chunk) for start in range(0, judged.shape[1], chunk)):
            self._judge(learner, [models[seed] for seed in lanes.seeds], judged[:, part], draws[:, part])
            yield
        self._note_errors(learner)
        self._note_errors(self.agent)

    def _judge(
        self, learner: LaneAgent, models: list[RewardModel], events: NDArray[Any], draws: NDArray[Any]
    ) -> None:
        """`events` is [lanes, events], and -1 past a fold's end. `draws` pick the recorded arms."""
        real, events = events >= 0, events.clip(min=0)
        tickets = self._replay.tickets(events)
        items, shown, contexts = tickets[..., POOL:] - 1, tickets[..., SLOT, None], self._contexts(tickets)
        q = np.take_along_axis(np.stack([q(own) for q, own in zip(models, events, strict=True)]), items, 2)
        surprise = self._log.rewards[events] - np.take_along_axis(q, shown, 2)[..., 0]

        def terms_of(agent: LaneAgent) -> tuple[NDArray[Any], ...]:
            probabilities = greedy_probabilities(agent, contexts).numpy(force=True)
            weight = np.take_along_axis(probabilities, shown, 2)[..., 0] / self._log.propensities[events]
            direct = np.einsum("lea,lea->le", probabilities, q)
            return direct + weight * surprise, weight, direct, probabilities

        reward, weight, direct, probabilities = terms_of(learner)
        # In the file's order no two folds are in each other's training rows, so no shift is needed.
        shift = terms_of(self.agent)[0] - reward if self._replay.shuffle else np.zeros_like(reward)
        places = real.nonzero()[0], events[real]
        self._terms[:, *places] = np.stack([reward, weight, direct, shift])[:, real]
        ladder = probabilities.cumsum(2)
        drawn = (ladder > draws[..., None] * ladder[..., -1:]).argmax(2, keepdims=True)
        self._arms[places] = self._log.item_arms[np.take_along_axis(items, drawn, 2)[real, 0]]
        for lane in (real & ~np.isfinite(reward + shift)).any(1).nonzero()[0].tolist():
            self._errors.setdefault(lane, learner.errors.get(lane) or self.agent.errors.get(lane, _DIVERGED))

    def _rows(self, events: NDArray[Any]) -> LoggedRows:
        log, replay, put = self._log, self._replay, self.lanes.put

        def played(part: slice) -> torch.Tensor:
            shown = self._contexts(replay.tickets(events[:, part], only_shown=True))
            return shown.x.squeeze(2) if shown.per_arm else shown.x

        def contexts(part: slice) -> Contexts:
            return self._contexts(replay.tickets(events[:, part]))

        return LoggedRows(
            played,
            contexts,
            arms=put(replay.shown_slots[events]),
            items=put(log.shown[events].astype(np.int64)),
            rewards=self._as_shown(put(log.rewards[events].astype(np.float64))),
            propensities=put(log.propensities[events]),
            units=put(events if log.units is None else log.units[events]),
        )

    def _note_errors(self, agent: LaneAgent) -> None:
        self._errors = dict(agent.errors) | self._errors
        self._causes = dict(agent.causes) | self._causes
