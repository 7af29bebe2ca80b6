"""Sweeps on a real SLURM. `make test-slurm` starts one for them, with one_node_slurm.sh."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sweeping import QUIET, bits, furthest_round, refused, statuses, succeeded

pytestmark = pytest.mark.slurm

SLURM = "hydra/launcher=slurm_cpu"
HOLD = "+hydra.launcher.additional_parameters.hold=true"
ONE_PACK = ("agent=dawdler", "seed=0,1", "rounds=1500", "update.every=7")


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, slurm("squeue")
        time.sleep(0.2)


def queue():
    return slurm("squeue", "--noheader", "--array", "--format=%i").split()


@pytest.fixture(autouse=True)
def throw_away_cluster():
    """These tests cancel and preempt jobs, which nobody wants on a cluster that is in use."""
    if "ClusterName=throwaway" not in Path(os.environ.get("SLURM_CONF", os.devnull)).read_text():
        pytest.fail("run these with `make test-slurm`")
    yield
    if left := queue():
        slurm("scancel", *left)


def same_as_undisturbed(sweep, lab, *arguments):
    succeeded(sweep(*arguments, into="reference"))
    return bits(lab / "out") == bits(lab / "reference")


def begun_once(lab):
    return len((lab / "starts").read_text().split()) == 1


def test_a_sweep_finishes_through_sbatch_in_few_jobs(sweep, lab):
    arguments = ("agent=linucb,npr,counter", "model.width=4,8", "seed=range(3)", "rounds=100")
    result = succeeded(sweep(*arguments, SLURM, "max_jobs=2"))
    assert "12 runs in 4 packs, 2 jobs" in result.stdout
    assert len(list(lab.glob("out/plans/0001/logs/*_log.out"))) == 2
    assert same_as_undisturbed(sweep, lab, *arguments)


@pytest.mark.parametrize("partition", ["normal", "gentle"])
def test_a_preempted_job_carries_on(sweep, lab, partition):
    (lab / "slow").touch()
    running = sweep(*ONE_PACK, SLURM, f"hydra.launcher.partition={partition}")
    running.wait_until(lambda: furthest_round(lab / "out") >= 10)
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    running.wait_until(lambda: statuses(lab / "out") == {"interrupted": 2})
    (lab / "slow").unlink()
    succeeded(running)
    assert begun_once(lab)
    assert same_as_undisturbed(sweep, lab, *ONE_PACK)


def test_a_job_at_its_time_limit_carries_on(sweep, lab):
    (lab / "slow").touch()
    running = sweep(*ONE_PACK, SLURM, "hydra.launcher.timeout_min=1", "hydra.launcher.signal_delay_s=5")
    running.wait_until(lambda: list(lab.glob("out/work/*.pt")) and "interrupted" in statuses(lab / "out"))
    (lab / "slow").unlink()
    succeeded(running)
    assert "Caught signal SIGUSR2" in next(lab.glob("out/plans/0001/logs/*_log.out")).read_text()
    assert begun_once(lab)
    assert same_as_undisturbed(sweep, lab, *ONE_PACK)


def test_detached_jobs_use_the_configs_as_submitted_and_dead_ones_are_resumed(sweep, command, lab):
    arguments = ("agent=counter", "agent.offset=0,1", "rounds=50")
    succeeded(sweep(*arguments, SLURM, "detach=true", HOLD))
    assert "2 SLURM jobs still queued" in succeeded(command("status", lab / "out")).stdout
    assert "2 left to jobs" in command("resume", lab / "out").stdout
    kept, cancelled = sorted(queue())

    yaml = lab / "conf" / "agent" / "counter.yaml"
    submitted = yaml.read_text()
    yaml.write_text("not: [yaml")
    slurm("scancel", cancelled)
    slurm("scontrol", "release", kept)
    until(lambda: not queue())
    printed = succeeded(command("status", lab / "out")).stdout
    assert "1 finished, 1 pending" in printed
    assert f"SLURM job {cancelled} is dead" in printed

    assert "Submitted SLURM job" in succeeded(command("resume", lab / "out", SLURM, cwd=lab)).stdout
    yaml.write_text(submitted)
    assert same_as_undisturbed(sweep, lab, *arguments)


def test_a_job_whose_code_changed_while_it_waited_says_so(sweep, lab):
    running = sweep("agent=counter", SLURM, HOLD).wait_until(queue)
    (lab / "helper.py").write_text("STEP = 1 + 1\n")
    slurm("scontrol", "release", *queue())
    assert running.wait().returncode == 1
    assert "the code of helper has changed since the sweep was submitted" in running.stdout
    assert bits(lab / "out") == {}


def test_what_sbatch_refuses_is_one_line(sweep, lab):
    line = refused(sweep("agent=uniform", SLURM, "hydra.launcher.partition=nowhere"))
    assert "invalid partition" in line.lower()
    assert not (lab / "out").exists()


@pytest.mark.parametrize(
    "allocation",
    [
        "srun --cpus-per-task=2 --cpu-bind=map_cpu:{cpu} --mem-per-cpu=900",
        "salloc --ntasks=2 --mem-per-cpu=900",
    ],
)
def test_jobs_submitted_from_an_allocation_do_not_inherit_it(lab, allocation):
    inside = allocation.format(cpu=sorted(os.sched_getaffinity(0))[1]).split()
    arguments = ("agent=uniform", "rounds=5", SLURM, "detach=true", "hydra.run.dir=out", *QUIET)
    line = [*inside, sys.executable, "-m", "bandit_sweep", *arguments]
    subprocess.run(line, cwd=lab, env=os.environ | {"SBATCH_PARTITION": "gentle"}, check=True)
    assert slurm("squeue", "--noheader", "--name=bandit_sweep", "--format=%P") == "gentle"
    until(lambda: not queue())
    assert statuses(lab / "out") == {"finished": 1}, next(lab.glob("out/plans/0001/logs/*.out")).read_text()


def test_the_users_defaults_for_squeue_hide_no_job(sweep, command, lab):
    succeeded(sweep("agent=uniform", SLURM, "detach=true", HOLD))
    hiding = {"SQUEUE_STATES": "running", "SQUEUE_PARTITION": "urgent", "SQUEUE_NAMES": "other"}
    assert "1 left to jobs" in succeeded(command("resume", lab / "out", "detach=true", env=hiding)).stdout
    assert len(queue()) == 1


def test_only_large_packs_ask_for_a_gpu_and_stop_if_it_does_not_work(sweep, command, lab):
    arguments = ("agent=greedy", "model.width=4,1024", "model.hidden_layers=3", "rounds=12", HOLD)
    where = ("hydra.launcher.gpus_per_node=1", "+hydra.launcher.cpu_jobs.partition=gentle")
    running = sweep(*arguments, "hydra/launcher=slurm_gpu", *where, env={"CUDA_VISIBLE_DEVICES": ""})
    running.wait_until(lambda: "scancel" in running.stdout)
    large, small = sorted(queue(), key=int)
    assert f"`scancel {large} {small}` stops them" in running.stdout
    asked = [slurm("squeue", "--noheader", f"--jobs={job}", "--format=%P %b") for job in (large, small)]
    assert ("gpu:1" in asked[0], asked[1]) == (True, "gentle N/A")
    slurm("scontrol", "release", large, small)
    assert running.wait().returncode == 1
    assert statuses(lab / "out") == {"finished": 1, "interrupted": 1}
    assert "this job was given a GPU, but PyTorch finds no GPU" in running.stdout
    succeeded(command("resume", lab / "out", "device=cpu", HOLD, "detach=true"))
    assert slurm("squeue", "--noheader", "--format=%P %b") == "gentle N/A"
