import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bandit_sweep.data.cache import Writer
from bandit_sweep.errors import InputError
from bandit_sweep.features import encoding
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Coding, Column

SIZE = Column("size", np.array([1.0, 3.0, np.nan, 2.0]))
COLOUR = Column("colour", np.array([1, -1, 0, 1]), ["blue", "red"])
FLAG = Column("flag", np.array([0.0, 0.0, 0.0, 1.0]))


def encoder(columns, coding="one_hot", scaling="standard", intercept=False):
    return Encoding.fit(columns, Coding(coding=coding, scaling=scaling, intercept=intercept))


def encoded(columns, *keys, **named):
    return encoder(columns, *keys, **named).transform(columns)


def test_the_default_coding():
    made, root = encoder([SIZE, COLOUR, FLAG], intercept=True), 2**0.5
    assert made.names == [
        "size",
        "size missing",
        "colour missing",
        "colour=blue",
        "colour=red",
        "flag",
        "intercept",
    ]
    expected = [
        [-root, 0, 0, 0, 1, 0, 1],
        [root, 0, 1, 0, 0, 0, 1],
        [0, 1, 0, 1, 0, 0, 1],
        [0, 0, 0, 0, 1, 1, 1],
    ]
    np.testing.assert_allclose(made.transform([SIZE, COLOUR, FLAG]), expected, rtol=1e-6)


def test_integer_codes_mark_what_is_missing_with_minus_one():
    assert encoded([SIZE, COLOUR], "integer", "none").tolist() == [[1, 1], [3, -1], [-1, 0], [2, 1]]


def test_unit_rows_leave_out_the_intercept_and_keep_a_row_of_zeros():
    columns = [Column("a", np.array([3.0, 0.0])), Column("b", np.array([-4.0, 0.0]))]
    x = encoded(columns, scaling="unit_rows", intercept=True)
    np.testing.assert_allclose(x, [[0.6, -0.8, 1], [0, 0, 1]])
    assert encoded(columns[1:], scaling="unit_rows").tolist() == [[-1], [0]]


def test_a_large_offset_loses_no_digits():
    x = encoded([Column("time", 1.7e12 + np.array([0.0, 1.0, 2.0]))])
    np.testing.assert_allclose(x[:, 0], np.array([-1, 0, 1]) * 1.5**0.5, rtol=1e-6)


@pytest.mark.parametrize("values", [[0.1] * 7, [1.0] * 7, [0.1] * 6 + [np.nan], [np.nan] * 3])
def test_a_constant_column_becomes_zero(values):
    assert not encoded([Column("same", np.array(values))])[:, 0].any()


@pytest.mark.parametrize(("value", "scaling"), [(np.inf, "standard"), (1e200, "standard"), (1e39, "none")])
def test_a_number_that_would_overflow_is_refused(value, scaling):
    with pytest.raises(InputError, match="column big"):
        encoder([Column("big", np.array([1.0, value]))], scaling=scaling)


ROWS = st.lists(
    st.tuples(st.integers(-999, 999) | st.just(np.nan), st.integers(-1, 2)), min_size=1, max_size=20
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(ROWS, st.sampled_from(["one_hot", "integer"]))
def test_standard_all_standardises_the_unscaled_features(rows, coding):
    numbers, codes = zip(*rows, strict=True)
    columns = [Column("n", np.array(numbers, float)), Column("c", np.array(codes), "abc")]
    raw = encoded(columns, coding, "none").astype(float)
    expected = (raw - raw.mean(0)) / np.where(np.ptp(raw, axis=0) > 0, raw.std(0), 1)
    np.testing.assert_allclose(encoded(columns, coding, "standard_all"), expected, atol=1e-4)


def test_chunks_join_into_the_whole(monkeypatch, tmp_path):
    monkeypatch.setattr(encoding, "_CHUNK_CELLS", 18)
    columns, writer, sizes = [SIZE, COLOUR, FLAG], Writer(tmp_path), []
    monkeypatch.setattr(
        writer, "append", lambda name, x: (sizes.append(len(x)), Writer.append(writer, name, x))
    )
    encoder(columns).write(writer, "x", columns)
    assert sizes == [3, 1]
    assert np.array_equal(writer.read("x"), encoded(columns))


def robust(values, **keys):
    return encoded([Column("x", np.asarray(values, float))], scaling="robust", **keys)


DRAWS = np.random.default_rng(0).normal(size=900)


@pytest.mark.parametrize(
    "values",
    [np.exp(4 * DRAWS), -np.exp(30 * DRAWS), np.append(DRAWS, 1e140), (DRAWS > 1.5) * np.exp(DRAWS).round()],
    ids=["lognormal", "huge and negative", "one outlier", "mostly zero"],
)
def test_a_heavy_tailed_column_becomes_its_normal_scores(values):
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    misses = np.abs(
        robust(values)[:, 0] - expected
    )  # Neighbouring values share a knot, which tells at the ends.
    assert np.median(misses) < 0.002 and misses.max() < 0.5


def test_a_long_column_keeps_its_order_and_stays_near_its_normal_scores():
    draws = np.sort(np.random.default_rng(1).normal(size=50_000))
    x = robust(np.exp(4 * draws))[:, 0]
    assert (np.diff(x) >= 0).all()
    np.testing.assert_allclose(x[500:-500], draws[500:-500], atol=0.05)


@pytest.mark.parametrize("coding", ["one_hot", "integer"])
@pytest.mark.parametrize("values", [DRAWS, DRAWS > 2, DRAWS * 0, np.append(np.abs(DRAWS), np.nan)])
def test_robust_is_standard_for_light_tails_flags_and_constants(values, coding):
    standard = encoded([Column("x", np.asarray(values, float))], coding)
    assert np.array_equal(robust(values, coding=coding), standard)


def test_a_missing_number_among_heavy_tails_is_a_middling_one():
    np.testing.assert_allclose(robust(np.append(np.exp(4 * DRAWS), np.nan))[-1], [0, 1], atol=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_robust_follows_a_change_of_units(seed):
    rng = np.random.default_rng(seed)
    values, factor = rng.standard_t(rng.uniform(1, 6), rng.integers(2, 3000)), 10 ** rng.uniform(-6, 6)
    np.testing.assert_allclose(robust(factor * (values + 100)), robust(values), atol=1e-4)
