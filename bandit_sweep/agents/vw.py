"""Vowpal Wabbit itself, with the best fixed settings of the bake-off (Bietti, Agarwal and Langford 2021).

Its model is linear, learned online: a weight for each arm and feature on shared contexts, and for each
feature on per-arm ones. A cost is minus the reward. VW gives each arm's chance; the arm is drawn here, and
its chance is recorded as `propensity`.

VW's model files leave out what `cover` and `bag` need to carry on as they would have. So a checkpoint holds
the examples, and resuming teaches them again.
"""

import importlib.util
import json
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.agents.shared.base import Choice
from bandit_sweep.agents.shared.host import HostAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Number, Positive, settings
from bandit_sweep.errors import InputError

FLAGS = {
    "regcb": "--regcb --regcbopt --mellowness 0.001 --cb_min_cost={least} --cb_max_cost={most}",
    "greedy": "--epsilon 0",
    "cover": "--cover 4 --psi 0.1 --nounif --cb_type dr",
    "bag": "--bag 4 --greedify",
    "squarecb": "--squarecb --gamma_scale 1000",
}

Question = tuple[list[str], NDArray[np.int64]]  # an event's lines, and the arms that its last lines stand for


def _as_text(x: NDArray[Any]) -> str:
    return " ".join(f"f{index}:{value:.7g}" for index, value in enumerate(x.ravel().tolist()) if value)


@settings
class VowpalWabbit(HostAgent):
    algorithm: Literal["regcb", "greedy", "cover", "bag", "squarecb"]
    lr: Positive
    min_reward: Number
    max_reward: Number

    rebuilt = ("workspaces", "lessons", "errors", "_asked")

    def __post_init__(self) -> None:
        if self.min_reward >= self.max_reward:
            raise InputError(f"agent.min_reward={self.min_reward}: should be below agent.max_reward")

    def check(self, problem: Problem) -> None:
        if importlib.util.find_spec("vowpalwabbit") is None:
            raise InputError(
                "Vowpal Wabbit is not installed. Install the extra `vw` with `pip install vowpalwabbit`"
            )

    def unused_settings(self, problem: Problem) -> set[str]:
        return set() if self.algorithm == "regcb" else {"agent.min_reward", "agent.max_reward"}

    @property
    def backend(self) -> str:
        return "python"

    def start(self, problem: Problem, lanes: Lanes) -> None:
        from vowpalwabbit import Workspace

        super().start(problem, lanes)
        self._uniforms = lanes.uniform("arm")
        self.workspaces = []
        scalars = (each_lane(value, len(lanes)) for value in (self.lr, self.min_reward, self.max_reward))
        for seed, lr, lowest, highest in zip(lanes.seeds, *scalars, strict=True):
            flags = FLAGS[self.algorithm].format(least=-highest, most=-lowest)
            self.workspaces.append(
                Workspace(f"--cb_explore_adf -q sa --quiet --random_seed {seed % 2**63} -l {lr} {flags}")
            )
        self.lessons: list[list[list[str]]] = [[] for _ in lanes.seeds]  # each lane's examples
        self.errors: dict[int, str] = {}
        self._asked: tuple[Contexts, dict[tuple[int, int], Question], NDArray[np.float64]] | None = None

    def draw(self) -> None:
        self._clocks = -self._uniforms(1, self.problem.arms).log()

    def select(self, contexts: Contexts) -> Choice:
        chances = self.chances(contexts)
        # A race of exponential clocks: each arm wins with its chance, and one of chance 0 never does.
        arms = (chances / self._clocks[:, :, : chances.shape[2]]).argmax(2, keepdim=True)
        return Choice(arms.squeeze(2), chances.sum(2), {"propensity": chances.gather(2, arms).squeeze(2)})

    def chances(self, contexts: Contexts) -> Tensor:
        return self.lanes.put(self._ask(contexts)[1])

    def update(self, contexts: Contexts, arm: Tensor, reward: Tensor) -> None:
        questions, chances = self._ask(contexts)
        self._learn_from(questions, arm, reward, chances[range(len(arm)), 0, arm[:, 0].tolist()].tolist())

    def update_late(self, contexts: Contexts, choice: Choice, reward: Tensor) -> None:
        """A reward is weighted by the chance that its arm had when it was drawn."""
        chances = choice.columns["propensity"][:, 0].tolist()
        self._learn_from(self._questions(contexts), choice.arms, reward, chances)

    def _learn_from(
        self, questions: dict[tuple[int, int], Question], arm: Tensor, reward: Tensor, chances: list[float]
    ) -> None:
        self.round += 1
        self._asked = None
        arms, rewards = arm[:, 0].tolist(), reward[:, 0].tolist()
        for (lane, _), (lines, offered) in questions.items():
            chance = chances[lane]
            if not np.isfinite(rewards[lane]):
                self.errors[lane] = f"its reward in round {self.round - 1} was not finite"
            elif chance > 0:  # in replay, a lane that has run out of log is shown arms that it did not choose
                place = offered.tolist().index(arms[lane]) - len(offered)
                lines[place] = f"0:{-rewards[lane]:.9g}:{chance:.9g} {lines[place]}"
                self._teach(lane, lines)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        raise NotImplementedError("VW is shown every arm on offer, by `update`")

    def _teach(self, lane: int, lines: list[str]) -> None:
        self.workspaces[lane].learn(lines)
        self.lessons[lane].append(lines)

    def _ask(self, contexts: Contexts) -> tuple[dict[tuple[int, int], Question], NDArray[np.float64]]:
        """The questions by lane and event, and the chances [lanes, events, arms]. A live round asks once."""
        if self._asked is None or self._asked[0] is not contexts:
            questions = self._questions(contexts)
            chances = np.zeros((*contexts.x.shape[:2], self.pool_size(contexts)))
            chances[list(self.errors)] = np.nan
            for (lane, event), (lines, offered) in questions.items():
                weights = np.array(self.workspaces[lane].predict(lines))
                chances[lane, event, offered] = weights / weights.sum()  # RegCB gives each tied arm 1
            self._asked = contexts, questions, chances
        return self._asked[1:]

    def _questions(self, contexts: Contexts) -> dict[tuple[int, int], Question]:
        """Of the events that offer an arm, in lanes that have not failed."""
        x = contexts.x.numpy(force=True)
        mask = None if contexts.mask is None else contexts.mask.numpy(force=True)
        questions = {}
        for lane, event in np.ndindex(x.shape[:2]):
            offered = np.arange(self.pool_size(contexts)) if mask is None else mask[lane, event].nonzero()[0]
            if lane in self.errors or not len(offered):
                continue
            if contexts.per_arm:
                lines = [f"|a {_as_text(x[lane, event, arm])}" for arm in offered]
            else:
                lines = [f"shared |s {_as_text(x[lane, event])}", *(f"|a arm{arm}" for arm in offered)]
            questions[lane, event] = lines, offered
        return questions

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"examples": json.dumps([self.lessons, list(self.errors.items())])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict({name: value for name, value in state.items() if name != "examples"})
        lessons, errors = json.loads(state["examples"])
        self.errors = dict(errors)
        for lane, examples in enumerate(lessons):
            for lines in examples:
                self._teach(lane, lines)

    def lane_bytes(self, problem: Problem) -> int:
        """VW's table of weights, and the examples as text, with their copies for a checkpoint."""
        numbers = problem.features * (problem.arms if problem.per_arm else 1)
        return 2**25 + problem.rounds * (45 * numbers + 100 * problem.arms)
