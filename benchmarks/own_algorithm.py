"""What a user's module and a user's loss cost, beside the built-in network and a plain PyTorch loop."""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss

from bandit_sweep.models.resnet import ResNet
from bandit_sweep.toolkit import NeuralAgent, NonNegative, Rows, settings
from benchmarks._measuring import Cost, classification_rounds, command, config_of, game_on, loop_cost

SEEDS, PAIRS = 32, 3
SATIMAGE = {"env.name": "satimage"}
SHAPES = (64, 1), (16, 2), (64, 2)  # the width and the hidden layers; the first is the table's default


class Plain(nn.Module):
    def __init__(self, in_features: int, out_features: int, width: int, hidden_layers: int) -> None:
        super().__init__()
        sizes = [in_features] + [width] * hidden_layers
        self.hidden = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))
        self.head = nn.Linear(width, out_features)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu()
        return self.head(x)


class Gated(nn.Module):
    """Its first layer is gated and normalised."""

    def __init__(self, in_features: int, out_features: int, width: int, hidden_layers: int) -> None:
        super().__init__()
        self.value, self.gate = nn.Linear(in_features, width), nn.Linear(in_features, width)
        self.norm, self.rest = nn.LayerNorm(width), Plain(width, out_features, width, hidden_layers - 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.rest(self.norm(self.value(x) * self.gate(x).sigmoid()))


class Alone(nn.Module):
    """A branch on its rows' values makes a module play lane by lane, in torch."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if x.isfinite().all() else x


class PlainAlone(Alone, Plain): ...


class GatedAlone(Alone, Gated): ...


class ResNetAlone(Alone, ResNet): ...


@settings
class Optimist(NeuralAgent):
    """Greedy on a network that is fitted by Huber's loss, in which a reward above f counts for more."""

    tilt: NonNegative

    def loss(self, rows: Rows) -> Tensor:
        return tilted(rows.f, rows.rewards, self.tilt)


def tilted(f: Tensor, rewards: Tensor, tilt: float) -> Tensor:
    return huber_loss(f, rewards, reduction="none") * (1 + tilt * (rewards > f))


def plain_optimist(config: Any, rounds: int, seed: int = 0) -> Cost:
    """The same algorithm, with the same steps, for one run."""
    update, stream = config["update"], list(classification_rounds("pmlb", seed, rounds, SATIMAGE))
    arms, features = len(stream[0][1]), len(stream[0][0])
    torch.manual_seed(seed)
    network = Plain(features, arms, config["model"]["width"], config["model"]["hidden_layers"])
    optimizer = torch.optim.Adam(network.parameters(), weight_decay=update["weight_decay"])
    contexts, played, paid = torch.zeros(rounds, features), torch.zeros(rounds, 1).long(), torch.zeros(rounds)
    regret, started = 0.0, time.process_time()
    for t, (x, rewards) in enumerate(stream):
        with torch.no_grad():
            arm = t % arms if t < update["initial_pulls"] * arms else int(network(x).argmax())
        contexts[t], played[t], paid[t] = x, arm, rewards[arm]
        regret += max(rewards) - rewards[arm]
        for step in range(t * update["steps"], (t + 1) * update["steps"]):
            rows = torch.randint(t + 1, (update["batch_size"],))
            optimizer.zero_grad()
            f = network(contexts[rows]).gather(1, played[rows]).squeeze(1)
            tilted(f, paid[rows], config["agent"]["tilt"]).mean().backward()
            optimizer.param_groups[0]["lr"] = update["lr"] / (1 + update["lr_decay"] * step)
            optimizer.step()
    return Cost(1e6 * (time.process_time() - started) / rounds, regret)


def on_satimage(agent: Any, model: Any, shape: tuple[int, int], more: dict[str, Any] | None = None) -> Any:
    sizes = {"model.width": shape[0], "model.hidden_layers": shape[1]}
    return config_of(agent, "pmlb", SATIMAGE | sizes | (more or {}), model)


def modules(rounds: int) -> None:
    print(f"neural_ts on satimage, {SEEDS} seeds, {rounds:,} rounds; medians of {PAIRS} alternating runs")
    for shape in SHAPES:
        configs = {model: on_satimage("neural_ts", model, shape) for model in ("mlp", Plain, Gated)}
        runs = [[loop_cost(config, SEEDS, rounds) for config in configs.values()] for _ in range(PAIRS)]
        for model, costs in zip(configs, zip(*runs, strict=True), strict=True):
            ratio = statistics.median(
                one.microseconds / run[0].microseconds for one, run in zip(costs, runs, strict=True)
            )
            name = f"{shape[1]} x {shape[0]}, {getattr(model, '__name__', model)}"
            print(f"{name:16}{Cost(*np.median(costs, 0))}  {ratio:.2f} times the built-in's", flush=True)


def agreement(rounds: int) -> None:
    """Training magnifies rounding, so only the first rounds can agree."""
    print(f"Against the same module played lane by lane, {SEEDS} seeds")
    for pair in (Plain, PlainAlone), (Gated, GatedAlone):
        games = [game_on("cpu", on_satimage("neural_ts", one, SHAPES[0]), SEEDS, rounds) for one in pair]
        for game in games:
            game.play()
        arms = [np.stack([one.columns["arm"] for one in game.outcomes()]) for game in games]
        together, alone = (game.agent.params for game in games)  # type: ignore[attr-defined]
        gap = ((together - alone).norm(dim=1) / alone.norm(dim=1)).max()
        print(
            f"{pair[0].__name__:16}after {rounds} rounds {np.mean(arms[0] == arms[1]):.2%} of the arms are "
            f"the same, and no lane's parameters differ by more than {gap:.1e} of their length"
        )


def resnets(rounds: int) -> None:
    print(f"neural_ts on MNIST with a ResNet of depth 8 and batches of 16, 16 seeds, {rounds} rounds")
    for width in 4, 16:
        sizes = {"model.depth": 8, "model.width": width, "update.batch_size": 16, "update.steps": 1}
        configs = [config_of("neural_ts", "mnist", sizes, model) for model in (ResNetAlone, ResNet)]
        pairs = np.array([[loop_cost(one, 16, rounds).microseconds for one in configs] for _ in range(PAIRS)])
        cost, lead = np.median(pairs[:, 1]), np.median(pairs[:, 0] / pairs[:, 1])
        print(f"width {width:<10}{cost:9.0f} us a round, {lead:.1f} times as fast as lane by lane")


def own_loss(rounds: int) -> None:
    config = on_satimage(Optimist, Plain, SHAPES[0], {"agent.tilt": 1.0, "update.decay_to": "zero"})
    pairs = [
        (plain_optimist(config, rounds, seed), loop_cost(config, SEEDS, rounds)) for seed in range(PAIRS)
    ]
    plain, packed = (Cost(*medians) for medians in np.median(pairs, 0))
    lead = statistics.median(one.microseconds / other.microseconds for one, other in pairs)
    print(f"A module with a loss of its own, {rounds:,} rounds; medians of {PAIRS} alternating pairs")
    print(f"{'plain loop':16}{plain}\n{f'{SEEDS} seeds':16}{packed}  {lead:.1f} times as fast")


def memory(rounds: int) -> None:
    print(f"The whole command's peak memory, in GB, with one pack of each size, {rounds:,} rounds")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name) / "model").mkdir()
        (folder / "gated.yaml").write_text(f"_target_: {__spec__.name}.Gated\nwidth: 64\nhidden_layers: 1")
        for agent, model in ("neural_ts", "mlp"), ("neural_ts", "gated"), ("ensemble_plus_plus", "gated"):
            sweep = f"agent={agent} model={model} env=pmlb env.name=satimage rounds={rounds} max_lanes=256"
            line, sizes = ["--config-dir", name, *sweep.split(), "report=false", "wandb.mode=disabled"], []
            for seeds in 16, 64, 256:
                out = f"hydra.sweep.dir={tempfile.mkdtemp(dir=name)}"
                sizes.append(
                    f"{seeds} seeds {command(*line, f'seed=range({seeds})', out, '-m').gigabytes:.2f}"
                )
            print(f"{agent:20}{model:7}{', '.join(sizes)}", flush=True)


# With their rounds. A command's peak memory starts from this process's, so it is measured first.
PARTS = {memory: 500, modules: 2000, agreement: 10, resnets: 5, own_loss: 2000}

if __name__ == "__main__":
    for part, length in PARTS.items():
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(length)
