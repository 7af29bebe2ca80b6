"""Reports of real sweeps, through the real command."""

import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from bandit_sweep import load
from bandit_sweep.report.analysis.verdict import judge_folders


def play(command, out, *arguments, **more):
    done = command(*arguments, "wandb.mode=disabled", f"hydra.sweep.dir={out}", "-m", **more)
    assert done.returncode == 0, done.stderr
    return done


def test_tuning_is_cross_fitted_and_its_winners_run_as_they_are(command, tmp_path):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"<script>$x_1$": generator.normal(size=80), "=y & z": generator.normal(size=80)})
    rows.assign(label=np.where(rows.sum(axis=1) > 0, "=yes", "no")).to_csv(tmp_path / "_a&$.csv", index=False)
    tuned, again = tmp_path / "tuned", tmp_path / "again"
    table = ["env=table", "env.path='_a&$.csv'", "env.label=label", "rounds=60"]
    done = play(command, tuned, "agent=linucb,uniform", *table, "seed=range(3)", "tune=true", cwd=tmp_path)
    assert str(tuned / "report" / "index.html") in done.stdout
    assert "<script>" not in (tuned / "report" / "index.html").read_text()

    summary = load(tuned).summary.query("agent == 'linucb'")
    keys = [column for column in summary if column.startswith("agent.")]
    regrets = summary.pivot(index="seed", columns=keys, values="regret").sort_index(axis=1)
    expected = [regrets.loc[seed, regrets.drop(seed).sum().idxmin()] for seed in regrets.index]
    verdict = pd.read_csv(tuned / "report" / "verdict.csv", index_col="agent").loc["linucb (tuned)"]
    assert (verdict["mean"], verdict["trials"]) == (pytest.approx(np.mean(expected)), regrets.shape[1])

    play(command, again, "--config-dir", tuned / "report", "+experiment=winners", "report=false")
    rerun = load(again)
    assert sorted(rerun.summary["seed"]) == [3, 3, 4, 4, 5, 5]
    settings = rerun.record(rerun.summary["run"][0])["settings"]
    assert regrets[tuple(settings[key] for key in keys)].sum() == regrets.sum().min()
    (both,) = judge_folders([tuned, again])  # one task: the same data, coding and horizon
    assert {cell.label: len(cell.runs) for cell in both.board.cells} == {
        "linucb (tuned)": 3,
        "linucb": 3,
        "uniform": 6,
    }


def test_the_open_bandit_sample_cannot_tell(command, real_data, tmp_path):
    play(
        command, tmp_path / "out", "agent=linucb,uniform", "env=open_bandit", "seed=range(5)", "report=false"
    )
    (verdict,) = judge_folders([tmp_path / "out"])
    if verdict.board.log.clicks != 38:
        pytest.skip("the data folder holds the full log, not the publisher's sample")
    assert verdict.brief == "cannot tell"
    uniform = verdict.board.cells[1].estimate
    assert abs(uniform.mean - verdict.board.log.uniform_ctr) < uniform.half_width


def test_a_ranking_report_does_not_plot_the_document_index(command, tmp_path):
    lines = [f"{row % 3} qid:{row // 4} 1:{row % 5} 2:{row % 7}\n" for row in range(40)]
    (tmp_path / "queries.txt").write_text("".join(lines))
    out = tmp_path / "out"
    play(command, out, "agent=uniform", "env=ranking", f"env.path={tmp_path / 'queries.txt'}", "rounds=30")
    assert "document" in load(out).rounds
    assert {path.stem for path in (out / "report").glob("*.png")} == {"regret", "reward"}


def test_a_users_agent_is_no_other_version_and_the_winners_command_finds_it(command, tmp_path):
    (conf := tmp_path / "my conf" / "agent").mkdir(parents=True)
    (conf / "fixed.yaml").write_text("_target_: fixed.Fixed\narm: 0\ngrid: {agent.arm: [0, 1]}")
    (tmp_path / "fixed.py").write_text(
        "import bandit_sweep\n"
        "class Fixed(bandit_sweep.Agent):\n"
        "    def __init__(self, arm): self.arm = arm\n"
        "    def select(self, context): return self.arm\n"
        "    def update(self, context, arm, reward): pass\n"
    )
    tuning = ["agent=fixed,uniform", "env=linear", "rounds=20", "seed=0,1", "tune=true", "feedback.delay=3"]
    play(command, tmp_path / "out", "--config-dir", "my conf", *tuning, cwd=tmp_path)
    page = (tmp_path / "out/report/index.html").read_text()
    assert "versions of the code" not in page and "linear (delay=3)" in page

    (line,) = re.findall(r"<pre>python -m bandit_sweep (.*winners.*) -m</pre>", page)
    words = shlex.split(html.unescape(line))
    play(command, tmp_path / "again", *words, "report=false", cwd=tmp_path / "out/report")
    again = load(tmp_path / "again")
    assert list(again.summary["agent"]) == ["fixed", "fixed", "uniform", "uniform"]
    assert {again.record(run)["settings"]["feedback.delay"] for run in again.summary["run"]} == {3}
