"""How long the command takes to plan thousands of runs and to say how they stand, in CPU time."""

import subprocess
import sys
import tempfile

import psutil

from benchmarks._measuring import CHECKOUT, command

SIZES = (1250, 2500, 5000)
QUIET = ("wandb.mode=disabled", "report=false", "-m")
NEURAL = "agent=neural_ucb,neural_ts,npr,greedy,dropout"
SIMULATED = "env=linear,quadratic,cosine,wheel,mlp_reward"


def cpu_seconds(*arguments: str) -> float:
    return command(*arguments).cpu_seconds


def planning(*arguments: str) -> float:
    """Until a dry run has printed its plan. The trials by which it then estimates the time are left out."""
    line = [sys.executable, "-m", "bandit_sweep", *arguments, "dry_run=true", *QUIET]
    with psutil.Popen(line, stdout=subprocess.PIPE, text=True, cwd=CHECKOUT) as process:
        next(printed for printed in process.stdout if printed.startswith("Memory:"))
        seconds = sum(process.cpu_times()[:4])
        process.kill()
    return seconds


def status(runs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        sweep = ("agent=linucb", "env=linear", f"agent.lam=range(1,{runs // 10 + 1})", "seed=range(10)")
        cpu_seconds(*sweep[: 2 if runs == 1 else None], "rounds=2", f"hydra.sweep.dir={folder}", *QUIET)
        return cpu_seconds("status", folder)


def widths(count: int) -> str:
    return f"model.width=range(1,{count + 1})"


def main() -> None:
    cases = {
        "plan 5 agents x 5 environments x widths x 10 seeds": lambda runs: planning(
            NEURAL, SIMULATED, widths(runs // 250), "seed=range(10)"
        ),
        "plan a setting a run": lambda runs: planning("env=linear", f"agent.lam=range(1,{runs + 1})"),
        "status of finished runs": status,
    }
    print(f"{'Whole command, seconds':52}" + "".join(f"{runs:>8,}" for runs in SIZES) + "  runs")
    for name, case in cases.items():
        print(f"{name:52}" + "".join(f"{case(runs):8.2f}" for runs in SIZES), flush=True)
    everything = planning("agent=glob(*)", SIMULATED, "seed=range(60)")
    print(f"{'plan every agent x 5 environments x 60 seeds':68}{everything:8.2f}")
    print(f"{'plan one run (start-up)':52}{planning('env=linear'):8.2f}")
    light = {"--help": cpu_seconds("--help"), "list": cpu_seconds("list"), "status of one run": status(1)}
    for name, seconds in light.items():
        print(f"{name:52}{seconds:8.2f}")


if __name__ == "__main__":
    main()
