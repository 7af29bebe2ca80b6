"""Fits the map that centres vectors, cuts them to their principal components, and scales them as a whole.

Components are never whitened: that would make the weakest, which are mostly noise, as loud as the strongest.
"""

import base64
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.data import limits

LENGTH = 0.5  # the root mean square of an encoded vector's length, over the training rows
_OUTLYING = 5  # times the upper quartile of the distances from the middle
_SAMPLE = 256  # about so many rows give the middle
_NEGLIGIBLE = 1e-10  # of the first component's variance: such a one is the rounding of a float32


Blocks = Iterator[tuple[slice, NDArray[np.float64]]]  # a few megabytes each, with its place among the rows


class Projection(NamedTuple):
    mean: NDArray[np.float64]
    axes: NDArray[np.float32] | None  # [components, numbers]; None if every number is kept as it is
    scale: float  # 0 if the vectors were all alike
    longest: float  # of training's encoded vectors, once the outliers are drawn in; rounded up

    @classmethod
    def fit(cls, vectors: NDArray[Any], codes: NDArray[Any], components: int | None) -> Self:
        """To the rows whose `codes` index the `vectors`. Uses no reward, so it may see the whole file."""
        used, counts = np.unique(codes[codes >= 0], return_counts=True)
        shares = counts / counts.sum()
        middle = np.median(vectors[used[:: len(used) // _SAMPLE + 1]].astype(np.float64), 0)
        kept = _kept_of_distances(vectors, used, middle)

        def winsorised(less: Any) -> Blocks:
            blocks = _centred(vectors, used, middle)
            return ((part, block * kept[part, None] - less) for part, block in blocks)

        shift = np.sum([shares[part] @ block for part, block in winsorised(0.0)], 0)
        mean = middle + shift
        is_cut = components is not None and components < len(mean)
        axes = _principal_axes(winsorised(shift), shares, len(mean), components or 0) if is_cut else None
        blocks = (block if axes is None else block @ axes.T for _, block in winsorised(shift))
        squares = np.concatenate([np.square(block).sum(1) for block in blocks])
        scale = LENGTH / math.sqrt(shares @ squares) if squares.any() else 0.0
        return cls(mean, axes, scale, math.ceil(10 * scale * math.sqrt(squares.max())) / 10)

    @property
    def width(self) -> int:
        return len(self.mean if self.axes is None else self.axes)

    def apply(self, vectors: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.float64]:
        """[rows, width]"""
        encoded = np.empty((len(rows), self.width))
        for part, block in _centred(vectors, rows, self.mean):
            encoded[part] = self.scale * (block if self.axes is None else block @ self.axes.T)
        return encoded

    def as_json(self) -> dict[str, Any]:
        """As lists of numbers, the axes would take longer to load than all the rest of a policy."""
        axes = None if self.axes is None else base64.b64encode(self.axes.astype("<f4").tobytes()).decode()
        return self._asdict() | {"mean": self.mean.tolist(), "axes": axes}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        mean, axes = np.array(stored["mean"]), stored["axes"]
        axes = axes and np.frombuffer(base64.b64decode(axes), "<f4").reshape(-1, len(mean))
        return cls(mean, axes, stored["scale"], stored["longest"])


def _kept_of_distances(vectors: NDArray[Any], rows: NDArray[Any], middle: NDArray[Any]) -> NDArray[Any]:
    """For each row, the share of its distance from the `middle` that it keeps.

    Outliers are drawn in, or one bad row would set the scale for all.
    """
    distances = np.concatenate(
        [np.linalg.norm(block, axis=1) for _, block in _centred(vectors, rows, middle)]
    )
    radius = _OUTLYING * np.quantile(distances[distances > 0], 0.75) if distances.any() else 1.0
    return np.asarray(radius / np.maximum(distances, radius))


def _centred(vectors: NDArray[Any], rows: NDArray[Any], centre: NDArray[np.float64]) -> Blocks:
    step = limits.BATCH_CELLS // len(centre)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        yield part, np.subtract(vectors[rows[part]], centre, order="C")


def _principal_axes(centred: Blocks, shares: NDArray[Any], numbers: int, most: int) -> NDArray[np.float32]:
    """Fewer than the `most` if the vectors span fewer directions, but at least one, which may be all 0."""
    from scipy.linalg import blas, eigh  # slow to import

    blocks = (np.sqrt(shares[part, None]) * block for part, block in centred)
    few = np.concatenate(list(blocks)) if len(shares) < numbers else None
    if few is None:
        products = np.zeros((numbers, numbers), order="F")
        for block in blocks:
            products = blas.dsyrk(1.0, block.T, 1.0, products, lower=True, overwrite_c=True)
    else:  # The rows' own products have the covariance's eigenvalues, in a smaller matrix.
        products = (few @ few.T).T
    size = len(products)
    variances, directions = eigh(products, subset_by_index=(max(size - most, 0), size - 1), overwrite_a=True)
    if variances[-1] <= 0:
        return np.zeros((1, numbers), np.float32)
    axes = directions.T[variances > _NEGLIGIBLE * variances[-1]][::-1]
    axes = axes if few is None else axes @ few
    axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(1, keepdims=True), 1))
    return np.ascontiguousarray(signs * axes, np.float32)
