"""Draws panels of curves, dots and heat maps. Knows nothing of runs or statistics."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.lines import Line2D

from bandit_sweep.report.analysis.statistics import Floats
from bandit_sweep.report.render.font import font_families
from bandit_sweep.report.render.style import SHADES, THEME, Pen

CHARACTER = 0.066  # inches, a generous mean for the theme's small text
ROW = 0.17  # inches for a line of that text


class Series(NamedTuple):
    """A curve, or a single dot."""

    label: str
    pen: Pen
    x: Floats
    y: Floats
    error: Floats  # half-widths of y, or a dot's [below, above]; NaN where there is no interval


@dataclass
class Panel:
    title: str
    x_label: str
    y_label: str
    draw: Callable[[Axes], None]
    legend: Sequence[Series] = ()
    size: tuple[float, float] = (2.5, 2.05)  # inches


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float


def render(
    name: str, caption: str, panels: Sequence[Panel], columns: int | None = None, dpi: int = 200
) -> Picture:
    """The panels in a grid, over one legend."""
    width, height = (max(panel.size[axis] for panel in panels) for axis in (0, 1))
    if columns is None:
        most = max(1, min(4, int(10.5 // width)))
        columns = math.ceil(len(panels) / math.ceil(len(panels) / most))
    if len(panels) == 1:
        width, height = max(width, 4.6), max(height, 2.9 if panels[0].legend else 0)
    rows = math.ceil(len(panels) / columns)
    keys = {series.label: series for panel in panels for series in panel.legend}
    names = [wrapped(label, 60) for label in keys]
    key_width = 0.75 + CHARACTER * _longest(names)
    width = max(width * columns, key_width)
    key_rows = math.ceil(len(keys) / int(width // key_width))
    key_lines = key_rows + sum(name.count("\n") for name in names)

    with (
        matplotlib.style.context(["default", THEME, {"font.family": font_families()}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the page's tables have the name
        figure = Figure((width, height * rows + ROW * key_lines), dpi=dpi)
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(rows, columns)
        cells = [figure.add_subplot(grid[divmod(index, columns)]) for index in range(len(panels))]
        for axes, panel in zip(cells, panels, strict=True):
            panel.draw(axes)
            title = wrapped(panel.title, int(min(panel.size[0], width / columns) / CHARACTER * 0.75))
            axes.set(title=title, xlabel=wrapped(panel.x_label, 36), ylabel=wrapped(panel.y_label, 26))
        bottom = 0.0
        if keys:
            handles, key_columns = [*map(_handle, keys.values())], math.ceil(len(keys) / key_rows)
            legend = figure.legend(handles, names, loc="lower center", ncols=key_columns, handlelength=3)
            bottom = legend.get_window_extent().y1 / figure.bbox.height
        # Laid out once, here. An engine that the figure kept would run again for each format.
        TightLayoutEngine(pad=0.6, h_pad=1.2, w_pad=1.2, rect=(0, bottom, 1, 1)).execute(figure)
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), width)


def curves(
    axes: Axes, lines: Sequence[Series], limits: tuple[float, float] | None = None, log: bool = False
) -> None:
    lines = [line for line in lines if np.isfinite(line.y).any()]
    for index, line in enumerate(lines):
        # Markers are staggered, so that curves that coincide show them all.
        axes.plot(line.x, line.y, **line_style(line), markevery=(index % 5 * 0.04, 0.2))
        if np.isnan(line.error[-1]):
            continue
        opacity = 0.18 if len(lines) <= 8 else 0.1
        axes.fill_between(
            line.x, line.y - line.error, line.y + line.error, color=line.pen.colour, alpha=opacity, lw=0
        )
    axes.margins(x=0)
    axes.grid(axis="y")
    axes.yaxis.set(**_ticks(6))
    if log:
        _log_x(axes)
    else:
        axes.xaxis.set(**_ticks(5 if len(axes.figure.axes) == 1 else 3, whole=True))
        axes.set_xlim(left=0)
    if limits:
        axes.set_ylim(limits)


def scatter(axes: Axes, dots: Sequence[Series]) -> None:
    for dot in dots:
        axes.errorbar(dot.x, dot.y, dot.error, color=dot.pen.colour, marker=dot.pen.marker, ms=5, lw=0.9)
    axes.grid(axis="y")
    axes.margins(0.08)
    axes.yaxis.set(**_ticks(6))
    _log_x(axes)


def dot_rows(axes: Axes, dots: Sequence[Series], zero: bool = False, log: bool = False) -> None:
    """A labelled row for each dot, with its interval."""
    for row, dot in enumerate(dots):
        axes.errorbar(dot.y, [row], xerr=dot.error, color=dot.pen.colour, marker=dot.pen.marker, ms=4, lw=1.2)
    _label_rows(axes, dots)
    if zero:
        axes.axvline(0, color="0.5", lw=0.7)
    if log:
        _log_x(axes)


def bar_rows(axes: Axes, dots: Sequence[Series]) -> None:
    axes.barh(range(len(dots)), [dot.y[0] for dot in dots], 0.65, color=[dot.pen.colour for dot in dots])
    _label_rows(axes, dots)


def rows_size(labels: Sequence[str]) -> tuple[float, float]:
    """The size of a `dot_rows` panel."""
    names = [wrapped(label, 44) for label in labels]
    lines = max((name.count("\n") + 1 for name in names), default=1)
    return 2.2 + CHARACTER * _longest(names), 0.9 + ROW * lines * len(names)


def heat_map(
    axes: Axes, values: Floats, texts: list[list[str]], rows: list[str], columns: list[str], low_is_good: bool
) -> None:
    """Dark is good. A NaN is left blank but for its text."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    goodness = (high - values if low_is_good else values - low) / (high - low or 1)
    axes.pcolormesh(goodness, cmap=SHADES, vmin=0, vmax=1, ec="white", lw=1)
    for (row, column), shade in np.ndenumerate(goodness):
        ink = "white" if shade > 0.45 else "black"
        axes.text(column + 0.5, row + 0.5, texts[row][column], ha="center", va="center", color=ink, size=7.5)
    axes.set_xticks(np.arange(len(columns)) + 0.5, [wrapped(name, 16) for name in columns])
    axes.set_yticks(np.arange(len(rows)) + 0.5, [wrapped(name, 44) for name in rows])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def heat_size(texts: list[list[str]], rows: list[str], columns: list[str]) -> tuple[float, float]:
    names = [wrapped(name, 16) for name in columns]
    cell = 0.2 + CHARACTER * _longest([*names, *(text for row in texts for text in row)])
    width, height = rows_size(rows)
    return max(2.3, width - 1.6 + cell * len(columns)), height + 0.1 * len(rows) + ROW * _longest(
        columns
    ) // 16


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=4, placeholder="…")


