"""One batch's way through one MLP, forwards and backwards, with all of it in the CPU's cache.

A batch is sorted by arm, so each arm's block of weights meets a contiguous run of rows and the
zero-padded disjoint vectors are never built. Parameters are laid out as in `MLPNetwork`.
"""

from typing import NamedTuple

import numpy as np

from bandit_sweep.models.kernels import sparse
from bandit_sweep.models.kernels.compiler import Pointer, helper, inlined
from bandit_sweep.models.kernels.grouped import sort_by_group
from bandit_sweep.models.kernels.product import product, sum_rows, transpose
from bandit_sweep.models.kernels.simd import (
    VECTOR,
    at,
    floats_at,
    integers_at,
    load,
    load_first,
    multiply_add,
    prefetch,
    repeated,
    store,
    sum_of,
    times,
    where_positive,
    zeros_for,
)
from bandit_sweep.models.kernels.sparse import WORD, words

ZERO, ONE, NO_FLOOR = np.float32(0), np.float32(1), np.float32(-np.inf)
_LINES_AT_ONCE = 24  # of the cache, that a CPU can wait for


class Layout(NamedTuple):
    features: int
    width: int
    depth: int  # hidden layers
    blocks: int  # of the first layer
    outputs: int
    bias: int
    parameters: int
    marked_from: int  # a layer with so many inputs or more may skip those that are zero


class Rows(NamedTuple):
    """A `Batch`, as the addresses of its contiguous tensors. That of an absent one is 0.

    Without `rows`, it is every stored row in order.
    """

    lanes: int
    stored: int
    models: int
    size: int
    x: int
    rows: int
    arms: int
    targets: int
    heads: int
    keep: int
    lowest: int
    highest: int
    logistic: int = 0


class Work(NamedTuple):
    """Some of one model's rows, sorted by arm, and the room for their activations."""

    size: int
    first: int  # where they start in the batch's tensors
    order: Pointer  # [size]: where each sorted row stood, counting from `first`
    ends: Pointer  # [arms + 1]: arm a's rows are ends[a] .. ends[a + 1]
    coming: Pointer  # how many of the next rows `read_ahead` has yet to ask for, then their addresses
    x: Pointer  # [size, features]
    is_sparse: Pointer  # [depth + 1]: whether a layer's inputs have marks; see `sparse.py`
    marks: Pointer  # each layer's in turn, then room to transpose some
    hidden: Pointer  # [depth, size, width]
    delta: Pointer  # [depth, size, width]
    errors: Pointer  # [size]
    spare: Pointer  # [max(size, width), width] and [size, max(features, width)]
    constants: Pointer  # `width` zeros, then the 1 that a bias multiplies


