"""Stopping, killing and resuming, through the command."""

import hashlib
import json
import random
import shutil
import signal
import time

import pandas as pd
import pytest
from sweeping import QUIET, bits, furthest_round, records, refused, statuses, succeeded

from bandit_sweep import load
from bandit_sweep.results.folder import Folder

TWO_SEEDS = ("seed=0,1", "rounds=300", "update.every=7")


def starts(lab):
    """How many times a lane of a user's agent, or a pack of Dawdler, has played its first round."""
    return len((lab / "starts").read_text().split())


def held(sweep, lab, *arguments):
    """A sweep that is in mid-run, and slow enough to stay so."""
    (lab / "slow").touch()
    return sweep(*arguments).wait_until(lambda: furthest_round(lab / "out") >= 10)


def stopped(sweep, lab, *arguments, number=signal.SIGTERM):
    result = held(sweep, lab, *arguments).send_signal(number).wait()
    (lab / "slow").unlink()
    assert result.returncode == 128 + number, result.stderr
    return result


def undisturbed(sweep, lab, *arguments):
    succeeded(sweep(*arguments, into="reference"))
    return bits(lab / "reference")


@pytest.mark.parametrize(
    ("agent", "number", "begun"), [("dawdler", signal.SIGINT, 1), ("counter", signal.SIGTERM, 2)]
)
def test_a_signal_leaves_a_checkpoint_that_resume_continues_from_elsewhere(
    sweep, command, lab, agent, number, begun
):
    result = stopped(sweep, lab, f"agent={agent}", *TWO_SEEDS, number=number)
    assert f"stopped by {number.name}" in result.stdout
    assert pd.read_csv(lab / "out" / "summary.csv")["status"].tolist() == ["interrupted"] * 2
    (lab / "conf" / "agent" / f"{agent}.yaml").rename(lab / "aside")

    (elsewhere := lab / "elsewhere").mkdir()
    succeeded(command("resume", "../out", cwd=elsewhere))
    assert starts(lab) == begun
    assert list(elsewhere.iterdir()) == []
    (lab / "aside").rename(lab / "conf" / "agent" / f"{agent}.yaml")
    assert bits(lab / "out") == undisturbed(sweep, lab, f"agent={agent}", *TWO_SEEDS)


def test_an_agent_without_state_restarts_and_says_so(sweep, command, lab):
    result = stopped(sweep, lab, "agent=forgetful", "rounds=300")
    assert "restarts from round 0" in result.stderr
    succeeded(command("resume", "out", cwd=lab))
    assert starts(lab) == 2
    assert bits(lab / "out") == undisturbed(sweep, lab, "agent=forgetful", "rounds=300")


@pytest.mark.long
@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_checkpoint_is_named_and_costs_only_time(sweep, command, lab, damage):
    stopped(sweep, lab, "agent=dawdler", *TWO_SEEDS)
    (checkpoint,) = (lab / "out" / "work").glob("*.pt")
    content = checkpoint.read_bytes()
    half = len(content) // 2
    checkpoint.write_bytes(
        content[:half] if damage == "cut" else content[:half] + b"x" * 200 + content[half + 200 :]
    )
    assert f"{checkpoint} is cut off or damaged" in succeeded(command("resume", "out", cwd=lab)).stderr
    assert bits(lab / "out") == undisturbed(sweep, lab, "agent=dawdler", *TWO_SEEDS)


