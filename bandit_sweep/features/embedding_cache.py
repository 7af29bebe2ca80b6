"""Embeds a training text once. Its vector is cached under its digest, whatever table or column held it."""

import hashlib
import itertools
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.messages import count, duration
from bandit_sweep.core.progress import progress_bar
from bandit_sweep.data.cache import cache_root, digest, writing
from bandit_sweep.features.encoder import Encoder, identity, loaded_encoder

_VERSION = 1  # raise it when a text would get another vector
_PART = 256  # texts in a file, and so the most that an interruption loses
_BETWEEN_LINES = 20  # seconds, where there is no terminal for a bar


def embedded_once(source: str, texts: Sequence[str], what: str) -> tuple[NDArray[np.float32], list[float]]:
    """The texts' vectors, and the encoder's fingerprint. The encoder is loaded only if some text is new."""
    folder = cache_root() / "embeddings" / digest([_VERSION, identity(source)])[:24]
    with writing(folder) as draft:
        found = _Found(folder, texts)
        if found.lacking:
            print(
                f"Embedding {count(len(found.lacking), 'text')} of {what} with {source}, once. Even a dry "
                "run needs the vectors, and they are cached",
                file=sys.stderr,
                flush=True,
            )
            encoder = loaded_encoder(source)
            if found.fingerprint and not encoder.has_fingerprint(found.fingerprint):
                for part in folder.glob("*.npz"):  # The hub has another model under this name by now.
                    part.unlink()
                found = _Found(folder, texts)
            _embed_the_rest(encoder, found, folder, draft)
    return found.vectors, found.fingerprint


class _Found:
    """The vectors of some texts, as far as the cache has them. A damaged part counts as absent."""

    def __init__(self, folder: Path, texts: Sequence[str]) -> None:
        self.texts, self.vectors, self.fingerprint = texts, np.empty((0, 0), np.float32), list[float]()
        self.lacking: dict[bytes, list[int]] = {}  # by digest: its places among the texts
        for place, text in enumerate(texts):
            self.lacking.setdefault(hashlib.sha256(text.encode()).hexdigest()[:32].encode(), []).append(place)
        for path in sorted(folder.glob("*.npz")):
            damaged = suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
            with damaged, path.open("rb") as file, np.lib.npyio.NpzFile(file) as part:
                keys = part["keys"].tolist()
                if not self.fingerprint or not self.lacking.keys().isdisjoint(keys):
                    self.add(keys, part["vectors"], part["fingerprint"].tolist())

    def add(self, keys: Sequence[bytes], vectors: NDArray[Any], fingerprint: list[float]) -> None:
        if not self.fingerprint:
            self.vectors = np.empty((len(self.texts), vectors.shape[1]), np.float32)
            self.fingerprint = fingerprint
        for key, vector in zip(keys, vectors, strict=True):
            self.vectors[self.lacking.pop(key, [])] = vector


def _embed_the_rest(encoder: Encoder, found: _Found, folder: Path, draft: Path) -> None:
    folder.mkdir(exist_ok=True)
    keys, texts = list(found.lacking), [found.texts[places[0]] for places in found.lacking.values()]
    with closing(cast(Any, encoder.on_every_core(texts))) as each, _progress(len(texts)) as counted:
        for start in range(0, len(keys), _PART):
            own = keys[start : start + _PART]
            vectors = np.stack([counted(vector) for vector in itertools.islice(each, len(own))])
            name = f"{hashlib.sha256(b''.join(own)).hexdigest()[:24]}.npz"
            np.savez(draft / name, keys=own, vectors=vectors, fingerprint=encoder.fingerprint)
            (draft / name).replace(folder / name)
            found.add(own, vectors, encoder.fingerprint)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[Any], Any]]:
    """Lends a function that counts a vector, and returns it."""
    started = told = time.monotonic()
    done = 0

    def counted(vector: Any) -> Any:
        nonlocal done, told
        done, now = done + 1, time.monotonic()
        left = duration((now - started) * (total - done) / done)
        show(done / total, line := f"Embedded {done:,} of {total:,} texts, about {left} left")
        if not sys.stderr.isatty() and now - told > _BETWEEN_LINES + (now - started) / 5:
            print(line, file=sys.stderr, flush=True)
            told = now
        return vector

    with progress_bar() as show:
        yield counted
