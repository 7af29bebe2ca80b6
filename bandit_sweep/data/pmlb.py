"""The manifest of the benchmark's tables, and the names that stand for several of them."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

TARGET = "bandit_sweep.envs.published.Pmlb"
SUITES = ("all", "tuning", "test")


@functools.cache
def manifest() -> dict[str, dict[str, Any]]:
    return dict(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()))


def tables_of(names: Iterable[Any]) -> list[Any]:
    """Each suite is replaced by its tables."""
    tables = []
    for name in names:
        members = [table for table, facts in manifest().items() if name in ("all", facts["half"])]
        tables += members or [name]
    return tables
