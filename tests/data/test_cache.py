import hashlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from bandit_sweep.data import cache
from bandit_sweep.errors import InputError

pytestmark = pytest.mark.usefixtures("folders")


class Counting:
    calls = 0

    def __call__(self, writer):
        self.calls += 1
        for start in (0, 6):
            writer.append("x", np.arange(start, start + 6).reshape(3, 2))
        return {"answer": 42}


def assert_whole(entry):
    assert entry.arrays["x"].tolist() == np.arange(12).reshape(6, 2).tolist()
    assert entry.facts == {"answer": 42}


def test_an_entry_is_built_once_for_each_key():
    build = Counting()
    for version in (1, 1, 2, 1):
        assert_whole(cache.cached("toy", {"version": version}, build))
    assert build.calls == 2


def test_writing_to_a_mapped_array_leaves_the_cache_alone():
    cache.cached("toy", {}, Counting()).arrays["x"][:] = 0
    assert_whole(cache.cached("toy", {}, Counting()))


def test_a_builder_can_make_two_passes_and_empty_arrays():
    def build(writer):
        writer.append("raw", np.arange(6.0).reshape(2, 3).T)
        writer.append("doubled", writer.read("raw") * 2)
        writer.append("none", np.zeros((0, 3)))
        with pytest.raises(TypeError):
            writer.append("doubled", np.zeros((1, 2), np.float32))
        return {}

    arrays = cache.cached("toy", {}, build).arrays
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "raw": [[0, 3], [1, 4], [2, 5]],
        "doubled": [[0, 6], [2, 8], [4, 10]],
        "none": [],
    }


@pytest.mark.parametrize("name", ["x", "index.json"])
@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 20), os.remove])
def test_a_damaged_entry_is_built_again(folders, name, damage):
    cache.cached("toy", {}, Counting())
    damage(next(folders.cache.rglob(name)))
    assert_whole(cache.cached("toy", {}, Counting()))


def zero_the_middle(folders, keep_stamps=False):
    path = next(folders.cache.rglob("x"))
    with path.open("rb+") as file:
        file.seek(40)
        file.write(bytes(16))
    # A failing disk moves no time stamp. A program does, however coarse the clock.
    index = path.with_name("index.json")
    os.utime(index, ns=(0, path.stat().st_ctime_ns + (10**9 if keep_stamps else -(10**9))))


@pytest.mark.parametrize("kind", ["small, by the disk", "large", "without checksums"])
def test_zeros_inside_an_array_are_noticed(folders, monkeypatch, kind):
    cache.cached("toy", {}, Counting())
    if kind == "large":
        monkeypatch.setattr(cache, "_ALWAYS_CHECKED", 0)
    elif kind == "without checksums":
        index = next(folders.cache.rglob("index.json"))
        index.write_text(json.dumps({k: v for k, v in json.loads(index.read_text()).items() if k != "crc32"}))
    zero_the_middle(folders, keep_stamps=kind.startswith("small"))
    assert_whole(cache.cached("toy", {}, Counting()))


def test_a_large_untouched_array_is_not_read_at_the_start(monkeypatch):
    monkeypatch.setattr(cache, "_ALWAYS_CHECKED", 0)
    cache.cached("toy", {}, Counting())
    monkeypatch.setattr(cache, "zlib", None)
    assert_whole(cache.cached("toy", {}, Counting()))


BUILDER = """
import os, sys, time, numpy as np
from bandit_sweep.data.cache import cached
def build(writer):
    print("building", flush=True)
    writer.append("x", np.arange(6).reshape(3, 2))
    os._exit(9) if sys.argv[1] == "die" else time.sleep(0.3)
    writer.append("x", np.arange(6, 12).reshape(3, 2))
    return {"answer": 42}
print(cached("toy", {}, build).arrays["x"].sum())
"""


def test_a_killed_builder_leaves_nothing_that_is_read():
    assert subprocess.run([sys.executable, "-c", BUILDER, "die"], capture_output=True).returncode == 9
    assert_whole(cache.cached("toy", {}, Counting()))


def test_processes_that_start_together_build_once():
    command = [sys.executable, "-c", BUILDER, "live"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    words = [word for process in processes for word in process.communicate()[0].split()]
    assert sorted(words) == ["66", "66", "66", "building"]


def test_a_cache_that_cannot_be_written_names_its_variable(folders):
    folders.cache.write_text("a file, not a folder")
    with pytest.raises(InputError, match="BANDIT_SWEEP_CACHE"):
        cache.cached("toy", {}, Counting())


def test_a_file_that_was_just_written_is_always_hashed_again(folders):
    path = folders.data / "file"
    for body in (b"one", b"two"):
        path.write_bytes(body)
        assert cache.checksum(path) == hashlib.sha256(body).hexdigest()
    assert not folders.cache.exists()


def test_a_settled_file_is_hashed_once_until_it_changes(folders, monkeypatch):
    path, reads, file_digest = folders.data / "file", [], hashlib.file_digest
    monkeypatch.setattr(cache, "_SETTLED_NS", -(10**9))
    monkeypatch.setattr(hashlib, "file_digest", lambda *args: reads.append(1) or file_digest(*args))
    for body in (b"one", b"three"):
        path.write_bytes(body)
        assert cache.checksum(path) == cache.checksum(path) == hashlib.sha256(body).hexdigest()
    assert len(reads) == 2
