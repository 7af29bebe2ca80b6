"""Supervised training for the networks that environments own. It runs once; its result is cached."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from bandit_sweep.core.progress import progress_bar


@contextmanager
def seeded() -> Iterator[None]:
    """Seeds torch's CPU generator and enables gradients, whatever the caller has set."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


def train(network: nn.Module, loss: Callable[[], Tensor], steps: int, lr: float, title: str) -> None:
    """Adam on a fresh batch's `loss` each step, with one cycle of the rate. Leaves `network` frozen."""
    optimiser = torch.optim.Adam(network.parameters(), lr)
    with progress_bar() as show:
        for step in range(steps):
            share = (step + 0.5) / steps
            optimiser.param_groups[0]["lr"] = lr * min(share / 0.1, (1 - share) / 0.9)
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
            show(share, title)
    network.eval().requires_grad_(False)
