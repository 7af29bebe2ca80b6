"""What W&B costs a long pack, in CPU time: the job's own, and that of its relay and of wandb's service.

The pack is of `uniform`, slowed by sleeping so that it lasts SECONDS however busy the machine is. A real one
would use a core for that long. The server is the tests' mock, on the loopback. Its time is not counted.

    python -m benchmarks.streaming SEEDS SECONDS
"""

import os
import subprocess
import sys
import tempfile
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

def paced(self, played):
    if played == 1:
        self.started = time.monotonic()
    if (early := self.started + seconds * played / 10000 - time.monotonic()) > 0.1:
        time.sleep(early)
    return stream_is_due(self, played)

spent, seconds, stream_is_due = [], float(sys.argv.pop(1)), mirror.Mirror.stream_is_due
mirror.Mirror.stream_is_due = paced
for name in ("begin", "stream", "end"):
    setattr(mirror.Mirror, name, clocked(getattr(mirror.Mirror, name)))
if sys.argv.pop(1) == "whole":
    mirror.FIRST_STREAM_SECONDS = math.inf
atexit.register(lambda: print(sum(spent) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])))
runpy.run_module("bandit_sweep", run_name="__main__")
"""


def measure(way: str, seeds: int, seconds: float) -> float:
    server = MockWandb()
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "0" * 40}
        sweep = ["agent=uniform", "env=wheel", "rounds=10000", f"seed=range({seeds})", f"max_lanes={seeds}"]
        options = ["wandb.mode=online", "report=false", f"hydra.sweep.dir={scratch}/out", "-m"]
        printed = subprocess.check_output(
            [sys.executable, "-c", COMMAND, str(seconds), way, *sweep, *options], env=environment, text=True
        )
    server.close()
    cost = float(printed.split()[-1])
    arrived = sum(run["state"] == "finished" for run in server.runs.values())
    print(f"{way}: {cost:.2f} s of CPU; {arrived} runs arrived in {server.requests} requests", flush=True)
    return cost


if __name__ == "__main__":
    seeds, seconds = int(sys.argv[1]), float(sys.argv[2])
    whole, streamed = (measure(way, seeds, seconds) for way in ("whole", "streamed"))
    print(f"Streaming adds {(streamed - whole) / seconds:.1%} to the pack's time.")
