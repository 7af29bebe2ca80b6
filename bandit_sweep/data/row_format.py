"""All that it takes to make contexts of a user's new rows. A policy carries it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray


class UsersTable(NamedTuple):
    key: str  # the column of the rows that names a user
    names: list[str]  # of the users
    cells: dict[str, Any]  # by column: an array of numbers, or a list of texts


@dataclass(frozen=True)
class RowFormat:
    """Its fields are plain data, and part of a saved policy's format."""

    arm_names: list[str]
    encoding: dict[str, Any] | None  # of the rows' columns; None if there are none, and a context is just 1
    saved: dict[str, Any]  # the `FileSettings` of the user's file
    offered: str | None = None  # the column that lists the arms on offer
    # With items, an arm's context is the product of these two, as in `Replay`.
    user_factors: NDArray[Any] | None = None  # [features]: places in a row's encoding; one past it is 1
    item_factors: NDArray[Any] | None = None  # [1 + arms, features], after a row of zeros for padding
    users: dict[str, Any] | None = None  # a `UsersTable`
