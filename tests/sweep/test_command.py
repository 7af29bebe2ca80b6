"""A sweep from the command line to its folder."""

import csv
import json
import os
import pty
import signal
import subprocess
import sys

import pandas as pd
import pytest
from sweeping import QUIET, bits, records, refused, statuses, succeeded

from bandit_sweep import load
from bandit_sweep.config.paths import CONF

SWEEP = ("agent=linucb,neural_ucb", "model.width=4,8", "seed=range(3)", "rounds=60", "-m")


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    result = succeeded(command(*SWEEP, "wandb.mode=disabled", cwd=home))
    (folder,) = (home / "multirun").iterdir()
    return result, folder


def test_a_sweep_leaves_runs_a_summary_and_a_report(finished):
    result, folder = finished
    summary = pd.read_csv(folder / "summary.csv")
    assert list(summary)[:9] == [
        "run",
        "agent",
        "env",
        "seed",
        "status",
        "rounds",
        "regret",
        "reward",
        "seconds",
    ]
    assert summary.groupby("agent").size().to_dict() == {"linucb": 3, "neural_ucb": 6}
    assert summary["model.width"].fillna(0).tolist() == [0] * 3 + [4] * 3 + [8] * 3
    for row in summary.itertuples():
        rounds = pd.read_parquet(folder / "runs" / row.run / "rounds.parquet")
        assert (len(rounds), rounds["regret"].sum(), rounds["reward"].sum()) == (60, row.regret, row.reward)
    assert f"Report: {folder}/report/index.html" in result.stdout
    assert "100%  9 of 9 runs" in result.stdout
    assert "verdict" in result.stdout
    assert result.stderr == ""
    assert list((folder / "work").iterdir()) == []


def test_a_run_records_how_it_was_made(finished):
    record = next(r for r in records(finished[1]).values() if r["settings"].get("model.width") == 8)
    assert record["config"]["model"]["width"] == 8
    assert record["config"]["seed"] == record["seed"]
    assert (record["format_version"], record["lanes"], record["backend"]) == (2, [0, 1, 2], "kernel")
    assert "'seed=range(3)'" in record["provenance"]["command"]
    assert "torch" in record["provenance"]["versions"]


def test_load_gives_the_files_as_frames(finished):
    results = load(finished[1])
    written = pd.read_csv(finished[1] / "summary.csv")
    pd.testing.assert_frame_equal(results.summary, written, check_dtype=False)
    totals = results.rounds.groupby("run")["regret"].sum()
    assert totals.to_dict() == written.set_index("run")["regret"].to_dict()
    assert results.rounds["round"].tolist() == list(range(60)) * 9


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=basic"], ["hydra/launcher=local", "hydra.launcher.n_jobs=2"]]
)
def test_the_same_command_gives_the_same_bits(finished, command, tmp_path, launcher):
    again = succeeded(command(*SWEEP, *QUIET, *launcher, "hydra.sweep.dir=again", cwd=tmp_path))
    assert f"{len(launcher)} job" in again.stdout
    assert bits(tmp_path / "again") == bits(finished[1])
    assert [path.name for path in tmp_path.iterdir()] == ["again"]


def test_a_launcher_is_heeded_without_multirun_and_finds_the_users_module(command, lab):
    arguments = ("agent=counter", "rounds=5", "hydra/launcher=submitit_local", "hydra.run.dir=out")
    result = succeeded(command(*arguments, *QUIET, "--config-dir=conf", cwd=lab))
    assert statuses(lab / "out") == {"finished": 1}
    assert int((lab / "starts").read_text()) != result.pid


@pytest.mark.long
def test_joblib_gets_the_keys_that_are_its_own(sweep, lab):
    result = succeeded(
        sweep("agent=uniform", "rounds=5", "hydra/launcher=joblib", "hydra.launcher.verbose=1")
    )
    assert "LokyBackend" in result.stderr
    assert statuses(lab / "out") == {"finished": 1}


def test_local_jobs_go_on_when_one_is_killed(sweep, lab):
    (lab / "slow").touch()
    arguments = ("agent=counter", "seed=0,1", "rounds=1500", "max_lanes=1", "hydra.launcher.n_jobs=2")
    running = sweep(*arguments, "hydra/launcher=local")
    running.wait_until(lambda: (lab / "starts").exists() and len((lab / "starts").read_text().split()) == 2)
    os.kill(int((lab / "starts").read_text().split()[0]), signal.SIGKILL)
    (lab / "slow").unlink()
    assert "a job ended early: killed by SIGKILL" in succeeded(running).stderr
    assert statuses(lab / "out") == {"finished": 2}


