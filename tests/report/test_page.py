"""The page and the files beside it."""

import csv
import io
import itertools
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from reporting import assert_legible, drawn, write_report

from bandit_sweep.config.paths import CONF
from bandit_sweep.report.analysis.statistics import Estimate
from bandit_sweep.report.analysis.verdict import judge_folders
from bandit_sweep.report.render.drawing import Series, Size, curves
from bandit_sweep.report.render.figures import further_curves, main_curves, row_pens
from bandit_sweep.report.render.style import BUILT_IN, agent_pens
from bandit_sweep.report.render.table_formats import ReportTable, Text, interval
from benchmarks._made_up import FAILED, PENDING, MadeUpSweep, live_run

NAMES = ["=SUM(A1)", "_a & $x^$ 5%", "[<script>alert(1)</script>]"]
ENV = "../#{~}\\input{x}|\"'`--*"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Every kind of table and figure, under names that mean something in HTML, TeX or a spreadsheet."""
    generator = np.random.default_rng(0)

    def runs(level):
        further = {"<b>$bonus^$": generator.random(100), "fitted_regret": generator.random(100)}
        return [live_run(generator.normal(level, 5), **further) for _ in range(3)]

    with MadeUpSweep(tmp_path_factory.mktemp("awkward") / "<i>") as sweep:
        for env in (ENV, "plain"):
            data = {"sample": True, "files": [{"name": "@<u>.csv", "sha256": "ab" * 32, "publishers": None}]}
            data |= {"preprocessing": "Columns <em> & $ are scaled."}
            sweep.add(NAMES[0], runs(100), env, data=data)
            for value in ("$a$", "<b>"):
                sweep.add(NAMES[1], runs(200), env, {"agent.x": value}, ["agent.x"], data=data)
            for width, every in itertools.product((16, 32), (20, 100)) if env == ENV else [(16, 20)]:
                results = [*runs(300)[:2], FAILED] if (width, every) == (32, 100) else runs(300)
                sweep.add(NAMES[2], results, env, {"model.width": width, "update.every": every}, data=data)
    return drawn(sweep.path)


def test_the_page_is_self_contained_and_its_files_lie_beside_it(awkward):
    path, _ = awkward
    page = Page(path)
    files = {link for link in page.links if not link.startswith(("#", "data:image/png"))}
    assert files == {str(file.relative_to(path.parent)) for file in path.parent.rglob("[!.]*.*")} - {
        "index.html"
    }
    tables = [
        "verdict",
        "differences",
        "across",
        "ratios",
        "ratios_fitted_regret",
        "tuning",
        "time",
        "failures",
    ]
    figures = ["regret", "column_b_bonus", "differences", "across", "profiles", "time", "score_against_time"]
    assert files >= {f"{name}.{kind}" for name in tables for kind in ("csv", "tex")}
    assert files >= {f"{name}.{kind}" for name in figures for kind in ("png", "pdf")}
    assert {name.split("_")[0] for name in files} >= {"grid", "settings", "trials"}
    for fact in (
        "python -m bandit_sweep made up",
        "ab" * 32,
        "plain [sample]",
        "2 trials",
        "were not finite",
    ):
        assert fact in page.text
    assert page.text.index("Student t") < page.text.index("pointwise")
    assert b"/Type3" not in path.with_name("regret.pdf").read_bytes()


def test_names_stay_text_on_the_page(awkward):
    page = Page(awkward[0])
    assert not {"script", "i", "u", "em"} & set(page.tags)
    for name in [*NAMES, ENV, "Columns <em> & $ are scaled.", "@<u>.csv", "<b>$bonus^$"]:
        assert name in page.text


def test_names_stay_text_in_figures(awkward):
    _, figures = awkward
    regret = [text for text, _ in figures[0][1]]
    assert {NAMES[0], f"{NAMES[1]} (tuned)"} <= set(regret)  # as mathematics, `$x^$` would have raised
    assert_legible(figures)


def test_names_stay_text_in_csv(awkward):
    for path in awkward[0].parent.glob("*.csv"):
        for cell in itertools.chain(*csv.reader(io.StringIO(path.read_text()))):
            if cell.startswith(("=", "+", "-", "@")):
                float(cell)
    rows = list(csv.DictReader(io.StringIO(awkward[0].with_name("verdict.csv").read_text())))
    assert rows[0]["agent"] == "'=SUM(A1)"
    assert float(rows[0]["low"]) < float(rows[0]["mean"]) < float(rows[0]["high"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with the booktabs package")
def test_every_table_compiles_and_names_stay_text_in_it(awkward, tmp_path):
    greek = ReportTable("t", "λ < 5%", ["ε-greedy"], [["-1.5 (-2 to -1)"], ["*a--b"]]).latex()
    assert "$\\varepsilon$-greedy" in greek and "$-$1.5 ($-$2 to $-$1)" in greek
    files = [greek, *(path.read_text() for path in awkward[0].parent.glob("*.tex"))]
    tables = "".join(rf"\begin{{table}}{text.removeprefix('%')}\end{{table}}\clearpage" for text in files)
    preamble = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=40in\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    latex = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(latex, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not any(r"\caption{}" in text for text in files)
    assert r"{llp{" in awkward[0].with_name("settings.tex").read_text()
    verdict = awkward[0].with_name("verdict.tex").read_text()
    assert r"\_a \& \$x\textasciicircum{}\$ 5\%" in verdict
    assert r"{[}\textless{}script\textgreater{}" in verdict


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.sampled_from("=+-@,\"\n\r a1'"), min_size=1))
def test_any_text_survives_csv_and_is_no_formula(text):
    (header,), (cell,) = csv.reader(
        io.StringIO(ReportTable("t", "", [text], [[Text(text)]]).csv(), newline="")
    )
    assert header == cell
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_rounding_never_hides_an_error():
    assert interval(Estimate(5000.02, 0.01, 1e9), 0) == "5,000.02 ± 0.02"
    assert interval(Estimate(-0.0001, 1, 1e9), 0) == "0 ± 2"


@pytest.mark.long
def test_all_built_in_agents_are_legible(sweep):
    generator = np.random.default_rng(0)
    with sweep:
        for env, agent in itertools.product(("adult_occupation", "mushroom_risk"), BUILT_IN):
            level = 90_000 if agent == "uniform" else generator.uniform(1e3, 1e4)
            sweep.add(
                agent, generator.normal(level, 300, 2), env, rounds=15_000, seconds=generator.lognormal(0, 2)
            )
    assert_legible(drawn(sweep.path)[1])


def test_a_study_without_regret_has_ranks_but_no_ratios(sweep):
    with sweep:
        for env, agent in itertools.product("ab", "xy"):
            sweep.add(agent, [0, 0], env, rounds=1, seconds=0.0)
    path = write_report([sweep.path])
    assert "from the ratios, as the best mean is not positive: a; b" in path.read_text()
    assert "x,mean rank,1.5,1.5,1.5" in path.with_name("across.csv").read_text()
    assert not path.with_name("ratios.csv").exists()


def test_every_agent_has_a_look_of_its_own():
    shipped = {path.stem for path in (CONF / "agent").glob("*.yaml")}
    looks = agent_pens([*shipped, "mine", "yours"])
    assert len({(look.colour, look.dashes) for look in looks.values()}) == len(looks)
    assert len({(look.colour, look.marker) for look in looks.values()}) == len(looks)
    assert all(agent_pens([agent])[agent] == looks[agent] for agent in BUILT_IN if agent in shipped)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sets(st.sampled_from([*BUILT_IN, "mine", "yours"]), max_size=7))
def test_seven_agents_and_uniform_play_have_bands_of_different_colours(agents):
    looks = agent_pens([*agents, "uniform"])
    assert len({look.colour for look in looks.values()}) == len(looks)
    assert [agent for agent, look in looks.items() if np.ptp(to_rgb(look.colour)) < 0.2] == ["uniform"]
    assert all(agent_pens([agent])[agent].dashes == looks[agent].dashes for agent in agents & {*BUILT_IN})


def test_each_curve_is_drawn_in_its_own_look():
    looks, x, axes = agent_pens(BUILT_IN), np.arange(1.0, 4), Figure().add_subplot()
    heights = dict(zip(BUILT_IN, [np.nan, *np.random.default_rng(0).random(len(BUILT_IN) - 1)], strict=True))
    curves(axes, [Series(agent, looks[agent], x, x * y, x * np.nan) for agent, y in heights.items()])
    assert [(line.get_color(), line.get_ydata()[0]) for line in axes.lines] == [
        (looks[agent].colour, heights[agent]) for agent in BUILT_IN[1:]
    ]


def test_curves_are_sums_and_further_columns_are_means(sweep):
    regret, bonus = np.random.default_rng(0).random((2, 1050))
    with sweep:
        sweep.add("a", [live_run(0, 1050, regret=regret, bonus=bonus, explored=bonus > 0.5)], rounds=1050)
    board = judge_folders([sweep.path])[0].board
    assert board.points[-1] == 1050
    assert board.cells[0].curves("regret")[0] == pytest.approx([regret[:end].sum() for end in board.points])
    for name, values in {"bonus": bonus, "explored": bonus > 0.5}.items():
        means = [part.mean() for part in np.split(values, board.points[:-1])]
        assert board.cells[0].curves(name)[0] == pytest.approx(means)


def test_a_column_with_gaps_keeps_its_curve_and_a_wide_one_gets_a_logarithmic_axis(sweep):
    rounds = np.arange(1.0, 201)
    bonus = np.where(rounds % 2, np.nan, rounds**-2.0)
    with sweep:
        sweep.add("a", [live_run(1, 200, bonus=bonus), live_run(2, 200)], rounds=200)
    boards = [verdict.board for verdict in judge_folders([sweep.path])]
    (sheet,) = further_curves(boards, row_pens(boards)[1])
    sheet.panels[0].draw(axes := Figure().add_subplot())
    assert axes.lines[0].get_ydata() == pytest.approx(rounds[1::2] ** -2.0)
    assert axes.get_yscale() == "log"


def test_a_new_report_removes_the_old_ones_files_and_no_others(awkward, sweep, tmp_path):
    into = shutil.copytree(awkward[0].parent, tmp_path / "report")
    (into / "mine.png").write_text("the user's")
    with sweep:
        sweep.add("a", [PENDING, FAILED])
    assert "0 of 2 runs finished" in write_report([sweep.path], into).read_text()
    assert [path.name for path in into.glob("*.png")] == ["mine.png"]
    assert not (into / "experiment" / "winners.yaml").exists()


def test_a_small_report_is_repeatable_and_loads_nothing_heavy(sweep, tmp_path):
    with sweep:
        sweep.add("a", [1, 2, 4])
        sweep.add("b", [2, 3, 4])
    script = (
        "import sys; from bandit_sweep.commands.cli import main; main(['report', sys.argv[1]]);"
        "print(*{'torch', 'wandb', 'hydra', 'pandas', 'seaborn', 'scipy.stats'} & set(sys.modules))"
    )
    (tmp_path / "matplotlibrc").write_text(
        "text.usetex: True\nlines.solid_capstyle: round\naxes.facecolor: red\n"
    )
    environment = os.environ | {"MATPLOTLIBRC": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script, sweep.path], env=environment)
    assert output.strip().endswith(b"index.html")
    again = write_report([sweep.path], tmp_path / "again")
    assert {path.stem for path in again.parent.glob("*.png")} == {
        "regret",
        "reward",
        "time",
        "score_against_time",
    }
    for path in again.parent.iterdir():
        assert path.read_bytes() == (sweep.path / "report" / path.name).read_bytes()


def test_a_logs_curves_stand_beside_its_own_policy(command, tmp_path):
    generator = np.random.default_rng(0)
    arms = generator.integers(2, size=1500)
    clicks = (generator.random(1500) < 0.2 + 0.4 * arms).astype(int)
    (tmp_path / "log.csv").write_text("arm,reward\n" + "".join(map("{},{}\n".format, arms, clicks)))
    log = ["env=logged", "env.path=log.csv", "env.arm=arm", "env.reward=reward", "env.logging=uniform"]
    quiet = ["wandb.mode=disabled", "report=false", "hydra.run.dir=out"]
    assert command("agent=linucb", *log, "env.features=[]", *quiet, cwd=tmp_path).returncode == 0
    boards = [verdict.board for verdict in judge_folders([tmp_path / "out"])]
    (sheet,) = main_curves(boards, row_pens(boards)[1], Size())
    _, logging = sheet.panels[0].legend
    assert logging.label == "logging policy" and logging.y == pytest.approx(clicks.mean())
