"""A sentence encoder, from the hub or a folder, through the extra `text`."""

import functools
import importlib.util
import io
import logging
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from bandit_sweep.core.settings import AbsolutePath
from bandit_sweep.data.cache import checksum, digest
from bandit_sweep.errors import InputError

# Its vector tells one encoder from another. Saved policies hold that, so the text never changes.
_PROBE = "Which of these 3 Offers suits a customer in Zürich best, and why? " * 50
_ROUNDING = 1e-3  # of a vector's length: the most by which machines and libraries may differ
_LIBRARIES = ("sentence_transformers", "transformers", "huggingface_hub")
_LOADING = threading.Lock()


def name_or_folder(text: str) -> str:
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises for an unknown user)
    return AbsolutePath(path.absolute()) if path.is_dir() or text.startswith(("/", ".", "~")) else text


EncoderName = Annotated[str, Field(min_length=1), AfterValidator(name_or_folder)]


def is_folder(source: str) -> bool:
    return Path(source).is_absolute()


def identity(source: str) -> str:
    """A name on the hub, or the checksum of a folder's files. Hidden ones are their tools' bookkeeping."""
    if not is_folder(source):
        return source
    folder = _model_folder(source)
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    return digest([[name.as_posix(), checksum(folder / name)] for name in shown])


def _model_folder(source: str) -> Path:
    if not (folder := Path(source)).is_dir():
        raise InputError(f"env.encoder={source}: no such folder")
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise InputError(
            f"env.encoder={source}: the folder has no modules.json or config.json, so it holds no model; "
            "name one that SentenceTransformer.save wrote"
        )
    return folder


class Encoder:
    """Embeds each text alone and on the CPU, so that its vector depends on no other text. That also spares
    the padding of a batch, which takes most of the time where texts differ in length."""

    def __init__(self, source: str) -> None:
        if importlib.util.find_spec("sentence_transformers") is None:
            raise InputError(
                "env.text needs sentence-transformers, which is not installed. Install the extra `text` with "
                "`pip install 'sentence-transformers>=6.3'`"
            )
        import torch

        with _LOADING, _quietly(), torch.random.fork_rng(devices=[]):
            from sentence_transformers import SentenceTransformer

            try:
                self._model = SentenceTransformer(
                    source, device="cpu", trust_remote_code=False, model_kwargs={"dtype": torch.float32}
                )
                self.fingerprint: list[float] = self._vector_of(_PROBE).tolist()
            except Exception as error:  # The libraries and the network can raise nearly anything.
                raise _not_loaded(source, error) from None

    def has_fingerprint(self, stored: Sequence[float]) -> bool:
        own = np.array(self.fingerprint)
        return len(stored) == len(own) and bool(
            np.linalg.norm(own - stored) <= _ROUNDING * np.linalg.norm(own)
        )

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """[texts, numbers]"""
        return np.stack([self._vector_of(text) for text in texts])

    def on_every_core(self, texts: Sequence[str]) -> Iterator[NDArray[np.float32]]:
        """Each text's vector, in order. A text has one thread, so the number of cores changes no bit."""
        import torch
        from joblib import cpu_count  # It heeds affinity and a container's quota.

        threads, pool = torch.get_num_threads(), ThreadPoolExecutor(cpu_count())
        torch.set_num_threads(1)
        try:
            for start in range(0, len(texts), 4096):  # The pool would queue all that it is given.
                yield from pool.map(self._vector_of, texts[start : start + 4096])
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def _vector_of(self, text: str) -> NDArray[np.float32]:
        return np.asarray(self._model.encode(text, show_progress_bar=False), np.float32)


def loaded_encoder(source: str) -> Encoder:
    """The last one is kept, as a table's columns share it, and so may policies."""
    return _loaded(source, identity(source))


@functools.lru_cache(maxsize=1)
def _loaded(source: str, contents: str) -> Encoder:
    return Encoder(source)


def _not_loaded(source: str, error: Exception) -> InputError:
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
    if "trust_remote_code" in str(error):
        return InputError(f"env.encoder={source} needs code of its own, which is never run: choose another")
    advice = "The folder should hold a whole model, as SentenceTransformer.save writes it"
    if not is_folder(source):
        advice = (
            "It should be a folder, or the name of a model on the Hugging Face hub, which must be within "
            "reach the first time"
        )
    return InputError(f"env.encoder={source} cannot be loaded ({cause.rstrip('.')}). {advice}")


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the libraries' bars and remarks, whose settings are then put back."""
    with warnings.catch_warnings(action="ignore"), ExitStack() as restoring:
        restoring.enter_context(redirect_stdout(io.StringIO()))  # `choose` writes its choices there.
        from transformers.utils import logging as their_logging

        if their_logging.is_progress_bar_enabled():
            their_logging.disable_progress_bar()
            restoring.callback(their_logging.enable_progress_bar)
        loggers: list[Any] = [logging.getLogger(name) for name in _LIBRARIES]
        for logger in loggers:
            restoring.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield
