"""Sweeps through the real command. Offline runs are read back with W&B's own reader. Online, the only server
is a mock on the loopback."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
from mock_wandb import offline_runs, steps

from bandit_sweep import load

# Streams from the first round on. It waits after round 60 until a file `go` appears, and its second lane
# fails in round 30 while a file `broken` exists.
AGENT = """
import time
from pathlib import Path

import bandit_sweep
from bandit_sweep.tracking import mirror

mirror.FIRST_STREAM_SECONDS, mirror.STREAM_SECONDS, mirror.STREAM_SHARE = 0, 0, 1e9
mirror.STOPPING_SECONDS = 200


class Gated(bandit_sweep.Agent):
    made = 0

    def __init__(self, rng):
        self.rng, self.rounds, self.lane = rng, 0, Gated.made
        Gated.made += 1

    def select(self, context):
        if self.rounds == 30 and self.lane == Gated.made - 1 and Path("broken").exists():
            raise ValueError("a broken lane")
        while self.rounds == 61 and not Path("go").exists():
            Path("waiting").touch()
            time.sleep(0.01)
        return self.rng.choice(context.arms)

    def update(self, context, arm, reward):
        self.rounds += 1

    def state_dict(self):
        return {"rounds": self.rounds}

    def load_state_dict(self, state):
        self.rounds = state["rounds"]
