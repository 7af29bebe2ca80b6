"""Reads the rows that a policy is given for what they are, however the training file was saved."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import quoted, read_lines
from bandit_sweep.data.user_tables.file_settings import FileSettings
from bandit_sweep.data.user_tables.opening import open_table
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.data.user_tables.text_table import TextTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.scalars import Number


def open_new_file(
    path: Path, trained: FileSettings, given: Mapping[str, Any], columns: Sequence[str]
) -> RawTable:
    """As a plain file if it is one, and otherwise as the training file. The `given` settings always hold.

    Of the ways to read its header, the first that shows the most of the `columns` is taken.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device, and can be read only once: save the rows to a file")
    encoding = given.get("encoding") or _encoding_of(path, trained.encoding)
    lines, separators = [1, trained.header_line], [None, trained.separator, "comma"]
    tables, errors = [], []
    for line, separator in dict.fromkeys(itertools.product(lines, separators)):
        ways: dict[str, Any] = {"encoding": encoding, "header_line": line, "separator": separator} | dict(
            given
        )
        try:
            table = open_table(path, dataclasses.replace(trained, **ways))
            found = sum(table.column("the policy's column", name) is not None for name in columns)
        except InputError as error:
            errors.append(error)
            continue
        if found == len(columns) or not isinstance(table, TextTable):
            return table
        tables.append((found, table))
    if not tables:
        raise errors[0]
    return max(tables, key=lambda pair: pair[0])[1]


def _encoding_of(path: Path, trained: str) -> str:
    with suppress(InputError):
        if trained == "utf-8" or all(True for _ in read_lines(path, quiet=True)):
            return "utf-8"
    return trained


def read_numbers(
    kinds: Sequence[Number], cells: Sequence[Cells], suits_commas: bool, is_settled: bool
) -> tuple[list[NDArray[np.float64]], dict[str, str]]:
    """Each column's numbers, and any doubt about them. `is_settled` says that the decimal mark is known.

    One table has one decimal mark. Where a point and a comma both fit its cells, as they do 8.100, the
    mark that puts more numbers within training's range is taken. If that ties, it is the training file's,
    but in a file with commas between its cells it is the point.
    """
    if is_settled or all(one.typed for one in cells):
        return [kind.parse(one).values for kind, one in zip(kinds, cells, strict=True)], {}
    trained, readings, errors = cells[0].saved.decimal, {}, {}
    for mark in ("point", "comma"):
        saved = dataclasses.replace(cells[0].saved, decimal=mark)
        try:
            marked = [dataclasses.replace(one, saved=saved) for one in cells]
            readings[mark] = [kind.parse(one).values for kind, one in zip(kinds, marked, strict=True)]
        except InputError as error:
            errors[mark] = error
    if not readings:
        raise errors[trained or ("comma" if suits_commas else "point")]
    if len(readings) == 1:
        return readings.popitem()[1], {}

    differ = [np.abs(point - comma) > 0 for point, comma in zip(*readings.values(), strict=True)]
    if not any(rows.any() for rows in differ):
        return readings["point"], {}
    at = [rows.any() for rows in differ].index(True)
    row = int(differ[at].argmax())
    text = str(cells[at].array[row].as_py()).strip()
    if "." in text and not (suits_commas or trained == "comma"):
        return readings["point"], {}
    fits = {mark: sum(map(Number.count_in_range, kinds, read)) for mark, read in readings.items()}
    usual = trained if trained and (suits_commas or "," in text) else "point"
    mark = max(fits, key=lambda mark: (fits[mark], mark == usual))
    if fits["point"] != fits["comma"] and mark == usual:
        return readings[mark], {}
    other = "comma" if mark == "point" else "point"
    doubt = (
        f"{cells[at].place(row)} holds {quoted(text)}, read as {readings[mark][at][row]:g} "
        f"(env.decimal={mark}): if it is {readings[other][at][row]:g}, give `choose` env.decimal={other}"
    )
    return readings[mark], {kinds[at].name: doubt}
