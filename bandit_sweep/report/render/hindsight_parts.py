"""What a live report says of the best single arm: its row, and whether context helped."""

import math
from collections.abc import Iterator

from bandit_sweep.report.analysis.evaluations import BEST_SINGLE_ARM
from bandit_sweep.report.analysis.hindsight import HindsightArm
from bandit_sweep.report.analysis.scores import Scoreboard
from bandit_sweep.report.analysis.verdict import Verdict, listed
from bandit_sweep.report.render.table_formats import Text, bounds, decimals_for, interval

CAPTION = "The best single arm is each seed's best in hindsight. It is a reference, and is not ranked."


def add_hindsight_arms(
    verdicts: list[Verdict], columns: dict[Scoreboard, dict[str, Text]], records: list[dict[str, object]]
) -> None:
    """Adds their row to the verdict's table and to its CSV."""
    for arm in filter(None, (verdict.hindsight for verdict in verdicts)):
        board = arm.board
        planned = len({seed for cell in board.cells for seed in cell.contender.seeds})
        decimals = decimals_for([cell.estimate.mean for cell in board.cells])
        note = f"{len(arm.by_seed)} of {planned}"
        columns[board][BEST_SINGLE_ARM] = Text(interval(arm.estimate, decimals), note)
        like = next(record for record in records if record["environment"] == board.label)
        counts = {"finished": len(arm.by_seed), "planned": planned, "trials": ""}
        marks = {"complete": len(arm.by_seed) == planned, "best": False, "ship": False}
        records.append(like | {"agent": BEST_SINGLE_ARM} | bounds(arm.estimate) | counts | marks)


def whether_context_helped(verdicts: list[Verdict], in_brief: bool) -> Iterator[str]:
    """A sentence for each environment, or `in_brief` one for all."""
    arms = [verdict.hindsight for verdict in verdicts if verdict.hindsight and verdict.hindsight.gap]
    if not in_brief:
        yield from (f"{arm.board.title}: {sentence(arm)}" for arm in arms)
    elif arms:
        others = [arm.board.title for arm in arms if not _context_helped(arm)]
        yield (
            f"Context helped in {len(arms) - len(others)} of {len(arms)} environments, where the best agent "
            f"beat the {BEST_SINGLE_ARM}." + (f" That is not shown in {listed(others)}." if others else "")
        )


def sentence(arm: HindsightArm) -> str:
    assert arm.gap
    cell, difference, sign = arm.gap
    rival = f"the {BEST_SINGLE_ARM}" + (f" ({arm.name})" if arm.name else "")
    size = interval(difference._replace(mean=abs(difference.mean)))
    amount = f"{size} {'less' if difference.mean < 0 else 'more'}" if difference.mean else "the same"
    fact = f"{cell.label} has {amount} regret {'than' if difference.mean else 'as'} {rival}"
    if _context_helped(arm):
        return f"Context helped: {fact}."
    if sign < 0:
        return f"Context is not shown to help: {fact}, but {arm.why_not_the_context}."
    if difference.mean >= 0:
        return f"Context is not shown to help in {arm.board.horizon:,} rounds: {fact}."
    doubt = "one seed gives no test" if math.isnan(difference.error) else "that may be chance"
    return f"Cannot tell whether context helped: {fact}, but {doubt}."


def _context_helped(arm: HindsightArm) -> bool:
    return bool(arm.gap and arm.gap.sign < 0 and not arm.why_not_the_context)
