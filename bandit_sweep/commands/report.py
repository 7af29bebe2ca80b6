"""`report`, and the end of a sweep: write the page and print its verdict."""

from pathlib import Path

from bandit_sweep.results.folder import Folder


def show_report(folders: list[Folder], into: Path | None = None) -> None:
    """Write the report, and print its verdict and its path."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from bandit_sweep.report.analysis.verdict import judge_folders
    from bandit_sweep.report.render.page import write_page
    from bandit_sweep.report.render.tables import verdicts_table

    verdicts = judge_folders([folder.path for folder in folders])
    verdict, table = verdicts_table(verdicts), Table(box=None, pad_edge=False)
    for name in verdict.header:
        table.add_column(Text(name), overflow="fold")
    for row in filter(None, [*verdict.rows, verdict.footer]):
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 400  # a log has no edge to wrap at
    console.print("", table, Text(verdict.caption), "", sep="\n")
    print(f"Report: {write_page(verdicts, into or folders[0].path / 'report')}")
