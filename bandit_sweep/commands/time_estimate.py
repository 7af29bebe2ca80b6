"""What a dry run says of the time that a sweep will take.

An agent that raises, or whose trial takes too long, is named in a warning and left out. The exit status
stays 0. Compiling the kernels is not counted.
"""

from collections import defaultdict

import torch

from bandit_sweep.core.messages import count, duration, warn
from bandit_sweep.results.plan import Pack
from bandit_sweep.sweep.launch.base import Launcher
from bandit_sweep.sweep.plan.packing import Jobs
from bandit_sweep.sweep.timing.estimate import Estimate


def show_time(estimate: Estimate, packs: list[Pack], jobs: Jobs, launcher: Launcher, threads: int) -> None:
    for name, why in estimate.untimed.items():
        warn(f"{name} could not be timed, as {why}")
    if not estimate.packs:
        print("Time: unknown")
        return
    at_once = min(len(jobs.all), launcher.at_once(threads))
    cpu, wall = estimate.total(jobs.all, at_once)
    line = f"Time: about {duration(cpu)} of CPU, and {duration(wall)} with {count(at_once, 'job')} at a time"
    if launcher.remote:
        line += ", on machines like this one and with no wait in the queue"
    if jobs.with_gpu and not torch.cuda.is_available():
        line += "; the GPU's packs were timed on the CPU"
    if untimed := sum(len(pack.runs) for pack in packs if pack.name not in estimate.packs):
        line += f"; that leaves out {count(untimed, 'run')}"
    print(line)
    by_agent = defaultdict[str, float](float)
    for pack in packs:
        if pack.name in estimate.packs:
            by_agent[pack.first.agent] += estimate.packs[pack.name].cpu
    for agent in sorted(by_agent, key=lambda agent: -by_agent[agent]):
        print(f"  {agent}: {duration(by_agent[agent])} of CPU")
