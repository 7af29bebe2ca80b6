"""Finds a publisher's file: in the data folder, else in the cache, else by a checked download."""

import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bandit_sweep.data.cache import cache_root, checksum, writing
from bandit_sweep.data.download import DownloadError, fetch, unpack
from bandit_sweep.errors import InputError

COMPRESSED = (".gz", ".Z")
_IN_ARCHIVE = re.compile(r"(.+\.(?:zip|tar|tgz|tar\.gz))#(.+)")


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file as its publisher serves it."""

    name: str  # its path in the data folder
    sha256: str | None = None  # None where no checksum was ever published
    text_sha256: str | None = None  # of a compressed file's contents, which survive repacking
    urls: tuple[str, ...] = ()  # tried in order; `all.zip#toy.data` is a file inside an archive
    member: str | None = None  # its path in the zip or tar archive that `urls` serve
    archive_sha256: str | None = None
    page: str | None = None  # where to get it by hand, if there are no `urls`

    def addresses(self) -> dict[str, str | None]:
        """What to fetch, and the file's path in it if it is an archive."""
        inside = {url: None if self.member else _IN_ARCHIVE.fullmatch(url) for url in self.urls}
        return dict((found[1], found[2]) if found else (url, self.member) for url, found in inside.items())


class File(NamedTuple):
    name: str
    path: Path
    sha256: str
    publishers: bool | None  # whether these are the publisher's bytes; None if nothing can tell
    unchecked_download: bool = False  # it is as it arrived, and no checksum is published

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
    return list(dict.fromkeys(next(iter(one.addresses())) for one in sources if one.urls and not find(one)))


def locate(sources: Sequence[Source]) -> list[File]:
    """The files, downloaded if need be. One that was already there is taken as it is, and flagged."""
    files = []
    for source in sources:
        path = find(source) or _download(source, sources)
        sha256 = checksum(path)
        known, arrived = source.sha256, False
        if known is None and _receipt(source).is_file():
            known = _receipt(source).read_text()
            arrived = (
                sha256 == known and path.is_relative_to(cache_root() / "data") and not source.archive_sha256
            )
        files.append(File(source.name, path, sha256, None if known is None else sha256 == known, arrived))
    return files


def decompressed(source: Source, file: File) -> tuple[bytes, str, dict[str, Any]]:
    """The contents, their SHA-256, and the file's record: a repacked copy is still the publisher's."""
    import ncompress

    contents = file.path.read_bytes()
    try:
        if file.path.suffix in COMPRESSED:
            contents = (gzip if file.path.suffix == ".gz" else ncompress).decompress(contents)
    except (OSError, EOFError, ValueError, zlib.error):
        raise damaged(file, "it does not decompress") from None
    sha256 = hashlib.sha256(contents).hexdigest()
    return (
        contents,
        sha256,
        file._replace(publishers=sha256 == source.text_sha256 or file.publishers).record(),
    )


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
    """Also discards a download that only its reader could check, so that the next command fetches it anew."""
    advice = "get a new copy"
    if file.unchecked_download:
        with suppress(OSError):
            file.path.unlink()
            advice = "the download is discarded, so run the command again"
    return InputError(f"{file.path} is cut off or not in the publisher's format ({fault}): {advice}")


def _folders() -> list[Path]:
    chosen = os.environ.get("BANDIT_SWEEP_DATA")
    return [*([Path(chosen).expanduser().absolute()] if chosen else []), cache_root() / "data"]


def _receipt(source: Source) -> Path:
    """Holds the checksum that a file had when it was downloaded."""
    return cache_root() / "data" / f"{source.name}.sha256"


def _download(source: Source, companions: Sequence[Source]) -> Path:
    """An archive is fetched once for all the `companions` that it holds."""
    folder, *fallback = _folders()
    origin, member = next(iter(source.addresses().items()), (source.page or "its publisher", source.member))
    what = f"{member} from " if member else ""
    advice = f"get {what}{origin} and save it as {folder / source.name}"
    if fallback and not folder.is_dir():
        raise InputError(f"BANDIT_SWEEP_DATA={folder} is not a folder: correct it, or {advice}")
    if not fallback:
        advice += f" (or as {source.name} in a folder that BANDIT_SWEEP_DATA names)"
    if not source.urls:
        raise InputError(f"{source.name} cannot be downloaded automatically: {advice}")

    with writing(cache_root() / "data" / source.name) as draft:
        if found := find(source):  # another process fetched it while this one waited
            return found
        faults = {}
        for number, url in enumerate(source.addresses()):
            try:
                return _fetch_from(url, source, companions, draft / str(number) / "served")
            except DownloadError as fault:
                faults[url] = fault
    causes = [f"{url}: {fault}" if len(faults) > 1 else str(fault) for url, fault in faults.items()]
    raise InputError(f"{source.name} could not be downloaded ({'; '.join(causes)}): {advice}")


def _fetch_from(url: str, source: Source, companions: Sequence[Source], served: Path) -> Path:
    if source.addresses()[url] is None:
        # pooch takes one checksum, so `_keep` alone checks a file that may also arrive decompressed.
        fetch(url, served, source.name, None if source.text_sha256 else source.sha256)
        return _keep(source, served)
    vouched = bool(source.member and source.archive_sha256)
    fetch(url, served, source.name, source.archive_sha256 if vouched else None)
    others = [
        other for other in companions if other != source and other.addresses().get(url) and not find(other)
    ]
    members = [str(one.addresses()[url]) for one in [source, *others]]
    own, *paths = unpack(served, members)
    if not own.is_file():
        raise DownloadError(f"it is not an archive that holds {members[0]}")
    for other, path in zip(others, paths, strict=True):
        if path.is_file():
            with suppress(DownloadError):  # it has its own turn
                _keep(other, path, vouched)
    return _keep(source, own, vouched)  # last, as its lock is the one that is held


def _keep(source: Source, fetched: Path, vouched: bool = False) -> Path:
    """Moves it into the cache if its checksum is right, or if that of its archive `vouched` for it."""
    target, sha256 = cache_root() / "data" / source.name, checksum(fetched)
    if target.suffix in COMPRESSED and sha256 == source.text_sha256:  # a mirror serves it decompressed
        target = target.with_suffix("")
    elif source.sha256 not in (None, sha256) and not vouched:
        raise DownloadError("its checksum is wrong")
    target.parent.mkdir(parents=True, exist_ok=True)
    _receipt(source).write_text(sha256)
    return fetched.replace(target)
