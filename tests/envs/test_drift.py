"""`drift.every`, in every built-in live environment."""

import copy
import functools

import numpy as np
import pytest

import bandit_sweep
from bandit_sweep.envs.shared import fitted_comparator as fitted
from bandit_sweep.errors import InputError


def drifting(env, every):
    changing = copy.copy(env)
    changing.open = functools.partial(env.open_drifting, every=every)
    return changing


def test_rewards_change_after_every_so_many_rounds_and_contexts_never(live, make, unroll):
    env = make(live)
    problem = env.problem(150)
    if live == "web10k":
        with pytest.raises(InputError, match=r"drift.every=70: env=web10k cannot drift"):
            bandit_sweep.run("uniform", live, settings={"drift.every": 70})
        return
    assert env.why_no_drift(problem) is None
    still, moving = unroll(env, 150, (2, 5)), unroll(drifting(env, 70), 150, (2, 5))
    np.testing.assert_array_equal(moving.x, still.x)
    for period, rounds in enumerate([np.s_[:, :70], np.s_[:, 70:140], np.s_[:, 140:]]):
        if problem.per_arm and period:
            assert (moving.means[rounds] != still.means[rounds]).all()
            continue
        np.testing.assert_array_equal(moving.means[rounds], np.roll(still.means[rounds], period, 2))
        np.testing.assert_array_equal(moving.rewards[rounds], np.roll(still.rewards[rounds], period, 2))


def test_each_period_of_a_linear_problem_has_one_hidden_vector_of_its_own(configured, unroll):
    env = drifting(configured("linear", features=3), 100)
    played, alone = unroll(env, 300, (1, 2)), unroll(env, 140, (2,))
    np.testing.assert_array_equal(played.rewards[1, :140], alone.rewards[0])
    x, means = played.x.reshape(6, -1, 3), played.means.reshape(6, -1)
    hidden = np.array([np.linalg.lstsq(*period, rcond=None)[0] for period in zip(x, means, strict=True)])
    np.testing.assert_allclose(np.einsum("prf,pf->pr", x, hidden), means, atol=1e-6)
    assert len(np.unique(hidden.round(3), axis=0)) == 6


def test_the_fitted_comparator_follows_the_drift(make, unroll, monkeypatch):
    monkeypatch.setitem(fitted._RECIPE, "steps", 2)
    env = make("shuttle", fitted_regret=True)
    np.testing.assert_array_equal(unroll(drifting(env, 9), 40).fitted_regret, unroll(env, 40).fitted_regret)


@pytest.mark.long
def test_on_shuttle_a_discount_cuts_linucbs_regret(real_data):
    def regret(discount):
        settings = {"drift.every": 2000, "agent.discount": discount}
        played = bandit_sweep.run("linucb", "shuttle", seed=range(3), rounds=10_000, settings=settings)
        return played.summary.regret.mean()

    assert regret(0.998) < 0.7 * regret(1)


def test_noisy_arms_with_their_own_contexts_drift_and_still_pay_clicks(configured, unroll):
    env = configured("noisy", context="per_arm", reward="click", useless=2)
    still, moving = unroll(env, 60), unroll(drifting(env, 30), 60)
    np.testing.assert_allclose(moving.means[:, :30], still.means[:, :30], 1e-12)
    assert (moving.means[:, 30:] != still.means[:, 30:]).all() and set(moving.rewards.flat) == {0, 1}
