"""Writes a report's files, and never replaces or deletes a file that a report did not write as it stands.

`.files` lists the checksum of all that was ever written to the folder. It only grows, and before the files
do, so neither an interrupted report nor two at once can leave a file that the next one does not know.
"""

import hashlib
import os
import re
from pathlib import Path

from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import replacing
from bandit_sweep.results.upgrade import set_aside_first_report

PAGE = "index.html"
WINNERS = "experiment/winners.yaml"
LISTING = ".files"

_ENTRY = rf"^bandit_sweep (\w+\.\w+|{re.escape(WINNERS)}) ([0-9a-f]{{64}})$"  # a name and its checksum


def write_files(into: Path, files: dict[str, bytes]) -> None:
    """Also deletes what an earlier report wrote and this one has not, which would show outdated results."""
    listing = into / LISTING
    set_aside_first_report(into, listing)
    text = listing.read_text(errors="replace") if listing.is_file() else ""
    known = set(re.findall(_ENTRY, text, re.MULTILINE))
    new = {(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()}
    present = {name: _checksum(into / name) for name, _ in known | new if os.path.lexists(into / name)}
    ours = {name for name, checksum in present.items() if (name, checksum) in known | new}

    in_the_way = [into / name for name in files if name in present and name not in ours]
    parents = {parent for name in files for parent in (into / name).parents}
    in_the_way += [parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()]
    if listing.is_symlink() or listing.is_dir() or (text and not known):
        in_the_way.append(listing)
    if in_the_way:
        raise InputError(
            f"the report would replace {', '.join(map(str, in_the_way))}, which it did not write or which "
            "changed since. Nothing was written: move that away, or choose another folder with --into"
        )

    into.mkdir(parents=True, exist_ok=True)
    with listing.open("a") as file:
        file.write("".join(f"\nbandit_sweep {name} {sha}" for name, sha in sorted(new - known)))
    for name in ours - files.keys():
        (into / name).unlink(missing_ok=True)
    for name, content in files.items():
        if (name, present.get(name)) not in new:
            with replacing(into / name) as draft:
                draft.write(content)


def _checksum(path: Path) -> str:
    """Empty for a link or a folder, which a report never makes under a file's name."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
