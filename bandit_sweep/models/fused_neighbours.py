"""The search for neighbours on the CPU, in float32, by a Numba kernel."""

from torch import Tensor, float32, float64, int64

from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import neighbours as kernels
from bandit_sweep.models.kernels.tensors import empty, ready, scratch_for
from bandit_sweep.models.neighbours import latest_rows


def nearby(history: History, x: Tensor, relevance: Tensor, arms: int) -> Tensor:
    rows, (lanes, events, features) = latest_rows(history), x.shape
    stored = ready(history.x, float32), ready(history.arms, int64), ready(history.rewards, float32)
    x, relevance, count = ready(x, float32), ready(relevance, float32), rows.stop - rows.start
    distances, sums = scratch_for(4 * count), empty((2, lanes, events, arms), float64)
    kernels.nearby(
        (lanes, events, features, arms),
        tuple(map(Tensor.data_ptr, stored)),
        (history.arms.shape[1], rows.start, count),
        *map(Tensor.data_ptr, (x, relevance, distances, sums)),
    )
    return sums