def test_a_sweep_outlives_the_reader_of_its_output(sweep, lab):
    (lab / "chatty.py").write_text(
        "import os, mine\n"
        "reader, writer = os.pipe()\n"
        "os.close(reader)\n"
        "os.dup2(writer, 1)\n"  # in the command and in each job, as if `head` had just left
        "class Chatty(mine.Counter):\n"
        "    def update(self, *given):\n"
        "        print('learning', flush=True)\n"
        "        super().update(*given)\n"
    )
    arguments = ("agent=counter", "agent._target_=chatty.Chatty", "seed=0,1", "max_lanes=1", "rounds=5")
    result = succeeded(sweep(*arguments, "hydra/launcher=local", "hydra.launcher.n_jobs=2"))
    assert (result.stdout, result.stderr) == ("", "")
    assert statuses(lab / "out") == {"finished": 2}


def test_hydra_mode_sweeps_into_a_folder_named_by_the_overrides(command, tmp_path):
    named = "hydra.sweep.dir=${hydra:runtime.choices.agent}-${rounds}"
    arguments = ("agent=uniform", "rounds=5", "seed=0,1", "hydra.mode=MULTIRUN", "hydra.run.dir=other")
    succeeded(command(*arguments, named, *QUIET, cwd=tmp_path))
    assert statuses(tmp_path / "uniform-5") == {"finished": 2}


def test_any_other_launcher_plugin_runs_the_jobs(sweep, lab):
    (lab / "conf" / "hydra" / "launcher").mkdir(parents=True)
    (lab / "conf" / "hydra" / "launcher" / "theirs.yaml").write_text("_target_: hydra_plugins.theirs.Theirs")
    (lab / "site" / "hydra_plugins").mkdir(parents=True)
    (lab / "site" / "hydra_plugins" / "theirs.py").write_text(
        "from hydra._internal.core_plugins.basic_launcher import BasicLauncher\n"
        "class Theirs(BasicLauncher):\n"
        "    def launch(self, jobs, initial_job_idx):\n"
        "        print('launching', len(jobs))\n"
        "        return super().launch(jobs, initial_job_idx)\n"
    )
    arguments = ("agent=counter,uniform", "seed=0,1", "rounds=5", "hydra/launcher=theirs")
    result = succeeded(sweep(*arguments, env={"PYTHONPATH": lab / "site"}))
    assert ("launching 2" in result.stdout, result.stderr) == (True, "")
    assert statuses(lab / "out") == {"finished": 4}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["agent=linucbb"], ["agent=linucbb", "did you mean linucb?", "neural_ucb"]),
        (["model.widht=3"], ["model.widht=3", "did you mean model.width?"]),
        (["agent=linucb,npr", "agent.sgima=0.1,1", "-m"], ["agent.sgima", "agent.sigma"]),
        (["width=5"], ["width=5", "model.width"]),
        (["round=5"], ["round=5", "rounds"]),
        (["model.width=16,0", "-m"], ["model.width=0", "1"]),
        (["rounds=5000"], ["rounds=5000", "1797"]),
        (["rounds=0"], ["rounds=0", "from 1"]),
        (["seed=-1"], ["seed=-1", "from 0"]),
        (["seed=range(1000000000)", "-m"], ["1,000,000"]),
        (["seed=0,1"], ["seed=0,1", "-m"]),
        (["seed=interval(0,1)", "-m"], ["interval", "range("]),
        (["tune=maybe"], ["tune=maybe", "true or false"]),
        (["device=cuda:99"], ["device=cuda:99", "cpu"]),
        (["device=cpu,cuda", "-m"], ["device", "one value"]),
        (["wandb.mode=off"], ["wandb.mode=off", "offline"]),
        (["wandb.projct=x"], ["wandb.projct=x", "wandb.project"]),
        (["env=table"], ["env.path", "required"]),
        (["env.path=a (1).csv"], ["env.path", "quote"]),
        (["model.width=${nothing}"], ["nothing"]),
        (["+agent.extra=1"], ["agent.extra=1", "no such setting"]),
        (["+experiment=nothing"], ["experiment=nothing"]),
        (["hydra/launcher=slurm"], ["hydra/launcher=slurm", "slurm_cpu"]),
        (
            ["hydra/launcher=slurm_cpu", "hydra.launcher.signal_delay_s=60", "hydra.launcher.timeout_min=1"],
            ["=60"],
        ),
        (["hydra/launcher=slurm_cpu", "hydra.launcher.timeout_min=soon"], ["timeout_min", "soon"]),
        (["hydra.launcher.partition=gpu"], ["hydra.launcher.partition"]),
        (["hydra.job.chdir=true"], ["hydra.job.chdir", "not supported"]),
        (["detach=true"], ["detach=true", "slurm_cpu"]),
        (["env=linear", "rounds=10000000000000"], ["GB", "one run"]),
        (["--config-dir", "nowhere"], ["nowhere is not a folder"]),
        (["--colour"], ["--colour"]),
        (["stauts", "out"], ["stauts", "status"]),
        (["status", "."], ["sweep.json"]),
        (["upload", "nowhere"], ["nowhere is not a folder"]),
        (["resume", "nowhere"], ["nowhere is not a folder"]),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(command, tmp_path, arguments, words):
    line = refused(command(*arguments, cwd=tmp_path, env={"WANDB_MODE": "disabled"}))
    assert [word for word in words if word not in line] == [], line
    assert list(tmp_path.iterdir()) == []


