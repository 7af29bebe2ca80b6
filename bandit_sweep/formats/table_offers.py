"""The arms on offer in each row of a table: those that `env.offered` lists, and that have a reward there."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.messages import count
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.names import NameIndex
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.offers import read_offers

Mask = NDArray[np.bool_]  # [rows, arms]

_PERIOD = 20  # rows. An arm whose offers change less often than that, and seldom, comes and goes with time.


def offers_of(
    table: RawTable, arms: list[str], has_reward: Mask | None, listing: Cells | None, warnings: list[str]
) -> Mask:
    """`listing` is the column `env.offered`. With neither it nor rewards, the result is just True."""
    offered = np.ones((1, len(arms)), bool) if has_reward is None else has_reward
    if never := _never_in(offered, arms):
        raise InputError(
            f"{table.title}: {listed(never)} has no reward in any row: take it out of env.rewards"
        )
    if empty := int(np.count_nonzero(~offered)):
        table.notice(f"{count(empty, 'empty reward')}, where that arm is not on offer")
    if listing is None:
        return offered
    offers = read_offers(listing, NameIndex(arms), per_arm=False)
    offered = offered & (offers.pools >= 0)[offers.pool_of]
    if not (has_arm := offered.any(1)).all():
        row = int(has_arm.argmin())
        fault = "only arms whose reward is empty" if offers.offers_any()[row] else "no arm"
        raise InputError(
            f"{listing.place(row)} offers {fault}. env.offered lists those on offer, as a list or joined "
            f"by |, and the arms are {listed(arms)}"
        )
    if offers.unknown:
        warnings.append(
            f"column {quoted(listing.name)} offers {listed(offers.unknown)}, which is passed over, as the "
            f"arms are {listed(arms)}"
        )
    if never := _never_in(offered, arms):
        warnings.append(f"column {quoted(listing.name)} never offers {listed(never)}")
    return offered


def _never_in(offered: Mask, arms: list[str]) -> list[str]:
    return [arms[arm] for arm in np.flatnonzero(~offered.any(0))]


def shuffled_offers(offered: Mask | None, arms: Sequence[str]) -> list[str]:
    """A warning for rows that are to be shuffled, if their order seems to tell when an arm came or went."""
    if offered is None:
        return []
    changes, rarer = (offered[1:] != offered[:-1]).sum(0), np.minimum(offered.sum(0), (~offered).sum(0))
    timed = [arm for arm, own, rows in zip(arms, changes, rarer, strict=True) if 0 < _PERIOD * own <= rows]
    advice = "but the rows are shuffled. To add or withdraw an arm midway, set env.shuffle=false"
    return [f"the file offers {listed(timed)} only in some stretches of its rows, {advice}"] if timed else []
