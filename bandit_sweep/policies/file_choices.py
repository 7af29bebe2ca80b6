"""A policy's choices for the rows of a file."""

import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bandit_sweep.core.messages import choices, warn
from bandit_sweep.core.settings import checked
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.errors import InputError
from bandit_sweep.features.new_files import open_new_file
from bandit_sweep.policies.arguments import checked_generator
from bandit_sweep.policies.policy import Policy

PATH_KEYS = ("env.users", "env.encoder")


def choices_for(
    policy: Policy, path: Path, keys: Mapping[str, Any], epsilon: float, explore: bool, seed: int | None
) -> pd.DataFrame:
    """A choice for each row, in order. `keys` may name `env.users` and `env.encoder`, and say how the files
    were saved."""
    rng = checked_generator(epsilon, seed)
    saved, given = _saved(policy._schema.saved, keys)
    if keys.get("env.encoder"):
        policy._embed_with(keys["env.encoder"])
    if keys.get("env.users") is not None:
        policy._look_up_in(keys["env.users"], given)
    table = open_new_file(path, saved, given, policy._schema.column_names, keeps_empty_rows=True)
    schema = dataclasses.replace(policy._schema, saved=saved)
    rows = schema.read(table, decimal_is_known="decimal" in given)
    for line in table.decisions():
        print(line, file=sys.stderr)
    for doubt in rows.doubts.values():
        warn(doubt)
    return pd.DataFrame(policy._choose(rows, epsilon, explore, rng))


def _saved(trained: FileSettings, keys: Mapping[str, Any]) -> tuple[FileSettings, dict[str, Any]]:
    """The training file's settings with the keys' own, and the keys' own alone."""
    known = {f"env.{name}": name for name in trained.file_settings()}
    for key in keys.keys() - {*known, *PATH_KEYS}:
        raise InputError(
            f"{key}: `choose` takes only env.users, env.encoder and the keys that say how a file was saved; "
            f"{choices(key, [*known, *PATH_KEYS])}"
        )
    given = {name: keys[key] for key, name in known.items() if key in keys}
    saved = checked(FileSettings, "env.", trained.file_settings() | given)
    return saved, {name: getattr(saved, name) for name in given}
