"""Chooses the figures that say something about these results, and what goes in each."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from bandit_sweep.core.datasets import ColumnKind
from bandit_sweep.report.analysis.evaluations import BEST_SINGLE_ARM
from bandit_sweep.report.analysis.grouping import grouped
from bandit_sweep.report.analysis.hindsight import hindsight_arm
from bandit_sweep.report.analysis.lifts import LOGGING_POLICY
from bandit_sweep.report.analysis.scores import MEAN_REWARD, Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Span
from bandit_sweep.report.analysis.verdict import Verdict
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet, Size
from bandit_sweep.report.render.style import Pen, agent_pens
from bandit_sweep.report.render.tiles import Tile, tile_columns, tiled_panel

MOST_LINES = 24  # in a panel; more cannot be told apart
PAGE_PANELS = 12  # environments in a figure
OFF_SCALE = "Uniform play is left out where it is far off the scale."
BANDS = "Means over seeds, with pointwise 95% intervals."
REFERENCE = Pen("black", (0, (1, 1.2)), "o")

Pens = dict[str, Pen]  # by row label, or by agent


def row_pens(boards: list[Scoreboard]) -> tuple[Pens, Pens]:
    """The agents' pens, and those of the tables' rows."""
    cells = [cell for board in boards for cell in board.cells]
    agents = agent_pens(
        (cell.contender.agent for cell in cells), filter(None, (c.contender.colour for c in cells))
    )
    rows: Pens = {}
    for agent, members in grouped(cells, lambda cell: cell.contender.agent).items():
        by_label = {cell.label: cell.contender for cell in members}
        colour, *others = {one.colour for one in by_label.values()}
        if colour and not others:
            agents[agent] = agents[agent]._replace(colour=colour)
        for index, (label, one) in enumerate(by_label.items()):
            pen = agents[agent].variant(index, len(by_label))
            pen = pen._replace(colour=one.colour) if others and one.colour else pen
            rows[label] = pen._replace(bold=True, dashes="-") if one.highlighted else pen
    return agents, rows


def curve(cell: Cell, label: str, pen: Pen, column: str | None = None, banded: bool = True) -> Series:
    column = column or cell.board.metric
    if not cell.complete:
        label += f" [incomplete on {cell.board.label}]"
    band = cell.board.band(cell, column) if banded else np.full(len(cell.board.points), math.nan)
    means = np.ma.masked_invalid(cell.curves(column)).mean(0).filled(math.nan)  # of the seeds that have one
    points = np.array([cell.board.points, means, band])
    if cell.board.description.kind_of(column) == "regret":
        points = np.insert(points, 0, 0, axis=1)  # a sum starts at the origin
    return Series(label, pen, *points)


def curve_limits(board: Scoreboard, lines: Sequence[Series]) -> tuple[float, float] | None:
    """The limits of a y axis that shows the means and the final intervals."""
    ends = [line.y[-1] + sign * line.error[-1] for line in lines for sign in (-1, 1)]
    means = [value for line in lines for value in line.y[int(len(board.points) * board.noisy_share) :]]
    floor = min([board.baseline, *means])
    low, high = max(min(0, floor), np.nanmin([floor, *ends])), np.nanmax([board.baseline, *means, *ends])
    margin = board.noisy_share * (high - low)
    return (low - margin, high + max(margin, 0.04 * (high - low))) if high > low else None


def curve_panel(
    board: Scoreboard, title: str, lines: list[Series], limits: tuple[float, float] | None = None
) -> Panel:
    draw = partial(drawing.curves, lines=lines, limits=limits or curve_limits(board, lines))
    return Panel(title, *board.axis_labels, draw, lines)


def in_scale(cells: list[Cell]) -> list[Cell]:
    """The cells that set an axis's scale: all, but not `uniform` if its regret would flatten the rest."""
    others = [cell for cell in cells if cell.contender.agent != "uniform"]
    if len(others) < 2 or cells[0].board.sign < 0:
        return cells
    highest = max(cell.estimate.mean for cell in others)
    return [cell for cell in cells if cell in others or not 0 < 2 * highest < cell.estimate.mean]


