"""Turns plain, resolved configs into agents and environments, by their `_target_`. Needs no Hydra."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic
import torch

from bandit_sweep.config.keys import settings_in
from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.per_lane import per_lane
from bandit_sweep.core.settings import checked
from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.custom.agent import Agent
from bandit_sweep.custom.environment import Environment as UsersEnvironment
from bandit_sweep.custom.environment_adapter import EnvironmentAdapter
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.errors import InputError
from bandit_sweep.models.module import ModuleModel
from bandit_sweep.models.network import Model
from bandit_sweep.toolkit import LaneAgent, NeuralAgent

Config = Mapping[str, Any]

NETWORK_GROUPS = {"model": "model", "update": "training"}  # and the agent's field for each


def build_env(config: Config) -> Environment:
    """`config` is a whole run's: it has the keys `agent`, `env`, `model` and `update`."""
    kind = target_of("env", config["env"])
    if _is_kind_of(kind, UsersEnvironment):
        return EnvironmentAdapter(kind, settings_in(config["env"]))
    built_in = _is_kind_of(kind, Environment) or not isinstance(kind, type)  # or a function that makes one
    env = _construct("env", config["env"]) if built_in else None
    if not isinstance(env, Environment):
        target = config["env"]["_target_"]
        raise InputError(
            f"env._target_={target}: should name an environment, a subclass of bandit_sweep.Environment"
        )
    return env


def build_agent(config: Config) -> LaneAgent:
    """An agent is handed `model` and `update` only if it has a network."""
    kind = target_of("agent", config["agent"])
    if not _is_kind_of(kind, LaneAgent, Agent):
        target = config["agent"]["_target_"]
        raise InputError(f"agent._target_={target}: should name a subclass of bandit_sweep.Agent")
    parts = {NETWORK_GROUPS[group]: _construct(group, config[group]) for group in _groups_used(config)}
    if _is_kind_of(kind, Agent):
        return Adapter(kind, settings_in(config["agent"]), **parts)
    agent: LaneAgent = _construct("agent", config["agent"], **parts)
    return agent


def lane_keys(agent: LaneAgent) -> set[str]:
    """The dotted keys in which this agent's lanes may differ. A user's class expects plain numbers."""
    return set(_lane_settings(agent))


def build_agent_for_lanes(configs: Sequence[Config], device: torch.device) -> LaneAgent:
    """One agent with a lane for each config. They differ only in its `lane_keys`, and in unused settings."""
    agent, *others = map(build_agent, configs)
    lanes = [_lane_settings(one) for one in (agent, *others)]
    if odd := {key for lane in lanes for key in lane.keys() ^ lanes[0].keys()}:
        raise ValueError(f"{', '.join(sorted(odd))}: should be a number in all of a pack's lanes, or in none")
    for key, (owner, name) in lanes[0].items():
        setattr(owner, name, per_lane([getattr(*lane[key]) for lane in lanes], device))
    return agent


def _lane_settings(agent: LaneAgent) -> dict[str, tuple[Any, str]]:
    """For each of `lane_keys`, the object and the attribute that hold its value."""
    if not agent.is_built_in:
        return {}
    owners: dict[str, Any] = {group: getattr(agent, part, None) for group, part in NETWORK_GROUPS.items()}
    owners["agent"] = agent
    return {
        f"{group}.{field.name}": (owner, field.name)
        for group, owner in owners.items()
        if _is_checked(type(owner))
        for field in dataclasses.fields(owner)
        if isinstance(getattr(owner, field.name), float) or field.name == "initial_pulls"
    }


def used_settings(config: Config, agent: LaneAgent, env: Environment, problem: Problem) -> dict[str, Any]:
    """Every setting that can change this run's play, by dotted key, with its type normalised."""
    built: dict[str, Any] = {"agent": agent, "env": env} | {
        group: getattr(agent, NETWORK_GROUPS[group]) for group in _groups_used(config)
    }
    unused = agent.unused_settings(problem) | env.unused_settings()
    used = {}
    for group, instance in built.items():
        fields = {field.name for field in dataclasses.fields(instance)} if _is_checked(type(instance)) else ()
        used[f"{group}._target_"] = config[group]["_target_"]
        for name, value in settings_in(config[group]).items():
            used[f"{group}.{name}"] = getattr(instance, name) if name in fields else value
    return {key: value for key, value in used.items() if key not in unused}


def target_of(group: str, node: Config) -> Any:
    if "_target_" not in node:
        raise InputError(f"{group} has no _target_: its YAML file should name a class, as module.Class")
    target = node["_target_"]
    try:
        return target if callable(target) else pkgutil.resolve_name(target)
    except Exception as error:  # importing a user's module can raise anything
        raise InputError(f"{group}._target_={target} cannot be imported: {error}") from error


def _is_kind_of(target: Any, *bases: type) -> bool:
    return isinstance(target, type) and issubclass(target, bases)


def _groups_used(config: Config) -> list[str]:
    kind = target_of("agent", config["agent"])
    borrows = _is_kind_of(kind, Agent) and "network" in inspect.signature(kind).parameters
    return list(NETWORK_GROUPS) if borrows or _is_kind_of(kind, NeuralAgent) else []


def _is_checked(target: Any) -> bool:
    return isinstance(target, type) and pydantic.dataclasses.is_pydantic_dataclass(target)


def _construct(group: str, node: Config, **parts: Any) -> Any:
    target = target_of(group, node)
    if group == "model" and not _is_kind_of(target, Model):
        return ModuleModel(target, settings_in(node))
    return checked(target, f"{group}.", settings_in(node), **parts)
