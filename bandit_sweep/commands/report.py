"""`report`, and the end of a sweep: write the page and print its summary."""

import gc
from pathlib import Path

from bandit_sweep.commands.status import refresh_summary
from bandit_sweep.results.folder import Folder

_SELECTED = "The style file chooses what is shown. Tests, ranks and ratios are among those alone."


def main(paths: list[str], into: Path | None, style: Path | None) -> None:
    folders = [Folder.existing(path) for path in paths]
    for folder in folders:
        refresh_summary(folder)
    show_report(folders, into, style)


def show_report(folders: list[Folder], into: Path | None = None, style: Path | None = None) -> None:
    """Write the report, and print its summary and its path."""
    gc.set_threshold(100_000)  # the runs' records stay in use, so collecting garbage often only costs time
    from bandit_sweep.report.analysis.fairness import tuning_warnings
    from bandit_sweep.report.analysis.findings import Findings
    from bandit_sweep.report.render.drawing import Size
    from bandit_sweep.report.render.page import write_page
    from bandit_sweep.report.render.terminal import print_summary
    from bandit_sweep.report.style_file import read_style

    lineup, size = read_style(style) if style else (None, Size())
    findings = Findings([folder.path for folder in folders], lineup)
    print_summary(findings)
    for warning in tuning_warnings(findings.boards):
        print(warning)
    notes = [_SELECTED] if lineup and (lineup.agents or lineup.environments) else []
    print(f"Report: {write_page(findings, into or folders[0].path / 'report', size, notes)}")
