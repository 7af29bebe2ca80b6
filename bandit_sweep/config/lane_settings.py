"""The settings in which the lanes of a pack may differ, and one agent that has them all."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from bandit_sweep.config.keys import NETWORK_GROUPS
from bandit_sweep.core.lane_value import LaneValue, UnshareableError, Uses
from bandit_sweep.core.per_lane import per_lane
from bandit_sweep.core.state import is_built_in
from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.toolkit import LaneAgent

Config = Mapping[str, Any]


def lane_keys(agent: LaneAgent) -> set[str]:
    """The dotted keys in which this agent's lanes may differ."""
    return {key for key, value in _attributes(agent).items() if _is_real(key, value)}


def merged(
    agents: Sequence[LaneAgent], configs: Sequence[Config], uses: Uses, lanes: int | None
) -> LaneAgent:
    """The first of the agents, which the configs made, with the real-valued settings of them all."""
    agent, *others = agents
    if odd := {key for other in others for key in lane_keys(other) ^ lane_keys(agent)}:
        raise ValueError(f"{', '.join(sorted(odd))}: should be a number in all of a pack's lanes, or in none")
    each, owners = [_attributes(one) for one in agents], _owners(agent)
    for key, first in each[0].items():
        (group, name), values = key.split("."), [lane.get(key) for lane in each]
        if agent.is_built_in:
            if _is_real(key, first):
                setattr(owners[group], name, per_lane([lane[key] for lane in each], uses.device))
        elif unlike := [one for one, value in zip(configs, values, strict=True) if not _same(first, value)]:
            # The class may have made this attribute from any of its settings.
            causes = [_differences(configs[0], one) for one in unlike]
            fewest = min(causes, key=len)
            keys = frozenset({key} if any(key in one for one in causes) else fewest)
            if not _is_real(key, first):
                raise UnshareableError(keys, f"{type(owners[group]).__name__} makes its {name} when built")
            uses.keys |= keys
            vars(owners[group])[name] = LaneValue(values[:lanes], keys, uses)
    return agent


def _owners(agent: LaneAgent) -> dict[str, Any]:
    """By config group. A module's options are left out, and so is all of a `bandit_sweep.Agent`."""
    if isinstance(agent, Adapter):
        return {}
    parts = {group: getattr(agent, part) for group, part in NETWORK_GROUPS.items() if hasattr(agent, part)}
    plain = {group: part for group, part in parts.items() if not is_built_in(part)}
    return {"agent": agent} | plain | {g: part for g, part in parts.items() if dataclasses.is_dataclass(part)}


def _attributes(agent: LaneAgent) -> dict[str, Any]:
    """Of an agent that has not been started, by dotted key."""
    return {
        f"{group}.{name}": value
        for group, owner in _owners(agent).items()
        for name, value in getattr(owner, "__dict__", {}).items()
        if not (owner is agent and name in NETWORK_GROUPS.values())
    }


def _is_real(key: str, value: Any) -> bool:
    return type(value) is float or key == "update.initial_pulls"


def _differences(one: Config, other: Config) -> set[str]:
    groups = ("agent", *NETWORK_GROUPS)
    return {f"{g}.{name}" for g in groups for name, value in one[g].items() if other[g].get(name) != value}


def _same(one: Any, other: Any) -> bool:
    """False, too, where that cannot be told."""
    try:
        if isinstance(one, np.ndarray | torch.Tensor):
            return one.shape == other.shape and bool((one == other).all())
        return one is other or bool(one == other)
    except Exception:
        return False
