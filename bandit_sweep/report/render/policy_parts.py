"""What a log's policies do, in the user's own columns, and how their lifts change over time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bandit_sweep.core.evaluations import SINGLE_ARM
from bandit_sweep.report.analysis.evaluations import OfflineScoreboard
from bandit_sweep.report.analysis.lifts import LOGGING_POLICY
from bandit_sweep.report.analysis.scores import Cell
from bandit_sweep.report.analysis.verdict import Verdict
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet
from bandit_sweep.report.render.figures import Pens
from bandit_sweep.report.render.style import Pen
from bandit_sweep.report.render.table_formats import ReportTable

_AGENTS = 3  # the best so many are shown
_ARMS = 8  # that a row of the page lists
_PERIODS = 10
_ARM_PEN = Pen("0.3", (0, (4, 1.5)), "s")


def policy_tables(verdicts: list[Verdict]) -> list[ReportTable]:
    shares: list[tuple[str, str, dict[str, float]]] = []
    segments: list[dict[str, Any]] = []
    for verdict in verdicts:
        log, cells = verdict.board.label, _shown(verdict)
        for cell in cells:
            found, is_arm = cell.first_run.record["policy"], cell is verdict.board.single_arm
            shares.append((log, cell.label, found[f"{SINGLE_ARM}shares" if is_arm else "shares"]))
            if not is_arm:
                segments += [_segment(log, cell.label, **segment) for segment in found["segments"]]
        if cells:
            shares.append((log, LOGGING_POLICY, cells[0].first_run.record["policy"]["logged_shares"]))
    return [_shares_table(shares), _segments_table(segments)]


def period_figure(verdicts: list[Verdict], pens: Pens) -> Iterator[Sheet]:
    panels = []
    for verdict in verdicts:
        board, cells = verdict.board, _shown(verdict)
        if not (cells and isinstance(board, OfflineScoreboard) and len(board.log.periods) > 1):
            continue
        names, first = board.log.periods, board.log.counted_from
        edges = _edges(len(names), first)
        lines = []
        for cell in cells:
            lifts = board.lifts_by_period(cell)
            assert lifts
            lifts = lifts.merged(edges[:-1])
            means = np.where(lifts.counts > 0, lifts.means, np.nan)
            errors = 1.96 * np.sqrt(
                lifts.variances.clip(min=lifts.merged([0]).variances) / lifts.counts.clip(min=1)
            )
            lines.append(
                Series(
                    cell.label, pens.get(cell.label, _ARM_PEN), (edges[:-1] + edges[1:]) / 2, means, errors
                )
            )
        draw = partial(_draw, lines=lines, names=list(names), first=first)
        x_label = "time" if board.log.timed else "place in the file"
        panels.append(
            Panel(board.title, x_label, f"lift in {board.log.reward_name}", draw, lines, (3.4, 2.3))
        )
    if panels:
        caption = (
            f"Lift over the {LOGGING_POLICY} of each period, with 95% intervals, less any daily or weekly "
            "pattern. Periods have equal numbers of events. Any on grey came before a change, and do not "
            "count."
        )
        yield Sheet("lift_by_period", caption, panels)


def _shown(verdict: Verdict) -> list[Cell]:
    """The one to ship, and then the best agents and the best single arm."""
    arm = verdict.board.single_arm
    cells = [verdict.shipped, *(lift.cell for lift in verdict.lifts[:_AGENTS]), arm]
    return list(dict.fromkeys(filter(None, cells))) if arm and verdict.decision else []


def _segment(log: str, agent: str, rule: str, share: float, arm: str, arm_share: float) -> dict[str, Any]:
    return {
        "environment": log,
        "agent": agent,
        "segment": rule or "everyone",
        "events": share,
        "arm": arm,
        "share": arm_share,
    }


def _shares_table(shares: list[tuple[str, str, dict[str, float]]]) -> ReportTable:
    rows, records = [], []
    for log, agent, by_arm in shares:
        ranked = sorted(by_arm.items(), key=lambda pair: -pair[1])
        more = f" and {len(ranked) - _ARMS:,} more" if len(ranked) > _ARMS else ""
        rows.append([log, agent, "; ".join(f"{arm} {share:.1%}" for arm, share in ranked[:_ARMS]) + more])
        records += [{"environment": log, "agent": agent, "arm": arm, "share": share} for arm, share in ranked]
    caption = "The share of the events that count in which each policy takes each arm."
    return ReportTable("policy_arms", caption, ["environment", "agent", "arms"], rows, records, wraps=True)


def _segments_table(records: list[dict[str, Any]]) -> ReportTable:
    rows = [
        [
            one["environment"],
            one["agent"],
            f"{one['events']:.0%}",
            f"{one['share']:.0%}",
            one["arm"],
            one["segment"],
        ]
        for one in records
    ]
    caption = (
        "A summary of each agent's policy: the segments in which it chooses differently, their share of "
        "the events, and how often it takes its usual arm there. Unless that agent is shipped, the "
        "differences may be noise."
    )
    header = ["environment", "agent", "events", "how often", "arm", "segment"]
    return ReportTable("policy_segments", caption, header, rows, records, range(2, 4), wraps=True)


def _edges(periods: int, first: int) -> Any:
    """Of about ten longer periods, of which one begins at the `first` that counts."""
    sides = [(0, first), (first, periods)]
    cuts = [
        np.linspace(low, high, 1 + max(1, round(_PERIODS * (high - low) / periods))) for low, high in sides
    ]
    return np.unique(np.concatenate(cuts).round().astype(int))


def _draw(axes: Axes, lines: list[Series], names: list[str], first: int) -> None:
    drawing.curves(axes, lines)
    axes.axhline(0, color="black", lw=0.7)
    axes.axvspan(0, first, color="0.93", lw=0, zorder=0)
    if first > len(names) / 3:
        place = axes.get_xaxis_transform()
        axes.text(
            first / 2, 0.02, "before the change", transform=place, ha="center", va="bottom", color="0.4"
        )
    axes.set_xlim(0, len(names))
    places = sorted({len(names) * tenths // 10 for tenths in (1, 5, 9)})
    labels = [names[place].replace(" ", "\n") if ":" in names[place] else names[place] for place in places]
    days = [label.partition("\n")[0] for label in labels]
    axes.set_xticks(places, days if len(set(days)) == len(days) else labels)
