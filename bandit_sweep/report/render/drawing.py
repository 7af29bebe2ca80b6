"""Draws panels of curves, dots and heat maps. Knows nothing of runs or statistics."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bandit_sweep.report.analysis.statistics import Floats
from bandit_sweep.report.render.style import SHADES, THEME, Pen

CHARACTER = 0.066  # inches, a generous mean for the theme's small text
ROW = 0.17  # inches for a line of that text
LEADING = 1.2  # of a row's label; the font's own, 1.5, would run into the next row
KEY = 0.55  # inches that an entry of a legend takes beside its text
LEAST_HEIGHT = 1.3  # inches, of a panel of curves
ROW_LABEL = 28  # characters to a line, which leaves room for the plot in a column of a paper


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
    slack: float = 0.9  # how much narrower it can be drawn
    has_rows: bool = False  # if so, the number of rows sets its height


class Sheet(NamedTuple):
    """A figure that is still to be drawn."""

    name: str
    caption: str
    panels: Sequence[Panel]
    columns: int | None = None
    dpi: int = 200


class Size(NamedTuple):
    """What the user asks of every figure, in inches."""

    width: float | None = None
    height: float | None = None  # with one row of panels and the legend; further rows add to it


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float


def render(sheet: Sheet, size: Size) -> Picture:
    """Draws the panels in a grid, above one legend."""
    panels = sheet.panels
    columns, width, height = _grid(sheet, size.width)
    rows = math.ceil(len(panels) / columns)
    keys = {series.label: series for panel in panels for series in panel.legend}
    names = [wrapped(label, min(60, int((width - KEY) / CHARACTER))) for label in keys]
    key_columns = _legend_columns(names, width)
    key_height = ROW * max((sum(n.count("\n") + 1 for n in column) for column in key_columns), default=0)
    if size.height and not panels[0].has_rows:
        # A legend that leaves no room for the curves goes below the height that was asked for.
        height = size.height - key_height if size.height - key_height >= LEAST_HEIGHT else size.height

    with matplotlib.style.context(["default", THEME]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the page's tables have the name
        figure = Figure((width, height * rows + key_height), dpi=sheet.dpi)
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(rows, columns)
        for index, panel in enumerate(panels):
            axes = figure.add_subplot(grid[divmod(index, columns)])
            panel.draw(axes)
            # Texts are centred on the plot, which the labels to its left push aside.
            labels = [text.get_text() for text in axes.get_yticklabels()] if panel.has_rows else []
            room = (width / columns - max(0.45, 0.1 + CHARACTER * _longest(labels))) / CHARACTER
            axes.set_title(wrapped(panel.title, int(0.9 * room)))
            axes.set_xlabel(wrapped(panel.x_label, int(room)))
            if index % columns == 0 or panel.y_label != panels[index - 1].y_label:
                axes.set_ylabel(wrapped(panel.y_label, int((height - 0.35) / CHARACTER)))
        bottom = 0.0
        if keys:
            handles = [*map(_handle, keys.values())]
            legend = figure.legend(handles, names, loc="lower center", ncols=len(key_columns))
            bottom = legend.get_window_extent().y1 / figure.bbox.height
        # Laid out once, here. An engine that the figure kept would run again for each format.
        TightLayoutEngine(pad=0.6, h_pad=1.2, w_pad=1.2, rect=(0, bottom, 1, 1)).execute(figure)
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=sheet.dpi, pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    too_wide = f" It needs a width of {width:.1f} inches." if size.width and width > size.width else ""
    return Picture(sheet.name, sheet.caption + too_wide, png.getvalue(), pdf.getvalue(), width)


def _grid(sheet: Sheet, wanted: float | None) -> tuple[int, float, float]:
    """The number of columns, the figure's width and a panel's height. Text is never scaled."""
    panels = sheet.panels
    width, height = (max(panel.size[axis] for panel in panels) for axis in (0, 1))
    least = max(panel.size[0] - panel.slack for panel in panels)
    word = max((len(word) for panel in panels for word in panel.title.split()), default=0)
    unbroken = min(wanted or 0, 0.5 + CHARACTER * word / 0.9)  # the width at which no title breaks a word
    most = max(1, int(wanted // max(least, unbroken)) if wanted else min(4, int(10.5 // width)))
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most))
    if sheet.columns and (not wanted or sheet.columns <= most):
        columns = sheet.columns
    if wanted:
        return columns, max(wanted, least), height
    if len(panels) == 1:
        return 1, max(width, 4.6), max(height, 2.9 if panels[0].legend and not panels[0].has_rows else 0)
    return columns, width * columns, height


def _legend_columns(names: list[str], width: float) -> list[list[str]]:
    """Splits the names into as many columns as fit, in the way that matplotlib fills a legend."""
    columns = []
    for rows in range(1, len(names) + 1):
        columns = [part.tolist() for part in np.array_split(names, math.ceil(len(names) / rows))]
        if sum(KEY + CHARACTER * _longest(column) for column in columns) <= width:
            break
    return columns


def curves(
    axes: Axes, lines: Sequence[Series], limits: tuple[float, float] | None = None, log: bool = False
) -> None:
    lines = [line for line in lines if np.isfinite(line.y).any()]
    for index, line in enumerate(lines):
        # Markers are staggered, so that curves that coincide show them all.
        axes.plot(line.x, line.y, **line_style(line), markevery=(index % 5 * 0.04, 0.2))
        if np.isnan(line.error).all():
            continue
        opacity = 0.18 if len(lines) <= 8 else 0.1
        axes.fill_between(
            line.x, line.y - line.error, line.y + line.error, color=line.pen.colour, alpha=opacity, lw=0
        )
    axes.margins(x=0)
    axes.grid(axis="y")
    axes.yaxis.set(**ticks(6))
    if log:
        _log_x(axes)
    else:
        axes.xaxis.set(**ticks(int(np.clip(_inches(axes) / 0.8, 2, 5)), integer=True))
        axes.set_xlim(left=0)
    if limits:
        axes.set_ylim(limits)


def measures(axes: Axes, lines: Sequence[Series]) -> None:
    """Curves of a column that agents record, on a logarithmic axis if their sizes differ widely."""
    curves(axes, lines)
    means = np.concatenate([line.y[np.isfinite(line.y)] for line in lines])
    if 0 < 50 * means.min() < means.max():
        axes.set_yscale("log")
        axes.set_ylim(means.min() / 1.5, means.max() * 1.5)
        axes.yaxis.set(major_formatter=lambda value, _: f"{value:g}", minor_locator=ticker.NullLocator())


def scatter(axes: Axes, dots: Sequence[Series], log: bool = True) -> None:
    for dot in dots:
        error = None if np.isnan(dot.error).all() else dot.error
        axes.errorbar(dot.x, dot.y, error, color=dot.pen.colour, marker=dot.pen.marker, ms=5, lw=0.9, ls="")
    axes.grid(axis="y")
    axes.margins(0.08)
    axes.yaxis.set(**ticks(6))
    axes.xaxis.set(**ticks(3))
    if log:
        _log_x(axes)


def dotted_lines(axes: Axes, lines: Sequence[Series], log: bool, straight_in_x: bool = False) -> None:
    """Each `error` is [3, points]: how far x reaches down and up, and y's half-width.

    No bar reaches left of all the points, which a logarithmic axis could not show.

    `straight_in_x` joins two points by their mixes, which lie on a curve if the axis is logarithmic.
    """
    least, parts = min(line.x.min() for line in lines), 16 if log and straight_in_x else 1
    for line in lines:
        places = np.arange(parts * (len(line.x) - 1) + 1) / parts
        path = (np.interp(places, np.arange(len(line.x)), values) for values in (line.x, line.y))
        axes.plot(*path, **line_style(line), markevery=parts)
        x, y, (below, above, reach) = line.x, line.y, line.error
        for bars in [((x - below).clip(least), y), (x + above, y)], [(x, y - reach), (x, y + reach)]:
            if np.isfinite(bars).all():
                axes.add_collection(
                    LineCollection([*np.transpose(bars, (2, 0, 1))], color=line.pen.colour, lw=0.8)
                )
    scatter(axes, [], log)


def dot_rows(axes: Axes, dots: Sequence[Series], zero: bool = False, log: bool = False) -> None:
    """A labelled row for each dot, with its interval."""
    for row, dot in enumerate(dots):
        axes.errorbar(dot.y, [row], xerr=dot.error, color=dot.pen.colour, marker=dot.pen.marker, ms=4, lw=1.2)
    _label_dots(axes, dots)
    if zero:
        axes.axvline(0, color="0.5", lw=0.7)
    if log:
        _log_x(axes)


def bar_rows(axes: Axes, dots: Sequence[Series]) -> None:
    axes.barh(range(len(dots)), [dot.y[0] for dot in dots], 0.65, color=[dot.pen.colour for dot in dots])
    _label_dots(axes, dots)


def rows_size(labels: Sequence[str], letters: int = ROW_LABEL) -> tuple[float, float]:
    """The size of a `dot_rows` panel."""
    names = [wrapped(label, letters) for label in labels]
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
    axes.set_yticks(
        np.arange(len(rows)) + 0.5, [wrapped(name, ROW_LABEL) for name in rows], linespacing=LEADING
    )
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def heat_size(texts: list[list[str]], rows: list[str], columns: list[str]) -> tuple[float, float]:
    names = [wrapped(name, 16) for name in columns]
    cell = 0.2 + CHARACTER * _longest([*names, *(text for row in texts for text in row)])
    width, height = rows_size(rows)
    height = height + 0.1 * len(rows) + ROW * _longest(columns) // 16
    return max(2.3, width - 1.6 + cell * len(columns)), height


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, max(width, 10), max_lines=4, placeholder="…")


def _longest(texts: Sequence[str]) -> int:
    return max((len(line) for text in texts for line in text.split("\n")), default=0)


def line_style(series: Series) -> dict[str, Any]:
    pen, is_dot = series.pen, len(series.x) == 1
    return {
        "color": pen.colour,
        "linestyle": "none" if is_dot else pen.dashes,
        "linewidth": 2.4 if pen.bold else 1.3,
        "zorder": 3 if pen.bold else 2,
        "marker": pen.marker if pen.marked or is_dot else "none",
        "markersize": (5 if is_dot else 4) + 2 * pen.bold,
        "markeredgewidth": 0,
    }


def _handle(series: Series) -> Line2D | Patch:
    if series.pen.filled:
        return Patch(color=series.pen.colour, lw=0)
    return Line2D([], [], **line_style(series))


def tick_label(value: float, _position: int = 0) -> str:
    return f"{value:z,.10g}".replace("-", "\N{MINUS SIGN}")


def ticks(most: int, integer: bool = False) -> dict[str, Any]:
    locator = ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=3)
    return {"major_locator": locator, "major_formatter": tick_label}


def label_rows(axes: Axes, labels: Sequence[str], letters: int = ROW_LABEL) -> None:
    axes.set_yticks(range(len(labels)), [wrapped(label, letters) for label in labels], linespacing=LEADING)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def _label_dots(axes: Axes, dots: Sequence[Series]) -> None:
    label_rows(axes, [dot.label for dot in dots])
    axes.grid(axis="x")
    axes.xaxis.set(**ticks(4 if _inches(axes) > 3 else 3))


def _inches(axes: Axes) -> float:
    """The width of its panel, labels included."""
    columns = cast(GridSpec, axes.get_gridspec()).ncols
    return float(axes.figure.bbox.width / axes.figure.dpi / columns)


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    wide = _inches(axes) > 3.5
    axes.xaxis.set(**ticks(4 if wide else 3), minor_locator=ticker.NullLocator())
    if high / low > 5:
        steps = (1, 2, 5) if high / low < (40 if wide else 12) else (1, 3) if high / low < 100 else (1,)
        axes.xaxis.set_major_locator(
            ticker.LogLocator(subs=steps, numticks=6 if wide or len(steps) > 1 else 4)
        )
