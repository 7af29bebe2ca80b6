"""What the built-in agents are written with. Only the names in `__all__` are public: see docs/toolkit.md."""

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import PerLane, add_scaled, like
from bandit_sweep.core.settings import (
    NonNegative,
    Positive,
    PositiveCount,
    PositiveProbability,
    Probability,
    settings,
)
from bandit_sweep.errors import InputError
from bandit_sweep.models.backends import new_ridge, new_sampler
from bandit_sweep.models.mlp import MLP
from bandit_sweep.models.network import Batch, in_order
from bandit_sweep.models.own_loss.rows import Rows
from bandit_sweep.models.thompson import PriorShape
from bandit_sweep.toolkit.base import Choice, LaneAgent
from bandit_sweep.toolkit.inverse_gap import InverseGapAgent
from bandit_sweep.toolkit.kernel import KernelAgent
from bandit_sweep.toolkit.last_layer import LastLayerAgent
from bandit_sweep.toolkit.linear import LinearAgent
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.neural import NeuralAgent
from bandit_sweep.toolkit.neural_tangent import NeuralTangentAgent
from bandit_sweep.toolkit.trees import TreeAgent

__all__ = [
    "MLP",
    "Batch",
    "Choice",
    "Contexts",
    "InputError",
    "InverseGapAgent",
    "KernelAgent",
    "LaneAgent",
    "Lanes",
    "LastLayerAgent",
    "LinearAgent",
    "LoggedRows",
    "NeuralAgent",
    "NeuralTangentAgent",
    "NonNegative",
    "PerLane",
    "Positive",
    "PositiveCount",
    "PositiveProbability",
    "PriorShape",
    "Probability",
    "Problem",
    "Rows",
    "TreeAgent",
    "add_scaled",
    "in_order",
    "like",
    "new_ridge",
    "new_sampler",
    "settings",
]
