"""Turns a signal into a request to stop, which play honours at the end of a round."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Stop:
    cause: str | None = None
    signal: int | None = None


@contextmanager
def catching(*signals: int) -> Iterator[Stop]:
    """Catch SIGINT, SIGTERM and `signals`. A second Ctrl-C does not wait."""
    stop = Stop()

    def request(number: int, _frame: object) -> None:
        if number == stop.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if stop.signal is None:
            stop.signal, stop.cause = number, f"stopped by {signal.Signals(number).name}"

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM, *signals)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
