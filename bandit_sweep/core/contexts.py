"""What an agent is shown: the shape of a problem, and the contexts of its rounds."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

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

    @property
    def regressions(self) -> int:
        """Shared contexts need a regression for each arm, and per-arm contexts one for all."""
        return 1 if self.per_arm else self.arms


class Contexts(NamedTuple):
    """Several events a lane. A live round has one event; replay scores a chunk of its log at once."""

    x: Tensor  # shared: [lanes, events, *shape]; per arm: [lanes, events, arms, features]
    per_arm: bool
    mask: Tensor | None = None  # [lanes, events, arms], true where on offer; padding in x is finite

    @classmethod
    def of_played(cls, x: Tensor, per_arm: bool) -> Self:
        """The events of which `played` gave x. Per arm, each has a pool of that one arm."""
        return cls(x[:, :, None] if per_arm else x, per_arm)

    def event(self, index: int) -> Self:
        one = slice(index, index + 1)
        mask = None if self.mask is None else self.mask[:, one].contiguous()
        return self._replace(x=self.x[:, one].contiguous(), mask=mask)

    def played(self, arms: Tensor) -> Tensor:
        """The context of `arms` [lanes, events], as [lanes, events, *shape]."""
        if not self.per_arm:
            return self.x
        return self.x.take_along_dim(arms[:, :, None, None], dim=2).squeeze(2)
