"""Turns plain, resolved configs into agents and environments, by their `_target_`. Needs no Hydra."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pydantic
import torch

from bandit_sweep.config.imports import resolved
from bandit_sweep.config.keys import NETWORK_GROUPS, names_built_in, settings_in
from bandit_sweep.config.lane_settings import merged
from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.core.lane_value import Uses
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


def lent_generators(config: Config) -> AbstractContextManager[None]:
    """The global ones, for building and checking a user's agent outside a game."""
    return nullcontext() if names_built_in(config["agent"].get("_target_")) else GlobalStream("building")


def build_agent_for_lanes(
    configs: Sequence[Config], device: torch.device, uses: Uses | None = None, lanes: int | None = None
) -> LaneAgent:
    """One agent with a lane for each config. They differ only in its `lane_keys`, and in unused settings.

    A user's class gets `LaneValue`s, which report to `uses`. With `lanes`, those hold only the first so many.
    """
    return merged([build_agent(config) for config in configs], configs, uses or Uses(device), lanes)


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
        return target if callable(target) else resolved(target)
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
