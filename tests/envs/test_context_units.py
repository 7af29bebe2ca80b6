"""A user's contexts in any units: what the agents are shown, and that they play as on standardised ones."""

import json

import numpy as np
import pytest

import bandit_sweep
from bandit_sweep.custom.context_scale import scale_of

ROWS = 2000
PEOPLE = """
import os
import signal
from pathlib import Path

import numpy as np

import bandit_sweep


class People(bandit_sweep.Environment):
    horizon = 400

    def __init__(self, raw):
        self.raw, self.calls = raw, 0

    def round(self, t, rng):
        self.calls += 1
        if self.calls == 300 and Path("stop").exists():
            Path("stop").unlink()
            os.kill(os.getpid(), signal.SIGTERM)
        z = rng.normal(size=2)
        means = 1 / (1 + np.exp(-2 * np.array([z[0], -z[0], z[1], -z[1]])))
        x = [45 + 12 * z[0], 40_000 + 15_000 * z[1]] if self.raw else [*z, 1]
        return x, means, means + 0.1 * rng.normal(size=4)
"""


@pytest.fixture
def sweep(command, tmp_path):
    (tmp_path / "conf" / "env").mkdir(parents=True)
    (tmp_path / "conf" / "env" / "people.yaml").write_text("_target_: people.People\nraw: true\n")
    (tmp_path / "people.py").write_text(PEOPLE)

    def played(*arguments, into="out", ends=0):
        usual = ("--config-dir", "conf", "env=people", "wandb.mode=disabled", "report=false")
        done = command(*usual, f"hydra.sweep.dir={into}", *arguments, "-m", cwd=tmp_path)
        assert done.returncode == ends, done.stderr
        return done, bandit_sweep.load(tmp_path / into)

    return played


def test_age_in_years_and_income_in_euros_play_as_when_standardised(sweep):
    done, results = sweep("agent=uniform,neural_ucb,kernel_ucb,linucb,auto", "env.raw=true,false", "seed=0,1")
    regret = results.summary.pivot_table("regret", "agent", "env.raw")
    chance, regret = regret.loc["uniform", True], regret.drop("uniform")
    assert (regret[True] < 0.3 * chance).all(), regret
    assert (regret[True] < 1.25 * regret[False] + 0.02 * chance).all(), regret
    assert "see the contexts of env=people scaled" in done.stdout
    assert (results.summary["env.scale_contexts"] == results.summary["env.raw"]).all()


def test_a_run_is_resumed_on_the_scale_with_which_it_was_planned(sweep, command, tmp_path):
    _, both = sweep("agent=linucb", "+env.scale_contexts=true,false", into="both")
    whole = both.summary.set_index("env.scale_contexts")
    assert whole.regret[True] < 0.5 * whole.regret[False]

    for scaled in True, False:
        (tmp_path / "stop").touch()
        sweep("agent=linucb", f"+env.scale_contexts={scaled}", into=str(scaled), ends=143)
        if not scaled:  # An earlier release's plan has no such key, and its runs have this one's name.
            plan = json.loads((file := tmp_path / "False/plans/0001/plan.json").read_text())
            (stored,) = plan["descriptions"]
            del stored["settings"]["env.scale_contexts"], stored["config"]["env"]["scale_contexts"]
            file.write_text(json.dumps(plan))
        assert command("resume", str(scaled), cwd=tmp_path).returncode == 0
        resumed = bandit_sweep.load(tmp_path / str(scaled))
        assert resumed.rounds_of(whole.run[scaled]).equals(both.rounds_of(whole.run[scaled]))


class Shown(bandit_sweep.Environment):
    """`draw` makes a context, and an arm for each of its rows if it has two axes."""

    horizon = 200

    def __init__(self, draw):
        self.draw = draw

    def round(self, t, rng):
        x = self.draw(t, rng)
        return x, *[np.arange(len(x) if x.ndim == 2 else 2)] * 2


def shown(draw, asks=True, env=Shown, **settings):
    seen = []

    class Watcher(bandit_sweep.Agent):
        scaled_contexts = asks

        def __init__(self, problem):
            self.shape = problem.shape

        def select(self, context):
            assert context.of(0).shape == self.shape and context.x.dtype == np.float32
            seen.append(context.x[context.arms] if context.per_arm else context.x[None])
            return 0

        def update(self, context, arm, reward):
            pass

    keys = {f"env.{name}": value for name, value in (settings | {"draw": draw}).items()}
    bandit_sweep.run(Watcher, env, seed=3, settings=keys)
    return np.concatenate(seen)


def test_a_users_agent_sees_contexts_as_they_are_unless_it_asks_and_the_environment_allows():
    def draw(t, rng):
        return np.array([1000.0 + t, 7])

    raw, never = [draw(t, None) for t in range(200)], type("Never", (Shown,), {"scale_contexts": False})
    for seen in shown(draw, asks=False), shown(draw, scale_contexts=False), shown(draw, env=never):
        np.testing.assert_array_equal(seen, raw)
    for seen in shown(draw), shown(draw, env=never, scale_contexts=True):
        np.testing.assert_allclose(seen, np.c_[(np.arange(200) - 99.5) / 57.6, np.ones(200)], atol=0.01)


