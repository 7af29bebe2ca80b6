"""Figures of swept settings: heat maps of final scores, and grids of curves."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bandit_sweep.config.description import varying
from bandit_sweep.report.analysis.fairness import is_number
from bandit_sweep.report.analysis.grouping import Settings, describe, grouped, in_order, show
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet
from bandit_sweep.report.render.figures import (
    BANDS,
    MOST_LINES,
    Pens,
    curve,
    curve_limits,
    curve_panel,
    in_scale,
)
from bandit_sweep.report.render.style import Pen
from bandit_sweep.report.render.table_formats import decimals_for, interval

MOST_COLUMNS = 6  # of a grid of curves, which also has at most so many rows
MOST_HEAT_COLUMNS = 10
MOST_HEAT_ROWS = 60
MOST_VALUES = 12  # of one tuned setting, in a heat map


def sensitivity_figures(boards: list[Scoreboard], pens: Pens) -> Iterator[Sheet]:
    """`pens` is keyed by agent, not by row label."""
    for board in boards:
        yield from _grid_by_hand(board, pens)
    cells = [cell for board in boards for cell in board.cells]
    for agent, members in grouped(cells, lambda cell: cell.contender.agent).items():
        name = members[0].contender.name
        if panels := [
            panel for cell in members if _is_scattered(cell) for panel in _search_panels(cell, pens)
        ]:
            caption = (
                f"{name}: each trial's mean final score against one of its settings; the others vary too. "
                "The best of these means is biased. Trials with unfinished seeds are left out."
            )
            yield Sheet(f"search_{agent}", caption, panels)
        sweeps = [
            sweep for same in grouped(members, lambda cell: cell.board).values() for sweep in _sweeps(same)
        ]
        if maps := [panel for title, trials in sweeps for panel in _heat_panel(title, trials)]:
            caption = (
                f"{name}: each setting's mean final score; darker is better. The best of these "
                "means is biased. A setting with unfinished seeds shows their count instead."
            )
            yield Sheet(f"settings_{agent}", caption, maps)
        panels = [panel for cell in members if cell.contender.tuned for panel in _trial_curves(cell, pens)]
        if panels:
            yield Sheet(f"trials_{agent}", f"{name}: each trial's mean over seeds.", panels)


def _sweeps(cells: list[Cell]) -> Iterator[tuple[str, list[Cell]]]:
    """One agent's sets of settings on one board, with titles: each tuned grid, and what was swept by hand."""
    board = cells[0].board
    for cell in cells:
        if cell.contender.tuned and not _is_scattered(cell):
            trials = [board.of_trial(cell.contender, trial) for trial in cell.contender.trials]
            yield (board.title if len(cells) == 1 else f"{board.title}: {cell.label}"), trials
    yield board.title, [cell for cell in cells if not cell.contender.tuned]


def _is_scattered(cell: Cell) -> bool:
    """Whether a heat map of its trials would be long or mostly empty, as when they come from ranges."""
    settings = [trial.settings for trial in cell.contender.trials]
    counts = [len(_values(settings, key)) for key in cell.contender.tuned]
    return math.prod(counts) > 2 * len(settings) or max(counts, default=0) > MOST_VALUES


def _search_panels(cell: Cell, pens: Pens) -> Iterator[Panel]:
    contender, board, pen = cell.contender, cell.board, pens[cell.contender.agent]
    scored = {trial: board.of_trial(contender, trial) for trial in contender.trials}
    means = {trial: one.scores().mean() for trial, one in scored.items() if one.complete}
    kinds = {
        "trial": (pen._replace(marker="."), list(means)),
        "best trial": (Pen("black", "-", "*"), [trial for trial in means if trial is cell.winner]),
    }
    for key in contender.tuned:
        dots = []
        for label, (look, trials) in kinds.items():
            if points := [(x, means[one]) for one in trials if is_number(x := one.settings.get(key))]:
                xs, ys = np.array(points, float).T
                dots.append(Series(label, look, xs, ys, np.full(len(points), math.nan)))
        if dots:
            low, middle, high = np.quantile(dots[0].x, [0, 0.5, 1])
            log = low > 0 and abs(middle - math.sqrt(low * high)) < abs(middle - (low + high) / 2)
            title = f"{board.title}: {cell.label}" if contender.swept else board.title
            draw = partial(drawing.scatter, dots=dots, log=log)
            yield Panel(title, key, f"final {board.metric_name}", draw, dots[1:], slack=0.4)


def _values(settings: Sequence[Settings], key: str) -> list[str]:
    return list(
        dict.fromkeys(show(one.get(key)) for one in sorted(settings, key=lambda one: in_order(one.get(key))))
    )


