"""CUDA against the CPU, for results and for speed: `make gpu-check`. Exits 1 if any result differs."""

import contextlib
import io
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.engine import Game
from bandit_sweep.envs.shared.base import LiveEnvironment
from bandit_sweep.errors import InputError
from benchmarks._measuring import config_of, game_on, names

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


def faults(config: Any) -> list[str]:
    """In float64 and over a short horizon, the devices' rounding changes no choice."""
    cpu, cuda = (game_on(device, config, 3, 20, torch.float64) for device in ("cpu", "cuda"))
    cpu.play()
    with waiting_is_an_error(isinstance(build_env(config), LiveEnvironment)):
        cuda.play()
    whole, first, second = (game_on("cuda", config, 3, 20) for _ in range(3))
    whole.play()
    first.play(lambda: first.round == 9)
    torch.save(first.state_dict(), file := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), "cuda", weights_only=True))
    second.play()
    same_bits = arms_of(whole) == arms_of(second)
    if hasattr(whole.agent, "params"):
        same_bits &= torch.equal(whole.agent.params, second.agent.params)  # type: ignore[attr-defined]
    checks = {
        "failed": all(arms_of(whole)),
        "differs from the CPU": arms_of(cpu) == arms_of(cuda),
        "differs once resumed": same_bits,
    }
    return [fault for fault, passed in checks.items() if not passed]


def cases() -> Iterator[tuple[str, Any]]:
    for agent in names("agent"):
        for env in ("digits", "quadratic"):
            yield f"{agent} on {env}", config_of(agent, env, {})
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


def check_results() -> bool:
    results = []
    for name, config in cases():
        try:
            results.append(faults(config))
        except RuntimeError as error:
            results.append([str(error)])
        if results[-1]:
            print(f"FAULT {name}: {'; '.join(results[-1])}", flush=True)
    print(f"{results.count([])} of {len(results)} cases match the CPU, resume exactly and never wait")
    return not any(results)


def round_time(device: str, config: Any, lanes: int, rounds: int) -> float:
    """Wall microseconds a round of one lane, after a warm-up."""
    game = game_on(device, config, lanes, rounds + 5)
    game.play(lambda: game.round == 5)
    torch.cuda.synchronize()
    started = time.perf_counter()
    game.play()
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - started) / rounds / lanes


def compare_speed() -> None:
    print(f"\n{torch.cuda.get_device_name()} against one CPU thread, on digits: us a round of one lane")
    print(f"{'agent':18}{'width':>6}{'lanes':>6}{'work':>10}{'cpu':>10}{'cuda':>10}{'ratio':>8}")
    shapes = [("neural_ucb", width, lanes) for width in (16, 64, 256) for lanes in (1, 10, 32, 256)]
    shapes += [(agent, 64, 32) for agent in ("linucb", "neural_linear", "neural_linear_lm", "rofu")]
    for agent, width, lanes in shapes:
        config = config_of(agent, "digits", {"model.width": width})
        work = lanes * build_agent(config).lane_work(build_env(config).problem(200))
        cpu, cuda = round_time("cpu", config, min(lanes, 32), 200), round_time("cuda", config, lanes, 200)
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
    agreed = check_results()
    compare_regret()
    compare_speed()
    sys.exit(not agreed)
