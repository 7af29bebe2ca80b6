"""Where things lie in an output folder, and how to write them so that a crash leaves nothing half done."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bandit_sweep.errors import InputError

FORMAT_VERSION = 2
_RUN_FILES = ("rounds.parquet", "run.json")
POLICY_FILE, SINGLE_ARM_FILE = "policy.npz", "single_arm.npz"


class FolderGoneError(OSError):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.strerror = "it was moved or deleted"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.marker = path / "sweep.json"
        self.summary = path / "summary.csv"
        self.runs = path / "runs"
        self.plans = path / "plans"
        self.failures = path / "failures"
        self.work = path / "work"  # locks, heartbeats, checkpoints and drafts: a finished sweep needs none
        self._id: str | None = None  # of the sweep that was first found here

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "Folder":
        folder = cls(Path(path).expanduser().absolute())
        if not folder.marker.is_file():
            why = "has no sweep.json" if folder.path.is_dir() else "is not a folder"
            raise InputError(f"{path} {why}: name the output folder of a sweep, such as one in multirun/")
        folder.identity()
        if names_in(folder.runs) and not any(folder.plans.glob("*/plan.json")):
            advice = "restore it, or repeat the sweep's command with this folder, which keeps finished runs"
            raise InputError(f"{path} has runs but has lost plans/, which says what they are: {advice}")
        return folder

    def identity(self) -> dict[str, Any]:
        """The sweep's `id` and `name`, which stay the same when the folder is copied or renamed."""
        identity = read_versioned(self.marker)
        self._id = self._id or identity["id"]
        return identity

    def is_in_place(self) -> bool:
        """False once the folder has been moved or deleted, even if another sweep has taken its name."""
        try:
            return bool(self.identity()["id"] == self._id)
        except FileNotFoundError:
            return False

    def check_in_place(self) -> None:
        """Called before each write, as files at the old path would belong to no sweep, or to another."""
        if not self.is_in_place():
            advice = "If it was moved, its finished runs are safe there, and `resume NEW_PATH` plays the rest"
            raise FolderGoneError(f"{self.path} was moved or deleted during the sweep. {advice}")

    def mark(self) -> None:
        if not self.marker.exists():
            identity = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex, "name": self.path.name}
            self.path.mkdir(parents=True, exist_ok=True)
            write_json(self.marker, identity)
        self.identity()

    def finished(self) -> set[str]:
        return {run for run in names_in(self.runs) if not self.missing_files(run)}

    def missing_files(self, run: str) -> list[str]:
        return [name for name in _RUN_FILES if not os.path.exists(f"{self.runs}/{run}/{name}")]  # noqa: PTH110 (far quicker)

    def failed(self) -> set[str]:
        return json_stems_in(self.failures)

    def is_settled(self, run: str) -> bool:
        return not self.missing_files(run) or self.failure_file(run).exists()

    def record(self, run: str) -> dict[str, Any]:
        return read_versioned(self.runs / run / "run.json")

    def rounds_file(self, run: str) -> Path:
        return self.runs / run / "rounds.parquet"

    def rounds(self, run: str, wanted: Callable[[str], bool] = lambda column: True) -> Any:
        """Some columns of a finished run, as an Arrow table."""
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(self.rounds_file(run), pre_buffer=False) as file:
                return file.read([*filter(wanted, file.schema_arrow.names)], use_threads=False)
        except (ValueError, OSError) as error:
            raise damaged(self.rounds_file(run), error) from None

    def policy_file(self, run: str) -> Path:
        return self.runs / run / POLICY_FILE

    def failure_file(self, run: str) -> Path:
        return self.failures / f"{run}.json"

    def add_run(
        self, record: dict[str, Any], parquet: bytes, pack: str, policies: Mapping[str, bytes] = {}
    ) -> None:
        """The run appears whole, by one rename, or not at all."""
        self.check_in_place()
        run = self.runs / record["run"]
        draft = _draft_of(self.work / pack)
        files = dict(policies)
        files |= zip(_RUN_FILES, (parquet, _encode(record)), strict=True)
        try:
            for directory in (self.work, self.runs, draft):
                directory.mkdir(exist_ok=True)
            for name, content in files.items():
                with _synced(draft / name) as file:
                    file.write(content)
            if run.is_dir() and self.missing_files(run.name):  # it may hold files of the user's too
                (run / "run.json").unlink(missing_ok=True)  # so that it is whole only with both new files
                (run / POLICY_FILE).unlink(missing_ok=True)
                for name in files:
                    (draft / name).replace(run / name)
            else:
                draft.rename(run)
        except OSError:
            if self.missing_files(run.name):  # otherwise another job was first, with the same run
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def belongs_to_a_sweep(path: Path) -> bool:
    """Whether a sweep or its report has written, or would read, a file of that name."""
    path = path.resolve()
    if path.name in (*_RUN_FILES, POLICY_FILE, SINGLE_ARM_FILE) and path.with_name("run.json").exists():
        return True
    folder = next((Folder(home) for home in path.parents if Folder(home).marker.is_file()), None)
    if folder is None:
        return False
    if path.is_relative_to(folder.path / "report"):
        return path.exists()
    homes = folder.path / ".lock", folder.marker, folder.summary, folder.plans, folder.failures, folder.work
    return any(path.is_relative_to(home) for home in homes)


def names_in(directory: Path) -> list[str]:
    return sorted(os.listdir(directory)) if directory.is_dir() else []  # noqa: PTH208 (far quicker)


def json_stems_in(directory: Path) -> set[str]:
    return {name.removesuffix(".json") for name in names_in(directory) if name.endswith(".json")}


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    path.parent.mkdir(exist_ok=True)  # not its parents: a folder that was moved must not be made anew
    draft = _draft_of(path)
    try:
        with _synced(draft) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(_encode(content))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from None


def damaged(path: Path, error: Exception) -> InputError:
    is_run = path.parent.parent.name == "runs"
    advice = "delete that run's folder, and `resume` plays it again" if is_run else "restore or delete it"
    return InputError(f"{path} is damaged ({error}): {advice}")


def read_versioned(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = read_json(path)
    if content["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content['format_version']}, and this bandit_sweep reads up to "
            f"{FORMAT_VERSION}: upgrade bandit_sweep"
        )
    return content


def _encode(content: Any) -> bytes:
    return json.dumps(content, indent=1).encode() + b"\n"


def _draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.draft")


@contextmanager
def _synced(path: Path) -> Iterator[IO[bytes]]:
    """Without the fsync, a node that loses power may keep the rename and lose the contents."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
