"""How often the verdict on a log ships something that is truly better than what runs today, or is not.

`python -m benchmarks.log_verdicts [LOGS [AGENT [KIND...]]]`. Every log has sizes and effects of its own, and
is judged by `bandit_sweep.run` with no key but those that name its columns.
"""

import os
import sys
import tempfile
import warnings
from collections import Counter
from typing import NamedTuple

import bandit_sweep
from bandit_sweep.core.datasets import LogSummary
from benchmarks._troubled_logs import MISLEADING, SOUND, Draw


class Judged(NamedTuple):
    shipped: str  # the row, if any
    gain: float  # its true value less that of what runs today
    log: LogSummary
    sentence: str
    played: object


def judged(case, agent="linucb", **settings):
    with warnings.catch_warnings(action="ignore"):
        played = bandit_sweep.run(agent, "logged", settings=case.settings | settings)
    (verdict,) = played._verdicts
    shipped = "".join(played.verdict.query("ship")["agent"])
    gain = case.value(played.policy()) - case.today if shipped else 0.0
    return Judged(shipped, gain, verdict.board.log, verdict.sentence, played)


def rates(kind, seeds, agent="linucb"):
    counts = Counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as os.environ["BANDIT_SWEEP_CACHE"]:
            shipped, gain, log, *_ = judged(kind(Draw(seed)), agent)
        counts["a false gain"] += bool(shipped) and gain <= 1e-9
        counts["a true gain"] += gain > 1e-9
        counts["faulty"] += bool(log.faults)
        counts["changed"] += bool(log.change)
        counts["units"] += bool(log.dependence)
    return {name: count / len(seeds) for name, count in counts.items()}


def main(logs="200", agent="linucb", *names):
    for kind in [*MISLEADING, *SOUND]:
        if kind.__name__ in names or not names:
            found = rates(kind, range(int(logs)), agent)
            print(
                f"{kind.__name__:18}",
                ", ".join(f"{name} {rate:6.1%}" for name, rate in found.items()),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
