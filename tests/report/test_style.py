"""Files to submit: `--style`, and the LaTeX of a tuned sweep."""

import itertools

import numpy as np
import pandas as pd
import pytest
from reporting import assert_legible, drawn

from bandit_sweep.errors import InputError
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.render.tables import verdicts_table
from bandit_sweep.report.style_file import read_style
from benchmarks._made_up import FAILED, MadeUpSweep, live_run


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    generator = np.random.default_rng(0)

    def runs(level):
        arms = generator.integers(3, size=(4, 2000))
        return [live_run(generator.normal(level, 5), 2000, arm=arm, bonus=arm / 3) for arm in arms]

    with MadeUpSweep(tmp_path_factory.mktemp("study")) as sweep:
        for env in ("no", "1.10"):
            for rate, decay in generator.lognormal(-4, 1, (6, 2)).round(5).tolist():
                tuned = {"update.lr": rate, "update.weight_decay": decay}
                sweep.add("neural_linear_lm", runs(1000), env, tuned, tuned, 2000, seconds=3.0)
            for alpha in (0.1, 1.0):
                sweep.add(
                    "linucb", runs(2000), env, {"agent.alpha": alpha}, ["agent.alpha"], 2000, seconds=0.02
                )
            for width in (16, 32):
                results = [FAILED, *runs(3000)[1:]] if (env, width) == ("1.10", 32) else runs(3000)
                sweep.add("npr", results, env, {"model.width": width}, rounds=2000)
    return sweep.path


def styled(study, tmp_path, text):
    (tmp_path / "style.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Findings([study], read_style(tmp_path / "style.yaml")[0])


def test_latex_cells_are_plain_and_the_caption_has_the_counts(study):
    caption, _, *lines = verdicts_table(Findings([study]).verdicts).latex().splitlines()
    assert "Each entry has 4 seeds, but npr (width=32) on 1.10 has 3 of 4 seeds." in caption
    assert "Each tuned agent has 6 trials, but linucb (tuned) has 2 trials." in caption
    cells = [cell for line in lines[4:-2] for cell in line.removesuffix(r" \\").split(" & ")[1:]]
    assert len(cells) == 8
    assert pd.Series(cells).str.fullmatch(r"(\\textbf\{)?[\d,]+ \$\\pm\$ \d+(\}|\$\^\\dagger\$)?").all()


def test_the_command_renames_orders_and_selects(study, command, tmp_path):
    (tmp_path / "style.yaml").write_text(
        "names: {npr: NPR, linucb (tuned): Lin & $UCB$, no: yes, lniucb: L}\n"
        "agents: [npr (width=32), linucb]\nenvironments: [no]\n"
    )
    done = command("report", study, "--style", "style.yaml", "--into", "paper", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "the results have no lniucb; did you mean linucb?" in done.stderr
    verdict = pd.read_csv(tmp_path / "paper/verdict.csv")
    assert list(verdict["agent"]) == ["NPR (width=32)", "Lin & $UCB$"] and set(verdict["environment"]) == {
        "yes"
    }
    plain = {cell.label: cell.estimate.mean for cell in Findings([study]).boards[0].cells}
    assert list(verdict["mean"]) == pytest.approx([plain["npr (width=32)"], plain["linucb (tuned)"]])
    assert "among those alone" in (tmp_path / "paper/index.html").read_text()
    assert "agent: [linucb]" in (tmp_path / "paper/experiment/winners.yaml").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_style_file_is_read_as_editors_save_it(study, tmp_path, encoding):
    text = "names:\r\n  1.10: Größe\r\nenvironments:\r\n  - 1.10\r\n  - no\r\n".encode(encoding)
    assert [board.label for board in styled(study, tmp_path, text).boards] == ["Größe", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: {npr: NPR}", "name: no such key; did you mean names?"),
        ("[npr, linucb]", "should be keys with values"),
        ("names: {npr: NPR", "line 1"),
        ("names: {npr: A, npr: B}", "npr is given twice"),
        ("names: {npr: NPR, ours}", "ours needs a name"),
        ("names: {linucb: A, neural_linear_lm: A}", r"linucb \(tuned\) would both be called A \(tuned\)"),
        ("names: {no: '1.10'}", "would both be called 1.10"),
        ("agents: npr", "agents should list"),
        ("agents: []", "agents should list"),
        ("agents: [npr, npr]", "npr is given twice"),
        ("agents: [nrp]", "agents: the results have no nrp; choose from linucb"),
        ("environments: [npr]", "environments: the results have no npr"),
        ("figure: 3", "should be keys with values"),
        ("figure: {widht: 3}", "did you mean width"),
        ("figure: {width: 8cm}", "should be a number of inches"),
        ("figure: {height: 600}", "from 1.5 to 20"),
        (b"names: {npr: Gr\xf6\xdfe}", "UTF-8"),
    ],
)
def test_a_bad_style_file_is_refused_by_name(study, tmp_path, text, message):
    with pytest.raises(InputError, match=f"style.yaml: .*{message}"):
        styled(study, tmp_path, text)


def test_a_missing_style_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.yaml: No such file"):
        read_style(tmp_path / "none.yaml")


@pytest.mark.parametrize("width", [3.25, pytest.param(6.75, marks=pytest.mark.long)])
def test_every_figure_is_legible_at_the_width_asked_for(study, tmp_path, width):
    (tmp_path / "style.yaml").write_text(f"figure: {{width: {width}, height: 2.4}}")
    page, figures = drawn(study, tmp_path / "style.yaml")
    assert_legible(figures)
    assert {frame.width for frame, _ in figures} == {200 * width}
    assert f"/MediaBox [ 0 0 {72 * width:g} 172.8 ]".encode() in page.with_name("regret.pdf").read_bytes()


@pytest.mark.long
def test_pages_of_curves_fit_a_column(sweep, tmp_path):
    with sweep:
        for env, agent in itertools.product(range(13), ("linucb", "npr")):
            sweep.add(agent, [11_000, 12_000], f"table_{env}")
    (tmp_path / "style.yaml").write_text("figure: {width: 3.25}")
    _, figures = drawn(sweep.path, tmp_path / "style.yaml")
    assert_legible(figures)
    assert {round(frame.width) for frame, _ in figures} == {650, 455}  # pages have fewer dots an inch


def test_a_table_goes_by_the_name_that_it_was_given(command, tmp_path):
    rows = "".join(f"{row % 7},{'ab'[row % 2]}\n" for row in range(40))
    (tmp_path / "wine.csv").write_text(f"x,target\n{rows}")
    words = ["agent=uniform", "env=table", "env.path=wine.csv", "env.label=target", "wandb.mode=disabled"]
    for more in (["report=false"], ["env.name=Wine"]):
        done = command(*words, *more, "hydra.run.dir=out", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert "1 played before" in done.stdout
    assert r"agent & Wine \\" in (tmp_path / "out/report/verdict.tex").read_text()
