"""Checks and reads what a policy's methods are given beside the rows."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from bandit_sweep.data import limits
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.frame_table import FrameTable, as_arrow
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.reading import read_cells
from bandit_sweep.features.schema import ParsedRows, Schema
from bandit_sweep.features.users import only_rows


def checked_generator(epsilon: float, seed: int | None) -> np.random.Generator:
    if isinstance(epsilon, bool) or not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
        raise InputError(f"epsilon={epsilon!r}: should be a probability, from 0 to 1")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed={seed}: should be a whole number from 0")
    return np.random.default_rng(seed)


def one_a_row(name: str, values: Any, rows: pd.DataFrame, read: ParsedRows, schema: Schema) -> Cells:
    if getattr(values, "ndim", 1) > 1:
        raise InputError(f"{name} should be one column, such as chosen['arm'], not a table of them")
    column = pd.Series(values.numpy(force=True) if torch.is_tensor(values) else values)
    if len(column) != len(rows):
        raise InputError(
            f"{name} should have a value for each of the {len(rows):,} rows, not {len(column):,}"
        )
    index = column.index
    if isinstance(values, pd.Series) and not index.equals(rows.index) and set(index) == set(rows.index):
        raise InputError(
            f"{name} has the rows' index in another order: pass {name}.loc[rows.index] to match them by "
            f"index, or {name}.to_numpy() by position"
        )
    return Cells(name, as_arrow(column), schema.saved, read.where)


def slots_of(names: Cells, rows: ParsedRows, schema: Schema) -> NDArray[np.int64]:
    """Where each row's arm lies among those on offer."""
    arms = _known_arms(names, schema)
    slots = arms if rows.offers is None else rows.offers.slots_of(arms)
    if (slots < 0).any():
        row = int(slots.argmin())
        raise InputError(f"{rows.where(row)}: the arm {quoted(schema.arm_names[arms[row]])} was not on offer")
    return slots


def checked_rewards(cells: Cells, ends: Sequence[float] | None) -> NDArray[np.float64]:
    """`ends` are the least reward that is believed, and the greatest."""
    rewards, ends = cells.numbers(), ends or (-limits.REWARD, limits.REWARD)
    if (bad := ~((ends[0] <= rewards) & (rewards <= ends[1]))).any():
        row = int(bad.argmax())
        fault = "is missing" if np.isnan(rewards[row]) else f"is {rewards[row]:g}"
        raise InputError(
            f"{cells.where(row)}: its reward {fault}, but should be from {ends[0]:g} to {ends[1]:g}: one far "
            "beyond training's would outweigh all else. Correct it, or train again on a log that holds it"
        )
    return rewards


def checked_costs(cells: Cells) -> NDArray[np.float64]:
    costs = cells.numbers()
    if not (valid := (costs >= 0) & (costs <= limits.REWARD)).all():
        row = int(valid.argmin())
        raise InputError(f"{cells.where(row)}: its cost is {costs[row]:g}, but should be a number from 0")
    return costs


def checked_propensities(cells: Cells) -> NDArray[np.float64]:
    """NaN where one is missing."""
    chances = cells.numbers()
    if (bad := (chances < limits.PROPENSITY) | (chances > 1)).any():
        row = int(bad.argmax())
        raise InputError(
            f"{cells.where(row)}: its propensity is {chances[row]:g}, but should be the chance of the arm "
            "that was taken: above 0, and at most 1"
        )
    return chances


def with_offered(offered: Any, rows: pd.DataFrame, read: ParsedRows, schema: Schema) -> ParsedRows:
    """The rows, offering only the arms in `offered`, which is one list for all rows or a list for each."""
    names = _as_list(offered)
    if isinstance(offered, Mapping):
        raise InputError("offered should be a list of the arms to choose among, not a dict")
    if any(pd.api.types.is_list_like(one) or _joins_arms(one, schema) for one in names):
        lists = offered if isinstance(offered, pd.Series) else pd.Series(names, dtype=object)
        offers = schema.offers(one_a_row("offered", lists, rows, read, schema))
        _known_arms(_names("offered", offers.unknown, schema), schema)
    elif names:
        arms = _known_arms(_names("offered", names, schema), schema)
        offers = schema.offers(_names("offered", [[schema.arm_names[arm] for arm in arms]], schema))
        offers = offers._replace(pool_of=np.zeros(read.size, np.int64))
    else:
        raise InputError("offered should name one or more arms")
    offers = offers if read.offers is None else read.offers.shared_with(offers, bool(schema.products))
    if not (any_left := offers.offers_any()).all():
        where = read.where(int(any_left.argmin()))
        raise InputError(f"{where}: column {quoted(schema.offered or '')} has none of the arms in `offered`")
    return read._replace(offers=offers)


def with_new_arms(arms: Any, schema: Schema) -> tuple[Schema, dict[str, str]]:
    """The schema with these `arms` too, and any doubts about their features."""
    table = FrameTable(arms) if isinstance(arms, pd.DataFrame) else None
    if schema.products and not schema.items:
        raise InputError("this policy's file does not say how its items were encoded: run on the log again")
    if table:
        column = table.column("the arms' column", schema.arm_column or "arm")
        if column is None:
            raise InputError(
                f"the frame should name each arm in the column {quoted(schema.arm_column or 'arm')}"
            )
        cells = read_cells(table, [column], schema.saved)[column]
    elif schema.items:
        needed = listed([schema.arm_column or "arm", *schema.items.columns])
        raise InputError(f"this policy knows an arm by its features: pass a frame with the columns {needed}")
    else:
        cells = _names("arms", _as_list(arms), schema)
    codes, names = cells.texts()
    if (codes < 0).any():
        raise InputError(
            f"{cells.where(int(codes.argmin()))}: an arm needs a name, and not one that env.missing lists"
        )
    rows = only_rows(codes, names, cells.where, "name each arm once")
    places = cells.places(schema.arms)[rows]
    most = limits.CANDIDATES if schema.items else limits.ARMS
    if (places < 0).any() and (total := len(schema.arm_names) + int((places < 0).sum())) > most:
        raise InputError(f"the policy would have {total:,} arms, and the limit is {most:,}")
    names = [
        name if place < 0 else schema.arm_names[place] for name, place in zip(names, places, strict=True)
    ]
    if not (table and schema.items):
        return schema.with_arms(names), {}
    features, doubts = schema.items.read(table, schema.saved)
    return schema.with_arms(names, features[rows]), doubts


def _joins_arms(name: Any, schema: Schema) -> bool:
    return isinstance(name, str) and "|" in name and schema.arms.exactly(name) is None


def _as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _names(argument: str, names: list[Any], schema: Schema) -> Cells:
    return Cells(argument, as_arrow(pd.Series(names, dtype=object)), schema.saved, f"{argument}[{{}}]".format)


def _known_arms(names: Cells, schema: Schema) -> NDArray[np.int64]:
    if ((arms := names.places(schema.arms)) < 0).any():
        row = int((arms < 0).argmax())
        raise InputError(
            f"{names.where(row)}: the policy has no arm {quoted(str(names.array[row].as_py()))}; it has "
            f"{listed(schema.arm_names)}, and add_arms adds others"
        )
    return arms
