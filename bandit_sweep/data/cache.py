"""Parse once: arrays are built under a lock, appear by one rename, and are memory-mapped ever after."""

import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from numpy.typing import NDArray

from bandit_sweep.errors import InputError

_SETTLED_NS = 2 * 10**9  # a younger file could change again without its time stamps moving
_ALWAYS_CHECKED = 2**26  # bytes; a larger array is checked only if its file was touched after it was built


def cache_root() -> Path:
    chosen = os.environ.get("BANDIT_SWEEP_CACHE") or platformdirs.user_cache_dir("bandit_sweep")
    return Path(chosen).expanduser().absolute()


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def checksum(path: Path) -> str:
    """The SHA-256 of a file, remembered while the file is untouched, so that jobs do not read it again."""
    try:
        stat = path.stat()
        stamp = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        note = cache_root() / "checksums" / digest(stamp)
        with suppress(OSError, ValueError):
            return str(json.loads(note.read_text()))
        settled = time.time_ns() - stat.st_ctime_ns > _SETTLED_NS
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if settled:
        with suppress(OSError):  # only time is lost; a note that was cut short is not valid JSON
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(sha256))
    return sha256


class CacheEntry(NamedTuple):
    arrays: dict[str, NDArray[Any]]  # mapped copy-on-write: torch accepts them, and the files cannot change
    facts: dict[str, Any]  # what the builder returned, after a trip through JSON


class Writer:
    """Where a builder puts its arrays."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.scratch = folder / "scratch"  # for the builder's own files; removed afterwards
        self.scratch.mkdir(parents=True)
        self.layout: dict[str, tuple[str, list[int]]] = {}  # each array's dtype and shape
        self.crc32: dict[str, int] = {}

    def append(self, name: str, rows: NDArray[Any]) -> None:
        """Extend the array `name` along its first axis: once with all of it, or piece by piece."""
        dtype, shape = self.layout.setdefault(name, (rows.dtype.str, [0, *rows.shape[1:]]))
        if rows.dtype.hasobject or (rows.dtype.str, list(rows.shape[1:])) != (dtype, shape[1:]):
            raise TypeError(f"{name} holds {dtype} {shape} and cannot take {rows.dtype} {rows.shape}")
        rows = np.ascontiguousarray(rows)
        with (self._folder / name).open("ab") as file:
            file.write(rows.data)
        self.crc32[name] = zlib.crc32(rows.data, self.crc32.get(name, 0))
        shape[0] += len(rows)

    def read(self, name: str) -> NDArray[Any]:
        """What was appended so far, mapped, for a second pass."""
        return _map(self._folder / name, *self.layout[name])


def entry_folder(kind: str, key: Mapping[str, Any]) -> Path:
    return cache_root() / "arrays" / f"{kind}-{digest(key)[:24]}"


def cached(kind: str, key: Mapping[str, Any], build: Callable[[Writer], Mapping[str, Any]]) -> CacheEntry:
    """The arrays that `build` writes and the facts that it returns, built only if the cache lacks them.

    `key` holds, as JSON values, all that they depend on: checksums, settings and the builder's version.
    """
    folder = entry_folder(kind, key)
    with suppress(OSError, ValueError, KeyError):
        return _open(folder)
    with writing(folder) as draft:
        with suppress(OSError, ValueError, KeyError):  # another process built it while this one waited
            return _open(folder)
        writer = Writer(draft)
        facts = build(writer)
        shutil.rmtree(writer.scratch)
        index = {"key": key, "arrays": writer.layout, "crc32": writer.crc32, "facts": facts}
        (draft / "index.json").write_text(json.dumps(index))
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())  # or a crash could keep the rename and lose the bytes
        shutil.rmtree(folder, ignore_errors=True)  # a damaged one
        draft.rename(folder)
    return _open(folder)


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """Hold the lock on `target`, a path in the cache, and lend an empty folder beside it."""
    from filelock import FileLock

    draft = target.with_name(f"{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f"{target.name}.lock")):
            shutil.rmtree(draft, ignore_errors=True)  # left by a process that was killed
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"cannot fill the cache in {cache_root()} ({error}): "
            "BANDIT_SWEEP_CACHE should name a writable folder with room"
        ) from error


def _open(folder: Path) -> CacheEntry:
    """Raises OSError, ValueError or KeyError if the entry is absent or damaged."""
    index = json.loads((folder / "index.json").read_text())
    arrays = {name: _map(folder / name, *layout) for name, layout in index["arrays"].items()}
    built = (folder / "index.json").stat().st_mtime_ns
    for name, array in arrays.items():
        stat = (folder / name).stat()
        touched = max(stat.st_mtime_ns, stat.st_ctime_ns) > built
        if (touched or array.nbytes <= _ALWAYS_CHECKED) and zlib.crc32(array.data) != index["crc32"][name]:
            raise ValueError(f"{name} is damaged")
    return CacheEntry(arrays, index["facts"])


def _map(path: Path, dtype: str, shape: list[int]) -> NDArray[Any]:
    """Raises ValueError if the file is too short."""
    if 0 in shape:  # an empty file cannot be mapped
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(path, dtype, mode="c", shape=tuple(shape)))
