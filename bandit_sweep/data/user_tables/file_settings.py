"""The settings that say how a user's table was saved."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import checksum, digest
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import check_encoding
from bandit_sweep.errors import InputError

PARQUET = {".parquet", ".pq", ".parq"}


class UnquotedNumber(str):
    """A name that was typed as a number. Hydra and YAML keep only its value: 1.10 arrives as 1.1."""

    def __repr__(self) -> str:
        return str(self)


Name = Annotated[
    str,
    WrapValidator(
        lambda typed, check: UnquotedNumber(typed) if type(typed) in (int, float) else check(typed)
    ),
]
Names = Annotated[
    list[Name], BeforeValidator(lambda one: [one] if isinstance(one, str | int | float) else one)
]


def _as_marks(typed: Any) -> list[Any]:
    """Hydra and YAML make values of the words null, true and false."""
    words = {None: "null", True: "true", False: "false"}
    marks = typed if isinstance(typed, list | tuple) else [typed]
    return [words[mark] if mark is None or isinstance(mark, bool) else mark for mark in marks]


Marks = Annotated[list[Name], BeforeValidator(_as_marks)]
HashSize = Annotated[Count, Field(ge=2, le=limits.WIDTH)]
Encoding = Annotated[str, AfterValidator(check_encoding)]


@settings
class FileSettings:
    """Keys such as `env.encoding`, which the environments of users' tables gain by inheriting this class."""

    # Where one is None, the file itself is to show it.
    encoding: Encoding | None
    sheet: Name | None
    header_line: Count | None  # 0: there is no header
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None
    decimal: Literal["point", "comma"] | None
    missing: Marks
    spellings: Literal["merge", "keep"] | None  # of categories that differ only by case or spaces

    def file_settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(FileSettings)}


PLAIN_CSV = FileSettings(
    encoding="utf-8", sheet=None, header_line=1, separator="comma", decimal=None, missing=[], spellings=None
)


def users_file(key: str, path: str) -> File:
    found = Path(path).expanduser()
    if found.is_file():
        return File(found.name, found, checksum(found), None)
    if found.is_dir() and (parts := parquet_parts(found)):
        checksums = [[part.relative_to(found).as_posix(), checksum(part)] for part in parts]
        return File(found.name, found, digest(checksums), None)
    fault = "should be a file, or a folder of .parquet files" if found.exists() else "no such file"
    raise InputError(f"{key}={path}: {fault}")


def parquet_parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Names that start with . or _ are their writers' own bookkeeping."""
    parts = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PARQUET
        and path.is_file()
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    return sorted(
        parts, key=lambda path: (re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), path)
    )
