"""The best single arm of live reports, against sums that the tests make themselves."""

import numpy as np
import pandas as pd
import pytest

import bandit_sweep
from bandit_sweep.report.analysis.findings import Findings
from bandit_sweep.report.render.figures import main_curves, row_pens
from bandit_sweep.report.render.hindsight_parts import whether_context_helped
from bandit_sweep.report.render.tables import leaders_table, verdicts_table

ARM = "best single arm"
TABLE = ("env=table", "env.path=pays.csv", "env.rewards=[a,b,c]", "wandb.mode=disabled")
STOPPER = """
import os
import signal
from pathlib import Path

from bandit_sweep.agents.linucb import LinUCB


class Stopper(LinUCB):
    def select(self, contexts):
        if self.round in (70, 200) and (stop := Path(f"stop{self.round}")).exists():
            stop.unlink()
            os.kill(os.getpid(), signal.SIGTERM)
        return super().select(contexts)
"""


@pytest.fixture
def pays(tmp_path):
    """Each arm's reward, [rows, arms]. No two are equal, so a reward tells which row was played."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    rewards = 0.5 + np.c_[0.2 * x, -0.2 * x, 0 * x + 0.05] + 0.03 * rng.normal(size=(400, 3))
    pd.DataFrame(rewards, columns=[*"abc"]).assign(x=x).to_csv(tmp_path / "pays.csv", index=False)
    return rewards


@pytest.fixture
def sweep(command, tmp_path, pays):
    def played(*arguments, into="out", ends=0):
        done = command(*TABLE, f"hydra.sweep.dir={into}", *arguments, "-m", cwd=tmp_path)
        assert done.returncode == ends, done.stderr
        return done.stdout, bandit_sweep.load(tmp_path / into)

    return played


def regrets_of_each_arm(pays, played, every=None):
    """[rounds, arms], cumulated over the rows that a run played."""
    changes = np.arange(len(played)) // (every or len(played))
    rows = [np.abs(pays - reward).min(1).argmin() for reward in played.reward]
    met = np.array([np.roll(pays[row], change) for row, change in zip(rows, changes, strict=True)])
    np.testing.assert_allclose(met[np.arange(len(met)), played.arm], played.reward)
    return (met.max(1, keepdims=True) - met).cumsum(0)


def test_the_row_is_a_reference_in_every_table_and_the_page_says_that_context_helped(sweep, pays):
    shown, results = sweep("agent=uniform,linucb", "seed=range(4)", "rounds=300")
    sums = [regrets_of_each_arm(pays, results.rounds_of(run)) for run in results.summary.run[:4]]
    report = results.folder / "report"
    table = pd.read_csv(report / "verdict.csv")
    pd.testing.assert_frame_equal(results.verdict, table)
    assert table.agent.tolist() == ["uniform", "linucb", ARM] and table.best.tolist() == [False, True, False]
    assert table["mean"][2] == pytest.approx(np.mean([one[-1].min() for one in sums]))
    assert len(results.summary) == 8 and ARM not in (report / "differences.csv").read_text()
    assert f"\n{ARM} & " in (report / "verdict.tex").read_text()
    for text in shown, (report / "index.html").read_text():
        assert "Context helped: linucb has" in text and f"less regret than the {ARM} (c)." in text

    boards = Findings([results.folder]).boards
    (sheet,) = main_curves(boards, row_pens(boards)[1], None)
    label, _, rounds, regret, _ = sheet.panels[0].legend[-1]
    assert label == ARM
    np.testing.assert_allclose(regret[1:], np.mean(sums, 0)[rounds[1:].astype(int) - 1, 2])


def test_it_follows_drift_and_delay_and_has_the_same_bits_if_interrupted(sweep, pays, tmp_path):
    (tmp_path / "conf" / "agent").mkdir(parents=True)
    (tmp_path / "conf" / "agent" / "stopper.yaml").write_text("_target_: stopper.Stopper\n")
    (tmp_path / "stopper.py").write_text(STOPPER)
    keys = ("--config-dir=conf", "agent=stopper", "seed=0,1", "rounds=333", "report=false")
    keys += ("drift.every=190", "feedback.delay=9")
    _, whole = sweep(*keys, into="whole")
    for stop in 70, 200:
        (tmp_path / f"stop{stop}").touch()
        sweep(*keys, ends=143)
    _, resumed = sweep(*keys)
    for run in whole.summary.run:
        sums, best = (
            regrets_of_each_arm(pays, whole.rounds_of(run), 190),
            whole.record(run)["best_single_arm"],
        )
        assert best["arm"] == sums[-1].argmin() and best == resumed.record(run)["best_single_arm"]
        np.testing.assert_allclose(best["regret"], sums[np.array(best["rounds"]) - 1, best["arm"]])


@pytest.mark.parametrize("how", ["no features named", "none in the file"])
def test_a_table_without_features_has_a_report_and_a_policy_and_the_arm_wins_nothing(
    sweep, pays, tmp_path, how
):
    keys = ["env.features=[]"] if how == "no features named" else []
    if not keys:
        pd.read_csv(tmp_path / "pays.csv").drop(columns="x").to_csv(tmp_path / "pays.csv", index=False)
    _, results = sweep("agent=linucb", "seed=range(3)", "save_policy=true", "report=false", *keys)
    assert results.policy(results.summary.run[0]).select(pd.DataFrame(index=[0, 1])).arm.tolist() == [
        "c",
        "c",
    ]
    (verdict,) = verdicts = Findings([results.folder]).verdicts
    regret, table = (pays.max(1) - pays[:, 2]).sum(), verdicts_table(verdicts)
    assert (
        table.rows[1][1] == (f"{regret:.1f} ± 0.0", "3 of 3", False) and regret < results.summary.regret.min()
    )
    assert not (verdict.winner or table.footer or results.verdict.best.any())
    (sentence,) = whether_context_helped(verdicts, in_brief=False)
    assert sentence.startswith("table: Context is not shown to help in 400 rounds: linucb has")


def test_with_many_environments_it_is_a_column_and_is_on_no_leaderboard(sweep):
    keys = ("agent=uniform,linucb", "seed=range(4)", "rounds=150", "report=false")
    _, results = sweep(*keys, "feedback.delay=0,1,2,149", "drift.every=null,140")
    findings = Findings([results.folder])
    assert not findings.standings
    assert verdicts_table(findings.verdicts).header[1:4] == ["uniform", "linucb", ARM]
    assert leaders_table(findings.verdicts).header[-1] == ARM
    (sentence,) = whether_context_helped(findings.verdicts, in_brief=True)
    assert sentence.startswith("Context helped in 3 of 8 environments") and "delay=149" in sentence
    each = "\n".join(whether_context_helped(findings.verdicts, in_brief=False))
    assert each.count("but following the drift can do that too") == 3


class Chances(bandit_sweep.Environment):
    """The second arm is the better, but the first is always lucky."""

    horizon = 10

    def __init__(self, shape):
        self.shape = shape

    def round(self, t, rng):
        return np.ones(self.shape), [0.5, 0.25 + 0.75 * (t % 2)], [1, 0]


def test_it_is_chosen_by_expected_rewards_and_arms_that_do_not_last_have_none():
    shared, pools = (bandit_sweep.run("uniform", Chances, settings={"env.shape": s}) for s in (1, (2, 1)))
    assert shared.verdict.set_index("agent")["mean"][ARM] == 5 * 0.25
    assert pools.verdict.agent.tolist() == ["uniform"]


def test_following_a_change_in_a_users_rounds_is_not_put_down_to_the_context(sweep, tmp_path):
    """The better arm changes halfway through the rows, which are played in order. The context is noise."""
    rows = pd.DataFrame(np.repeat([[0.9, 0.1, 0], [0.1, 0.9, 0]], 300, 0), columns=[*"abc"])
    rows.assign(x=np.random.default_rng(0).normal(size=600)).to_csv(tmp_path / "pays.csv", index=False)
    shown, results = sweep("agent=linucb", "agent.discount=0.95", "env.shuffle=false", "seed=range(4)")
    # The two spans of twelve rounds beside the change each see a tie, and one of them loses by it.
    assert results.record(results.summary.run[0])["best_single_arm"]["following"] == pytest.approx(12 * 0.8)
    assert "less regret than the best single arm" in shown and "following the drift" in shown
