"""A live round as a CUDA graph: its many small operations are launched by one call.

The first round of a kind is played as usual, to learn its host steps (`core/host.py`), and then captured.
Each later one takes those steps, copies their results to where the graph reads them, and replays it. Counters
stay in Python and tensors change in place, so checkpoints, and rounds played without a graph, need no care.
"""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor

from bandit_sweep.core import host
from bandit_sweep.errors import InputError
from bandit_sweep.toolkit.base import Choice

SWITCH = "BANDIT_SWEEP_CUDA_GRAPHS"


class Graph(Protocol):
    def warming_up(self) -> AbstractContextManager[None]: ...

    def capturing(self) -> AbstractContextManager[None]:
        """Operations in this block are recorded, and not carried out."""

    def replay(self) -> None: ...


class CudaGraph:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """On the stream of the capture, for which cuBLAS then has its workspace."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            yield
        usual.wait_stream(self._stream)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        gc.collect()  # collecting an earlier pack's graph in the middle of a capture would spoil it
        with torch.cuda.device(self._device), torch.cuda.graph(self._graph, stream=self._stream):
            yield

    def replay(self) -> None:
        self._graph.replay()


def graphs_for(device: torch.device) -> Callable[[torch.device], Graph] | None:
    """What makes graphs on this device, if the user has asked for them."""
    switch = os.environ.get(SWITCH) or "0"
    if device.type == "cuda" and switch not in ("0", "1"):
        raise InputError(f"{SWITCH}={switch}: should be 0 or 1")
    return CudaGraph if device.type == "cuda" and switch == "1" else None


class CapturedRound:
    """`play` is a whole round, and is called only twice."""

    def __init__(self, play: Callable[[], Choice], graph: Graph, device: torch.device) -> None:
        self._play, self._graph, self._device = play, graph, device
        self._steps: list[Callable[[], Any]] = []
        self._inputs: list[Tensor | None] = []  # where the graph reads each step's result
        self._is_number: list[bool] = []
        self._unread: Iterator[Tensor | None] | None = None  # of the inputs, while capturing
        self._alive: list[Any] = []
        self._choice: Choice | None = None  # which each replay overwrites

    def __call__(self) -> Choice:
        if self._choice is None:
            return self._play_and_capture()
        numbers = []
        for step, place, is_number in zip(self._steps, self._inputs, self._is_number, strict=True):
            result = step()
            if is_number:
                numbers.append(result)
            elif place is not None:
                place.copy_(result)
        self._numbers.copy_(torch.tensor(numbers, dtype=torch.float64), non_blocking=True)
        self._graph.replay()
        arms, health, columns, *_ = self._choice
        return Choice(arms.clone(), health.clone(), {name: one.clone() for name, one in columns.items()})

    def _play_and_capture(self) -> Choice:
        with self._graph.warming_up(), _heard_by(self):
            choice = self._play()
        self._numbers = torch.zeros(sum(self._is_number), dtype=torch.float64, device=self._device)
        numbers = iter(self._numbers)  # side by side, so that one copy brings them all
        self._inputs = [
            next(numbers) if is_number else place
            for place, is_number in zip(self._inputs, self._is_number, strict=True)
        ]
        self._unread = iter(self._inputs)
        with self._graph.capturing(), _heard_by(self):
            self._choice = self._play()
        return choice

    def on_host(self, step: Callable[[], Any]) -> Tensor | None:
        """The first round is given tensors as the graph is, so that a resumed run keeps its bits."""
        if self._unread is not None:
            return next(self._unread)
        with _heard_by(None):
            result = step()
        is_number = isinstance(result, int | float)
        if is_number:
            result = torch.full((), result, dtype=torch.float64, device=self._device)
        elif result is not None:
            result = result.clone(memory_format=torch.contiguous_format)
        self._steps.append(step)
        self._inputs.append(result)
        self._is_number.append(is_number)
        return result

    def keep_alive(self, value: Any) -> None:
        self._alive.append(value)


@contextmanager
def _heard_by(listener: host.Listener | None) -> Iterator[None]:
    before = host.listener.set(listener)
    try:
        yield
    finally:
        host.listener.reset(before)
