"""A file that may be packed, as a stream of its bytes; and the limit on how far it may swell."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from bandit_sweep.data import limits
from bandit_sweep.errors import InputError

_BESIDE = re.compile(r"(?i)\.|(readme|licen[cs]e)(\.txt|\.md)?$")


def _only_member(file: IO[bytes]) -> IO[bytes]:
    """A read-me, a licence, and hidden files such as those that macOS adds do not count."""
    archive = open_zip(file)
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/") and not _BESIDE.match(PurePosixPath(member.filename).name)
    ]
    if len(members) != 1:
        raise InputError(f"{Path(file.name).name} holds {len(members):,} files: unpack it, and name one")
    return archive.open(members[0])


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
# zipfile raises a RuntimeError for a password, and a ValueError for a damaged name or offset.
_DAMAGE = (EOFError, OSError, RuntimeError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _UNPACKERS


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
    """The stream, and a function that tells how many of the file's own bytes have been read."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    with file:
        try:
            yield _UNPACKERS[path.suffix.lower()](file) if is_packed(path) else file, file.tell
        except InputError:
            raise
        except _DAMAGE as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{path.name} cannot be read whole ({cause}): save or fetch it again") from None


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Only with deflate does zipfile bound what one read unpacks."""
    archive = zipfile.ZipFile(file)
    if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in archive.infolist()):
        raise InputError(f"{Path(file.name).name} is packed by another method than deflate: unpack it")
    return archive


def format_of(path: Path) -> str:
    """The suffix of the file, or of the one that it packs."""
    if path.suffix.lower() == ".zip":
        with unpacked(path) as (member, _):
            return PurePosixPath(member.name).suffix.lower()
    return Path(path.stem if is_packed(path) else path).suffix.lower()


def refuse_if_it_swells(path: Path) -> None:
    """It is unpacked to find out, as only a zip states its size."""
    if is_packed(path):
        with unpacked(path) as (stream, bytes_read):
            size = 0
            while block := stream.read(2**20):
                size += len(block)
                check_swelling(path, bytes_read(), size, "unpack it yourself")


def check_swelling(path: Path, packed: int, size: int, advice: str, least: int = limits.SMALL_FILE) -> None:
    if size > max(least, limits.SWELLING * packed):
        raise InputError(
            f"{path.name} swells to over {limits.SWELLING} times its size, which is the limit beyond "
            f"{least // 10**6} MB. If it is meant to, {advice}"
        )