def _longest(texts: Sequence[str]) -> int:
    return max((len(line) for text in texts for line in text.split("\n")), default=0)


def line_style(series: Series) -> dict[str, Any]:
    pen, is_dot = series.pen, len(series.x) == 1
    return {
        "color": pen.colour,
        "linestyle": "none" if is_dot else pen.dashes,
        "linewidth": 1.3,
        "marker": pen.marker if pen.marked or is_dot else "none",
        "markersize": 5 if is_dot else 4,
        "markeredgewidth": 0,
    }


def _handle(series: Series) -> Line2D:
    return Line2D([], [], **line_style(series))


def tick_label(value: float, _position: int = 0) -> str:
    return f"{value:z,.10g}".replace("-", "\N{MINUS SIGN}")


def _ticks(most: int, whole: bool = False) -> dict[str, Any]:
    locator = ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)
    return {"major_locator": locator, "major_formatter": tick_label}


def _label_rows(axes: Axes, dots: Sequence[Series]) -> None:
    axes.set_yticks(range(len(dots)), [wrapped(dot.label, 44) for dot in dots])
    axes.set_ylim(len(dots) - 0.4, -0.6)
    axes.grid(axis="x")
    axes.xaxis.set(**_ticks(4))


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set(**_ticks(4), minor_locator=ticker.NullLocator())
    if high / low > 5:
        steps = (1, 2, 5) if high / low < 40 else (1, 3) if high / low < 100 else (1,)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
