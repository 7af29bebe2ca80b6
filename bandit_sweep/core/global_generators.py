"""Gives a user's code the global generators of torch, NumPy and Python, seeded, and then gives them back."""

import hashlib
import random
import threading
from typing import Any

import numpy as np
import torch

_numpy: Any = np.random  # Its stubs lack the functions that swap the global bit generator.
_TURN = threading.RLock()  # The generators are the whole process's.
_NUMPYS = np.random.MT19937(0)  # It stands in for the caller's, which may be of another kind.


def key_of(*parts: object) -> int:
    """64 bits that depend on nothing but these numbers and words."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def seed_globals(key: int) -> None:
    """Only within a `GlobalStream`. NumPy and torch get different halves, as they run the same algorithm."""
    random.seed(key)
    np.random.seed(key & 0xFFFFFFFF)
    for generator in _torchs():
        generator.manual_seed((key >> 32) & 0xFFFFFFFF)


def drew_since_seeding(key: int) -> bool:
    """Whether anything has used them since `seed_globals(key)`. It seeds them so again."""

    def upcoming() -> tuple[Any, ...]:
        found = random.random(), np.random.random(), [one.get_state().numpy().tobytes() for one in _torchs()]
        seed_globals(key)
        return found

    return upcoming() != upcoming()


def host_generators() -> list[Any]:
    """The states of Python's generator and of NumPy's, which are equal only if nothing has drawn between."""
    return _state()[:2]


class GlobalStream:
    """Within it the generators go on from where it last left them. Outside it they are the caller's."""

    def __init__(self, *name: object) -> None:
        self.key = key_of(*name)
        self.state: list[Any] | None = None  # Plain data, as a checkpoint needs. None is its beginning.

    def __enter__(self) -> None:
        _TURN.acquire()
        self._callers = _numpy.get_bit_generator(), _state()
        _numpy.set_bit_generator(_NUMPYS)
        seed_globals(self.key)
        if self.state:
            _set_state(self.state)

    def __exit__(self, *_: object) -> None:
        try:
            self.state = _state()
            _numpy.set_bit_generator(self._callers[0])
            _set_state(self._callers[1])
        finally:
            _TURN.release()


def _torchs() -> tuple[torch.Generator, ...]:
    """There are none for the GPUs until torch has started CUDA."""
    return torch.default_generator, *torch.cuda.default_generators


def _state() -> list[Any]:
    numpys = np.random.get_state(legacy=False)
    if numpys["bit_generator"] == "MT19937":
        numpys["state"]["key"] = numpys["state"]["key"].tolist()
    return [random.getstate(), numpys, [generator.get_state() for generator in _torchs()]]


def _set_state(state: list[Any]) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
    for generator, saved in zip(_torchs(), state[2], strict=False):
        generator.set_state(saved.cpu())
