"""Which folder a command writes to, and taking it over without harm to what is there."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
from omegaconf import DictConfig, OmegaConf

from bandit_sweep.config.paths import CONF
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.sweep.compose.composer import one_line_errors

_CONTENTS = ("summary.csv", "runs", "plans", "failures", "work", "report")  # what a sweep writes


def named_folder(config: DictConfig, multirun: bool) -> tuple[Folder, bool]:
    """The folder, and whether it is the default one, which has to be new.

    Either of Hydra's two keys names it. If both do, `-m` decides, as in Hydra.
    """
    written: Any = OmegaConf.to_container(config.hydra)  # unresolved
    default: Any = OmegaConf.to_container(OmegaConf.load(CONF / "config.yaml").hydra)
    keys = ("sweep", "run") if multirun else ("run", "sweep")
    named = [key for key in keys if written[key]["dir"] != default[key]["dir"]]
    key = named[0] if named else "run"
    with one_line_errors():
        folder = Folder(Path(config.hydra[key].dir).expanduser().absolute())
    if folder.marker.exists():
        folder.identity()
    elif folder.path.is_file():
        raise InputError(f"hydra.{key}.dir={folder.path}: should be a folder, and is a file")
    elif named:
        ours = [name for name in _CONTENTS if (folder.path / name).exists()]
        if ours and not folder.marker.exists():  # asked again, as another command may just have begun
            raise InputError(
                f"hydra.{key}.dir={folder.path} is not a sweep's, yet holds {ours[0]}: choose another"
            )
    return folder, not named


@contextmanager
def taken(named: Folder, new: bool) -> Iterator[Folder]:
    """Make the folder and hold its lock. If planning is then refused, what was made goes again."""
    folder = named
    made = [path for path in (folder.path, *folder.path.parents) if not path.exists()]
    while new:
        folder = fresh_name(named)
        with suppress(FileExistsError):
            folder.path.mkdir(parents=True)
            break
    folder.path.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.path / ".lock"):
        first = not folder.marker.exists()
        folder.mark()
        try:
            yield folder
        except InputError:
            if first:
                shutil.rmtree(folder.plans, ignore_errors=True)
                for path in (folder.marker, folder.path / ".lock"):
                    path.unlink(missing_ok=True)
                for path in [folder.path] * new + made:
                    with suppress(OSError):
                        path.rmdir()
            raise


def fresh_name(folder: Folder) -> Folder:
    """Sweeps that start in the same second get NAME, NAME_2, ..."""
    later = (folder.path.with_name(f"{folder.path.name}_{number}") for number in itertools.count(2))
    return Folder(next(path for path in itertools.chain([folder.path], later) if not path.exists()))
