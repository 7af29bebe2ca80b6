"""TETS and TEUCB, against LightGBM's trees and against statistics computed afresh."""

import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import torch
from scipy import stats
from toys import KINDS, played, taught_on

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.errors import InputError
from bandit_sweep.models.trees import BoostedTrees, _binned

TREES, LR = 6, 0.3
SETTINGS = {"agent.trees": TREES, "agent.lr": LR, "agent.leaves": 9}
GROWN_ON = 191  # ceil(8 ln t) rises at t = 191, and next at 216
rng = np.random.default_rng(0)
# Two numbers, and a flag that is mostly 0. Each value has a bin, so LightGBM tries the same splits.
X = np.float32([rng.integers(-9, 9, 230) / 3, rng.integers(-2, 3, 230), rng.random(230) < 0.2]).T.copy()
ARMS = rng.integers(4, size=230)
Y = ((X[np.arange(230), ARMS % 3] > 0) + rng.normal(0, 0.2, 230)).astype(np.float32).astype(float)


def grown_by_lightgbm(x, targets):
    options = {"boost_from_average": False, "min_data_in_leaf": 2, "min_data_in_bin": 1, "use_missing": False}
    options |= {"num_leaves": 9, "learning_rate": LR, "num_threads": 1, "verbosity": -1}
    return lightgbm.train(options, lightgbm.Dataset(x, targets), TREES)


def afresh(ensemble, x, y, grown_on, asked):
    """Walks the trees in Python, and then sums up each leaf's rows."""

    def leaf_of(links, thresholds, row, node=0):
        while node >= 0:
            node = links[node, 2 if row[links[node, 0]] > thresholds[node] else 1]
        return node

    base = y[:grown_on].mean()
    mean, variance, residuals = np.full(len(asked), base), np.zeros(len(asked)), y - base
    for tree in zip(ensemble.links[0].numpy(), ensemble.thresholds[0].numpy(), strict=True):
        leaves, contributions = np.array([leaf_of(*tree, row) for row in x]), LR * residuals
        for index, row in enumerate(asked):
            own = contributions[leaves == leaf_of(*tree, row)]
            mean[index] += own.mean()
            variance[index] += own.var(ddof=1) / len(own)
        residuals -= [contributions[:grown_on][leaves[:grown_on] == leaf].mean() for leaf in leaves]
    return mean, variance


@pytest.mark.parametrize("shared", [True, False])
def test_the_trees_fit_their_rows_as_lightgbms_do(shared):
    rows, flags = slice(GROWN_ON), 4 * shared
    ensemble, x = BoostedTrees(TREES, 9, [LR], flags), np.column_stack([X, np.eye(4)[ARMS, :flags]])[rows]
    ensemble.regrow(X[None, rows], ARMS[None, rows], Y[None, rows])
    found = ensemble.mean_and_variance(X[None, rows])[0, 0, np.arange(GROWN_ON), ARMS[rows] * shared]
    base = Y[rows].mean()
    np.testing.assert_allclose(found, base + grown_by_lightgbm(x, Y[rows] - base).predict(x), atol=1e-6)


def test_many_values_share_bins_of_about_equal_counts_and_a_common_value_has_its_own():
    x = np.concatenate([np.zeros(3000), np.random.default_rng(1).normal(size=1240)]).astype("f")
    bins = _binned(x[:, None])
    counts = np.bincount(bins.codes[0])
    assert (bins.codes[0] == np.searchsorted(bins.edges[0, : len(counts) - 1], x)).all()
    assert len(counts) == 63 and counts[bins.usual[0]] == 3000 and np.sort(counts)[-2] < 70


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
    found = [part.ravel() for part in agent.mean_and_variance(Contexts(pool[None], not shared))]
    np.testing.assert_allclose(found, afresh(agent.ensemble, x[:rows], Y[:rows], GROWN_ON, asked), 1e-5, 1e-7)


def test_trees_grow_after_the_random_rounds_and_then_when_8_ln_t_passes_a_whole_number(monkeypatch):
    sizes, regrow = [], BoostedTrees.regrow
    monkeypatch.setattr(
        BoostedTrees, "regrow", lambda self, x, *rest: (sizes.append(x.shape[1]), regrow(self, x, *rest))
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
        ensemble.add(row, ARMS[None, :1], np.array([[reward]]))
    assert found == [(0, 0), (1, 0), (2, 1)]


def test_one_random_round_is_refused():
    with pytest.raises(InputError, match=r"agent\.random_rounds=1: should be greater than or equal to 2"):
        played("tree_ts", KINDS["shared"], {"agent.random_rounds": 1})


@pytest.mark.long
def test_planning_imports_neither_the_libraries_nor_numba():
    program = (
        "import sys, bandit_sweep.agents.tree_ts, bandit_sweep.agents.vw, bandit_sweep.agents.kernel_ts;"
        "sys.exit(len({'vowpalwabbit', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
