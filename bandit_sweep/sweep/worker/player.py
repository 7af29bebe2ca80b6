"""Plays packs for a job: lock one, pick up its checkpoint, play, and write its runs."""

import gc
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from bandit_sweep.config.build import build_env
from bandit_sweep.core import devices
from bandit_sweep.core.lane_value import UnshareableError
from bandit_sweep.core.messages import warn
from bandit_sweep.core.periodic import periodically
from bandit_sweep.engine import Game, Outcome
from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.errors import InputError
from bandit_sweep.models.kernels import working_clock
from bandit_sweep.policies.keeper import Keeper, keeps_policy
from bandit_sweep.policies.stored import StoredPolicy
from bandit_sweep.results.folder import POLICY_FILE, SINGLE_ARM_FILE, Folder
from bandit_sweep.results.pack_locks import PackLock
from bandit_sweep.results.plan import Pack, Plan, PlannedRun
from bandit_sweep.results.runs import write_failure, write_run
from bandit_sweep.sweep import code_digests
from bandit_sweep.sweep.options import read_options
from bandit_sweep.sweep.worker import checkpoints
from bandit_sweep.sweep.worker.signals import Stop
from bandit_sweep.sweep.worker.watched_game import WatchedGame, notice_of, parts
from bandit_sweep.tracking.mirror import Mirror

_LARGE_PACK = 1e8  # bytes


