"""Cuts runs into packs, and deals packs into jobs.

Rounding depends on a pack's members, so they follow from the command and the kind of device alone:
never from free memory, the number of cores or the launcher.
"""

import dataclasses
import heapq
import math
from dataclasses import dataclass

from bandit_sweep.config.description import digest
from bandit_sweep.core import devices
from bandit_sweep.results.plan import Pack
from bandit_sweep.sweep.launch.launchers import Launcher

_CPU_LANES, _GPU_LANES = 32, 256
_CPU_PACK_GB, _GPU_PACK_GB = 2.0, 8.0
# Multiply-adds a round. Past this, more lanes gain no speed on a CPU, and smaller packs share out better.
_AMPLE_WORK = 1e8
_LARGEST_GPU = 300e9  # bytes; only a job can tell what its own GPU has, and it checks again
_PROCESS_BYTES = 400e6  # a job with torch loaded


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
        self.check(dataclasses.replace(whole, runs=runs[:1]))
        room = min(1e9 * (self.pack_gb or (_GPU_PACK_GB if on_gpu else _CPU_PACK_GB)), memory / 2)
        usual = _GPU_LANES if on_gpu else min(_CPU_LANES, _AMPLE_WORK / max(cost.lane_work, 1))
        lanes = max(1, int(min(self.max_lanes or usual, room / max(cost.lane_bytes, 1))))
        parts = math.ceil(len(runs) / lanes)
        cuts = [runs[len(runs) * i // parts : len(runs) * (i + 1) // parts] for i in range(parts)]
        names = [f"{cut[0].description.name}-{digest([run.name for run in cut])[:8]}" for cut in cuts]
        return [dataclasses.replace(whole, name=n, runs=cut) for n, cut in zip(names, cuts, strict=True)]

    def check(self, pack: Pack) -> None:
        on_gpu, memory = self._place(pack)
        if self.launcher.remote:
            pack.check_fits(memory, "the largest GPU" if on_gpu else "a job (hydra.launcher.mem_gb)")
        else:
            pack.check_fits(memory, "the GPU" if on_gpu else "this machine")

    def deal(self, packs: list[Pack], most_jobs: int) -> list[list[str]]:
        """Each job's packs, longest first."""
        packs = sorted(packs, key=lambda pack: -pack.work)
        jobs = min(len(packs), most_jobs)
        if not self.launcher.remote and packs:
            fitting = min(self._place(pack)[1] / (pack.bytes + _PROCESS_BYTES) for pack in packs)
            # On one machine, every job lists all packs and takes the next that no other has locked.
            return [[pack.name for pack in packs]] * max(1, min(jobs, int(fitting)))
        dealt: list[list[str]] = [[] for _ in range(jobs)]
        loads = [(0.0, job) for job in range(jobs)]
        for pack in packs:
            load, job = loads[0]
            dealt[job].append(pack.name)
            heapq.heapreplace(loads, (load + pack.work, job))
        return dealt

    def _place(self, pack: Pack) -> tuple[bool, float]:
        """Whether it will play on a GPU, and the memory there."""
        if not self.launcher.remote:
            device = devices.choose(self.device, min(len(pack.runs), _GPU_LANES) * pack.first.cost.lane_work)
            return device.type == "cuda", devices.memory(device)
        if self.device.startswith("cuda") or (self.device == "auto" and self.launcher.asks_for_gpu):
            return True, _LARGEST_GPU
        return False, self.launcher.memory
