"""The kernels' disk cache never fails a run."""

import importlib.util
import itertools
import shutil
import types
from pathlib import Path

import filelock
import numba
import numpy as np
import pytest

from bandit_sweep.models import kernels
from bandit_sweep.models.kernels import cache, compiler

SOURCE = """
from bandit_sweep.models.kernels.compiler import Kernel

@Kernel
def double(values):
    values[0] *= 2
"""


def doubles(path):
    spec = importlib.util.spec_from_file_location("doubling", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    values = np.array([3.0])
    module.double(values)
    return values[0] == 6


@pytest.fixture
def compilations(monkeypatch):
    """Grows by one for each kernel that is compiled."""
    seen, save = [], cache.KernelCache.save
    monkeypatch.setattr(cache.KernelCache, "save", lambda *arguments: seen.append(save(*arguments)))
    return seen


@pytest.mark.parametrize("share", [0, 0.2, 0.5, 0.8])
def test_a_kernel_with_a_zeroed_block_is_rebuilt_once(tmp_path, compilations, share):
    (tmp_path / "doubling.py").write_text(SOURCE)
    assert doubles(tmp_path / "doubling.py") and doubles(tmp_path / "doubling.py")
    assert len(compilations) == 1
    [stored] = tmp_path.rglob("*.nbc")
    with stored.open("r+b") as file:
        file.seek(int(share * (stored.stat().st_size - 4096)))
        file.write(bytes(4096))
    assert doubles(tmp_path / "doubling.py") and doubles(tmp_path / "doubling.py")
    assert len(compilations) == 2


def test_a_job_that_waited_its_turn_loads_what_the_other_compiled(tmp_path, compilations, monkeypatch):
    (tmp_path / "doubling.py").write_text(SOURCE)
    acquire, save = filelock.FileLock.acquire, cache.KernelCache.save

    def after_another_job(lock):
        monkeypatch.setattr(filelock.FileLock, "acquire", acquire)
        assert doubles(tmp_path / "doubling.py")
        return acquire(lock)

    def save_while_others_wait(*arguments):
        [path] = tmp_path.rglob("*.lock")
        with pytest.raises(filelock.Timeout):
            filelock.FileLock(path).acquire(timeout=0)
        save(*arguments)

    monkeypatch.setattr(filelock.FileLock, "acquire", after_another_job)
    monkeypatch.setattr(cache.KernelCache, "save", save_while_others_wait)
    assert doubles(tmp_path / "doubling.py")
    assert len(compilations) == 1 and filelock.FileLock.acquire is acquire


def test_an_edit_to_any_helpers_file_outdates_a_kernel(tmp_path, compilations, monkeypatch):
    helpers = shutil.copytree(Path(cache.__file__).parent, tmp_path / "kernels")
    monkeypatch.setattr(cache, "__file__", str(helpers / "cache.py"))
    (tmp_path / "doubling.py").write_text(SOURCE)
    for edit, expected in [("", 1), ("", 1), ("# edited", 2)]:
        with (helpers / "simd.py").open("a") as file:
            file.write(edit)
        cache._digest_of_sources.cache_clear()  # as in a new process
        assert doubles(tmp_path / "doubling.py")
        assert len(compilations) == expected
    cache._digest_of_sources.cache_clear()


def test_an_index_that_is_cut_short_is_replaced(tmp_path):
    (tmp_path / "doubling.py").write_text(SOURCE)
    assert doubles(tmp_path / "doubling.py")
    [index] = tmp_path.rglob("*.nbi")
    whole = index.read_bytes()
    index.write_bytes(whole[: len(whole) // 2])
    assert doubles(tmp_path / "doubling.py")
    assert doubles(tmp_path / "doubling.py")
    assert index.read_bytes() == whole


def test_no_folder_is_writable(tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text(SOURCE)
    blocked = tmp_path / "__pycache__"
    blocked.write_text("a file, so that even root cannot make the folder")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocked))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert doubles(tmp_path / "doubling.py")
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_clock_that_times_runs_stands_still_while_a_kernel_compiles(tmp_path, monkeypatch):
    ticks = itertools.count()
    clock = types.SimpleNamespace(monotonic=lambda: next(ticks))
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.setattr(compiler, "time", clock)
    monkeypatch.setattr(kernels, "time", types.SimpleNamespace(monotonic=lambda: 0))
    before = kernels.working_clock()
    assert doubles(tmp_path / "doubling.py")
    assert kernels.working_clock() == pytest.approx(before - 1)


def test_a_helper_sums_in_the_order_written():
    """Reordered sums differ between a freshly compiled helper and its cached copies, and so would runs."""

    @compiler.helper
    def total(values):
        result = np.float32(0)
        for index in range(len(values)):
            result += values[index]
        return result

    @compiler.Kernel
    def sum_into_first(values):
        values[0] = total(values)

    values = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    expected = values.cumsum()[-1]
    sum_into_first(values)
    assert values[0] == expected
