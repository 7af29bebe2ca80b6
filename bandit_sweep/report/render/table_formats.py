"""A table as the page shows it, and as CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bandit_sweep.report.analysis.statistics import Estimate, Span
from bandit_sweep.results.summary import inert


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
        def line(cells: list[Text], size: str = "") -> str:
            return " & ".join(size + _latex_cell(cell) for cell in cells) + r" \\"

        # A page is narrow: a note that every number carries is said once, below.
        rows, below = self.rows, []
        notes = {row[column].note for row in rows for column in self.numeric if row[column].text}
        if len(notes) == 1 and (note := notes.pop()):
            rows = [[cell._replace(note="") for cell in row] for row in rows]
            text = _latex_cell(Text(f"Seeds finished in every entry: {note}."))
            below = [rf"\multicolumn{{{len(self.header)}}}{{l}}{{\scriptsize {text}}} \\"]
        alignment = "".join("r" if column in self.numeric else "l" for column in range(len(self.header)))
        lines = [
            rf"% \usepackage{{booktabs}}. {' '.join(self.caption.split())}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line([Text(name) for name in self.header]),
            r"\midrule",
            *map(line, rows),
            *([r"\midrule", line(self.footer, r"\scriptsize ")] if self.footer else []),
            r"\bottomrule",
            *below,
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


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
    | {character: f"{{{character}}}" for character in "[]*-"}  # options of `\\`, and ligatures
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "±": r"$\pm$",
        "†": r"$^\dagger$",
    }
)


def _latex_cell(cell: Text) -> str:
    text, note = (" ".join(part.split()).translate(_LATEX) for part in (cell.text, cell.note))
    text = re.sub(r"^\{-\}(?=\d)", "$-$", text)
    text = rf"\textbf{{{text}}}" if cell.bold else text
    return rf"{text} {{\scriptsize ({note})}}" if note else text
