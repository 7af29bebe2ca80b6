"""Built-in agents play alike on rewards in any units, and results keep those units."""

import numpy as np
import pytest
import torch

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.describe import Describer
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.reward_scale import RewardScale

AGENTS = sorted(file.stem for file in (CONF / "agent").glob("*.yaml"))
UNITS = [(4, 1), (0, 0.001), (100, 1), (-7e6, 3e5)]
ARMS = ["a", "b", "c", "d"]
_rng = np.random.default_rng(0)
X = _rng.normal(size=(600, 4))
PAYS = np.eye(4)[X.argmax(1)]
SHOWN = _rng.integers(4, size=600)
FEATURES = {f"x{index}": column for index, column in enumerate(X.T)}


@pytest.fixture
def keys_of(save):
    """The keys of an environment whose rewards are `pays`, [rows, arms]."""

    def keys_of(env, pays):
        if env == "table":
            return {"path": save(**FEATURES, **dict(zip(ARMS, pays.T, strict=True))), "rewards": ARMS}
        if env == "logged":
            path = save(**FEATURES, arm=SHOWN, paid=pays[np.arange(len(pays)), SHOWN])
            return {
                "path": path,
                "arm": "arm",
                "reward": "paid",
                "features": [*FEATURES],
                "logging": "uniform",
                "evaluation": "replay",
            }
        lines = [f"{pay} qid:{row} 1:{X[row, arm]}\n" for (row, arm), pay in np.ndenumerate(pays)]
        return {"path": save("".join(lines), "ranks.txt")}

    return keys_of


def run(agent, keys, env="table", **options):
    return bandit_sweep.run(agent, env, settings={f"env.{key}": one for key, one in keys.items()}, **options)


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_chooses_alike_in_other_units(make_env, keys_of, play, agent):
    if agent == "vw":
        pytest.importorskip("vowpalwabbit")
    plain, other = (
        play(agent, make_env("table", **keys_of("table", pays)), rounds=40)[0]
        for pays in (PAYS, 100 + PAYS / 8)
    )
    assert np.array_equal(plain["arm"], other["arm"])


@pytest.mark.parametrize("env", ["table", "logged", "ranking"])
@pytest.mark.parametrize(("shift", "factor"), UNITS)
def test_results_are_in_the_users_units(make_env, keys_of, play, env, shift, factor):
    plain, other = (
        play("linucb", make_env(env, **keys_of(env, pays)))[0] for pays in (PAYS, shift + factor * PAYS)
    )
    assert np.array_equal(plain["arm"], other["arm"])
    np.testing.assert_allclose(other["reward"], shift + factor * plain["reward"], rtol=1e-6)
    np.testing.assert_allclose(other["regret"], factor * plain["regret"], rtol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_jackpot_counts_in_full_in_live_play(save, sign):
    """The second arm usually pays less than the first, and earns four times as much."""
    luck = np.random.default_rng(0).random((2, 12_000))
    pays = {"a": 10 * (luck[0] < 0.1), "b": np.where(luck[1] < 0.004, 1000, 10 * (luck[1] < 0.044))}
    keys = {
        "path": save(x=luck[0] * 0, **{arm: sign * own for arm, own in pays.items()}),
        "rewards": list(pays),
    }
    rounds = run("linucb", keys, seed=range(5)).rounds
    chose_b = rounds[rounds["round"] > 8_000].groupby("run")["arm"].mean()
    assert (chose_b > 0.8).all() if sign > 0 else (chose_b < 0.2).all()


def test_a_scale_cuts_nothing():
    rewards = np.append(np.arange(1000) % 2, [-1e9, 1e12])
    low, high = scale = RewardScale.of(rewards)
    np.testing.assert_allclose(
        low + (high - low) * scale(torch.from_numpy(rewards)).numpy(), rewards, atol=1e-6
    )


@pytest.mark.parametrize(
    ("asks", "allowed", "expected"), [(False, True, {4, 5}), (True, True, {0, 1}), (True, False, {4, 5})]
)
def test_a_users_agent_sees_its_own_units_unless_it_asks(keys_of, asks, allowed, expected):
    seen = set()

    class First(bandit_sweep.Agent):
        scaled_rewards = asks

        def select(self, context):
            return 0

        def update(self, context, arm, reward):
            seen.add(reward)

    run(First, keys_of("table", 4 + PAYS) | {"scale_rewards": allowed}, rounds=50)
    assert seen == expected


@pytest.mark.parametrize("env", ["table", "logged", "ranking"])
@pytest.mark.parametrize(("shift", "names"), [(0, 1), (4, 2)])
def test_the_key_names_a_run_only_where_it_changes_play(keys_of, env, shift, names):
    choices = {"agent": "linucb", "env": env, "model": "mlp", "update": "adam"}
    keys = {
        f"env.{key}": str(one) if key == "path" else one for key, one in keys_of(env, shift + PAYS).items()
    }
    configs = [compose(choices, keys | {"env.scale_rewards": on}) | {"rounds": 5} for on in (True, False)]
    assert len({Describer().describe(choices, config).name for config in configs}) == names


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({0: 9999, 1: 1}, (0, 1)),
        ({0: 1, 1: 9999}, (0, 1)),
        ({0: 29, 1: 70, 1e6 + 1: 1}, (0, 4e5)),
        ({0: 69, 1: 30, -1e6: 1}, (0, 4e5)),
        ({1: 20, 2: 20, 3: 20, 4: 20, 5: 20}, (1, 5)),
        ({0: 5000} | dict.fromkeys(range(1, 12), 1), (0, 10)),
        ({0: 700, 0.01: 280, 1: 20}, (0, 1)),
        ({0: 5}, (0, 1)),
    ],
)
def test_the_usual_range(counts, expected):
    assert RewardScale.of(np.repeat(list(counts), list(counts.values()))) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_the_range_follows_any_change_of_units(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.standard_t(rng.uniform(1, 5), 300).round(rng.integers(3))
    shift, factor = rng.normal(0, 100), 10 ** rng.uniform(-4, 4)
    plain, other = RewardScale.of(rewards), RewardScale.of(shift + factor * rewards)
    np.testing.assert_allclose((np.array(other[:2]) - shift) / factor, plain[:2], atol=1e-6)