class Player:
    def __init__(
        self, folder: Folder, plan: Plan, stop: Stop, is_orphan: Callable[[], bool], remote: bool
    ) -> None:
        self._folder = folder
        self._options = read_options(plan.options)
        self._stop = stop
        self._stop_file = plan.stop_file(folder)
        self._is_orphan = is_orphan
        self._directory = next(filter(Path.is_dir, map(Path, plan.module_dirs[:1])), Path())
        self._game: Game | None = None
        self._keeper: Keeper | None = None  # of that game's policies, if they are wanted
        self._seconds = 0.0
        self._parts: list[Pack] = []  # of the pack in play: itself, unless its lanes cannot share a game
        self._saved: dict[str, Any] | None = None  # its checkpoint, until that is loaded
        self._env: tuple[str, Environment] | None = None  # the last one, by its config
        self.tick = 10.0 if remote else 0.25  # a cluster's file system is shared by many
        self.mirror = Mirror(folder, plan, self.is_stopping)
        torch.set_num_threads(self._options.threads)

    def is_stopping(self) -> bool:
        if self._stop.cause is None and (self._stop_file.exists() or self._is_orphan()):
            self._stop.cause = "the command that started it was stopped"
        if self._stop.cause is None and not self._folder.is_in_place():
            self._stop.cause = "its folder was moved or deleted"
        return self._stop.cause is not None

    def attempt(self, pack: Pack) -> bool:
        """Play what is missing of a pack. False if another job holds it."""
        if not self._missing(pack):
            return True
        lock = PackLock(self._folder, pack.name)
        if not lock.acquire():
            return False
        try:
            if self._missing(pack):
                with self._heartbeat(lock):
                    cause = self._settle(pack, lock)
                if cause:
                    lock.beat(self._round(), cause)
                    return True
            lock.clear()
        finally:
            agent = weakref.ref(self._game.agent) if self._game else None
            self._game = self._keeper = self._saved = None
            lock.release()
            if pack.bytes > _LARGE_PACK and (agent is None or agent() is not None):
                gc.collect()  # an agent that refers to itself would otherwise lie beside the next
        return True

    def _missing(self, pack: Pack) -> dict[int, PlannedRun]:
        """By lane."""
        return {lane: run for lane, run in enumerate(pack.runs) if not self._folder.is_settled(run.name)}

    def _settle(self, pack: Pack, lock: PackLock) -> str | None:
        """Leave each missing run finished or failed; or else say why not."""
        self.mirror.start()
        try:
            with chdir(self._directory):  # where a relative path in a user's settings leads
                env, device = self._as_planned(pack)
        except (InputError, OSError) as error:  # not the runs' fault, so they wait for `resume`
            warn(str(error))
            return str(error)
        self._saved = checkpoints.load(lock.checkpoint, pack, device)
        runs = {run.name: run for run in pack.runs}
        names = self._saved["parts"] if self._saved else [list(runs)]
        self._parts = [replace(pack, runs=[runs[name] for name in part]) for part in names]
        cause, place = None, 0
        while cause is None and place < len(self._parts):
            part = self._parts[place]
            self.mirror.begin(part, list(missing := self._missing(part)))
            try:
                cause = self._settle_part(part, env, device, lock) if missing else None
                self.mirror.end(cause)
                place += 1
            except UnshareableError as refusal:
                self.mirror.end("its pack starts again in parts")
                warn(notice_of(pack, refusal))
                self._parts[place : place + 1] = parts(part, refusal)
        return cause

    def _settle_part(self, pack: Pack, env: Environment, device: torch.device, lock: PackLock) -> str | None:
        try:
            with chdir(self._directory):
                game = self._play(pack, env, device, lock)
            if not game.done:
                return self._stop.cause
            outcomes = game.outcomes()
            played = {"backend": game.agent.backend, "device": str(device)}
        except UnshareableError:
            raise
        except (Exception, SystemExit):
            outcomes, played = [Outcome({}, traceback.format_exc())] * len(pack.runs), {}
        return self._write(pack, outcomes, played | {"seconds": self._seconds / len(pack.runs)})

    def _as_planned(self, pack: Pack) -> tuple[Environment, torch.device]:
        if names := code_digests.changed(pack.sources, code_digests.sources(pack.first.settings)):
            raise InputError(f"the code of {', '.join(names)} has changed since the sweep was submitted")
        if self._env is None or self._env[0] != repr(pack.first.config["env"]):
            self._env = repr(pack.first.config["env"]), build_env(pack.first.config)
        env = self._env[1]
        env.problem(pack.first.rounds)
        if env.describe().checksum != pack.first.data.checksum:
            raise InputError(f"the data of env={pack.first.env} have changed since the sweep was submitted")
        device = devices.choose(self._options.device, pack.round_work)
        pack.check_fits(devices.memory(device), f"the job's {device}")
        return env, device

    def _play(self, pack: Pack, env: Environment, device: torch.device, lock: PackLock) -> Game:
        """Play until done or stopped, with a checkpoint now and then and on stopping."""
        self._game = self._keeper = None
        watched = WatchedGame(pack, env, device)
        game, self._seconds = watched.game, 0.0
        is_kept = keeps_policy(pack.first, self._options.wants_policies)
        self._keeper = Keeper(game, env, self._options.keep_rows) if is_kept else None
        names = [[run.name for run in part.runs] for part in self._parts]
        own = [run.name for run in pack.runs]
        saved = self._saved if self._saved and self._saved["playing"] == own else None
        if saved and (not self._keeper or self._keeper.carries_on(saved["policies"])):
            watched.load_state_dict(saved.pop("game"))
            self._seconds = saved["seconds"]
        self._game, stop = game, self._stop
        due = time.monotonic() + self._options.checkpoint_seconds

        def should_save() -> bool:
            return stop.cause is not None or time.monotonic() >= due

        while True:
            started = working_clock()
            watched.play(lambda: should_save() or self.mirror.stream_is_due(game.round))
            self._seconds += working_clock() - started
            if not (game.done or should_save()):
                self.mirror.stream(game.round, game.outcomes)
                continue
            paused = time.monotonic()
            stopping = stop.cause is not None
            if not game.done and game.agent.resumable and self._folder.is_in_place():
                checkpoints.save(
                    lock.checkpoint, pack, watched, self._seconds, self._keeper, parts=names, playing=own
                )
            if game.done or stopping:
                return game
            now = time.monotonic()  # however large the state, saving takes a tenth of the time at most
            due = now + max(self._options.checkpoint_seconds, 10 * (now - paused))

    def _write(self, pack: Pack, outcomes: list[Outcome], played: dict[str, object]) -> str | None:
        try:
            for lane, run in self._missing(pack).items():
                record = pack.planned_record(run) | played
                columns, error, findings = outcomes[lane]
                if error:
                    write_failure(self._folder, record, error)
                else:
                    policies = self._policies(lane, run)
                    write_run(
                        self._folder, pack.name, {**record, **findings}, columns, run.description, policies
                    )
        except OSError as full:  # later packs would fare no better
            self._stop.cause = f"its results could not be written to {self._folder.path}: {full.strerror}"
            warn(f"a job stops, as {self._stop.cause}")
            return self._stop.cause
        return None

    def _policies(self, lane: int, run: PlannedRun) -> dict[str, bytes]:
        """By the name of each one's file. The imports load pandas, which a run without policies is spared."""
        files = {}
        kept = self._keeper.policy(lane, run.name, run.description) if self._keeper else None
        if isinstance(kept, StoredPolicy):
            from bandit_sweep.policies.policy import file_content

            try:
                with chdir(self._directory):
                    files[POLICY_FILE] = file_content(kept, self._options.keep_rows)
            except Exception as error:  # A user's class may raise anything, which must not fail the run.
                kept = str(error) if isinstance(error, InputError) else f"its agent cannot be saved ({error})"
        if isinstance(kept, str):
            warn(f"agent={run.description.agent} keeps no policy, as {kept}")
        if isinstance(self._game, OfflineGame):
            from bandit_sweep.policies.single_arm import single_arm_policy

            files[SINGLE_ARM_FILE] = single_arm_policy(self._game.env).as_bytes()
        return files

    def _round(self) -> int:
        game = self._game
        return game.round if game else 0

    def _heartbeat(self, lock: PackLock) -> AbstractContextManager[None]:
        """From a thread, so that a slow round does not look like death."""

        def beat() -> None:
            self.is_stopping()
            lock.beat(self._round())

        earlier = lock.heartbeat()
        lock.beat(earlier.round if earlier else 0)
        return periodically(self.tick, beat)