def _heat_panel(title: str, cells: list[Cell]) -> Iterator[Panel]:
    """The last key that fits goes across, and every combination of the others goes down."""
    settings = [cell.contender.swept for cell in cells]
    keys = varying(settings)
    if not keys or keys == ["code"] or not any(cell.complete for cell in cells):
        return
    across = next((key for key in reversed(keys) if len(_values(settings, key)) <= MOST_HEAT_COLUMNS), "")
    down = [key for key in keys if key != across]
    places = [
        (
            show(one.get(down[0])) if len(down) == 1 else describe(one, down),
            show(one.get(across)) if across else "",
        )
        for one in settings
    ]
    rows = _values(settings, down[0]) if len(down) == 1 else list(dict.fromkeys(row for row, _ in places))
    columns = _values(settings, across) if across else [""]
    if len(rows) > MOST_HEAT_ROWS:
        return
    values, texts = np.full((len(rows), len(columns)), np.nan), [[""] * len(columns) for _ in rows]
    means = [cell.scores().mean() if cell.complete else np.nan for cell in cells]
    decimals = decimals_for(means)
    for cell, mean, place in zip(cells, means, places, strict=True):
        row, column = rows.index(place[0]), columns.index(place[1])
        values[row, column] = mean
        count = f"{len(cell.runs)} of {len(cell.contender.seeds)}"
        texts[row][column] = interval(Estimate(mean), decimals) if cell.complete else count
    board = cells[0].board
    draw = partial(
        drawing.heat_map, values=values, texts=texts, rows=rows, columns=columns, low_is_good=board.sign > 0
    )
    y_label = down[0] if len(down) == 1 else ""
    size = drawing.heat_size(texts, rows, columns)
    yield Panel(f"{title}: {board.metric_name}", across, y_label, draw, size=size, slack=0.2, has_rows=True)


def _trial_curves(cell: Cell, pens: Pens) -> Iterator[Panel]:
    contender, board = cell.contender, cell.board
    if len(contender.trials) > MOST_LINES or _is_scattered(cell):
        return
    lines = [
        curve(
            scored,
            describe(trial.settings, contender.tuned),
            pens[contender.agent].variant(index, len(contender.trials)),
            banded=False,  # a dozen bands of one colour would hide the curves
        )
        for index, trial in enumerate(contender.trials)
        if (scored := board.of_trial(contender, trial)).runs
    ]
    if lines:
        yield curve_panel(board, f"{board.title}: {cell.label}" if contender.swept else board.title, lines)


def _grid_by_hand(board: Scoreboard, pens: Pens) -> Iterator[Sheet]:
    """A panel for each combination of the two keys that most agents share, on one scale."""
    cells = [cell for cell in board.cells if cell.runs]
    swept = [cell.contender.swept for cell in cells]
    shared = Counter(key for one in swept for key in one if key != "code")
    values = {key: _values([one for one in swept if key in one], key) for key, _ in shared.most_common()}
    keys = [key for key in values if 1 < len(values[key]) <= MOST_COLUMNS][:2]
    if not keys or (len(shared) == 1 and len(cells) == len(values[keys[0]])):  # the main curves show it all
        return

    def line_name(cell: Cell) -> str:
        contender = cell.contender
        rest = describe(contender.swept, [key for key in contender.swept if key not in keys])
        rest = ", ".join(filter(None, [rest, "tuned" if contender.tuned else ""]))
        return f"{contender.name} ({rest})" if rest else contender.name

    lines = {}
    for agent, members in grouped(cells, lambda cell: cell.contender.agent).items():
        names = list(dict.fromkeys(map(line_name, members)))
        for cell in members:
            lines[cell] = curve(
                cell, line_name(cell), pens[agent].variant(names.index(line_name(cell)), len(names))
            )
    limits, panels = curve_limits(board, [lines[cell] for cell in in_scale(cells)]), []
    for combination in itertools.product(*(values[key] for key in keys)):
        wanted = dict(zip(keys, combination, strict=True))
        # An agent without the setting, such as LinUCB among widths, stands in every panel.
        here = [
            line
            for cell, line in lines.items()
            if all(show(cell.contender.swept.get(key, value)) == value for key, value in wanted.items())
        ]
        if len(here) > MOST_LINES:
            return
        panels.append(curve_panel(board, describe(wanted, keys), here, limits))
    yield Sheet(f"grid_{board.label}", f"{board.title}. {BANDS}", panels, columns=len(values[keys[-1]]))
