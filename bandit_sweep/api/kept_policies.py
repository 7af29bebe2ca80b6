"""The policies of the runs that `bandit_sweep.run` has played."""

from bandit_sweep.config.description import RunDescription
from bandit_sweep.engine import Game
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.errors import InputError
from bandit_sweep.policies.keeper import Keeper, why_no_policy
from bandit_sweep.policies.policy import Policy
from bandit_sweep.policies.stored import StoredPolicy


class KeptPolicies:
    def __init__(self, description: RunDescription) -> None:
        self._description, self._lacking = description, why_no_policy(description)
        self._kept: dict[str, StoredPolicy | str] = {}  # by run: its policy, or why it has none
        self._keeper: Keeper | None = None

    def watch(self, game: Game, env: Environment) -> None:
        """Before it is played."""
        self._keeper = None if self._lacking else Keeper(game, env)

    def keep(self, lane: int, run: str) -> None:
        try:
            kept = self._keeper and self._keeper.policy(lane, run, self._description)
        except InputError as error:
            self._kept[run] = f"{run} has no policy, as {error}"
        else:
            self._kept[run] = kept or str(self._lacking)

    def close(self) -> None:
        """Let go of the last game."""
        self._keeper = None

    def policy(self, run: str) -> Policy:
        if not isinstance(run, str) or run not in self._kept:
            raise InputError(f"no finished run is called {run}: there are {', '.join(self._kept)}")
        if isinstance(kept := self._kept[run], str):
            raise InputError(kept)
        return Policy(kept)
