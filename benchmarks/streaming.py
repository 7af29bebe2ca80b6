"""What W&B costs a long pack, in CPU time: the job's own, and that of its relay and of wandb's service.

The server is the tests' mock, on the loopback. Its time is not counted.

    python -m benchmarks.streaming SEEDS [OVERRIDE ...]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "tracking"))
from mock_wandb import MockWandb

# The real command, with a clock around the job's calls to its mirror, and with streaming on or off.
COMMAND = """
import atexit, math, resource, runpy, sys, time
from bandit_sweep.tracking import mirror

def clocked(method):
    def call(*arguments):
        started = time.thread_time()
        method(*arguments)
        spent.append(time.thread_time() - started)
    return call

spent = []
for name in ("begin", "look", "end"):
    setattr(mirror.Mirror, name, clocked(getattr(mirror.Mirror, name)))
if sys.argv.pop(1) == "whole":
    mirror.FIRST_LOOK_SECONDS = math.inf
atexit.register(lambda: print(sum(spent) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])))
runpy.run_module("bandit_sweep", run_name="__main__")
"""


def measure(way: str, overrides: list[str]) -> None:
    server = MockWandb()
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "0" * 40}
        options = ["wandb.mode=online", "report=false", f"hydra.sweep.dir={scratch}/out", "-m"]
        before, started = _children_seconds(), time.monotonic()
        printed = subprocess.check_output(
            [sys.executable, "-c", COMMAND, way, *overrides, *options], env=environment, text=True
        )
    tracking = float(printed.split()[-1])
    rest = _children_seconds() - before - tracking
    arrived = sum(run["state"] == "finished" for run in server.runs.values())
    print(
        f"{way}: W&B {tracking:.2f} s, all else {rest:.1f} s of CPU; {arrived} runs arrived in "
        f"{server.requests} requests; {time.monotonic() - started:.0f} s by the clock",
        flush=True,
    )
    server.close()


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    for way in ("whole", "streamed"):
        measure(way, [f"seed=range({sys.argv[1]})", *sys.argv[2:]])
