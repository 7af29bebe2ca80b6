"""A table's `env.costs`: for each column of rewards, a column of costs or one number."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from bandit_sweep.core.messages import count
from bandit_sweep.data import limits
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.names import fold
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.kind import Column
from bandit_sweep.features.patterns import Patterns

Cost = float | str  # a name is a column's


def _entries(typed: Any) -> list[Cost]:
    entries = [typed] if isinstance(typed, str) else typed.tolist() if hasattr(typed, "tolist") else typed
    if not isinstance(entries, list | tuple):
        raise ValueError("should be a list, with a column or a number for each of env.rewards")
    for entry in entries:
        is_number = isinstance(entry, int | float) and not isinstance(entry, bool)
        if not (isinstance(entry, str) or (is_number and 0 <= entry <= limits.REWARD)):
            raise ValueError(f"{entry} should be a column, or a number from 0 to {limits.REWARD:g}")
    return [entry if isinstance(entry, str) else float(entry) for entry in entries]


Costs = Annotated[list[Any], BeforeValidator(_entries)]


def columns_among(costs: Sequence[Cost] | None) -> list[str]:
    return [cost for cost in costs or () if isinstance(cost, str)]


def expanded_costs(patterns: Patterns, costs: Sequence[Cost]) -> list[Cost]:
    """With the columns that a pattern matches in its place. Two arms may name one column."""
    expanded: list[Cost] = []
    for cost in costs:
        is_pattern = isinstance(cost, str) and patterns.is_pattern("costs", cost)
        expanded += patterns.matches("costs", str(cost)) if is_pattern else [cost]
    return expanded


def paired(
    table: RawTable, rewards: list[str], costs: list[Cost], rewards_matched: bool, costs_matched: bool
) -> list[Cost]:
    """The costs in the order of the rewards. The last two say which list came from a pattern.

    Nobody typed such a list's order, so the columns are then paired by the arm that their names share.
    """
    if len(costs) != len(rewards):
        raise InputError(
            f"env.costs has {count(len(costs), 'cost')} and env.rewards {count(len(rewards), 'arm')} "
            f"({listed(rewards)}): give each reward a cost, as a column or a number"
        )
    if len(set(costs)) == 1:
        return costs
    by_arm = dict(zip(_arms_in(names := columns_among(costs)), names, strict=True))
    if by_arm.keys() == set(arms := _arms_in(rewards)) and len(set(arms)) == len(arms):
        by_name: list[Cost] = [by_arm[arm] for arm in arms]
        if by_name != costs and not (rewards_matched or costs_matched):
            raise InputError(
                f"env.costs has its columns in another order than env.rewards ({listed(rewards)}), to judge "
                f"by their names: list them as {listed(columns_among(by_name))}"
            )
        return by_name
    for key, columns, matched in ("rewards", rewards, rewards_matched), ("costs", names, costs_matched):
        places = [table.find(f"env.{key}", name) for name in columns]
        if matched and places != sorted(places):
            raise InputError(
                f"env.{key} has a pattern, and its columns come in one order by name ({listed(columns)}) and "
                f"in another in {table.title}, so it is unclear which cost goes with which reward. List the "
                f"columns of env.{key} one by one"
            )
    return costs


def _arms_in(names: Sequence[str]) -> list[str]:
    """The names without the beginning and the end that they all share."""
    rests = list(map(fold, names))
    for _ in ("beginning", "end"):
        shared = len([*takewhile(lambda letters: len(set(letters)) == 1, zip(*rests, strict=False))])
        rests = [rest[shared:][::-1] for rest in rests]
    return rests


def checked_costs(
    costs: Sequence[Column | float], offered: NDArray[np.bool_], where: Callable[[int], str]
) -> NDArray[np.float64]:
    """[rows, arms], with 0 for an arm that is not on offer."""
    table = np.zeros(offered.shape)
    for arm, cost in enumerate(costs):
        table[:, arm] = np.where(offered[:, arm], cost.values if isinstance(cost, Column) else cost, 0)
        if isinstance(cost, Column) and not (valid := table[:, arm] >= 0).all():
            row = int(valid.argmin())
            fault = f"holds {table[row, arm]:g}, but a cost cannot be negative"
            if np.isnan(table[row, arm]):
                fault = "has no cost for an arm that is on offer: fill it, or empty that arm's reward too"
            raise InputError(f"{where(row)}: column {quoted(cost.name)} {fault}")
    return table
