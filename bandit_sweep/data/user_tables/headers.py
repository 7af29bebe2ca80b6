"""Finds the header among the first rows of a sheet, below any title."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bandit_sweep.data.text_input import NUMBER
from bandit_sweep.data.user_tables.names import column_key

TOP_ROWS = 100  # among which a header is looked for
_LONGEST_NAME = 1000

Row = tuple[int, list[str]]  # the number of its first line, and its cells


class Header(NamedTuple):
    line: int  # 0 if the columns are numbered
    cells: list[str]
    found: int  # how many of the wanted names it holds
    fit: float  # the share of the rows below it that have a cell for each name, and no more
    top: list[Row]  # the rows among which it was found


def find_header(top: list[Row], wanted: Sequence[str], line: int | None) -> Header:
    """The first row that holds the most of the `wanted` names, unless the header's `line` is given."""
    top = [(at, cells) for at, cells in top if filled(cells) and not is_a_rule("".join(cells))]
    if not top:
        return Header(0, [], 0, 0.0, top)
    names = {column_key(name) for name in wanted}
    if line == 0:
        at, cells, below = 0, [str(column + 1) for column in range(len(top[0][1]))], top
    else:
        place = _likeliest([cells for _, cells in top], names) if line is None else 0
        at, cells, below = top[place][0], list(top[place][1]), top[place + 1 :]
    while len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    fitting = [len(row) >= len(cells) and not filled(row[len(cells) :]) for _, row in below]
    fit = sum(fitting) / len(fitting) if fitting else 1.0
    return Header(at, cells, len(_places(cells, names)), fit, top)


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def is_a_rule(text: str) -> bool:
    """A line of dashes, as a database's client or Markdown draws under a header."""
    return "---" in text and text.count("-") > 5 and not text.strip("-+|:,; \t")


def _likeliest(rows: list[list[str]], names: set[str]) -> int:
    """Of rows that hold as many names, the first that is more than half full. A title is not."""
    sizes, ranks = [filled(row) for row in rows], []
    for place, row in enumerate(rows):
        columns = _places(row, names).values()
        if place and any(_is_a_value(rows, sizes, place, column) for column in columns):
            continue
        ranks.append((len(columns), 2 * sizes[place] > max(sizes), -place))
        if ranks[-1][:2] == (len(names), True):
            break
    return -max(ranks)[2]


def _places(cells: Sequence[str], names: set[str]) -> dict[str, int]:
    keys = ((column_key(cell), column) for column, cell in enumerate(cells) if len(cell) <= _LONGEST_NAME)
    return {name: column for name, column in keys if name in names}


def _is_a_value(rows: list[list[str]], sizes: list[int], place: int, column: int) -> bool:
    """Whether a wanted name is met among the data, as when env.label names a class by mistake."""
    row = rows[place]
    if sizes[place - 1] >= sizes[place] and any(re.fullmatch(NUMBER, cell.strip()) for cell in row):
        return True
    return any(other != row and other[column : column + 1] == [row[column]] for other in rows[place + 1 :])
