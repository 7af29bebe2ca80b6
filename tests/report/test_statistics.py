import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bandit_sweep.report.analysis import aggregates
from bandit_sweep.report.analysis.statistics import (
    Estimate,
    band_of,
    cross_fit,
    cross_fit_widening,
    difference_of,
    holm,
    mean_of,
)

quick = settings(derandomize=True, max_examples=40, deadline=None)


def covers(estimate, truth):
    return abs(estimate.mean - truth) <= estimate.half_width


def cross_fitted(losses):
    return losses[np.arange(len(losses)), cross_fit(losses)]


def test_the_worked_example():
    estimate = mean_of(np.array([100.0, 200, 300, 400, 500]))
    assert estimate.mean == 300
    assert estimate.half_width == pytest.approx(2.7764 * math.sqrt(25_000 / 5), abs=0.01)  # 196.3


def test_one_run_gets_no_interval():
    assert mean_of(np.array([7.0])).mean == 7
    assert math.isnan(mean_of(np.array([7.0])).half_width)
    assert np.isnan(band_of(np.ones((1, 3)))).all()


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize("shape", ["normal", "counts", "skewed"])
def test_intervals_cover_at_their_rate(seeds, shape):
    law = {"normal": stats.norm(300, 50), "counts": stats.poisson(40), "skewed": stats.gamma(10)}[shape]
    studies, truth = law.rvs((4000, seeds), random_state=0).astype(float), law.mean()
    rate = np.mean([covers(mean_of(scores), truth) for scores in studies])
    print(f"coverage {shape} {seeds}: {rate:.3f}")
    assert rate == pytest.approx(0.95, abs=0.015)


def test_bands_and_paired_tests_agree_with_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 7, 4))
    reference = stats.ttest_rel(first, second)
    low, high = reference.confidence_interval()
    assert band_of(first - second) == pytest.approx((high - low) / 2)
    assert [difference_of(a, b).p_value for a, b in zip(first.T, second.T, strict=True)] == pytest.approx(
        reference.pvalue
    )


def test_added_errors_give_welchs_test():
    generator = np.random.default_rng(0)
    first, second = generator.normal(1, 1, 5), generator.normal(0, 3, 9)
    a, b = mean_of(first), mean_of(second)
    both = Estimate(a.mean - b.mean, a.error, a.freedom).plus(b.error**2, b.freedom)
    assert both.p_value == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)


def test_no_variance_is_not_certainty():
    scores = np.array([10.0, 20.3, 30.7])
    assert difference_of(scores, scores).p_value == 1
    assert difference_of(scores * (1 + 1e-14), scores).p_value == 1
    assert difference_of(scores + 0.1, scores).p_value == stats.binomtest(3, 3).pvalue
    assert difference_of(np.zeros(10), np.ones(10)).p_value == stats.binomtest(10, 10).pvalue


@quick
@given(st.lists(st.floats(0, 0.2) | st.just(math.nan), max_size=12))
def test_holm_rejects_what_the_stepwise_procedure_does(p_values):
    left, rejected = sorted(p for p in p_values if not math.isnan(p)), []
    while left and left[0] * len(left) < 0.05:
        rejected.append(left.pop(0))
    assert (
        sorted(p for p, adjusted in zip(p_values, holm(p_values), strict=True) if adjusted < 0.05) == rejected
    )


def test_17_equal_agents_rarely_yield_any_finding():
    first, second = np.triu_indices(17, 1)
    studies = np.random.default_rng(0).normal(size=(2000, 17, 5))
    p_values = stats.ttest_rel(studies[:, first], studies[:, second], axis=2).pvalue
    assert (p_values < 0.05).any(1).mean() > 0.9
    assert np.mean([(holm(p) < 0.05).any() for p in p_values]) < 0.06


def test_each_seed_gets_the_setting_that_the_others_chose():
    assert cross_fit(np.array([[0.0, 9], [5, 4], [5, 4]])) == [1, 0, 0]
    assert cross_fit(np.array([[1.0, 2]])) == [None]
    assert cross_fit(np.array([[math.nan, 9], [1, 9], [1, 9]])) == [0, 1, 1]


