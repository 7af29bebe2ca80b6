"""Keeps an agent that stores its rows from being saved unasked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import generator
from bandit_sweep.errors import InputError
from bandit_sweep.policies.served_agent import restored_agent
from bandit_sweep.policies.stored import StoredPolicy
from bandit_sweep.toolkit.base import Choice, LaneAgent

_ROWS, _FEATURES, _ENOUGH = 12, 16, 3


def refuse_rows(agent: LaneAgent, stored: StoredPolicy) -> None:
    """Raises InputError unless the agent can be saved without rows.

    A user's class is tried both as it is and untrained, since a store that is full may take no further row.
    """
    advice = "To save it all the same, pass keep_rows=True to save, or keep_rows=true to the sweep"
    try:
        copies = (restored_agent(stored, untrained) for untrained in (False, True))
        has_rows = agent.needs_rows or (isinstance(stored.config, bytes) and any(map(_stores_rows, copies)))
    except Exception as error:  # A user's agent may raise anything.
        raise InputError(
            f"its agent fails on made-up rows ({error!r}), which would show whether it stores rows. {advice}"
        ) from error
    if has_rows:
        raise InputError(f"its agent stores the rows that it learns from, and so would the file. {advice}")


@torch.inference_mode()
def _stores_rows(agent: LaneAgent) -> bool:
    """Teaches it some made-up rows, and looks for their numbers in what a policy would save of it.

    The agent is spoilt by that. Each arm has several of the rows, so that no sum of rows equals one of them.
    """
    problem, rng = agent.problem, generator(0, "made-up rows")
    shape = (problem.arms, *problem.shape) if problem.per_arm else problem.shape
    contexts = Contexts(torch.from_numpy(rng.random((1, _ROWS, *shape), np.float32)), problem.per_arm)
    arms = torch.arange(_ROWS)[None] % 2
    with agent.taking_a_batch():
        for row, reward in enumerate(torch.from_numpy(rng.random((_ROWS, 1, 1)))):
            agent.draw()
            agent.update(contexts.event(row), Choice.from_log(arms[:, row, None]), reward)
    if agent.causes:
        raise agent.causes[0]
    saved = b"".join(_bytes_in(agent.without_rows(agent.export(0))))
    for row in contexts.played(arms)[0].flatten(1)[:, :_FEATURES].numpy():
        for layout in ("<f4", "<f8", ">f8"):  # The last is how a pickle holds Python's own numbers.
            found = sum(np.array(number, layout).tobytes() in saved for number in row)
            if found >= min(_ENOUGH, len(row)):
                return True
    return False


def _bytes_in(part: Any) -> Iterator[bytes]:
    if isinstance(part, dict):
        for inner in part.values():
            yield from _bytes_in(inner)
    elif isinstance(part, bytes | torch.Tensor | np.ndarray):
        yield part if isinstance(part, bytes) else np.asarray(part).tobytes()
