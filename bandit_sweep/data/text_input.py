"""A text file, which may be packed, as blocks of lines; and how a message quotes from it."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bandit_sweep.core.progress import progress_bar
from bandit_sweep.data import limits
from bandit_sweep.data.archives import unpacked
from bandit_sweep.errors import InputError

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
_BLOCK = 2**22  # characters
_LARGE, _SAMPLE = 20 * 10**6, 2**16  # bytes
# With more code pages to choose from, chardet mistakes cp1252.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# No language of cp1252 has four accented letters in a row, or these two, as other scripts and UTF-8 get.
_GARBLED = re.compile(r"([^\0-\x7f])(?!\1)[^\0-\x7f]{3}|[\xc2\xc3][\xa0-\xbf]")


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


class FoundEncoding(NamedTuple):
    name: str
    notices: list[str]  # none for UTF-8


def find_encoding(path: Path, code_page: str | None = None) -> FoundEncoding:
    """From the first block that is not ASCII. A file that is not Unicode is in the `code_page`, or cp1252."""
    with unpacked(path) as (stream, _):
        blocks = iter(lambda: stream.read(_SAMPLE) + stream.readline(_SAMPLE), b"")
        if (
            sample := next((block for block in blocks if not block.isascii() or b"\0" in block), None)
        ) is None:
            return FoundEncoding("utf-8", [])
    import chardet  # slow to import

    name = chardet.detect(sample + b"\n" * 4, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if name in (None, "utf-8", "utf-8-sig") or (name == "cp1252" and sample.isascii()):
        return FoundEncoding("utf-8", [])  # What is no text at all is refused with its line.
    if (name := code_page if name == "cp1252" else name) is not None:
        return FoundEncoding(name, [f"read as {name}"])
    words = [
        word for word in re.split(r'[ ,;|"\t\r\n]', sample.decode("cp1252", "replace")) if not word.isascii()
    ]
    if garbled := next(filter(_GARBLED.search, words), None):
        raise InputError(
            f"{path.name} is not UTF-8, and as cp1252 it holds {quoted(garbled)}. Save it as UTF-8, or name "
            "its encoding, such as env.encoding=cp1251, cp932, gbk or cp1252"
        )
    return FoundEncoding("cp1252", [f"read as cp1252 (if {quoted(words[0])} is garbled, set env.encoding)"])


def read_blocks(path: Path, encoding: str, quiet: bool = False) -> Iterator[tuple[int, str]]:
    """Blocks of text, each with the number of its first line. Only a line over the limit is ever split."""
    number = 1
    with unpacked(path) as (stream, bytes_read), parsing(path, quiet) as show:
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")  # so the line can be named
        try:
            while block := text.read(_BLOCK):
                block += text.readline(limits.LINE + 1)
                _check_text(block, number, path, encoding)
                # Files that were joined each bring their byte-order mark.
                yield number, block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                number += block.count("\n")
                show(bytes_read() / (path.stat().st_size or 1))
        except UnicodeError:
            raise _not_text(path, number, encoding) from None


def read_lines(path: Path, encoding: str = "utf-8", quiet: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Blocks of lines without their ends, each with the number of its first line."""
    for number, block in read_blocks(path, encoding, quiet):
        lines = block.removesuffix("\n").split("\n")
        if max(map(len, lines)) > limits.LINE:
            number += [len(line) > limits.LINE for line in lines].index(True)
            raise InputError(f"{path.name}, line {number}: over the limit of {limits.LINE:,} characters")
        yield number, lines


def _check_text(block: str, number: int, path: Path, encoding: str) -> None:
    """A stray byte has become a surrogate, which encoding finds far sooner than a pattern would."""
    bad = block.find("\0")
    try:
        block[: bad if bad >= 0 else None].encode()
    except UnicodeEncodeError as error:
        bad = error.start
    if bad >= 0:
        raise _not_text(path, number + block.count("\n", 0, bad), encoding)


def _not_text(path: Path, line: int, encoding: str) -> InputError:
    return InputError(
        f"{path.name}, line {line}: not {encoding} text (a NUL or a stray byte). Save the file as UTF-8, or "
        "name its encoding in env.encoding; a workbook's name ends in .xlsx, and an archive's in .gz or .zip"
    )


def quoted(text: str) -> str:
    """A piece of a user's file for a message: short, on one line, with nothing for a terminal to obey."""
    short = text if len(text) <= 40 else f"{text[:37]}..."
    return repr(short).replace("\\\\", "\\")  # A mark such as \N can then be pasted.


def listed(texts: list[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more
