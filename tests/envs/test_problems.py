"""Each problem's rewards, against its definition."""

import shutil

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler

from bandit_sweep.core.lanes import Lanes
from bandit_sweep.envs.shared import fitted_comparator as fitted
from bandit_sweep.errors import InputError
from bandit_sweep.formats import cifar
from bandit_sweep.models.resnet import ResNet


def residual(features, targets):
    """The largest error of the best linear fit, and its weights."""
    weights = np.linalg.lstsq(features.astype(float), targets, rcond=None)[0]
    return np.abs(features @ weights - targets).max(), weights


def test_digits_serves_each_row_once_with_its_label(make, unroll):
    pixels, labels = load_digits(return_X_y=True)
    assert make("digits").problem(None).rounds == 1797
    in_order, shuffled = (unroll(make("digits", shuffle=shuffle), 1797) for shuffle in (False, True))
    np.testing.assert_allclose(in_order.x[0, :, 64], 1)
    scaled = np.where(pixels.max(0) > 1, StandardScaler().fit_transform(pixels), pixels)
    np.testing.assert_allclose(in_order.x[0, :, :64], scaled, atol=1e-5)
    assert np.array_equal(in_order.rewards[0], np.eye(10)[labels])
    tables = [sorted(np.hstack([played.x[0], played.rewards[0]]).tolist()) for played in (in_order, shuffled)]
    assert tables[0] == tables[1]
    with pytest.raises(InputError, match="rounds=1798: should be at most 1797"):
        make("digits").problem(1798)


def test_mushroom_risk_pays_as_defined_for_any_number_of_rounds(make, unroll):
    played = unroll(make("mushroom_risk"), 4000)
    means, rewards = played.means[0, :, 1], played.rewards[0, :, 1]
    assert not played.rewards[..., 0].any()
    assert set(zip(means, rewards, strict=True)) == {(5, 5), (-15, 5), (-15, -35)}
    assert rewards[means < 0].mean() == pytest.approx(-15, abs=1.5)


def test_financial_arms_are_unit_portfolios_with_rising_noise(make, unroll):
    played = unroll(make("financial", intercept=False), 2000, seeds=(0, 1))
    (error, first), (_, second) = map(residual, played.x, played.means)
    assert error < 1e-9
    np.testing.assert_allclose(np.linalg.norm(first, axis=0), 1)
    assert not np.allclose(first, second)
    np.testing.assert_allclose((played.rewards - played.means).std((0, 1)), np.arange(1, 9) / 100, rtol=0.05)
    assert np.array_equal(unroll(make("financial", scaling="standard"), 2000).means[0], played.means[0])


def test_jester_never_shows_an_arms_rating(make, unroll, generated_data):
    ratings = np.load(next(generated_data.glob("jester/*"))).astype(np.float32)
    plain = {"shuffle": False, "intercept": False}
    fixed = unroll(make("jester", shuffle_jokes=False, **plain), 300)
    assert np.array_equal(np.hstack([fixed.x[0], fixed.rewards[0]], dtype=np.float32), ratings)
    played = unroll(make("jester", **plain), 300, seeds=(0, 1))
    for x, rewards in zip(played.x, played.rewards, strict=True):
        assert sorted(np.hstack([x, rewards], dtype=np.float32).T.tolist()) == sorted(ratings.T.tolist())
    assert not np.array_equal(*played.rewards)


@pytest.mark.parametrize("name", ["jester", "financial", "census", "resnet_reward"])
@pytest.mark.parametrize("kept", [0, 0.51])
def test_a_cut_off_file_is_refused(make, generated_data, tmp_path, monkeypatch, name, kept):
    file = make(name).describe().files[0]["name"]
    whole = (generated_data / file).read_bytes()
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_bytes(whole[: int(len(whole) * kept)].rstrip())
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path))
    with pytest.raises(InputError, match="is cut off"):
        make(name).problem(None)


def test_the_wheel_pays_the_quadrants_arm_beyond_delta(make, unroll):
    played = unroll(make("wheel", delta=0.8), 5000)
    for (across, up, _), means in zip(played.x[0].tolist(), played.means[0].tolist(), strict=True):
        expected = [1, 1, 1, 1, 1.2]
        if np.hypot(across, up) >= 0.8:
            expected[
                [(True, True), (True, False), (False, True), (False, False)].index((across > 0, up > 0))
            ] = 50
        assert means == expected
    jackpot, noise = played.means == 50, played.rewards - played.means
    assert jackpot.sum() / 5000 == pytest.approx(1 - 0.8**2, abs=0.02)
    assert (noise[jackpot].std(), noise[~jackpot].std()) == pytest.approx((0.01, 0.05), rel=0.06)


