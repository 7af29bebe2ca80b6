"""Whether a copy of a built-in agent, outside the package, tunes as fast as the original, and alike."""

import statistics
import sys
import tempfile
from pathlib import Path

import bandit_sweep
from bandit_sweep.config.paths import CONF, PACKAGE
from benchmarks._measuring import command

PAIRS = 5


def copy_into(folder: Path, agent: str) -> None:
    (folder / "agent").mkdir()
    (folder / "copied.py").write_text((PACKAGE / "agents" / f"{agent}.py").read_text())
    settings = (CONF / "agent" / f"{agent}.yaml").read_text()
    (folder / "agent" / "copied.yaml").write_text(settings.replace(f"bandit_sweep.agents.{agent}", "copied"))


def tuned(folder: Path, agent: str, env: str) -> tuple[float, float, list[int]]:
    """The whole command's CPU time, its time in play, and every run's arms."""
    with tempfile.TemporaryDirectory() as out:
        files = ("--config-dir", str(folder)) if agent == "copied" else ()
        sweep = (f"agent={agent}", f"env={env}", "tune=true", "seed=range(5)", f"hydra.sweep.dir={out}")
        usage = command(*files, *sweep, "wandb.mode=disabled", "report=false", "-m")
        results = bandit_sweep.load(out)
        runs = results.summary.sort_values([*results.summary.filter(like=".").columns, "seed"])["run"]
        arms = results.rounds.set_index("run").loc[runs, "arm"].tolist()
        return usage.cpu_seconds, results.summary["seconds"].sum(), arms


def main(agent: str = "npr", env: str = "digits") -> None:
    with tempfile.TemporaryDirectory() as name:
        copy_into(folder := Path(name), agent)
        tuned(folder, agent, env)  # so that the kernels are compiled
        pairs = [(tuned(folder, agent, env), tuned(folder, "copied", env)) for _ in range(PAIRS)]
    print(f"{agent} on {env}, tune=true, 5 seeds; medians of {PAIRS} alternating pairs")
    for place, what in enumerate(("CPU time of the command", "time in play")):
        original, copy = (statistics.median(pair[side][place] for pair in pairs) for side in (0, 1))
        ratio = statistics.median(copy[place] / original[place] for original, copy in pairs)
        print(f"{what:24} original {original:6.2f} s, copy {copy:6.2f} s, ratio {ratio:.2f}")
    print(f"The same arm in every round: {all(original[2] == copy[2] for original, copy in pairs)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
