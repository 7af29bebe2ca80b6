"""summary.csv: a row a planned run. It is derived from the folder and never read back."""

import csv
import io
import json
import re
from typing import Any

from bandit_sweep.config.description import RunDescription, varying
from bandit_sweep.core.evaluations import COST, FURTHER_TOTALS
from bandit_sweep.results.folder import Folder, replacing
from bandit_sweep.results.statuses import RunStatus

COLUMNS = ("run", "agent", "env", "seed", "status", "rounds", "regret", "reward", "seconds")


def summary_rows(folder: Folder, runs: list[RunStatus]) -> list[dict[str, Any]]:
    """All with the same columns, and None for an empty cell."""
    descriptions = {run.description.name: run.description for run in runs}
    cells = {name: _cells(one) for name, one in descriptions.items()}
    totals = {name for one in descriptions.values() for name in one.evaluation.further_totals}
    columns = [*COLUMNS, *(name for name in FURTHER_TOTALS if name in totals)]
    columns += [COST] * any(one.data.has_costs for one in descriptions.values())
    contents = {(repr(one.config["env"]), one.data.checksum) for one in descriptions.values()}
    if len(dict(contents)) < len(contents):  # a file was edited between commands
        columns.append("data_checksum")
    columns += sorted(varying(cells.values()))
    rows = []
    for run in runs:
        record = folder.record(run.name) if run.status == "finished" else run.planned_record()
        row = record | record.get("totals", {}) | cells[run.description.name]
        row |= {"status": run.status, "data_checksum": run.description.data.checksum[:12] or None}
        rows.append({column: row.get(column) for column in columns})
    return rows


def write_summary(folder: Folder, runs: list[RunStatus]) -> None:
    rows, text = summary_rows(folder, runs), io.StringIO()
    csv.writer(text).writerows(
        map(inert, row) for row in [rows[0] if rows else COLUMNS, *map(dict.values, rows)]
    )
    folder.check_in_place()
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
