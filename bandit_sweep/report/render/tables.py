"""The report's tables of results."""

import math
from collections import Counter
from collections.abc import Callable, Sized
from dataclasses import replace

from bandit_sweep.core.evaluations import LIVE, OFFLINE
from bandit_sweep.core.messages import count
from bandit_sweep.report.analysis.evaluations import BEST_SINGLE_ARM
from bandit_sweep.report.analysis.grouping import describe, grouped
from bandit_sweep.report.analysis.lifts import LOGGING_POLICY
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.report.analysis.verdict import Comparison, Verdict
from bandit_sweep.report.render import hindsight_parts
from bandit_sweep.report.render.log_parts import add_baselines
from bandit_sweep.report.render.table_formats import ReportTable, Text, bounds, decimals_for, interval

PAIRS_IN_FULL = 4  # with more contenders than this, the page shows only the leader's pairs
MOST_COLUMNS = 7  # with more environments than this, they are the rows, and the leaderboard leads
MOST_LEADERS = 40  # rows in the terminal


def are_many(environments: Sized) -> bool:
    return len(environments) > MOST_COLUMNS


def measure(boards: list[Scoreboard]) -> str:
    kinds = {board.measure: board.description.evaluation.name for board in boards}
    first, *others = sorted(kinds, key=kinds.__getitem__)
    return first + "".join(f" or, in {kinds[other]}, {other}" for other in others)


def verdict_caption(verdicts: list[Verdict], for_paper: bool = False) -> str:
    boards = [verdict.board for verdict in verdicts]
    cells = [cell for board in boards for cell in board.cells]
    counts = f". {_counts(cells)}" if for_paper else " (seeds finished of planned)."
    over = " or ".join(dict.fromkeys(board.over for board in boards))
    parts = {
        f"Mean {measure(boards)} ± 95% Student t interval over {over}{counts}": True,
        "One seed gives no interval.": any(c.runs and math.isnan(c.estimate.error) for c in cells),
        **{board.caveat: bool(board.caveat) for board in boards},
        hindsight_parts.CAPTION: any(verdict.hindsight for verdict in verdicts),
        "A winner must beat all the others; the report compares each pair.": not for_paper
        and any(
            len(verdict.board.cells) > 2 and not (verdict.winner or verdict.decision) for verdict in verdicts
        ),
        "Bold: better than every other agent, by paired t tests with Holm's correction.": for_paper
        and any(verdict.winner and not verdict.shipped for verdict in verdicts),
        "Bold, on a log that is judged offline: the policy to ship.": for_paper
        and any(verdict.shipped for verdict in verdicts),
        **{cell.board.tuning: True for cell in cells if cell.contender.tuned},
        "† Incomplete: a mean of the survivors, which is not compared.": any(
            c.runs and not c.complete for c in cells
        ),
    }
    return " ".join(part for part, applies in parts.items() if applies)


def verdicts_table(verdicts: list[Verdict]) -> ReportTable:
    columns = {}
    for verdict in verdicts:
        cells = verdict.board.cells
        decimals = decimals_for([cell.estimate.mean for cell in cells])
        columns[verdict.board] = {
            one.label: _score(one, decimals, one is (verdict.shipped or verdict.winner)) for one in cells
        }
    records = [
        _record(cell)
        | {
            "rounds": verdict.board.horizon,
            "trials": len(cell.contender.trials),
            "complete": cell.complete,
            "best": cell is verdict.winner,
            "sample": verdict.board.description.data.sample,
            "ship": cell is verdict.shipped,
        }
        for verdict in verdicts
        for cell in verdict.board.cells
    ]
    add_baselines(verdicts, columns, records)
    compared = any(len(column) > 1 for column in columns.values())
    hindsight_parts.add_hindsight_arms(verdicts, columns, records)
    footer = [Text("verdict"), *(Text(verdict.brief) for verdict in verdicts)] if compared else []
    table = by_environment("verdict", verdict_caption(verdicts), columns, records, footer=footer)
    return replace(table, paper_caption=verdict_caption(verdicts, for_paper=True))


def leaders_table(verdicts: list[Verdict]) -> ReportTable:
    """The verdict's table for a terminal: of each environment, only the best mean."""
    rows: list[list[Text | str]] = []
    header = ["environment", "best mean", "score", "verdict"]
    for verdict in verdicts[:MOST_LEADERS]:
        board = verdict.board
        scored = verdict.unbeaten or [cell for cell in board.cells if cell.runs]
        if best := min(scored, key=lambda cell: board.sign * cell.estimate.mean, default=None):
            outcome = "is best" if best is verdict.winner else verdict.brief.removeprefix("no winner: ")
            rows.append([board.title, best.label, _score(best).text, outcome])
        else:
            rows.append([board.title, "", "n/a", "incomplete"])
    if any(verdict.hindsight for verdict in verdicts):
        header.append(BEST_SINGLE_ARM)
        for row, verdict in zip(rows, verdicts, strict=False):
            row.append(interval(verdict.hindsight.estimate) if verdict.hindsight else "")
    caption = f"Mean {measure([verdict.board for verdict in verdicts])} ± 95% interval over seeds."
    if any("†" in str(row[2]) for row in rows):
        caption += " † A mean of the survivors."
    if len(verdicts) > len(rows):
        caption += f" The report has the other {len(verdicts) - len(rows)} environments."
    return ReportTable("leaders", caption, header, rows)


