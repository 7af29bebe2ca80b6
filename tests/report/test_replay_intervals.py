"""Logs are simulated and replayed here in a few lines of NumPy, with no part of the engine."""

import numpy as np
import pytest
from reporting import verdict_table, write_report

from bandit_sweep.report.analysis.replay_intervals import Accepted, with_log_error
from bandit_sweep.report.analysis.statistics import difference_of, mean_of
from bandit_sweep.report.analysis.verdict import judge_folders


def uniform_log(generator, chances, events):
    arms = generator.integers(len(chances), size=events)
    return arms, (generator.random(events) < np.asarray(chances)[arms]).astype(float)


def replay(generator, log, policy, seeds):
    """For each seed, the events accepted by a policy that plays each arm with a fixed chance."""
    arms, _ = log
    return [np.flatnonzero(generator.random(len(arms)) < np.asarray(policy)[arms]) for _ in range(seeds)]


def accepted(log, runs, rounds):
    events = np.array([run[:rounds] for run in runs])
    return Accepted(events, log[1][events], events)


def add(sweep, agent, log, runs):
    arms, clicks = log
    details = {"events": len(arms), "clicks": int(clicks.sum()), "uniform_ctr": clicks.mean()}
    details["uniform_ctr_se"] = clicks.std() / np.sqrt(len(arms))
    columns = [
        {"arm": arms[e], "reward": clicks[e], "regret": np.full(len(e), np.nan), "event": e} for e in runs
    ]
    sweep.add(agent, columns, "log", rounds=None, data={"details": details})


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize(
    "chances", [(0.1, 0.2, 0.3, 0.4), (0.002, 0.004, 0.006, 0.008)], ids=["dense", "sparse"]
)
def test_intervals_cover_only_with_the_logs_error(seeds, chances):
    generator, policy = np.random.default_rng(0), (0.02, 0.02, 0.02, 0.94)
    truth, plain, full = np.dot(chances, policy), [], []
    for _ in range(500):
        log = uniform_log(generator, chances, 4000)
        runs = accepted(log, replay(generator, log, policy, seeds), 850)
        over_seeds = mean_of(runs.rewards.mean(1))
        plain.append(abs(over_seeds.mean - truth) <= over_seeds.half_width)
        full.append(abs(over_seeds.mean - truth) <= with_log_error(over_seeds, 1, runs).half_width)
    print(f"replay {chances} {seeds}: {np.mean(plain):.3f} {np.mean(full):.3f}")
    assert np.mean(plain) < 0.5
    assert 0.93 <= np.mean(full) <= 0.995


@pytest.mark.parametrize(
    "policies", [((1, 0, 0), (0, 1, 0)), ((0.9, 0.1, 0), (0.8, 0.1, 0.1))], ids=["disjoint", "overlapping"]
)
def test_equally_good_policies_are_rarely_told_apart(policies):
    generator, findings = np.random.default_rng(0), []
    for _ in range(500):
        log = uniform_log(generator, (0.1, 0.1, 0.1), 3000)
        first, second = (accepted(log, replay(generator, log, policy, 10), 850) for policy in policies)
        difference = difference_of(first.rewards.mean(1), second.rewards.mean(1))
        findings.append(with_log_error(difference, 1, first, second).p_value < 0.05)
    print(f"replay false findings {policies}: {np.mean(findings):.3f}")
    assert np.mean(findings) <= 0.07


def test_shared_events_cancel_in_a_difference():
    generator = np.random.default_rng(0)
    log = uniform_log(generator, (0.3, 0.3), 20_000)
    runs = accepted(log, replay(generator, log, (1, 0), 5), 9000)
    scores = runs.rewards.mean(1)
    alone = with_log_error(mean_of(scores), 1, runs)
    assert alone.error == pytest.approx(np.sqrt(0.3 * 0.7 / 9000), rel=0.03)
    assert with_log_error(difference_of(scores, scores), 1, runs, runs).error < alone.error / 20


def test_agents_are_compared_at_the_shortest_run(sweep):
    generator = np.random.default_rng(0)
    log = uniform_log(generator, (0.1, 0.2, 0.3, 0.4), 20_000)
    plays = {
        "uniform": replay(generator, log, [0.25] * 4, 5),
        "last": replay(generator, log, (0, 0, 0, 1), 5),
    }
    with sweep:
        for agent, runs in plays.items():
            add(sweep, agent, log, runs)
    (verdict,) = judge_folders([sweep.path])
    horizon = min(len(run) for runs in plays.values() for run in runs)
    assert verdict.board.horizon == horizon
    for cell, truth in zip(verdict.board.cells, (0.25, 0.4), strict=True):
        expected = np.mean([log[1][run[:horizon]].mean() for run in plays[cell.label]])
        assert cell.estimate.mean == pytest.approx(expected)
        assert abs(expected - truth) < cell.estimate.half_width < 0.025
        assert cell.board.band(cell, "value")[-1] == pytest.approx(cell.estimate.half_width)
    assert verdict.brief == "last is best"
    page = write_report([sweep.path])
    assert f"compared at {horizon:,} accepted rounds" in page.read_text()
    assert page.with_name("value.pdf").is_file()


def test_38_clicks_decide_nothing_even_if_one_agent_meets_them_all(sweep):
    generator, arms, clicks = np.random.default_rng(0), np.arange(10_000) % 25, np.zeros(10_000)
    clicks[: 38 * 25 : 25] = 1
    with sweep:
        for agent, arm in {"lucky": 0, "luckless": 1}.items():
            add(sweep, agent, (arms, clicks), replay(generator, (arms, clicks), np.eye(25)[arm], 20))
    (verdict,) = judge_folders([sweep.path])
    assert (
        verdict.sentence == "cannot tell which is best: they met fewer than 50 events whose reward is not 0."
    )
    luckless = verdict.board.cells[1].estimate
    assert luckless.mean == 0
    assert luckless.half_width > 3 / 400  # the rule of three


def test_a_log_without_clicks_has_no_scores(sweep):
    generator = np.random.default_rng(0)
    log = uniform_log(generator, (0, 0), 100)
    with sweep:
        for agent in "ab":
            add(sweep, agent, log, replay(generator, log, (0.5, 0.5), 3))
    assert verdict_table([sweep.path])["log"][0].startswith("n/a")
    assert "the log holds no reward" in write_report([sweep.path]).read_text()
