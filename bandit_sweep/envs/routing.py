"""Two public tables of prompts, with every language model's score and cost for each."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.messages import choices
from bandit_sweep.core.settings import PositiveCount, settings
from bandit_sweep.data import sources
from bandit_sweep.data.cache import Writer, cached, digest
from bandit_sweep.data.user_tables.file_settings import PLAIN_CSV
from bandit_sweep.envs.shared.costs import SpendingKeys, mean_costs
from bandit_sweep.envs.shared.rows import RewardTable, RowsEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.features import fitting
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.encoder import EncoderName, identity, is_folder
from bandit_sweep.features.projection import LENGTH
from bandit_sweep.features.schema import Schema
from bandit_sweep.features.text import Text


@settings
class RoutingFiles:
    files: tuple[sources.Source, ...]  # They are played one after the other.
    prompt: str  # the key of a record's text
    models: tuple[str, ...]
    prices: tuple[float, ...] | None  # one for each model, where a record has `scores` and no costs


class _Prompts(NamedTuple):
    texts: list[str]
    scores: NDArray[np.float64]  # [rows, models]
    costs: NDArray[np.float64]


@settings
class Routing(SpendingKeys, RowsEnvironment):
    name: str
    data: dict[str, RoutingFiles]  # by name
    encoder: EncoderName
    components: PositiveCount | None

    always_caps_rounds = True

    def __post_init__(self) -> None:
        if self.name not in self.data:
            raise InputError(f"env.name={self.name}: no such table; {choices(self.name, self.data)}")

    def downloads(self) -> list[str]:
        return sources.downloads(self.data[self.name].files)

    def load(self) -> RewardTable:
        layout = self.data[self.name]
        files = sources.locate(layout.files)
        contents = [[file.sha256 for file in files], layout.prompt, layout.models, layout.prices]
        encoding = [fitting.VERSION, self.coding_key(), identity(self.encoder), self.components, LENGTH]
        key = {"contents": contents, "encoding": encoding}
        self._arrays_in_cache, facts = cached("routing", key, lambda writer: self._parse(writer, files))
        arrays, self._sizes = self._arrays_in_cache, facts["sizes"]
        in_turn = ", one file after the other" * (len(files) > 1)
        description = DataDescription(
            checksum=digest([contents, is_folder(self.encoder) and identity(self.encoder)]),
            preprocessing=f"the prompt is the only feature{in_turn}, {self.preprocessing(categories=False)}",
            files=[file.record() for file in files],
            rows=len(arrays["x"]),
            sample=not all(file.publishers for file in files),
            arm_names=list(layout.models),
            details={"has_costs": True},
        )
        places = np.arange(len(arrays["x"]))
        return RewardTable(arrays["x"], arrays["scores"], description, places, arrays["costs"])

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.describe().arm_names or [], fitting.stored_encoding(self._arrays_in_cache, "x"))

    def all_rewards(self) -> NDArray[Any]:
        return self.rows.outcomes

    def order(self, rng: np.random.Generator, rounds: int) -> NDArray[np.int64]:
        """Each file is shuffled by itself, so that an agent learns on the first and meets the last after."""
        files = np.split(np.arange(len(self.rows.x)), np.cumsum(self._sizes)[:-1])
        return np.concatenate([rng.permutation(rows) if self.shuffle else rows for rows in files])[:rounds]

    def notes(self) -> list[str]:
        return [f"{self.name}: {len(self.rows.x):,} prompts; {note}" for note in mean_costs(self.rows)]

    def warnings(self) -> list[str]:
        return sources.doubts(self.describe().files)

    def unused_settings(self) -> set[str]:
        """The checksum stands for `data`, and for an encoder's folder."""
        return {"env.data", "env.coding"} | ({"env.encoder"} if is_folder(self.encoder) else set())

    def _parse(self, writer: Writer, files: list[sources.File]) -> dict[str, Any]:
        layout = self.data[self.name]
        parts = [_prompts_in(file, layout) for file in files]
        writer.append("scores", np.concatenate([part.scores for part in parts]))
        writer.append("costs", np.concatenate([part.costs for part in parts]))
        texts = pa.array([text for part in parts for text in part.texts], pa.string())
        kind = Text(layout.prompt, components=self.components, encoder=self.encoder)
        column = kind.parse(Cells(layout.prompt, texts, PLAIN_CSV, "prompt {}".format))
        fitting.encode_features(writer, "x", [column._replace(kind=kind)], self)
        return {"sizes": [len(part.texts) for part in parts]}


def _prompts_in(file: sources.File, layout: RoutingFiles) -> _Prompts:
    """Only the prompt is taken as a feature: the files' other keys give the scores away."""
    try:
        content = file.path.read_bytes()
        if layout.prices:
            records = json.loads(content)
            priced = list(zip(layout.models, layout.prices, strict=True))
            pairs = [[(one["scores"][model], price) for model, price in priced] for one in records]
        else:
            records = [json.loads(line) for line in content.splitlines() if line.strip()]
            arms = [[one["arms"][model] for model in layout.models] for one in records]
            pairs = [[(arm["reward"], arm["cost"]) for arm in row] for row in arms]
        texts, (scores, costs) = [str(one[layout.prompt]) for one in records], np.array(pairs, float).T
    except (ValueError, TypeError, KeyError) as error:
        raise sources.damaged(file, f"{type(error).__name__}: {error}") from None
    if not (np.isfinite([scores, costs]).all() and (costs >= 0).all()):
        raise sources.damaged(file, "a score or a cost is missing or out of range")
    return _Prompts(texts, scores.T, costs.T)
