"""Packs fit memory, and jobs are few and even."""

import dataclasses
from pathlib import Path

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bandit_sweep.config.description import Cost
from bandit_sweep.core import devices
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.plan import PlannedRun
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.sweep.compose.composer import composing, plain
from bandit_sweep.sweep.launch.launchers import launcher_for
from bandit_sweep.sweep.plan.packing import Packer


@pytest.fixture(scope="module")
def packer():
    with composing([]) as composer:
        names = ("basic", "local", "slurm_cpu", "slurm_gpu")
        nodes = {name: plain(composer.compose([f"hydra/launcher={name}"]).hydra.launcher) for name in names}
    return lambda name, device="auto", **limits: Packer(launcher_for(nodes[name]), device, **limits)


def pack(name="pack", seeds=2, horizon=30, lane_work=1e5, lane_bytes=10**6):
    stored = read_plans(Folder(Path(__file__).parents[1] / "results" / "version_1_released"))[0].packs[0]
    description = dataclasses.replace(stored.first, horizon=horizon, cost=Cost(lane_work, lane_bytes, 0))
    return dataclasses.replace(stored, name=name, runs=[PlannedRun(description, s) for s in range(seeds)])


def sizes(packer, seeds, **fields):
    whole = pack(seeds=seeds, **fields)
    packs = packer.cut(whole)
    assert [run for part in packs for run in part.runs] == whole.runs
    return [len(part.runs) for part in packs]


@pytest.mark.parametrize("launcher", ["basic", "local", "slurm_cpu"])
def test_packs_are_the_same_under_every_cpu_launcher(packer, launcher):
    cpu = packer(launcher, device="cpu")
    assert sizes(cpu, 32) == [32]
    assert sizes(cpu, 100) == [25] * 4
    assert sizes(cpu, 7, lane_bytes=6 * 10**8) == [2, 2, 3]
    assert sizes(cpu, 2, lane_work=1e9) == [1, 1]


def test_a_login_node_without_a_gpu_plans_for_its_jobs_gpus(packer):
    assert sizes(packer("slurm_gpu", device="cuda"), 200) == [200]
    assert sizes(packer("slurm_gpu"), 6, lane_work=1e9, lane_bytes=64 * 10**8) == [1] * 6
    assert sizes(packer("slurm_gpu", pack_gb=20), 6, lane_work=1e9, lane_bytes=64 * 10**8) == [3, 3]
    assert sizes(packer("slurm_gpu"), 100) == sizes(packer("slurm_cpu"), 100)  # too little work for a GPU


@pytest.mark.parametrize(
    ("launcher", "device", "most", "expected"),
    [
        ("slurm_gpu", "auto", 9, (["A", "B"], ["c", "d", "e"])),
        ("slurm_gpu", "auto", 3, (["A", "B"], ["cde"])),
        ("slurm_gpu", "auto", 1, (["AB"], ["cde"])),
        ("slurm_gpu", "cuda", 1, (["ABcde"], [])),
        ("slurm_gpu", "cpu", 1, ([], ["ABcde"])),
        ("slurm_cpu", "auto", 1, ([], ["ABcde"])),
    ],
)
def test_only_packs_that_will_use_a_gpu_go_to_jobs_with_one(packer, launcher, device, most, expected):
    packs = [pack(name, lane_work=devices.GPU_WORK * (0.5 if name.isupper() else 0.49)) for name in "ABcde"]
    jobs = packer(launcher, device).deal(packs, most)
    assert tuple(["".join(job) for job in kind] for kind in jobs) == expected


def test_a_run_too_large_for_a_job_is_refused_with_its_estimate(packer):
    with pytest.raises(InputError, match=r"needs about 6\.4 GB for one run.*mem_gb\) has 4\.3 GB"):
        sizes(packer("slurm_cpu"), 2, lane_bytes=64 * 10**8)
    with pytest.raises(InputError, match=r"needs about 1,000\.0 GB for one run"):
        sizes(packer("slurm_gpu"), 2, lane_bytes=10**12)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 10**5), min_size=1, max_size=60), st.integers(1, 12))
def test_dealing_gives_each_pack_to_one_job_and_evens_the_work(packer, horizons, most):
    packs = {str(i): pack(name=str(i), horizon=h) for i, h in enumerate(horizons)}
    jobs = packer("slurm_cpu").deal(list(packs.values()), most).all
    loads = [sum(packs[name].work for name in job) for job in jobs]
    assert len(jobs) == min(most, len(packs))
    assert sorted(name for job in jobs for name in job) == sorted(packs)
    assert max(loads) - min(loads) <= max(part.work for part in packs.values())


def test_local_jobs_are_no_more_than_fit_in_memory(packer, monkeypatch):
    monkeypatch.setattr("bandit_sweep.core.devices.memory", lambda device: 10**10)
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    small, large = ([pack(name=str(i), seeds=1, lane_bytes=size) for i in range(40)] for size in (1, 4e9))
    local = packer("local", device="cpu")
    assert len(local.deal(small, local.launcher.slots(threads=1)).all) == 16
    assert len(local.deal(small, local.launcher.slots(threads=4)).all) == 4
    assert len(local.deal(large, local.launcher.slots(threads=1)).all) == 2


@pytest.mark.parametrize(
    ("groups", "files", "variables", "megabytes"),
    [
        ("0::/", {"memory.max": 300 * 2**20}, {}, 300),
        ("0::/job/step", {"job/memory.max": 200 * 2**20, "job/step/memory.max": "max"}, {}, 200),
        ("4:memory:/docker/a\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": 100 * 2**20}, {}, 100),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "400"}, 400),
        ("0::/", {}, {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "5"}, 500),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, {"SLURM_MEM_PER_NODE": "0"}, None),
    ],
)
def test_a_containers_or_jobs_limit_is_the_memory(tmp_path, monkeypatch, groups, files, variables, megabytes):
    for name, content in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    monkeypatch.setattr("os.environ", variables)
    expected = megabytes * 2**20 if megabytes else psutil.virtual_memory().total
    assert devices.memory(torch.device("cpu")) == expected


def test_a_gpu_job_with_an_old_driver_says_so(monkeypatch):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)  # it asks the driver's tools, not CUDA
    monkeypatch.setattr("torch.cuda.init", too_old)
    assert devices.choose("auto", devices.GPU_WORK).type == "cpu"
    for device in (devices.AUTO_IN_GPU_JOB, "cuda"):
        with pytest.raises(InputError, match="driver on your system is too old"):
            devices.choose(device, devices.GPU_WORK)
