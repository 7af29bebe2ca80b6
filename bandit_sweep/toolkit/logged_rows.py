"""The rows of a log to which an agent is fitted, with their weights.

A logging policy shows each arm mostly where it favours it, and a model that cannot fit everywhere would fit
only there. Weights of 1 / propensity undo that, but let a few rows decide the fit. So rows are weighted by
the square root, which is half-way, and fully only where that fit proves biased.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.per_lane import PerLane
from bandit_sweep.models.history import History

PART_ROWS = 8192
_MOST_HELD_OUT = 50_000


@dataclass(frozen=True)
class LoggedRows:
    """Each tensor is [lanes, rows]."""

    played: Callable[[slice], Tensor]  # the shown arms' contexts, [lanes, rows, *shape]
    contexts: Callable[[slice], Contexts]  # with every arm on offer
    arms: Tensor  # the shown arms' slots in `contexts`
    items: Tensor  # the shown arms' numbers in the log
    rewards: Tensor  # float64, as the agent is to see them
    propensities: Tensor
    units: Tensor  # equal for rows that belong together
    weight_power: PerLane = 0.5

    def __len__(self) -> int:
        return self.arms.shape[1]

    @cached_property
    def weights(self) -> Tensor:
        """Their mean is 1."""
        weights = self.propensities**-self.weight_power
        return weights / weights.mean(1, keepdim=True)

    @cached_property
    def fitting_weights(self) -> Tensor:
        """0 for the rows that are held out: those of every tenth unit, or of fewer in a long log."""
        return self.weights * (self.units % self._one_in != self._one_in - 1)

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """Their places and weights. Rows of weight 0 make up the same number in every lane."""
        held_first = (self.fitting_weights > 0).byte().argsort(dim=1, stable=True)
        places = held_first[:, : 2 * len(self) // self._one_in + 1]
        return places, (self.weights - self.fitting_weights).gather(1, places)

    @property
    def _one_in(self) -> int:
        return max(10, len(self) // _MOST_HELD_OUT)

    def parts(self) -> list[slice]:
        return [slice(start, min(start + PART_ROWS, len(self))) for start in range(0, len(self), PART_ROWS)]

    def stored_in(self, history: History) -> History:
        """Fills an empty history that has room for them."""
        for part in self.parts():
            history.x[:, part] = self.played(part)
        history.arms[:, : len(self)], history.rewards[:, : len(self)] = self.arms, self.rewards
        history.added = len(self)
        history.note_range(self.rewards)
        return history
