"""The settings that say how a user's table was saved."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data.cache import checksum
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import check_encoding
from bandit_sweep.errors import InputError

VERSION = 1  # in the cache key of every user's table: raise it when a file would be read differently

Names = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str | int) else one)]
Encoding = Annotated[str, AfterValidator(check_encoding)]


@settings
class FileSettings:
    """Keys such as `env.encoding`, which the environments of users' tables gain by inheriting this class."""

    encoding: Encoding
    header_line: Count  # 0: there is none
    separator: Literal["comma", "semicolon", "tab", "bar"] | None  # None: whichever the header holds most of
    decimal: Literal["point", "comma"] | None  # None: plain numbers only, with no thousands grouped
    missing: Names
    spellings: Literal["merge", "keep"] | None  # of categories that differ only by case or spaces

    def file_key(self) -> list[Any]:
        return [VERSION, *(getattr(self, field.name) for field in dataclasses.fields(FileSettings))]


def users_file(key: str, path: str) -> File:
    found = Path(path).expanduser()
    if not found.is_file():
        raise InputError(f"{key}={path}: {'should be a file' if found.exists() else 'no such file'}")
    return File(found.name, found, checksum(found), None)
