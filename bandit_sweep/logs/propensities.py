"""The one test of a log's propensities.

If they are true, nothing that was known before the choice predicts the arm better than they do. So in any
part of the log that the features or the time pick out, an arm's weights, 1 / propensity, sum to about the
number of events that offer it. A part in which they do not shows a logging policy that was targeted or
ramped, or a feature that was recorded after the choice.

A test's score is the logarithm of 1 over Chernoff's bound on its p-value, less that of the number of tests
of its kind.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.logs.bins import Bins, group_means
from bandit_sweep.logs.log import Log
from bandit_sweep.logs.units import shared_choice

Floats = NDArray[np.float64]

_SURE = math.log(100)  # The bounds are loose, so chance passes this far less often than once in a hundred.
_LEAST_ERROR = 0.05  # of a sum of weights: a smaller one does not matter
_MOST_EVENTS, _MOST_CROSSED = 2**21, 2**18  # a longer log is sampled
_CROSSED, _CROSSED_WITH = 4, 40  # the columns that predict the reward best are crossed with so many others
_PREDICTS = 6  # standard errors by which a cut must predict the reward to be tested before all others


class Contradiction(NamedTuple):
    score: float
    where: list[tuple[Bins, NDArray[np.bool_]]]  # the part of the log: some bins of each column
    arm: int
    ratio: float  # how many times as often as its propensities imply the arm was shown there
    is_gap: bool = False  # the propensities may be true, and the arm just had no chance there


def contradiction_in(log: Log, time: Bins) -> Contradiction | None:
    """The plainest. One that needs a single column goes before one that needs two, and a gap goes last."""
    counts, columns = _Counts(log, _MOST_EVENTS), [bins for bins in log.bins if np.ptp(bins.codes)]
    anchors = sorted(map(counts.best_cut, columns), key=lambda anchor: -anchor[0])
    gap = None
    for found in _rounds(log, counts, time, anchors):
        sure = [one for one in found if one.score > _SURE]
        if faults := [one for one in sure if not one.is_gap]:
            return max(faults, key=lambda one: one.score)
        gap = gap or max(sure, key=lambda one: one.score, default=None)
    return gap


def _rounds(
    log: Log, counts: "_Counts", time: Bins, anchors: list[tuple[float, Bins, NDArray[np.bool_]]]
) -> Iterator[list[Contradiction]]:
    """`anchors` has each column's cut that best predicts the reward, the best first."""
    columns = [bins for _, bins, _ in anchors]
    tables = [(bins, counts.of(bins), len(columns)) for bins in columns]
    tables += [(time, counts.of(time), 1)] if time.size > 2 else []
    found = [counts.contrast(bins, table, bins.parts(), tests) for bins, table, tests in tables]
    # A feature that was recorded after the choice gives the reward away, or the arm that paid.
    if anchors and anchors[0][0] > _PREDICTS:
        found.append(counts.contrast(columns[0], tables[0][1], anchors[0][2][None], 1))
    whole = counts.overall()
    # Where the weights vary, a wrong total also shows in the parts.
    yield [one for one in found if counts.is_complete or one.score > whole.score or whole.is_gap]
    yield [whole]
    yield [counts.scatter(bins, table, tests) for bins, table, tests in tables]
    favouring = [counts.favoured(bins, table) for bins, table, _ in tables[: len(columns)]]
    yield [max(favouring, key=lambda pair: pair[0])[1]] if favouring else []

    counts = counts if len(log) <= _MOST_CROSSED else _Counts(log, _MOST_CROSSED)
    others, found = [*columns[:_CROSSED_WITH], time], []
    for _, anchor, best in anchors[:_CROSSED]:
        middle = np.bincount(anchor.codes, minlength=anchor.size).cumsum() <= len(log) / 2
        for side in (best, ~best, middle, ~middle):
            within = side[anchor.codes]
            for bins in (bins for bins in others if bins is not anchor and bins.size > 2):
                one = counts.contrast(bins, counts.of(bins, within), bins.cuts(), 4 * _CROSSED * len(others))
                found.append(one._replace(where=[(anchor, side), *one.where]))
    yield found


