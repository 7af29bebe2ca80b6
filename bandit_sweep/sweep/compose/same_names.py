"""Config files of the same name. Hydra takes the first on its search path, and says nothing of the others."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bandit_sweep.config.added import ADDED_FILES
from bandit_sweep.config.paths import CONF
from bandit_sweep.errors import InputError


@contextmanager
def users_files_first(config_dirs: Sequence[Path]) -> Iterator[Path]:
    """A folder for the head of the search path, with the user's files whose names a later release took.

    The user's own folders cannot go there: a `config.yaml` in one of them would hide ours.
    """
    with tempfile.TemporaryDirectory() as name:
        head = Path(name)
        for root in config_dirs:
            for file in (file for file in ADDED_FILES if (root / file).is_file()):
                (head / file).parent.mkdir(exist_ok=True)
                shutil.copyfile(root / file, head / file)
        yield head


def refuse_shadowed(file: str, search_path: Sequence[Path]) -> None:
    """`search_path` begins with the folder of `users_files_first`."""
    head, *roots = search_path
    files = [path for root in dict.fromkeys(map(Path.resolve, roots)) if (path := root / file).is_file()]
    if (head / file).is_file() and len(files) > 1:
        files.remove(CONF.resolve() / file)
    if len(files) > 1:
        raise InputError(f"{files[1]} would be ignored, as {files[0]} has the same name: rename it")
