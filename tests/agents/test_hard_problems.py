"""The defaults do not stall, and learn from rare clicks and heavy tails."""

import pytest

from benchmarks import hard_problems

pytestmark = pytest.mark.long


@pytest.mark.parametrize("agent", hard_problems.MOST_USED)
def test_noisy_clicks_leave_at_most_one_seed_in_twenty_on_a_wrong_arm(agent):
    assert hard_problems.stalls_on_clicks(agent) <= 1


def test_an_agent_that_does_not_explore_is_seen_to_stall():
    assert hard_problems.stalls_on_clicks("greedy") > 1


@pytest.mark.parametrize("agent", hard_problems.MOST_USED)
def test_a_heavy_tailed_feature_is_learnt(agent):
    assert hard_problems.mistakes_on_a_heavy_tail(agent) < 50


@pytest.mark.parametrize("agent", ["linucb", "lints"])
def test_a_small_gap_between_rare_clicks_is_found(agent):
    assert hard_problems.lift_on_rare_clicks(agent) > 1.08


@pytest.mark.parametrize("agent", ["npr", "dropout", "lmc_ts"])
def test_shuttles_common_classes_are_kept(real_data, agent):
    assert hard_problems.stalls_on_shuttle(agent) <= 1