@pytest.mark.long
def test_killing_at_random_instants_loses_and_doubles_nothing(sweep, command, lab):
    arguments = ("agent=linucb,npr,neural_ts", "seed=range(4)", "max_lanes=2", "rounds=400", "update.every=5")
    expected = undisturbed(sweep, lab, *arguments)
    instants, longest_wait, kills = random.Random(0), 0.6, 0
    while kills < 3:  # a fast machine finishes before the kill, and gets another sweep with shorter waits
        out, seen = lab / f"out-{longest_wait}", {}
        running = sweep(*arguments, "checkpoint_seconds=0.01", into=out)
        for plan in range(1, 7):
            running.wait_until((out / "plans" / f"{plan:04d}" / "plan.json").exists)
            time.sleep(instants.uniform(0, longest_wait))
            running.kill()
            assert set(statuses(out)) <= {"finished", "interrupted", "pending"}
            assert records(out).items() >= seen.items()
            seen = records(out)
            assert bits(out).items() <= expected.items()
            running = command.start("resume", out)
            if len(seen) == len(expected):
                break
            kills += 1
        succeeded(running)
        assert bits(out) == expected
        assert pd.read_csv(out / "summary.csv")["run"].sort_values().tolist() == sorted(expected)
        longest_wait /= 3


def test_status_tells_a_live_job_from_a_dead_one_and_resume_leaves_the_live_alone(sweep, command, lab):
    running = held(sweep, lab, "agent=counter", "rounds=1500", "checkpoint_seconds=0.05")
    assert "1 running" in succeeded(command("status", lab / "out")).stdout
    second = command("resume", "out", cwd=lab)
    assert (second.returncode, starts(lab)) == (1, 1)
    assert "1 left to jobs that are running" in second.stdout

    running.kill()
    printed = succeeded(command("status", lab / "out")).stdout
    assert all(words in printed for words in ("1 interrupted", "its job died", "of 1,500", "resume"))
    (lab / "slow").unlink()
    succeeded(command("resume", "out", cwd=lab))
    assert starts(lab) == 1  # from the periodic checkpoint


def test_a_pack_that_crashes_its_job_does_not_keep_resume_from_the_others(sweep, command, lab):
    assert sweep("agent=counter", "agent.trouble=crash,false", "rounds=20").wait().returncode == 9
    assert statuses(lab / "out") == {"interrupted": 1, "pending": 1}
    command("resume", "out", cwd=lab)
    assert statuses(lab / "out") == {"interrupted": 1, "finished": 1}


@pytest.mark.parametrize(("age", "state"), [(5, "running"), (500, "interrupted")])
def test_a_job_on_another_machine_is_judged_by_its_heartbeat(sweep, lab, age, state):
    stopped(sweep, lab, "agent=counter", "rounds=300")
    (heartbeat,) = (lab / "out" / "work").glob("*.json")
    heartbeat.write_text(json.dumps({"host": "far", "time": time.time() - age, "round": 10, "stopped": None}))
    assert statuses(lab / "out") == {state: 1}


def test_stopping_the_command_stops_its_local_jobs(sweep, command, lab):
    arguments = ("agent=counter", "agent.offset=0,1", "rounds=1500")
    running = held(sweep, lab, *arguments, "hydra/launcher=local", "hydra.launcher.n_jobs=2")
    running.wait_until(lambda: starts(lab) == 2)
    assert running.send_signal(signal.SIGTERM).wait().returncode == 143
    assert statuses(lab / "out") == {"interrupted": 2}
    (lab / "slow").unlink()
    succeeded(command("resume", "out", "hydra/launcher=basic", cwd=lab))
    assert starts(lab) == 2


def test_the_same_folder_gets_only_what_is_missing(sweep, lab):
    succeeded(sweep("agent=counter", "seed=0,1", "rounds=20"))
    first = records(lab / "out")
    assert "Plan: 0 runs" in succeeded(sweep("agent=counter", "seed=0,1", "rounds=20")).stdout
    assert "Plan: 2 runs" in succeeded(sweep("agent=counter", "seed=range(4)", "rounds=20")).stdout
    assert starts(lab) == 4
    assert records(lab / "out").items() > first.items()

    succeeded(sweep("agent=counter", "seed=range(4)", "rounds=20", "tune=true"))
    results = load(lab / "out")
    assert starts(lab) == 12
    assert [results.record(run)["tuned"] for run in results.summary["run"]] == [["agent.offset"]] * 12


