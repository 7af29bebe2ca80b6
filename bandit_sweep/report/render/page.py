"""Puts the tables and figures in order, and writes the page and the files beside it."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path

import jinja2

from bandit_sweep.report.analysis.scores import Scoreboard
from bandit_sweep.report.analysis.suite import suite_of
from bandit_sweep.report.analysis.verdict import Verdict
from bandit_sweep.report.render import figures, provenance, tables
from bandit_sweep.report.render.drawing import Picture
from bandit_sweep.report.render.report_folder import PAGE, WINNERS, write_files
from bandit_sweep.report.render.sensitivity import sensitivity_figures
from bandit_sweep.report.render.table_formats import ReportTable
from bandit_sweep.report.render.winners import winners_yaml

Part = ReportTable | Picture | str


def write_page(verdicts: list[Verdict], into: Path) -> Path:
    """Write the page with its figures and tables. Returns the page's path."""
    boards = [verdict.board for verdict in verdicts]
    verdict_table, sections = tables.verdicts_table(verdicts), _sections(verdicts)
    records = provenance.provenance_tables(boards)

    folders = dict.fromkeys(run.folder for run in provenance.all_runs(boards))

    files: dict[str, bytes] = {}
    stems: dict[int, str] = {}  # by the part's id
    for part in [verdict_table, *(part for parts in sections.values() for part in parts), *records.values()]:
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
        verdicts=verdicts,
        verdict_table=verdict_table,
        footnotes={board.label: provenance.footnote(board) for board in boards},
        cautions=provenance.cautions(boards),
        sections=sections,
        winners=WINNERS if winners else None,
        commands=provenance.commands(boards),
        versions=provenance.versions(boards),
        records=records,
    )
    write_files(into, files | {PAGE: page.encode(errors="replace")})
    return into / PAGE


def _sections(verdicts: list[Verdict]) -> dict[str, list[Part]]:
    boards = [verdict.board for verdict in verdicts]
    agent_pens, pens = figures.row_pens(boards)
    tuned = [cell for board in boards for cell in board.cells if cell.contender.tuned]
    sections: dict[str, list[Part]] = {
        "Curves": [*figures.main_curves(boards, pens), *figures.further_curves(boards, pens)],
        "Paired differences": [
            *figures.difference_figure(verdicts, pens),
            tables.differences_table(verdicts),
        ],
        "Across environments": [*_across_parts(boards, pens)],
        "Tuning": [tables.tuning_table(tuned), tables.trials_table(tuned)],
        "Sensitivity": [*sensitivity_figures(boards, agent_pens)],
        "Running time": [tables.time_table(boards), *figures.time_figures(boards, pens)],
    }
    filled = {
        title: [p for p in parts if not isinstance(p, ReportTable) or p.rows]
        for title, parts in sections.items()
    }
    return {title: parts for title, parts in filled.items() if parts}


def _across_parts(boards: list[Scoreboard], pens: figures.Pens) -> Iterator[Part]:
    suite = suite_of(boards)
    if suite is None:
        if sum(board.metric == "regret" and len(board.cells) > 1 for board in boards) > 1:
            yield "Not summarised: that needs two agents complete in every environment, on shared seeds."
        return
    left_out = {
        "missing or incomplete in some environment": suite.left_out,
        "replayed or without a complete result": [
            board.label for board in boards if board not in suite.boards
        ],
        "from the ratios, as the best mean is not positive": [
            board.label for board in suite.boards if board not in suite.ratios
        ],
    }
    yield from (f"Left out, {reason}: {'; '.join(names)}." for reason, names in left_out.items() if names)
    summaries = suite.summaries()
    yield tables.summaries_table(suite, summaries)
    yield from figures.across_figures(suite, summaries, pens)
    if suite.ratios:
        yield tables.ratios_table(suite, "ratios", "regret")
    for column, kind in figures.further_columns(boards).items():
        if kind == "regret" and (other := suite_of(boards, column)) and other.ratios:
            yield tables.ratios_table(other, f"ratios_{column}", column)


def _formats(part: ReportTable | Picture) -> dict[str, bytes]:
    if isinstance(part, Picture):
        return {".png": part.png, ".pdf": part.pdf}
    return {".csv": part.csv().encode(errors="replace"), ".tex": part.latex().encode(errors="replace")}


def _free_stem(name: str, suffix: str, taken: dict[str, bytes]) -> str:
    """A file name that is safe whatever a user called an agent or a column."""
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower())[:60].strip("_")
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate + suffix not in taken)
