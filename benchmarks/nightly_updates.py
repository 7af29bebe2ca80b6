"""What thirty nights of load, `update` and save do to each agent's true value, in made-up worlds.

Each night the policy chooses for new visitors with epsilon=0.1, and learns from those events with their
propensities. A value is the mean of the true expected rewards of its choices for 20,000 further visitors.
`python -m benchmarks.nightly_updates clicks,table auto,vw 3` takes some worlds, some agents and three seeds.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import bandit_sweep
from bandit_sweep.config.paths import CONF

AGENTS = sorted(file.stem for file in (CONF / "agent").glob("*.yaml") if file.stem != "proposed")
ARMS, NIGHTS, EPSILON = ["a", "b", "c", "d"], 30, 0.1
ITEMS = pd.DataFrame({"arm": ARMS, "kind": ARMS, "price": [1.0, 2.0, 3.0, 5.0]})
# By world: the training rows, a night's rows, and the mean reward of a poor arm and what a good one adds.
WORLDS = {
    "clicks": (130_000, 2000, 0.008, 0.016),
    "items": (20_000, 1000, 0.1, 0.15),
    "small log": (1500, 1000, 0.1, 0.15),
    "one country": (20_000, 1000, 0.1, 0.15),  # The nights bring only visitors from one country.
    "table": (3000, 300, 0.0, 1.0),
}


def visitors(count, rng):
    numbers = {name: rng.normal(size=count) for name in ("age", "visits", "noise", "more_noise")}
    country, device = rng.choice(["de", "es", "fr"], count), rng.choice(["phone", "desk"], count)
    return pd.DataFrame(numbers | {"country": country, "device": device})


def true_means(rows, poor, gain):
    """[rows, arms]. The best arm depends on the country, and in one of them on a product of two numbers."""
    agree = rows["age"] * rows["visits"] > 0
    best = np.select(
        [rows["country"] == "de", rows["country"] == "es"], [0, 1 + (rows["age"] > 0)], 3 * agree
    )
    return poor + gain * (best[:, None] == np.arange(len(ARMS)))


def trained(world, agent, rng):
    size, _, *rewards = WORLDS[world]
    rows = visitors(size, rng)
    means, shown = true_means(rows, *rewards), rng.integers(len(ARMS), size=size)
    if world == "table":
        env, keys = (
            "table",
            {"env.path": rows.assign(best=np.take(ARMS, means.argmax(1))), "env.label": "best"},
        )
    else:
        log = rows.assign(arm=np.take(ARMS, shown), click=rng.random(size) < means[np.arange(size), shown])
        env, keys = "logged", {"env.path": log, "env.features": list(rows), "env.logging": "uniform"}
        keys |= {"env.arm": "arm", "env.reward": "click", "env.items": ITEMS if world == "items" else None}
    played = bandit_sweep.run(agent, env, settings=keys, device="cpu")
    return played.policy(played.summary["run"][0])


def chosen_means(chosen, means):
    return means[np.arange(len(means)), chosen["arm"].map(ARMS.index)]


def values(world, agent, seed, nights=NIGHTS):
    """The policy's true value at the start and after each night, as shares of the best possible."""
    rng, (_, nightly, *rewards) = np.random.default_rng(seed), WORLDS[world]
    policy, test, found = trained(world, agent, rng), visitors(20_000, rng), []
    means, keep_rows = true_means(test, *rewards), agent.startswith("kernel")
    with tempfile.TemporaryDirectory() as folder:
        for night in range(nights + 1):
            policy.save(Path(folder, "policy.npz"), keep_rows=keep_rows)
            policy = bandit_sweep.load_policy(Path(folder, "policy.npz"))
            if night in (0, 1, nights):
                found.append(chosen_means(policy.select(test, seed=0), means).mean() / sum(rewards))
            if night == nights:
                break
            rows = visitors(nightly, rng)
            rows = rows.assign(country="de") if world == "one country" else rows
            chosen = policy.select(rows, EPSILON, seed=night)
            paid = rng.random(nightly) < chosen_means(chosen, true_means(rows, *rewards))
            policy.update(rows, chosen["arm"], paid, chosen["propensity"])
    return found


def main(worlds, agents, seeds):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| World | Agent | At the start | After a night | After thirty | The worst seed's change |")
    print("|---|---|---|---|---|---|")
    for world in worlds:
        for agent in agents:
            found = np.array([values(world, agent, seed) for seed in range(seeds)])
            means = " | ".join(f"{value:.3f}" for value in found.mean(0))
            print(
                f"| {world} | `{agent}` | {means} | {(found[:, -1] - found[:, 0]).min():+.3f} |", flush=True
            )


if __name__ == "__main__":
    given = [*sys.argv[1:], "", "", ""]
    main(
        given[0].split(",") if given[0] else WORLDS,
        given[1].split(",") if given[1] else AGENTS,
        int(given[2] or 2),
    )
