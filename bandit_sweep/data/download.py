"""One attempt to fetch an address, and to unpack what it served."""

import re
import shutil
import sys
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from bandit_sweep.core.progress import progress_bar

_TIMEOUT_SECONDS = (10, 20)  # to connect; and of silence, not for the whole download
_CHUNK = 2**16
_WEB_PAGE = re.compile(
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|meta|title|script|div|h1)"
)


class DownloadError(Exception):
    def __init__(self, cause: str, lasting: bool = False) -> None:
        super().__init__(cause)
        self.lasting = lasting  # asking again would not help


def fetch(url: str, into: Path, name: str) -> None:
    import pooch
    import requests

    lines = not sys.stderr.isatty()
    try:
        with progress_bar() as show:
            pooch.HTTPDownloader(_Meter(name, show, lines), _CHUNK, timeout=_TIMEOUT_SECONDS)(
                url, str(into), None
            )
    except requests.RequestException as error:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            status = error.response.status_code
            raise DownloadError(f"HTTP {status}", status < 500 and status not in (408, 429)) from None
        # A firewall that drops every packet would cost the whole timeout again.
        lasting = isinstance(error, requests.ConnectTimeout)
        raise DownloadError("no connection, or a broken one", lasting) from None
    with into.open("rb") as file:
        start = file.read(4096)
    if not start or _WEB_PAGE.match(start):
        raise DownloadError("it served a web page" if start else "it served nothing")


def unpack(archive: Path, members: list[str]) -> list[Path]:
    """Where each member now lies, if the archive holds it."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    folder = archive.with_name("members")
    shutil.rmtree(folder, ignore_errors=True)  # of an earlier attempt
    extractor = pooch.Unzip if zipfile.is_zipfile(archive) else pooch.Untar
    try:
        extractor(members, folder.name)(str(archive), "download", None)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error):
        raise DownloadError(f"it is not a whole archive that holds {members[0]}") from None
    return [folder / member for member in members]


class _Meter:
    """What pooch asks of a progress bar. With `lines`, a download of over 1 MB prints one now and then."""

    def __init__(self, name: str, show: Callable[[float, str], None], lines: bool) -> None:
        self._name, self._show, self._lines = name, show, lines
        self.total = self._done = 0  # bytes; pooch sets `total`, to 0 if the server does not say
        self._line_due = 0.0

    def update(self, more: int) -> None:
        self._done = min(self._done + more, self.total or sys.maxsize)
        of_all = f" of {self.total / 1e6:,.1f}" if self.total else ""
        text = f"Downloading {self._name}: {self._done / 1e6:,.1f}{of_all} MB"
        self._show(self._done / self.total if self.total else 0, text)
        if self._lines and self._done > 1e6 and time.monotonic() >= self._line_due:
            print(text, file=sys.stderr, flush=True)
            self._line_due = time.monotonic() + 10

    def reset(self) -> None:
        """pooch calls this and `close` at the end, where the bar vanishes anyway."""

    close = reset
