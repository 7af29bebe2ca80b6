"""Vowpal Wabbit itself. It has the best fixed settings of the bake-off (Bietti, Agarwal and Langford 2021).

Its model is linear, learned online: a weight for each arm and feature on shared contexts, and for each
feature on per-arm ones. A cost is minus the reward. VW gives each arm's probability; the arm is drawn here,
and its probability is recorded as `propensity`.

With those settings VW stalls. Its weights start at 0, which is the worst cost, so a failure teaches it
nothing, and the first arm that pays keeps the lead. The weights that all arms share also narrow the
confidence intervals of arms that were never played. So the default, `regcb_disjoint`, shares no weight, and
its cost is the shortfall from the highest reward: each arm looks best wherever it has not been tried.
Where there is no arm to find, on per-arm contexts and in a fit to a whole log, it is plain `regcb`.

VW's model files leave out what `cover` and `bag` need to carry on as they would have. So a checkpoint holds
the examples, and resuming learns them again. A policy need not repeat a run, and holds the model.
"""

import importlib.util
import io
import json
import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Number
from bandit_sweep.core.state import State, require_keys
from bandit_sweep.toolkit import (
    Choice,
    Contexts,
    InputError,
    LaneAgent,
    Lanes,
    LoggedRows,
    Positive,
    Problem,
    settings,
)

REGCB = "--regcb --regcbopt --cb_min_cost={least} --cb_max_cost={most}"
FLAGS = {
    "regcb_disjoint": f"{REGCB} --mellowness 0.05 --noconstant --ignore_linear s",
    "regcb": f"{REGCB} --mellowness 0.001",
    "greedy": "--epsilon 0",
    "cover": "--cover 4 --psi 0.1 --nounif --cb_type dr",
    "bag": "--bag 4 --greedify",
    "squarecb": "--squarecb --gamma_scale 1000",
}
FULL_RATE_ROUNDS = 100  # After so many, a policy learns at less than `lr`.

Example = tuple[list[str], NDArray[np.int64]]  # an event's lines, and the arms that its last lines stand for


def _as_text(x: NDArray[Any]) -> str:
    return " ".join(f"f{index}:{value:.7g}" for index, value in enumerate(x.ravel().tolist()) if value)


