"""A clock for trial play, which also ends that play when its time is up, even in the middle of a round."""

import signal
import time
from types import FrameType
from typing import NamedTuple, Self

# Work that is not repeated every round, by the beginnings of its functions' names. The first match counts.
ONE_OFF_WORK = {
    "kernels": ("bandit_sweep.models.kernels.compiler.Kernel._compile",),
    "imports": ("importlib._bootstrap", "numba.core.dispatcher"),
    "recording": (
        "bandit_sweep.models.modules.compiled.Compiled._checked_program",
        "bandit_sweep.models.own_loss.compiled.CompiledLoss._compile",
    ),
}
_TICK, _TIME_TO_UNWIND = 0.003, 0.2  # seconds


class OutOfTime(BaseException):
    """It is no `Exception`, so that it fails no lane and no user's code takes it for its own."""


class Seconds(NamedTuple):
    cpu: float
    wall: float


class Stopwatch:
    """At each tick it looks at the stack. It stands still during one-off work, which it adds up apart."""

    def __init__(self, limit: float) -> None:
        self._limit = limit  # seconds of wall time
        self.one_off = dict.fromkeys(ONE_OFF_WORK, 0.0)  # seconds of CPU time
        self._one_off_wall = 0.0
        self.spent = 0.0  # its wall time, once it has stopped

    def __enter__(self) -> Self:
        self._started = self._read()
        self._handler = signal.signal(signal.SIGALRM, self._tick)
        signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
        return self

    def __exit__(self, *_: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, self._handler)
        self.spent = self.wall()

    def cpu(self) -> float:
        return self._read().cpu - self._started.cpu - sum(self.one_off.values())

    def wall(self) -> float:
        return self._read().wall - self._started.wall - self._one_off_wall

    def left(self) -> float:
        return self._limit - self.wall()

    def _read(self) -> Seconds:
        """A tick accounts only for the time since the last reading, so the clock never goes back."""
        self._last = Seconds(time.process_time(), time.monotonic())
        return self._last

    def _tick(self, _: int, frame: FrameType | None) -> None:
        stack = []
        while frame:
            if frame.f_globals is globals():
                return  # It has interrupted a reading, or the tick before.
            stack.append(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}")
            frame = frame.f_back
        before, now = self._last, self._read()
        for work, functions in ONE_OFF_WORK.items():
            if any(name.startswith(functions) for name in stack):
                self.one_off[work] += now.cpu - before.cpu
                self._one_off_wall += now.wall - before.wall
                return
        if self.left() < 0:
            self._limit = self.wall() + _TIME_TO_UNWIND
            raise OutOfTime
