"""The share of each arm over time: a strip for each agent, stacked from the arms' colours."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex

from bandit_sweep.report.analysis.arms import Shares, arm_shares, most_played
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Floats
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet
from bandit_sweep.report.render.figures import MOST_LINES
from bandit_sweep.report.render.style import Pen

COLOURS = [
    to_hex(matplotlib.colormaps["tab20"](i)) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i // 2 != 7
]
REST = "#DDDDDD"  # the palette's own greys are left out
STRIP = 0.42  # a strip's height, in inches
LETTERS = 19  # in a line of a strip's label
BEST = "best arm"


def arm_figures(boards: list[Scoreboard]) -> Iterator[Sheet]:
    for board in boards:
        if len(board.cells) <= MOST_LINES and (played := {c: s for c in board.cells if (s := arm_shares(c))}):
            yield from _figure(board, played)


def _figure(board: Scoreboard, played: dict[Cell, Shares]) -> Iterator[Sheet]:
    best = next(filter(None, (arm_shares(cell, "best_arm") for cell in played)), None)
    ranked = most_played([*played.values(), *filter(None, [best])])
    if len(ranked) < 2:
        return
    arms = sorted(ranked[: len(COLOURS)])
    known = board.problem.arm_names
    names = [known[arm] if known else str(arm) for arm in arms]
    keys = list(zip((f"arm {name}" if name.isdigit() else name for name in names), COLOURS, strict=False))
    if len(ranked) > len(arms):
        keys.append((f"{len(ranked) - len(arms):,} other arms", REST))
    legend = [Series(name, Pen(colour, "-", "s", filled=True), *np.zeros((3, 0))) for name, colour in keys]
    edges = next(iter(played.values())).edges.astype(float)

    def panel(title: str, strips: list[tuple[str, Floats]]) -> Panel:
        draw = partial(_draw, strips=strips, edges=edges, colours=[*COLOURS[: len(arms)], REST])
        width, height = drawing.rows_size([label for label, _ in strips], LETTERS)
        size = width + 0.6, max(height, 0.9 + STRIP * len(strips))
        return Panel(title, board.axis_labels[0], "", draw, legend, size, slack=1.3, has_rows=True)

    means = [(cell.label, shares.of(arms)) for cell, shares in played.items()]
    panels = [panel(f"{board.title}: all seeds", [(BEST, best.of(arms)), *means] if best else means)]
    caption = f"{board.title}: the share of the rounds in which each arm was played. A strip's height is all."
    if any(len(cell.runs) > 1 for cell in played):
        worst = {cell: list(cell.runs)[int(np.argmax(board.sign * cell.scores()))] for cell in played}
        strips = [
            (f"{cell.label}, seed\N{NO-BREAK SPACE}{seed}", played[cell].of(arms, seed))
            for cell, seed in worst.items()
        ]
        panels.append(panel("the worst seed of each", strips))
        caption += " A seed that is stuck on one arm, which the mean would hide, shows as one colour."
    yield Sheet(f"arms_{board.label}", caption, panels)


def _draw(axes: Axes, strips: list[tuple[str, Floats]], edges: Floats, colours: list[str]) -> None:
    x = np.repeat(edges, 2)[1:-1]
    areas = []
    for row, (_, shares) in enumerate(strips):
        heights = row + 0.44 - 0.88 * np.repeat(np.pad(shares, ((0, 0), (1, 0))).cumsum(1), 2, axis=0).T
        areas += [
            np.column_stack([[*x, *x[::-1]], [*below, *above[::-1]]]) for below, above in pairwise(heights)
        ]
    axes.add_collection(PolyCollection(areas, facecolors=colours * len(strips), lw=0), autolim=False)
    drawing.label_rows(axes, [label for label, _ in strips], LETTERS)
    axes.set_xlim(0, edges[-1])
    axes.xaxis.set(**drawing.ticks(3, integer=True))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
