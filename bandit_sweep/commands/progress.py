"""Progress with time left, read from the folder, so that it is the same under every launcher."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from bandit_sweep.core.periodic import periodically
from bandit_sweep.core.progress import progress_bar
from bandit_sweep.results.folder import Folder, names_in
from bandit_sweep.results.pack_locks import PackLock, started_packs
from bandit_sweep.results.plan import Pack

# Until this share is done, the time has gone on queueing, imports and compiling, not on the runs.
_STARTING = 0.01


class SweepProgress:
    def __init__(self, folder: Folder, packs: list[Pack]) -> None:
        self._folder = folder
        self._packs = packs
        self._started = time.monotonic()
        self._first_share = self._measure()[0]
        self._pace_from = self._started, self._first_share

    def read(self) -> tuple[float, str]:
        """The share of the work that is done, and a line that says so."""
        share, runs = self._measure()
        now = time.monotonic()
        elapsed = now - self._started
        line = f"{share:4.0%}  {runs:,} of {sum(len(p.runs) for p in self._packs):,} runs  {_clock(elapsed)}"
        since, share_then = self._pace_from
        if share - self._first_share < _STARTING:
            self._pace_from = now, share
        elif share_then < share < 1:
            line += f", about {_clock((now - since) * (1 - share) / (share - share_then))} left"
        return share, line

    def _measure(self) -> tuple[float, int]:
        started = started_packs(self._folder)
        settled = {*names_in(self._folder.runs)} | self._folder.failed()
        work, runs = 0.0, 0
        for pack in self._packs:
            ended = sum(run.name in settled for run in pack.runs)
            runs += ended
            if ended == len(pack.runs):
                work += pack.work
            elif pack.name in started and (beat := PackLock(self._folder, pack.name).heartbeat()):
                work += pack.work * min(beat.round / max(pack.first.horizon, 1), 0.99)
        return work / sum(pack.work for pack in self._packs), runs


@contextmanager
def showing_progress(progress: SweepProgress, each_tick: Callable[[], None], remote: bool) -> Iterator[None]:
    """A bar on a terminal; otherwise plain lines, ever rarer so that a long log stays short."""
    terminal = sys.stdout.isatty()
    started, due = time.monotonic(), 0.0 if terminal else 5.0

    def watch() -> None:
        nonlocal due
        each_tick()
        if (elapsed := time.monotonic() - started) >= due:
            show(*progress.read())
            due = elapsed + ((5.0 if remote else 0.5) if terminal else min(5 + elapsed / 5, 600))

    with progress_bar(sys.stdout, keep=True) if terminal else nullcontext(_print_line) as show:
        with periodically(0.2, watch):
            yield
        show(*progress.read())


def _print_line(_share: float, line: str) -> None:
    print(line, flush=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
