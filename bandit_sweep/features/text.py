"""Free text as a kind of column: a sentence encoder makes a vector of each cell."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bandit_sweep.data.text_input import quoted
from bandit_sweep.errors import InputError
from bandit_sweep.features.embedding_cache import embedded_once
from bandit_sweep.features.encoder import Encoder, loaded_encoder
from bandit_sweep.features.kind import Column
from bandit_sweep.features.vectors import Vector

if TYPE_CHECKING:
    from bandit_sweep.features.cells import Cells


@dataclass
class Text(Vector):
    key = "text"
    options: ClassVar = Vector.options | {"encoder": "encoder"}

    encoder: str = ""  # a name on the hub, or a folder's absolute path
    fingerprint: list[float] = field(default_factory=list)  # of the encoder that training used

    def parse(self, cells: "Cells") -> Column:
        """Only training fills the cache: a policy leaves no trace of the rows that it serves."""
        codes, texts = cells.texts()
        texts = [text.replace("\r\n", "\n") for text in texts]  # The readers of text files do the same.
        if not texts:
            vectors = np.empty((0, 0), np.float32)
        elif self.projection:
            vectors = self._as_in_training.embed(texts)
        else:
            vectors, self.fingerprint = embedded_once(self.encoder, texts, f"column {quoted(self.name)}")
        return Column(self.name, codes, vectors=vectors)

    @cached_property
    def _as_in_training(self) -> Encoder:
        try:
            encoder = loaded_encoder(self.encoder)
        except InputError as error:
            raise InputError(
                f"the policy needs its encoder for column {quoted(self.name)}: {error}"
            ) from None
        if not encoder.has_fingerprint(self.fingerprint):
            raise InputError(
                f"{self.encoder} is not the encoder that the policy was trained with, as it gives other "
                f"vectors for column {quoted(self.name)}: restore that one, or train again"
            )
        return encoder
