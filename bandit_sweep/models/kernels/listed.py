"""The features of stored rows whose non-zero entries are listed, as by `NonzeroEntries`."""

from bandit_sweep.models.kernels import grouped, passes
from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper
from bandit_sweep.models.kernels.passes import ZERO, Layout, Rows, Work
from bandit_sweep.models.kernels.simd import (
    VECTOR,
    address,
    at,
    at_least,
    floats_at,
    integers_at,
    load,
    multiply_add,
    store,
)


@helper
def _first_layer(net: Layout, w: Work, params: Pointer, places: Pointer, values: Pointer, slots: int) -> None:
    """Four rows at a time, so that their sums overlap. The last is repeated where fewer are left."""
    width, last = net.width, w.size - 1
    bias = at(params, net.features * width) if net.bias else w.constants
    for column in range(0, width, VECTOR):
        j = min(column, width - VECTOR)  # the last vector may overlap the one before
        b = at(params, j)
        for i0 in range(0, w.size, 4):
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            c0 = c1 = c2 = c3 = load(at(bias, j))
            for slot in range(slots):
                k0, k1, k2, k3 = i0 * slots + slot, i1 * slots + slot, i2 * slots + slot, i3 * slots + slot
                c0 = multiply_add(values[k0], load(at(b, places[k0] * width)), c0)
                c1 = multiply_add(values[k1], load(at(b, places[k1] * width)), c1)
                c2 = multiply_add(values[k2], load(at(b, places[k2] * width)), c2)
                c3 = multiply_add(values[k3], load(at(b, places[k3] * width)), c3)
            for i, total in ((i0, c0), (i1, c1), (i2, c2), (i3, c3)):
                store(at(w.hidden, i * width + j), at_least(total, ZERO))


@Kernel
def feature_moments(
    net: Layout,
    scratch: int,
    batch: Rows,
    params: int,
    count: int,
    moments: tuple[Array, ...],
    places: Array,
    values: Array,
) -> None:
    """As `mlp.feature_moments`, to the bit, for a first layer of one block and at least a vector's width."""
    slots = places.shape[2]
    for model in range(batch.models):
        weights = at(floats_at(params), model * net.parameters)
        for start in range(0, count, grouped.ROWS_AT_ONCE):
            w = passes.gather(net, scratch, batch, model, start, min(grouped.ROWS_AT_ONCE, count - start))
            first = w.first * slots
            _first_layer(net, w, weights, at(address(places), first), at(address(values), first), slots)
            z = w.hidden
            for depth in range(1, net.depth):
                inputs, z = z, at(z, w.size * net.width)
                passes.apply(net, w, weights, depth, inputs, z, ZERO)
            rewards, arms = at(floats_at(batch.targets), w.first), at(integers_at(batch.arms), w.first)
            grouped.add_moments(z, rewards, arms, w.size, model, moments)
