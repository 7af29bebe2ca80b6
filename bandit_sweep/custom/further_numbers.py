"""The fourth item of a user's round: costs, the arms on offer, and further numbers to record."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.evaluations import COST, RESERVED_NAMES
from bandit_sweep.data import limits
from bandit_sweep.errors import InputError

COSTS, OFFERED = "costs", "offered"

Further = dict[str, NDArray[np.float64]]  # each [arms]


def on_offer(given: Any, arms: int, names: Sequence[str] | None) -> NDArray[np.bool_]:
    """`given` has a flag for each arm, or lists those on offer by number or by name."""

    def refusal(reason: str) -> InputError:
        return InputError(f"`offered` is {reprlib.repr(given)}{reason}")

    is_a_set = isinstance(given, set | frozenset)
    listed = list(given) if is_a_set else given
    values = np.atleast_1d(listed if np.ndim(np.array(listed, object)) < 2 else np.nan)
    has_one_for_each = not is_a_set and values.shape == (arms,)
    are_flags = has_one_for_each and values.dtype.kind in "biuf" and np.isin(values, (0, 1)).all()
    if are_flags and values.dtype.kind in "iu" and sorted(values) == [0, 1]:
        raise refusal(", which could be flags or the arms' numbers: give True or False for each arm")
    choices = np.array(names if values.dtype.kind == "U" and names else range(arms))
    if are_flags:
        offered = values.astype(bool)
    elif not values.size or (values.dtype.kind in "iuU" and set(values.tolist()) <= set(choices.tolist())):
        offered = np.isin(choices, values)
    else:
        raise refusal(f"; it should have True or False for each of the {arms} arms, or list some")
    if not offered.any():
        raise refusal(", and at least one arm should be on offer")
    return offered


def checked_further(given: Mapping[Any, Any], offered: NDArray[np.bool_], first: Further | None) -> Further:
    """Without `offered`. An arm that is not on offer gets 0, whatever it was given."""
    further = {}
    for name in (name for name in given if name != OFFERED):
        if not isinstance(name, str) or name in (*RESERVED_NAMES, COST):
            advice = f"call it {COSTS!r}" if name == COST else "choose another name"
            raise InputError(f"the results have their own column {name!r}: {advice}")
        try:
            numbers = np.broadcast_to(
                np.asarray(given[name]).astype(float, casting="same_kind"), offered.shape
            )
        except (TypeError, ValueError, RuntimeError):
            shown = reprlib.repr(given[name])
            raise InputError(
                f"{name!r} should be a number for each of the {len(offered)} arms, not {shown}"
            ) from None
        further[name] = np.where(offered, numbers, 0.0)
    if COSTS in further and not (valid := (further[COSTS] >= 0) & (further[COSTS] <= limits.REWARD)).all():
        raise InputError(
            f"the costs should be from 0 to {limits.REWARD:g}, but one is {further[COSTS][~valid][0]}"
        )
    if first is not None and further.keys() != first.keys():
        raise InputError(f"it gives {sorted(further)} for each arm, and gave {sorted(first)} in round 0")
    return further
