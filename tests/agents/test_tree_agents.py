"""TETS and TEUCB, against statistics computed afresh from LightGBM's own predictions."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from toys import KINDS, assert_same_bits, played, taught_on

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.errors import InputError
from bandit_sweep.models.trees import BoostedTrees

TREES, LR = 6, 0.3
SETTINGS = {"agent.trees": TREES, "agent.lr": LR, "agent.leaves": 9}
GROWN_ON = 191  # ceil(8 ln t) rises at t = 191, and next at 216
rng = np.random.default_rng(0)
# A number, a number that is often 0, and a flag: LightGBM treats zeros apart.
X = np.column_stack([rng.normal(size=230), rng.integers(-2, 3, 230), rng.random(230) < 0.3]).astype(
    np.float32
)
ARMS = rng.integers(4, size=230)
Y = ((X[np.arange(230), ARMS % 3] > 0) + rng.normal(0, 0.2, 230)).astype(np.float32).astype(float)


def afresh(booster, base, x, y, asked):
    leaves, reached = (booster.predict(rows, pred_leaf=True) for rows in (x, asked))
    mean, variance = np.full(len(asked), base), np.zeros(len(asked))
    for tree in range(TREES):
        before = base + (booster.predict(x, num_iteration=tree) if tree else 0)
        for row, leaf in enumerate(reached[:, tree]):
            contributions = (LR * (y - before))[leaves[:, tree] == leaf]
            mean[row] += contributions.mean()
            variance[row] += contributions.var(ddof=1) / len(contributions)
    return mean, variance


@pytest.mark.parametrize("rows", [GROWN_ON, 215])
@pytest.mark.parametrize("shared", [True, False])
def test_the_leaves_running_statistics_equal_those_computed_afresh(rows, shared):
    agent = taught_on("tree_ts", SETTINGS, X[:rows], Y[:rows], ARMS if shared else None)
    pool = torch.tensor(X[222:])
    if shared:
        x = np.column_stack([X, np.eye(4)[ARMS]])
        asked = np.array([[*row, *arm] for row in X[222:] for arm in np.eye(4)])
    else:
        x, asked, pool = X, X[222:], pool.view(2, 4, 3)
    base = Y[:GROWN_ON].mean()
    booster = agent.ensemble.grown(0, x[:GROWN_ON].astype(np.float32), Y[:GROWN_ON] - base)
    found = [part.ravel() for part in agent.mean_and_variance(Contexts(pool[None], not shared))]
    np.testing.assert_allclose(found, afresh(booster, base, x[:rows], Y[:rows], asked), 1e-5, 1e-7)
    if rows == GROWN_ON:
        np.testing.assert_allclose(found[0], base + booster.predict(asked), atol=1e-6)


def test_trees_grow_after_the_random_rounds_and_then_when_8_ln_t_passes_a_whole_number(monkeypatch):
    sizes, regrow = [], BoostedTrees.regrow
    monkeypatch.setattr(
        BoostedTrees, "regrow", lambda self, x, y: (sizes.append(x.shape[1]), regrow(self, x, y))
    )
    played("tree_ucb", KINDS["shared"], {"agent.random_rounds": 25}, seeds=[0], rounds=100)
    assert sizes == [25, *(int(np.exp(whole / 8)) + 1 for whole in range(26, 37))]


def test_ucb_and_ts_follow_their_rules():
    ucb = taught_on("tree_ucb", SETTINGS | {"agent.nu": 3}, X[:10], Y[:10])
    one_arm = Contexts(torch.tensor(X[-1]).view(1, 1, 1, 3), True)  # `health` is then its score
    mean, variance = (part.item() for part in ucb.mean_and_variance(one_arm))
    assert ucb.select(one_arm).health.item() == pytest.approx(mean + 3 * (variance * np.log(10) / 10) ** 0.5)
    ts = taught_on("tree_ts", SETTINGS | {"agent.nu": 3}, X[:10], Y[:10])
    draws = [(ts.draw(), ts.select(one_arm).health.item())[1] for _ in range(500)]
    assert stats.kstest(draws, stats.norm(mean, 3 * variance**0.5).cdf).pvalue > 0.01


def test_rows_that_cannot_be_split_give_the_mean_reward():
    agent = taught_on("tree_ts", SETTINGS | {"agent.trees": 1, "agent.lr": 1}, 0 * X[:12], Y[:12])
    mean, variance = agent.mean_and_variance(Contexts(torch.ones(1, 1, 1, 3), True))
    assert (mean.item(), variance.item()) == pytest.approx((Y[:12].mean(), Y[:12].var(ddof=1) / 12))


def test_an_ungrown_tree_is_one_leaf_which_has_no_variance_until_its_second_row():
    ensemble, row, found = BoostedTrees(1, 4, [1.0]), X[None, :1], []
    for reward in (1.0, 3.0, 0.0):
        found.append(tuple(part.item() for part in ensemble.mean_and_variance(row)))
        ensemble.add(row, np.array([[reward]]))
    assert found == [(0, 0), (1, 0), (2, 1)]


def test_one_random_round_is_refused():
    with pytest.raises(InputError, match=r"agent\.random_rounds=1: should be greater than or equal to 2"):
        played("tree_ts", KINDS["shared"], {"agent.random_rounds": 1})


@pytest.mark.long
def test_planning_imports_neither_the_libraries_nor_numba():
    program = (
        "import sys, bandit_sweep.agents.tree_ts, bandit_sweep.agents.vw, bandit_sweep.agents.kernel_ts;"
        "sys.exit(len({'lightgbm', 'vowpalwabbit', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("kind", ["shared", "per arm with padding"])
def test_many_arms_are_scored_in_parts_which_changes_no_bit(monkeypatch, kind):
    whole = played("tree_ts", KINDS[kind], rounds=14)
    monkeypatch.setattr("bandit_sweep.toolkit.trees._INPUTS_AT_ONCE", 40)
    assert_same_bits(played("tree_ts", KINDS[kind], rounds=14), whole)
