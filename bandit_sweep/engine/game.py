"""What live play and replay have in common: the clock, the record, lanes' health and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.diagnostics import diagnosed
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.toolkit.base import Choice, LaneAgent


class Outcome(NamedTuple):
    """One lane's run."""

    columns: dict[str, NDArray[Any]]  # a value a round: arm, reward, regret (NaN in replay), any others
    error: str | None  # why it failed; the columns are then not results
    findings: Mapping[str, Any] = {}  # further keys of its record


def beside(columns: Mapping[str, Any], of_agent: Mapping[str, Any]) -> dict[str, Any]:
    """An agent's own columns. One that has the name of an environment's, such as `cost`, gives way to it."""
    return {f"agent_{name}" if name in columns else name: values for name, values in of_agent.items()}


class Game(ABC):
    """One pack in play."""

    def __init__(
        self,
        agent: LaneAgent,
        env: Environment,
        lanes: Lanes,
        rounds: int | None,
        conditions: Conditions = USUAL,
    ) -> None:
        self.agent = agent
        self.conditions = conditions
        self.problem = env.problem(rounds)
        self.reward_scale = env.reward_scale() if agent.scaled_rewards else None
        self.lanes = lanes
        self.record: dict[str, list[Tensor]] = {}  # pieces [lanes, rounds] of each column, and of `healthy`
        self._errors: dict[int, str] = {}  # by lane: the failures that its own agent does not know of
        self._causes: dict[int, BaseException] = {}
        agent.start(self.problem, lanes)
        if not hasattr(agent, "round"):
            raise TypeError(f"{type(agent).__name__}.start should first call super().start(problem, lanes)")

    @property
    def round(self) -> int:
        """Choices so far."""
        return self.agent.round + self.agent.waiting

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def play(self, pause: Callable[[], bool] = lambda: False) -> None:
        """Play until done, or until `pause`, asked at each round's end, says to stop.

        It runs in torch's inference mode, which makes small operations cheaper. Code that needs autograd
        leaves that mode for as long as it does.
        """

    def rounds_played(self, lane: int) -> int:
        return self.round

    def outcomes(self) -> list[Outcome]:
        record = {name: torch.cat(pieces, 1).cpu().numpy() for name, pieces in self.record.items()}
        outcomes = []
        for lane in range(len(self.lanes)):
            columns = {name: values[lane, : self.rounds_played(lane)] for name, values in record.items()}
            broken = np.flatnonzero(~columns.pop("healthy"))
            columns |= beside(columns, self.agent.recorded(lane, self.rounds_played(lane)))
            error = self._errors.get(lane) or self.agent.errors.get(lane)
            if error is None and len(broken):
                error = f"its scores were not finite in round {broken[0]}: the model diverged or is singular"
            outcomes.append(Outcome(columns, error))
        return outcomes

    def cause(self, lane: int) -> BaseException | None:
        """What a user's code raised in a lane that failed."""
        return self._causes.get(lane) or self.agent.causes.get(lane)

    def state_dict(self) -> dict[str, Any]:
        """Tensors, numbers and strings only, so `torch.load(weights_only=True)` reads it back."""
        record = {name: torch.cat(pieces, 1) for name, pieces in self.record.items()}
        return {"agent": self.agent.state_dict(), "record": record, "errors": dict(self._errors)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """`state` was loaded with this game's device as `map_location`."""
        self.agent.load_state_dict(state["agent"])
        self.record = {name: [values] for name, values in state["record"].items()}
        self._errors = dict(state["errors"])

    def _select(self, contexts: Contexts) -> Choice:
        choice = self.agent.select(contexts)
        return (
            diagnosed(self.agent, contexts, choice, self.reward_scale)
            if self.conditions.diagnostics
            else choice
        )

    def _as_shown(self, rewards: Tensor) -> Tensor:
        """Only the agent sees scaled rewards. The record keeps the environment's."""
        return self.reward_scale(rewards) if self.reward_scale else rewards

    def _append(self, columns: Mapping[str, Tensor]) -> None:
        for name, values in columns.items():
            self.record.setdefault(name, []).append(values)
