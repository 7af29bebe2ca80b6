"""`${preferred:16}`: what the environment prefers for this key, else the agent, else 16.

The default `model` and `update` presets write their values this way, so that an agent's or environment's
`prefers:` changes them while any other preset, an experiment or the command line still wins. So do the
agents' settings that a paper's experiment pins: unlike a grid's value, a preference leaves the key to tuning.
"""

from typing import Any

from omegaconf import Container, Node, OmegaConf, __version__

_ABSENT = object()  # a preference may be null


def register() -> None:
    # OmegaConf 2.4 gave the old name to the new function, and warns about `register_new_resolver`.
    renamed = not __version__.startswith("2.3.")
    add: Any = OmegaConf.register_resolver if renamed else OmegaConf.register_new_resolver
    add("preferred", _preferred, replace=True)


def _preferred(default: Any, *, _node_: Node, _root_: Container) -> Any:
    key = _node_._get_full_key(None)
    for group in ("env", "agent"):
        value = OmegaConf.select(_root_, f"{group}.prefers.{key}", default=_ABSENT)
        if value is not _ABSENT:
            return value
    return default
