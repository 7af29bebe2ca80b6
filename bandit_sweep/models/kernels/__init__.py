"""Numba kernels for the CPU. Each has a twin in torch, which serves other devices."""

import time

loading_times: list[float] = []  # the seconds that each kernel took to compile, or to load from the cache


def working_clock() -> float:
    """A clock for timing runs. It leaves out loading kernels, which would count against the first agent."""
    return time.monotonic() - sum(loading_times)
