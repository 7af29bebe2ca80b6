"""A table of OpenML as a frame. scikit-learn downloads it, checks its MD5 and parses its ARFF.

The label is read like any other column. As a target, scikit-learn would refuse it if cells are missing, and
would leave the cells that a sparse file omits uninitialised.
"""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.error import HTTPError

from bandit_sweep.core.progress import progress_bar
from bandit_sweep.data.cache import cache_root
from bandit_sweep.data.download import may_pass
from bandit_sweep.errors import InputError

_ATTRIBUTE = re.compile(rb"""\s*@attribute\s+('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\S+)\s+(.*)""", re.IGNORECASE)
# The parser knows no dates, and cannot make whole numbers of a column that begins with a missing cell.
_READ_AS = {b"date": b"string", b"integer": b"numeric"}
_NO_SUCH_TABLE = 412  # OpenML's status, which scikit-learn explains


class Table(NamedTuple):
    cells: Any  # a frame; for a sparse table, a matrix that has categories as their codes
    names: list[str]  # of its columns
    categories: dict[str, list[str]]
    targets: list[str]
    details: dict[str, Any]  # OpenML's description

    def frame(self) -> Any:
        import pandas as pd

        if isinstance(self.cells, pd.DataFrame):
            return self.cells
        frame = pd.DataFrame(self.cells.toarray(), columns=self.names)
        for name, levels in self.categories.items():
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), levels)
        return frame


class _Refused(BaseException):
    """The server's answer will not change. After any `Exception`, scikit-learn would ask again."""


def fetch_table(number: int) -> Table:
    """`fetch_openml` has no options for these changes, so two of the functions that it calls are wrapped."""
    from unittest.mock import patch

    from sklearn.datasets import _openml, fetch_openml

    urlopen, parse = _openml.urlopen, _openml.load_arff_from_gzip_file
    tables: list[Table] = []

    def open_or_give_up(request: Any) -> Any:
        try:
            return urlopen(request)
        except HTTPError as error:
            if error.code == _NO_SUCH_TABLE or may_pass(error.code):
                raise
            raise _Refused(f"HTTP {error.code}") from None

    def parse_with_targets(file: Iterable[bytes], **options: Any) -> Any:
        columns, lines = options["openml_columns_info"], _Lines(file)
        targets = [name for name, column in columns.items() if column["is_target"] == "true"]
        wanted = {*options["feature_names_to_select"], *targets}
        names = options["feature_names_to_select"] = [name for name in columns if name in wanted]
        cells, _, frame, categories = parsed = parse(lines, **options)
        if frame is None:  # The parser drops the last rows if they omit every cell.
            cells.resize(lines.rows, len(names))
        tables.append(Table(cells, names, categories or {}, targets, {}))
        return parsed

    home = os.environ.get("SCIKIT_LEARN_DATA") or cache_root() / "data"
    try:
        with (
            patch.multiple(_openml, urlopen=open_or_give_up, load_arff_from_gzip_file=parse_with_targets),
            warnings.catch_warnings(action="ignore"),  # it warns of each retry
            progress_bar() as show,
        ):
            show(0, f"Fetching OpenML's table {number}")
            # Its faster parser fails with pandas 3.1 on categories that look like numbers.
            answer = fetch_openml(data_id=number, data_home=home, target_column=None, parser="liac-arff")
    except (Exception, _Refused) as error:  # the parser's errors have no common class
        raise InputError(
            f"env.id={number}: the table could not be fetched from OpenML and read ({_cause(error)})"
        ) from None
    return tables[-1]._replace(details=answer.details)


class _Lines:
    """An ARFF file with its attributes in the forms that the parser knows. It counts the rows."""

    def __init__(self, file: Iterable[bytes]) -> None:
        self._file, self.rows = file, 0

    def __iter__(self) -> Iterator[bytes]:
        lines = iter(self._file)
        for line in lines:
            if found := _ATTRIBUTE.match(line):
                name, kind = found.groups()
                line = b"@attribute %s %s" % (name, _READ_AS.get(kind.split()[0].lower(), kind.strip()))
            yield line
            if line.lstrip().lower().startswith(b"@data"):
                break
        for line in lines:
            self.rows += line.lstrip()[:1] not in (b"", b"%")
            yield line


def _cause(error: BaseException) -> str:
    with suppress(TypeError, ValueError):  # the parser cannot word its error if the row has a percent sign
        if text := " ".join(str(error).split()):
            return text[:400]
    return type(error).__name__
