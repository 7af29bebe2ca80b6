"""How often a lift's 95% interval covers the truth, and how often a log of pure noise has something to ship.

`python -m benchmarks.log_intervals [LOGS [AGENT]]`. Every log comes from a world of its own. The truth is
what the policy learnt from the whole log earns on new users, less what the logging policy does.
"""

import dataclasses
import os
import sys
import tempfile

import numpy as np

from benchmarks._judged_logs import Judge
from benchmarks._made_up_logs import World

# A world, and the events of its logs.
KINDS = {
    "uniform": (World(), 3_000),
    "a skilled logger": (World(least=0.03), 3_000),
    "propensities down to 0.001": (World(least=0.001), 10_000),
    "clicks at 0.5%": (World(rate=0.004, signal=0.7), 20_000),
    "rows written four times": (World(copies=4), 4_000),
    "users with 20 events": (World(visits=20), 6_000),
}


def coverage(world, events, logs, agent="linucb"):
    """The share of intervals that cover, of logs that ship something, and the median half-width."""
    judge, results = Judge(world, agent), []
    for seed in range(logs):
        own = dataclasses.replace(world, seed=seed)
        verdict, choose = judge(own.log(events))
        value, logged, _ = own.truth(choose)
        gain = verdict.lifts[0].gain
        results.append(
            [abs(gain.mean - (value - logged)) <= gain.half_width, bool(verdict.shipped), gain.half_width]
        )
    covered, won, half_widths = np.array(results).T
    return covered.mean(), won.mean(), np.median(half_widths)


def false_winners(world, events, logs, agent="linucb", **settings):
    """Where no arm is better: the share of logs that ship something, and whose interval leaves out 0."""
    judge, results = Judge(world, agent, **settings), []
    for seed in range(logs):
        verdict, _ = judge(dataclasses.replace(world, seed=seed, signal=0).log(events))
        gain = verdict.lifts[0].gain
        results.append([bool(verdict.shipped), abs(gain.mean) > gain.half_width])
    return np.mean(results, 0)


def main(logs="200", agent="linucb"):
    for name, (world, events) in KINDS.items():
        with tempfile.TemporaryDirectory() as os.environ["BANDIT_SWEEP_CACHE"]:
            covered, won, half_width = coverage(world, events, int(logs), agent)
            false, missed = false_winners(world, events, int(logs), agent)
        print(
            f"{name:28} {events:6,} events: covered {covered:.1%} (± {half_width:.2g}; {won:.0%} shipped). "
            f"On noise: covered {1 - missed:.1%}, shipped in {false:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
