"""CUDA and its graphs against the CPU, for results and speed: `make gpu-check`. Exits 1 if any differs."""

import contextlib
import copy
import io
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from bandit_sweep.agents.vw import VowpalWabbit
from bandit_sweep.config.build import build_agent, build_agent_for_lanes, build_env
from bandit_sweep.config.costs import estimate
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import Game, new_game
from bandit_sweep.engine.graphs import SWITCH, CudaGraph
from bandit_sweep.engine.live import LiveGame
from bandit_sweep.envs.shared.base import LiveEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.toolkit import TreeAgent
from bandit_sweep.toolkit.graph_rounds import CAPTURED
from benchmarks._measuring import config_of, game_on, names

WARM_UP = 40  # rounds
TINY_RESNET = {"env.depth": 8, "env.width": 2, "env.epochs": 1, "env.image_size": 8}


def arms_of(game: Game) -> list[list[int]]:
    return [[] if outcome.error else outcome.columns["arm"].tolist() for outcome in game.outcomes()]


@contextlib.contextmanager
def waiting_is_an_error(live: bool) -> Iterator[None]:
    torch.cuda.set_sync_debug_mode("error" if live else "default")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def resumes_alike(whole: Game, first: Game, second: Game) -> bool:
    """`whole` has been played. `first` stops at round 9, and `second` goes on from its checkpoint."""
    first.play(lambda: first.round == 9)
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), whole.lanes.device, weights_only=True))
    second.play()
    same_bits = arms_of(whole) == arms_of(second)
    if hasattr(whole.agent, "params"):
        same_bits &= torch.equal(whole.agent.params, second.agent.params)  # type: ignore[attr-defined]
    return same_bits


def faults(config: Any) -> list[str]:
    """In float64 and over a short horizon, the devices' rounding changes no choice."""
    cpu, cuda = (game_on(device, config, 3, 20, torch.float64) for device in ("cpu", "cuda"))
    cpu.play()
    with waiting_is_an_error(
        isinstance(build_env(config), LiveEnvironment)
        and not isinstance(cuda.agent, TreeAgent | VowpalWabbit)
    ):
        cuda.play()
    whole, first, second = (game_on("cuda", config, 3, 20) for _ in range(3))
    whole.play()
    checks = {
        "failed": all(arms_of(whole)),
        "differs from the CPU": arms_of(cpu) == arms_of(cuda),
        "differs once resumed": resumes_alike(whole, first, second),
    }
    return [fault for fault, passed in checks.items() if not passed]


def grid_game(config: Any, device: str, seeds: int, rounds: int, graphs: bool, **lanes: Any) -> LiveGame:
    """A lane for each point of the agent's grid and each seed."""
    grid, configs = config["agent"]["grid"], []
    for point in itertools.product(*grid.values()):
        configs += [one := copy.deepcopy(config)] * seeds
        for key, value in zip(grid, point, strict=True):
            group, name = key.split(".")
            one[group][name] = value
    place = Lanes(tuple(lane % seeds for lane in range(len(configs))), torch.device(device), **lanes)
    game = new_game(build_agent_for_lanes(configs, place.device), build_env(config), place, rounds)
    assert isinstance(game, LiveGame)
    game.new_graph = CudaGraph if graphs else None
    return game


def graph_faults(config: Any) -> list[str] | None:
    """None where no round is captured. Every other round has a fit, so both graphs are used."""
    if not (
        type(build_agent(config)).__module__ in CAPTURED and isinstance(build_env(config), LiveEnvironment)
    ):
        return None
    config = config | {"update": config["update"] | {"every": 2, "dense_rounds": 0, "initial_pulls": 0}}
    eager, replayed = (
        grid_game(config, "cuda", 2, 40, graphs, dtype=torch.float64) for graphs in (False, True)
    )
    replayed.play()
    if not replayed.captured:
        return None
    eager.play()
    rounds = min(200, build_env(config).problem(None).rounds)
    whole, first, second = (grid_game(config, "cuda", 2, rounds, True) for _ in range(3))
    whole.play(lambda: len(whole.captured) == len(replayed.captured))  # a capture itself waits
    with waiting_is_an_error(True):
        whole.play()
    checks = {
        "failed": any(arms_of(whole)),
        "differs from eager rounds": arms_of(replayed) == arms_of(eager),
        "differs once resumed": resumes_alike(whole, first, second),
    }
    return [fault for fault, passed in checks.items() if not passed]


