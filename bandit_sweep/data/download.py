"""Fetches one address with pooch, and unpacks what it served."""

import sys
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bandit_sweep.core.progress import progress_bar

_TIMEOUT_SECONDS = (10, 20)  # to connect; and of silence, not for the whole download
_CHUNK = 2**16
_RETRIES = 2  # pooch waits a second before the first, and two before the second


class DownloadError(Exception):
    """An address did not yield the file. The message says why."""


def fetch(url: str, into: Path, name: str, sha256: str | None) -> None:
    """Saves what `url` serves as `into`, if it has that checksum. The progress bar calls it `name`."""
    import pooch
    import requests

    def attempt(*arguments: Any) -> None:
        with progress_bar() as show:
            pooch.HTTPDownloader(_Meter(name, show), _CHUNK, timeout=_TIMEOUT_SECONDS)(*arguments)

    pooch.get_logger().setLevel("WARNING")
    site = pooch.Pooch(into.parent, "", {into.name: sha256}, {into.name: url}, retry_if_failed=_RETRIES)
    try:
        site.fetch(into.name, downloader=attempt)
    except requests.RequestException as error:
        answer = error.response
        cause = "no connection, or a broken one" if answer is None else f"HTTP {answer.status_code}"
        raise DownloadError(cause) from None
    except ValueError:
        raise DownloadError("its checksum is wrong") from None


def unpack(archive: Path, members: list[str]) -> list[Path]:
    """Where each member now lies, if the archive holds it."""
    import pooch

    folder = archive.with_name("members")
    extractor = pooch.Unzip if zipfile.is_zipfile(archive) else pooch.Untar
    try:
        extractor(members, folder.name)(str(archive), "download", None)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error):
        raise DownloadError(f"it is not a whole archive that holds {members[0]}") from None
    return [folder / member for member in members]


class _Meter:
    """What pooch asks of a progress bar. With no terminal, a download of over 1 MB prints lines instead."""

    def __init__(self, name: str, show: Callable[[float, str], None]) -> None:
        self._name, self._show = name, show
        self.total = self._done = 0  # bytes; pooch sets `total`, to 0 if the server does not say
        self._line_due = 0.0

    def update(self, more: int) -> None:
        self._done = min(self._done + more, self.total or sys.maxsize)
        of_all = f" of {self.total / 1e6:,.1f}" if self.total else ""
        text = f"Downloading {self._name}: {self._done / 1e6:,.1f}{of_all} MB"
        self._show(self._done / self.total if self.total else 0, text)
        if not sys.stderr.isatty() and self._done > 1e6 and time.monotonic() >= self._line_due:
            print(text, file=sys.stderr, flush=True)
            self._line_due = time.monotonic() + 10

    def reset(self) -> None:
        """pooch calls this and `close` at the end, where the bar vanishes anyway."""

    close = reset
