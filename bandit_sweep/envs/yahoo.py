"""Yahoo! Front Page Today Module (R6A): news articles in changing pools, shown uniformly at random.

A file is a day, and a line is `time article click |user 2:v ... 1:v |article 2:v ... |article ...`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data import sources
from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.data.disk_columns import DiskColumns
from bandit_sweep.data.text_input import listed, read_lines
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.features.encoding import Encoding
from bandit_sweep.features.items import Items
from bandit_sweep.features.products import Products
from bandit_sweep.features.scalars import Number
from bandit_sweep.features.schema import Schema
from bandit_sweep.logs.log import Clustering, Log, Source

VERSION = 1  # in the cache key
_INDICES = ("1", "2", "3", "4", "5", "6")
_SIDES = ("user", "article")
_CLICKS = {"0": 0, "1": 1}
_MOST_MALFORMED = 0.01  # as a share of a file's lines; beyond it, the file is something else
_FEWEST_VISITS = 3_000_000  # the ten days hold 45.8 million; a day with fewer than this is a sample
_PAGE = "the R6A files from https://webscope.sandbox.yahoo.com/catalog.php?datatype=r&did=49"

Day = Annotated[Count, Field(ge=1, le=10)]  # of May 2009


@settings
class Yahoo(LogEnvironment):
    days: Annotated[
        list[Day], Field(min_length=1), BeforeValidator(lambda one: [one] if type(one) is int else one)
    ]

    def __post_init__(self) -> None:
        self.days = sorted(set(self.days))

    def read(self) -> Log:
        """A policy takes a user's features as `user_1` to `user_6`, and the pool as `offered`."""
        names = [f"yahoo/ydata-fp-td-clicks-v1_0.200905{day:02}.gz" for day in self.days]
        files = sources.locate([sources.Source(name=name, page=_PAGE) for name in names])
        key = {"files": [file.sha256 for file in files], "version": VERSION}
        arrays, facts = cached("yahoo", key, lambda writer: _VisitReader(writer).parse(files))
        encoding, of_articles = (Encoding([Number(f"{side}_{at}") for at in _INDICES]) for side in _SIDES)
        items = Items(of_articles, ["product", "user", "item"])
        products = Products.of(len(_INDICES), arrays.pop("items"), items.terms)
        schema = Schema(facts.pop("arms"), encoding, offered="offered", products=products, items=items)
        notes = []
        if facts["bad_articles"]:
            notes.append(
                f"articles without six features are not offered ({listed(facts['bad_articles'])}), and the "
                f"{facts['skipped']:,} visits that showed one are left out"
            )
        warnings = [f"malformed lines left out: {facts['malformed']:,}"] if facts["malformed"] else []
        contexts = "user-by-article terms, then the user's and the article's, no scaling"
        sample = len(arrays["shown"]) < _FEWEST_VISITS * len(files)
        source = Source(files, contexts, sample, notes, warnings, facts, reward="click")
        # Visits count as independent: the features are memberships of clusters, which name no user.
        fields: dict[str, Any] = {
            "changing_items": arrays.pop("item_arms"),
            "clustering": Clustering(),
            **arrays,
        }
        log = Log(source, schema, **fields)
        return replace(log, kept_shares=log.on_offer * log.propensities) if facts["skipped"] else log


def _features(pairs: list[str]) -> list[float]:
    """Raises ValueError or KeyError unless these are exactly features 1 to 6, in any order."""
    by_index = dict([pair.split(":") for pair in pairs])
    values = [float(by_index[index]) for index in _INDICES]
    if len(pairs) != len(_INDICES) or not math.hypot(*values) < 1e18:  # products stay finite in float32
        raise ValueError
    return values


class _VisitReader:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._pools, self._pool_count = DiskColumns(writer.scratch, np.int32), 0
        self._articles: dict[str, tuple[str, int]] = {}  # a block's text: its name, and its item or -1
        self._items: dict[tuple[str, tuple[float, ...]], int] = {}
        self._skipped = 0
        self._malformed: list[int] = []  # line numbers in the present file

    def parse(self, files: Sequence[sources.File]) -> dict[str, Any]:
        malformed = 0
        for file in files:
            self._malformed, read = [], 0
            for first, lines in read_lines(file.path):
                self._take(first, lines)
                read += len(lines)
                if len(self._malformed) > max(_MOST_MALFORMED * read, 1):
                    raise InputError(
                        f"{file.name} is not in the R6A format: {len(self._malformed):,} of its first "
                        f"{read:,} lines are malformed, beginning with line {self._malformed[0]}"
                    )
            malformed += len(self._malformed)
        if "shown" not in self._writer.layout:
            raise InputError(f"{files[0].name} holds no visit in the R6A format")
        arms = sorted({name for name, _ in self._items})
        self._writer.append("item_arms", np.searchsorted(arms, [name for name, _ in self._items]))
        self._writer.append("items", np.array([values for _, values in self._items], np.float32))
        self._writer.append("pools", self._pools.columns().T - 1)
        bad = sorted({name for name, item in self._articles.values() if item < 0})
        return {"arms": arms, "bad_articles": bad, "skipped": self._skipped, "malformed": malformed}

    def _take(self, first: int, lines: list[str]) -> None:
        pools: dict[str, tuple[int, dict[str, int]]] = {}  # neighbouring lines mostly share theirs
        users, visits = [], []
        for number, line in enumerate(lines, first):
            try:
                head, user, tail = line.split("|", 2)
                _, article, click = head.split()
                if tail not in pools:
                    pools[tail] = self._pool_count + len(pools), dict(map(self._article, tail.split("|")))
                pool, offered = pools[tail]
                visit = offered[article], _CLICKS[click], pool, len(offered)
                features = _features(user.removeprefix("user").split())
            except (ValueError, KeyError):
                if line.strip():
                    self._malformed.append(number)
                continue
            if visit[0] < 0:
                self._skipped += 1
                continue
            users.append(features)
            visits.append(visit)
        if not visits:
            return
        members = [[item + 1 for item in offered.values() if item >= 0] for _, offered in pools.values()]
        padded = np.zeros((len(members), max(map(len, members))), np.int32)
        for row, items in zip(padded, members, strict=True):
            row[: len(items)] = items
        self._pools.append(padded.T)
        self._pool_count += len(pools)
        shown, clicks, pool_of, candidates = np.array(visits, np.int32).T
        self._writer.append("users", np.array(users, np.float32))
        self._writer.append("shown", shown)
        self._writer.append("rewards", clicks.astype(np.int8))
        self._writer.append("pool_of", pool_of)
        self._writer.append("propensities", 1 / candidates)  # a bad article, too, could have been shown

    def _article(self, block: str) -> tuple[str, int]:
        if block not in self._articles:
            name, *pairs = block.split()
            try:
                item = self._items.setdefault((name, tuple(_features(pairs))), len(self._items))
            except (ValueError, KeyError):
                item = -1
            self._articles[block] = name, item
        return self._articles[block]
