"""Offline evaluation: learn from a log, freeze, and value the policy on events that it has not seen.

The game's own agent learns from the whole log: its policy is kept. A fresh copy learns for each fold.
`shift` is how far the whole log's policy would move a term, and so how much the policy depends on its rows.

The best single arm is fitted and valued beside the agent, on the same folds. Every event is judged, for the
lift by period, but a run's rounds are only those since the log's last change.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.evaluations import SINGLE_ARM
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.engine.doubly_robust import JudgedEvents
from bandit_sweep.engine.game import Game, Outcome
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.logs.segments import segments_of
from bandit_sweep.logs.single_arm import Fitted, fit_rewards
from bandit_sweep.toolkit.base import LaneAgent
from bandit_sweep.toolkit.frozen import greedy_probabilities
from bandit_sweep.toolkit.logged_rows import LoggedRows

_CHUNK_CELLS = 2**21  # of contexts, judged at once
_DESCRIBED = 50_000  # events
_TERMS = (
    "reward",
    "weight",
    "direct",
    "shift",
    *(SINGLE_ARM + name for name in ("reward", "weight", "shift")),
)
_NOTHING_COUNTS = "every recent event belongs to a unit of the first fold: set env.shuffle=true"
_DIVERGED = "its predictions were not finite: the model diverged or is singular"


class OfflineGame(Game):
    """Its first stage learns from the whole log, and each further one judges a fold. A checkpoint holds the
    finished stages."""

    def __init__(
        self, agent: LaneAgent, env: LogEnvironment, lanes: Lanes, rounds: int | None, conditions: Conditions
    ) -> None:
        self.unstarted = copy.copy(agent)
        super().__init__(agent, env, lanes, rounds, conditions)
        self.env, self._replay, self._log, self._folds = env, env.replay, env.log, env.folds
        self._first = int(env.periods.starts[env.changes.latest])  # of the events that count
        self._contexts = env.replay.open(lanes, only_proposed=agent.follows_proposals)
        self._stages = 1 + len(self._folds.judged)
        self._finished = 0  # stages
        self._terms = np.zeros((len(_TERMS), len(lanes), len(self._log)))
        # The choices of each event's fold, and of the whole log's policy. They are -1 until it is judged.
        self._arms = np.full((2, len(lanes), len(self._log)), -1, np.int32)
        self._steps: Iterator[None] | None = None
        self._streams: dict[str, Any] = {}  # where the agent's stood when the last stage finished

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
        return int(np.count_nonzero(self._arms[0, lane, self._first :] >= 0)) if self.done else 0

    def outcomes(self) -> list[Outcome]:
        """A row for each event that counts, in order of time. Before the end, there are none."""
        outcomes, log = [], self._log
        for lane, arms in enumerate(self._arms[0]):
            events = self._first + np.flatnonzero(arms[self._first :] >= 0)[: self.rounds_played(lane)]
            terms = dict(zip(_TERMS, self._terms[:, lane, events], strict=True))
            columns = {"arm": arms[events].astype(np.int64), "reward": terms.pop("reward")}
            columns |= {"regret": np.full(len(events), np.nan), "event": log.row_of(events)}
            columns |= {} if log.units is None else {"unit": log.units[events]}
            columns |= {"logged_reward": log.rewards[events]} | terms
            error = self._errors.get(lane) or (_NOTHING_COUNTS if self.done and not len(events) else None)
            findings = {"policy": self._findings(lane, events)} if self.done and not error else {}
            outcomes.append(Outcome(columns, error, findings))
        return outcomes

    def _findings(self, lane: int, counted: NDArray[np.int64]) -> dict[str, Any]:
        """What the whole log's policy does, and both candidates' lifts by period."""
        log, judged, names = self._log, self._arms[0, lane] >= 0, self._log.schema.arm_names
        described = counted[self._arms[1, lane, counted] >= 0]
        chosen, terms = self._arms[1, lane, described], dict(zip(_TERMS, self._terms[:, lane], strict=True))

        def shares(arms: NDArray[Any]) -> dict[str, float]:
            return {
                names[arm]: count / len(arms) for arm, count in enumerate(np.bincount(arms).tolist()) if count
            }

        def lifts(term: str) -> list[list[float]]:
            trend = self.env.periods.trend((terms[term] - log.rewards)[judged], judged)
            return [values.tolist() for values in trend]

        segments = segments_of(log.bins, described, chosen)
        return {
            "shares": shares(chosen),
            "logged_shares": shares(log.shown_arms[counted]),
            "segments": [segment._asdict() | {"arm": names[segment.arm]} for segment in segments],
            "lifts": lifts("reward"),
            f"{SINGLE_ARM}lifts": lifts(f"{SINGLE_ARM}reward"),
            f"{SINGLE_ARM}shares": shares(self.env.single_arm.choices(log, counted)),
            f"{SINGLE_ARM}name": names[int(self.env.single_arm.means.argmax())],
            "has_offers": log.pools is not None,
        }

    def state_dict(self) -> dict[str, Any]:
        agent = self.agent.state_dict() if self._finished else None  # the first stage starts again
        record = {"terms": torch.from_numpy(self._terms), "arms": torch.from_numpy(self._arms)}
        stages = {"finished": self._finished, "agent": agent, "streams": self._streams}
        return stages | {"errors": dict(self._errors)} | record

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["finished"]:
            self.agent.load_state_dict(state["agent"])
            self._streams = state["streams"]
            self.agent.return_to(self._streams)
        self._finished, self._errors = state["finished"], dict(state["errors"])
        self._terms, self._arms = state["terms"].cpu().numpy(), state["arms"].cpu().numpy()

    def _play_stages(self) -> Iterator[None]:
        seeds = self.lanes.seeds
        while not self.done:
            if self._finished:
                yield from self._play_fold(self._folds.judged[self._finished - 1])
            else:
                orders = np.stack([self._folds.order(seed) for seed in seeds])
                yield from self.agent.fit_log(self.rows_of(orders))
                self._note_errors(self.agent)
            self._finished += 1
            self._streams = self.agent.place_in_streams()
            yield

    def _play_fold(self, fold: int) -> Iterator[None]:
        lanes = self.lanes
        splits = {seed: self._folds.split(seed, fold) for seed in lanes.distinct_seeds}
        if not any(len(split.judged) for split in splits.values()):
            return  # The fold is empty, as a large unit of the fold before reaches across it.
        learner = copy.copy(self.unstarted)
        learner.start(self.problem, lanes)
        yield from learner.fit_log(self.rows_of(np.stack([splits[seed].training for seed in lanes.seeds])))
        rewards = self.env.levelled_rewards
        models = {seed: fit_rewards(self._log, rewards, split.training) for seed, split in splits.items()}
        longest = max(self._folds.largest, *(len(split.judged) for split in splits.values()))
        judged = np.full((len(lanes), longest), -1)
        for events, seed in zip(judged, lanes.seeds, strict=True):
            events[: len(splits[seed].judged)] = splits[seed].judged
        arms = self.problem.arms
        chunk = max(1, _CHUNK_CELLS // (len(lanes) * arms * (self.problem.features + arms)))
        draws = np.stack(
            [generator(seed, "offline arms", fold).random(judged.shape[1]) for seed in lanes.seeds]
        )
        for part in (slice(start, start + chunk) for start in range(0, judged.shape[1], chunk)):
            self.judge(learner, [models[seed] for seed in lanes.seeds], judged[:, part], draws[:, part])
            yield
        self._note_errors(learner)
        self._note_errors(self.agent)

    def judge(
        self, learner: LaneAgent, fitted: list[Fitted], events: NDArray[Any], draws: NDArray[Any]
    ) -> None:
        """`events` is [lanes, events], and -1 past a fold's end. `draws` pick the recorded arms."""
        real = events >= 0
        judged = JudgedEvents(self.env, events.clip(min=0), [one.model for one in fitted])
        contexts = self._contexts(judged.tickets)
        own = greedy_probabilities(learner, contexts).numpy(force=True)
        agent, arm = judged.of_policy(own), judged.of_single_arm(np.stack([one.arms.means for one in fitted]))

        # In order of time no two folds are in each other's training rows, so no shift is needed. A sample
        # of the events is then enough to describe the whole log's policy.
        every = 1 if self._replay.shuffle else 1 + (len(self._log) - self._first) // _DESCRIBED
        sample, shifts = slice(None, None, every), np.zeros((2, *events.shape))
        contexts = contexts if every == 1 else self._contexts(judged.tickets[:, sample])
        kept = greedy_probabilities(self.agent, contexts).numpy(force=True)
        if self._replay.shuffle:
            shifts[0] = judged.of_policy(kept).reward - agent.reward
            shifts[1] = judged.of_single_arm(self.env.single_arm.means[None]).reward - arm.reward
        arms = np.stack([judged.drawn(own, draws), np.full(events.shape, -1)])
        arms[1, :, sample] = judged.drawn(kept, draws, sample)

        places = real.nonzero()[0], events[real]
        self._terms[:, *places] = np.stack([*agent, shifts[0], arm.reward, arm.weight, shifts[1]])[:, real]
        self._arms[:, *places] = arms[:, real]
        for lane in (real & ~np.isfinite(agent.reward + shifts[0])).any(1).nonzero()[0].tolist():
            self._errors.setdefault(lane, learner.errors.get(lane) or self.agent.errors.get(lane, _DIVERGED))

    def rows_of(self, events: NDArray[Any]) -> LoggedRows:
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