def test_sweeps_of_the_same_second_get_their_own_folders(sweep, lab):
    now = time.time()
    for ahead in range(60):  # as if other sweeps had just taken every name of the next minute
        (lab / "multirun" / time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(now + ahead))).mkdir(
            parents=True
        )
    for running in [sweep("agent=uniform", "rounds=5", f"seed={seed}", into=None) for seed in range(3)]:
        succeeded(running)
    folders = [marker.parent for marker in lab.glob("multirun/*/sweep.json")]
    assert sorted(load(folder).summary["seed"].item() for folder in folders) == [0, 1, 2]


def test_two_sweeps_into_one_folder_leave_it_whole(sweep, lab):
    common = ("agent=counter", "agent.offset=0,1,2", "rounds=300")
    for running in [sweep(*common, seeds) for seeds in ("seed=0,1,2", "seed=1,2,3")]:
        succeeded(running)
    assert starts(lab) == len(bits(lab / "out")) == 12
    assert pd.read_csv(lab / "out" / "summary.csv")["status"].tolist() == ["finished"] * 12


@pytest.mark.long
@pytest.mark.parametrize("module", ["mine", "helper"])
def test_changed_code_is_never_pooled_unawares(sweep, lab, module):
    succeeded(sweep("agent=counter", "rounds=20"))
    with (lab / f"{module}.py").open("a") as source:
        source.write("EDITED = True\n")
    for seeds in ("seed=0", "seed=1"):
        assert f"the code of {module} has changed since 1 run" in refused(
            sweep("agent=counter", "rounds=20", seeds)
        )
    result = succeeded(sweep("agent=counter", "rounds=20", "seed=0,1", "allow_changed_code=true"))
    assert "has changed" in result.stderr
    assert len({record["code"] for record in records(lab / "out").values()}) == 2


def test_a_changed_package_is_noticed(sweep, lab):
    stored = shutil.copytree(__file__.replace("sweep/test_resilience.py", "results/version_2"), lab / "out")
    assert "the code of bandit_sweep has changed" in refused(sweep("agent=uniform", into=stored))


def test_a_checkpoint_of_changed_code_is_not_continued(sweep, command, lab):
    stopped(sweep, lab, "agent=counter", "rounds=300")
    (lab / "helper.py").write_text("STEP = 100 // 50\n")
    assert "written by code that has changed" in succeeded(command("resume", "out", cwd=lab)).stderr
    assert bits(lab / "out") == undisturbed(sweep, lab, "agent=counter", "rounds=300")


def test_mending_an_agent_plays_its_failed_runs_again(sweep, lab):
    (lab / "helper.py").write_text("STEP = None\n")
    assert sweep("agent=counter", "rounds=20").wait().returncode == 1
    (lab / "helper.py").write_text("STEP = 1\n")
    succeeded(sweep("agent=counter", "rounds=20"))


def test_changed_data_are_not_played_as_the_old(sweep, command, lab):
    rows = [f"{i % 7},{'ab'[i % 2]}\n" for i in range(300)]
    (lab / "table.csv").write_text("x,y\n" + "".join(rows))
    stopped(sweep, lab, "agent=counter", "env=table", "env.path=table.csv", "env.label=y")
    (lab / "table.csv").write_text("x,y\n" + "".join(reversed(rows)) + "1,a\n")
    result = command("resume", lab / "out")
    assert result.returncode == 1
    assert "the data of env=table have changed" in result.stderr
    assert statuses(lab / "out") == {"interrupted": 1}


FILLS_THE_DISK = """
import errno, os
from pathlib import Path

STEP = 1
real_fsync = os.fsync

def fsync(descriptor):
    if Path("full").exists() and len(list(Path("out").glob("runs/*"))) >= 3:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    real_fsync(descriptor)

os.fsync = fsync
"""


