"""The references of a frontier, on the rounds of one seed. Each is a list of (mean cost, mean reward).

A router here plays the arm on offer with the highest estimate of reward - price * cost, at many prices.
The three differ in their estimates:

    blind_mix         each arm's means, whatever the context
    full_information  ridge regressions that are shown every arm's reward and cost, cross-validated
    oracle            the round's own means and costs
"""

from typing import Any

import numpy as np

from bandit_sweep.core.hulls import upper_hull
from bandit_sweep.engine.ledger import Floats, Ledger

PRICES, FOLDS = 48, 10
PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1, 10)  # times the contexts' sum of squares, for one feature
_MOST_ARMS = 100  # With more, a record lists none.


def references_of(ledger: Ledger) -> dict[str, Any]:
    """For a run's record. `arms` has each one's mean cost, mean reward, and share of the rounds on offer."""
    means, costs = ledger.means[ledger.sampled], ledger.costs[ledger.sampled]
    offered = ledger.offered[ledger.sampled]
    rounds, prices = np.arange(len(means)), _prices(means[offered], costs, offered)
    mean_rewards, mean_costs, shares = (
        *map(ledger.mean_by_arm, (ledger.means, ledger.costs)),
        ledger.offered.mean(0),
    )
    singles = np.column_stack([mean_costs, mean_rewards])[(shares == 1) & ledger.has_lasting_arms].tolist()

    def frontier(rewards: Floats, spent: Floats) -> list[list[float]]:
        hopes = np.where(offered, rewards, -np.inf)
        choices = ((hopes - price * spent).argmax(1) for price in prices)
        return upper_hull([*singles, *([costs[rounds, a].mean(), means[rounds, a].mean()] for a in choices)])

    found: dict[str, Any] = {"oracle": frontier(means, costs)}
    if ledger.contexts is not None:
        found["blind_mix"] = (
            upper_hull(singles) if ledger.offered.all() else frontier(mean_rewards, mean_costs)
        )
        if len(shares) <= _MOST_ARMS:
            found["arms"] = np.column_stack([mean_costs, mean_rewards, shares]).tolist()
        if len(rounds) >= 2 * FOLDS:
            filled = np.where(offered, means, mean_rewards), np.where(offered, costs, mean_costs)
            found["full_information"] = frontier(*(_held_out(ledger.contexts, each) for each in filled))
    return found


def _prices(rewards: Floats, costs: Floats, offered: Any) -> Floats:
    """From one that only breaks ties to one at which the cheapest arm nearly always wins."""
    gaps = (costs - costs.min(1, where=offered, initial=np.inf, keepdims=True))[offered]
    if not (gaps := gaps[gaps > 0]).size:
        return np.zeros(1)
    least, most = np.quantile(gaps, [0.02, 0.98])
    swept = np.geomspace(1e-3 / most, 2 / least, PRICES)
    return np.asarray(np.r_[1e-9 / most, swept, 1e9 / least] * (np.ptp(rewards) or 1))


def _held_out(x: Floats, targets: Floats) -> Floats:
    """Each row's prediction by the other folds' regression, at the penalty with the least such error."""
    x, fold_of = x - x.mean(0), np.arange(len(x)) % FOLDS
    penalties = np.multiply(PENALTIES, np.square(x).sum(0).mean() or 1)
    predicted, gram = np.empty((len(penalties), *targets.shape)), x.T @ x
    for held in (fold_of == fold for fold in range(FOLDS)):
        centre, mean, rows = x[~held].mean(0), targets[~held].mean(0), np.count_nonzero(~held)
        values, vectors = np.linalg.eigh(gram - x[held].T @ x[held] - rows * np.outer(centre, centre))
        pull, rotated = vectors.T @ (x[~held].T @ (targets[~held] - mean)), (x[held] - centre) @ vectors
        predicted[:, held] = mean + rotated @ (pull / (values + penalties[:, None])[..., None])
    return np.asarray(predicted[np.square(predicted - targets).sum((1, 2)).argmin()])
