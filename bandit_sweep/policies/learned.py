"""What one lane of an agent has learned, as plain data, and how to hand it to a new agent of one lane.

It is the lane's share of the agent's state, less what `start` and `draw` make: the attributes whose names
begin with an underscore. A user's agent is a pickle.
"""

import io
import json
import pickle
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from bandit_sweep.agents.bootstrap import Bootstrap
from bandit_sweep.agents.neural_linucb import NeuralLinUCB
from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.agents.vw import VowpalWabbit
from bandit_sweep.core.lanes import Draws
from bandit_sweep.core.state import Stateful
from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.models.history import History

MOST_ROWS = 10_000  # of those that an agent keeps to fit on. The latest stay

State = dict[str, Any]


def learned_by(agent: LaneAgent, lane: int) -> State:
    if isinstance(agent, Adapter):
        own = agent._agents[lane]
        pickler = _Pickler(_supplied(agent, lane))
        networks = {"network": learned_by(agent._networks[lane]._learner, 0)} if agent._networks else {}
        return {
            "round": agent.round,
            "own": pickler.dumps(own.state_dict() if agent.resumable else own),
        } | networks
    return _share(agent, agent.state_dict(), lane, len(agent.lanes))


def teach(agent: LaneAgent, state: State) -> None:
    """`agent` is started, with one lane. It takes over the state's tensors."""
    if not isinstance(agent, Adapter):
        agent.load_state_dict(_fitted(agent, state))
        return
    agent.round = state["round"]
    for network in agent._networks:
        teach(network._learner, state["network"])
    own = _Unpickler(state["own"], _supplied(agent, 0)).load()
    if agent.resumable:
        agent._agents[0].load_state_dict(own)
    else:
        agent._agents[0] = own


def reseed(owner: Any, rng: np.random.Generator) -> None:
    """Start every random stream of an agent of one lane again, from `rng`."""
    if isinstance(owner, np.random.Generator):
        owner.bit_generator.state = np.random.PCG64(rng.integers(2**63)).state
    elif isinstance(owner, Draws):
        generators = json.dumps([np.random.PCG64(rng.integers(2**63)).state])
        owner.load_state_dict({"generators": generators, "block": torch.zeros(1, 0), "used": 0})
    elif isinstance(owner, Adapter):
        for part in [*owner._rngs, *(network._learner for network in owner._networks)]:
            reseed(part, rng)
    elif isinstance(owner, Stateful):
        for name in sorted(vars(owner)):
            reseed(vars(owner)[name], rng)


def _share(owner: Stateful, state: State, lane: int, lanes: int) -> State:
    """A lane's models, or groups, lie side by side along a tensor's first axis."""
    share: State = {}
    for name, value in state.items():
        if name.startswith("_") or isinstance(part := getattr(owner, name, None), Draws):
            continue
        if isinstance(part, Stateful):
            value = _share(part, value, lane, lanes)
        elif isinstance(value, Tensor) and value.ndim:
            value = value.unflatten(0, (lanes, -1))[lane]
        share[name] = value
    _drop_old_rows(owner, share)
    if isinstance(owner, VowpalWabbit):
        share["examples"] = json.dumps([[owner.lessons[lane]], []])
    return {name: _copied(value) for name, value in share.items()}


def _copied(value: Any) -> Any:
    return value.to("cpu", copy=True).contiguous() if isinstance(value, Tensor) else value


def _drop_old_rows(owner: Stateful, share: State) -> None:
    """And the room for further ones. A history with a limit of its own stays as it is."""
    history = owner if isinstance(owner, History) else getattr(owner, "history", None)
    if not isinstance(history, History) or history.limit:
        return
    rows = slice(max(history.added - MOST_ROWS, 0), history.added)
    if owner is history:
        share |= {name: share[name][:, rows] for name in ("x", "arms", "rewards")}
        share["added"] = rows.stop - rows.start
    elif isinstance(owner, NeuralLinUCB):
        share["heads"] = share["heads"][:, rows]
    elif isinstance(owner, Bootstrap):
        lists = zip(share["kept"], share["kept_count"], strict=True)
        kept = [listed[:count][listed[:count] >= rows.start] - rows.start for listed, count in lists]
        share["kept_count"] = torch.tensor([[len(listed)] for listed in kept])
        room = rows.stop - rows.start
        share["kept"] = torch.stack([torch.nn.functional.pad(one, (0, room - len(one))) for one in kept])


def _fitted(owner: Stateful, state: State) -> State:
    """With the room that `owner` has for rows, and without parts that only other lanes needed."""
    fitted = {}
    for name, value in state.items():
        own = getattr(owner, name, None)
        if isinstance(value, dict):
            if own is None:
                continue
            value = _fitted(own, value)
        elif isinstance(own, Tensor) and isinstance(value, Tensor) and own.ndim > 1:
            room = max(own.shape[1] - value.shape[1], 0)
            value = torch.cat([value, value.new_zeros(len(value), room, *value.shape[2:])], 1)
        fitted[name] = value
    return fitted


def _supplied(adapter: Adapter, lane: int) -> dict[str, Any]:
    """What a user's agent was given. Its pickle names these, and the next adapter supplies its own."""
    networks = {"network": adapter._networks[lane]} if adapter._networks else {}
    return {"problem": adapter.problem, "rng": adapter._rngs[lane]} | networks


class _Pickler(cloudpickle.Pickler):
    """cloudpickle also takes a class that was defined in a notebook or a script."""

    def __init__(self, supplied: dict[str, Any]) -> None:
        self._file, self._names = io.BytesIO(), {id(value): name for name, value in supplied.items()}
        super().__init__(self._file)

    def persistent_id(self, value: Any) -> str | None:
        return self._names.get(id(value))

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._file.getvalue()


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, supplied: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._supplied = supplied

    def persistent_load(self, name: str) -> Any:
        return self._supplied[name]
