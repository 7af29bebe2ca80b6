"""As shipped, the agents come back to a good arm that they had given up."""

import numpy as np
import pandas as pd
import pytest
from toys import KINDS, assert_same_bits, column, game_of, resumed, taught_on

import bandit_sweep
from bandit_sweep.core.contexts import Contexts
from benchmarks import hard_problems

TANGENT = ["neural_ucb", "neural_ts"]


@pytest.mark.long
@pytest.mark.parametrize("agent", ["ee_net", "vw"])
def test_at_most_one_seed_in_twenty_loses_a_common_class_of_shuttle(real_data, agent):
    assert hard_problems.stalls_on_shuttle(agent) <= 1


@pytest.mark.long
def test_noisy_clicks_leave_at_most_one_seed_of_vw_in_twenty_on_a_wrong_arm():
    assert hard_problems.stalls_on_clicks("vw") <= 1


@pytest.mark.long
@pytest.mark.parametrize("agent", TANGENT)
def test_no_log_leaves_more_than_one_seed_in_twenty_on_a_wrong_arm(agent):
    assert max(hard_problems.stalls_on_clicks(agent, log) for log in (3, 4, 6)) <= 1


@pytest.mark.parametrize("agent", [*TANGENT, pytest.param("ee_net", marks=pytest.mark.long)])
def test_the_best_arm_is_found_though_its_initial_pulls_paid_nothing(agent):
    assert hard_problems.stalls_on_clicks(agent, unlucky=100) <= 1


def test_retries_leave_the_play_on_an_ordinary_table_as_it_is():
    x = np.random.default_rng(0).normal(size=(600, 4))
    table = {"env.path": pd.DataFrame(x, columns=list("wxyz")).assign(best=x.argmax(1)), "env.label": "best"}
    with_, without = (
        bandit_sweep.run("neural_ucb", "table", seed=range(5), settings=table | {"agent.retry": retry})
        for retry in (True, False)
    )
    np.testing.assert_array_equal(with_.rounds["arm"], without.rounds["arm"])


def after_neglect(agent, rewards, settings=None):
    """It has seen one context 64 times. Arm 0 failed twice, and the others took turns to earn `rewards`."""
    arms = np.r_[0, 0, 1 + np.arange(62) % 3]
    taught = taught_on(agent, settings, np.ones((64, 3)), np.r_[0.0, 0.0, np.resize(rewards, 62)], arms)
    return taught, Contexts(taught.history.x[:, :1], False)


@pytest.mark.parametrize(("rewards", "retries"), [([1, 0], 1), ([1], 0)])
def test_a_neglected_arm_has_one_turn_unless_the_agent_earns_more_than_it_could_pay(rewards, retries):
    """No reward arrives meanwhile, as under a delay."""
    agent, contexts = after_neglect("neural_ucb", rewards, {"agent.gamma": 0})
    chosen = []
    for waiting in range(30):
        agent.waiting = waiting
        chosen.append(agent.select(contexts).arms.item())
    assert chosen.count(0) == retries


def test_ee_net_scores_a_neglected_arm_at_its_bound():
    agent, contexts = after_neglect("ee_net", [1, 0])
    deviation = agent.history.rewards[0, :64].numpy().std()
    assert agent.scores(contexts)[0, 0, 0] == pytest.approx(deviation * np.sqrt(np.log(64 / 4 / 2)), 1e-5)
    assert (agent.floors[0, 0, 1:] < -1e30).all()


@pytest.mark.parametrize("agent", ["neural_ucb", "ee_net"])
def test_a_run_resumes_to_the_same_bits_among_its_retries(agent):
    def make_game():
        return game_of(agent, KINDS["shared"], {"update.initial_pulls": 1}, range(6), 50)

    whole = make_game()
    whole.play()
    again = resumed(make_game, 36)
    np.testing.assert_array_equal(column(again), column(whole))
    assert_same_bits(again, whole)
