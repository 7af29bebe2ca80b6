"""Patterns such as `e*` in the settings that list columns. A column's own name is never taken for one."""

import copy
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from bandit_sweep.data.text_input import listed
from bandit_sweep.data.user_tables.names import column_key, fold
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError

Keys = TypeVar("Keys")
_SERIES = 8  # columns, whose names differ only in a number


class Patterns:
    """Expands the lists of one environment against the columns of its tables.

    A pattern passes over a column that has a part already, such as the label or a reward.
    """

    def __init__(self, tables: Sequence[RawTable], taken: Collection[Any] = ()) -> None:
        self._tables = tables
        self._taken = {column_key(name) for name in taken if name}

    def but(self, *lists: Sequence[str] | None) -> "Patterns":
        """It also passes over the columns that these lists name outright."""
        narrower = copy.copy(self)
        narrower._taken = self._taken | {column_key(name) for names in lists for name in names or ()}
        return narrower

    def among(self, names: Sequence[str] | None) -> "Patterns":
        """It also passes over every other column, unless the `names` are None."""
        kept = set(map(column_key, names or ()))
        others = [name for table in self._tables for name in table.names if column_key(name) not in kept]
        return self if names is None else self.but(others)

    def is_pattern(self, key: str, name: str) -> bool:
        return may_be_pattern(name) and all(
            table.column(f"env.{key}", name) is None for table in self._tables
        )

    def expanded(self, key: str, names: Sequence[str]) -> list[str]:
        """The list `env.<key>`, with each pattern replaced by those of its columns that are new to it."""
        is_pattern = [self.is_pattern(key, name) for name in names]
        columns, seen = list[str](), {fold(name) for name in names}
        for name, has_matches in zip(names, is_pattern, strict=True):
            new = [one for one in self.matches(key, name) if fold(one) not in seen] if has_matches else [name]
            columns += new
            seen.update(map(fold, new))
        return columns

    def matches(self, key: str, pattern: str) -> list[str]:
        """In order of name, with e2 before e10, so that the file's order changes nothing."""
        names = dict.fromkeys(name for table in self._tables for name in table.names if name)
        fitting = [name for name in names if fnmatchcase(fold(name), fold(pattern))]
        if free := [name for name in fitting if column_key(name) not in self._taken]:
            return sorted(free, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), fold(name)), name))
        if fitting:
            raise InputError(
                f"env.{key}={pattern}: matches only {listed(fitting)}, which other keys rule out"
            )
        table = self._tables[0]
        raise InputError(
            f"env.{key}={pattern}: {table.title} has no such column, and none that matches it as a pattern"
            f"{table.advice(pattern)}"
        )


def without_strays(names: Sequence[str]) -> list[str]:
    """Where most are numbered in a series, as e0 to e63 are, `e*` did not mean elapsed_ms too."""
    stems = [re.sub(r"\d+", "0", fold(name)) for name in names]
    sizes = Counter(stems)
    in_series = [name for name, stem in zip(names, stems, strict=True) if sizes[stem] >= _SERIES]
    return in_series if 2 * len(in_series) > len(names) else list(names)


def may_be_pattern(name: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", name))


def with_values(keys: Keys, values: Mapping[str, Any]) -> Keys:
    """A copy of some settings. They are not checked again, as a name would forget that it had no quotes."""
    changed = copy.copy(keys)
    vars(changed).update(values)
    return changed
