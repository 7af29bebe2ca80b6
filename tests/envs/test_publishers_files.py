"""The real files, against their publishers' documentation."""

import ncompress
import numpy as np
import pytest

from bandit_sweep.errors import InputError


@pytest.mark.parametrize(
    ("name", "features", "horizon", "counts"),
    [
        ("mushroom", 117, 8124, [4208, 3916]),
        ("covertype", 54, 10_000, [211_840, 283_301, 35_754, 2747, 9493, 17_367, 20_510]),
        ("magic", 10, 10_000, [12_332, 6688]),
        ("adult", 108, 10_000, [37_155, 11_687]),
        ("shuttle", 9, 10_000, [45_586, 50, 171, 8903, 3267, 10, 13]),
        ("statlog", 9, 2000, [34_108, 37, 132, 6748, 2458, 6, 11]),
    ],
)
def test_a_table_has_its_published_shape_and_is_shuffled(make_real, unroll, name, features, horizon, counts):
    env = make_real(name)
    assert (env.problem(None).shape, env.problem(None).rounds) == ((features + 1,), horizon)
    assert np.bincount(env.rows.outcomes).tolist() == counts
    assert not env.describe().sample and not env.warnings()
    np.testing.assert_allclose(unroll(env, 2000).means[0].mean(0), np.array(counts) / sum(counts), atol=0.04)


@pytest.mark.parametrize(
    ("name", "features", "arms", "rows"),
    [("adult_occupation", 92, 14, 45_222), ("jester", 32, 8, 19_181), ("financial", 21, 8, 3713)],
)
def test_riquelmes_problems_have_their_shape(make_real, name, features, arms, rows):
    env = make_real(name, intercept=False)
    assert (env.problem(None).shape, env.problem(None).arms, env.describe().rows) == ((features,), arms, rows)


def test_census_has_nine_arms_even_in_a_sample(make_real):
    env = make_real("census")
    assert env.problem(None).arms == 9
    assert env.describe().sample == (env.describe().rows < 150_000)


def test_shuttle_equals_a_plain_reading(make_real, real_data):
    text = ncompress.decompress((real_data / "shuttle/shuttle.trn.Z").read_bytes())
    table = np.array((text + (real_data / "shuttle/shuttle.tst").read_bytes()).split(), float).reshape(-1, 10)
    x, labels, *_ = make_real("shuttle", intercept=False).rows
    np.testing.assert_allclose(x, (table[:, :9] - table[:, :9].mean(0)) / table[:, :9].std(0), atol=1e-5)
    assert np.array_equal(labels, table[:, 9] - 1)


def test_uniform_loses_4_91_a_round_on_mushroom_risk(make_real, unroll):
    means = unroll(make_real("mushroom_risk"), 10_000, seeds=range(4)).means
    assert (means.max(2) - means.mean(2)).mean() == pytest.approx(4.91, abs=0.04)  # 3 standard errors


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("mushroom", "mushroom/agaricus-lepiota.data"),
        ("magic", "magic/magic04.data"),
        ("shuttle", "shuttle/shuttle.tst"),
        ("adult", "adult/adult.test"),
    ],
)
def test_a_file_cut_at_a_lines_end_is_refused(make_real, real_data, tmp_path, monkeypatch, name, file):
    (tmp_path / name).mkdir()
    for path in (real_data / name).iterdir():
        (tmp_path / name / path.name).write_bytes(path.read_bytes())
    (tmp_path / file).write_bytes(b"".join((real_data / file).read_bytes().splitlines(True)[:5000]))
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path))
    with pytest.raises(InputError, match=f"{file} is cut off .* of the publisher's"):
        make_real(name).problem(None)
