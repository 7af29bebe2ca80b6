"""Puts the tables and figures in order, and writes the page and the files beside it."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path

import jinja2

from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.render import figures, provenance, suite_parts, tables
from bandit_sweep.report.render.arm_figures import arm_figures
from bandit_sweep.report.render.axis_parts import axis_parts
from bandit_sweep.report.render.drawing import Picture, Sheet, Size, render
from bandit_sweep.report.render.frontier_parts import frontier_figures, frontier_tables
from bandit_sweep.report.render.hindsight_parts import whether_context_helped
from bandit_sweep.report.render.log_parts import log_tables
from bandit_sweep.report.render.policy_parts import period_figure, policy_tables
from bandit_sweep.report.render.report_folder import PAGE, WINNERS, write_files
from bandit_sweep.report.render.sensitivity import sensitivity_figures
from bandit_sweep.report.render.table_formats import ReportTable
from bandit_sweep.report.render.winners import winners_command, winners_yaml

Part = ReportTable | Sheet | str

_NO_ARMS = (
    f"The share of each arm is drawn for up to {figures.PAGE_PANELS} environments: choose some with --style."
)


def write_page(findings: Findings, into: Path, size: Size = Size(), notes: Iterable[str] = ()) -> Path:  # noqa: B008
    """Write the page with its figures and tables. Returns the page's path."""
    boards = findings.boards
    sections = {
        title: [render(part, size) if isinstance(part, Sheet) else part for part in parts]
        for title, parts in _sections(findings, size).items()
    }
    records = provenance.provenance_tables(boards)
    folders = dict.fromkeys(run.folder for run in provenance.all_runs(boards) if run.folder)

    files: dict[str, bytes] = {}
    stems: dict[int, str] = {}  # by the part's id
    for part in [*(part for parts in sections.values() for part in parts), *records.values()]:
        if not isinstance(part, str):
            formats = _formats(part)
            stems[id(part)] = stem = _free_stem(part.name, next(iter(formats)), files)
            files |= {stem + suffix: content for suffix, content in formats.items()}
    if winners := winners_yaml(boards):
        files[WINNERS] = winners.encode()

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "stem": lambda p: stems[id(p)],
    }
    page = templates.get_template("page.html").render(
        title=", ".join(dict.fromkeys(folder.identity()["name"] for folder in folders)),
        verdicts=findings.verdicts,
        many=tables.are_many(boards),
        footnotes=provenance.footnotes(boards),
        cautions=[*provenance.cautions(boards), *notes],
        sections=sections,
        winners=WINNERS if winners else None,
        winners_command=winners_command(boards) if winners else None,
        commands=provenance.commands(boards),
        versions=provenance.versions(boards),
        records=records,
    )
    write_files(into, files | {PAGE: page.encode(errors="replace")})
    return into / PAGE


def _sections(findings: Findings, size: Size) -> dict[str, list[Part]]:
    verdicts, boards = findings.verdicts, findings.boards
    suite, standings = findings.suite, findings.standings
    many = tables.are_many(boards)
    agent_pens, pens = figures.row_pens(boards)
    tuned = [cell for board in boards for cell in board.cells if cell.contender.tuned]

    # With many environments, only the main curves are drawn for all of them.
    drawn = boards if len(boards) <= figures.PAGE_PANELS else boards[: figures.PAGE_PANELS // 2]

    def of_the_first(sheets: Iterable[Sheet]) -> list[Sheet]:
        note = f" Only the first {len(drawn)} of {len(boards)} environments are drawn."
        return [one if drawn == boards else one._replace(caption=one.caption + note) for one in sheets]

    leading: dict[str, list[Part]] = {
        "Verdict": [
            tables.verdicts_table(verdicts),
            *whether_context_helped(verdicts, in_brief=many),
            *log_tables(verdicts),
            *period_figure(verdicts[: len(drawn)], pens),
        ],
        "What the policy does": [*policy_tables(verdicts)],
        "Leaderboard": [
            *suite_parts.leaderboard_parts(findings),
            *suite_parts.leaderboard_figures(standings, pens),
        ],
    }
    times = (
        suite_parts.mean_time_figures(standings, pens)
        if many and standings
        else of_the_first(figures.time_figures(drawn, pens))
    )
    sections: dict[str, list[Part]] = {
        "Frontier": [*frontier_figures(findings.frontiers, pens), *frontier_tables(findings.frontiers)],
        **dict(reversed(leading.items()) if many else leading.items()),
        "Swept settings": [*axis_parts(findings.families, pens)],
        "Curves": [
            *figures.main_curves(boards, pens, size),
            *of_the_first(figures.reward_curves(drawn, pens)),
            *of_the_first(figures.further_curves(drawn, pens)),
        ],
        "Paired differences": [
            *of_the_first(figures.difference_figure(verdicts[: len(drawn)], pens)),
            tables.differences_table(verdicts),
        ],
        "Arms": [*arm_figures(boards)] if drawn == boards else [_NO_ARMS],
        "Across environments": [*suite_parts.across_parts(findings.ranked, suite, pens)],
        "Tuning": [tables.tuning_table(tuned), tables.trials_table(tuned)],
        "Sensitivity": [*of_the_first(sensitivity_figures(drawn, agent_pens))],
        "Running time": [tables.time_table(boards), *times],
    }
    filled = {
        title: [p for p in parts if not isinstance(p, ReportTable) or p.rows]
        for title, parts in sections.items()
    }
    return {title: parts for title, parts in filled.items() if parts}


def _formats(part: ReportTable | Picture) -> dict[str, bytes]:
    if isinstance(part, Picture):
        return {".png": part.png, ".pdf": part.pdf}
    return {".csv": part.csv().encode(errors="replace"), ".tex": part.latex().encode(errors="replace")}


def _free_stem(name: str, suffix: str, taken: dict[str, bytes]) -> str:
    """A file name that is safe whatever a user called an agent or a column."""
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower())[:60].strip("_")
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate + suffix not in taken)
