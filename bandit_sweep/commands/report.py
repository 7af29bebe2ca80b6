"""`report`, and the end of a sweep: write the page and print its summary."""

from pathlib import Path

from bandit_sweep.results.folder import Folder


def show_report(folders: list[Folder], into: Path | None = None) -> None:
    """Write the report, and print its summary and its path."""
    from bandit_sweep.report.analysis.findings import Findings
    from bandit_sweep.report.render.page import write_page
    from bandit_sweep.report.render.terminal import print_summary

    findings = Findings([folder.path for folder in folders])
    print_summary(findings)
    print(f"Report: {write_page(findings, into or folders[0].path / 'report')}")
