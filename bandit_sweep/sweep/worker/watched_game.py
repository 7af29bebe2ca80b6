"""A pack's game, for a job and for `bandit_sweep.run`, with a watch on what a user's agent does in it.

Lanes share a computation only while each is sure to play as it would alone. Otherwise the game raises
`UnshareableError`, and its caller plays the pack's `parts` from round 0. That happens in four cases:

- The agent uses a setting in a way that cannot be done for all lanes at once, or raises anything at all.
- A setting meets a tensor whose first axis is as long as the lanes by chance, as `torch.eye(d)` may be. A
  *witness* tells: the first lane alone, played only as far as the last new place where the two meet.
- A toolkit agent draws from a global generator, whose numbers cannot follow from each lane's seed.
- A toolkit agent lets one lane affect another, which `lane_mixing.py` finds before the first round.
"""

import dataclasses
import linecache
import re
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from bandit_sweep.config.build import build_agent, build_agent_for_lanes, lent_generators
from bandit_sweep.config.description import SCALE_CONTEXTS
from bandit_sweep.core.global_generators import GlobalStream, drew_since_seeding
from bandit_sweep.core.lane_value import LaneValue, UnshareableError, Uses, located
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import is_built_in
from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.engine import Game, new_game
from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.results.plan import Pack
from bandit_sweep.sweep.worker.lane_mixing import mixes_lanes

_SAVED_VALUE = "a value for each lane"
_MIXES = (
    "a run's choices depend on the other runs of its pack. Look for a reduction over the first axis, such as "
    "x.mean() for x.mean(1, keepdim=True), or an index such as counts[:, arm] for a gather or a scatter"
)
_WITHOUT_AUTOGRAD = "does not require grad", "inference tensor"  # in torch's errors


class WatchedGame:
    def __init__(self, pack: Pack, env: Environment, device: torch.device) -> None:
        self._pack, self._env, self._uses = pack, env, Uses(device)
        self._witness: tuple[Game, Uses] | None = None
        self._stream = GlobalStream(pack.seeds[0], "agent")
        with lent_generators(pack.first.config):
            agent = build_agent(pack.first.config)
        if agent.scaled_contexts and pack.first.settings.get(SCALE_CONTEXTS):
            self._env = env.with_scaled_contexts()
        self._is_watched = not agent.is_built_in
        self._is_adapter = isinstance(agent, Adapter)  # It seeds the generators for each of its lanes.
        self._may_draw = self._is_adapter or len(pack.runs) == 1
        if self._is_watched and torch.cuda.is_available():
            torch.cuda.init()  # which makes the GPUs' generators
        with self._watching() if self._is_watched else nullcontext():
            self.game = self._new_game(self._uses, len(pack.runs))
        could_mix = not (self._may_draw or is_built_in(agent))
        if could_mix and mixes_lanes(pack.first.config, self.game.problem, device):
            raise UnshareableError([], _MIXES)
        self._pauses = 0
        self._resumes_from = self._stream.state

    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        """As the game's own. When it returns, all rounds so far are as each lane would play them alone."""
        game, uses, paused = self.game, self._uses, False
        if not self._is_watched:
            return game.play(pause)
        by_stages = isinstance(game, OfflineGame)  # Its checkpoint holds only the finished ones.

        def is_time_to_look() -> bool:
            nonlocal paused
            paused, self._pauses = pause(), self._pauses + 1
            doubled = self._pauses > 8 and self._pauses.bit_count() == 1
            return paused or uses.news or doubled or (by_stages and game.round > before)

        while not (paused or game.done):
            before = game.round
            with self._watching():
                game.play(is_time_to_look)
                if uses.news and not uses.refusal:
                    self._ask_witness()
            if game.round > before:
                self._resumes_from = self._stream.state

    def state_dict(self) -> dict[str, Any]:
        with GlobalStream("checkpoint"):
            return {"game": _saved(self.game.state_dict()), "generators": self._resumes_from}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with GlobalStream("checkpoint"):
            self.game.load_state_dict(_loaded(state["game"], self._uses))
        self._stream.state = self._resumes_from = state["generators"]

    def _new_game(self, uses: Uses, lanes: int) -> Game:
        pack, configs = self._pack, [run.description.config for run in self._pack.runs]
        agent = build_agent_for_lanes(configs, uses.device, uses, lanes)
        place = Lanes(tuple(pack.seeds[:lanes]), uses.device)
        spendings = [run.description.spending for run in pack.runs[:lanes]]
        return new_game(agent, self._env, place, pack.first.rounds, pack.first.conditions, spendings)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        uses = self._uses
        with self._stream:
            try:
                yield
            except UnshareableError as refusal:
                uses.refusal = uses.refusal or refusal
            except Exception as error:
                if not uses.keys:
                    if not self._is_adapter and any(map(str(error).lower().count, _WITHOUT_AUTOGRAD)):
                        raise TypeError(
                            f"{error}. A toolkit agent has autograd only within `loss`, and none by "
                            "`rows.x`. Train more by `further_parameters` or `further_network`, or write a "
                            "bandit_sweep.Agent"
                        ) from error
                    raise
                uses.refusal = uses.refusal or _blamed(error, uses.keys)
            if not self._may_draw and drew_since_seeding(self._stream.key):
                cause = "it draws from a global generator, and not from a stream such as `lanes.normal`"
                raise UnshareableError([], cause)
        if uses.refusal:
            raise uses.refusal

    def _ask_witness(self) -> None:
        """A tensor has a lane axis if it has as many rows for each lane, however many lanes there are."""
        met, self._uses.news = self._uses.met, False
        if self._witness is None:
            uses = Uses(self._uses.device)
            self._witness = self._new_game(uses, 1), uses
        witness, seen = self._witness[0], self._witness[1].met

        def has_seen_enough() -> bool:
            caught_up = all(rows <= seen.get(place, set()) for place, rows in met.items())
            return caught_up or witness.round > self.game.round

        if not has_seen_enough():
            witness.play(has_seen_enough)
        for place, rows in met.items():
            if seen.get(place) != rows:
                cause = "combines it with a tensor that does not have the lanes on its first axis"
                raise UnshareableError(place[2], f"{located(place[0][0])} {cause}")