def cases() -> Iterator[tuple[str, Any]]:
    for agent in names("agent"):
        # Trees are to be grown before the checkpoint of so short a game.
        early = {"agent.random_rounds": 5} if agent.startswith("tree_") else {}
        for env in ("digits", "quadratic"):
            yield f"{agent} on {env}", config_of(agent, env, early)
    yield "full neural_ucb", config_of("neural_ucb", "wheel", {"agent.covariance": "full"})
    for env in names("env"):
        # Training amplifies rounding, so an environment that prefers long fits is held to short ones.
        settings = {"update.steps": 4} | (TINY_RESNET if env == "resnet_reward" else {})
        try:
            if (
                "???" in (CONF / "env" / f"{env}.yaml").read_text()
                or build_env(config_of("uniform", env, {})).downloads()
            ):
                raise InputError("its files are not here")
            build_env(config_of("uniform", env, settings)).problem(20)
        except InputError as error:
            print(f"skipped {env}: {error}")
            continue
        yield f"neural_ts on {env}", config_of("neural_ts", env, settings)
        if env == "resnet_reward":
            small = settings | {
                "model.depth": 8,
                "model.width": 2,
                "update.steps": 1,
                "agent.ascent_steps": 1,
            }
            yield "rofu with a ResNet", config_of("rofu", env, small, "resnet")


def check_results(faults_of: Callable[[Any], list[str] | None], claim: str) -> bool:
    results = []
    for name, config in cases():
        try:
            found = faults_of(config)
        except (RuntimeError, TypeError) as error:  # the second is from .numpy() on the device
            found = [str(error)]
        if found is not None:
            results.append(found)
        if found:
            print(f"FAULT {name}: {'; '.join(found)}", flush=True)
    print(f"{results.count([])} of {len(results)} cases {claim}, resume exactly and never wait", flush=True)
    return bool(results) and not any(results)


def round_time(game: Game) -> float:
    """Wall microseconds a round of one lane, after a warm-up that includes the initial pulls."""
    game.play(lambda: game.round == WARM_UP)
    torch.cuda.synchronize()
    started = time.perf_counter()
    game.play()
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - started) / (game.round - WARM_UP) / len(game.lanes)


def time_the_grid() -> None:
    env = "digits" if build_env(config_of("uniform", "shuttle", {})).downloads() else "shuttle"
    config = config_of("neural_ucb", env, {"model.width": 64})
    print(f"\nneural_ucb on {env} at width 64, its grid by 32 seeds: ms a round of all lanes", flush=True)
    times = {}
    for name, device, rounds in (
        ("one CPU thread", "cpu", 50),
        ("eager", "cuda", 300),
        ("graphs", "cuda", 1500),
    ):
        game = grid_game(config, device, 32, WARM_UP + rounds, name == "graphs")
        times[name] = round_time(game) * len(game.lanes) / 1000
        print(f"{name:16}{times[name]:8.2f}", flush=True)
    print(f"with graphs it is {times['one CPU thread'] / times['graphs']:.3g} times as fast as the CPU")


def compare_speed() -> None:
    print(f"\n{torch.cuda.get_device_name()} against one CPU thread, on digits: us a round of one lane")
    print(f"{'agent':18}{'width':>6}{'lanes':>6}{'work':>10}{'cpu':>10}{'cuda':>10}{'ratio':>8}")
    shapes = [("neural_ucb", width, lanes) for width in (16, 64, 256) for lanes in (1, 10, 32, 256)]
    shapes += [(agent, 64, 32) for agent in ("linucb", "neural_linear", "neural_linear_lm", "rofu")]
    for agent, width, lanes in shapes:
        config = config_of(agent, "digits", {"model.width": width})
        work = lanes * estimate(build_agent(config), build_env(config).problem(200))[1]
        cpu = round_time(game_on("cpu", config, min(lanes, 32), WARM_UP + 200))
        cuda = round_time(game_on("cuda", config, lanes, WARM_UP + 200))
        print(f"{agent:18}{width:6}{lanes:6}{work:10.1e}{cpu:10.0f}{cuda:10.0f}{cpu / cuda:8.2f}", flush=True)


def compare_regret() -> None:
    print("\nneural_ucb on digits, 64 seeds, float32: mean regret and its standard error")
    for device in ("cpu", "cuda"):
        game = game_on(device, config_of("neural_ucb", "digits", {}), 64, 1500)
        game.play()
        totals = [outcome.columns["regret"].sum() for outcome in game.outcomes()]
        print(f"{device:6}{np.mean(totals):8.1f} +- {np.std(totals, ddof=1) / 8:.1f}", flush=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU here")
    os.environ.pop(SWITCH, None)  # each game is told whether to use graphs
    agreed = check_results(faults, "match the CPU")
    compare_regret()
    compare_speed()
    agreed &= check_results(
        graph_faults, "with graphs match eager rounds"
    )  # last: a failed capture may linger
    time_the_grid()
    sys.exit(not agreed)
