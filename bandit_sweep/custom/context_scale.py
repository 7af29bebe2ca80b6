"""Puts a user's contexts of any units on the scale for which the agents' defaults were chosen.

Contexts that are of about unit size throughout get no scale. In any other, the numbers are standardised as a
table's are, so that their units no longer matter.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.features.kind import Coding, Column
from bandit_sweep.features.scalars import Number

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# docs/own-environment.md states these.
_LARGEST_SIZE = 5  # a root mean square
_LEAST_DEVIATION, _LEAST_RANGE = 0.1, 0.5  # A feature is too small if it is under both.
_LARGEST_OFFSET = 10  # deviations
_VECTOR_FEATURES = 16  # So many small features of a like size are taken for a vector.

_LEAST_LENGTH = 0.25  # of such a vector, about its mean
_LIKE_SIZE = 30  # The usual deviation in a vector is at most so many times a member's.
_EMBEDDING_FEATURES = 100  # A vector so long may have dead dimensions, which must not be blown up.
_RANKED_SAMPLE = 256  # contexts. The smaller sample of very wide ones says little about their tails.
_BRIGHT = 0.99  # the quantile of a channel that becomes 1, so that a few hot pixels do not darken the rest
_AS_A_TABLE = Coding(coding="one_hot", scaling="robust", intercept=False)


@dataclass(frozen=True)
class ContextScale:
    centre: Floats  # These two broadcast against one context.
    spread: Floats
    ranks: dict[int, tuple[Floats, Floats]] = field(default_factory=dict)  # by feature: knots, normal scores
    adds_intercept: bool = False  # A linear fit to centred features needs one, where raw ones may not have.

    def shape_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """What becomes of a context's shape."""
        return (*shape[:-1], shape[-1] + self.adds_intercept)

    def __call__(self, x: NDArray[Any]) -> NDArray[np.float32]:
        """`x` is [contexts, *shape]. It is centred in float64, as float32 rounds a Unix time to minutes."""
        scaled = np.ones(self.shape_of(x.shape), np.float32)
        np.divide(x - self.centre, self.spread, out=scaled[..., : x.shape[-1]], casting="same_kind")
        for feature, ranks in self.ranks.items():
            scaled[:, feature] = np.interp(x[:, feature], *ranks)
        return scaled


def scale_of(sample: Floats) -> ContextScale | None:
    """For contexts like these: [contexts, features], or [contexts, channels, height, width]."""
    return _of_features(sample) if sample.ndim == 2 else _of_images(sample)


class _Sizes(NamedTuple):
    """Of each column."""

    mean: Floats
    deviation: Floats
    range: Floats

    @classmethod
    def of(cls, x: Floats) -> Self:
        return cls(x.mean(0), x.std(0), np.ptp(x, axis=0))

    @property
    def size(self) -> Floats:
        return np.hypot(self.mean, self.deviation)

    @property
    def is_constant(self) -> Flags:
        """But for rounding: float32's in a number of about 1, and float64's in one that may be a time."""
        return self.range <= self.size * np.where(self.size > _LARGEST_SIZE, 1e-13, 1e-6)

    @property
    def is_raw(self) -> Flags:
        is_small = (self.deviation < _LEAST_DEVIATION) & (self.range < _LEAST_RANGE)
        is_far = np.abs(self.mean) > _LARGEST_OFFSET * self.deviation
        return (self.size > _LARGEST_SIZE) | ((is_small | is_far) & ~self.is_constant)


def _of_features(x: Floats) -> ContextScale | None:
    sizes = _Sizes.of(x)
    is_constant, is_flag = sizes.is_constant, ((x == 0) | (x == 1)).all(0)
    is_kept = is_flag | _in_a_vector(sizes, among=~(is_constant | is_flag))
    if not (sizes.is_raw & ~is_kept).any():
        return None
    is_intercept, is_number = is_constant & (sizes.mean != 0), ~(is_constant | is_kept)
    filled = np.count_nonzero(x, axis=0)
    # One that is mostly 0, such as a block of features that belongs to one arm, keeps its zeros.
    is_sparse = is_number & (2 * filled <= len(x))
    centre = np.where(is_number & ~is_sparse, sizes.mean, 0)
    size_if_filled = sizes.size * np.sqrt(len(x) / filled.clip(min=1))
    spread = np.select([is_intercept, is_sparse, is_number], [sizes.mean, size_if_filled, sizes.deviation], 1)
    ranks, has_outliers = {}, np.abs(x - sizes.mean).max(0) > 3 * sizes.deviation
    for feature in np.flatnonzero(is_number & has_outliers & (len(x) >= _RANKED_SAMPLE)).tolist():
        values = x[:, feature]
        if (not is_sparse[feature] or _ranks(values[values != 0])) and (found := _ranks(values)):
            ranks[feature] = found
    return ContextScale(centre, spread, ranks, adds_intercept=not is_intercept.any())


def _in_a_vector(sizes: _Sizes, among: Flags) -> Flags:
    """The features that are small only because many share a length of about 1, as in an embedding."""
    small = among & (sizes.size <= 1) & (sizes.deviation < 0.5)
    length = np.linalg.norm(sizes.deviation[small])
    alike = small & (_LIKE_SIZE * sizes.deviation * np.sqrt(small.sum()) > length)
    if length < _LEAST_LENGTH or alike.sum() < _VECTOR_FEATURES:
        return np.zeros_like(small)
    return small if alike.sum() >= _EMBEDDING_FEATURES else alike


def _ranks(values: Floats) -> tuple[Floats, Floats] | None:
    """The knots and normal scores of a table's column of these values, if it has heavy tails."""
    number = Number("feature")
    number.fit(Column(number.name, values), _AS_A_TABLE)
    return (np.array(number.knots), np.array(number.scores)) if number.knots else None


def _of_images(images: Floats) -> ContextScale | None:
    """Each channel runs from 0 to about 1. It is not centred, as an image has no place for an intercept."""
    pixels = np.moveaxis(images, 1, 0).reshape(images.shape[1], -1).T
    sizes = _Sizes.of(pixels)
    length = np.linalg.norm(sizes.deviation) * np.sqrt(images[0, 0].size)
    has_unit_length = _LEAST_LENGTH <= length <= 1.25 and sizes.size.max() <= 1
    if has_unit_length or not sizes.is_raw.any():
        return None
    centre = np.where(sizes.is_constant, 0, np.clip(0, pixels.min(0), pixels.max(0)))
    distances = np.abs(pixels - centre).T
    spread = np.array([np.quantile(one[one > 0], _BRIGHT) if one.any() else 1 for one in distances])
    return ContextScale(centre[:, None, None], spread[:, None, None])
