"""The final score against each setting of an environment that was swept."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bandit_sweep.core.spending import KEYS
from bandit_sweep.report.analysis.axes import Family
from bandit_sweep.report.analysis.fairness import is_number
from bandit_sweep.report.analysis.grouping import grouped, show
from bandit_sweep.report.analysis.scores import Scoreboard
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet
from bandit_sweep.report.render.figures import MOST_LINES, PAGE_PANELS, Pens
from bandit_sweep.report.render.table_formats import ReportTable, bounds, interval

_MOST_LABELS = 8  # Values that are no numbers, or that lie unevenly, stand side by side if they are so few.


def axis_parts(families: Sequence[Family], pens: Pens) -> Iterator[Sheet | ReportTable]:
    """A budget and a weight have the frontier for their figure."""
    keys = list(dict.fromkeys(key for family in families for key in family.keys))
    for key in keys:
        panels = [
            panel
            for family in families
            for title, boards in family.slices([key])
            if len(boards) > 1 and not (key in KEYS and boards[0].description.data.has_costs)
            for panel in _panel(title, key, {board: family.swept[board].get(key) for board in boards}, pens)
        ]
        if panels:
            caption = f"The final score against {key}, with 95% intervals. Incomplete entries are left out."
            caption += f" The table has the other {len(panels) - PAGE_PANELS} panels." * (
                len(panels) > PAGE_PANELS
            )
            yield Sheet(f"by_{key.removeprefix('env.')}", caption, panels[:PAGE_PANELS])
    yield _table([family for family in families if family.keys], keys)


def _panel(title: str, key: str, values: dict[Scoreboard, Any], pens: Pens) -> Iterator[Panel]:
    cells = grouped(
        (cell for board in values for cell in board.cells if cell.complete), lambda cell: cell.label
    )
    labels, log = [*map(show, values.values())], False
    places = dict(zip(values, range(len(values)), strict=True))
    if all(map(is_number, numbers := list(values.values()))):
        log = 0 < 10 * min(numbers) <= max(numbers)
        is_even = 20 * np.diff(numbers).min() > np.ptp(numbers)
        if log or is_even or len(numbers) > _MOST_LABELS:
            labels, places = [], values
    lines = []
    for label, row in cells.items():
        x, y, error = np.array(
            [(places[c.board], c.estimate.mean, c.estimate.half_width) for c in row], float
        ).T
        lines.append(
            Series(
                label, pens[label]._replace(marked=True), x, y, np.array([x * math.nan, x * math.nan, error])
            )
        )
    if 0 < len(lines) <= MOST_LINES:
        y_label = f"final {next(iter(values)).metric_name}"
        draw = partial(_draw, lines=lines, log=log, labels=labels)
        yield Panel(title, key, y_label, draw, lines, (max(2.5, 0.6 + 0.5 * len(labels)), 2.05), slack=0.4)


def _draw(axes: Axes, lines: Sequence[Series], log: bool, labels: list[str]) -> None:
    drawing.dotted_lines(axes, lines, log)
    if labels:
        axes.set_xticks(range(len(labels)), [drawing.wrapped(label, 10) for label in labels])


def _table(families: list[Family], keys: list[str]) -> ReportTable:
    rows, records = [], []
    for family in families:
        for cell in (cell for board in family.boards for cell in board.cells if cell.runs):
            swept = family.swept[cell.board]
            values: dict[str, Any] = {key: show(swept[key]) if key in swept else "" for key in keys}
            score = interval(cell.estimate) + "†" * (not cell.complete)
            rows.append([family.name, *values.values(), cell.label, score])
            values |= {key: value for key, value in swept.items() if is_number(value)}
            records.append(
                {"environment": family.name, **values, "agent": cell.label, "metric": cell.board.metric}
                | bounds(cell.estimate)
                | {"complete": cell.complete}
            )
    caption = "The verdict's scores, with a column for each swept setting of an environment."
    header = ["environment", *keys, "agent", "score"]
    numeric = range(len(header) - 1, len(header))
    return ReportTable("by_setting", caption, header, rows, records, numeric, folded=True)
