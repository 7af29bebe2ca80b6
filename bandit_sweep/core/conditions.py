"""The keys that hold for a whole game, whatever its agent and environment."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

KEYS = ("feedback.delay", "feedback.batch", "drift.every", "diagnostics")  # of the fields, in their order


class Conditions(NamedTuple):
    """At its default, a key is no part of a run's name."""

    delay: int = 0  # further choices before a reward is due
    batch: int = 1  # rounds between two handovers of the rewards that are due
    drift_every: int | None = None
    diagnostics: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From dotted keys, of which any may be absent."""
        return cls(*(settings.get(key, usual) for key, usual in zip(KEYS, cls(), strict=True)))

    def settings(self) -> dict[str, Any]:
        return dict(zip(KEYS, self, strict=True))

    def unusual(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings().items() if value != USUAL.settings()[key]}

    @property
    def holds_back(self) -> bool:
        """Whether a choice may be made before the last one's reward is seen."""
        return self.delay > 0 or self.batch > 1


USUAL = Conditions()