def test_a_refused_submission_leaves_nothing(command, tmp_path):
    line = refused(command(*QUIET, "hydra/launcher=slurm_cpu", cwd=tmp_path, env={"PATH": tmp_path}))
    assert "sbatch" in line
    assert list(tmp_path.iterdir()) == []


def test_a_folder_with_someone_elses_summary_is_refused(sweep, lab):
    (lab / "summary.csv").write_text("mine")
    assert "summary.csv" in refused(sweep("agent=uniform", into="."))
    assert (lab / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("broken", "_target_: [mine", "broken.yaml"),
        ("lost", "_target_: nowhere.Agent", "nowhere"),
    ],
)
def test_a_users_bad_yaml_is_named(sweep, lab, name, text, words):
    (lab / "conf" / "agent" / f"{name}.yaml").write_text(text)
    assert words in refused(sweep(f"agent={name}"))


def test_warnings_come_once(sweep):
    arguments = ("agent=greedy,npr", "model.width=4,8", "seed=0,1", "rounds=100", "update.every=200")
    lines = succeeded(sweep(*arguments)).stderr.splitlines()
    assert len(lines) == len(set(lines))
    assert sum("update.every=200" in line for line in lines) == 1


def test_a_setting_that_nothing_uses_makes_one_run_and_a_warning(sweep, lab):
    result = succeeded(sweep("agent=linucb", "model.width=4,8", "agent.lam=1,1.0", "rounds=5"))
    assert "model.width=4,8 changes nothing" in result.stderr
    assert statuses(lab / "out") == {"finished": 1}


def test_a_diverging_run_fails_and_the_others_finish(sweep, lab):
    result = sweep(
        "agent=greedy", "update.optimizer=sgd", "update.lr=0.01,1e30", "seed=0,1", "rounds=50"
    ).wait()
    summary = load(lab / "out").summary
    assert result.returncode == 1
    assert summary["status"].tolist() == ["finished", "finished", "failed", "failed"]
    assert summary["regret"].isna().tolist() == [False, False, True, True]
    assert "not finite" in result.stdout


def test_an_agent_that_raises_fails_alone_and_is_retried_on_request(sweep, command, lab):
    result = sweep("agent=counter,uniform", "agent.trouble=true", "seed=range(6)", "rounds=20").wait()
    results = load(lab / "out")
    failed = results.summary.query("status == 'failed'")["run"].tolist()
    assert result.returncode == 1
    assert 0 < len(failed) < 6
    assert statuses(lab / "out")["finished"] == 12 - len(failed)
    assert 'mine.py", line' in results.record(failed[0])["error"]
    assert "RuntimeError: out of luck" in succeeded(command("status", lab / "out")).stdout

    before = records(lab / "out")
    (lab / "mended").touch()
    assert command("resume", "out", cwd=lab).returncode == 1
    succeeded(command("resume", "out", "retry=true", cwd=lab))
    assert statuses(lab / "out") == {"finished": 12}
    assert records(lab / "out").items() >= before.items()


def test_a_failing_report_fails_no_run(sweep, lab):
    succeeded(sweep("agent=uniform", "rounds=5"))
    (lab / "out" / "report").write_text("in the way")
    result = succeeded(sweep("agent=uniform", "rounds=5", "seed=1", "report=true"))
    assert "the report could not be made" in result.stderr
    assert statuses(lab / "out") == {"finished": 2}


def test_report_takes_several_folders(finished, sweep, command, lab):
    succeeded(sweep("agent=uniform", "seed=range(3)", "rounds=60"))
    result = succeeded(command("report", lab / "out", finished[1]))
    assert all(agent in result.stdout for agent in ("uniform", "linucb", "neural_ucb"))
    assert (lab / "out" / "report" / "index.html").is_file()


