"""A table as the page shows it, and as CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bandit_sweep.report.analysis.statistics import Estimate, Span
from bandit_sweep.report.render.symbols import IN_LATEX
from bandit_sweep.results.summary import inert

_COLUMN_LETTERS = 36  # A table of more may pass the width of a paper's column.
_SHRUNK_TO_FIT = (  # It stays as it is in a document without graphicx.
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"
)


class Text(NamedTuple):
    text: str
    note: str = ""  # set smaller, after it
    bold: bool = False

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


@dataclass
class ReportTable:
    name: str  # of its files
    caption: str
    header: list[str]
    body: Sequence[Sequence[Text | str]]
    records: list[dict[str, Any]] = field(default_factory=list)  # the CSV's unrounded rows, if not `rows`
    numeric: range = range(0)  # columns to align right
    footer: list[Text] = field(default_factory=list)
    folded: bool = False  # on the page, until clicked
    paper_caption: str = ""  # replaces `caption` in LaTeX, whose cells carry no notes
    not_in_paper: Sequence[int] = ()  # columns that LaTeX leaves out, as it does the footer
    wraps: bool = False  # its last column holds long text

    def __post_init__(self) -> None:
        self.rows = [[Text(cell) if isinstance(cell, str) else cell for cell in row] for row in self.body]

    def csv(self) -> str:
        rows: list[Iterable[Any]] = [self.header, *(map(str, row) for row in self.rows)]
        if self.records:
            rows = [self.records[0].keys(), *(record.values() for record in self.records)]
        text = io.StringIO()
        csv.writer(text).writerows(
            ["" if isinstance(cell, float) and math.isnan(cell) else inert(cell) for cell in row]
            for row in rows
        )
        return text.getvalue()

    def latex(self) -> str:
        """Plain cells, for a paper: their notes are in the caption, and a bold number is the verdict."""
        columns = [column for column in range(len(self.header)) if column not in self.not_in_paper]

        def line(cells: Sequence[Text]) -> str:
            return " & ".join(_latex_cell(cells[column]) for column in columns) + r" \\"

        alignment = "".join("r" if column in self.numeric else "l" for column in columns)
        if self.wraps:
            alignment = alignment[:-1] + r"p{0.55\linewidth}"
        lines = [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line([Text(name) for name in self.header]),
            r"\midrule",
            *map(line, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        widths = (max(len(self.header[at]), *(len(row[at].text) for row in self.rows), 0) for at in columns)
        packages = "booktabs"
        if sum(width + 2 for width in widths) > _COLUMN_LETTERS and not self.wraps:
            packages, lines = (
                "booktabs,graphicx",
                [r"\sbox0{%", *lines[:-1], lines[-1] + "}%", _SHRUNK_TO_FIT],
            )
        caption = _latex_cell(Text(self.paper_caption or self.caption))
        return "\n".join([rf"% \caption{{{caption}}}", rf"% \usepackage{{{packages}}}", *lines, ""])


def interval(estimate: Estimate, decimals: int | None = None) -> str:
    """`mean ± half-width`, or the mean alone where there is no interval."""
    if math.isnan(estimate.mean):
        return "n/a"
    half_width = estimate.half_width
    if decimals is None:
        decimals = decimals_for([max(abs(estimate.mean), half_width)])
    while 0 < half_width < 0.5 * 10**-decimals and decimals < 12:  # never round an error away
        decimals += 1
    mean = f"{estimate.mean:z,.{decimals}f}"
    return mean if math.isnan(half_width) else f"{mean} ± {half_width:,.{decimals}f}"


def spanned(span: Span, decimals: int = 2) -> str:
    """`mean (low to high)`, for an interval that need not be symmetric."""
    mean, low, high = (f"{value:z,.{decimals}f}" for value in span)
    return "n/a" if math.isnan(span.mean) else mean if math.isnan(span.low) else f"{mean} ({low} to {high})"


def decimals_for(values: list[float]) -> int:
    """For a column of numbers: enough to give the smallest two digits, and the largest three."""
    sizes = [math.floor(math.log10(abs(value))) for value in values if value and math.isfinite(value)]
    return max(0, 2 - max(sizes), min(1 - min(sizes), 5 - max(sizes))) if sizes else 0


def bounds(estimate: Estimate) -> dict[str, float]:
    half_width = estimate.half_width
    return {"mean": estimate.mean, "low": estimate.mean - half_width, "high": estimate.mean + half_width}


_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | IN_LATEX
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "†": r"$^\dagger$",
    }
)


def _latex_cell(cell: Text) -> str:
    text = " ".join(cell.text.split()).translate(_LATEX)
    text = re.sub(r"(?<![^ (])-(?=\d)", "$-$", re.sub(r"-(?=-)", "-{}", text))  # a minus, and no ligature
    text = re.sub(r"^[\[*]", r"{\g<0>}", text)  # or it would be an option of the `\\` before it
    return rf"\textbf{{{text}}}" if cell.bold else text
