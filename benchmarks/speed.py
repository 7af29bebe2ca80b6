"""NeuralUCB on Shuttle against the plain loop and the arithmetic limit; the light commands."""

import tempfile
import timeit

import torch

import bandit_sweep
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.config.costs import estimate
from benchmarks._measuring import COMMON, Cost, command, config_of, loop_cost
from benchmarks._plain_loop import plain_neural_ucb

ROUNDS, SEEDS = 10_000, 32


def multiply_adds_a_second() -> float:
    matrix = torch.randn(512, 512)
    return 512**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=50))


def main() -> None:
    config = config_of("neural_ucb", "shuttle", COMMON)
    alone, packed = loop_cost(config, 1, ROUNDS), loop_cost(config, SEEDS, ROUNDS)
    plain = plain_neural_ucb(config, ROUNDS)
    _, work = estimate(build_agent(config), build_env(config).problem(ROUNDS))
    limit = 1e6 * work / multiply_adds_a_second()
    with tempfile.TemporaryDirectory() as folder:
        sweep = ["agent=neural_ucb", "env=shuttle", *(f"{key}={value}" for key, value in COMMON.items())]
        usage = command(
            *sweep, f"seed=range({SEEDS})", "wandb.mode=disabled", f"hydra.sweep.dir={folder}", "-m"
        )
        whole = Cost(
            1e6 * usage.cpu_seconds / SEEDS / ROUNDS, bandit_sweep.load(folder).summary.regret.mean()
        )
        quick = {
            name: command(*name.replace("DIR", folder).split()) for name in ("--help", "list", "status DIR")
        }

    def lead(cost: Cost) -> float:
        return plain.microseconds / cost.microseconds

    print(f"NeuralUCB on Shuttle, {ROUNDS:,} rounds, CPU time on one thread")
    print(f"plain nn.Module loop      {plain}")
    print(f"1 seed, loop alone        {alone}  {lead(alone):.1f}x")
    print(f"{SEEDS} seeds, loop alone      {packed}  {lead(packed):.1f}x")
    print(f"{SEEDS} seeds, whole command   {whole}  {lead(whole):.1f}x")
    print(f"  {usage.cpu_seconds:.1f} s in all; memory {usage.gigabytes:.2f} GB")
    print(f"arithmetic limit          {limit:9.1f} us a round{'':17}{plain.microseconds / limit:.1f}x")
    for name, used in quick.items():
        print(f"{name:26}{used.cpu_seconds:.2f} s")


if __name__ == "__main__":
    main()
