"""`report`, and the end of a sweep: write the page and print its verdict."""

from pathlib import Path

from bandit_sweep.results.folder import Folder


def show_report(folders: list[Folder], into: Path | None = None) -> None:
    """Write the report, and print its verdict and its path."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from bandit_sweep.report import verdict_table, write_report

    paths = [folder.path for folder in folders]
    verdict = verdict_table(paths)
    table = Table(box=None, pad_edge=False)
    for name in verdict.columns:
        table.add_column(Text(str(name)), overflow="fold")
    for row in verdict.itertuples(index=False):
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 400  # a log has no edge to wrap at
    console.print("", table, Text(verdict.attrs.get("caption", "")), "", sep="\n")
    print(f"Report: {write_report(paths, into)}")
