"""A compiled kernel on disk, in Numba's folders and files. It may speed a run up, but can never fail one.

`njit(cache=True)` would cost every job half a second, as it sets up the whole compiler before it loads
anything. It also runs damaged machine code, and raises an error when the disk is full.
"""

import contextlib
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from numba.core import caching, serialize
from numba.core.runtime import rtsys

LONGEST_WAIT = 60  # seconds, for another process to compile a kernel; then this one compiles it too


@cache
def _digest_of_sources(file: Path) -> bytes:
    """Of a kernel's own file and of this folder, which holds every helper that it may call."""
    files = [file, *sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


class KernelCache:
    def __init__(self, function: Callable[..., None], signature: tuple[Any, ...], context: Any) -> None:
        self._function, self._context = function, context
        self._key = repr((signature, context.codegen().magic_tuple()))  # the latter describes the CPU
        self._sources = _digest_of_sources(Path(inspect.getfile(function)))

    def load(self) -> Any:
        """Numba's record of the compiled kernel, or None."""
        try:
            checksum, payload = self._file.load(self._key)
            if checksum != self._checksum(payload):
                return None
            rtsys.initialize(self._context)  # loading needs no more of Numba's slow set-up than this
            return self._format.rebuild(self._context, pickle.loads(payload))
        except Exception:  # nothing is stored, or a file is damaged
            return None

    def save(self, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # no folder is writable, or the disk is full
            payload = serialize.dumps(self._format.reduce(compiled))
            entry = self._checksum(payload), payload
            try:
                self._file.save(self._key, entry)
            except Exception:  # the index is damaged
                self._file.flush()
                self._file.save(self._key, entry)

    @contextlib.contextmanager
    def turn_to_compile(self) -> Iterator[None]:
        """Waits for any process that is compiling this kernel, if the file system has locks."""
        import filelock

        with contextlib.ExitStack() as held:
            with contextlib.suppress(Exception):
                path = Path(self._format.locator.get_cache_path(), f"{self._format.filename_base}.lock")
                held.enter_context(filelock.FileLock(path, timeout=LONGEST_WAIT))
            yield

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._sources + self._key.encode() + payload).digest()

    @cached_property
    def _format(self) -> Any:
        return caching.CompileResultCacheImpl(self._function)

    @cached_property
    def _file(self) -> Any:
        folder = self._format.locator.get_cache_path()
        return caching.IndexDataCacheFile(folder, self._format.filename_base, self._sources)
