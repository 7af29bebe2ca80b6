"""Writes a file that the user has named, such as a policy that a server reads."""

import fcntl
import glob
import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path


def save_file(path: Path, content: bytes) -> None:
    """It takes the old file's place once complete, with that file's mode and group. A link stays one."""
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(exist_ok=True)
    _remove_abandoned_drafts(path)
    draft, old = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.draft"), path.exists() and path.stat()
    folder, mode = os.open(path.parent, os.O_RDONLY), 0o600 if old else 0o666
    try:
        try:  # On Linux the draft has no name until it is complete, so even a kill leaves nothing.
            handle = os.open(path.parent, os.O_WRONLY | getattr(os, "O_TMPFILE", 0), mode)
        except OSError:
            handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with os.fdopen(handle, "wb") as file:
            with suppress(OSError):  # Some clusters' file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            if old:
                with suppress(PermissionError):
                    os.fchown(handle, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                os.fchmod(handle, stat.S_IMODE(old.st_mode))
            file.write(content)
            file.flush()
            os.fsync(handle)
            if not draft.exists():
                os.link(f"/proc/self/fd/{handle}", draft.name, dst_dir_fd=folder)
            draft.replace(path)
    finally:
        os.close(folder)
        draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(path: Path) -> None:
    """A draft that is still being written is locked."""
    for draft in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.draft"):
        with suppress(OSError), draft.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