def parts(pack: Pack, refusal: UnshareableError) -> list[Pack]:
    """The runs that agree in the refused keys. They keep the pack's name, and so its lock and checkpoint."""
    alike = defaultdict(list)
    for run in pack.runs:
        config = run.description.config
        alike[repr([config[g].get(name) for g, name in (key.split(".") for key in refusal.keys)])].append(run)
    groups = alike.values() if len(alike) > 1 else [[run] for run in pack.runs]
    return [dataclasses.replace(pack, runs=runs) for runs in groups]


def notice_of(pack: Pack, refusal: UnshareableError) -> str:
    what = f"value of {' and '.join(refusal.keys)}" if refusal.keys else "run"
    return f"agent={pack.first.agent} plays each {what} apart, which is slower, as {refusal}"


def _blamed(error: Exception, keys: set[str]) -> UnshareableError:
    """The settings that the user's last line names, or else all that differ."""
    cause = f"raises {type(error).__name__} where lanes differ in it, and so may need it as one number"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not frame.f_globals.get("__name__", "").startswith(("bandit_sweep.", "torch.", "contextlib")):
            words = re.findall(r"\w+", linecache.getline(frame.f_code.co_filename, line))
            named = {key for key in keys if key.partition(".")[2] in words}
            return UnshareableError(named or keys, f"{located((frame.f_code.co_filename, line, ()))} {cause}")
    return UnshareableError(keys, f"it {cause}")


def _saved(state: Any) -> Any:
    """What an agent has computed from its settings and kept is part of its state."""
    if type(state) is LaneValue:
        return _SAVED_VALUE, list(state.numbers), sorted(state.keys)
    return {name: _saved(part) for name, part in state.items()} if type(state) is dict else state


def _loaded(state: Any, uses: Uses) -> Any:
    match state:
        case (str(tag), numbers, keys) if tag == _SAVED_VALUE:
            return LaneValue(numbers, frozenset(keys), uses)
    return {name: _loaded(part, uses) for name, part in state.items()} if type(state) is dict else state
