"""Who is playing a pack, and how far it has come.

A player holds the pack's lock, which its machine frees the instant it dies. Not every shared file system
carries locks between machines, so a player elsewhere also counts as alive while its heartbeat is fresh.
Should both fail, two players write the same runs and the first rename wins.
"""

import shutil
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

import filelock

from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder, json_stems_in, read_json, write_json

SILENCE = 120.0  # seconds without a heartbeat, after which a player on another machine is taken for dead


@dataclass(frozen=True)
class Heartbeat:
    host: str
    time: float
    round: int
    stopped: str | None  # why the player stopped; None while it plays, or if it was killed

    @property
    def fresh(self) -> bool:
        return self.stopped is None and time.time() - self.time < SILENCE


class PackLock:
    def __init__(self, folder: Folder, pack: str) -> None:
        self._folder, self._pack = folder, pack
        self._heartbeat = folder.work / f"{pack}.json"
        self._lock = filelock.FileLock(folder.work / f"{pack}.lock")
        self.checkpoint = folder.work / f"{pack}.pt"

    def heartbeat(self) -> Heartbeat | None:
        try:
            return Heartbeat(**read_json(self._heartbeat))
        except (FileNotFoundError, InputError):  # a damaged heartbeat counts as none
            return None

    def acquire(self) -> bool:
        self._folder.check_in_place()
        beat = self.heartbeat()
        if beat and beat.fresh and beat.host != socket.gethostname():
            return False
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def is_live(self) -> bool:
        beat = self.heartbeat()
        if beat is None or beat.stopped:
            return False
        try:
            free = self.acquire()
        except OSError:  # a folder that we may only read
            return beat.fresh
        self.release()
        return not free

    def was_abandoned(self) -> bool:
        beat = self.heartbeat()
        return beat is not None and beat.stopped is None and not self.is_live()

    def beat(self, round: int, stopped: str | None = None) -> None:
        with suppress(OSError):  # a full disk is reported when results cannot be written
            self._folder.check_in_place()
            write_json(self._heartbeat, vars(Heartbeat(socket.gethostname(), time.time(), round, stopped)))

    def clear(self) -> None:
        """Remove all that this pack's players left behind, the drafts of killed ones too."""
        for path in self._folder.work.glob(f"{self._pack}.*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def started_packs(folder: Folder) -> set[str]:
    return json_stems_in(folder.work)
