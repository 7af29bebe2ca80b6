"""The four estimates of a policy's mean reward, from an offline run's columns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `status` imports this file, and must start at once
    from numpy.typing import NDArray

ESTIMATES = ("value", "ips", "snips", "direct")


def estimates_of(columns: "Mapping[str, NDArray[Any]]") -> dict[str, float | None]:
    """`value` is the doubly robust one. SNIPS is None if the policy agreed with no event."""
    weights = columns["weight"]
    weighted, total = float(weights @ columns["logged_reward"]), float(weights.sum())
    return {
        "value": float(columns["reward"].mean()),
        "ips": weighted / len(weights),
        "snips": weighted / total if total else None,
        "direct": float(columns["direct"].mean()),
    }
