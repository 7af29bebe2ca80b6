"""Every agent's cost, by data set, width and number of seeds, and how it grows with the horizon."""

import sys

from bandit_sweep.config.build import build_agent
from bandit_sweep.errors import InputError
from benchmarks._measuring import config_of, loop_cost, names

ROUNDS = 200
SHAPES = [
    *(("shuttle", 16, seeds) for seeds in (1, 10, 32)),
    *(("covertype", width, 10) for width in (16, 64)),
]


def costs(agents: list[str]) -> None:
    print(f"us a round of one run (regret), over the first {ROUNDS} rounds, start-up excluded")
    print(
        f"{'data, width, seeds':18}"
        + "".join(f"{env[:4]} {width} x{seeds}".rjust(14) for env, width, seeds in SHAPES)
    )
    for agent in agents:
        row = [
            loop_cost(config_of(agent, env, {"model.width": width}), seeds, ROUNDS)
            for env, width, seeds in SHAPES
        ]
        print(f"{agent:18}" + "".join(f"{us:.0f} ({regret:.0f})".rjust(14) for us, regret in row), flush=True)


def ranking(agents: list[str]) -> None:
    print(f"\nweb10k with its defaults, 5 seeds, {ROUNDS} rounds")
    try:
        for agent in agents:
            print(f"{agent:18}{loop_cost(config_of(agent, 'web10k', {}), 5, ROUNDS)}", flush=True)
    except InputError as error:
        print(f"skipped: {error}")


def growth(agents: list[str]) -> None:
    print("\nTime of 10,000 rounds over that of 1,000, on Shuttle, 2 seeds")
    for agent in agents:
        config = config_of(agent, "shuttle", {})
        short, long = (loop_cost(config, 2, rounds).microseconds * rounds for rounds in (1000, 10_000))
        revisits = agent == "neural_linear" or getattr(build_agent(config), "rebuild", False)
        remark = "  by definition, each fit revisits all history" if revisits else ""
        print(f"{agent:18}{long / short:6.1f}{remark}", flush=True)


if __name__ == "__main__":
    for part in (costs, ranking, growth):
        part(sys.argv[1:] or names("agent"))
