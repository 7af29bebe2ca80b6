"""summary.csv: a row a planned run. It is derived from the folder and never read back."""

import csv
import io
import json
import re
from typing import Any

from bandit_sweep.config.description import RunDescription, varying
from bandit_sweep.results.folder import Folder, replacing
from bandit_sweep.results.statuses import RunStatus


def summary_table(folder: Folder, runs: list[RunStatus]) -> dict[str, list[Any]]:
    """The summary, column by column, with None for an empty cell."""
    records = [run.record(folder) if run.status == "finished" else {} for run in runs]
    totals = [record.get("totals", {}) for record in records]
    table: dict[str, list[Any]] = {
        "run": [run.name for run in runs],
        "agent": [run.description.agent for run in runs],
        "env": [run.description.env for run in runs],
        "seed": [run.seed for run in runs],
        "status": [run.status for run in runs],
        "rounds": [t.get("rounds", run.description.rounds) for run, t in zip(runs, totals, strict=True)],
        "regret": [total.get("regret") for total in totals],
        "reward": [total.get("reward") for total in totals],
        "seconds": [record.get("seconds") for record in records],
    }
    if any(run.description.evaluation == "replay" for run in runs):
        table["relative_ctr"] = [total.get("relative_ctr") for total in totals]
    cells = {name: _cells(one) for name, one in {r.description.name: r.description for r in runs}.items()}
    keys = sorted(varying(cells.values()))
    return table | {key: [cells[run.description.name].get(key) for run in runs] for key in keys}


def write_summary(folder: Folder, runs: list[RunStatus]) -> None:
    table = summary_table(folder, runs)
    text = io.StringIO()
    rows = [table.keys(), *zip(*table.values(), strict=True)]
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    with replacing(folder.summary) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def _cells(description: RunDescription) -> dict[str, Any]:
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for key, value in (description.settings | description.paths).items()
        if key not in ("agent._target_", "env._target_")
    }


def inert(cell: Any) -> Any:
    """A spreadsheet runs a cell that looks like a formula, unless an apostrophe marks it as text."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
