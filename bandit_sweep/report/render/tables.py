"""The report's tables of results."""

import math

import numpy as np

from bandit_sweep.report.analysis import statistics
from bandit_sweep.report.analysis.grouping import describe
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.report.analysis.suite import Suite
from bandit_sweep.report.analysis.verdict import Comparison, Verdict
from bandit_sweep.report.render.table_formats import ReportTable, Text, bounds, decimals_for, interval

PAIRS_IN_FULL = 4  # with more contenders than this, the page shows only the leader's pairs


def measure(boards: list[Scoreboard]) -> str:
    kinds = {board.measure: board.description.evaluation for board in boards}
    first, *others = sorted(kinds, key=kinds.__getitem__)
    return first + "".join(f" or, in {kinds[other]}, {other}" for other in others)


def verdict_caption(verdicts: list[Verdict]) -> str:
    boards = [verdict.board for verdict in verdicts]
    cells = [cell for board in boards for cell in board.cells]
    parts = {
        f"Mean {measure(boards)} ± 95% Student t interval over seeds (seeds finished of planned).": True,
        "One seed gives no interval.": any(len(cell.runs) == 1 for cell in cells),
        **{board.caveat: bool(board.caveat) for board in boards},
        "A winner must beat every other row; the report compares each pair.": any(
            len(verdict.board.cells) > 2 and not verdict.winner for verdict in verdicts
        ),
        "Tuned agents are cross-fitted.": any(cell.contender.tuned for cell in cells),
        "† Incomplete: a mean of the survivors, which is not ranked.": any(
            c.runs and not c.whole for c in cells
        ),
    }
    return " ".join(part for part, applies in parts.items() if applies)


def verdicts_table(verdicts: list[Verdict]) -> ReportTable:
    boards = [verdict.board for verdict in verdicts]
    columns = []
    for verdict in verdicts:
        cells = verdict.board.cells
        decimals = decimals_for([cell.estimate.mean for cell in cells])
        columns.append({cell.label: _score(cell, decimals, cell is verdict.winner) for cell in cells})
    records = [
        _record(cell)
        | {
            "rounds": verdict.board.horizon,
            "trials": len(cell.contender.trials),
            "complete": cell.whole,
            "best": cell is verdict.winner,
            "sample": verdict.board.description.data.sample,
        }
        for verdict in verdicts
        for cell in verdict.board.cells
    ]
    table = _by_environment("verdict", verdict_caption(verdicts), boards, columns, records)
    if any(len(board.cells) > 1 for board in boards):
        table.footer = [Text("verdict"), *(Text(verdict.brief) for verdict in verdicts)]
    return table


def time_table(boards: list[Scoreboard]) -> ReportTable:
    timed = [[cell for cell in board.cells if cell.runs] for board in boards]
    decimals = decimals_for([cell.seconds.mean for cells in timed for cell in cells])
    columns = [{cell.label: Text(interval(cell.seconds, decimals)) for cell in cells} for cells in timed]
    return _by_environment(
        "time",
        "Mean seconds a run: a pack's time divided by its lanes, so it depends on the pack's size.",
        boards,
        columns,
        [_names(cell) | {"seconds": cell.seconds.mean} for cells in timed for cell in cells],
    )


def differences_table(verdicts: list[Verdict]) -> ReportTable:
    def leads(verdict: Verdict, pair: Comparison) -> bool:
        leader = verdict.unbeaten[:1]
        return len(verdict.board.cells) <= PAIRS_IN_FULL or pair.first in leader or pair.second in leader

    pairs = [(verdict, pair) for verdict in verdicts for pair in verdict.comparisons]
    rows = []
    for verdict, pair in pairs:
        if leads(verdict, pair):
            numbers = [interval(pair.difference), str(pair.seeds), _p_value(pair.p_value)]
            rows.append([verdict.board.label, pair.first.label, pair.second.label, *numbers, pair.outcome])
    records = [
        {"environment": verdict.board.label, "first": pair.first.label, "second": pair.second.label}
        | bounds(pair.difference)
        | {"seeds": pair.seeds, "p_holm": pair.p_value, "verdict": pair.outcome}
        for verdict, pair in pairs
    ]
    caption = (
        "First less second on their shared seeds, ± the 95% interval of that pair alone. The verdict is "
        "stricter: a paired t test with Holm's correction for all pairs in the environment."
    )
    if len(rows) < len(records):
        caption += " Shown: the pairs of the best mean. The CSV has every pair."
    header = ["environment", "first", "second", "difference", "seeds", "adjusted p", "verdict"]
    return ReportTable("differences", caption, header, rows, records, range(3, 6), folded=len(rows) > 20)


