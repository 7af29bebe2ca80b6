"""The two halves of the `report` command, without the command."""

import itertools

import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text as FigureText

from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.analysis.verdict import judge_folders
from bandit_sweep.report.render.drawing import Size
from bandit_sweep.report.render.page import write_page
from bandit_sweep.report.render.tables import verdicts_table
from bandit_sweep.report.style_file import read_style


def write_report(folders, into=None, style=None):
    lineup, size = read_style(style) if style else (None, Size())
    return write_page(Findings(folders, lineup), into or folders[0] / "report", size)


def drawn(folder, style=None):
    """The page, and each figure's visible texts with their boxes, after the figure's own box."""
    figures, save = [], Figure.savefig

    def watch(figure, file, format, **options):
        save(figure, file, format=format, **options)
        if format == "png":
            figures.append((figure.bbox.frozen(), texts.copy()))
        texts.clear()

    def note(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            texts.append((text.get_text(), text.get_window_extent(renderer).frozen()))

    texts, draw = [], FigureText.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", watch)
        patch.setattr(FigureText, "draw", note)
        return write_report([folder], style=style), figures


def assert_legible(figures):
    assert figures
    for frame, texts in figures:
        for text, box in texts:
            assert frame.contains(box.x0, box.y0) and frame.contains(box.x1, box.y1), f"{text} is cut off"
        for (first, one), (second, other) in itertools.combinations(texts, 2):
            assert not one.padded(-1).overlaps(other), f"{first} overlaps {second}"


def verdict_table(folders):
    table = verdicts_table(judge_folders(folders))
    rows = [[*map(str, row)] for row in (*table.rows, table.footer) if row]
    frame = pd.DataFrame(rows, columns=table.header)
    frame.attrs["caption"] = table.caption
    return frame
