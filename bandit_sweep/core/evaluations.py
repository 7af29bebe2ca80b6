"""The ways in which an agent is judged. Each has one record, which config, results and tracking consult.

`status` imports this file and must start at once, so it loads neither torch nor NumPy.
"""

import math
from collections.abc import Mapping
from typing import Any

from bandit_sweep.core.datasets import ColumnKind, DataDescription, LogSummary

Columns = Mapping[str, Any]  # NumPy arrays, by name
Totals = dict[str, float | None]

SINGLE_ARM = "single_arm_"  # begins the names of the best single arm's terms, which every offline run holds
HINDSIGHT = "best_single_arm"  # the key in a live run's record, where arms last
COST, ROW = "cost", "row"  # columns of a live run whose arms have costs, and of one on a user's table
REFERENCES = "references"  # the key of a frontier's references in the record of a run with costs

_USUAL_COLUMNS: dict[str, ColumnKind] = {"arm": "index", "reward": "reward", "regret": "regret"}
_LIVE_ONLY = dict.fromkeys(
    ("feedback.delay", "feedback.batch", "drift.every"),
    "is a log, of which an agent meets only some events. "
    "Delays, batches and drift are for live environments, such as env=table",
)


class Evaluation:
    name: str  # as in `env.evaluation`
    columns: Mapping[str, ColumnKind]  # all that a run may have, other than those that its agent records
    further_totals: tuple[str, ...] = ()  # beside `rounds`, `reward` and `regret`
    refused_conditions: Mapping[str, str] = {}  # by key: why not, worded to follow the environment's name
    keeps_policy = False  # even without save_policy=true

    def totals(self, columns: Columns, data: DataDescription) -> Totals:
        reward, regret = (float(columns[name].sum(dtype="float64")) for name in ("reward", "regret"))
        return {
            "rounds": len(columns["arm"]),
            "reward": reward,
            "regret": None if math.isnan(regret) else regret,
        }

    def curves(self, summed: Columns, points: Any, data: DataDescription) -> dict[str, Any]:
        """Its curves after `points` rounds each, given those of the columns."""
        return dict(summed)

    def main_curve(self, data: DataDescription) -> str:
        return "regret"


class _Live(Evaluation):
    """Against known mean rewards."""

    name = "live"
    columns = _USUAL_COLUMNS | {"fitted_regret": "regret", "best_arm": "index", "document": "index"}

    def totals(self, columns: Columns, data: DataDescription) -> Totals:
        return super().totals(columns, data) | ({COST: float(columns[COST].sum())} if data.has_costs else {})


class _OnLog(Evaluation):
    """A log knows no regret. Its main curve is `value`, the mean reward so far."""

    columns = _USUAL_COLUMNS | {"event": "index", "unit": "index"}
    refused_conditions = _LIVE_ONLY

    def curves(self, summed: Columns, points: Any, data: DataDescription) -> dict[str, Any]:
        return {name: summed[name] for name in summed if name != "regret"} | {
            "value": summed["reward"] / points
        }

    def main_curve(self, data: DataDescription) -> str:
        return "value"


class _Replay(_OnLog):
    """On the events of a log in which the agent chooses the logged arm."""

    name = "replay"
    columns = _OnLog.columns | {"time_order": "index"}
    further_totals = ("relative_ctr",)

    def totals(self, columns: Columns, data: DataDescription) -> Totals:
        totals: dict[str, Any] = super().totals(columns, data) | {"regret": None}
        known = totals["rounds"] and _has_ratio(data.log)
        ratio = totals["reward"] / totals["rounds"] / data.log.uniform_ctr if known else None
        return totals | {"relative_ctr": ratio}

    def curves(self, summed: Columns, points: Any, data: DataDescription) -> dict[str, Any]:
        curves = super().curves(summed, points, data)
        if _has_ratio(data.log):
            curves["relative_ctr"] = curves["value"] / data.log.uniform_ctr
        return curves

    def main_curve(self, data: DataDescription) -> str:
        return "relative_ctr" if _has_ratio(data.log) else "value"


class _Offline(_OnLog):
    """Frozen, on the events of a log that the agent has not learnt from."""

    name = "offline"
    columns = _OnLog.columns | dict.fromkeys(("logged_reward", "weight", "direct", "shift"), "term")
    columns |= dict.fromkeys((f"{SINGLE_ARM}reward", f"{SINGLE_ARM}weight", f"{SINGLE_ARM}shift"), "term")
    further_totals = ("value", "ips", "snips", "direct")
    refused_conditions = _LIVE_ONLY | {"diagnostics": "is judged offline, where no rounds are played"}
    keeps_policy = True

    def totals(self, columns: Columns, data: DataDescription) -> Totals:
        """`value` is the doubly robust estimate. SNIPS is None if the policy agreed with no event."""
        weights = columns["weight"]
        weighted, total = float(weights @ columns["logged_reward"]), float(weights.sum())
        return super().totals(columns, data) | {
            "value": float(columns["reward"].mean()),
            "ips": weighted / len(weights),
            "snips": weighted / total if total else None,
            "direct": float(columns["direct"].mean()),
        }


def _has_ratio(log: LogSummary) -> bool:
    """Whether a ratio to the uniform policy's mean reward has a meaning, which negative rewards take away."""
    return bool(log.reward_range[0] >= 0 and (log.uniform_ctr or 0) > 0)


LIVE, REPLAY, OFFLINE = _Live(), _Replay(), _Offline()
EVALUATIONS = {one.name: one for one in (LIVE, REPLAY, OFFLINE)}
FURTHER_TOTALS = [name for one in EVALUATIONS.values() for name in one.further_totals]
# An agent's own column cannot have these names: it would be overwritten, or taken for the evaluation's.
RESERVED_NAMES = {"run", "round", "healthy", *FURTHER_TOTALS}.union(
    *(one.columns for one in EVALUATIONS.values())
)
