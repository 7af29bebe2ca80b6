"""The key `env.scale_rewards`, of the environments that read a user's own rewards."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.core.settings import settings
from bandit_sweep.envs.shared.base import Environment


@settings
class ScaledRewards(Environment):
    """Comes first among an environment's bases, as it adds to what the others answer."""

    scale_rewards: bool

    @abstractmethod
    def all_rewards(self) -> NDArray[Any]:
        """Of all arms together, so that the scale favours none."""

    @cached_property
    def _scale(self) -> RewardScale:
        return RewardScale.of(self.all_rewards())

    def reward_scale(self) -> RewardScale | None:
        return self._scale if self.scale_rewards and not self._scale.changes_nothing else None

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | ({"env.scale_rewards"} if self._scale.changes_nothing else set())
