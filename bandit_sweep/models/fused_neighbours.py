"""The search for neighbours on the CPU, in float32, by a Numba kernel."""

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import neighbours as kernels
from bandit_sweep.models.kernels.compiler import as_array
from bandit_sweep.models.neighbours import latest_rows


def nearby(history: History, x: Tensor, relevance: Tensor, arms: int) -> Tensor:
    rows, sums = latest_rows(history), np.zeros((2, *x.shape[:2], arms))
    stored = history.x.numpy().reshape(*history.arms.shape, -1), history.arms.numpy(), history.rewards.numpy()
    contexts, distances = as_array(x, np.float32), np.empty(rows.stop - rows.start, np.float32)
    kernels.nearby(stored, rows.start, contexts, relevance.numpy(), distances, sums)
    return torch.from_numpy(sums)
