"""The share of each arm over time."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from bandit_sweep.report.analysis.arms import arm_shares
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.render.arm_figures import arm_figures
from benchmarks._made_up import live_run


def test_shares_agree_with_pandas(sweep):
    arms = [np.random.default_rng(seed).integers(3 + seed, size=1010) for seed in range(3)]
    with sweep:
        sweep.add("a", [live_run(1, 1010, arm=one) for one in arms], rounds=1010)
    shares = arm_shares(Findings([sweep.path]).boards[0].cells[0])
    windows = np.tile(pd.cut(np.arange(1010), shares.edges, right=False, labels=False), 3)
    expected = pd.crosstab(windows, np.concatenate(arms), normalize="index")
    assert shares.of([1, 4]) == pytest.approx(np.c_[expected[[1, 4]], expected[[0, 2, 3]].sum(axis=1)])


def test_the_worst_seed_shows_the_arm_that_it_is_stuck_on_even_among_many(sweep):
    best = np.arange(400) % 40
    runs = [live_run(5, 400, arm=best, best_arm=best), live_run(90, 400, arm=np.full(400, 39), best_arm=best)]
    with sweep:
        sweep.add("a", runs, rounds=400, data={"arm_names": [f"item {arm}" for arm in range(40)]})
    (sheet,) = arm_figures(Findings([sweep.path]).boards)
    means, worst = (Figure().add_subplot() for _ in sheet.panels)
    for panel, axes in zip(sheet.panels, (means, worst), strict=True):
        panel.draw(axes)
    labels = [text.get_text() for axes in (means, worst) for text in axes.get_yticklabels()]
    assert labels == ["best arm", "a", "a, seed\N{NO-BREAK SPACE}1"]
    keys = [key.label for key in sheet.panels[1].legend]
    assert keys[-1] == "22 other arms"
    areas = dict(zip(keys, worst.collections[0].get_paths(), strict=True))
    for point in [(10, -0.4), (390, 0.4)]:
        assert [key for key, area in areas.items() if area.contains_point(point)] == ["item 39"]
