"""`context_free`, against Thompson sampling as the textbooks give it."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from toys import CPU, agent_of

import bandit_sweep
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.toolkit import Choice

LANES = 400


def taught(arms, rewards):
    agent = agent_of("context_free")
    agent.start(Problem(3, (2,), False, 100), Lanes(tuple(range(LANES)), CPU))
    contexts = Contexts(torch.zeros(LANES, 1, 2), False)
    for arm, reward in zip(arms, rewards, strict=True):
        choice = Choice.from_log(torch.full((LANES, 1), arm))
        agent.update(contexts, choice, torch.full((LANES, 1), reward, dtype=torch.float64))
    return agent, contexts


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-35, 5), (0.001, 0.002)])
def test_on_clicks_in_any_units_it_draws_from_the_beta_posterior(low, high):
    arms, clicks = [0] * 12 + [1] * 5, np.array([1] * 3 + [0] * 9 + [1] * 4 + [0])
    agent, contexts = taught(arms, low + (high - low) * clicks)
    np.testing.assert_allclose(agent.posterior()[0], [[4, 5, 1], [10, 2, 1]])
    agent.draw()
    scores = (agent.select(contexts).scores[:, 0] - low) / (high - low)
    for arm, shapes in enumerate([(4, 10), (5, 2), (1, 1)]):
        assert stats.kstest(scores[:, arm], stats.beta(*shapes).cdf).pvalue > 0.001
    expected = low + (high - low) * np.array([3 / 12, 4 / 5, 7 / 17])
    np.testing.assert_allclose(agent.predict(contexts)[0, 0], expected)


def test_on_other_rewards_its_deviation_is_near_the_means_standard_error():
    rewards = np.random.default_rng(0).normal(20, 3, 500)
    shapes = taught([0] * 500, rewards)[0].posterior()[0, :, 0]
    deviation = stats.beta(*shapes).std() * np.ptp(rewards)
    assert deviation == pytest.approx(stats.sem(rewards), rel=0.1)


def test_it_finds_the_best_arm_of_a_table_without_features():
    table = pd.DataFrame(np.random.default_rng(0).binomial(1, [0.2, 0.6, 0.3], (400, 3)), columns=[*"abc"])
    keys = {"env.path": table, "env.rewards": [*"abc"]}
    rounds = bandit_sweep.run("context_free", "table", seed=range(3), settings=keys).rounds
    assert (rounds.query("round >= 300")["arm"] == 1).mean() > 0.9


def test_on_a_log_it_weighs_away_where_each_arm_was_favoured():
    """The worse arm was shown mostly to the keen, so its logged mean is the higher."""
    rng = np.random.default_rng(0)
    keen = rng.integers(2, size=4000)
    worse = rng.random(4000) < np.where(keen, 0.9, 0.1)
    log = pd.DataFrame({"keen": keen, "arm": np.where(worse, "worse", "better")})
    log["click"] = rng.binomial(1, 0.1 + 0.5 * keen + 0.15 * ~worse)
    log["p"] = np.where(worse == keen, 0.9, 0.1)
    keys = {"path": log, "arm": "arm", "reward": "click", "propensity": "p", "features": ["keen"]}
    results = bandit_sweep.run("context_free", "logged", settings={f"env.{k}": v for k, v in keys.items()})
    predicted = results.policy(results.summary["run"][0]).predict(log.head(1)).iloc[0]
    assert predicted[["better", "worse"]].tolist() == pytest.approx([0.5, 0.35], abs=0.05)
