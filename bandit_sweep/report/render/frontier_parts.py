"""The frontier's figure and tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from bandit_sweep.report.analysis.frontier import BLIND_MIX, ROUTERS, SHARES, Frontier, Point
from bandit_sweep.report.analysis.grouping import show
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet
from bandit_sweep.report.render.figures import MOST_LINES, Pens
from bandit_sweep.report.render.style import DASHES, GREY, MARKERS, Pen
from bandit_sweep.report.render.table_formats import ReportTable, bounds, decimals_for, interval

_WIDE = 30  # Costs that differ by more than that factor get a logarithmic axis.
_PENS = dict(
    zip(
        ROUTERS.values(),
        [Pen("black", DASHES[3], ""), Pen("black", DASHES[2], ""), Pen(GREY, DASHES[1], "")],
        strict=True,
    )
)


def frontier_tables(frontiers: Sequence[Frontier]) -> Iterator[ReportTable]:
    yield from (table for table in (_points_table(frontiers), _summary_table(frontiers)) if table.rows)


def _points_table(frontiers: Sequence[Frontier]) -> ReportTable:
    rows, records = [], []
    for frontier in frontiers:
        agents = [point for points in frontier.agents.values() for point in points]
        for point in [*agents, *frontier.models, *frontier.references()]:
            (weight, budget), gain = point.spending or (None, None), frontier.over_blind_mix(point)
            records.append(
                {"environment": frontier.title, "agent": point.label, "kind": point.kind}
                | {
                    "reward": point.reward.mean,
                    "cost": point.cost.mean,
                    "budget": budget,
                    "cost_weight": weight,
                }
                | _ends("reward", point.reward)
                | {"cost_low": point.cost_span.low, "cost_high": point.cost_span.high}
                | {"over_blind_mix": gain.mean, **_ends("over_blind_mix", gain)}
                | {"seeds": len(point.by_seed), "complete": point.complete}
            )
            if point.kind == "agent":
                names = [frontier.title, point.label + "†" * (not point.complete)]
                limits = [show(budget) if budget is not None else "", show(weight) if weight else ""]
                decimals = decimals_for([point.reward.mean])
                numbers = [
                    interval(point.reward, decimals),
                    f"{point.cost.mean:.4g}",
                    interval(gain, decimals),
                ]
                rows.append([*names, *limits, *numbers])
    caption = (
        "Means over all rounds, learning included, ± the 95% interval over seeds. The blind mix is the best "
        "random mix of arms for that budget, or without one for that cost. The CSV also has the arms and the "
        "references."
    ) + " † Incomplete." * any(not record["complete"] for record in records)
    header = ["environment", "agent", "budget", "weight", "reward", "cost", f"over the {BLIND_MIX}"]
    return ReportTable("frontier", caption, header, rows, records, range(2, 7), folded=len(rows) > 20)


def _summary_table(frontiers: Sequence[Frontier]) -> ReportTable:
    rows, records = [], []
    for frontier in frontiers:
        for label, aiq, savings, is_cut_short in frontier.summaries:
            rows.append([frontier.title, label + " *" * is_cut_short, interval(aiq), *map(_percent, savings)])
            records.append(
                {"environment": frontier.title, "agent": label, "aiq": aiq.mean, **_ends("aiq", aiq)}
            )
            for name, saving in zip(("cost_saved", "cost_saved_at_95"), savings, strict=True):
                mean, low, high = saving.within(-math.inf, 1)
                records[-1] |= {name: mean, f"{name}_low": low, f"{name}_high": high}
            records[-1]["cut_short"] = is_cut_short
    caption = (
        "AIQ is the mean height of the upper hull of a row's points and the cheapest arm, over the costs "
        "from the cheapest arm's to the dearest's. The cost saved is a share of the best arm's, where the "
        f"hull first reaches that arm's reward, or {SHARES[1]:.0%} of it. Intervals are 95%, over seeds."
    )
    if any(record["cut_short"] for record in records):
        caption += (
            " * Understated, as its hull is flat beyond its highest budget. Add env.budget=null to the sweep."
        )
    header = ["environment", "agent", "AIQ", "cost saved", f"at {SHARES[1]:.0%}"]
    return ReportTable("aiq", caption, header, rows, records, range(2, 5))


def _ends(name: str, estimate: Estimate) -> dict[str, float]:
    return {f"{name}_{end}": value for end, value in bounds(estimate).items() if end != "mean"}


def _percent(share: Estimate) -> str:
    if math.isnan(share.mean):
        return "not reached"
    return f"{interval(share._replace(mean=100 * share.mean, error=100 * share.error), 0)}%"


def frontier_figures(frontiers: Sequence[Frontier], pens: Pens) -> Iterator[Sheet]:
    for frontier in (one for one in frontiers if len(one.agents) <= MOST_LINES):
        agents = [_series(label, pens[label], points) for label, points in frontier.agents.items()]
        shown = frontier.models if len(frontier.models) <= len(MARKERS) else []
        models = [
            _series(one.label, Pen(GREY, "-", mark), [one]) for one, mark in zip(shown, MARKERS, strict=False)
        ]
        costs = np.concatenate([line.x for line in agents + models])
        log = bool(0 < _WIDE * costs.min() < costs.max())
        references = {label: _reference(frontier, label, costs.max(), log) for label in frontier.hulls}
        draw = partial(_draw, lines=[*references.values(), *models, *agents], log=log)
        whole = Panel(
            frontier.title, "mean cost", "mean reward", draw, [*agents, *references.values(), *models]
        )
        panels = [replace(whole, size=(3.3, 2.6), slack=1.2)]
        near = np.concatenate([line.y for line in [*agents, *[*references.values()][:2]]])
        every = np.concatenate([line.y for line in [*agents, *models, *references.values()]])
        if 0 < 2 * (spread := np.ptp(near)) < np.ptp(every):
            limits = near.min() - spread / 10, near.max() + spread / 10
            panels.append(replace(panels[0], title="close up", draw=partial(draw, limits=limits)))
        caption = (
            f"{frontier.title}: a point for each budget or weight, with 95% intervals over seeds. The blind "
            "mix ignores the context, and knows each arm's means. The full-information router is a ridge "
            "regression that is shown every reward, cross-validated. The oracle knows each round's."
        )
        yield Sheet("frontier" if len(frontiers) == 1 else f"frontier_{frontier.title}", caption, panels)


def _series(label: str, pen: Pen, points: list[Point]) -> Series:
    figures = sorted((*point.cost_span, point.reward.mean, point.reward.half_width) for point in points)
    costs, low, high, rewards, half_widths = np.array(figures).T
    errors = costs - low, high - costs, half_widths
    label += "" if all(point.complete for point in points) else " [incomplete]"
    return Series(label, pen._replace(marked=True), costs, rewards, np.array(errors))


def _reference(frontier: Frontier, label: str, dearest: float, log: bool) -> Series:
    """It goes on to the `dearest` point, and on a logarithmic axis it cannot begin at 0."""
    corners, rewards = frontier.mean_hull(label).T
    costs = np.r_[corners.clip((corners[0] or dearest / 1e4) * log), max(corners[-1], dearest)]
    return Series(
        label, _PENS[label], costs, np.asarray(np.interp(costs, corners, rewards)), np.full((3, 1), math.nan)
    )


def _draw(axes: Axes, lines: Sequence[Series], log: bool, limits: tuple[float, float] | None = None) -> None:
    drawing.dotted_lines(axes, lines, log, straight_in_x=True)
    if limits:
        axes.set_ylim(limits)
