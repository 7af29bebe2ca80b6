"""NeuralUCB on Shuttle against the plain loop and the arithmetic limit; the light commands."""

import tempfile
import timeit

import numpy as np
import torch

import bandit_sweep
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.config.costs import estimate
from benchmarks._measuring import COMMON, Cost, Usage, command, config_of, loop_cost
from benchmarks._plain_loop import plain_neural_ucb

ROUNDS, SEEDS = 10_000, 32
TURNS = 3  # A shared machine's speed drifts, so each turn has a plain loop of its own.
ROWS = (
    "plain nn.Module loop",
    "1 seed, loop alone",
    f"{SEEDS} seeds, loop alone",
    f"{SEEDS} seeds, whole command",
    "arithmetic limit",
)
LIGHT_COMMANDS = "--help", "list", "status DIR"


def multiply_adds_a_second() -> float:
    matrix = torch.randn(512, 512)
    return 512**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=50))


def whole_command(folder: str) -> tuple[Cost, Usage]:
    sweep = ["agent=neural_ucb", "env=shuttle", *(f"{key}={value}" for key, value in COMMON.items())]
    usage = command(*sweep, f"seed=range({SEEDS})", "wandb.mode=disabled", f"hydra.sweep.dir={folder}", "-m")
    regret = bandit_sweep.load(folder).summary.regret.mean()
    return Cost(1e6 * usage.cpu_seconds / SEEDS / ROUNDS, regret), usage


def main() -> None:
    config = config_of("neural_ucb", "shuttle", COMMON)
    _, work = estimate(build_agent(config), build_env(config).problem(ROUNDS))
    turns, light = [], []
    for _ in range(TURNS):
        with tempfile.TemporaryDirectory() as folder:
            alone, packed = loop_cost(config, 1, ROUNDS), loop_cost(config, SEEDS, ROUNDS)
            plain, (whole, usage) = plain_neural_ucb(config, ROUNDS), whole_command(folder)
            turns.append([plain, alone, packed, whole, Cost(1e6 * work / multiply_adds_a_second(), np.nan)])
            light.append([command(*name.replace("DIR", folder).split())[0] for name in LIGHT_COMMANDS])

    print(f"NeuralUCB on Shuttle, {ROUNDS:,} rounds, CPU time on one thread, medians of {TURNS} turns")
    costs = np.array(turns)
    leads = costs[:, :1, 0] / costs[..., 0]
    for name, cost, lead in zip(ROWS, np.median(costs, 0), leads.T, strict=True):
        shown = str(Cost(*cost)).replace(", regret    nan", "")  # The limit plays no rounds.
        print(f"{name:26}{shown:35}  {np.median(lead):.0f}x ({lead.min():.0f} to {lead.max():.0f})")
    print(f"The last whole command took {usage.cpu_seconds:.1f} s and {usage.gigabytes:.2f} GB.")
    for name, seconds in zip(LIGHT_COMMANDS, np.median(light, 0), strict=True):
        print(f"{name:26}{seconds:.2f} s")


if __name__ == "__main__":
    main()
