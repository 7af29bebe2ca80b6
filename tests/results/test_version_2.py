"""What users stored with the second release, commit 318724c, works with every later one.

That commit wrote version_2/ from the made-up files in version_2_inputs/. There, names.json has the names that
it gave to runs of every built-in agent and environment.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from stored_folders import bits, commands_in, names_of

import bandit_sweep
from bandit_sweep.errors import InputError

HERE = Path(__file__).parent
INPUTS = HERE / "version_2_inputs"
NAMES = json.loads((INPUTS / "names.json").read_text())
OFFLINE = "linucb-logged-923557737a0e-seed0"
CHOICES = "ccmmmmcccmcccmccmmmmmmcmcmcmmcmmccmccccm"  # by that run's policy, for the log's first rows


@pytest.fixture
def stored(tmp_path):
    """A copy whose plans find the log beside it."""
    folder = Path(shutil.copytree(HERE / "version_2", tmp_path / "version_2"))
    shutil.copy(INPUTS / "log.csv", tmp_path)
    for plan in folder.glob("plans/*/plan.json"):
        plan.write_text(plan.read_text().replace("/home/user", str(tmp_path)))
    return folder


def test_it_loads_whole(stored):
    results = bandit_sweep.load(stored)
    written = pd.read_csv(stored / "summary.csv")
    pd.testing.assert_frame_equal(results.summary, written, check_dtype=False)
    assert results.summary["status"].value_counts().to_dict() == {"finished": 6, "interrupted": 2}
    assert len(results.rounds) == written.query("status == 'finished'")["rounds"].sum()


def test_it_reports_each_evaluation(stored, command):
    assert command("report", stored).returncode == 0
    verdict = pd.read_csv(stored / "report" / "verdict.csv")
    assert verdict["agent"].tolist().count("linucb (alpha=0.6)") == 3
    assert "best single arm" not in set(verdict["agent"])
    page = (stored / "report" / "index.html").read_text()
    assert all(word in page for word in ("final regret", "accepted rounds", "doubly robust"))


def test_its_policy_chooses_as_it_did(stored):
    chosen = bandit_sweep.load(stored).policy(OFFLINE).select(pd.read_csv(INPUTS / "log.csv").head(40))
    assert "".join(chosen["arm"].str[0]) == CHOICES


def test_it_has_a_verdict_but_ships_nothing_as_its_log_had_fewer_checks(stored):
    results = bandit_sweep.load(stored)
    assert "logging policy" in set(results.verdict["agent"]) and not results.verdict["ship"].any()
    with pytest.raises(InputError, match="no row of the verdict is marked ship"):
        results.policy()


def test_it_resumes_and_deleted_runs_come_out_as_they_were(stored, command, tmp_path):
    before = bandit_sweep.load(stored)
    deleted = {run.name: before.rounds_of(run.name) for run in stored.glob("runs/*-seed0")}
    for run in deleted:
        shutil.rmtree(stored / "runs" / run)
    assert "allow_changed_code=true" in command("resume", stored).stderr
    assert command("resume", stored, "allow_changed_code=true").returncode == 0
    after = bandit_sweep.load(stored)
    assert after.summary["status"].tolist() == ["finished"] * 8
    for run, rounds in deleted.items():
        pd.testing.assert_frame_equal(after.rounds_of(run)[rounds.columns], rounds, atol=1e-4)
    assert (stored / "runs" / OFFLINE / "policy.npz").exists()
    assert not after.verdict["ship"].any()

    wheel = [word.replace("version_2", "fresh") for word in commands_in(stored)[2]]
    assert command(*wheel, cwd=tmp_path).returncode == 0
    assert bits(stored, "*wheel*") == bits(tmp_path / "fresh")


def test_repeating_its_commands_plays_no_finished_run_again(stored, command):
    before = bits(stored)
    said = [command(*one, "allow_changed_code=true", cwd=stored.parent).stdout for one in commands_in(stored)]
    assert "Plan: 0 runs in 0 packs, 0 jobs; 2 played before" in said[0]
    assert "Plan: 0 runs in 0 packs, 0 jobs; 4 played before" in said[1]
    assert "8 runs: 8 finished" in said[2]
    assert bits(stored).items() > before.items()


def test_a_plan_from_before_yahoo_had_an_evaluation_resumes_by_replay(command, tmp_path):
    out, data = tmp_path / "out", {"BANDIT_SWEEP_DATA": INPUTS}
    command(
        "agent=linucb", "env=yahoo", "wandb.mode=disabled", "report=false", f"hydra.run.dir={out}", env=data
    )
    played, path = bits(out), out / "plans" / "0001" / "plan.json"
    plan = json.loads(path.read_text())
    (description,) = plan["descriptions"]
    del description["config"]["env"]["evaluation"], description["settings"]["env.evaluation"]
    path.write_text(json.dumps(plan))
    shutil.rmtree(out / "runs")
    assert command("resume", out, env=data).returncode == 0
    assert bits(out) == played


@pytest.mark.parametrize("line", NAMES["made_up"])
def test_a_command_keeps_its_runs_names(line, monkeypatch):
    monkeypatch.chdir(INPUTS)
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(INPUTS))
    released = NAMES["made_up"][line]
    agents = tuple(f"{name.split('-')[0]}-" for name in released)  # A glob also finds any newer agents.
    names = names_of(f"{line} agent.retry=false" if "neural_ucb-" in agents else line)
    if "vw-" in agents:  # Its defaults have changed too. Its name comes last.
        names[-1:] = names_of("agent=vw agent.algorithm=regcb agent.lr=0.5 env=digits")
    assert [name for name in names if name.startswith(agents)] == released


@pytest.mark.long
@pytest.mark.parametrize("line", NAMES["real"])
def test_a_command_keeps_its_runs_names_on_the_publishers_files(line, real_data):
    assert names_of(line) == NAMES["real"][line]