def _model_of(workspace: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        workspace.save(f"{folder}/model")
        return Path(folder, "model").read_bytes()


def _loaded(model: bytes, lr: float) -> Any:
    from vowpalwabbit import Workspace

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(model)
        return Workspace(arg_list=["--quiet", "-i", file.name, "-l", str(lr)])


def _options_in(model: bytes) -> set[bytes]:
    """VW obeys the options in a model's header, and some of them write files or listen on a port."""
    header = io.BytesIO(model)

    def text() -> bytes:
        return header.read(int.from_bytes(header.read(4), "little"))

    text()  # VW's version
    text()  # the model's name
    if any(header.read(25)[13:]):  # After a mark, the labels' range and the bits come three unused counts.
        return {b"unknown"}
    return set(re.findall(rb"-[^\d\s\0][^\s\0]*", text()))


@settings
class VowpalWabbit(LaneAgent):
    algorithm: Literal["regcb_disjoint", "regcb", "greedy", "cover", "bag", "squarecb"]
    lr: Positive
    min_reward: Number
    max_reward: Number

    takes_new_arms = True
    rebuilt = ("workspaces", "examples", "_is_policy", "_free_rewards")
    _is_policy = False
    fitted_to_a_log = False

    def __post_init__(self) -> None:
        if self.min_reward >= self.max_reward:
            raise InputError(f"agent.min_reward={self.min_reward}: should be below agent.max_reward")

    def check(self, problem: Problem) -> None:
        if importlib.util.find_spec("vowpalwabbit") is None:
            raise InputError(
                "Vowpal Wabbit is not installed. Install the extra `vw` with `pip install vowpalwabbit`"
            )

    def unused_settings(self, problem: Problem) -> set[str]:
        return set() if self.algorithm.startswith("regcb") else {"agent.min_reward", "agent.max_reward"}

    @property
    def backend(self) -> str:
        return "python"

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._uniforms = lanes.uniform("arm")
        self._start_workspaces()

    def _start_workspaces(self) -> None:
        from vowpalwabbit import Workspace

        lanes, algorithm = self.lanes, str(self.algorithm)
        if self.problem.per_arm or self.fitted_to_a_log:
            algorithm = algorithm.removesuffix("_disjoint")
        self.workspaces = []
        self._free_rewards: list[float] = []  # In each lane, this reward costs 0.
        scalars = (each_lane(value, len(lanes)) for value in (self.lr, self.min_reward, self.max_reward))
        for seed, lr, lowest, highest in zip(lanes.seeds, *scalars, strict=True):
            free = highest if algorithm == "regcb_disjoint" else 0.0
            self._free_rewards.append(free)
            flags = FLAGS[algorithm].format(least=free - highest, most=free - lowest)
            self.workspaces.append(
                Workspace(f"--cb_explore_adf -q sa --quiet --random_seed {seed % 2**63} -l {lr} {flags}")
            )
        self.examples: list[list[list[str]]] = [[] for _ in lanes.seeds]  # those that each lane has learnt

    def draw(self) -> None:
        self._draws = self._uniforms(1, self.problem.arms)

    def select(self, contexts: Contexts) -> Choice:
        examples = self._unlabelled(contexts)
        probabilities = self._predict(examples, contexts)
        return Choice.drawn(probabilities, self._draws, probabilities.sum(2))._replace(memo=examples)

    def probabilities(self, contexts: Contexts) -> Tensor:
        return self._predict(self._unlabelled(contexts), contexts)

    def update(self, contexts: Contexts, choice: Choice, reward: Tensor) -> None:
        """VW weights a reward by its arm's propensity. If that is unknown, VW's own stands in for it."""
        examples, propensities = choice.memo or self._unlabelled(contexts), choice.columns.get("propensity")
        if propensities is None:
            own = self._predict(examples, contexts)[:, 0].gather(1, choice.arms)
            propensities = own.where(own > 0, 1 / self.pool_size(contexts))
        arms, rewards, shares = (values[:, 0].tolist() for values in (choice.arms, reward, propensities))
        for (lane, _), (lines, offered) in examples.items():
            if not np.isfinite(rewards[lane]):
                self.errors.setdefault(lane, f"its reward in round {self.round} was not finite")
            elif shares[lane] > 0 and lane not in self.errors:
                place = offered.tolist().index(arms[lane]) - len(offered)
                cost = self._free_rewards[lane] - rewards[lane]
                lines[place] = f"0:{cost:.9g}:{shares[lane]:.9g} {lines[place]}"
                self._learn_example(lane, lines)
        self.round += 1

    def fit_log(self, rows: LoggedRows) -> Iterator[None]:
        self._note_a_log()
        return super().fit_log(rows)

    def _note_a_log(self) -> None:
        """Optimism would only favour the arms that the log seldom shows."""
        if self.algorithm == "regcb_disjoint" and not self.fitted_to_a_log:
            self.fitted_to_a_log = True
            self._start_workspaces()

    def _learn_example(self, lane: int, lines: list[str]) -> None:
        self.workspaces[lane].learn(lines)
        if not self._is_policy:
            self.examples[lane].append(lines)

    def _predict(self, examples: dict[tuple[int, int], Example], contexts: Contexts) -> Tensor:
        probabilities = np.zeros((*contexts.x.shape[:2], self.pool_size(contexts)))
        probabilities[list(self.errors)] = np.nan
        for (lane, event), (lines, offered) in examples.items():
            weights = np.array(self.workspaces[lane].predict(lines))
            probabilities[lane, event, offered] = weights / weights.sum()  # RegCB gives each tied arm 1.
        return self.lanes.put(probabilities)

    def _unlabelled(self, contexts: Contexts) -> dict[tuple[int, int], Example]:
        """By lane and event: the examples of the events that offer an arm, in lanes that have not failed."""
        examples = {}
        for lane, event, x, offered in self.each_event(contexts):
            if contexts.per_arm:
                lines = [f"|a {_as_text(x[arm])}" for arm in offered]
            else:
                lines = [f"shared |s {_as_text(x)}", *(f"|a arm{arm}" for arm in offered)]
            examples[lane, event] = lines, offered
        return examples

    def state_dict(self) -> State:
        return super().state_dict() | {"examples": json.dumps([self.examples, list(self.errors.items())])}

    def load_state_dict(self, state: State) -> None:
        if state.get("fitted_to_a_log"):
            self._note_a_log()
        super().load_state_dict({name: value for name, value in state.items() if name != "examples"})
        examples, errors = json.loads(state["examples"])
        self.errors = dict(errors)
        for lane, learnt in enumerate(examples):
            for lines in learnt:
                self._learn_example(lane, lines)

    def export(self, lane: int) -> State:
        return super().export(lane) | {"model": _model_of(self.workspaces[lane])}

    def restore(self, state: State) -> None:
        """A policy of format 1 has the examples instead."""
        require_keys(state, [] if "examples" in state else ["model"])
        self._is_policy = True
        super().restore({"examples": "[[], []]"} | {name: state[name] for name in state.keys() - {"model"}})
        if "model" not in state:
            return
        if _options_in(state["model"]) - _options_in(_model_of(self.workspaces[0])) - {b"--random_seed"}:
            raise InputError(
                "the policy's model has options that its agent does not set, so it is not loaded"
            )
        self.workspaces = [_loaded(state["model"], self.lr)]

    @contextmanager
    def taking_a_batch(self) -> Iterator[None]:
        """A policy learns at a lower rate, so that its steps shrink as 1 / t, like those of a mean.

        VW's own shrink as 1 / sqrt(t), and so let the latest events outweigh the others. The rate is put back
        afterwards, as RegCB's confidence intervals grow with it.
        """
        if not (self._is_policy and self.round > FULL_RATE_ROUNDS):
            yield
            return
        self._set_rate(self.lr * math.sqrt(FULL_RATE_ROUNDS / self.round))
        try:
            yield
        finally:
            self._set_rate(self.lr)

    def _set_rate(self, lr: float) -> None:
        self.workspaces = [_loaded(_model_of(self.workspaces[0]), lr)]
