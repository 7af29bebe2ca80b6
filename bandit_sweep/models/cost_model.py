"""What each arm is expected to cost in a context: a ridge regression on the costs that were paid.

Its intercept has all but no prior, so no unit of cost is assumed. A prediction is kept within the range of
the arm's costs, so a list price is known from the start.
"""

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import State, Stateful, copied_to_cpu
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.sketch import Sketch, sketched_size

SLOPE_PRECISION = 3.0  # The slopes' prior is worth so many rows.
_CONSTANT = 1e4  # the intercept's feature


class CostModel(Stateful):
    rebuilt = ("_sketch",)

    def __init__(self, problem: Problem, lanes: Lanes, ends: Tensor) -> None:
        """`ends` is [lanes, 2, arms]: the least that each arm costs, and the most."""
        self.ends = ends
        self._sketch = Sketch(problem, lanes)
        self.ridge = new_ridge(lanes, problem.regressions, sketched_size(problem) + 1, SLOPE_PRECISION)

    def features(self, contexts: Contexts) -> Contexts:
        """What the other methods take."""
        x = self._sketch(contexts.x).flatten(2 + contexts.per_arm)
        return Contexts(torch.constant_pad_nd(x, (0, 1), _CONSTANT), contexts.per_arm)

    def predict(self, features: Contexts) -> Tensor:
        """[lanes, events, arms]"""
        predicted = self.ridge.predict(self.ridge.mean, features)
        return predicted.clamp_(*self.ends[:, :, None, : predicted.shape[2]].unbind(1))

    def learn(self, features: Contexts, arm: Tensor, cost: Tensor) -> None:
        self.ridge.add(features.played(arm), arm, cost)

    def allow(self, arms: Tensor, costs: Tensor) -> None:
        """Widen the range of one lane's `arms` [rows] to take in these costs."""
        least, most = self.ends[0]
        ends = least.scatter_reduce(0, arms, costs, "amin"), most.scatter_reduce(0, arms, costs, "amax")
        self.ends = torch.stack(ends)[None]

    def export(self, lane: int, lanes: int) -> State:
        """With the sketch's projection, as NumPy does not promise to draw it alike in every version."""
        return dict(copied_to_cpu(self.lane_state(lane, lanes) | {"projection": self._sketch.matrix}))

    def restore(self, state: State) -> None:
        self._sketch.matrix = state["projection"]
        self.load_state_dict(self.checked_state({name: state[name] for name in ("ends", "ridge")}))
