"""Replay: a round is one accepted event, found by scoring the log a chunk at a time.

Each lane is at its own place in the log. The places, and the comparison with what was shown, stay on
the host, which waits for the device once a chunk. A ticket is a row of integers that stands for one
event: its place in the lane's order (0 in a blank ticket), the arm that was shown, and the arms on offer.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.game import Game, Outcome
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.logs.replay import DEAL_EVENTS, EVENT, PLACE, POOL, SLOT, Replay
from bandit_sweep.toolkit.base import Choice, LaneAgent

_CALL_COST = 100_000  # a call of `select` costs as much as scoring this many numbers of context

Found = tuple[NDArray[Any], dict[str, NDArray[Any]]]  # a round's ticket and columns, for each lane


def best_chunk(replay: Replay, lanes: int) -> int:
    """Long chunks waste the events after a match, and short ones take many calls to find it."""
    scan = (replay.pool or replay.slots) * (1 + math.log(lanes))  # events until every lane has matched
    balanced = math.sqrt(2 * scan * _CALL_COST / (lanes * replay.slots * replay.features))
    return max(1, round(min(balanced, 3 * scan)))


class Queue:
    """Each lane's next tickets, dealt ahead. Blank ones follow the log's end."""

    def __init__(self, replay: Replay, seeds: tuple[int, ...], chunk: int, places: NDArray[Any]) -> None:
        """`places` holds the last place that each lane has read."""
        self._replay, self._seeds, self._chunk = replay, seeds, chunk
        room = DEAL_EVENTS + chunk
        self._blanks = len(seeds) * room  # where a chunk of them lies, after every lane's room
        self._rows = np.zeros((self._blanks + chunk, POOL + replay.slots), np.int64)
        self.tickets = self._rows[: self._blanks].reshape(len(seeds), room, -1)
        self._read = places.copy()
        self._deals = places // DEAL_EVENTS
        self.heads, self.ends = np.zeros((2, len(seeds)), np.int64)
        self._starts, self._ahead = room * np.arange(len(seeds)), np.arange(chunk)

    def peek(self, lanes: NDArray[np.bool_], length: int) -> NDArray[np.int64]:
        """[lanes, length, :], blank but for the `lanes` that are true. `length` is at most a chunk."""
        for lane in (lanes & (self.heads + length > self.ends)).nonzero()[0].tolist():
            self._refill(lane)
        places = np.where(lanes, self.heads + self._starts, self._blanks)
        return self._rows.take(places[:, None] + self._ahead[:length], 0)

    def _refill(self, lane: int) -> None:
        tickets = self.tickets[lane, self.heads[lane] : self.ends[lane]]
        while len(tickets) < self._chunk:
            if self._deals[lane] * DEAL_EVENTS < len(self._replay.log):
                dealt = self._replay.deal(self._seeds[lane], int(self._deals[lane]))
                dealt = dealt[dealt[:, PLACE] > self._read[lane]]
                self._deals[lane] += 1
            else:
                dealt = np.zeros_like(self.tickets[lane, : self._chunk - len(tickets)])
            tickets = np.concatenate([tickets, dealt])
        self.tickets[lane, : len(tickets)] = tickets
        self.heads[lane], self.ends[lane] = 0, len(tickets)


class ReplayGame(Game):
    def __init__(
        self,
        agent: LaneAgent,
        env: LogEnvironment,
        lanes: Lanes,
        rounds: int | None,
        chunk: int = 0,
        conditions: Conditions = USUAL,
    ) -> None:
        super().__init__(agent, env, lanes, rounds, conditions)
        self._replay = env.replay
        self._contexts = env.replay.open(lanes, only_proposed=agent.follows_proposals)
        self._limit = rounds or math.inf
        self._chunk = chunk or best_chunk(env.replay, len(lanes))
        self._places, self._played = np.zeros((2, len(lanes)), np.int64)
        self._playing, self._ran_out = np.ones(len(lanes), bool), np.zeros(len(lanes), bool)
        # This is told of a lane whose log has ended, before that lane is updated with blank events.
        self.on_running_out: Callable[[int], None] = lambda lane: None
        self._each_lane = np.arange(len(lanes))
        self._skipper: Callable[..., None] | None = None
        if agent.linear_bound() and self.problem.per_arm and lanes.use_kernels:
            from bandit_sweep.engine.skipping import Skipper  # Numba is slow to import

            self._skipper = Skipper(agent, env.replay)
        self._queue = Queue(self._replay, lanes.seeds, self._chunk, self._places)

    @property
    def done(self) -> bool:
        return self.round >= self._limit or not np.count_nonzero(self._playing)

    @torch.inference_mode()
    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        paused = False
        while not (self.done or paused):
            rounds: list[Found] = []
            while not (self.done or paused) and len(rounds) < BLOCK_ROUNDS:
                rounds.append(self._play_round())
                paused = pause()
            self._score(rounds)

    def rounds_played(self, lane: int) -> int:
        return int(self._played[lane])

    def outcomes(self) -> list[Outcome]:
        outcomes = super().outcomes()
        for lane in self._ran_out.nonzero()[0]:  # it was fed blanks after the log's end, so ignore its health
            error = None if self._played[lane] else "it agreed with no event of the log, which is too short"
            outcomes[lane] = Outcome(outcomes[lane].columns, error)
        log = self._replay.log
        for columns in (outcome.columns for outcome in outcomes):
            if log.units is not None:
                columns["unit"] = log.units[columns["event"]]
            if log.rows is not None:
                columns["time_order"], columns["event"] = columns["event"], log.rows[columns["event"]]
        return outcomes

    def state_dict(self) -> dict[str, Any]:
        lanes = [self._places, self._played, self._ran_out, self._playing]
        return super().state_dict() | {"lanes": [values.tolist() for values in lanes]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._places, self._played, self._ran_out, self._playing = map(np.array, state["lanes"])
        self._queue = Queue(self._replay, self.lanes.seeds, self._chunk, self._places)

    def _play_round(self) -> Found:
        playing = self._playing
        self.agent.draw()
        tickets, columns, contexts = self._search(playing)
        self._places = tickets[:, PLACE]
        found = self._places > 0
        self._played += found
        for lane in (playing ^ found).nonzero()[0].tolist():
            self.on_running_out(lane)
        self._ran_out |= playing ^ found
        self._playing = found & columns["healthy"]
        if np.count_nonzero(found):
            event, put = tickets[:, None], self.lanes.put
            rewards = put(self._replay.log.rewards[event[..., EVENT]].astype(np.float64))
            propensity = put(columns["propensity"][:, None]) if "propensity" in columns else None
            choice = Choice.from_log(put(event[..., SLOT]), propensity)._replace(logged=contexts is None)
            self.agent.update(contexts or self._contexts(event), choice, self._as_shown(rewards))
        for lane in self.agent.errors:
            self._playing[lane] = False
        return tickets, columns

    def _search(self, searching: NDArray[np.bool_]) -> tuple[NDArray[Any], dict[str, Any], Contexts | None]:
        """Read on until each lane's agent picks the arm shown, diverges, or runs out of log. Gives the
        tickets at which they stopped, the agent's columns there, and their contexts if those are at hand."""
        found: dict[str, NDArray[Any]] = {}
        while True:
            length = self._chunk
            if self._skipper:
                self._skipper(self._queue.tickets, self._queue.heads, self._queue.ends * searching)
                # Skipping stops at a ticket that the agent nearly always accepts: try that one alone first.
                length = length if found else 1
            tickets = self._queue.peek(searching, length)
            contexts = self._contexts(tickets)
            choice = self._select(contexts)
            healthy = np.isfinite(choice.health.cpu().numpy())
            misses = (choice.arms.cpu().numpy() != tickets[..., SLOT]) & healthy & (tickets[..., PLACE] > 0)
            first = self._each_lane, misses.argmin(1)
            latest = {"ticket": tickets[first], "healthy": healthy[first]}
            for name, values in choice.columns.items():
                latest[name] = values.cpu().numpy()[first]
            for name, kept in found.items():
                kept[searching] = latest[name][searching]
            reusable = length == 1 and not found
            found = found or latest
            going_on = misses[first]  # a lane that had already stopped was given blanks, which are no misses
            self._queue.heads += np.where(going_on, length, first[1] + searching)
            if not np.count_nonzero(going_on):
                return found.pop("ticket"), found, contexts if reusable else None
            searching = going_on

    def _score(self, rounds: list[Found]) -> None:
        log = self._replay.log
        events = np.stack([tickets[:, EVENT] for tickets, _ in rounds], 1)
        columns = {
            "arm": log.item_arms[log.shown[events]].astype(np.int64),
            "reward": log.rewards[events].astype(np.float64),
            "regret": np.full(events.shape, np.nan),
            "event": events,
        } | {name: np.stack([further[name] for _, further in rounds], 1) for name in rounds[0][1]}
        self._append({name: self.lanes.put(values) for name, values in columns.items()})
