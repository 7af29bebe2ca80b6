"""Whether a user's class can be built from its YAML's settings."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from bandit_sweep.errors import InputError


def takes(kind: type[Any], name: str) -> bool:
    """Whether its constructor would accept a setting of that name."""
    parameters = inspect.signature(kind).parameters
    return name in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def wanted_by(group: str, kind: type[Any], options: Mapping[str, Any], supplied: Sequence[str]) -> list[str]:
    """The names in `supplied` that the constructor takes. Raises if it cannot take the `options`."""
    signature = inspect.signature(kind)
    wanted = [name for name in supplied if name in signature.parameters]
    if inspect.isabstract(kind):
        missing = " and ".join(sorted(kind.__abstractmethods__))
        raise InputError(f"{group}: {kind.__name__} should define {missing}")
    try:
        signature.bind(**options, **dict.fromkeys(wanted))
    except TypeError as error:
        names = ", ".join(name for name in signature.parameters if name not in supplied) or "none"
        raise InputError(f"{group}: {kind.__name__}: {error}; its settings are {names}") from None
    return wanted
