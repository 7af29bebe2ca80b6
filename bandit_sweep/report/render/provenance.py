"""Where the results came from, and what a reader should know before trusting them."""

from collections import Counter

from bandit_sweep.report.analysis.fairness import tuning_warnings
from bandit_sweep.report.analysis.grouping import StoredRun, grouped, show
from bandit_sweep.report.analysis.scores import Scoreboard
from bandit_sweep.report.render.table_formats import ReportTable


def cautions(boards: list[Scoreboard]) -> list[str]:
    runs, found = all_runs(boards), []
    if unfinished := Counter(run.status for run in runs if not run.finished):
        counts = ", ".join(f"{count:,} {status}" for status, count in unfinished.items())
        found.append(f"{len(runs) - unfinished.total():,} of {len(runs):,} runs finished ({counts}).")
    if samples := [board.label for board in boards if board.description.data.sample]:
        found.append(f"Only a sample, or not the publisher's own file: {'; '.join(samples)}.")
    sources = [run.record["sources"] or {"bandit_sweep": run.record["code"]} for run in runs]
    digests = {source for of_run in sources for source in of_run.items()}
    for module, versions in Counter(module for module, _ in sorted(digests)).items():
        if versions > 1:
            found.append(
                f"These runs were played by {versions} versions of the code of {module} (see Settings). "
                "Runs of different versions are never averaged, but they are compared."
            )
    for board in boards:
        for cell in board.cells:
            if ragged := sum(len(trial.runs) < len(cell.contender.seeds) for trial in cell.contender.trials):
                found.append(
                    f"{cell.label} on {board.label}: {ragged} trials were not planned on every seed, and a "
                    "setting can be chosen only where it ran on all the other seeds."
                )
    if any(cell.contender.swept.keys() - {"code"} for board in boards for cell in board.cells):
        found.append(
            "Settings that were swept by hand have a row each. The best of an agent's rows flatters it: "
            "for one fair score an agent, use tune=true."
        )
    return found + tuning_warnings(boards)


def footnotes(boards: list[Scoreboard]) -> dict[str, str]:
    """The notes under the verdict, keyed by the names of the environments that each applies to."""

    def footnote(board: Scoreboard) -> str:
        return (f"{board.extent} " if board.horizon else "") + board.description.data.preprocessing

    return {"; ".join(one.label for one in same): text for text, same in grouped(boards, footnote).items()}


def commands(boards: list[Scoreboard]) -> list[str]:
    return list(dict.fromkeys(run.record["provenance"]["command"] for run in all_runs(boards)))


def versions(boards: list[Scoreboard]) -> dict[str, str]:
    found: dict[str, dict[str, None]] = {}
    for run in all_runs(boards):
        machine = {key: run.record[key] for key in ("device", "backend") if run.record.get(key)}
        for name, version in (run.record["provenance"]["versions"] | machine).items():
            found.setdefault(name, {})[str(version)] = None
    return {name: " and ".join(seen) for name, seen in found.items()}


def provenance_tables(boards: list[Scoreboard]) -> dict[str, ReportTable]:
    tables = {"Data": _data(boards), "Settings": _settings(boards), "Failures": _failures(boards)}
    return {title: table for title, table in tables.items() if table.rows}


def all_runs(boards: list[Scoreboard]) -> list[StoredRun]:
    return list(dict.fromkeys(run for board in boards for run in board.problem.runs))


def _data(boards: list[Scoreboard]) -> ReportTable:
    origins = {True: "the publisher's", False: "not the publisher's", None: ""}
    rows = []
    for board in boards:
        data = board.description.data
        size = "" if data.rows is None else f"{data.rows:,}"
        flag = "sample" if data.sample else ""
        for file in data.files or [{"name": "no file", "sha256": data.checksum}]:
            origin = ", ".join(filter(None, [flag, origins[file.get("publishers")]]))
            rows.append([board.label, size, file["name"], origin, file["sha256"]])
    caption = "The files that were read. Rows are the environment's, over all its files."
    header = ["environment", "rows", "file", "origin", "SHA-256"]
    return ReportTable("data", caption, header, rows, numeric=range(1, 2))


def _settings(boards: list[Scoreboard]) -> ReportTable:
    def spelt(settings: dict[str, object]) -> str:
        return " ".join(f"{key}={show(value)}" for key, value in settings.items() if "._target_" not in key)

    rows = [[board.label, "", spelt(board.problem.runs[0].problem_settings())] for board in boards]
    cells = [cell for board in boards for cell in board.cells]
    alike = grouped(cells, lambda cell: (cell.label, spelt(dict(cell.contender.fixed))))
    for (label, text), same in alike.items():
        where = "all" if len(same) == len(boards) else "; ".join(cell.board.label for cell in same)
        rows.append([where, label, text])
    caption, header = "Every setting that was not tuned.", ["environment", "agent", "settings"]
    return ReportTable("settings", caption, header, [row for row in rows if row[2]], folded=True, wraps=True)


def _failures(boards: list[Scoreboard]) -> ReportTable:
    rows = [
        [board.label, cell.label, run.name, str(run.record["error"]).strip().rpartition("\n")[2]]
        for board in boards
        for cell in board.cells
        for run in cell.contender.runs
        if run.status == "failed"
    ]
    caption, header = "The runs that failed, and why.", ["environment", "agent", "run", "error"]
    return ReportTable("failures", caption, header, rows, folded=len(rows) > 10, wraps=True)
