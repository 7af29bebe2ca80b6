"""What the terminal shows of a report."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.render import hindsight_parts, log_parts, suite_parts, tables
from bandit_sweep.report.render.frontier_parts import frontier_tables
from bandit_sweep.report.render.table_formats import ReportTable

GAP = 2  # between columns


def print_summary(findings: Findings) -> None:
    parts: list[ReportTable | str] = [tables.verdicts_table(findings.verdicts)]
    if tables.are_many(findings.boards):
        parts = [
            *suite_parts.leaderboard_parts(findings),
            tables.leaders_table(findings.verdicts),
        ]
    else:
        parts += [*log_parts.log_tables(findings.verdicts), *log_parts.conclusions(findings.verdicts)]
    parts += hindsight_parts.whether_context_helped(findings.verdicts, tables.are_many(findings.boards))
    parts += frontier_tables(findings.frontiers)
    console = Console()
    if not console.is_terminal:
        console.width = 400  # output to a file need not wrap
    for part in parts:
        if isinstance(part, ReportTable):
            for block in _blocks(part, console.width):
                console.print("", block, sep="\n")
        console.print(Text(part if isinstance(part, str) else part.caption))
    console.print()


def _blocks(table: ReportTable, width: int) -> Iterator[Table]:
    """Splits a wide table into tables that fit, each of which repeats the first column."""
    rows = [table.header, *([*map(str, row)] for row in [*table.rows, table.footer] if row)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    blocks = [[0, 1]]
    for column in range(2, len(widths)):
        if sum(widths[one] + GAP for one in blocks[-1]) + widths[column] > width:
            blocks.append([0])
        blocks[-1].append(column)
    for columns in blocks:
        block = Table(box=None, pad_edge=False)
        for column in columns:
            block.add_column(Text(table.header[column]), overflow="fold")
        for row in rows[1:]:
            block.add_row(*(Text(row[column]) for column in columns))
        yield block