"""
GATED = [
    "--config-dir",
    "conf",
    "agent=gated",
    "env=wheel",
    "rounds=200",
    "seed=0,1",
    "report=false",
    "hydra.sweep.dir=out",
    "-m",
]


@pytest.fixture
def home(tmp_path):
    (tmp_path / "gated.py").write_text(AGENT)
    (tmp_path / "conf/agent").mkdir(parents=True)
    (tmp_path / "conf/agent/gated.yaml").write_text("_target_: gated.Gated\n")
    return tmp_path


def streamed_to(server, name, step):
    return steps(server.by_name().get(name, {"history": []}))[-1:] == [step]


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
        "max_lanes=1",
        f"hydra.sweep.dir={out}",
    ]
    done = command(*arguments, "-m", env=under_wandb_agent)
    assert (done.returncode, server.requests) == (0, 0), done.stderr
    (line,) = done.stderr.splitlines()
    assert "W&B stays offline" in line and "not logged in" in line and f"upload {out}" in line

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


@pytest.mark.long
def test_curves_stream_and_a_stopped_or_failed_run_carries_on_as_the_same_run(
    command, server, logged_in, home
):
    (home / "broken").touch()
    names = ["gated wheel seed=0", "gated wheel seed=1"]
    running = command.start(*GATED, cwd=home, env={"WANDB_PROJECT": "mine"})
    running.wait_until(lambda: streamed_to(server, names[0], 60) and server.views)
    running.wait_until(lambda: server.by_name()[names[1]]["state"] == "failed")
    sound, broken = map(server.by_name().get, names)
    assert (sound["state"], sound["project"], steps(sound)) == ("running", "mine", [*range(4, 61, 4)])
    assert "a broken lane" in broken["summaries"][-1]["error"]

    running.send_signal(signal.SIGINT)
    running.wait_until(lambda: list(home.glob("out/plans/*/stop")))
    (home / "go").touch()
    assert (running.wait().returncode, running.stderr) == (130, "")
    assert (sound["state"], sound["summaries"][-1]["status"]) == ("killed", "interrupted")
    assert "SIGINT" in sound["summaries"][-1]["error"]

    (home / "broken").unlink()
    for checkpoint in home.glob("out/work/*.pt"):
        checkpoint.unlink()  # so the rounds that W&B has are played again
    done = command("resume", "out", cwd=home, env={"WANDB_PROJECT": "mine"})
    assert (done.returncode, done.stderr, len(server.runs), len(server.views)) == (0, "", 2, 1)
    results = load(home / "out")
    for run, name in zip((sound, broken), results.summary["run"], strict=True):
        regret = results.rounds_of(name)["regret"].cumsum()
        assert (run["state"], steps(run)) == ("finished", [*range(4, 201, 4)])
        assert [row["regret"] for row in run["history"]] == pytest.approx(list(regret[3::4]))
        assert run["summaries"][-1]["status"] == "finished" and "error" not in run["summaries"][-1]
    assert not offline_runs(home / "out")

    plain = [word.replace("=out", "=plain") for word in GATED]
    assert command(*plain[:-1], "wandb.mode=disabled", "-m", cwd=home).returncode == 0
    for name in results.summary["run"]:
        assert load(home / "plain").rounds_of(name).equals(results.rounds_of(name))


@pytest.mark.long
def test_a_job_that_is_killed_outright_does_not_pass_for_finished(command, server, logged_in, home):
    running = command.start(*GATED, cwd=home)
    running.wait_until(lambda: all(streamed_to(server, f"gated wheel seed={seed}", 60) for seed in (0, 1)))
    running.kill()
    assert server.reaches(lambda: [run["state"] for run in server.runs.values()] == ["killed"] * 2)
    assert [run["summaries"][-1]["status"] for run in server.runs.values()] == ["interrupted"] * 2


@pytest.mark.long
def test_runs_are_killed_and_not_failed_when_every_process_of_a_job_is_told_to_stop(
    command, server, logged_in, home
):
    """As SLURM does on `scancel` and on preemption. wandb-core heeds the signal whatever its parent does."""
    running = command.start(*GATED, cwd=home)
    running.wait_until(lambda: len(server.runs) == 2 and (home / "waiting").exists())
    processes = psutil.Process(running.pid).children(recursive=True)
    (core,) = (process for process in processes if process.name() == "wandb-core")
    for process in (*reversed(processes), running):
        process.send_signal(signal.SIGTERM)
    running.wait_until(lambda: not core.is_running() or core.status() == psutil.STATUS_ZOMBIE)
    (home / "go").touch()
    assert "W&B" not in running.wait().stderr
    for run in server.runs.values():
        assert (run["state"], steps(run)) == ("killed", [*range(4, 61, 4)])
        assert "SIGTERM" in run["summaries"][-1]["error"]


@pytest.mark.long
def test_wandb_offline_holds_for_every_job_and_is_told_once(command, server, logged_in, tmp_path):
    (tmp_path / "wandb").mkdir()
    (tmp_path / "wandb/settings").write_text("[default]\nmode = offline\n")  # as `wandb offline` writes it
    sweep = [
        "agent=uniform",
        "env=wheel",
        "rounds=5",
        "seed=0,1",
        "max_lanes=1",
        "report=false",
        "hydra.sweep.dir=out",
    ]
    done = command(*sweep, "hydra/launcher=local", "hydra.launcher.n_jobs=2", "-m", cwd=tmp_path)
    assert (done.returncode, server.requests, len(offline_runs(tmp_path / "out"))) == (0, 0, 2), done.stderr
    assert "2 jobs" in done.stdout
    assert (done.stdout + done.stderr).count("W&B stays offline") == 1


def test_a_relay_that_cannot_run_costs_a_line_and_no_run(command, logged_out, tmp_path):
    (tmp_path / "wandb.py").write_text("raise ImportError('a broken install')")
    arguments = ["agent=uniform", "env=wheel", "rounds=5", "report=false"]
    done = command(*arguments, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 0 and "W&B was skipped" in line


@pytest.mark.parametrize(("more", "env"), [(["wandb.mode=disabled"], {}), ([], {"WANDB_MODE": "disabled"})])
def test_no_process_of_a_disabled_sweep_imports_wandb(command, logged_in, tmp_path, more, env):
    (tmp_path / "wandb.py").write_text("open('imported', 'w').close()")
    done = command("agent=uniform", "env=wheel", "rounds=5", "report=false", *more, cwd=tmp_path, env=env)
    assert (done.returncode, done.stderr, (tmp_path / "imported").exists()) == (0, "", False)