def main_curves(boards: list[Scoreboard], pens: Pens, size: Size) -> Iterator[Sheet]:
    drawable = [board for board in boards if 0 < len(_scored(board)) <= MOST_LINES]
    for metric, alike in grouped(drawable, lambda board: board.metric).items():
        if len(alike) <= PAGE_PANELS:
            panels = [curve_panel(one, one.title, *_main_lines(one, pens)) for one in alike]
            yield Sheet(metric, BANDS, panels)
            continue
        to_a_page = min(PAGE_PANELS, 4 * tile_columns(size))
        for first in range(0, len(alike), to_a_page):
            page = alike[first : first + to_a_page]
            tiles = [_tile(board, pens) for board in page]
            caption = f"From {page[0].title} to {page[-1].title}. {BANDS}"
            if any(tile.title.endswith("†") for tile in tiles):
                caption += " † Some curves lack seeds."
            yield Sheet(metric, caption, [tiled_panel(tiles, *page[0].axis_labels, size)], dpi=140)


def _main_lines(board: Scoreboard, pens: Pens) -> tuple[list[Series], tuple[float, float] | None]:
    lines = {cell: curve(cell, cell.label, pens[cell.label]) for cell in _scored(board)}
    limits = curve_limits(board, [lines[cell] for cell in in_scale(list(lines))])
    return [*lines.values(), *_reference_lines(board)], limits


def _reference_lines(board: Scoreboard) -> Iterator[Series]:
    if board.logging:
        ends, level = np.array([0.0, board.horizon]), np.full(2, board.logging.mean)
        yield Series(LOGGING_POLICY, REFERENCE, ends, level, level * math.nan)
    if arm := hindsight_arm(board):
        rounds, regret = arm.curve
        yield Series(BEST_SINGLE_ARM, REFERENCE, rounds, regret, regret * math.nan)


def _tile(board: Scoreboard, pens: Pens) -> Tile:
    """A dagger in the title marks incomplete curves. Saying so in the legend could fill the page."""
    cells, (lines, limits) = _scored(board), _main_lines(board, pens)
    lines[: len(cells)] = [line._replace(label=cell.label) for cell, line in zip(cells, lines, strict=False)]
    title = board.title if all(cell.complete for cell in cells) else f"{board.title} †"
    return Tile(title, lines, limits or (0, 1))