def test_a_full_disk_is_named_and_loses_no_finished_run(sweep, command, lab):
    (lab / "helper.py").write_text(FILLS_THE_DISK)
    (lab / "full").touch()
    arguments = ("agent=counter", "agent.offset=0,1,2", "seed=0,1", "rounds=20")
    result = sweep(*arguments).wait()
    assert result.returncode == 1
    assert "No space left on device" in result.stderr
    assert "Traceback" not in result.stderr
    assert statuses(lab / "out") == {"finished": 3, "interrupted": 1, "pending": 2}
    (lab / "full").unlink()
    succeeded(command("resume", "out", cwd=lab))
    assert bits(lab / "out") == undisturbed(sweep, lab, *arguments)


def test_resume_cannot_change_the_runs(sweep, command, lab):
    succeeded(sweep("agent=uniform", "rounds=5"))
    assert "rounds cannot change" in refused(command("resume", lab / "out", "rounds=9", *QUIET))
    assert "no such key" in refused(command("resume", lab / "out", "hydra.launcher.partition=gpu"))


@pytest.mark.long
@pytest.mark.parametrize("successor", [False, True])
def test_a_folder_that_is_renamed_during_play_fails_aloud_and_loses_nothing(sweep, command, lab, successor):
    arguments = ("agent=counter", "agent.offset=0,1", "rounds=300")
    running = held(sweep, lab, *arguments)
    (lab / "out").rename(lab / "moved")
    if successor:
        Folder(lab / "out").mark()
    (lab / "slow").unlink()
    assert running.wait().returncode == 1
    assert "was moved or deleted during the sweep" in running.stderr
    assert "Traceback" not in running.stderr
    assert [path.name for path in lab.glob("out/**/*")] == ["sweep.json"] * successor
    succeeded(command("resume", "moved", cwd=lab))
    assert bits(lab / "moved") == undisturbed(sweep, lab, *arguments)


def test_a_run_that_has_lost_a_file_is_named_and_played_again(sweep, command, lab):
    succeeded(sweep("agent=counter", "seed=0,1,2", "rounds=20"))
    before = bits(lab / "out")
    first, second, _ = sorted((lab / "out" / "runs").iterdir())
    (first / "run.json").unlink()
    (second / "rounds.parquet").rename(second / "mine.parquet")
    printed = succeeded(command("status", lab / "out")).stdout
    assert all(words in printed for words in ("1 finished", "lost its run.json", "lost its rounds.parquet"))
    assert len(load(lab / "out").rounds) == 20
    succeeded(command("resume", lab / "out"))
    assert bits(lab / "out") == before
    assert len(records(lab / "out")) == 3
    assert (second / "mine.parquet").exists()


def test_the_summary_tells_a_files_contents_apart(sweep, lab):
    checksums = []
    for rows in ("1,a\n2,b\n3,a\n3,b\n", "5,a\n2,b\n3,a\n3,b\n"):
        (lab / "table.csv").write_text("x,y\n" + rows * 5)
        checksums.append(hashlib.sha256((lab / "table.csv").read_bytes()).hexdigest()[:12])
        succeeded(sweep("agent=uniform", "env=table", "env.path=table.csv", "env.label=y"))
        assert ("data_checksum" in load(lab / "out").summary) == (len(checksums) == 2)
    assert pd.read_csv(lab / "out" / "summary.csv", dtype=str)["data_checksum"].tolist() == checksums


def test_a_folder_that_has_lost_its_plans_says_so_and_its_command_mends_it(sweep, command, lab):
    arguments = ("agent=counter", "env=linear", "env.arms=2,3", "rounds=5")
    succeeded(sweep(*arguments))
    summary = (lab / "out" / "summary.csv").read_text()
    assert "data_checksum" not in summary
    shutil.rmtree(lab / "out" / "plans")
    assert "has lost plans/" in refused(command("status", lab / "out"))
    assert (lab / "out" / "summary.csv").read_text() == summary
    succeeded(sweep(*arguments))
    assert ((lab / "out" / "summary.csv").read_text(), starts(lab)) == (summary, 2)