def scratch_bytes(net: Layout, size: int) -> int:
    """What `gather` lays out."""
    floats = size * (2 * net.depth * net.width + max(net.features, net.width) + net.features + 1)
    floats += (max(size, net.width) + 1) * net.width + 2 * VECTOR
    marks = size * (net.features // WORD + net.depth * (net.width // WORD + 1) + 2) + 2 * WORD
    return 4 * floats + 8 * (3 * size + max(net.blocks, net.outputs) + net.depth + marks + 5)


@helper
def gather(net: Layout, scratch: int, batch: Rows, model: int, start: int, size: int) -> Work:
    """`size` of a model's rows, from its row `start`."""
    features, width, groups = net.features, net.width, max(net.blocks, net.outputs)
    to_delta = net.depth * size * width
    to_x = 2 * to_delta + max(size, width) * width + size * max(features, width)
    to_errors = to_x + size * features + VECTOR  # a row is copied as whole vectors
    hidden = floats_at(scratch)
    x, constants = at(hidden, to_x), at(hidden, to_errors + size)
    for j in range(width):
        constants[j] = ZERO
    constants[width] = ONE
    order = integers_at(scratch + (to_errors + size + width + 2) // 2 * 8)
    rows, coming, ends = at(order, size), at(order, 2 * size), at(order, 3 * size + 1)
    is_sparse, marks = at(ends, groups + 2), at(ends, groups + net.depth + 3)

    first, lane = model * batch.size + start, model // (batch.models // batch.lanes)
    stored, given = at(floats_at(batch.x), lane * batch.stored * features), at(integers_at(batch.rows), first)
    sort_by_group(at(integers_at(batch.arms), first), size, groups, order, ends)
    consecutive = not batch.rows and groups == 1
    if not consecutive:
        for i in range(size):
            rows[i] = given[order[i]] if batch.rows else start + order[i]
        run = 1
        while run < size and rows[run] == rows[0] + run:
            run += 1
        consecutive, start = run == size, rows[0]
    if consecutive:
        x = at(stored, start * features)
    elif features < VECTOR:  # Each vector spills into the next row.
        for i in range(size):
            store(at(x, i * features), load_first(at(stored, rows[i] * features), features))
    else:
        for i in range(size):
            copy(at(x, i * features), at(stored, rows[i] * features), features)
    coming[0] = 0 if consecutive or not batch.rows else min(size, batch.models * batch.size - first - size)
    next_lane = (first + size) // batch.size // (batch.models // batch.lanes)
    for i in range(coming[0]):
        coming[i + 1] = batch.x + 4 * (next_lane * batch.stored + given[size + i]) * features
    is_sparse[0] = features >= net.marked_from and sparse.mark(marks, x, size, features)
    for depth in range(net.depth):
        is_sparse[depth + 1] = False
    delta, spare, errors = at(hidden, to_delta), at(hidden, 2 * to_delta), at(hidden, to_errors)
    return Work(
        size, first, order, ends, coming, x, is_sparse, marks, hidden, delta, errors, spare, constants
    )


@helper
def _ask_for(coming: Pointer, features: int) -> None:
    left, lines = coming[0], 0
    while left and lines < _LINES_AT_ONCE:
        row, last = floats_at(coming[left]), min(features, 8 * VECTOR) - 1
        for j in range(0, last, VECTOR):
            prefetch(at(row, j))
        prefetch(at(row, last))
        left, lines = left - 1, lines + last // VECTOR + 2
    coming[0] = left


@inlined
def read_ahead(net: Layout, w: Work) -> None:
    """Start to read a few of the next batch's rows. A step calls it between its parts, as rows that were all
    asked for at once would keep it waiting for memory."""
    if w.coming[0]:
        _ask_for(w.coming, net.features)


@inlined
def dot(a: Pointer, b: Pointer, count: int) -> np.float32:
    if count == VECTOR:
        return sum_of(multiply_add(load(a), load(b), zeros_for(a)))
    sums, whole = zeros_for(a), count - count % VECTOR
    for start in range(0, whole, VECTOR):
        sums = multiply_add(load(at(a, start)), load(at(b, start)), sums)
    total = sum_of(sums)
    for j in range(whole, count):
        total += a[j] * b[j]
    return total


@inlined
def copy(into: Pointer, source: Pointer, count: int) -> None:
    if count < VECTOR:
        for j in range(count):
            into[j] = source[j]
        return
    for start in range(0, count, VECTOR):
        j = min(start, count - VECTOR)  # the last vector may overlap the one before
        store(at(into, j), load(at(source, j)))


@inlined
def layer(net: Layout, w: Work, depth: int) -> tuple[int, int, int, Pointer]:
    """A layer's start in the parameters, its blocks, its number of inputs, and those inputs."""
    if depth == 0:
        return 0, net.blocks, net.features, w.x
    start = (net.blocks * (net.features + net.bias) + (depth - 1) * (net.width + net.bias)) * net.width
    inputs = at(w.hidden, (depth - 1) * w.size * net.width)
    return start, net.outputs if depth == net.depth else 1, net.width, inputs


@inlined
def marks_of(net: Layout, w: Work, depth: int) -> Pointer:
    """Those of a layer's inputs."""
    return at(w.marks, w.size * (words(net.features) + (depth - 1) * words(net.width)) if depth else 0)


@inlined
def rows_of(w: Work, block: int, blocks: int) -> tuple[int, int]:
    """The first sorted row that meets a block, and how many do."""
    return (0, w.size) if blocks == 1 else (w.ends[block], w.ends[block + 1] - w.ends[block])


@helper
def apply(
    net: Layout, w: Work, params: Pointer, depth: int, inputs: Pointer, results: Pointer, floor: np.float32
) -> None:
    start, blocks, count, _ = layer(net, w, depth)
    width = net.width
    for block in range(blocks):
        first, rows = rows_of(w, block, blocks)
        matrix, into = at(params, start + block * (count + net.bias) * width), at(results, first * width)
        bias = at(matrix, count * width) if net.bias else w.constants
        x, shape = (at(inputs, first * count), count, 1), (rows, count, width)
        if w.is_sparse[depth]:
            marks = at(marks_of(net, w, depth), first), w.size
            sparse.product((into, width), x, (matrix, width), bias, shape, marks, floor)
        else:
            product((into, width), x, (matrix, width), (bias, 0), shape, floor)


@helper
def _drop(net: Layout, w: Work, keep: int, units: Pointer, depth: int) -> None:
    for i in range(w.size):
        multipliers = at(floats_at(keep), ((w.first + w.order[i]) * net.depth + depth) * net.width)
        for j in range(net.width):
            units[i * net.width + j] *= multipliers[j]


@helper
def forward(net: Layout, w: Work, batch: Rows, params: Pointer) -> None:
    """Fills `w.hidden`."""
    for depth in range(net.depth):
        read_ahead(net, w)
        units = at(w.hidden, depth * w.size * net.width)
        apply(net, w, params, depth, layer(net, w, depth)[3], units, ZERO)
        if batch.keep:
            _drop(net, w, batch.keep, units, depth)
        if net.depth > 1 and net.width >= net.marked_from:
            w.is_sparse[depth + 1] = sparse.mark(marks_of(net, w, depth + 1), units, w.size, net.width)


@helper
def output(net: Layout, w: Work, heads: int, params: Pointer, inputs: Pointer) -> None:
    """The output layer on `inputs`, into `w.errors`. Any `heads` take its place."""
    start, outputs, width, _ = layer(net, w, net.depth)
    for block in range(outputs):
        first, rows = rows_of(w, block, outputs)
        head = at(params, start + block * (width + net.bias))
        bias = head[width] if net.bias and not heads else ZERO
        for i in range(first, first + rows):
            weights = at(floats_at(heads), (w.first + w.order[i]) * width) if heads else head
            w.errors[i] = dot(at(inputs, i * width), weights, width) + bias


@inlined
def _delta_of_last(delta: Pointer, units: Pointer, weights: Pointer, width: int, error: np.float32) -> None:
    if width < VECTOR:
        for j in range(width):
            delta[j] = error * weights[j] if units[j] > 0 else ZERO
        return
    for j in range(0, width - VECTOR, VECTOR):
        store(at(delta, j), where_positive(load(at(units, j)), times(error, load(at(weights, j)))))
    j = width - VECTOR  # The last vector may overlap the one before.
    store(at(delta, j), where_positive(load(at(units, j)), times(error, load(at(weights, j)))))


@helper
def backward(net: Layout, w: Work, batch: Rows, params: Pointer) -> None:
    """Fills `w.delta`, from the derivatives by f in `w.errors`."""
    for depth in range(net.depth - 1, -1, -1):
        read_ahead(net, w)
        start, blocks, width, units = layer(net, w, depth + 1)
        delta = at(w.delta, depth * w.size * width)
        if depth == net.depth - 1:
            for block in range(blocks):
                first, rows = rows_of(w, block, blocks)
                weights = at(params, start + block * (width + net.bias))
                for i in range(first, first + rows):
                    if batch.heads:
                        weights = at(floats_at(batch.heads), (w.first + w.order[i]) * width)
                    _delta_of_last(at(delta, i * width), at(units, i * width), weights, width, w.errors[i])
        else:
            transpose((w.spare, width), (at(params, start), width), width, width)
            above, shape = (at(delta, w.size * width), width, 1), (w.size, width, width)
            if w.is_sparse[depth + 2]:  # A unit that is zero has no delta.
                marks = marks_of(net, w, depth + 2), w.size
                sparse.product((delta, width), above, (w.spare, width), w.constants, shape, marks, NO_FLOOR)
            else:
                product((delta, width), above, (w.spare, width), (w.constants, 0), shape, NO_FLOOR)
            whole, ones = w.size * width // VECTOR * VECTOR, repeated(ONE)
            for i in range(0, whole, VECTOR):
                active = where_positive(load(at(units, i)), ones)  # Or LLVM makes a slow, masked store.
                store(at(delta, i), multiply_add(active, load(at(delta, i)), zeros_for(delta)))
            for i in range(whole, w.size * width):
                delta[i] *= ONE if units[i] > 0 else ZERO
        if batch.keep:
            _drop(net, w, batch.keep, delta, depth)


@helper
def loss_gradient(net: Layout, w: Work, batch: Rows, model: int, params: Pointer, gradient: Pointer) -> None:
    """Of the mean loss that `Batch.errors` defines."""
    top, outputs, width, last = layer(net, w, net.depth)
    forward(net, w, batch, params)
    read_ahead(net, w)
    output(net, w, batch.heads, params, last)
    read_ahead(net, w)
    lowest, highest = NO_FLOOR, -NO_FLOOR
    if (
        batch.lowest
        and not batch.logistic
        and floats_at(batch.lowest)[model] < floats_at(batch.highest)[model]
    ):
        lowest, highest = floats_at(batch.lowest)[model], floats_at(batch.highest)[model]
    share, targets = ONE / np.float32(w.size), at(floats_at(batch.targets), w.first)
    for i in range(w.size if batch.logistic and batch.targets else 0):
        w.errors[i] = ONE / (ONE + np.exp(-w.errors[i]))
    for i in range(w.size):
        f = w.errors[i]
        f = lowest if f < lowest else f  # in this form, NaN stays NaN
        f = highest if f > highest else f
        w.errors[i] = share * (f - targets[w.order[i]]) if batch.targets else share
    backward(net, w, batch, params)
    zeros, room = w.constants, marks_of(net, w, net.depth + 1)
    for depth in range(net.depth):
        read_ahead(net, w)
        start, blocks, count, inputs = layer(net, w, depth)
        for block in range(blocks):
            first, rows = rows_of(w, block, blocks)
            matrix = at(gradient, start + block * (count + net.bias) * width)
            delta = at(w.delta, (depth * w.size + first) * width)
            x, shape = at(inputs, first * count), (count, rows, width)
            if w.is_sparse[depth]:
                marks = at(marks_of(net, w, depth), first), w.size
                sparse.transposed_product(matrix, x, delta, zeros, shape, marks, room, NO_FLOOR)
            else:
                product((matrix, width), (x, 1, count), (delta, width), (zeros, 0), shape, NO_FLOOR)
            if net.bias:
                sum_rows(at(matrix, count * width), at(w.constants, width), 0, delta, rows, width)
    read_ahead(net, w)
    for block in range(outputs):
        first, rows = rows_of(w, block, outputs)
        rows = 0 if batch.heads else rows
        head, errors = at(gradient, top + block * (width + net.bias)), at(w.errors, first)
        sum_rows(head, errors, 1, at(last, first * width), rows, width)
        if net.bias:
            total = ZERO
            for i in range(rows):
                total += errors[i]
            head[width] = total
