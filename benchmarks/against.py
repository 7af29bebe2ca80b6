"""Whole commands, beside the same commands at another commit: python -m benchmarks.against COMMIT [PAIRS]"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import bandit_sweep
from benchmarks._measuring import CHECKOUT, command

COMMANDS = (
    "agent=npr env=covertype model.width=16,32,64",
    "agent=npr env=covertype model.width=16,32,64 seed=range(5)",
    "agent=auto env=pmlb env.name=satimage seed=range(5)",
    "agent=tree_ts env=magic seed=range(5)",
    "agent=neural_ucb env=shuttle update.loss=squared seed=range(32)",
)


def seconds_and_regret(checkout: Path, *arguments: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        options = "wandb.mode=disabled", f"hydra.sweep.dir={folder}", "-m"
        usage = command(*arguments, *options, checkout=checkout)
        return usage.cpu_seconds, bandit_sweep.load(folder).summary.regret.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="HEAD")
    parser.add_argument("pairs", nargs="?", type=int, default=3)
    given = parser.parse_args()
    archive = subprocess.run(
        ["git", "archive", given.commit], cwd=CHECKOUT, stdout=subprocess.PIPE, check=True
    )
    print(f"Medians of {given.pairs} alternating pairs. Of each two figures, the first is {given.commit}'s.")
    print(f"{'':64}{'CPU seconds':>14}{'faster by':>11}{'mean regret':>16}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        checkouts = Path(folder), CHECKOUT
        for line in COMMANDS:
            for checkout in checkouts:  # This compiles the kernels and fills the caches.
                seconds_and_regret(checkout, *line.split(), "rounds=200")
            pairs = np.array(
                [[seconds_and_regret(one, *line.split()) for one in checkouts] for _ in range(given.pairs)]
            )
            (before, old_regret), (now, regret) = np.median(pairs, 0)
            ratio = np.median(pairs[:, 0, 0] / pairs[:, 1, 0])
            print(f"{line:64}{before:7.1f}{now:7.1f}{ratio:10.2f}x{old_regret:8.0f}{regret:8.0f}", flush=True)


if __name__ == "__main__":
    main()
