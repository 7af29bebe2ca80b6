"""What the report says of a log: its baselines, the lifts over the logging policy, and their weights."""

import math
from collections.abc import Iterator

import numpy as np

from bandit_sweep.core.evaluations import OFFLINE
from bandit_sweep.report.analysis.evaluations import LogScoreboard, OfflineScoreboard
from bandit_sweep.report.analysis.lifts import LOGGING_POLICY
from bandit_sweep.report.analysis.scores import Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.report.analysis.verdict import Verdict
from bandit_sweep.report.render.table_formats import ReportTable, Text, bounds, decimals_for, interval

Record = dict[str, object]


def add_baselines(
    verdicts: list[Verdict], columns: dict[Scoreboard, dict[str, Text]], records: list[Record]
) -> None:
    """Adds the best single arm and the logging policy to the verdict's table, and the lifts to its CSV."""
    gains = {(v.board.label, lift.cell.label): lift.gain for v in verdicts for lift in v.candidates}
    for verdict in verdicts:
        board, arm = verdict.board, verdict.board.single_arm
        if not board.logging:
            continue
        rows = [(arm.label, arm.estimate, False, arm is verdict.shipped)] if arm else []
        decimals = decimals_for([cell.estimate.mean for cell in board.cells])
        like = next(record for record in records if record["environment"] == board.label)
        for label, estimate, best, ship in [
            *rows,
            (LOGGING_POLICY, board.logging, verdict.logging_wins, False),
        ]:
            name = verdict.decision.arm_name if verdict.decision and label != LOGGING_POLICY else ""
            columns[board][label] = Text(interval(estimate, decimals), name, best or ship)
            own = {"agent": label, "complete": True, "best": best, "ship": ship, "arm": name}
            records.append(
                like | dict.fromkeys(("finished", "planned", "trials"), "") | own | bounds(estimate)
            )
    if any(verdict.board.logging for verdict in verdicts):
        for record in records:
            gain = gains.get((str(record["environment"]), str(record["agent"])), Estimate(math.nan))
            record |= _lift_bounds(gain) | {"arm": record.pop("arm", "") or math.nan}


def log_tables(verdicts: list[Verdict]) -> list[ReportTable]:
    return [table for table in (_lifts_table(verdicts), _weights_table(verdicts)) if table.rows]


def conclusions(verdicts: list[Verdict]) -> Iterator[str]:
    """For the terminal: each log's verdict in words, and where the policy to ship lies."""
    for verdict in verdicts:
        if isinstance(verdict.board, LogScoreboard):
            yield f"\n{verdict.board.title}: {verdict.sentence}"
        if (path := verdict.policy_file) and path.exists():
            yield f"The policy to ship: {path}"


def _lifts_table(verdicts: list[Verdict]) -> ReportTable:
    rows, records = [], []
    for lift in (lift for verdict in verdicts for lift in verdict.candidates):
        names = {"environment": lift.cell.board.label, "agent": lift.cell.label}
        decimals = decimals_for([lift.cell.board.baseline])
        share = "" if math.isnan(lift.share) else f"{lift.share:+z.1%}"
        rows.append([*names.values(), interval(lift.gain, decimals), share, lift.outcome])
        outcome = {"relative_lift": lift.share, "p_holm": lift.p_value, "verdict": lift.outcome}
        records.append(names | _lift_bounds(lift.gain) | outcome)
    caption = (
        f"Reward an event less the {LOGGING_POLICY}'s, ± the 95% interval of that agent alone. The verdict "
        "is stricter: it has Holm's correction for all the agents on the log."
    )
    header = ["environment", "agent", "lift", "relative", "verdict"]
    return ReportTable("lifts", caption, header, rows, records, range(2, 4))


def _weights_table(verdicts: list[Verdict]) -> ReportTable:
    rows, records = [], []
    for cell in (lift.cell for verdict in verdicts for lift in verdict.lifts):
        if not isinstance(cell.board, OfflineScoreboard):
            continue
        names = {"environment": cell.board.label, "agent": cell.label}
        runs = cell.runs.values()
        means = {name: float(np.mean([run.total(name) for run in runs])) for name in OFFLINE.further_totals}
        decimals = decimals_for([means["value"]])
        mean, largest, effective, _ = cell.board.terms(cell).weights
        estimates = [interval(Estimate(value), decimals) for value in means.values()]
        rows.append([*names.values(), *estimates, f"{mean:.2f}", f"{largest:,.1f}", f"{effective:,.0f}"])
        records.append(
            names | means | {"mean_weight": mean, "largest_weight": largest, "effective_events": effective}
        )
    caption = (
        "The doubly robust value, and three other estimates that should be near it. An event's weight is the "
        f"policy's chance of the shown arm over the {LOGGING_POLICY}'s. The mean weight should be near 1, "
        "and the effective events are what the log is worth for that policy."
    )
    header = [
        "environment",
        "agent",
        "value",
        "IPS",
        "SNIPS",
        "direct",
        "mean weight",
        "largest",
        "effective events",
    ]
    return ReportTable("weights", caption, header, rows, records, range(2, 9))


def _lift_bounds(gain: Estimate) -> Record:
    return dict(zip(("lift", "lift_low", "lift_high"), bounds(gain).values(), strict=True))
