"""Finds a publisher's file: in the data folder, else in the cache, else by a checked download."""

import os
import sys
import tarfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bandit_sweep.data.cache import cache_root, checksum, writing
from bandit_sweep.errors import InputError

COMPRESSED = (".gz", ".Z")
_TIMEOUT_SECONDS = 20  # of silence, not for the whole download


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file as its publisher serves it."""

    name: str  # its path in the data folder
    sha256: str | None = None  # None where no checksum was ever published
    urls: tuple[str, ...] = ()  # tried in order
    member: str | None = None  # its path in the zip or tar archive that `urls` serve
    archive_sha256: str | None = None
    page: str | None = None  # where to get it by hand, if there are no `urls`


class File(NamedTuple):
    name: str
    path: Path
    sha256: str
    publishers: bool | None  # whether these are the publisher's bytes; None if nothing can tell

    def record(self) -> dict[str, Any]:
        """An item of `DataDescription.files`."""
        return {"name": self.name, "sha256": self.sha256, "publishers": self.publishers}


def find(source: Source) -> Path | None:
    """The file if it is on disk, perhaps decompressed by its owner. Fetches nothing."""
    for folder in _folders():
        path = folder / source.name
        for form in [path, path.with_suffix("")] if path.suffix in COMPRESSED else [path]:
            if form.is_file():
                return form
    return None


def downloads(sources: Sequence[Source]) -> list[str]:
    """The addresses that `locate` would fetch."""
    return list(dict.fromkeys(source.urls[0] for source in sources if source.urls and not find(source)))


def locate(sources: Sequence[Source]) -> list[File]:
    """The files, downloaded if need be. One that was already there is taken as it is, and flagged."""
    files = []
    for source in sources:
        path = find(source) or _download(source, sources)
        sha256 = checksum(path)
        known = source.sha256
        if known is None and _receipt(source).is_file():
            known = _receipt(source).read_text()
        files.append(File(source.name, path, sha256, None if known is None else sha256 == known))
    return files


def doubts(records: Sequence[dict[str, Any]]) -> list[str]:
    """A warning for each item of `DataDescription.files` that is not known to be the publisher's."""
    return [
        f"{record['name']} is not the publisher's file (its checksum differs), and is read as it is"
        if record["publishers"] is False
        else f"{record['name']} may not be the publisher's file (no checksum is known), and is read as it is"
        for record in records
        if not record["publishers"]
    ]


def damaged(file: File, fault: str) -> InputError:
    return InputError(f"{file.path} is cut off or not in the publisher's format ({fault}): get a new copy")


def _folders() -> list[Path]:
    chosen = os.environ.get("BANDIT_SWEEP_DATA")
    return [*([Path(chosen).expanduser().absolute()] if chosen else []), cache_root() / "data"]


def _receipt(source: Source) -> Path:
    """Holds the checksum that a file had when it was downloaded."""
    return cache_root() / "data" / f"{source.name}.sha256"


def _download(source: Source, companions: Sequence[Source]) -> Path:
    """An archive is fetched once for all the `companions` that it holds."""
    folder, *fallback = _folders()
    what = f"{source.member} from " if source.member else ""
    origin = source.urls[0] if source.urls else source.page or "its publisher"
    advice = f"get {what}{origin} and save it as {folder / source.name}"
    if fallback and not folder.is_dir():
        raise InputError(f"BANDIT_SWEEP_DATA={folder} is not a folder: correct it, or {advice}")
    if not fallback:
        advice += f" (or as {source.name} in a folder that BANDIT_SWEEP_DATA names)"
    if not source.urls:
        raise InputError(f"{source.name} cannot be downloaded automatically: {advice}")

    target = cache_root() / "data" / source.name
    with writing(target) as draft:
        if target.is_file():  # another process fetched it while this one waited
            return target
        try:
            served = _retrieve(source, draft)
        except (OSError, ValueError) as error:  # requests' errors are OSErrors; pooch's mismatch is the other
            cause = "its checksum is wrong" if type(error) is ValueError else _cause(error)
            raise InputError(f"{source.name} could not be downloaded ({cause}): {advice}") from None
        if source.member is None:
            _keep(source, served)
        else:
            wanted = [other for other in companions if other.urls == source.urls and not find(other)]
            _unpack(served, wanted)
    return target


def _retrieve(source: Source, into: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    sha256 = source.archive_sha256 if source.member else source.sha256
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=2**20)
    for url in source.urls:
        if sys.stderr.isatty():
            print(f"Downloading {url}", file=sys.stderr)
        try:
            return Path(pooch.retrieve(url, sha256, fname="served", path=into, downloader=downloader))
        except (OSError, ValueError) as error:
            failure = error
    raise failure


def _cause(error: Exception) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return getattr(error, "strerror", None) or "no connection, or a broken one"


def _unpack(path: Path, sources: Sequence[Source]) -> None:
    import pooch

    extractor = pooch.Unzip if zipfile.is_zipfile(path) else pooch.Untar
    with suppress(tarfile.TarError, zipfile.BadZipFile):
        extractor([source.member for source in sources], "members")(str(path), "download", None)
    for source in reversed(sources):  # the one whose lock is held appears last
        if not (member := path.parent / "members" / str(source.member)).is_file():
            raise InputError(f"{source.urls[0]} is not an archive that holds {source.member}")
        _keep(source, member)


def _keep(source: Source, fetched: Path) -> None:
    _receipt(source).parent.mkdir(parents=True, exist_ok=True)
    _receipt(source).write_text(checksum(fetched))
    fetched.replace(cache_root() / "data" / source.name)