class _Counts:
    """Tests tables [3, bins, arms] of the events that offer an arm, its weights, and their squares.

    Events whose unit was given one arm for good count as one together.
    """

    def __init__(self, log: Log, most: int) -> None:
        self._log, self._arms = log, len(log.schema.arm_names)
        self._events: Any = slice(None)
        if len(log) > most:
            self._events = np.sort(np.random.default_rng(0).choice(len(log), most, replace=False))
        self._shown, self._weights = log.shown_arms[self._events], 1 / log.propensities[self._events]
        self._rewards = log.rewards[self._events].astype(np.float64)
        self._shares = np.ones(len(self._shown))
        if log.units is not None and (shared := shared_choice(log, log.units)):
            units = log.units[self._events]
            self._shares /= 1 + shared * (np.bincount(units)[units] - 1)
        # Short runs of one arm do not show above.
        if log.clustering and "neighbours" in log.clustering.causes:
            self._shares = self._shares.clip(max=1 / 3)

        heaviest = np.zeros(self._arms)
        np.maximum.at(heaviest, self._shown, self._weights)
        is_fixed = np.allclose(self._weights, heaviest[self._shown], rtol=0.01)
        # Whether the log tells every arm's propensity in every event, and not only the shown arm's.
        self.is_complete = is_fixed or np.allclose(self._weights, log.on_offer[self._events], rtol=0.05)
        self._heaviest = np.where(is_fixed & (heaviest > 0), heaviest, heaviest.max())

    def of(self, bins: Bins, within: NDArray[np.bool_] | None = None) -> Floats:
        codes = bins.codes[self._events].astype(np.int64)
        shares = self._shares if within is None else self._shares * within[self._events]
        weighted = shares * self._weights
        sums = [self._by_cell(codes, bins.size, values) for values in (weighted, weighted * self._weights)]
        return np.stack([self._log.offers(self._events, codes, bins.size, shares), *sums])

    def best_cut(self, bins: Bins) -> tuple[float, Bins, NDArray[np.bool_]]:
        """By how many standard errors the cut that best predicts the reward does so."""
        codes, errors, cuts = bins.codes[self._events], self._rewards - self._rewards.mean(), bins.cuts()
        sizes, sums = (cuts @ np.bincount(codes, values, bins.size) for values in (None, errors))
        scores = np.abs(sums) / np.sqrt((errors.var() * sizes * (1 - sizes / len(codes))).clip(min=1e-300))
        scores *= (sizes > 0) & (sizes < len(codes))
        return float(scores.max()), bins, cuts[scores.argmax()]

    def overall(self) -> Contradiction:
        """Each arm's share of the whole log."""
        table = self.of(Bins("", np.zeros(len(self._log), np.uint8), [], True))
        evidence, ratios = self._evidence(table)
        evidence *= (np.abs(ratios - 1) >= _LEAST_ERROR) & (not self._log.source.fixed)
        return self._strongest(evidence, evidence * (ratios > 1), ratios, 1)[1]

    def contrast(self, bins: Bins, table: Floats, parts: NDArray[np.bool_], tests: int) -> Contradiction:
        """Each arm's share of each of the `parts`, against its share of the rest. Of the two, the side that
        strays more is named."""
        (inside, own), (outside, other) = (
            self._evidence(side @ table) for side in (1.0 * parts, 1.0 * ~parts)
        )
        evidence = inside + outside - self._evidence(table.sum(1, keepdims=True))[0]
        evidence *= np.abs(own - other) >= _LEAST_ERROR
        excess = np.maximum(inside * (own > 1), outside * (other > 1))
        (part, arm), found = self._strongest(evidence, excess, own, tests)
        if inside[part, arm] >= outside[part, arm] or not parts[part, 0]:  # A band is easier to read.
            return found._replace(where=[(bins, parts[part])])
        return found._replace(where=[(bins, ~parts[part])], ratio=float(other[part, arm]))

    def scatter(self, bins: Bins, table: Floats, tests: int) -> Contradiction:
        """Pearson's test of all the bins together, of which each may stray too little to show."""
        offers, sums, _ = table
        totals = table.sum(1, keepdims=True).clip(min=1e-300)
        expected, scale = offers * totals[1] / totals[0], totals[2] / totals[1]
        common = (expected >= 5 * scale) & self.is_complete
        squares = common * (sums - expected) ** 2 / (expected * scale).clip(min=1e-300)
        freedom = max((common * (1 - 1 / scale)).sum(), 1)
        excess = max(squares.sum() - freedom, 0)
        matters = excess > _LEAST_ERROR**2 / 4 * (common * expected / scale).sum()
        score = matters * (excess - freedom * math.log1p(excess / freedom)) / 2 - math.log(tests)
        return self._in_cell(score, bins, table, squares)

    def favoured(self, bins: Bins, table: Floats) -> tuple[float, Contradiction]:
        """Whether arms are shown too often just where they seem to pay, which is what would bias a verdict.

        It also gives how clearly they seem to pay there, by which one column is chosen for this test.
        """
        codes, (offers, sums, squares) = bins.codes[self._events].astype(np.int64), table
        errors = self._rewards
        for groups in (codes, self._shown):
            errors = errors - group_means(groups, errors)
        sizes, paid = (self._by_cell(codes, bins.size, values) for values in (None, errors))
        noise = np.bincount(codes, errors**2, bins.size) / sizes.sum(1).clip(min=1)
        clarity = paid / np.sqrt(sizes * noise.clip(min=errors.var())[:, None]).clip(min=1e-300)
        gains = np.where((clarity > 3) & (sizes >= 5), paid / sizes.clip(min=1), 0)
        excess = gains * (sums - offers)
        variance = (gains**2 * (squares - sums)).sum()
        matters = excess.sum() > _LEAST_ERROR / 2 * (gains * offers).sum()
        score = excess.sum() ** 2 / max(variance, 1e-300) / 2 if matters else 0
        return float((clarity**2)[gains > 0].sum()), self._in_cell(score, bins, table, excess)

    def _by_cell(self, codes: NDArray[Any], size: int, values: Floats | None) -> Floats:
        cells = np.bincount(codes * self._arms + self._shown, values, size * self._arms)
        return cells.reshape(size, -1).astype(np.float64, copy=False)

    def _evidence(self, table: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood ratio against each sum of weights being right, and its ratio to the offers.

        A sum counts as binomial, with showings of the one weight that gives its variance. What it falls short
        by counts as showings of the heaviest weight, as the log may just happen to lack a few of those.
        """
        offers, sums, squares = table.clip(min=1e-100)
        short = (offers - sums).clip(min=0)
        scale = ((squares + short * self._heaviest) / (sums + short)).clip(min=1.0001)
        shown = np.minimum(sums / scale, offers)
        unshown = (offers - shown).clip(min=1e-100)
        evidence = shown * np.log(shown * scale / offers) + unshown * np.log(
            unshown / offers / (1 - 1 / scale)
        )
        return evidence, sums / offers

    def _strongest(
        self, evidence: Floats, excess: Floats, ratios: Floats, tests: int
    ) -> tuple[Any, Contradiction]:
        """An arm may fall short because it had no chance. So unless the log tells all propensities, a fault
        also takes evidence of an `excess`, with an allowance for the parts in which that is sought."""
        scores = evidence - math.log(evidence.size * tests)
        faults = scores > _SURE
        faults &= self.is_complete | (excess > _SURE + math.log(tests * (1 + faults.sum())))
        place = np.unravel_index(np.where(faults | ~faults.any(), scores, -np.inf).argmax(), scores.shape)
        return place, Contradiction(
            float(scores[place]), [], int(place[1]), float(ratios[place]), not faults.any()
        )

    def _in_cell(self, score: float, bins: Bins, table: Floats, strays: Floats) -> Contradiction:
        """Names the bin and the arm that stray most."""
        place, arm = np.unravel_index(strays.argmax(), strays.shape)
        ratio = table[1, place, arm] / max(table[0, place, arm], 1e-300)
        return Contradiction(score, [(bins, np.arange(bins.size) == place)], int(arm), float(ratio))
