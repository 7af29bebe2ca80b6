"""Dozens of environments: the leaderboard, short names, and a page and a terminal that can be read."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

from bandit_sweep.commands.report import show_report
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.analysis.leaderboard import geometric_mean
from bandit_sweep.report.analysis.statistics import sign_test
from bandit_sweep.report.render import figures
from bandit_sweep.report.render.drawing import Series, Size
from bandit_sweep.report.render.style import agent_pens
from bandit_sweep.report.render.suite_parts import _ratios_table
from bandit_sweep.report.render.terminal import print_summary
from bandit_sweep.report.render.tiles import Tile, tiled_panel
from bandit_sweep.results.folder import Folder
from benchmarks._made_up import FAILED, PENDING, MadeUpSweep

AGENTS = ["neural_linear_lm", "linucb", "epsilon_greedy"]


def standings(sweep):
    return {one.label: one for one in Findings([sweep.path]).standings}


def fill(sweep, regrets, agents="abcd"):
    """`regrets` is [environments][agents][seeds]."""
    with sweep:
        for table, by_agent in enumerate(regrets):
            for agent, runs in zip(agents, by_agent, strict=False):
                sweep.add(agent, runs, "pmlb", {"env.name": f"t{table}"}, rounds=4, seconds=table + 1.0)
    return sweep


@pytest.fixture(scope="module")
def nine(tmp_path_factory):
    generator = np.random.default_rng(0)
    levels = generator.lognormal([4, 4.1, 6], 0.3, (9, 3))
    regrets = levels[..., None] * generator.lognormal(0, 0.1, (9, 3, 3))
    return fill(MadeUpSweep(tmp_path_factory.mktemp("nine")), regrets, AGENTS), regrets


def test_the_leaderboard_agrees_with_pandas_and_scipy(nine):
    sweep, regrets = nine
    means = pd.DataFrame(regrets.mean(2), columns=AGENTS)
    found = standings(sweep)
    assert list(found) == means.rank(axis=1).mean().sort_values().index.tolist()
    for agent, one in found.items():
        ratios = means[agent] / means.min(axis=1)
        assert one.rank.mean == pytest.approx(means.rank(axis=1)[agent].mean())
        assert one.ratio.mean == pytest.approx(stats.gmean(ratios))
        over_tables = np.exp(stats.ttest_1samp(np.log(ratios), 0).confidence_interval())
        assert one.ratio.high == pytest.approx(over_tables[1], rel=0.05)
        assert one.ratio.high > over_tables[1]  # by the seeds' share
        assert one.seconds == pytest.approx([5, *stats.ttest_1samp(range(1, 10), 0).confidence_interval()])
        for rival, duel in one.duels.items():
            assert duel[:3] == ((means[agent] < means[rival]).sum(), (means[agent] > means[rival]).sum(), 0)
    assert found["linucb"].duels["epsilon_greedy"].p_value == pytest.approx(3 * 2 / 2**9)
    assert [duel.won for duel in found["linucb"].duels.values()] == [False, True]


def test_the_sign_test_is_scipys():
    for wins, losses in itertools.product([0, 1, 7, 600], [1, 7, 700]):
        assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    assert sign_test(0, 0) == 1


def test_tables_that_disagree_widen_the_interval_though_all_seeds_agree(sweep):
    one = standings(fill(sweep, [[[1, 1], [2, 2]], [[2, 2], [1, 1]]] * 5))["a"]
    half_width = stats.t.ppf(0.975, 9) * stats.sem([1, 2] * 5)
    assert one.rank == pytest.approx([1.5, 1.5 - half_width, 1.5 + half_width])


def test_noisy_seeds_widen_it_though_all_tables_agree(sweep):
    one = standings(fill(sweep, [[[1, 9, 4], [8, 2, 5]]] * 3))["a"]
    assert one.rank.mean == one.rank.low == one.ratio.low == 1
    assert one.rank.high > 1.3 < one.ratio.high


@pytest.mark.parametrize(("tables", "seeds"), [(10, 3), (30, 10)])
def test_the_geometric_means_interval_covers(tables, seeds):
    def study(tables):
        regrets = generator.lognormal([[0], [0.2], [0.4]], 0.4, (tables, 3, 1))
        regrets = regrets * generator.lognormal(0, 0.2, (tables, 3, seeds))
        return regrets[:, 1] / regrets.mean(2).min(1, keepdims=True)

    generator = np.random.default_rng(0)
    truth = stats.gmean(study(20_000).mean(1))
    spans = [geometric_mean(list(study(tables))) for _ in range(300)]
    rate = np.mean([span.low <= truth <= span.high for span in spans])
    print(f"geometric mean {tables} {seeds}: {rate:.3f}")
    assert 0.9 < rate < 0.995


@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 3), st.integers(1, 3))
def test_intervals_stay_within_what_can_be_and_failing_never_helps(tmp_path_factory, seed, tables, seeds):
    regrets = np.random.default_rng(seed).integers(0, 5, (tables, 3, seeds)).tolist()
    regrets[0][1][0] = 4  # so the worst run is not the one that fails
    whole = Findings([fill(MadeUpSweep(tmp_path_factory.mktemp("whole")), regrets).path])
    for span in [*(one.rank for one in whole.standings), *whole.suite.summaries()["mean rank"]]:
        assert math.isnan(span.low) or 1 <= span.low <= span.mean <= span.high <= 3
    for one in whole.standings:
        assert math.isnan(one.ratio.low) or 1 <= one.ratio.low <= one.ratio.mean <= one.ratio.high
        assert one.seconds.low >= 0
    for ratios in list(whole.suite.summaries().values())[1:]:
        assert not any(span.low < 0 for span in ratios)
    if whole.suite.ratios:
        assert not any(one["low"] < 0 for one in _ratios_table(whole.suite, "", "regret").records)
    regrets[0][0][0] = FAILED
    after = standings(fill(MadeUpSweep(tmp_path_factory.mktemp("failed")), regrets))["a"]
    assert after.rank.mean >= next(one.rank.mean for one in whole.standings if one.label == "a")


def test_a_failed_seed_counts_as_the_tables_worst_run(sweep):
    found = standings(fill(sweep, [[[10, FAILED], [20, 40]], [[FAILED, FAILED], [5, 15]], [[1, 1], [4, 4]]]))
    assert found["a"].ratio.mean == pytest.approx(stats.gmean([25 / 25, 15 / 10, 1]))
    assert found["b"].ratio.mean == pytest.approx(stats.gmean([30 / 25, 1, 4]))
    assert (found["a"].failed, found["a"].runs, found["b"].failed) == (3, 6, 0)
    assert found["a"].seconds.mean == 2  # of its finished runs


def test_a_seed_that_fails_under_every_setting_costs_a_tuned_agent_only_that_seed(sweep):
    with sweep:
        for env in ("one", "two"):
            sweep.add("plain", [50, 60, 70], env)
            for x, runs in {1: [FAILED, 30, 30], 2: [FAILED, 10, 20]}.items():
                sweep.add("a", runs, env, {"agent.x": x}, ["agent.x"])
    assert Findings([sweep.path]).suite.regrets[0][1] == pytest.approx([70, 10, 20])


def test_what_has_not_been_played_is_not_a_failure(sweep, capsys):
    regrets = [[[1, 2], [3, 4], [PENDING] * 2] for _ in range(9)]
    regrets[0][0], regrets[1][2] = [1, PENDING], [1, 1]
    findings = Findings([fill(sweep, regrets).path])
    assert [(one.label, one.failed, one.runs) for one in findings.standings] == [("a", 0, 16), ("b", 0, 16)]
    print_summary(findings)
    printed = capsys.readouterr().out
    assert "or fewer: c." in printed
    assert "no result there yet: t0." in printed


def test_nor_is_tuning_on_one_seed(sweep):
    with sweep:
        for env, agent in itertools.product("xy", "ab"):
            sweep.add(agent, [5], env)
            sweep.add("tuned", [1], env, {"agent.x": agent}, ["agent.x"])
    assert list(standings(sweep)) == ["a", "b"]


def test_tables_have_short_names_that_stay_distinct(sweep):
    with sweep:
        sweep.add("a", [1], "shuttle")
        for name, rounds in [("letter", 10), ("shuttle", 20), ("car", 30), ("car", 40)]:
            sweep.add("a", [1], "pmlb", {"env.name": name}, rounds=rounds)
        sweep.add("a", [1], "openml", {"env.id": 6})
        for name, label in [("wine.csv", "x"), ("iris.v2.tsv.gz", "y")]:
            data = {"checksum": name, "files": [{"name": name, "sha256": ""}]}
            sweep.add("a", [1], "table", {"env.label": label}, data=data, paths={"env.path": name})
    assert [board.label for board in Findings([sweep.path]).boards] == [
        *("shuttle", "letter", "shuttle (pmlb)", "car (rounds=30)", "car (rounds=40)"),
        *("openml 6", "wine", "iris.v2"),
    ]


def test_a_narrow_terminal_breaks_no_entry(nine, capsys, monkeypatch):
    findings = Findings([nine[0].path])
    print_summary(findings)
    wide = capsys.readouterr().out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    print_summary(findings)
    narrow = capsys.readouterr().out
    assert narrow.count("\n") > wide.count("\n")
    entries = [entry.strip() for line in wide.splitlines() if "  " in line for entry in line.split("  ")]
    assert all(entry in narrow for entry in entries)
    assert wide.split()[:3] == ["agent", "mean", "rank"]


def test_a_tile_puts_each_curve_where_its_labels_say():
    x, pen, axes = np.array([0.0, 50, 100]), agent_pens(["linucb"])["linucb"], Figure().add_subplot()
    curves = {"first": [0, 100, 200], "second": [0, 4, 900]}
    tiles = [
        Tile(title, [Series("a", pen, x, np.array(y, float), x * math.nan)], (0, 2 * y[1]))
        for title, y in curves.items()
    ]
    tiled_panel(tiles, "", "", Size()).draw(axes)
    heights = {text.get_text(): text.get_position()[1] for text in axes.texts if text.get_va() == "center"}
    (line,) = axes.lines
    expected = [heights["0"], heights["100"], heights["200"], math.nan, heights["0"], heights["4"]]
    assert line.get_ydata() == pytest.approx([*expected, math.nan, math.nan], nan_ok=True)  # 900 is off scale
    assert 0 < line.get_xdata()[2] < 1 < line.get_xdata()[4]


@pytest.mark.long
def test_the_page_leads_with_the_leaderboard_and_turns_pages(nine, tmp_path, monkeypatch):
    sweep, regrets = nine
    monkeypatch.setattr(figures, "PAGE_PANELS", 4)
    show_report([Folder(sweep.path)], tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert page.index('class="leaderboard') < page.index('class="wins') < page.index('class="verdict')
    assert "Only the first 2 of 9 environments are drawn." in page
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        *("leaderboard", "regret", "regret_2", "regret_3", "reward", "differences"),
        *("across", "profiles", "time", "score_against_time"),
    }
    assert "\nt8 & " in (tmp_path / "verdict.tex").read_text()
    assert pd.read_csv(tmp_path / "verdict.csv")["mean"].tolist() == pytest.approx(regrets.mean(2).ravel())
    board = pd.read_csv(tmp_path / "leaderboard.csv", index_col="agent")
    assert board.loc["epsilon_greedy", ["mean_rank", "wins", "losses"]].tolist() == [3, 0, 18]
    assert list(pd.read_csv(tmp_path / "across.csv")) == ["agent", "summary", "mean", "low", "high"]
    assert list(pd.read_csv(tmp_path / "ratios.csv")) == ["environment", "agent", "mean", "low", "high"]


@pytest.mark.long
@pytest.mark.parametrize(("second", "shared"), [("one.csv", True), ("other.csv", False)])
def test_the_caption_says_when_environments_share_their_data(command, tmp_path, second, shared):
    for name, rows in ("one.csv", 10), ("other.csv", 11):
        (tmp_path / name).write_text("x,y\n" + "1,a\n2,b\n" * rows)
    sweep = "agent=uniform,linucb env=table env.label=y seed=0,1 wandb.mode=disabled hydra.sweep.dir=out -m"
    for keys in "env.path=one.csv report=false", f"env.path={second} env.name=raw env.scaling=none":
        done = command(*keys.split(), *sweep.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    caption = (tmp_path / "out" / "report" / "leaderboard.tex").read_text()
    assert ("share their data" in caption) == shared
