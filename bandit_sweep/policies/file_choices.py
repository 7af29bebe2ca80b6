"""A policy's choices for the rows of a file."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bandit_sweep.core.messages import choices, count, warn
from bandit_sweep.core.settings import checked
from bandit_sweep.data.text_input import quoted
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.errors import InputError
from bandit_sweep.policies.policy import Policy, checked_generator


def choices_for(
    policy: Policy, path: Path, keys: Mapping[str, Any], epsilon: float, explore: bool, seed: int | None
) -> pd.DataFrame:
    """A choice for each row, in order. `keys` say how the file was saved, if not as the training file."""
    rng = checked_generator(epsilon, seed)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    schema = dataclasses.replace(policy._schema, saved=_saved(policy._schema.saved, keys))
    table = open_table(path, schema.saved)
    if isinstance(table, TextTable):
        table.keeps_empty_rows = True  # or the choices would not line up with the rows
    rows = schema.read(table)
    chosen = pd.DataFrame(policy._choose(rows, epsilon, explore, rng))
    for column in rows.columns:
        if rows.size > 1 and column.missing().all() and not rows.unseen.get(column.name):
            warn(f"column {quoted(column.name)} has no value in any row")
    for name, unseen in rows.unseen.items():
        if unseen:
            warn(f"column {quoted(name)} has a value that the policy does not know in {count(unseen, 'row')}")
    if isinstance(table, TextTable) and table.empty_rows:
        warn(
            f"{path.name} has {count(table.empty_rows, 'row')} of nothing but separators; each gets a choice"
        )
    return chosen


def _saved(usual: FileSettings, keys: Mapping[str, Any]) -> FileSettings:
    known = {f"env.{name}": name for name in usual.file_settings()}
    for key in keys.keys() - known.keys():
        raise InputError(
            f"{key}: `choose` takes only the keys that say how a file was saved; {choices(key, known)}"
        )
    given = {known[key]: value for key, value in keys.items()}
    return checked(FileSettings, "env.", usual.file_settings() | given)
