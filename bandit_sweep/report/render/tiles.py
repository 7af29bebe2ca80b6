"""Draws a page of small plots on one pair of axes. Axes of their own would take ten times as long."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from bandit_sweep.report.analysis.statistics import Floats
from bandit_sweep.report.render.drawing import Panel, Series, Size, line_style, tick_label, ticks

COLUMNS = 4
POINTS = 51  # of a curve
INCHES = 2.5, 2.05  # of a tile
NARROWEST = 2.15  # inches
LEFT, WIDTH, BOTTOM, HEIGHT = 0.2, 0.72, 0.11, 0.72  # a tile's plot, as shares of the tile


class Tile(NamedTuple):
    title: str
    lines: Sequence[Series]
    limits: tuple[float, float]


def tile_columns(size: Size) -> int:
    return max(1, min(COLUMNS, int(size.width / NARROWEST))) if size.width else COLUMNS


def tiled_panel(tiles: Sequence[Tile], x_label: str, y_label: str, size: Size) -> Panel:
    columns = tile_columns(size)
    rows = math.ceil(len(tiles) / columns)
    legend = [line for tile in tiles for line in tile.lines]
    inches = INCHES[0] * columns, INCHES[1] * rows + 0.3
    draw = partial(_draw, tiles=tiles, rows=rows, columns=columns)
    return Panel("", x_label, y_label, draw, legend, inches, (INCHES[0] - NARROWEST) * columns, has_rows=True)


def _draw(axes: Axes, tiles: Sequence[Tile], rows: int, columns: int) -> None:
    """A tile is a unit square."""
    write = partial(axes.text, in_layout=False)
    frames, rules, bands, colours = [], [], [], []
    paths: dict[str, list[Floats]] = defaultdict(list)  # by label: [points, 2] in each tile, and a gap
    for index, (title, lines, (low, high)) in enumerate(tiles):
        left, bottom = index % columns + LEFT, rows - 1 - index // columns + BOTTOM
        right, top, rounds = left + WIDTH, bottom + HEIGHT, lines[0].x[-1]
        frames.append([(left, top), (left, bottom), (right, bottom)])
        title = textwrap.fill(title, 28, max_lines=2, placeholder="…")
        write((left + right) / 2, top + 0.02, title, ha="center", va="bottom", size=8.5, linespacing=1.1)
        write(right, bottom - 0.03, tick_label(rounds), ha="right", va="top")
        write(
            left + WIDTH * (rounds // 2) / rounds,
            bottom - 0.03,
            tick_label(rounds // 2),
            ha="center",
            va="top",
        )
        for value in ticks(4)["major_locator"].tick_values(low, high):
            if low <= value <= high:
                y = np.interp(value, (low, high), (bottom, top))
                rules.append([(left, y), (right, y)])
                write(left - 0.02, y, tick_label(value), ha="right", va="center")
        for line in lines:
            shown = np.unique(np.linspace(0, len(line.x) - 1, POINTS).astype(int))
            x, mean, error = left + WIDTH * line.x[shown] / rounds, line.y[shown], line.error[shown]
            y = np.interp(mean, (low, high), (bottom, top), left=math.nan, right=math.nan)
            paths[line.label] += [np.column_stack([x, y]), np.full((1, 2), math.nan)]
            if np.isfinite(error).all():
                edge = np.concatenate([mean - error, (mean + error)[::-1]])
                bands.append(np.column_stack([[*x, *x[::-1]], np.interp(edge, (low, high), (bottom, top))]))
                colours.append(line.pen.colour)

    axes.add_collection(LineCollection(rules, color="0.92", lw=0.6, zorder=0), autolim=False)
    axes.add_collection(PolyCollection(bands, facecolors=colours, alpha=0.12, lw=0), autolim=False)
    axes.add_collection(LineCollection(frames, color="black", lw=0.7), autolim=False)
    for index, line in enumerate({line.label: line for tile in tiles for line in tile.lines}.values()):
        axes.plot(*np.concatenate(paths[line.label]).T, **line_style(line), markevery=(index % 5 * 2, 10))
    axes.set(xlim=(0, columns), ylim=(0, rows), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
