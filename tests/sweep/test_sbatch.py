"""What is asked of SLURM, seen through stand-ins for its commands. test_slurm.py has the real ones."""

import json
import os
import re
import signal

import pytest
from sweeping import refused, succeeded

from bandit_sweep.sweep.launch.submitit_job import SubmititJob

# There are two clusters, `home` and `far`, which each number their jobs from 100. As in SLURM, SLURM_CLUSTERS
# wins over SBATCH_CLUSTERS, which wins over the script. Of a list, sbatch takes the last.
# It keeps each script and its environment, and refuses a job by the pattern in REFUSE.
CLUSTER = """
    named=$SLURM_CLUSTERS
    case $1 in --clusters=*) named=${1#*=}; shift;; esac
    cluster=${named:-${LOGIN:-home}}
"""
COMMANDS = {
    "sbatch": """
        if [ -n "$REFUSE" ] && grep -qzP -- "$REFUSE" "$1"; then echo "sbatch: error: no" >&2; exit 1; fi
        named=${named:-${SBATCH_CLUSTERS:-$(sed -n 's/^#SBATCH --clusters=//p' "$1")}}
        named=${named##*,}
        cluster=${named:-$cluster}
        job=$((100 + $(ls | grep -c "^job.*$cluster")))
        (cat "$1"; env) >job$job.$cluster
        if grep -q -- --array "$1"; then printf '%s PD\\n' ${job}_0 ${job}_1; else echo $job PD; fi >>$cluster
        echo "Submitted batch job $job${named:+ on cluster $named}"
    """,
    "squeue": """
        [ -z "$DOWN" ] && [ -z "$named" -o -z "$NO_DATABASE" ] || exit 1
        for one in $(echo $cluster | tr , ' '); do
            [ -z "$named" ] || echo "CLUSTER: $one"
            [ -n "$SQUEUE_STATES" ] || [ ! -e $one ] || cat $one
        done
    """,
    "scancel": 'echo $cluster "$@" >>cancelled',
    "scontrol": """
        case $cluster in *,*) echo "scontrol: fatal: Only one cluster can be used" >&2; exit 1;; esac
        case "$1 $2" in
            "show config") echo "ClusterName             = $cluster";;
            "show job") echo "JobState=RUNNING PreemptTime=2020-01-01T00:00:00";;
            *) echo $cluster "$@" >>requeued;;
        esac
    """,
    "srun": "",
}
MIXED = ("agent=greedy", "model.width=4,8,1024", "model.hidden_layers=3", "hydra/launcher=slurm_gpu")
WITHOUT_GPU = r"(?s)\A(?!.*--gres)"


@pytest.fixture
def site(lab):
    (lab / "bin").mkdir()
    for name, script in COMMANDS.items():
        (lab / "bin" / name).write_text(f"#!/bin/sh\n{CLUSTER}{script}\n")
        (lab / "bin" / name).chmod(0o755)
    return {"PATH": f"{lab / 'bin'}:{os.environ['PATH']}"}


