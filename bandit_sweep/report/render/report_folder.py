"""Writes a report's files, and never replaces or deletes a file that a report did not write as it stands.

`.files` lists the checksum of all that was ever written to the folder. It only grows, and before the files
do, so neither an interrupted report nor two at once can leave a file that the next one does not know.
"""

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import replacing

PAGE = "index.html"
WINNERS = "experiment/winners.yaml"
LISTING = ".files"

_NAME = rf"(\w+\.\w+|{re.escape(WINNERS)})"
_WRITING_SECONDS = 10  # the longest that a report's files take to be written, or copied

Written = set[tuple[str, str]]  # names and checksums


def write_files(into: Path, files: dict[str, bytes]) -> None:
    """Also deletes what an earlier report wrote and this one has not, which would show outdated results."""
    listed = _listed(into)
    known = listed or _written_without_checksums(into)
    new = {(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()}
    present = {name: _checksum(into / name) for name, _ in known | new if os.path.lexists(into / name)}
    ours = {name for name, checksum in present.items() if (name, checksum) in known | new}

    in_the_way = [into / name for name in files if name in present and name not in ours]
    parents = {parent for name in files for parent in (into / name).parents}
    in_the_way += [parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()]
    listing = into / LISTING
    if listing.is_symlink() or listing.is_dir() or (_listing(into) and not listed and not _is_old(into)):
        in_the_way.append(listing)
    if in_the_way:
        raise InputError(
            f"the report would replace {', '.join(map(str, in_the_way))}, which it did not write or which "
            "changed since. Nothing was written: move that away, or choose another folder with --into"
        )

    into.mkdir(parents=True, exist_ok=True)
    if known and not listed:  # copying a folder resets its times, so an edit may not have shown
        backup = tempfile.mkdtemp(prefix="earlier_report_", dir=into)
        for name in ours:
            shutil.copy2(into / name, backup)
    with listing.open("a") as file:
        file.write("".join(f"\nbandit_sweep {name} {sha}" for name, sha in sorted((known | new) - listed)))
    for name in ours - files.keys():
        (into / name).unlink(missing_ok=True)
    for name, content in files.items():
        if (name, present.get(name)) not in new:
            with replacing(into / name) as draft:
                draft.write(content)


def _listed(into: Path) -> Written:
    return set(re.findall(rf"^bandit_sweep {_NAME} ([0-9a-f]{{64}})$", _listing(into), re.MULTILINE))


def _written_without_checksums(into: Path) -> Written:
    """The first release listed only names, and not the page's. There, a file's time shows an edit."""
    if not _is_old(into):
        return set()
    then = (into / LISTING).stat().st_mtime
    return {
        (name, checksum)
        for name in [*re.findall(rf"^{_NAME}$", _listing(into), re.MULTILINE), PAGE]
        if (checksum := _checksum(into / name))
        and abs((into / name).stat().st_mtime - then) < _WRITING_SECONDS
    }


def _is_old(into: Path) -> bool:
    return _listing(into).startswith("verdict.csv\nverdict.tex\n")


def _listing(into: Path) -> str:
    return (into / LISTING).read_text(errors="replace") if (into / LISTING).is_file() else ""


def _checksum(path: Path) -> str:
    """Empty for a link or a folder, which a report never makes under a file's name."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