@pytest.mark.parametrize("kind", [int, float])
def test_unix_times_keep_their_seconds(kind):
    seconds = shown(lambda t, rng: np.array([kind(1_700_000_000 + t)]))[:, 0]
    np.testing.assert_allclose(np.diff(seconds), 1 / 57.6, rtol=0.01)


def test_all_arms_share_one_scale_which_padding_takes_no_part_in():
    prices = shown(lambda t, rng: 500 + 100 * np.arange(2 + t % 3)[:, None])
    raw = np.concatenate([np.arange(2 + t % 3) for t in range(200)])
    np.testing.assert_allclose(prices, np.c_[(raw - raw.mean()) / raw.std(), np.ones(len(raw))], atol=0.01)


def test_images_are_scaled_by_channel_and_keep_their_shape():
    pixels = np.arange(12).reshape(1, 3, 4) / 11
    images = shown(lambda t, rng: np.concatenate([255 * pixels, 270 + 30 * pixels, 0 * pixels]))
    np.testing.assert_allclose(images[-1], np.concatenate([pixels, pixels, 0 * pixels]), atol=1e-6)


def unit_length(x):
    return x / np.linalg.norm(x.reshape(len(x), -1), axis=1).reshape(-1, *[1] * (x.ndim - 1))


def embedding(rng, features=384):
    """As a sentence encoder's, it has a common direction and a few dead dimensions."""
    x = rng.normal(size=(ROWS, features)) + 1.5 * rng.normal(size=features)
    x[:, 0] += features**0.5
    x[:, 1:4] *= [1e-33, 1e-8, 0]
    return unit_length(x)


def in_blocks(x, rng, arms):
    return (np.eye(arms)[rng.integers(arms, size=len(x)), :, None] * x[:, None]).reshape(len(x), -1)


UNIT_SIZED = {
    "normal": lambda rng: rng.normal(size=(ROWS, 5)),
    "uniform": lambda rng: rng.random((ROWS, 5)),
    "ratings": lambda rng: rng.integers(1, 6, (ROWS, 2)),
    "Student": lambda rng: rng.standard_t(4, (ROWS, 3)),
    "rare flags": lambda rng: rng.random((ROWS, 9)) < 0.002,
    "constants": lambda rng: np.tile([1, 0, 0.05], (ROWS, 1)),
    "rounded constant": lambda rng: np.float32(1 + 1e-7 * rng.normal(size=(ROWS, 1))),
    **{f"sphere {d}": lambda rng, d=d: unit_length(rng.normal(size=(ROWS, d))) for d in (2, 15, 90, 1536)},
    **{f"orthant {d}": lambda rng, d=d: unit_length(rng.random((ROWS, d))) for d in (3, 15, 30, 200)},
    "embedding": embedding,
    "embedding and normal": lambda rng: np.c_[embedding(rng), rng.normal(size=ROWS), np.ones(ROWS)],
    "blocks": lambda rng: in_blocks(unit_length(rng.normal(size=(ROWS, 4))), rng, 40),
    "images": lambda rng: rng.random((50, 3, 8, 8)),
    "unit-length images": lambda rng: unit_length(rng.random((50, 1, 28, 28))),
}


@pytest.mark.parametrize("name", UNIT_SIZED)
def test_contexts_of_about_unit_size_get_no_scale(name):
    assert scale_of(UNIT_SIZED[name](np.random.default_rng(0)).astype(float)) is None


@pytest.mark.parametrize(("offset", "unit"), [(45, 12), (0, 1e-9), (0.03, 0.01), (1.7, 0.1), (1.7e18, 1e12)])
def test_a_number_is_standardised_and_what_stands_beside_it_is_kept(offset, unit):
    rng = np.random.default_rng(0)
    z, kept = rng.normal(size=ROWS), np.c_[rng.random(ROWS) < 0.3, np.zeros(ROWS)]
    x = np.c_[offset + unit * z, kept, np.full(ROWS, 2024)]
    expected = np.c_[(z - z.mean()) / z.std(), kept, np.ones(ROWS)]
    np.testing.assert_allclose(scale_of(x)(x), expected, atol=1e-5)


def test_an_embedding_beside_raw_numbers_is_kept_and_many_tiny_numbers_are_no_embedding():
    rng = np.random.default_rng(0)
    x = np.c_[embedding(rng), rng.normal(45, 12, ROWS)]
    np.testing.assert_array_equal(scale_of(x)(x)[:, :384], np.float32(x[:, :384]))
    x = np.c_[1e-4 * rng.normal(size=(ROWS, 200)), rng.random(ROWS)]
    np.testing.assert_allclose(scale_of(x)(x)[:, :-1].std(0), 1, atol=1e-4)


def test_heavy_tails_become_normal_scores_and_an_arms_block_keeps_its_zeros():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(ROWS, 1))
    blocks = in_blocks(rng.uniform(0, 1000, (ROWS, 1)), rng, 20)
    scale = scale_of(x := np.c_[np.exp(8 + 2 * z), blocks])
    assert np.abs(scale(x)[:, :1] - z).mean() < 0.05 and scale(x * 1e9)[:, 0].max() < 4
    np.testing.assert_allclose(scale(x)[:, 1:-1], blocks * 3**0.5 / 1000, rtol=0.2)
