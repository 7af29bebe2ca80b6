"""Fetches one address with pooch, and unpacks what it served."""

import sys
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

_TIMEOUT_SECONDS = (10, 20)  # to connect; and of silence, not for the whole download
_CHUNK = 2**16
_RETRIES = 2  # pooch waits a second before the first, and two before the second


class DownloadError(Exception):
    """An address did not yield the file. The message says why."""


def may_pass(status: int) -> bool:
    """Whether a request that failed with this HTTP status is worth repeating."""
    return status in (408, 425, 429) or (status >= 500 and status not in (501, 505))


def fetch(url: str, into: Path, name: str, sha256: str | None) -> None:
    """Saves what `url` serves as `into`, if it has that checksum."""
    import pooch
    import requests

    print(f"Downloading {name}", flush=True)
    pooch.get_logger().setLevel("WARNING")
    site = pooch.Pooch(into.parent, "", {into.name: sha256}, {into.name: url}, retry_if_failed=_RETRIES)
    get = pooch.HTTPDownloader(sys.stderr.isatty(), _CHUNK, timeout=_TIMEOUT_SECONDS)

    def get_or_give_up(*arguments: Any) -> None:
        """pooch tries again after any error of `requests`, but not after ours."""
        try:
            get(*arguments)
        except requests.RequestException as error:
            if isinstance(error, requests.TooManyRedirects):
                raise DownloadError("it redirects without end") from None
            if isinstance(error, ValueError):
                raise DownloadError("it is not a valid address") from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise DownloadError("its certificate is not trusted") from None
            if error.response is not None and not may_pass(error.response.status_code):
                raise DownloadError(f"HTTP {error.response.status_code}") from None
            raise

    try:
        site.fetch(into.name, downloader=get_or_give_up)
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