def test_a_dry_run_prints_the_plan_and_writes_nothing(command, tmp_path):
    arguments = ("agent=linucb,neural_ucb", "env=digits,shuttle", "seed=range(40)", "dry_run=true", "-m")
    nowhere = {"BANDIT_SWEEP_DATA": None, "BANDIT_SWEEP_CACHE": tmp_path / "cache"}
    (cwd := tmp_path / "cwd").mkdir()
    printed = succeeded(command(*arguments, *QUIET, cwd=cwd, env=nowhere)).stdout
    assert "80 runs in 4 packs, 1 job" in printed
    assert "Memory: about" in printed
    assert "shuttle.tst" in printed.partition("Downloads:")[2]
    assert "Up to 80 more runs" in printed
    assert list(cwd.iterdir()) == []


def test_the_summary_keeps_text_as_text(sweep, lab):
    succeeded(sweep("agent=counter", "agent.trouble='=1+1','@a',-1", "rounds=3"))
    with (lab / "out" / "summary.csv").open(newline="") as file:
        assert [row["agent.trouble"] for row in csv.DictReader(file)] == ["'=1+1", "'@a", "-1"]
    assert load(lab / "out").summary["agent.trouble"].tolist() == ["=1+1", "@a", -1]


def test_replay_has_a_relative_ctr_and_no_regret(sweep, lab):
    rows = [f"{i % 5},{'ab'[i % 2]},{int(i % 3 == 0)}\n" for i in range(600)]
    (lab / "log.csv").write_text("x,arm,click\n" + "".join(rows))
    keys = (
        "env.arm=arm",
        "env.reward=click",
        "env.features=[x]",
        "env.logging=uniform",
        "env.evaluation=replay",
    )
    succeeded(sweep("agent=uniform", "env=logged", "env.path=log.csv", *keys))
    (row,) = pd.read_csv(lab / "out" / "summary.csv").itertuples()
    rounds = load(lab / "out").rounds
    assert pd.isna(row.regret)
    assert 200 < row.rounds == len(rounds) < 400
    assert row.relative_ctr == pytest.approx(rounds["reward"].mean() * 3)


def test_list_shows_every_choice_and_the_users(command, lab):
    printed = succeeded(command("list", "--config-dir", "conf", cwd=lab)).stdout
    assert {path.stem for path in CONF.glob("*/*.yaml")} | {"slurm_gpu"} <= set(printed.split())
    assert "Counts what it has seen." in printed


def test_fetch_loads_the_data(command):
    assert "digits is ready: 10 arms" in succeeded(command("fetch", "digits")).stdout


def test_hydra_shows_the_config(command):
    printed = succeeded(command("env=web10k", "--cfg", "job", "--resolve")).stdout
    assert "\nmodel:\n  _target_: bandit_sweep.models.mlp.MLP\n  width: 64" in printed


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["status", "FOLDER"]])
def test_light_commands_load_no_large_library(finished, arguments):
    arguments = [str(finished[1]) if word == "FOLDER" else word for word in arguments]
    line = [sys.executable, "-X", "importtime", "-m", "bandit_sweep", *arguments]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr.splitlines()
    assert not {"torch", "pandas", "numpy", "hydra", "wandb"} & {line.split()[-1] for line in imports}


@pytest.mark.long
def test_a_sweep_and_its_report_load_only_the_large_libraries_that_they_use(tmp_path):
    arguments = ("agent=uniform", "env=linear", "rounds=5", "seed=0,1", "wandb.mode=disabled", "-m")
    line = [sys.executable, "-X", "importtime", "-m", "bandit_sweep", *arguments]
    imports = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.split()
    assert "matplotlib" in imports
    assert not {"pandas", "sklearn", "scipy.stats", "wandb", "joblib", "torch._dynamo"} & {*imports}


def test_a_terminal_gets_a_bar(finished):
    script = (
        "import sys; from pathlib import Path; from bandit_sweep.results.folder import Folder;"
        "from bandit_sweep.results.plan_file import read_plans;"
        "from bandit_sweep.commands import progress as p;"
        "f = Folder(Path(sys.argv[1])); gauge = p.SweepProgress(f, read_plans(f)[0].packs)\n"
        "with p.showing_progress(gauge, lambda: None, False): pass"
    )
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    subprocess.run([sys.executable, "-c", script, finished[1]], stdout=terminal, env=environment, check=True)
    shown = os.read(screen, 10_000).decode()
    assert "━" in shown
    assert "9 of 9 runs" in shown


def test_a_newer_format_is_refused(sweep, command, lab):
    (lab / "out").mkdir()
    (lab / "out" / "sweep.json").write_text(json.dumps({"format_version": 99}))
    assert "upgrade bandit_sweep" in refused(command("status", lab / "out"))
    assert "format version 99" in refused(sweep("agent=uniform"))
