"""The time of one pack, from a trial of its game that is thrown away."""

import dataclasses
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

import torch

from bandit_sweep.core import devices
from bandit_sweep.core.lane_value import UnshareableError
from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.envs.shared.base import Environment, LiveEnvironment
from bandit_sweep.results.plan import Pack, PlannedRun
from bandit_sweep.sweep.timing.offline import offline_seconds
from bandit_sweep.sweep.timing.rounds import Rounds
from bandit_sweep.sweep.timing.stopwatch import OutOfTime, Seconds, Stopwatch
from bandit_sweep.sweep.worker.watched_game import WatchedGame, parts

LONGEST_TRIAL = 5  # seconds


class Trial(NamedTuple):
    pack: Pack
    playing: Seconds  # all its rounds
    setting_up: float  # seconds, once a pack


class UntimedError(Exception):
    """Its message says why a pack has no trial."""


def trial_of(pack: Pack, env: Environment, device_name: str, clock: Stopwatch) -> Trial:
    """Whatever the pack's code prints stays here. A cluster's login node may lack a GPU, data and memory."""
    device = devices.choose(device_name if torch.cuda.is_available() else "cpu", pack.round_work)
    if pack.bytes > devices.memory(device) / 2:
        raise UntimedError("it needs too much of this machine's memory")
    if env.downloads():
        raise UntimedError("its data are not downloaded")
    try:
        env.problem(pack.first.rounds)  # which loads the data
        with _silenced(), clock:
            return _in_parts(_without_delay(pack), env, device, clock)
    except OutOfTime:
        raise UntimedError(f"a few of its rounds take over {LONGEST_TRIAL} s") from None
    except (Exception, SystemExit) as error:
        raise UntimedError(f"it raised {type(error).__name__}: {error}".strip().splitlines()[0]) from error


def _in_parts(pack: Pack, env: Environment, device: torch.device, clock: Stopwatch) -> Trial:
    """If its lanes cannot share a game, the first part stands for all."""
    try:
        return _whole(pack, env, device, clock)
    except UnshareableError as refusal:
        first, *others = parts(pack, refusal)
        _, (cpu, wall), setting_up = _in_parts(first, env, device, clock)
        count = 1 + len(others)
        return Trial(pack, Seconds(count * cpu, count * wall), count * setting_up)


def _whole(pack: Pack, env: Environment, device: torch.device, clock: Stopwatch) -> Trial:
    before = clock.cpu() + clock.one_off["recording"]
    watched = WatchedGame(pack, env, device)
    game, started = watched.game, Seconds(clock.cpu(), clock.wall())
    if isinstance(game, OfflineGame):
        cpu = offline_seconds(game, clock)
        for cause in game.agent.causes.values():
            raise cause
    else:
        cpu = _of_rounds(watched, pack.first.horizon, env, clock)
    wall = cpu * (clock.wall() - started.wall) / max(clock.cpu() - started.cpu, 1e-6)
    return Trial(pack, Seconds(cpu, wall), started.cpu + clock.one_off["recording"] - before)


def _of_rounds(watched: WatchedGame, horizon: int, env: Environment, clock: Stopwatch) -> float:
    game, block, serving = watched.game, 0, 0.0
    if isinstance(env, LiveEnvironment):
        block, block_at = env.block_rounds(game.lanes, horizon), env.open(game.lanes, horizon)
        started = clock.cpu()
        for _, cause in block_at(0).faults.values():
            raise cause
        serving = clock.cpu() - started
        if horizon > block:  # The first block may have cost more than the others.
            block_at(1)
            serving += (clock.cpu() - started - serving) * (horizon / block - 1)
    if not game.agent.is_built_in and horizon > 8:
        watched.play(lambda: True)  # which finds most settings that cannot differ within a pack

    def play(pause: Callable[[], bool]) -> None:
        def after_the_device() -> bool:
            if game.lanes.device.type == "cuda":
                torch.cuda.synchronize(game.lanes.device)
            return pause()

        game.play(after_the_device)

    return serving + Rounds(game.agent, play, horizon, clock, block).seconds()


def _without_delay(pack: Pack) -> Pack:
    """Late rewards cost as much as prompt ones, but a short trial would see none."""
    prompt = {key: value for key, value in pack.first.settings.items() if not key.startswith("feedback.")}
    first = PlannedRun(dataclasses.replace(pack.first, settings=prompt), pack.seeds[0])
    return dataclasses.replace(pack, runs=[first, *pack.runs[1:]])


@contextmanager
def _silenced() -> Iterator[None]:
    """But for the notice that kernels are being compiled, which explains a wait."""
    shown = sys.stdout

    class Sink(io.StringIO):
        def write(self, text: str) -> int:
            if text.startswith("Compiling the CPU kernels"):
                print(text, file=shown, flush=True)
            return len(text)

    with redirect_stdout(Sink()), redirect_stderr(Sink()), warnings.catch_warnings(action="ignore"):
        yield
