"""What is asked of SLURM, seen through stand-ins for its commands. test_slurm.py has the real ones."""

import json
import os
import re

import pytest
from sweeping import refused, succeeded

# sbatch keeps each script and its environment, and refuses a job by the pattern in REFUSE.
COMMANDS = {
    "sbatch": """
        if [ -n "$REFUSE" ] && grep -qzP -- "$REFUSE" "$1"; then echo "sbatch: error: no" >&2; exit 1; fi
        job=$((100 + $(ls | grep -c '^job')))
        (cat "$1"; env) >job$job
        echo "Submitted batch job $job"
    """,
    "squeue": """
        [ -z "$DOWN" ] || exit 1
        [ -n "$SQUEUE_STATES" ] || printf '%s PD\\n' 100 101_0 101_1
    """,
    "scancel": 'echo "$@" >cancelled',
    "srun": "",
}
MIXED = ("agent=greedy", "model.width=4,8,1024", "model.hidden_layers=3", "hydra/launcher=slurm_gpu")
WITHOUT_GPU = r"(?s)\A(?!.*--gres)"


@pytest.fixture
def site(lab):
    (lab / "bin").mkdir()
    for name, script in COMMANDS.items():
        (lab / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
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
    assert [name for name in inside if f"\n{name}=" in (lab / "job101").read_text()] == [*inside][1:]
    logs = json.loads((lab / "out/plans/0001/slurm.json").read_text())["logs"]
    assert logs == {job: f"logs/{job}_0_log.out" for job in ("100", "101_0", "101_1")}

    for trouble, words in [({"SQUEUE_STATES": "CD"}, "3 SLURM jobs still"), ({"DOWN": 1}, "does not answer")]:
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


def test_if_the_second_array_is_refused_the_first_is_cancelled(sweep, lab, site):
    refused(sweep(*MIXED, "+hydra.launcher.cpu_jobs.partition=none", env=site | {"REFUSE": "=none"}))
    assert (lab / "cancelled").read_text() == "100\n"
    assert not (lab / "out").exists()
