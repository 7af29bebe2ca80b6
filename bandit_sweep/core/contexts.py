"""What an agent is shown: the shape of a problem, and the contexts of its rounds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Problem:
    """All that an agent may know before the first round."""

    arms: int  # the size of the largest pool
    shape: tuple[int, ...]  # of one context: (features,), or (channels, height, width) if shared
    per_arm: bool  # a vector for each arm, rather than one context shared by all
    rounds: int  # the horizon; in replay an estimate, which a run may pass
    proposals: bool = False  # whether a log holds another model's choices, for `agent=proposed`

    @property
    def features(self) -> int:
        return math.prod(self.shape)


class Contexts(NamedTuple):
    """Several events a lane. A live round has one event; replay scores a chunk of its log at once."""

    x: Tensor  # shared: [lanes, events, *shape]; per arm: [lanes, events, arms, features]
    per_arm: bool
    mask: Tensor | None = None  # [lanes, events, arms], true where on offer; padding in x is finite

    def played(self, arms: Tensor) -> Tensor:
        """The context of `arms` [lanes, events], as [lanes, events, *shape]."""
        if not self.per_arm:
            return self.x
        return self.x.take_along_dim(arms[:, :, None, None], dim=2).squeeze(2)