def flags(lab):
    """Of each submission."""
    texts = [path.read_text() for path in sorted(lab.glob("job1*"))]
    return [dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", text)) for text in texts]


def test_gpu_jobs_and_the_others_are_two_arrays_that_status_and_resume_follow(sweep, command, lab, site):
    keys = ("gpus_per_node=2", "mem_per_gpu=9G", "partition=gpu", "cpu_jobs={partition:cpu}")
    inside = {"SLURM_CPU_BIND": "mask_cpu:0xF", "SLURM_CONF": "ours", "SBATCH_ACCOUNT": "lab"}
    given = [f"++hydra.launcher.{key}" for key in keys]
    printed = succeeded(sweep(*MIXED, *given, "detach=true", env=site | inside)).stdout
    assert "3 jobs (1 with a GPU)" in printed
    assert "`scancel 100 101` stops them" in printed
    shown = ("partition", "gres", "gpus-per-node", "mem", "mem-per-gpu", "wckey")
    assert [{key: one[key] for key in shown if key in one} for one in flags(lab)] == [
        {"partition": "gpu", "gpus-per-node": "2", "mem-per-gpu": "9G"},
        {"partition": "cpu", "mem": "16GB"},
    ]
    assert [name for name in inside if f"\n{name}=" in (lab / "job101.home").read_text()] == [*inside][1:]
    logs = json.loads((lab / "out/plans/0001/slurm.json").read_text())["logs"]
    assert logs == {job: f"logs/{job}_0_log.out" for job in ("100", "101_0", "101_1")}

    for trouble, words in [
        ({"SQUEUE_STATES": "CD", "SLURM_CLUSTERS": "far", "NO_DATABASE": 1}, "3 SLURM jobs still"),
        ({"LOGIN": "far"}, "3 SLURM jobs still"),
        ({"DOWN": 1}, "does not answer"),
    ]:
        printed = command("resume", "out", cwd=lab, env=site | trouble).stdout
        assert "3 left to jobs" in printed
        assert words in printed
    assert len(flags(lab)) == 2


def test_a_partition_that_takes_only_gpu_jobs_gets_them_with_a_warning(sweep, lab, site):
    elsewhere = "hydra.launcher.submitit_folder=logs"
    result = succeeded(sweep(*MIXED, elsewhere, "detach=true", env=site | {"REFUSE": WITHOUT_GPU}))
    assert "cpu_jobs.partition" in result.stderr
    assert [one["gres"] for one in flags(lab)] == ["gpu:1", "gpu:1"]
    assert flags(lab)[0]["output"] == f"{lab}/logs/%j_0_log.out"


@pytest.mark.parametrize(("clusters", "cluster"), [(None, "home"), ("home,far", "far")])
def test_if_the_second_array_is_refused_the_first_is_cancelled(sweep, lab, site, clusters, cluster):
    env = site | {"REFUSE": "=none", "SLURM_CLUSTERS": clusters}
    refused(sweep(*MIXED, "+hydra.launcher.cpu_jobs.partition=none", env=env))
    assert (lab / "cancelled").read_text() == f"{cluster} 100\n"
    assert not (lab / "out").exists()


@pytest.mark.parametrize(
    ("keys", "env"),
    [(["+hydra.launcher.additional_parameters.clusters=[home,far]"], {}), ([], {"SBATCH_CLUSTERS": "far"})],
)
def test_a_job_is_followed_on_the_cluster_that_sbatch_chose(sweep, command, lab, site, keys, env):
    submitted = sweep("agent=uniform", "hydra/launcher=slurm_cpu", "detach=true", *keys, env=site | env)
    assert "`scancel --clusters=far 100` stops it" in succeeded(submitted).stdout
    assert "1 left to jobs" in command("resume", "out", cwd=lab, env=site).stdout
    assert len(flags(lab)) == 1
    (lab / "far").rename(lab / "home")  # it has ended, and the other cluster has a job of that number
    assert "job 100 on cluster far is dead" in command("status", "out", cwd=lab, env=site).stdout


def test_arrays_that_two_clusters_give_one_number_are_kept_apart(sweep, command, lab, site):
    apart = "+hydra.launcher.cpu_jobs.additional_parameters.clusters=far"
    submitted = sweep("agent=greedy", "model.width=4,1024", *MIXED[2:], apart, "detach=true", env=site)
    assert "`scancel 100; scancel --clusters=far 100` stops them" in succeeded(submitted).stdout
    assert len(list(lab.glob("out/**/100_submitted.pkl"))) == 2
    (lab / "home").unlink()
    printed = command("status", "out", cwd=lab, env=site).stdout
    assert "1 SLURM job still" in printed and "job 100 is dead" in printed

    record = lab / "out/plans/0001/slurm.json"  # as releases wrote it that knew of one cluster
    record.write_text(json.dumps({"user": "me", "logs": {"100": "a.out", "101": "b.out"}}))
    printed = command("status", "out", cwd=lab, env=site | {"SLURM_CLUSTERS": "far"}).stdout
    assert "1 SLURM job still" in printed and "job 101 is dead" in printed


def test_a_preempted_job_is_requeued_on_its_own_cluster(lab, site, monkeypatch):
    inherited = {"LOGIN": "far", "SLURM_CLUSTERS": "home,far", "SLURM_JOB_ID": "100"}
    for name, value in (site | inherited | {"SUBMITIT_EXECUTOR": "slurm"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(lab)
    monkeypatch.setattr(SubmititJob, "play", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        SubmititJob(None, "0001")(0)
    assert (lab / "requeued").read_text() == "far requeue 100\n"
