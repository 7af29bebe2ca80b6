"""calvera and Vowpal Wabbit beside our agents, on Shuttle. `make bench-peers` installs them."""

import importlib.util
import logging
import time
import warnings
from typing import Any

import numpy as np
import torch

from benchmarks._measuring import COMMON, Cost, classification_rounds, config_of, loop_cost
from benchmarks._plain_loop import disjoint, two_layers

CALVERA_ROUNDS = 1000
CALVERA_AGENTS = ("neural_ucb", "neural_ts", "neural_linear")


def calvera_bandit(name: str, features: int) -> Any:
    from calvera import bandits, utils

    shared = {
        "buffer": utils.TensorDataBuffer(utils.AllDataRetrievalStrategy()),
        "train_batch_size": 64,
        "learning_rate": 0.01,
        "weight_decay": 1e-5,  # its default, 1, is also Adam's penalty and stops it learning
        "early_stop_threshold": None,
        "min_samples_required_for_training": 1,
    }
    if name == "neural_linear":  # without the lazy update it loses its covariance at each fit
        body = two_layers(features)[:-1]
        return bandits.NeuralLinearBandit(body, n_embedding_size=16, lazy_uncertainty_update=True, **shared)
    kind = bandits.NeuralUCBBandit if name == "neural_ucb" else bandits.NeuralTSBandit
    return kind(n_features=features, network=two_layers(features), **shared)


def calvera(name: str, rounds: int) -> Cost:
    """As its own benchmark drives it, with a new Lightning trainer each round, but saving no checkpoints."""
    import lightning

    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    stream = list(classification_rounds("shuttle", 0, rounds))
    arms, regret = len(stream[0][1]), 0.0
    torch.manual_seed(0)
    bandit = calvera_bandit(name, arms * len(stream[0][0]))
    quiet = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"], False
    )
    started = time.process_time()
    for x, rewards in stream:
        vectors = disjoint(x, arms)[None]
        arm = int(bandit(vectors)[0].argmax())
        regret += max(rewards) - rewards[arm]
        bandit.record_feedback(vectors[:, [arm]], torch.tensor([[rewards[arm]]]))
        lightning.Trainer(max_epochs=1, max_steps=4, accelerator="cpu", **quiet).fit(bandit)
    return Cost(1e6 * (time.process_time() - started) / rounds, regret)


def vowpal_wabbit(rounds: int) -> Cost:
    """Through its Python binding. The contexts are turned into text before the clock starts."""
    import vowpalwabbit

    stream = [
        ("shared |s " + " ".join(f"f{index}:{value:.6g}" for index, value in enumerate(x.tolist())), rewards)
        for x, rewards in classification_rounds("shuttle", 0, rounds)
    ]
    learner = vowpalwabbit.Workspace("--cb_explore_adf -q sa --squarecb --gamma_scale 1000 --quiet")
    actions, regret = [f"|a arm{arm}" for arm in range(len(stream[0][1]))], 0.0
    started = time.process_time()
    for (context, rewards), draw in zip(
        stream, np.random.default_rng(0).random(rounds).tolist(), strict=True
    ):
        lines = [context, *actions]
        chances, arm = learner.predict(lines), 0
        while arm < len(actions) - 1 and (draw := draw - chances[arm]) > 0:
            arm += 1
        lines[1 + arm] = f"0:{1 - rewards[arm]}:{chances[arm]} {actions[arm]}"
        learner.learn(lines)
        regret += max(rewards) - rewards[arm]
    return Cost(1e6 * (time.process_time() - started) / rounds, regret)


def compare(name: str, peer: str, theirs: Cost, rounds: int) -> None:
    same_network = COMMON | {"model.arms": "disjoint"}  # calvera scores a vector for each arm
    ours = loop_cost(config_of(name, "shuttle", same_network), 10, rounds)
    print(f"{name}, {rounds:,} rounds\n  {peer + ', 1 seed':24}{theirs}\n  {'ours, 10 seeds':24}{ours}")
    print(f"  {theirs.microseconds / ours.microseconds:.3g}x", flush=True)


def main() -> None:
    if not all(importlib.util.find_spec(peer) for peer in ("calvera", "vowpalwabbit")):
        print("The peers are not installed: `make bench-peers` installs and measures them.")
        return
    compare("linucb", "Vowpal Wabbit", vowpal_wabbit(10_000), 10_000)
    for name in CALVERA_AGENTS:
        compare(name, "calvera", calvera(name, CALVERA_ROUNDS), CALVERA_ROUNDS)


if __name__ == "__main__":
    main()
