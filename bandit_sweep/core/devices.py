"""Which device a pack plays on."""

import os
import re

import torch

from bandit_sweep.errors import InputError

# Multiply-adds a round, over all lanes. Below this a GPU spends the round launching its many small
# operations, and one CPU core with the fused kernel is faster.
GPU_WORK = 1e8


def check_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", str(device)):
        raise InputError(f"device={device}: should be auto, cpu, cuda or cuda:N")


def choose(device: str, work: float) -> torch.device:
    """The rule of `device=auto`: CUDA if there is a GPU and a round has work enough to occupy it."""
    check_name(device)
    if device == "auto":
        return torch.device("cuda" if work >= GPU_WORK and torch.cuda.is_available() else "cpu")
    chosen = torch.device(device)
    if chosen.type == "cuda" and (chosen.index or 0) >= (count := torch.cuda.device_count()):
        allowed = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(count))])
        raise InputError(
            f"device={device}: PyTorch finds {count or 'no'} GPU here; should be one of {allowed}"
        )
    return chosen


def memory(device: torch.device) -> int:
    """The device's total bytes. Not its free ones, which would make a plan depend on the moment."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
