"""What delays, batches and drift add to the time of a round."""

import statistics
import time

import torch

from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game
from benchmarks._measuring import config_of

CONDITIONS = {
    "delay 100": Conditions(delay=100),
    "batch 64": Conditions(batch=64),
    "drift 200": Conditions(drift_every=200),
    "all three": Conditions(100, 64, 200),
}
WARMING, STRETCH, STRETCHES = 512, 256, 15


def microseconds(agent: str, env: str, seeds: int) -> dict[Conditions, float]:
    """Of the median stretch. The games take turns, so that a busy machine slows all alike."""
    config, lanes = config_of(agent, env, {}), Lanes(tuple(range(seeds)), torch.device("cpu"))
    rounds, problem = WARMING + STRETCH * STRETCHES, build_env(config)
    games = {
        one: new_game(build_agent(config), problem, lanes, rounds, one)
        for one in (USUAL, *CONDITIONS.values())
    }
    seconds: dict[Conditions, list[float]] = {one: [] for one in games}
    for end in range(WARMING, rounds + 1, STRETCH):
        for one, game in games.items():
            started = time.process_time()
            game.play(lambda game=game, end=end: game.round == end)
            seconds[one].append(time.process_time() - started)
    return {one: 1e6 * statistics.median(spent[1:]) / STRETCH / seeds for one, spent in seconds.items()}


if __name__ == "__main__":
    print(f"{'agent, env, seeds':26}{'us a round':>11}" + "".join(name.rjust(11) for name in CONDITIONS))
    for agent in ("linucb", "neural_ucb"):
        for env, seeds in (("shuttle", 1), ("shuttle", 10), ("linear", 10)):
            usual, *others = microseconds(agent, env, seeds).values()
            added = "".join(f"{other / usual - 1:+11.0%}" for other in others)
            print(f"{f'{agent} {env} x{seeds}':26}{usual:11.1f}{added}", flush=True)