def time_table(boards: list[Scoreboard]) -> ReportTable:
    timed = [cell for board in boards for cell in board.cells if cell.runs]
    decimals = decimals_for([cell.seconds.mean for cell in timed])
    columns = {
        board: {c.label: Text(interval(c.seconds, decimals) if c.runs else "") for c in board.cells}
        for board in boards
    }
    caption = "Mean seconds a run: a pack's time divided by its lanes, so it depends on the pack's size."
    return by_environment("time", caption, columns, [_names(c) | {"seconds": c.seconds.mean} for c in timed])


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
    offline = [cell.board.tuning for cell in cells if cell.board.description.evaluation is OFFLINE]
    if offline:
        caption = offline[0] if len(offline) == len(cells) else f"{caption} Offline it differs. {offline[0]}"
    header += ["its own mean", "score" if offline else "cross-fitted"]
    table = ReportTable("tuning", caption, header, rows, records, range(3, 7), folded=len(rows) > 20)
    return replace(table, paper_caption=f"{caption} {_counts(cells)}", not_in_paper=(3, 4))


def trials_table(cells: list[Cell]) -> ReportTable:
    rows: list[list[Text | str]] = []
    records = []
    all_scored = []
    for cell in cells:
        for trial in cell.contender.trials:
            all_scored.append(scored := cell.board.of_trial(cell.contender, trial))
            setting = describe(trial.settings, cell.contender.tuned)
            rows.append([cell.board.label, cell.label, setting, _score(scored)])
            records.append(_record(scored) | {"setting": setting})
    caption = (
        "Every trial on all of its seeds. The best of these means is biased: it is not the agent's score."
    )
    header = ["environment", "agent", "setting", "score"]
    table = ReportTable("trials", caption, header, rows, records, range(3, 4), folded=True)
    return replace(table, paper_caption=f"{caption} {_counts(all_scored)}")


def by_environment(
    name: str,
    caption: str,
    columns: dict[Scoreboard, dict[str, Text]],
    records: list[dict[str, object]],
    first: dict[str, dict[str, Text]] | None = None,
    footer: list[Text] | None = None,
) -> ReportTable:
    """Agents by environments, or the other way round if those are many. `first` are columns before them."""
    mixed = len({board.description.evaluation for board in columns}) > 1
    titled = [*(first or {}).items()]
    for board, column in columns.items():
        kind = board.description.evaluation
        unsaid = mixed and kind is not LIVE and f"={kind.name}" not in board.title
        titled.append((f"{board.title} [{kind.name}]" if unsaid else board.title, column))
    labels = list(dict.fromkeys(label for column in columns.values() for label in column))
    labels.sort(key=(BEST_SINGLE_ARM, LOGGING_POLICY).__contains__)  # The references follow every agent.
    if not are_many(columns):
        header = ["agent", *(title for title, _ in titled)]
        rows = [[Text(label), *(column.get(label, Text("")) for _, column in titled)] for label in labels]
        return ReportTable(name, caption, header, rows, records, range(1, len(header)), footer or [])

    rows = [[Text(title), *(column.get(label, Text("")) for label in labels)] for title, column in titled]
    notes = Counter(cell.note for row in rows for cell in row if cell.note)
    for usual, _ in notes.most_common(1):
        caption += f" Where no count is given, it is {usual}."
        rows = [[cell._replace(note="") if cell.note == usual else cell for cell in row] for row in rows]
    header = ["environment", *labels]
    if footer:
        header.append(footer[0].text)
        rows = [[*row, last] for row, last in zip(rows, footer[1:], strict=True)]
    return ReportTable(
        name, caption, header, rows, records, range(1, 1 + len(labels)), not_in_paper=[1 + len(labels)]
    )


def _counts(cells: list[Cell]) -> str:
    """The numbers of seeds and trials, as sentences for a caption."""

    def seeds(cell: Cell) -> str:
        planned = count(len(cell.contender.seeds), "seed")
        return planned if len(cell.runs) == len(cell.contender.seeds) else f"{len(cell.runs)} of {planned}"

    def trials(cell: Cell) -> str:
        return count(len(cell.contender.trials), "trial")

    tuned = [cell for cell in cells if cell.contender.tuned]
    return " ".join(filter(None, [_each("entry", cells, seeds), _each("tuned agent", tuned, trials)]))


def _each(noun: str, cells: list[Cell], counted: Callable[[Cell], str]) -> str:
    """States the most common count and its exceptions. A row whose cells agree is named only once."""
    if not cells:
        return ""
    ((usual, _),) = Counter(map(counted, cells)).most_common(1)
    exceptions: dict[str, None] = {}
    for label, row in grouped(cells, lambda cell: cell.label).items():
        alike = len({*map(counted, row)}) == 1
        for cell in (cell for cell in row if counted(cell) != usual):
            exceptions[f"{label}{'' if alike else f' on {cell.board.label}'} has {counted(cell)}"] = None
    return f"Each {noun} has {usual}" + (f", but {'; '.join(exceptions)}." if exceptions else ".")


def _score(cell: Cell, decimals: int | None = None, bold: bool = False) -> Text:
    contender, runs = cell.contender, cell.contender.runs
    note = f"{len(cell.runs)} of {len(contender.seeds)}"
    if contender.tuned:
        finished = sum(run.finished for run in runs)
        note += f"; {len(contender.trials)} trials"
        note += f", {finished} of {len(runs)} runs" if finished < len(runs) else ""
        if len(contender.seeds) < 2 and not cell.runs:
            return Text("cross-fitting needs 2 seeds", f"{len(contender.trials)} trials")
    dagger = "†" if cell.runs and not cell.complete else ""
    return Text(interval(cell.estimate, decimals) + dagger, note, bold)


def _p_value(p: float) -> str:
    return "n/a" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _names(cell: Cell) -> dict[str, object]:
    return {"environment": cell.board.label, "agent": cell.label}


def _record(cell: Cell) -> dict[str, object]:
    counts = {"finished": len(cell.runs), "planned": len(cell.contender.seeds)}
    return _names(cell) | {"metric": cell.board.metric} | bounds(cell.estimate) | counts
