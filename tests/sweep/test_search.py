"""`trials=N`: Sobol trials from ranges."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sweeping import records, refused, succeeded

from bandit_sweep import load
from bandit_sweep.config.paths import CONF
from bandit_sweep.sweep.compose.sobol import MAX_TRIALS, Interval, sobol_trials

UNIT = [Interval(0.0, 1.0, log=False, whole=False)]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(1e-9, 1e3), st.floats(1.0001, 1e6), st.booleans(), st.integers(0, 6))
def test_each_equal_part_of_a_range_gets_one_trial(low, factor, log, power):
    count, high, scale = 2**power, low * factor, math.log if log else float
    trials = sobol_trials({"a.x": [Interval(low, high, log, whole=False)], "a.y": UNIT}, count)
    shares = [(scale(one["a.x"]) - scale(low)) / (scale(high) - scale(low)) for one in trials]
    assert sorted(int(share * count) for share in shares) == list(range(count))


def test_trials_fill_the_plane_and_more_of_them_keep_the_first():
    few, many = (sobol_trials({"a.x": UNIT, "a.y": UNIT}, count) for count in (5, 16))
    assert len({(int(4 * one["a.x"]), int(4 * one["a.y"])) for one in many}) == 16
    assert few == many[:5] == sobol_trials({"a.y": UNIT, "a.x": UNIT}, 5)
    assert len(sobol_trials({"a.x": [Interval(0.999, 1.0, False, False)]}, MAX_TRIALS)) == MAX_TRIALS


def test_the_trials_never_change_as_runs_are_named_by_them():
    trials = sobol_trials({"agent.alpha": [Interval(0.01, 3.0, log=True, whole=False)]}, 3)
    assert [one["agent.alpha"] for one in trials] == [2.477, 0.143, 0.03437]


def test_whole_numbers_include_both_ends_and_no_trial_repeats():
    trials = sobol_trials({"a.n": [Interval(1, 4, log=True, whole=True)], "a.kind": ["p", "q"]}, 30)
    assert sorted((one["a.n"], one["a.kind"]) for one in trials) == [
        (n, k) for n in range(1, 5) for k in "pq"
    ]


@pytest.mark.long
def test_trials_are_lanes_of_one_pack_and_are_cross_fitted(sweep, lab):
    search = ["tune=true", "trials=5", "agent.alpha=tag(log,interval(0.01,3))", "seed=range(3)", "rounds=60"]
    done = succeeded(sweep("agent=linucb,uniform", "env=linear", *search, "report=true"))
    assert "18 runs in 2 packs" in done.stdout
    summary = load(lab / "out").summary.query("agent == 'linucb'")
    regrets = summary.pivot(index="seed", columns="agent.alpha", values="regret").sort_index(axis=1)
    assert regrets.shape == (3, 5) and 0.01 < regrets.columns.min() < regrets.columns.max() < 3
    assert "agent.alpha" in records(lab / "out")[summary["run"].iloc[0]]["tuned"]
    expected = [regrets.loc[seed, regrets.drop(seed).sum().idxmin()] for seed in regrets.index]
    verdict = pd.read_csv(lab / "out/report/verdict.csv", index_col="agent").loc["linucb (tuned)"]
    assert (verdict["mean"], verdict["trials"]) == (pytest.approx(np.mean(expected)), 5)


def test_a_drawn_value_that_is_refused_names_its_range(sweep):
    line = refused(sweep("agent=npr", "tune=true", "trials=2", "model.width=interval(8,64)", "dry_run=true"))
    assert "drawn from model.width=interval(8,64)" in line and "int(interval(" in line


@pytest.mark.long
def test_every_shipped_space_gives_every_agent_the_same_number_of_valid_trials(sweep):
    done = succeeded(
        sweep(
            "agent=glob(*,exclude=[counter,dawdler,forgetful,proposed])",
            "env=linear",
            "tune=true",
            "trials=16",
            "rounds=50",
            "dry_run=true",
        )
    )
    for agent, runs in re.findall(r"  (\w+) on linear: (\d+) run", done.stdout):
        assert runs == ("1" if "space: {}" in (CONF / f"agent/{agent}.yaml").read_text() else "16"), agent
    assert "linucb on linear: 16 runs" in done.stdout