def reward_curves(boards: list[Scoreboard], pens: Pens) -> Iterator[Sheet]:
    panels = []
    for board in boards:
        if 0 < len(cells := [cell for cell in _scored(board) if MEAN_REWARD in cell.columns]) <= MOST_LINES:
            lines = {cell: curve(cell, cell.label, pens[cell.label], MEAN_REWARD) for cell in cells}
            settled = np.concatenate([lines[cell].y[len(board.points) // 20 :] for cell in in_scale(cells)])
            margin = np.ptp(settled) / 10
            limits = (
                (settled.min() - margin, settled.max() + margin) if margin > 1e-9 * abs(settled[0]) else None
            )
            draw = partial(drawing.curves, lines=[*lines.values()], limits=limits)
            panels.append(Panel(board.title, board.axis_labels[0], MEAN_REWARD, draw, [*lines.values()]))
    if panels:
        yield Sheet("reward", f"{BANDS} {OFF_SCALE}", panels)


def further_curves(boards: list[Scoreboard], pens: Pens) -> Iterator[Sheet]:
    for column, kind in further_columns(boards).items():
        panels = []
        for board in boards:
            cells = [cell for cell in _scored(board) if column in cell.columns]
            if 0 < len(cells) <= MOST_LINES:
                lines = [curve(cell, cell.label, pens[cell.label], column) for cell in cells]
                y_label = f"cumulative {column}" if kind == "regret" else column
                draw = drawing.curves if kind == "regret" else drawing.measures
                if lines := [line for line in lines if np.isfinite(line.y).any()]:
                    panels.append(
                        Panel(board.title, board.axis_labels[0], y_label, partial(draw, lines=lines), lines)
                    )
        if panels:
            how = "summed over the rounds" if kind == "regret" else "averaged over the rounds between points"
            yield Sheet(f"column_{column}", f"The column {column}, {how}. {BANDS}", panels)


def further_columns(boards: list[Scoreboard]) -> dict[str, ColumnKind]:
    columns = ((board, column) for board in boards for cell in board.cells for column in cell.columns)
    return {
        column: board.description.kind_of(column)
        for board, column in columns
        if column not in (board.metric, MEAN_REWARD)
    }


def time_figures(boards: list[Scoreboard], pens: Pens) -> Iterator[Sheet]:
    times, trade_offs = [], []
    for board in boards:
        cells = [cell for cell in board.cells if cell.complete and cell.seconds.mean > 0]
        if len(cells) < 2:
            continue
        dots = [dot(cell.label, pens[cell.label], cell.seconds) for cell in cells]
        times.append(rows_panel(board.title, "seconds a run", dots, drawing.bar_rows))
        if len(cells) <= MOST_LINES:
            dots = [
                dot(cell.label, pens[cell.label], cell.estimate, cell.seconds.mean)
                for cell in in_scale(cells)
            ]
            draw = partial(drawing.scatter, dots=dots)
            trade_offs.append(
                Panel(board.title, "seconds a run", f"final {board.metric_name}", draw, dots, slack=0.4)
            )
    if times:
        yield Sheet("time", "Running time.", times)
    if trade_offs:
        caption = f"Final score, with 95% intervals, against running time. {OFF_SCALE}"
        yield Sheet("score_against_time", caption, trade_offs)


def difference_figure(verdicts: list[Verdict], pens: Pens) -> Iterator[Sheet]:
    panels = []
    for verdict in verdicts:
        if len(verdict.comparisons) < 2 or not verdict.unbeaten:
            continue
        leader, dots = verdict.unbeaten[0], []
        shown = in_scale(_scored(verdict.board))
        for pair in verdict.comparisons:
            if leader in (pair.first, pair.second) and pair.seeds and pair.second in shown:
                rival, sign = (pair.second, -1) if pair.first is leader else (pair.first, 1)
                gap = pair.difference._replace(mean=sign * pair.difference.mean)
                dots.append(dot(rival.label + (" *" if pair.decided else ""), pens[rival.label], gap))
        if dots:
            x_label = f"{verdict.board.metric_name} less that of {leader.label}"
            panels.append(
                rows_panel(verdict.board.title, x_label, dots, partial(drawing.dot_rows, zero=True))
            )
    if panels:
        caption = (
            "Paired differences from the best mean, with each pair's own 95% interval. "
            f"* The difference holds after Holm's correction; for the others we cannot tell. {OFF_SCALE}"
        )
        yield Sheet("differences", caption, panels)


def _scored(board: Scoreboard) -> list[Cell]:
    return [cell for cell in board.cells if cell.runs]


def dot(label: str, pen: Pen, mean: Estimate | Span, x: float = 0) -> Series:
    span = mean if isinstance(mean, Span) else mean.within(-math.inf)
    reach = np.maximum(0, [[span.mean - span.low], [span.high - span.mean]])
    return Series(label, pen, np.array([x]), np.array([span.mean]), reach)


def rows_panel(title: str, x_label: str, dots: list[Series], draw: Callable[..., None]) -> Panel:
    size = drawing.rows_size([dot.label for dot in dots])
    return Panel(title, x_label, "", partial(draw, dots=dots), size=size, has_rows=True)
