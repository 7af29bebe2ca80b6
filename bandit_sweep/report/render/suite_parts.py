"""The tables and figures that summarise several environments."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from bandit_sweep.report.analysis import aggregates, statistics
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.analysis.leaderboard import Standing
from bandit_sweep.report.analysis.scores import Scoreboard
from bandit_sweep.report.analysis.statistics import Span
from bandit_sweep.report.analysis.suite import Suite, suite_of
from bandit_sweep.report.analysis.verdict import listed
from bandit_sweep.report.render import drawing
from bandit_sweep.report.render.drawing import Panel, Series, Sheet
from bandit_sweep.report.render.figures import MOST_LINES, Pens, dot, further_columns, rows_panel
from bandit_sweep.report.render.table_formats import ReportTable, Text, decimals_for, spanned
from bandit_sweep.report.render.tables import by_environment

RATIO = "regret / best"
BOTH = "95% intervals over environments and seeds"


def leaderboard_parts(findings: Findings) -> Iterator[ReportTable | str]:
    boards, suite, standings = findings.ranked, findings.suite, findings.standings
    if suite is None:
        if sum(board.metric == "regret" and len(board.cells) > 1 for board in boards) > 1:
            yield "No leaderboard: that needs two agents with results in two environments, on shared seeds."
        return
    yield _leaderboard_table(suite, standings)
    if swept := [family.boards[0].label for family in findings.families if family.keys]:
        yield f"An environment whose settings were swept counts once, as {listed(swept, 20)}."
    left_out = {
        "with results in half of the environments or fewer": suite.left_out,
        "as a log has no regret, or as some agent has no result there yet": [
            board.label for board in boards if board not in suite.boards
        ],
        "from the ratios, as the best mean is not positive": [
            board.label for board in suite.boards if board not in suite.ratios
        ],
    }
    yield from (f"Left out, {reason}: {listed(names, 20)}." for reason, names in left_out.items() if names)
    yield _wins_table(standings)


def leaderboard_figures(standings: list[Standing], pens: Pens) -> Iterator[Sheet]:
    if standings:
        columns = {"mean rank": {one.label: one.rank for one in standings}}
        if not math.isnan(standings[0].ratio.mean):
            columns[f"geometric mean of {RATIO}"] = {one.label: one.ratio for one in standings}
        panels = [_spans_panel(name, spans, pens) for name, spans in columns.items()]
        yield Sheet("leaderboard", f"The leaderboard, with {BOTH}; lower is better.", panels)


def mean_time_figures(standings: list[Standing], pens: Pens) -> Iterator[Sheet]:
    timed = [one for one in standings if one.seconds.mean > 0]
    if timed:
        dots = [dot(one.label, pens[one.label], one.seconds) for one in timed]
        panel = rows_panel("", "seconds a run", dots, drawing.bar_rows)
        yield Sheet("time", "Running time, averaged over the environments.", [panel])
    dots = [dot(one.label, pens[one.label], one.rank, one.seconds.mean) for one in timed]
    if 1 < len(dots) <= MOST_LINES:
        panel = Panel(
            "", "seconds a run", "mean rank", partial(drawing.scatter, dots=dots), dots, (5.5, 3), 3.5
        )
        yield Sheet("score_against_time", f"Mean rank, with {BOTH}, against running time.", [panel])


def across_parts(boards: list[Scoreboard], suite: Suite | None, pens: Pens) -> Iterator[ReportTable | Sheet]:
    """Summaries of just these environments, so their intervals are over seeds alone."""
    if suite is None:
        return
    summaries = {
        name: dict(zip(suite.labels, spans, strict=True)) for name, spans in suite.summaries().items()
    }
    yield _summaries_table(suite, summaries)
    panels = [
        _spans_panel(name, dict(sorted(spans.items(), key=lambda item: item[1].mean)), pens)
        for name, spans in summaries.items()
    ]
    yield Sheet("across", "Summaries with 95% intervals over seeds alone; lower is better.", panels)
    if suite.ratios:
        yield from _profiles(suite, pens)
        yield _ratios_table(suite, "ratios", "regret")
    for column, kind in further_columns(boards).items():
        if kind == "regret" and (other := suite_of(boards, column)) and other.ratios:
            yield _ratios_table(other, f"ratios_{column}", column)


def _leaderboard_table(suite: Suite, standings: list[Standing]) -> ReportTable:
    any_failed = any(one.failed for one in standings)
    decimals = decimals_for([one.seconds.mean for one in standings])
    header = ["agent", "mean rank", RATIO, "won-lost", "seconds a run"]
    if any_failed:
        header.append("failed runs")
    rows, records = [], []
    for one in standings:
        won_lost, seconds = f"{one.wins}-{one.losses}", spanned(one.seconds, decimals)
        rows.append([one.label, spanned(one.rank), spanned(one.ratio), won_lost, seconds])
        if any_failed:
            rows[-1].append(f"{one.failed:,} of {one.runs:,}")
        record: dict[str, object] = {"agent": one.label}
        spans = {"mean_rank": one.rank, "regret_over_best": one.ratio, "seconds": one.seconds}
        for name, span in spans.items():
            record |= {name: span.mean, f"{name}_low": span.low, f"{name}_high": span.high}
        counts = {"wins": one.wins, "losses": one.losses, "failed": one.failed, "runs": one.runs}
        records.append(record | counts | {"environments": len(suite.boards)})
    seeds = [regrets.shape[1] for regrets in suite.regrets]
    shared = f"{min(seeds)} to {max(seeds)}" if min(seeds) < max(seeds) else seeds[0]
    caption = (
        f"{len(suite.boards)} environments, each counting equally, on the seeds that all agents share there "
        f"({shared}). Ranks are by mean regret, and {RATIO} is a geometric mean; lower is better. "
        f"In brackets: {BOTH}."
    )
    sources = [checksum for board in suite.boards if (checksum := board.description.data.checksum)]
    if len(set(sources)) < len(sources):
        caption += " Some environments share their data, so the intervals may be too narrow."
    if any_failed:
        caption += " A failed run counts as the highest regret that any run finished with in its environment."
    return ReportTable("leaderboard", caption, header, rows, records, range(1, len(header)))


def _wins_table(standings: list[Standing]) -> ReportTable:
    def entry(one: Standing, rival: Standing) -> Text:
        if rival is one:
            return Text("")
        duel = one.duels[rival.label]
        return Text(f"{duel.wins}-{duel.losses}{'*' if duel.won else ''}", bold=duel.won)

    places = [str(place) for place in range(1, len(standings) + 1)]
    rows = [
        [Text(f"{place}. {one.label}"), *(entry(one, rival) for rival in standings)]
        for place, one in zip(places, standings, strict=True)
    ]
    records = [
        {"agent": one.label, "rival": rival, "wins": duel.wins, "losses": duel.losses, "ties": duel.ties}
        | {"p_holm": duel.p_value}
        for one in standings
        for rival, duel in one.duels.items()
    ]
    caption = (
        "Environments that the row won and lost against the agent of that number, by mean regret. "
        "* More wins than chance gives: a sign test with Holm's correction for all pairs."
    )
    return ReportTable("wins", caption, ["won-lost against", *places], rows, records, range(1, len(rows) + 1))


def _summaries_table(suite: Suite, summaries: dict[str, dict[str, Span]]) -> ReportTable:
    labels = sorted(suite.labels, key=lambda label: summaries["mean rank"][label].mean)
    rows = [[label, *(spanned(spans[label]) for spans in summaries.values())] for label in labels]
    records = [
        {"agent": label, "summary": name} | spans[label]._asdict()
        for name, spans in summaries.items()
        for label in labels
    ]
    caption = (
        f"Over {len(suite.boards)} environments, each counting equally; lower is better. In brackets: a 95% "
        "t interval with a bootstrap standard error over seeds. It speaks only of these environments."
    )
    return ReportTable("across", caption, ["agent", *summaries], rows, records, range(1, 1 + len(summaries)))


def _ratios_table(suite: Suite, name: str, column: str) -> ReportTable:
    columns: dict[Scoreboard, dict[str, Text]] = {board: {} for board in suite.ratios}
    overall, records, least = {}, [], suite.least_ratio
    for row, (label, widening) in enumerate(zip(suite.labels, suite.widenings, strict=True)):
        for board, ratios in suite.ratios.items():
            span = statistics.mean_of(ratios[row], widening).within(least)
            columns[board][label] = Text(spanned(span))
            records.append({"environment": board.label, "agent": label} | span._asdict())
        means = np.array([ratios[row].mean() for ratios in suite.ratios.values()])
        overall[label] = Text(f"{means.mean():,.2f} ({means.std():,.2f})")
    caption = (
        f"Final {column} divided by the environment's best mean, with a 95% Student t interval in that unit. "
        "First come the agent's mean and its standard deviation across environments."
    )
    return by_environment(name, caption, columns, records, first={"mean (s.d.)": overall})


def _profiles(suite: Suite, pens: Pens) -> Iterator[Sheet]:
    if len(suite.rows) > MOST_LINES:
        return
    ratios = list(suite.ratios.values())
    thresholds = np.geomspace(1, max(1.1, 1.05 * max(scores.max() for scores in ratios)), 300)
    no_band = np.full(len(thresholds), math.nan)
    lines = [
        Series(label, pens[label], thresholds, shares, no_band)
        for label, shares in zip(suite.labels, aggregates.profile(ratios, thresholds), strict=True)
    ]
    draw = partial(drawing.curves, lines=lines, limits=(-0.02, 1.02), log=True)
    caption = "Performance profiles: the share of runs whose regret is within a factor of the best mean."
    yield Sheet("profiles", caption, [Panel("", RATIO, "share of runs", draw, lines, (5.5, 3), 3.5)])


def _spans_panel(name: str, spans: dict[str, Span], pens: Pens) -> Panel:
    means = [span.mean for span in spans.values()]
    wide = 0 < 5 * min(means) < max(means) and name != "mean rank"
    dots = [dot(label, pens[label], span) for label, span in spans.items()]
    return rows_panel("", name, dots, partial(drawing.dot_rows, log=wide))