def tuning_table(cells: list[Cell]) -> ReportTable:
    rows: list[list[Text | str]] = []
    records = []
    for cell in cells:
        contender, runs = cell.contender, cell.contender.runs
        best = describe(cell.winner.settings, contender.tuned) if cell.winner else "none yet"
        own = Estimate(cell.board.of_trial(contender, cell.winner).estimate.mean if cell.winner else math.nan)
        finished = sum(run.finished for run in runs)
        decimals = decimals_for([cell.estimate.mean, own.mean])
        texts = [cell.board.label, cell.label, best, str(len(contender.trials)), f"{finished} of {len(runs)}"]
        rows.append([*texts, interval(own, decimals), _score(cell, decimals)])
        records.append(
            _record(cell)
            | {"trials": len(contender.trials), "runs_finished": finished, "runs": len(runs)}
            | {"best_setting": best, "best_setting_own_mean": own.mean}
        )
    caption = (
        "The best setting's own mean flatters it, as the same seeds chose it. Quote the cross-fitted score: "
        "each seed is scored with the setting that the other seeds chose."
    )
    header = ["environment", "agent", "best setting", "trials", "runs finished"]
    header += ["its own mean", "cross-fitted"]
    return ReportTable("tuning", caption, header, rows, records, range(3, 7), folded=len(rows) > 20)


def trials_table(cells: list[Cell]) -> ReportTable:
    rows: list[list[Text | str]] = []
    records = []
    for cell in cells:
        for trial in cell.contender.trials:
            scored = cell.board.of_trial(cell.contender, trial)
            setting = describe(trial.settings, cell.contender.tuned)
            rows.append([cell.board.label, cell.label, setting, _score(scored)])
            records.append(_record(scored) | {"setting": setting})
    caption = (
        "Every trial on all of its seeds. The best of these means is biased: it is not the agent's score."
    )
    header = ["environment", "agent", "setting", "score"]
    return ReportTable("trials", caption, header, rows, records, range(3, 4), folded=True)


def summaries_table(suite: Suite, summaries: dict[str, list[Estimate]]) -> ReportTable:
    labels = [row[0].label for row in suite.rows]
    order = np.argsort([estimate.mean for estimate in summaries["mean rank"]], kind="stable")
    rows = [[labels[i], *(interval(column[i], 2) for column in summaries.values())] for i in order]
    records = [
        {"agent": labels[i], "summary": name} | bounds(column[i])
        for name, column in summaries.items()
        for i in order
    ]
    caption = (
        f"Over {len(suite.boards)} environments, each counting equally; lower is better. ± 95% t interval "
        "with a bootstrap standard error over seeds: it speaks of these environments, not of others."
    )
    return ReportTable("across", caption, ["agent", *summaries], rows, records, range(1, 1 + len(summaries)))


def ratios_table(suite: Suite, name: str, column: str) -> ReportTable:
    rows, records, ratios = [], [], suite.ratios
    for index, (cells, widening) in enumerate(zip(suite.rows, suite.widenings, strict=True)):
        label = cells[0].label
        estimates = [statistics.mean_of(scores[index], widening) for scores in ratios.values()]
        means = np.array([estimate.mean for estimate in estimates])
        overall = f"{means.mean():,.2f} ({means.std():,.2f})"
        rows.append([label, overall, *(interval(estimate, 2) for estimate in estimates)])
        for board, estimate in zip(ratios, estimates, strict=True):
            records.append({"environment": board.label, "agent": label} | bounds(estimate))
    caption = (
        f"Final {column} divided by the environment's best mean, ± 95% Student t interval in that unit. "
        "The first column is the row's mean and its standard deviation across environments."
    )
    header = ["agent", "mean (s.d.)", *(board.title for board in ratios)]
    return ReportTable(name, caption, header, rows, records, range(1, len(header)))


def _by_environment(
    name: str,
    caption: str,
    boards: list[Scoreboard],
    columns: list[dict[str, Text]],
    records: list[dict[str, object]],
) -> ReportTable:
    labels = dict.fromkeys(cell.label for board in boards for cell in board.cells)
    rows = [[Text(label), *(column.get(label, Text("")) for column in columns)] for label in labels]
    kinds = [board.description.evaluation for board in boards]
    tags = [f" [{kind}]" if kind != "live" and len(set(kinds)) > 1 else "" for kind in kinds]
    header = ["agent", *(board.title + tag for board, tag in zip(boards, tags, strict=True))]
    return ReportTable(name, caption, header, rows, records, range(1, len(header)))


def _score(cell: Cell, decimals: int | None = None, bold: bool = False) -> Text:
    contender, runs = cell.contender, cell.contender.runs
    count = f"{len(cell.runs)} of {len(contender.seeds)}"
    if contender.tuned:
        finished = sum(run.finished for run in runs)
        count += f"; {len(contender.trials)} trials"
        count += f", {finished} of {len(runs)} runs" if finished < len(runs) else ""
        if len(contender.seeds) < 2:
            return Text("cross-fitting needs 2 seeds", f"{len(contender.trials)} trials")
    dagger = "†" if cell.runs and not cell.whole else ""
    return Text(interval(cell.estimate, decimals) + dagger, count, bold)


def _p_value(p: float) -> str:
    return "n/a" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _names(cell: Cell) -> dict[str, object]:
    return {"environment": cell.board.label, "agent": cell.label}


def _record(cell: Cell) -> dict[str, object]:
    counts = {"finished": len(cell.runs), "planned": len(cell.contender.seeds)}
    return _names(cell) | {"metric": cell.board.metric} | bounds(cell.estimate) | counts