def test_the_ball_problems_share_a_hidden_vector(make, unroll):
    linear, quadratic, cosine = (unroll(make(name), 1000) for name in ("linear", "quadratic", "cosine"))
    x = linear.x.reshape(-1, 20).astype(float)
    error, hidden = residual(x, linear.means.ravel())
    assert error < 1e-6 and 0.5 < np.linalg.norm(hidden) <= 1
    np.testing.assert_allclose(quadratic.means.ravel(), 10 * (x @ hidden) ** 2, atol=1e-5)
    np.testing.assert_allclose(cosine.means.ravel(), np.cos(3 * x @ hidden), atol=1e-5)
    volume_inside = np.linalg.norm(x, axis=1) ** 20  # uniform on [0, 1]
    assert np.quantile(volume_inside, [0.25, 0.75, 1]) == pytest.approx([0.25, 0.75, 1], abs=0.03)


def test_the_quadratic_form_is_one_and_is_positive(make, unroll):
    played = unroll(make("quadratic", function="quadratic_form", features=3), 100)
    x = played.x.reshape(-1, 3).astype(float)
    error, form = residual(np.einsum("ni,nj->nij", x, x).reshape(-1, 9), played.means.ravel())
    assert error < 1e-5 and np.linalg.eigvalsh(form.reshape(3, 3)).min() > 0


@pytest.mark.parametrize(("name", "variance"), [("cosine", 1), ("mlp_reward", 0.05), ("resnet_reward", 0.5)])
def test_noise_has_the_stated_variance(make, unroll, name, variance):
    played = unroll(make(name), 600, seeds=(0, 1))
    assert np.square(played.rewards - played.means).mean() == pytest.approx(variance, rel=0.08)


def test_mlp_reward_is_not_linear_and_no_arm_always_wins(make, unroll):
    played = unroll(make("mlp_reward"), 1000)
    assert residual(played.x[0], played.means[0])[0] > 0.5
    assert np.bincount(played.means[0].argmax(1)).max() < 800


def test_the_fitted_comparator_learns_once_and_is_never_better_than_the_best_arm(make, unroll, monkeypatch):
    monkeypatch.setitem(fitted._RECIPE, "steps", 150)
    for name, share in [("digits", 0.9), ("financial", 0.8)]:
        with torch.inference_mode():
            played = unroll(make(name, fitted_regret=True), 1000, seeds=(4, 5))
        best = played.means.max(2)
        assert (played.fitted_regret <= best).all()
        assert ((played.fitted_regret == best).mean(1) > share).all()
    monkeypatch.setattr(fitted, "train", None)
    block = make("financial", fitted_regret=True).open(Lanes((5, 4), torch.device("meta")), 10)(0)
    assert block.comparators["fitted_regret"].is_meta


@pytest.mark.parametrize(("depth", "weights"), [(20, 269_722), (32, 464_154)])
def test_the_resnet_has_the_papers_size(depth, weights):
    network = ResNet((3, 32, 32), 10, depth, 16)
    assert sum(tensor.numel() for tensor in network.parameters()) == weights  # its 0.27 and 0.46 million
    assert network(torch.zeros(2, 3, 9, 7)).shape == (2, 10)


def test_the_reward_network_learns_once_and_repeatably(make, unroll, tmp_path, monkeypatch):
    labels = np.arange(200) % 2
    records = np.random.default_rng(0).integers(60, size=(200, 3073), dtype=np.uint8)
    records[:, 0], records[labels == 1, 1:1025] = labels, 255  # class 1 is red
    path = tmp_path / cifar.BATCHES[0].name
    path.parent.mkdir(parents=True)
    path.write_bytes(records.tobytes())
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(tmp_path))
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path / "cache"))
    before = torch.get_rng_state()
    env = make("resnet_reward", width=4, epochs=12)
    description = env.describe()
    assert (description.details["accuracy"], description.rows, description.sample) == (1, 200, True)
    assert torch.equal(before, torch.get_rng_state())

    checksums = set()
    for _ in range(2):
        checksums.add(make("resnet_reward").describe().checksum)
        shutil.rmtree(tmp_path / "cache")
    assert len(checksums) == 1 and description.checksum not in checksums


def test_the_fitted_comparator_does_not_learn_a_wide_table_by_heart(monkeypatch):
    """Of 200 features one tells the better arm, which is right in 80% of the rows."""
    monkeypatch.setitem(fitted._RECIPE, "steps", 150)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 200)).astype(np.float32)
    x[:, 0] = 3 * np.sign(x[:, 0])
    labels = ((x[:, 0] > 0) == (rng.random(900) < 0.8)).astype(np.int64)
    assert 0.62 < (fitted.fitted_choices(x, labels, 2) == labels).mean() < 0.83
    offered = np.tile([[True, False], [True, True]], (450, 1))
    assert not fitted.fitted_choices(x, labels, 2, offered)[::2].any()
