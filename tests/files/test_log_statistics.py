"""The parts of a log's verdict, each against an independent calculation."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bandit_sweep.core.trends import Trend
from bandit_sweep.data.user_tables.file_settings import PLAIN_CSV
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.kind import Column
from bandit_sweep.features.schema import Schema
from bandit_sweep.features.times import hours_of, read_times, weekdays_of
from bandit_sweep.logs.bins import binned
from bandit_sweep.logs.changes import last_change
from bandit_sweep.logs.log import Log, Source
from bandit_sweep.logs.periods import Periods
from bandit_sweep.logs.propensities import _Counts, contradiction_in
from bandit_sweep.logs.segments import segments_of
from bandit_sweep.logs.units import shared_choice

seeded = settings(derandomize=True, max_examples=40, deadline=None)
SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y/%m/%dT%H:%M:%S.000Z",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d/%m/%y %H:%M:%S",
    "%d %b %Y %H:%M:%S",
    "%B %d, %Y %H:%M:%S",
    "%d-%b-%y %H:%M:%S",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%a, %d %b %Y %H:%M:%S GMT",
]


def cells_of(texts):
    return Cells("when", pa.array(texts), PLAIN_CSV, str)


def log_of(shown, propensities, x, rewards=None):
    rewards = np.random.default_rng(1).integers(2, size=len(shown)) if rewards is None else rewards
    schema, bins = (
        Schema([str(arm) for arm in range(shown.max() + 1)], None),
        [*binned([Column("x", 1.0 * x)])],
    )
    propensities = np.broadcast_to(propensities, len(shown))
    return Log(
        Source([], ""), schema, np.float32(x[:, None]), shown, rewards, propensities, binned_columns=bins
    )


@seeded
@given(st.lists(st.integers(10**9, 2 * 10**9), max_size=5), st.sampled_from(SPELLINGS))
def test_times_are_read_as_python_wrote_them(seconds, spelling):
    seconds = [*seconds, 1_708_871_400]  # On the 25th, the day cannot be taken for the month.
    moments = [datetime.fromtimestamp(one, UTC) for one in seconds]
    clock, instants, stray, _ = read_times(cells_of([moment.strftime(spelling) for moment in moments]))
    assert clock.tolist() == instants.tolist() == seconds and not stray.any()
    assert [*zip(hours_of(clock), weekdays_of(clock), strict=True)] == [
        (one.hour, one.weekday()) for one in moments
    ]


@pytest.mark.parametrize("minutes", [-570, -60, 0, 345])
def test_a_zone_orders_the_events_but_leaves_the_hour(minutes):
    moment = datetime(2024, 2, 29, 23, 30, tzinfo=timezone(timedelta(minutes=minutes)))
    clock, instants, *_ = read_times(cells_of([moment.isoformat(), moment.strftime("%Y-%m-%d %H:%M%z")]))
    assert instants.tolist() == [moment.timestamp()] * 2 and hours_of(clock).tolist() == [23, 23]


def test_numbers_are_times_by_their_size():
    written = ["2024-02-25 18:00", "45347.75", "1708884000", "1708884000000", "1.708884e18"]
    assert read_times(cells_of(written)).clock.tolist() == [1_708_884_000] * 5


def test_what_is_no_time_is_stray_and_a_week_is_not_taken_for_months():
    assert read_times(cells_of(["2023-02-29", "1.2.10", "12:30", "soon", ""])).stray.tolist() == [
        1,
        1,
        1,
        1,
        0,
    ]
    for texts in (["3/1/2024", "3/7/2024"], ["1/3/2024", "7/3/2024"]):
        assert np.diff(read_times(cells_of(texts)).clock) == 6 * 86_400


@seeded
@given(st.integers(0, 999), st.floats(0.1, 0.5))
def test_with_fixed_propensities_a_contrast_is_the_g_test(seed, chance):
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=1_000)
    shown = 1 * (rng.random(1_000) < chance + 0.3 * x)
    log = log_of(shown, np.where(shown, chance, 1 - chance), x)
    counts, (bins,) = _Counts(log, len(log)), log.bins
    found = counts.contrast(bins, counts.of(bins), bins.cuts()[:1], 1)
    table = stats.contingency.crosstab(x, shown).count
    g = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert found.score == pytest.approx(g / 2 - np.log(2))  # Either arm may be named.


@pytest.mark.parametrize(("arms", "sharpness"), [(2, 0), (80, 0), (4, 2), (4, 12)])
def test_true_propensities_are_seldom_contradicted_however_small(arms, sharpness):
    faults = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=3_000)
        chances = np.exp(sharpness * x[:, None] * np.linspace(-1, 1, arms))
        chances /= chances.sum(1, keepdims=True)
        shown = (rng.random((3_000, 1)) > chances.cumsum(1)[:, :-1]).sum(1)
        log = log_of(
            shown,
            chances[np.arange(3_000), shown],
            x,
            1 * (rng.random(3_000) < 0.1 + 0.3 * (shown % 2) * (x > 0)),
        )
        found = contradiction_in(log, Periods(log).bins)
        faults += bool(found and not found.is_gap)
    assert faults <= 1


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_a_shared_choice_is_the_chance_that_two_events_keep_their_units_arm(kept):
    rng = np.random.default_rng(0)
    units = rng.integers(2_000, size=20_000)
    shown = np.where(
        rng.random(20_000) < kept, rng.integers(3, size=2_000)[units], rng.integers(3, size=20_000)
    )
    assert shared_choice(log_of(shown, 1 / 3, units), units) == pytest.approx(kept**2, abs=0.03)


def trend_of(values, periods=20):
    parts = values.reshape(periods, -1)
    return Trend(np.full(periods, 1.0 * parts.shape[1]), parts.sum(1), (parts**2).sum(1))


def test_a_shapes_score_is_its_correlation_times_the_root_of_the_events():
    rng = np.random.default_rng(0)
    periods, shapes = rng.integers(20, size=3_000), rng.random((4, 20))
    values = rng.normal(shapes[0, periods], 3)
    trend = Trend(*(np.bincount(periods, one) for one in (None, values, values**2)))
    expected = [stats.pearsonr(shape[periods], values).statistic * 3_000**0.5 for shape in shapes]
    assert trend.scores(shapes) == pytest.approx(expected)


def test_the_ends_of_a_trend_are_two_sample_tests():
    values = np.random.default_rng(0).normal(size=2_000) * np.linspace(1, 3, 2_000)
    _, differences, errors = trend_of(values).ends()
    for period in range(1, 20):
        rest, end = np.split(values, [100 * period])
        variance = max(
            end.var() / len(end) + rest.var() / len(rest), values.var() * (1 / len(end) + 1 / len(rest))
        )
        assert differences[period - 1] == pytest.approx(end.mean() - rest.mean())
        assert errors[period - 1] == pytest.approx((end.mean() - rest.mean()) / variance**0.5)


@seeded
@given(st.integers(0, 999), st.sets(st.integers(1, 19), max_size=2))
def test_the_last_of_some_clear_changes_is_found(seed, changes):
    means = 3.0 * np.cumsum([period in changes for period in range(20)]).repeat(200)
    assert last_change([(trend_of(np.random.default_rng(seed).normal(means)), 0)]) == max(changes, default=0)


def test_segments_give_back_a_rule():
    rng = np.random.default_rng(0)
    age, city, noise = rng.integers(18, 80, 5_000), rng.integers(3, size=5_000), rng.normal(size=5_000)
    columns = [
        *binned(
            [Column("age", 1.0 * age), Column("city", city, ["Bern", "Graz", "Lyon"]), Column("z", noise)]
        )
    ]
    arms = np.where(city == 1, 2, (age >= 36) & (age <= 59))
    segments = segments_of(columns, np.arange(5_000), arms)
    assert {(segment.rule, segment.arm, segment.arm_share) for segment in segments} == {
        ("city is Graz", 2, 1),
        ("city is Bern or Lyon and age is up to 35", 0, 1),
        ("city is Bern or Lyon and age is over 35, up to 59", 1, 1),
        ("city is Bern or Lyon and age is over 59", 0, 1),
    }
    assert [segment.rule for segment in segments_of(columns, np.arange(5_000), 0 * arms)] == [""]
