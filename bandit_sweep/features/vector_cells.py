"""Reads vectors from cells: from a column of lists of numbers, or from a column for each number."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.core.messages import count
from bandit_sweep.data import limits
from bandit_sweep.data.text_input import NUMBER, quoted
from bandit_sweep.data.user_tables.raw_table import is_list_of_numbers, is_number
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.kind import Column
from bandit_sweep.features.numerals import as_array

_BLOCK = 256  # rows
_GAPS = ["None", "null", "NULL", "<NA>"]
_NUMBER = rf"(?:{NUMBER}|[+-]?(?i:nan|inf|infinity))"
_IN_QUOTES = r"""['"]-?\d*\.\d+(?:[eE][+-]?\d+)?['"]"""  # A whole number in quotes is an identifier.
_MEMBER = rf"(?:np\.\w+\()?(?:{_NUMBER}|{_IN_QUOTES}|{'|'.join(_GAPS)})"
# How a list starts in Python, NumPy, JSON and SQL. A tuple needs its space, as (1,234) is a negative amount.
_START = re.compile(rf"\s*(?:(?:array\(|tensor\()?[\[{{][\[\s]*{_MEMBER}[\s,)\]}}]|\({_MEMBER}\)?, )")
_UNCLOSED = re.compile(r"\[[-+\d.eE,\s]*")
_BARE = re.compile(r"(?:[-+]?\d*\.\d+(?:[eE][-+]?\d+)?(?:, *| +)){2}[-+\d.eE, ]+")  # a list with no brackets
_CLOSING = {"[": "]", "{": "}"}
_WRAPPING = r"np\.\w+\(([^()]*)\)|^\s*(?:array|tensor)\(|,\s*(?:dtype|shape|device)=[^\]]*$"
_EMPTY = ("[]", "()", "{}")
_LARGEST = float(np.finfo(np.float32).max)


def holds_vectors(cells: Cells) -> bool:
    """Whether it is a column of lists of numbers. Of text, most of the first filled cells must show that."""
    if pa.types.is_nested(cells.type) or cells.typed:
        return is_list_of_numbers(cells.type)
    for block in _blocks(cells):
        if texts := [text for text in block.texts()[1] if text not in _EMPTY]:
            return 2 * sum(map(_is_a_list, texts)) > len(texts)
    return False


def _is_a_list(text: str) -> bool:
    """A band such as (0, 10] is none, nor is a sentence that starts with [1]. One that lost its end is."""
    if not _START.match(text):
        return bool(_BARE.fullmatch(text))
    return bool(text[-1] == _CLOSING.get(text[0], ")") or _UNCLOSED.fullmatch(text))


def from_lists(cells: Cells, length: int | None) -> Column:
    """`length` is that of training's vectors, or None in training. An empty list is a missing cell."""
    rows, start = len(cells.array), 0
    vectors, usual = np.empty((0, length or 0), np.float32), "the policy was trained on vectors of"
    for block in _blocks(cells):
        sizes, numbers = _numbers_of(block)
        owners = np.arange(len(sizes)).repeat(sizes)
        is_filled = np.bincount(owners[~np.isnan(numbers)], minlength=len(sizes)) > 0
        if length is None and is_filled.any():
            length, usual = int(np.bincount(sizes[is_filled]).argmax()), "most rows have"
            if length > limits.WIDTH:
                place = block.place(int(sizes.argmax()))
                raise InputError(f"{place} holds {length:,} numbers: a vector's limit is {limits.WIDTH:,}")
        if (odd := is_filled & (sizes != length)).any():
            row = int(odd.argmax())
            raise InputError(
                f"{block.place(row)} holds a list of {count(int(sizes[row]), 'number')}, but {usual} "
                f"{length:,}: the vectors of a column should all have one length"
                + _if_no_vector(cells)
                * (usual == "most rows have")
            )
        if is_filled.any():
            if not len(vectors):
                vectors = np.full((rows, length or 0), np.nan, np.float32)
            filled = numbers[is_filled[owners]].reshape(-1, vectors.shape[1])
            if (bad := ~(np.abs(filled) <= _LARGEST)).any():
                row, at = np.argwhere(bad)[0].tolist()
                raise _not_finite(block.at(np.flatnonzero(is_filled)).place(row), filled[row, at])
            vectors[start + np.flatnonzero(is_filled)] = filled
        start += len(sizes)
    return as_column(cells.name, rows, vectors)


def from_columns(name: str, members: Sequence[Cells]) -> Column:
    """A row whose cells are all missing is a missing vector."""
    rows = len(members[0].array)
    vectors, gaps = np.empty((len(members), rows), np.float32), np.zeros(rows, np.int64)
    for own, cells in zip(vectors, members, strict=True):
        numbers = _plain_numbers(cells)
        if (huge := np.abs(numbers) > _LARGEST).any():
            raise _not_finite(cells.place(int(huge.argmax())), numbers[huge.argmax()])
        own[:] = numbers
        gaps += np.isnan(numbers)
    if (partial := (gaps > 0) & (gaps < len(members))).any():
        row = int(partial.argmax())
        raise InputError(
            f"{members[int(np.isnan(vectors[:, row]).argmax())].place(row)} is missing, unlike other numbers "
            f"of the vector {quoted(name)}: fill it, or empty all of that vector's cells in the row"
        )
    return as_column(name, rows, vectors.T)


def as_column(name: str, rows: int, vectors: NDArray[np.float32]) -> Column:
    """`vectors` has one for each row, of NaN where it is missing; or none at all."""
    is_filled = ~np.isnan(vectors[:, 0]) if len(vectors) else np.zeros(rows, bool)
    return Column(name, np.where(is_filled, np.arange(rows), -1), vectors=vectors)


def _blocks(cells: Cells) -> Iterator[Cells]:
    """A few rows at a time, so that no copy of a whole column is made."""
    return (cells.at(slice(start, start + _BLOCK)) for start in range(0, len(cells.array), _BLOCK))


def _numbers_of(cells: Cells) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The length of each cell's list, and the numbers of them all."""
    is_typed = is_list_of_numbers(cells.array.type)
    if pa.types.is_nested(cells.array.type) and not is_typed:
        raise InputError(f"{cells.place(0)} should hold a flat list of numbers, not {cells.array.type}")
    lists = cells.array if is_typed else _split(cells)
    sizes, members = as_array(pc.list_value_length(lists).fill_null(0)), pc.list_flatten(lists)
    with suppress(pa.ArrowInvalid):
        return sizes.astype(np.int64), as_array(members.cast(pa.float64(), safe=False))
    members = pc.ascii_trim(members, "'\"")
    members = pc.if_else(pc.is_in(members, pa.array(_GAPS, members.type)), None, members)
    if (at := pc.index(pc.match_substring_regex(members, f"^{_NUMBER}$"), False).as_py()) < 0:
        return sizes.astype(np.int64), as_array(members.cast(pa.float64()))
    place, member = cells.place(int(sizes.cumsum().searchsorted(at, "right"))), members[at].as_py()
    if member == "...":
        raise InputError(
            f"{place} holds a list that was cut short with '...', as NumPy prints over 1,000 numbers, so the "
            "file lacks the rest. Save the table again as Parquet, or call .tolist() on each array first"
        )
    raise InputError(f"{place} should hold a list of numbers, but has {quoted(member)}")


def _split(cells: Cells) -> pa.Array:
    """Each text's members, between commas or spaces."""
    texts = cells.text().fill_null("")
    present = cells.present(pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(texts), 0, 100))
    if (row := pc.index(pc.match_substring_regex(texts, r"^\s*\[[^\]]*$"), True).as_py()) >= 0:
        raise InputError(
            f"{cells.place(row)} holds a list with no end. A spreadsheet cuts a cell at 32,767 characters: "
            "save the table again from its source, as Parquet or CSV"
        )
    if pc.any(pc.match_substring(texts, "(")).as_py():
        texts = pc.replace_substring_regex(texts, _WRAPPING, r"\1")
    texts = pc.ascii_trim(pc.replace_substring(texts, ",", " "), "[](){} \t\r\n")
    return pc.ascii_split_whitespace(pc.if_else(present & as_array(pc.not_equal(texts, "")), texts, None))


def _plain_numbers(cells: Cells) -> NDArray[np.float64]:
    """A vector may have thousands of columns, so numbers as programs write them take a shortcut."""
    array = cells.array
    if not is_number(array.type) and (cells.typed or cells.decimal != "comma"):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            array = pc.if_else(pc.equal(array, ""), None, array).cast(pa.float64())
    if is_number(array.type):
        cells = replace(cells, array=array.cast(pa.float64(), safe=False))
    try:
        return cells.numbers()
    except InputError as error:
        raise InputError(
            f"{error}. env.vectors makes this column part of a vector; sentences go in env.text"
        ) from None


def _not_finite(place: str, number: Any) -> InputError:
    what = "a gap" if np.isnan(number) else f"{number:g}"
    return InputError(
        f"{place} has {what} among its numbers: those of a vector should all be finite and under "
        f"{_LARGEST:.0e}, or else all be missing"
    )


def _if_no_vector(cells: Cells) -> str:
    hashed = "" if pa.types.is_nested(cells.type) else ", or name it in env.hashed if it lists identifiers"
    return f". If it is no vector, leave it out of env.features{hashed}"
