"""Cuts runs into packs, and deals packs into jobs.

Rounding depends on a pack's members, so they follow from the command and the kind of device alone:
never from free memory, the number of cores or the launcher.
"""

import dataclasses
import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

from bandit_sweep.config.build import target_of
from bandit_sweep.config.description import digest
from bandit_sweep.config.keys import names_built_in
from bandit_sweep.core import devices
from bandit_sweep.custom.agent import Agent
from bandit_sweep.results.plan import Pack
from bandit_sweep.sweep.launch.base import Launcher

_CPU_LANES, _GPU_LANES = 32, 256
_CPU_PACK_GB, _GPU_PACK_GB = 2.0, 8.0
# Multiply-adds a round. Past this, more lanes gain no speed on a CPU, and smaller packs share out better.
_AMPLE_WORK = 1e8
_LARGEST_GPU = 300e9  # bytes; a job checks again against the GPU that it gets
_PROCESS_BYTES = 400e6  # a job with torch loaded


class Jobs(NamedTuple):
    """Each job's packs, by name, longest first."""

    with_gpu: list[list[str]]  # those for which a cluster is asked for one
    others: list[list[str]]

    @property
    def all(self) -> list[list[str]]:
        return self.with_gpu + self.others


@dataclass(frozen=True)
class Packer:
    launcher: Launcher
    device: str
    max_lanes: int | None = None
    pack_gb: float | None = None

    def __post_init__(self) -> None:
        devices.check_name(self.device)
        if not self.launcher.remote:  # which GPUs a remote job has, only that job can tell
            devices.choose(self.device, 0.0)

    def cut(self, whole: Pack) -> list[Pack]:
        """As few packs as fit, of nearly equal size."""
        runs, cost = whole.runs, whole.first.cost
        on_gpu, memory = self._place(whole)
        self._check(dataclasses.replace(whole, runs=runs[:1]), on_gpu, memory)
        room = min(1e9 * (self.pack_gb or (_GPU_PACK_GB if on_gpu else _CPU_PACK_GB)), memory / 2)
        usual = _GPU_LANES if on_gpu else min(_CPU_LANES, _AMPLE_WORK / max(cost.lane_work, 1))
        lanes = max(1, int(min(self.max_lanes or usual, room / max(cost.lane_bytes, 1))))
        parts = math.ceil(len(runs) / lanes)
        cuts = [runs[len(runs) * i // parts : len(runs) * (i + 1) // parts] for i in range(parts)]
        names = [f"{cut[0].description.name}-{digest([run.name for run in cut])[:8]}" for cut in cuts]
        return [dataclasses.replace(whole, name=n, runs=cut) for n, cut in zip(names, cuts, strict=True)]

    def check(self, pack: Pack) -> None:
        self._check(pack, *self._place(pack))

    def _check(self, pack: Pack, on_gpu: bool, memory: float) -> None:
        if self.launcher.remote:
            pack.check_fits(memory, "the largest GPU" if on_gpu else "a job (hydra.launcher.mem_gb)")
        else:
            pack.check_fits(memory, "the GPU" if on_gpu else "this machine")

    def deal(self, packs: list[Pack], most_jobs: int) -> Jobs:
        packs = sorted(packs, key=lambda pack: -pack.work)
        if not self.launcher.remote and packs:
            fitting = min(self._place(pack)[1] / (pack.bytes + _PROCESS_BYTES) for pack in packs)
            # On one machine, every job lists all packs and takes the next that no other has locked.
            jobs = max(1, min(len(packs), most_jobs, int(fitting)))
            return Jobs([], [[pack.name for pack in packs]] * jobs)
        with_gpu = [pack for pack in packs if self._needs_gpu_job(pack)]
        others = [pack for pack in packs if not self._needs_gpu_job(pack)]
        gpu_jobs = _evenly(with_gpu, most_jobs - min(len(others), most_jobs // 2))
        return Jobs(gpu_jobs, _evenly(others, max(1, most_jobs - len(gpu_jobs))))

    def _needs_gpu_job(self, pack: Pack) -> bool:
        """A `bandit_sweep.Agent` may use the GPU by itself, whatever the pack's device."""
        node = pack.first.config["agent"]
        users = not names_built_in(node["_target_"]) and issubclass(target_of("agent", node), Agent)
        wanted = devices.wants_gpu(self.device, pack.round_work) or (users and self.device == "auto")
        return wanted and self.launcher.offers_gpu

    def _place(self, pack: Pack) -> tuple[bool, float]:
        """Whether it will play on a GPU, and the memory there."""
        work = min(len(pack.runs), self.max_lanes or _GPU_LANES) * pack.first.cost.lane_work
        if not self.launcher.remote:
            device = devices.choose(self.device, work)
            return device.type == "cuda", devices.memory(device)
        if devices.wants_gpu(self.device, work) and (self.launcher.offers_gpu or self.device != "auto"):
            return True, _LARGEST_GPU
        return False, self.launcher.memory


def _evenly(packs: list[Pack], most_jobs: int) -> list[list[str]]:
    """Each pack, longest first, goes to the job that has the least work so far."""
    jobs: list[list[str]] = [[] for _ in range(min(len(packs), most_jobs))]
    loads = [(0.0, job) for job in range(len(jobs))]
    for pack in packs:
        load, job = loads[0]
        jobs[job].append(pack.name)
        heapq.heapreplace(loads, (load + pack.work, job))
    return jobs
