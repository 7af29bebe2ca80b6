"""A text file, plain or gzipped, as blocks of lines; and how a message quotes from it."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bandit_sweep.core.progress import progress_bar
from bandit_sweep.data import limits
from bandit_sweep.errors import InputError

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
_BLOCK = 2**22  # characters
_LARGE = 20 * 10**6  # bytes


@contextmanager
def parsing(path: Path, quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Tell it the share that is done. A large file gets a bar, or one line where there is no terminal."""
    if quiet or (path.is_file() and path.stat().st_size < _LARGE):
        yield lambda share: None
        return
    if path.is_file() and not sys.stderr.isatty():
        print(f"Parsing {path.name}, once", file=sys.stderr, flush=True)
    with progress_bar() as show:
        yield lambda share: show(share, f"Parsing {path.name}")


def check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError("should name a text encoding, such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name


def read_lines(path: Path, encoding: str = "utf-8", quiet: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Blocks of lines without their ends, each with the number of its first line."""
    number = 1
    try:
        with path.open("rb") as raw, parsing(path, quiet) as show:
            stream = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")  # so the line can be named
            while block := text.read(_BLOCK):
                block += text.readline(limits.LINE + 1)
                if number == 1:
                    block = block.removeprefix("\ufeff")
                _check_text(block, number, path, encoding)
                lines = block.removesuffix("\n").split("\n")
                if max(map(len, lines)) > limits.LINE:
                    number += [len(line) > limits.LINE for line in lines].index(True)
                    raise InputError(
                        f"{path.name}, line {number}: over the limit of {limits.LINE:,} characters"
                    )
                yield number, lines
                number += len(lines)
                show(raw.tell() / (path.stat().st_size or 1))
    except UnicodeError:
        raise _not_text(path, number, encoding) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is not a whole gzip file ({error}): save or fetch it again") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def _check_text(block: str, number: int, path: Path, encoding: str) -> None:
    if ("\0" in block or not block.isascii()) and (bad := re.search("[\0\ud800-\udfff]", block)):
        raise _not_text(path, number + block.count("\n", 0, bad.start()), encoding)


def _not_text(path: Path, line: int, encoding: str) -> InputError:
    return InputError(
        f"{path.name}, line {line}: not {encoding} text (a NUL or a stray byte). Save the file as UTF-8, or "
        "name its encoding, such as env.encoding=cp1252 or utf-16; a gzipped file's name should end in .gz"
    )


def quoted(text: str) -> str:
    """A piece of a user's file for a message: short, on one line, with nothing for a terminal to obey."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(texts: list[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more
