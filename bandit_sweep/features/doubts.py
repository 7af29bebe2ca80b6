"""Warnings about a table that was read without fault, but would probably mislead."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.features.kind import Column

_SAMPLE = 20_000  # rows


def rare_classes(key: str, column: Column) -> list[str]:
    """Totals, repeated headers, slips and measurements all show as classes with hardly any rows."""
    names, rows = list(column.levels or ()), len(column.values)
    counts = np.bincount(column.values, minlength=len(names))
    least = max(min(5, rows / 20), rows / len(names) / 100)  # five, or a hundredth of an even share
    if sum(bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in names) > 50:
        least = max(least, rows / 50)  # fractions spread a measurement thinly however many rows there are
    rare = np.flatnonzero(counts < least)
    if not len(rare):
        return []
    return [
        f"{key}={column.name}: {len(rare):,} of its {len(names):,} arms {'have' if len(rare) > 1 else 'has'} "
        f"hardly any rows ({listed([names[code] for code in rare])}). Remove the rows of any that is no real "
        "choice, such as a total or a slip; if the column is a measurement, group its values"
    ]


def leakage(features: Sequence[Column], answers: NDArray[Any], answer: str, doubt: float = 0.05) -> list[str]:
    """A feature decides the answer if, once the rows are sorted by it, neighbours all but always agree:
    they differ in at most the share `doubt` of the cases in which they would by chance."""
    rows = np.random.default_rng(0).permutation(len(answers))[:_SAMPLE]  # so ties keep no order of the file's
    answers = answers[rows]
    counts = np.unique(answers, return_counts=True)[1]
    least = len(counts) - 1  # changes of answer between neighbours: in the best order, and in a random one
    by_chance = len(rows) - (counts**2).sum() / len(rows)
    if by_chance - least < 20:
        return []
    warnings = []
    for feature in features:
        if feature.kind:  # only numbers and categories have an order that means something
            continue
        in_order = answers[np.argsort(feature.values[rows], kind="stable")]
        if (in_order[1:] != in_order[:-1]).sum() - least <= doubt * (by_chance - least):
            warnings.append(
                f"column {quoted(feature.name)} alone all but decides {answer}: unless it is known before "
                "the choice, leave it out of env.features, or in a table add it to env.ignore"
            )
    return warnings


def sorted_warnings(by: str, values: NDArray[Any]) -> list[str]:
    """For rows played in the file's order: neighbours are far more alike than chance would make them."""
    centred = values - values.mean()
    if len(values) < 20 or centred[1:] @ centred[:-1] <= 0.5 * (centred @ centred):
        return []
    return [
        f"the file seems sorted by {by}, and env.shuffle=false keeps that order, which says little about "
        "live use: set env.shuffle=true"
    ]
