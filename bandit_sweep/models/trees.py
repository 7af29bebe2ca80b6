"""Boosted trees whose leaves keep statistics. LightGBM grows them; they are then kept as plain tensors.

A row's contribution to a tree is `lr` times what the base and the earlier trees, as they were grown, leave of
its reward. A leaf keeps the count, mean and variance of its rows' contributions, and takes in new rows
without regrowing.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.state import Stateful
from bandit_sweep.models.kernels import trees as kernels

_OPTIONS = {
    "objective": "l2",
    "boost_from_average": False,  # the base is kept apart from the first tree
    "min_data_in_leaf": 2,  # a variance needs two rows
    "min_data_in_bin": 1,
    "max_bin": 63,  # small leaves spend most of their time on trying thresholds
    "use_missing": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,  # or it would choose by timing both ways
    "num_threads": 1,
    "verbosity": -1,
}
_UNGROWN = (0, ~0, ~0)  # sends every row to leaf 0; a split of zeros would send it round for ever


class BoostedTrees(Stateful):
    """An ensemble for each lane, on the CPU."""

    rebuilt = ("rates",)

    def __init__(self, trees: int, leaves: int, rates: list[float]) -> None:
        """`rates` has each lane's `lr`."""
        self.rates = np.array(rates)
        shape = len(rates), trees, leaves
        self.base = torch.zeros(len(rates), 1, dtype=torch.float64)  # the mean reward when they were grown
        # A split's feature and its two children, of which a negative one is leaf ~child. Split 0 is the root.
        self.links = torch.tensor(_UNGROWN, dtype=torch.int32).repeat(*shape, 1)
        self.thresholds = torch.zeros(shape, dtype=torch.float64)
        self.outputs = torch.zeros(shape, dtype=torch.float64)  # of the leaves, as they were grown
        self.statistics = torch.zeros(*shape, 3, dtype=torch.float64)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict({name: tensor.cpu() for name, tensor in state.items()})

    def mean_and_variance(self, x: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the prediction for x [lanes, rows, inputs], each [lanes, rows]."""
        results = np.zeros((2, *x.shape[:2]))
        kernels.read(self._arrays(), x, results)
        return self.base.numpy() + results[0], results[1]

    def add(self, x: NDArray[np.float32], rewards: NDArray[Any]) -> None:
        kernels.add(self._arrays(), x, np.ascontiguousarray(rewards - self.base.numpy()), self.rates)

    @property
    def is_grown(self) -> bool:
        return bool(self.statistics.any())

    def revise(self, x: NDArray[np.float32], weights: NDArray[Any], rewards: NDArray[Any]) -> None:
        """Boosts the leaves of one lane once more, for the first rows of x, which paid `rewards`.

        The other rows stand in for the old ones, and have the present predictions as their targets.
        """
        new, statistics = slice(len(rewards)), self.statistics[0].numpy()
        residuals, reached = np.zeros(len(weights)), np.empty((len(statistics), len(weights)), np.int64)
        residuals[new] = rewards - self.mean_and_variance(x[:, new])[0][0]
        kernels.find_leaves(self._arrays(), x, reached)
        for leaves, (count, mean, squares) in zip(reached, statistics.transpose(0, 2, 1), strict=True):
            added = np.bincount(leaves[new], weights[new], len(count))
            weight = np.maximum(np.bincount(leaves, weights, len(count)), count + added).clip(min=1)
            steps = self.rates[0] * np.bincount(leaves, weights * residuals, len(count)) / weight
            residuals -= steps[leaves]
            mean += steps
            squares *= 1 + added / count.clip(min=1)  # The leaf's variance stays as it was.
            count += added

    def regrow(self, x: NDArray[np.float32], rewards: NDArray[Any]) -> None:
        """Start again from these rows, of which there are at least two."""
        links, thresholds, outputs, statistics = self._arrays()
        # LightGBM stops once it finds no split, and leaves the other trees ungrown.
        links[:], thresholds[:], outputs[:], statistics[:] = _UNGROWN, 0, 0, 0
        for lane, own in enumerate(rewards.astype(np.float64)):
            self.base[lane] = base = own.mean()
            if not np.isfinite(base):  # it reaches the scores, and fails this lane alone
                continue
            for index, tree in enumerate(_parsed(self.grown(lane, x[lane], own - base))):
                splits = len(tree["threshold"])
                links[lane, index, :splits].T[:] = (
                    tree["split_feature"],
                    tree["left_child"],
                    tree["right_child"],
                )
                thresholds[lane, index, :splits] = tree["threshold"]
                outputs[lane, index, : splits + 1] = tree["leaf_value"]
        self.add(x, rewards)

    def grown(self, lane: int, x: NDArray[np.float32], targets: NDArray[Any]) -> Any:
        """LightGBM's model of one lane's rows."""
        import lightgbm  # slow to import

        _, trees, leaves = self.outputs.shape
        options = _OPTIONS | {"num_leaves": leaves, "learning_rate": self.rates[lane]}
        return lightgbm.train(options, lightgbm.Dataset(x, targets), trees, keep_training_booster=True)

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return tuple(part.numpy() for part in (self.links, self.thresholds, self.outputs, self.statistics))


def _parsed(booster: Any) -> list[dict[str, list[str]]]:
    """Each tree's lines in LightGBM's model file, which have the form `name=value value ...`."""
    trees = booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]
    lines = [[line.partition("=") for line in tree.splitlines()] for tree in trees]
    return [{name: values.split() for name, _, values in tree} for tree in lines]