@quick
@given(st.integers(0, 10**6), st.integers(2, 6), st.floats(allow_infinity=False, width=32))
def test_a_seed_has_no_say_in_its_own_setting(seed, seeds, planted):
    losses = np.random.default_rng(seed).normal(size=(seeds, 4))
    changed = losses.copy()
    changed[0, seed % 4] = planted
    assert cross_fit(changed)[0] == cross_fit(losses)[0]


@pytest.mark.parametrize(("seeds", "trials"), [(5, 9), (5, 50), (10, 9), (10, 50)])
def test_cross_fitted_intervals_cover_only_once_widened(seeds, trials):
    studies = [
        cross_fitted(losses) for losses in np.random.default_rng(1).gamma(30, size=(1500, seeds, trials))
    ]
    plain = np.mean([covers(mean_of(scores), 30) for scores in studies])
    widened = np.mean([covers(mean_of(scores, cross_fit_widening(seeds, trials)), 30) for scores in studies])
    print(
        f"cross-fitted {seeds} {trials}: {plain:.3f} {widened:.3f} x{cross_fit_widening(seeds, trials):.2f}"
    )
    assert plain < 0.89
    assert widened == pytest.approx(0.95, abs=0.02)


def test_a_random_agent_tuned_over_50_settings_rarely_beats_uniform():
    generator, widening = np.random.default_rng(2), cross_fit_widening(5, 50)
    wins = flattered = 0
    for _ in range(2000):
        losses, uniform = generator.normal(size=(5, 50)), generator.normal(size=5)
        honest = difference_of(cross_fitted(losses), uniform, widening)
        naive = difference_of(losses[:, losses.mean(0).argmin()], uniform)
        wins += honest.mean < 0 and honest.p_value < 0.05
        flattered += naive.mean < 0 and naive.p_value < 0.05
    print(f"random agent: {wins / 2000} against {flattered / 2000}")
    assert wins / 2000 <= 0.025 < 0.15 < flattered / 2000


def test_summaries_across_environments_by_hand():
    table = [np.array([[1.0, 3], [4, 4], [4, 4]]), np.array([[9.0], [3], [6]])]
    assert aggregates.mean_rank(table).tolist() == [2, 1.75, 2.25]
    ratios = [aggregates.relative_to_best(scores) for scores in table]
    assert ratios[0].tolist() == [[0.5, 1.5], [2, 2], [2, 2]]
    # The first agent's runs weigh 1/4, 1/4 and 1/2: its middle half is 1.5 and half of the 3.
    assert aggregates.interquartile_mean(ratios).tolist() == [2.25, 1.5, 2]
    assert aggregates.profile(ratios, np.array([1.0, 2])).tolist() == [[0.25, 0.5], [0.5, 1], [0, 1]]


def test_interquartile_mean_is_scipys_trimmed_mean():
    table = list(np.random.default_rng(0).gamma(2, size=(4, 3, 5)))
    assert aggregates.interquartile_mean(table) == pytest.approx(
        stats.trim_mean(np.hstack(table), 0.25, axis=1)
    )


@pytest.mark.parametrize("best", [0, -2])
def test_no_ratios_to_a_best_that_is_not_positive(best):
    assert aggregates.relative_to_best(np.array([[best, best], [5.0, 7]])) is None


@pytest.mark.parametrize("seeds", [5, 10])
def test_bootstrap_intervals_cover(seeds):
    generator, means = np.random.default_rng(0), [1.0, 1.2, 1.5, 2.5]
    truth = stats.trim_mean(generator.normal(means, 0.3, (100_000, 4)).ravel(), 0.25)
    studies = [[generator.normal(mean, 0.3, (1, seeds)) for mean in means] for _ in range(150)]
    rate = np.mean(
        [covers(aggregates.bootstrapped(aggregates.interquartile_mean, s, [1])[0], truth) for s in studies]
    )
    print(f"bootstrap {seeds}: {rate:.3f}")
    assert rate >= 0.93
