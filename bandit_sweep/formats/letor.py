"""Parses LETOR files. A line is a document: `relevance qid:query index:value ... # comment`.

A feature that a line omits is 0, and a query's lines need not be adjacent.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bandit_sweep.data import limits
from bandit_sweep.data.archives import refuse_if_it_swells
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.disk_columns import DiskColumns
from bandit_sweep.data.sources import File
from bandit_sweep.data.text_input import NUMBER, find_encoding, quoted, read_lines
from bandit_sweep.errors import InputError
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.kind import Coding, Column

VERSION = 1  # in the cache key
_QUERY, _PAIR = r"(?i:qid):[!-~]+", rf"[0-9]{{1,9}}:{NUMBER}"
_LINE = rf"^{NUMBER}[ \t]+{_QUERY}(?:[ \t]+{_PAIR})*$"
_BLOCK_CELLS = 2**23


class Queries(NamedTuple):
    x: NDArray[np.float32]  # [documents, features], in the files' order
    relevance: NDArray[np.float64]  # [documents]
    documents: NDArray[np.int64]  # every document, query by query
    starts: NDArray[np.int64]  # [queries + 1]: where each query's begin in `documents`


def load_queries(files: Sequence[File], encoding: str | None, coding: Coding) -> Queries:
    key = {
        "files": [file.sha256 for file in files],
        "read": [VERSION, encoding],
        "coding": coding.coding_key(),
    }
    arrays, _ = cached("letor", key, lambda writer: _parse(writer, files, encoding, coding))
    return Queries(*(arrays[name] for name in Queries._fields))


def _parse(writer: Writer, files: Sequence[File], encoding: str | None, coding: Coding) -> dict[str, Any]:
    values, queries = DiskColumns(writer.scratch, np.float64), dict[str, int]()
    used = np.zeros(limits.WIDTH + 1, bool)
    for file in files:
        refuse_if_it_swells(file.path)
        for first, lines in read_lines(file.path, encoding or find_encoding(file.path).name):
            block = _Documents(file.name, first, lines)
            if len(block.queries):
                writer.append("relevance", block.relevance)
                writer.append("query", np.array([queries.setdefault(q, len(queries)) for q in block.queries]))
                used[block.indices] = True
                block.write_to(values)
    if not used.any():
        raise InputError(f"{files[0].name} is empty, or has no features: a line is like `2 qid:7 1:0.5 2:13`")
    sizes = np.bincount(writer.read("query"))
    if not 2 <= sizes.max() <= limits.CANDIDATES:
        raise InputError(
            f"{files[0].name}: its largest query, {quoted(list(queries)[sizes.argmax()])}, has "
            f"{sizes.max():,} documents; it should have 2 to {limits.CANDIDATES:,}, which share its qid"
        )
    writer.append("documents", np.argsort(writer.read("query"), kind="stable"))
    writer.append("starts", np.cumsum([0, *sizes]))
    columns = [Column(str(index), column) for index, column in enumerate(values.columns()) if used[index]]
    Encoding.fit(columns, coding).write(writer, "x", columns)
    return {}


class _Documents:
    """Consecutive lines, taken apart by Arrow: Python would spend minutes on Web10K's 160 million values."""

    def __init__(self, name: str, first: int, lines: list[str]) -> None:
        texts = pa.array([line.partition("#")[0].strip() for line in lines], pa.large_string())
        filled = pc.not_equal(texts, "")
        self._name, self._numbers = name, first + pc.indices_nonzero(filled).to_numpy()
        texts = texts.filter(filled)
        if (bad := pc.index(pc.match_substring_regex(texts, _LINE), False).as_py()) >= 0:
            raise self._fault(bad, _diagnose(texts[bad].as_py()))
        words = pc.ascii_split_whitespace(texts)
        self.relevance = pc.list_element(words, 0).cast("float64").to_numpy()
        self.queries = [word[len("qid:") :] for word in pc.list_element(words, 1).to_pylist()]
        halves = pc.split_pattern(pc.list_slice(words, 2).flatten(), ":").flatten().cast("float64").to_numpy()
        self.indices, self._values = halves[::2].astype(np.int64), halves[1::2]
        self._rows = np.repeat(np.arange(len(words)), pc.list_value_length(words).to_numpy() - 2)
        self._check()

    def write_to(self, values: DiskColumns) -> None:
        width = int(self.indices.max(initial=0)) + 1
        step = _BLOCK_CELLS // width  # a sparse block could be vast once dense
        for start in range(0, len(self.queries), step):
            part = slice(*np.searchsorted(self._rows, [start, start + step]))
            dense = np.zeros((width, min(step, len(self.queries) - start)))
            dense[self.indices[part], self._rows[part] - start] = self._values[part]
            values.append(dense)

    def _check(self) -> None:
        cells = np.sort(self._rows * 10**9 + self.indices, kind="stable")
        faults = {
            f"a feature's index is over the limit of {limits.WIDTH:,}": self._rows[
                self.indices > limits.WIDTH
            ],
            "a feature's index appears twice": cells[1:][cells[1:] == cells[:-1]] // 10**9,
            "a value is too large to be finite": self._rows[np.isinf(self._values)],
            f"the relevance is over {limits.REWARD:g}": np.flatnonzero(abs(self.relevance) > limits.REWARD),
        }
        for cause, rows in faults.items():
            if len(rows):
                raise self._fault(rows[0], cause)

    def _fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self._name}, line {self._numbers[row]}: {cause}")


def _diagnose(line: str) -> str:
    expected = [("the relevance, a number", NUMBER), ("the query, as qid:7", _QUERY)]
    words = re.split(r"[ \t]+", line)
    for place, word in enumerate([*words, ""]):
        what, pattern = expected[place] if place < 2 else ("a feature, as 3:0.25", _PAIR)
        if not re.fullmatch(pattern, word):
            break
    return f"found {quoted(word)} in place of {what}. A LETOR line is like `2 qid:7 1:0.5 2:13 # comment`"
