"""Which device a pack plays on, and how much memory it has there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
import torch

from bandit_sweep.errors import InputError

# Multiply-adds a round, over all lanes. Below this a GPU spends the round launching its many small
# operations, and one CPU core with the fused kernel is faster.
GPU_WORK = 1e8

# `auto` in a job that was given a GPU: there, a GPU that does not work is an error.
AUTO_IN_GPU_JOB = "auto, in a GPU job"

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", str(device)):
        raise InputError(f"device={device}: should be auto, cpu, cuda or cuda:N")


def wants_gpu(device: str, work: float) -> bool:
    """The rule of `device=auto`: a GPU, if a round has work enough to occupy it."""
    return work >= GPU_WORK if device in ("auto", AUTO_IN_GPU_JOB) else device != "cpu"


def choose(device: str, work: float) -> torch.device:
    if device != AUTO_IN_GPU_JOB:
        check_name(device)
    if not wants_gpu(device, work) or (device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        asked = "this job was given a GPU, but" if device == AUTO_IN_GPU_JOB else f"device={device}:"
        raise InputError(f"{asked} PyTorch finds no GPU to use ({_why_no_gpu()}); device=cpu needs none")
    chosen = torch.device(device if device.startswith("cuda") else "cuda")
    if (chosen.index or 0) >= (count := torch.cuda.device_count()):
        allowed = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(count))])
        raise InputError(f"device={device}: PyTorch finds {count} GPU here; should be one of {allowed}")
    return chosen


def _why_no_gpu() -> str:
    """In PyTorch's words, such as that the driver is too old."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return " ".join(str(error).split())
    return "none is visible"


def memory(device: torch.device) -> int:
    """The most bytes that this process may use. Not those that are free, which would make a plan depend on
    the moment."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return min(psutil.virtual_memory().total, *_cgroup_limits(), _slurm_limit() or 2**63)


def _cgroup_limits() -> Iterator[int]:
    """Those of a container or a job, which psutil does not see. An ancestor's limit binds too."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        for file in (_CGROUPS / controllers / folder / name for folder in (group, *group.parents)):
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


def _slurm_limit() -> int:
    """Some sites enforce it without cgroups. 0 is no limit."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpus) * 2**20
