"""A policy's file: NumPy's zip of arrays, of which one holds JSON that says what the others are."""

import dataclasses
import io
import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.errors import InputError
from bandit_sweep.results.upgrade import upgraded_policy

FORMAT_VERSION = 2
_BELIEVED_RANGES = 50  # A reward so many times training's range beyond it is taken for a mistake.


@dataclass(frozen=True)
class StoredPolicy:
    run: str
    config: (
        dict[str, Any] | bytes
    )  # the groups that build the agent; a pickle if a user's class is among them
    problem: dict[str, Any]
    seed: int
    reward_scale: list[float] | None  # it begins with the rewards that the agent sees as 0 and as 1
    rows: dict[str, Any]  # `Schema.as_json`
    learned: dict[str, Any]
    reads_rows: bool  # whether its choices may use the rows in `learned`, as they did in its run
    reward_limits: list[float] | None  # of those that `update` believes, if training's range is known
    new_arms: dict[str, Any]  # `NewArms.export`
    pricing: dict[str, Any] | None = None  # `Pricing.as_json`, if its run had a budget or a weight on cost

    @classmethod
    def of(cls, problem: Problem, scale: RewardScale | None, rewards: NDArray[Any], **parts: Any) -> Self:
        """For an agent that has just been trained on these `rewards`."""
        least, greatest = float(rewards.min()), float(rewards.max())
        margin = _BELIEVED_RANGES * (greatest - least or max(abs(least), 1))
        digits = 1 - math.floor(math.log10(margin))
        parts["reward_limits"] = [round(least - margin, digits), round(greatest + margin, digits)]
        shape = {name: getattr(problem, name) for name in ("arms", "shape", "per_arm", "rounds")}
        return cls(problem=shape, reward_scale=list(scale) if scale else None, new_arms={}, **parts)

    def as_bytes(self) -> bytes:
        arrays: dict[str, Any] = {}

        def set_aside(value: Any) -> dict[str, str]:
            name = str(len(arrays))
            kind = "$bytes" if type(value) is bytes else "$tensor" if torch.is_tensor(value) else "$array"
            arrays[name] = np.frombuffer(value, np.uint8) if kind == "$bytes" else _as_array(value)
            return {kind: name}

        text = json.dumps({"format_version": FORMAT_VERSION} | vars(self), default=set_aside)
        file = io.BytesIO()
        np.savez_compressed(file, policy=np.frombuffer(text.encode(), np.uint8), **arrays)
        return file.getvalue()


def read_policy(path: Path) -> StoredPolicy:
    """Runs no code."""
    try:
        file = io.BytesIO(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    try:
        if zipfile.ZipFile(file).testzip():
            raise ValueError("a checksum is wrong")
        arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        content = json.loads(arrays["policy"].tobytes())
        if (version := content["format_version"]) <= FORMAT_VERSION:
            content, fields = upgraded_policy(content), dataclasses.fields(StoredPolicy)
            return StoredPolicy(**{one.name: _filled(content[one.name], arrays) for one in fields})
    except Exception as error:  # Damage to an archive can raise nearly anything.
        raise InputError(f"{path} is not a saved policy, or is damaged ({error})") from None
    raise InputError(
        f"{path} has format version {version}, and this bandit_sweep reads policies up to {FORMAT_VERSION}: "
        "upgrade bandit_sweep"
    )


def _as_array(value: Any) -> NDArray[Any]:
    array = value.numpy(force=True) if torch.is_tensor(value) else np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError(f"a {type(value).__name__} cannot be part of a policy")
    return array


def _filled(node: Any, arrays: Any) -> Any:
    match node:
        case {"$array": str(name)}:
            return arrays[name]
        case {"$tensor": str(name)}:
            return torch.from_numpy(arrays[name])
        case {"$bytes": str(name)}:
            return arrays[name].tobytes()
        case dict():
            return {name: _filled(value, arrays) for name, value in node.items()}
    return node
