"""Offline runs are read back with W&B's own reader. Online, the only server is a mock on the loopback."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from bandit_sweep import load
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import latest_packs
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.tracking import mirror
from bandit_sweep.tracking.payload import payload
from benchmarks._made_up import FAILED, PENDING, MadeUpSweep

# One call for each run, as a job makes for each pack.
JOB = """
import sys
from bandit_sweep import results, tracking
from bandit_sweep.tracking import sender
sender.MIRROR_SECONDS, sender.PROBE_SECONDS = 4, 2
for run in results.load(sys.argv[1]).summary["run"]:
    tracking.mirror(sys.argv[1], [run], {"mode": sys.argv[2], "project": "p", "entity": None})
"""


@pytest.fixture
def folder(tmp_path):
    with MadeUpSweep(tmp_path / "sweep") as sweep:
        sweep.add("npr", [10, 20, FAILED, PENDING], settings={"model.width": 16})
        sweep.add("npr", [30], settings={"model.width": 32})
    return sweep.path


def job(folder, mode):
    arguments = [sys.executable, "-c", JOB, folder, mode]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stderr


def offline_runs(folder):
    return sorted((folder / "wandb").glob("offline-run-*"))


def read_back(run):
    printed = subprocess.check_output([sys.executable, "-m", "wandb", "leet", "inspect", "--json", run])
    return [json.loads(line) for line in printed.splitlines()]


def test_without_a_key_a_sweep_is_mirrored_offline_and_nothing_is_contacted(
    command, server, logged_out, tmp_path
):
    out = tmp_path / "out"
    under_wandb_agent = {"WANDB_SWEEP_ID": "abc", "WANDB_RUN_ID": "forced"}
    arguments = [
        "agent=uniform",
        "env=wheel",
        "rounds=1001",
        "seed=0,1",
        "report=false",
        f"hydra.sweep.dir={out}",
    ]
    done = command(*arguments, "-m", env=under_wandb_agent)
    assert (done.returncode, server.requests) == (0, 0), done.stderr
    assert "wandb" not in (done.stdout + done.stderr).lower()

    results, started = load(out), []
    for run in offline_runs(out):
        records = read_back(run)
        (start,) = (record["run"] for record in records if record["type"] == "run")
        started.append(start)
        config = start["config"]["update"]
        assert (config["agent"], config["env"], config["variant"]) == ("uniform", "wheel", "uniform")
        assert config["settings"]["env"]["delta"] == results.record(config["run"])["settings"]["env.delta"]
        assert (start["job_type"], start["tags"]) == ("uniform", ["uniform", "wheel"])
        assert start["display_name"] == f"uniform wheel seed={config['seed']}"

        history = [record["history"]["item"] for record in records if record["type"] == "history"]
        regret = results.rounds_of(config["run"])["regret"].cumsum()
        assert 40 <= len(history) <= 50 and history[-1]["round"] == 1001
        assert [row["regret"] for row in history] == pytest.approx(
            [regret[row["round"] - 1] for row in history]
        )
        summaries = [record["summary"]["update"] for record in records if record["type"] == "summary"]
        assert [s["regret"] for s in summaries if "seconds" in s] == [pytest.approx(regret.iloc[-1])]
    assert len({start["run_id"] for start in started}) == 2
    assert {start["run_group"] for start in started} == {f"out-{results.id[:6]}"}


def test_online_then_upload_sends_each_run_and_the_workspace_once(
    command, server, logged_out, folder, tmp_path
):
    (tmp_path / "netrc").write_text(
        f"machine {server.url.removeprefix('http://')} login user password {'0' * 40}\n"
    )
    assert job(folder, "auto") == ""
    assert not offline_runs(folder)
    sent = {run["displayName"]: run for run in server.runs.values()}
    assert {name: run["summaries"][-1]["regret"] for name, run in sent.items()} == pytest.approx(
        {
            "npr model.width=16 toy seed=0": 10,
            "npr model.width=16 toy seed=1": 20,
            "npr model.width=32 toy seed=0": 30,
        }
    )
    (view,) = server.views
    section = json.loads(view["spec"])["section"]
    (panel,) = section["panelBankConfig"]["sections"][0]["panels"]
    assert (
        panel["config"].items()
        >= {"groupBy": "variant.value", "groupAgg": "mean", "groupArea": "stderr"}.items()
    )
    cut, lost, whole = sent.values()
    assert panel["config"]["metrics"][0] in whole["history"][0]
    assert section["runSets"][0]["filters"]["filters"][0]["value"] == whole["groupName"]

    cut.update(state="crashed", history=cut["history"][:20])
    del server.runs[lost["name"]]
    moved = shutil.copytree(folder, tmp_path / "on the login node")
    for expected in ("Uploaded 2 runs", "Uploaded 0 runs"):
        done = command("upload", moved, "wandb.project=p")
        assert expected in done.stdout, done.stderr
    assert [[row["round"] for row in run["history"]] for run in server.runs.values()] == [
        [*range(2, 101, 2)]
    ] * 3
    assert len(server.views) == 1


@pytest.mark.parametrize("fault", ["silent", "key refused", "never finishes"])
def test_a_bad_server_costs_one_try_and_loses_no_run(server, logged_in, folder, fault):
    server.fault = fault
    assert job(folder, "online").count("This machine logs offline") == 1
    assert len(offline_runs(folder)) == 3
    if fault == "silent":
        assert server.requests == 1
        assert job(folder, "auto") == ""  # the next job on this machine does not try at all
        assert server.requests == 1


def test_online_without_a_key_warns_once_and_never_prompts(server, logged_out, folder):
    assert job(folder, "online").count("you are not logged in") == 1
    assert (len(offline_runs(folder)), server.requests) == (3, 0)


@pytest.mark.parametrize(("key", "cause"), [(None, "not logged in"), ("0" * 40, "cannot be reached")])
def test_upload_says_why_it_cannot(command, server, logged_out, folder, key, cause):
    server.close()
    done = command("upload", folder, env={"WANDB_API_KEY": key})
    assert done.returncode == 2
    assert cause in done.stderr and "Traceback" not in done.stderr


def test_mirror_never_raises_and_does_nothing_when_disabled(tmp_path, caplog, monkeypatch):
    options = {"mode": "auto", "project": "p", "entity": None}
    monkeypatch.setenv("WANDB_MODE", "disabled")
    mirror(tmp_path / "absent", ["run"], options)
    assert not caplog.text
    mirror(tmp_path / "absent", ["run"], options | {"mode": "offline"})
    assert "W&B was skipped" in caplog.text


def test_replays_of_different_lengths_share_their_steps(tmp_path):
    generator = np.random.default_rng(0)
    clicks = [(generator.random(rounds) < 0.2).astype(float) for rounds in (5000, 5070)]
    runs = [{"arm": 0 * c, "reward": c, "regret": np.nan * c, "event": np.arange(len(c))} for c in clicks]
    with MadeUpSweep(tmp_path) as sweep:
        sweep.add("a", runs, "log", rounds=None, data={"details": {"uniform_ctr": 0.1}})
    (pack,) = latest_packs(read_plans(Folder(tmp_path)))
    short, long = (payload(load(tmp_path), run.name, run.description, "a").history for run in pack.runs)
    assert {row["round"] for row in short[:-1]} <= {row["round"] for row in long}
    assert short[-1].keys() == {"round", "reward", "relative_ctr", "log/relative_ctr"}
    assert short[-1]["relative_ctr"] == pytest.approx(clicks[0].mean() / 0.1)
