"""A swept setting of an environment is an axis; and what makes figures and tables fit for a paper."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from matplotlib.figure import Figure
from reporting import assert_legible, drawn, verdict_table, write_report

from bandit_sweep.errors import InputError
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.analysis.statistics import jackknifed, mean_of
from bandit_sweep.report.render import drawing, figures
from bandit_sweep.report.render.style import agent_pens
from bandit_sweep.report.render.table_formats import ReportTable
from bandit_sweep.report.style_file import read_style


def add(sweep, env, key, values):
    for place, value in enumerate(values):
        for agent, level in ("a", 10), ("b", 20):
            sweep.add(agent, [level + place + seed for seed in range(3)], env, {key: value})


@pytest.mark.parametrize(
    ("key", "values"),
    [("env.noise", [0.1, 1, 10]), ("env.steps", [0, 1, 100]), ("env.kind", ["x", "y", "z"])],
)
def test_a_swept_setting_is_an_axis_and_makes_no_leaderboard(sweep, key, values):
    with sweep:
        add(sweep, "toy", key, values)
    page, pictures = drawn(sweep.path)
    assert_legible(pictures)
    assert any(key in [text for text, _ in texts] for _, texts in pictures)
    assert not [*page.parent.glob("leaderboard*"), *page.parent.glob("across*")]
    table = pd.read_csv(page.parent / "by_setting.csv").query("agent == 'b'")
    assert table[key].tolist() == values and table["mean"].tolist() == pytest.approx([21, 22, 23])
    assert set(table["environment"]) == {"toy"}


def test_a_swept_environment_counts_once_on_a_leaderboard(sweep):
    with sweep:
        add(sweep, "toy", "env.noise", [1, 2, 3])
        add(sweep, "other", "env.noise", [1])
    assert [board.label for board in Findings([sweep.path]).suite.boards] == ["toy (noise=1)", "other"]
    assert "counts once, as toy (noise=1)" in write_report([sweep.path]).read_text()


def test_a_deterministic_difference_is_told_and_shown_plainly(sweep):
    with sweep:
        sweep.add("steady", 81.434108337373 + np.arange(5) * 1e-13)
        sweep.add("worse", [416.434108337373] * 5)
    assert verdict_table([sweep.path])["toy"].tolist() == [
        "81 ± 0 (5 of 5)",
        "416 ± 0 (5 of 5)",
        "steady is best",
    ]


def test_one_mistake_more_under_each_of_a_few_seeds_may_be_chance(sweep):
    def mistakes(count):
        regret = (np.arange(100) < count) * 1.0
        return [{"arm": np.zeros(100, int), "reward": 1 - regret, "regret": regret}] * 3

    with sweep:
        sweep.add("a", mistakes(3))
        sweep.add("b", mistakes(4))
    assert Findings([sweep.path]).verdicts[0].winner is None


def test_the_jackknife_of_a_mean_is_its_standard_error():
    values = np.random.default_rng(0).normal(size=7)
    (found,) = jackknifed(lambda seeds: [values[seeds].mean()], [*range(7)], 1.0)
    assert found == pytest.approx(mean_of(values))


def test_the_demos_winner_is_a_solid_line_in_a_hue_of_its_own():
    pens = agent_pens(["uniform", "linucb", "neural_ucb", "neural_ts", "auto"])
    hues = {agent: rgb_to_hsv(to_rgb(pen.colour))[0] for agent, pen in pens.items() if agent != "uniform"}
    own = hues.pop("auto")
    assert pens["auto"].dashes == "-" and all(0.1 < abs(own - hue) < 0.9 for hue in hues.values())


@pytest.mark.parametrize("inches", [1.5, 2.5, 5])
def test_an_axis_has_two_ticks_or_more_besides_0(inches):
    for end in np.geomspace(3, 3e6, 15).round():
        axes = Figure((inches, 2)).add_subplot()
        ends = np.array([0, end])
        drawing.curves(axes, [drawing.Series("a", figures.REFERENCE, ends, ends, np.nan * ends)])
        for axis in axes.xaxis, axes.yaxis:
            assert sum(0 < tick <= axis.get_view_interval()[1] for tick in axis.get_majorticklocs()) >= 2


def test_the_curve_of_mean_reward_is_the_reward_so_far_over_the_rounds(sweep):
    with sweep:
        sweep.add("a", [10, 30])
    (board,) = Findings([sweep.path]).boards
    (sheet,) = figures.reward_curves([board], figures.row_pens([board])[1])
    (line,) = sheet.panels[0].legend
    np.testing.assert_allclose(line.y, 1 - 20 * np.sqrt(line.x / 100) / line.x)


def styled(sweep, tmp_path, text):
    with sweep:
        sweep.add("mine", [1, 2, 3])
        sweep.add("linucb", [2, 3, 5])
    (tmp_path / "style.yaml").write_text(text)
    return tmp_path / "style.yaml"


def test_a_style_sets_colours_and_marks_an_agent(sweep, tmp_path):
    style = styled(sweep, tmp_path, "names: {mine: Ours}\ncolors: {mine: '#112233'}\nhighlight: mine")
    pens = figures.row_pens(Findings([sweep.path], read_style(style)[0]).boards)[1]
    ours, other = (
        drawing.line_style(drawing.Series("", pens[name], *np.zeros((3, 2)))) for name in ("Ours", "linucb")
    )
    assert ours["color"] == "#112233" and ours["linestyle"] == "-"
    assert ours["linewidth"] > other["linewidth"] and ours["zorder"] > other["zorder"]


def test_no_other_agent_keeps_a_colour_that_a_style_gives_away():
    usual = agent_pens(["linucb", "npr"])["npr"].colour
    assert agent_pens(["linucb", "npr"], [usual.lower()])["npr"].colour != usual


def test_a_formula_in_a_name_is_set_and_dollars_stay_dollars(sweep, tmp_path):
    style = styled(sweep, tmp_path, "names:\n  mine: Ours ($\\lambda_0=1$)\n  linucb: $5 or $10_a")
    page, pictures = drawn(sweep.path, style)
    assert {"Ours (λ₀=1)", "$5 or $10_a"} <= {text for text, _ in pictures[0][1]}
    latex = (page.parent / "verdict.tex").read_text()
    assert r"Ours ($\lambda$$_{0}$=1)" in latex and r"\$5 or \$10\_a" in latex


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colours:\n  mine: #112233", "within quotes"),
        ("names:\n  mine: $\\input{x}$", r"\\input cannot be set"),
    ],
)
def test_a_bad_colour_or_formula_is_refused(sweep, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_style(styled(sweep, tmp_path, text))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(("packages", "overflows"), [("booktabs,graphicx", False), ("booktabs", True)])
def test_a_wide_table_keeps_to_a_papers_column(tmp_path, packages, overflows):
    table = ReportTable("wide", "", ["agent", *"abcdefg"], [["λ₀", *["1,234 ± 56"] * 7]])
    (tmp_path / "wide.tex").write_text(table.latex())
    body = r"\begin{document}\begin{table}\centering\input{wide}\end{table}\end{document}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}{body}"
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, text=True)
    assert bool(re.search(r"Overfull \\hbox", log)) == overflows
