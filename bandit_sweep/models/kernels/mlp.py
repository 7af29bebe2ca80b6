"""The MLP's forward pass, gradient and Adam steps, a model at a time, with all of it in the CPU's cache.

A batch is sorted by arm, so each arm's block of weights meets a contiguous run of rows and the
zero-padded disjoint vectors are never built. Parameters are laid out as in `MLPNetwork`.

Kernels take `layout` = (features, width, hidden layers, first layer's blocks, outputs, bias), and two scratch
arrays whose sizes `scratch_sizes` gives.
"""

from typing import Any, NamedTuple

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper, inlined
from bandit_sweep.models.kernels.simd import VECTOR, address, at, dot, load, multiply_add, product, store

Layout = tuple[int, int, int, int, int, int]

CHUNK = 128  # rows scored at a time
ZERO, ONE, NO_FLOOR = np.float32(0), np.float32(1), np.float32(-np.inf)
TINY = np.float32(1e-15)  # smaller numbers are flushed: their squares are denormal, and slow on many CPUs


class Rows(NamedTuple):
    """A `Batch` as contiguous arrays. An optional part that is absent is an empty array."""

    x: Array
    rows: Array
    arms: Array
    targets: Array
    heads: Array
    keep: Array
    lowest: Array
    highest: Array


class Work(NamedTuple):
    """One batch on its way through one model. Its rows are sorted by arm."""

    features: int
    width: int
    depth: int
    blocks: int
    outputs: int
    bias: int
    size: int
    order: Pointer  # [size]: where each sorted row stood in the batch
    ends: Pointer  # [arms + 1]: arm a's rows are ends[a] .. ends[a + 1]
    x: Pointer  # [size, features]
    hidden: Pointer  # [depth, size, width]
    delta: Pointer  # [depth, size, width]
    errors: Pointer  # [size]
    spare: Pointer  # [max(size, width), width] and [size, max(features, width)]
    zeros: Pointer  # [width + VECTOR]
    one: Pointer  # a single 1: the input that a bias multiplies


def scratch_sizes(layout: Layout, size: int) -> tuple[int, int]:
    features, width, depth, blocks, outputs, _ = layout
    floats = (1 + width + VECTOR) + size * (features + 2 * depth * width + 1 + max(features, width))
    return floats + max(size, width) * width, size + max(blocks, outputs) + 2


@helper
def _work(layout: Layout, size: int, floats: Array, integers: Array) -> Work:
    features, width, depth, _, _, _ = layout
    hidden = address(floats)
    delta = at(hidden, depth * size * width)
    spare = at(delta, depth * size * width)
    x = at(spare, max(size, width) * width + size * max(features, width))
    errors = at(x, size * features)
    zeros = at(errors, size)
    for j in range(width + VECTOR):
        zeros[j] = ZERO
    zeros[width + VECTOR] = ONE
    order, one = address(integers), at(zeros, width + VECTOR)
    return Work(*layout, size, order, at(order, size), x, hidden, delta, errors, spare, zeros, one)


@inlined
def _dot(a: Pointer, b: Pointer, count: int) -> np.float32:
    if count == VECTOR:
        return dot(load(a), load(b))
    total = ZERO
    whole = count - count % VECTOR
    for start in range(0, whole, VECTOR):
        total += dot(load(at(a, start)), load(at(b, start)))
    for j in range(whole, count):
        total += a[j] * b[j]
    return total


@inlined
def _copy(into: Pointer, source: Pointer, count: int, scale: np.float32, zeros: Pointer) -> None:
    if count < VECTOR:
        for j in range(count):
            into[j] = scale * source[j]
        return
    last = count - VECTOR  # the last vector may overlap the one before
    for j in range(0, last, VECTOR):
        store(at(into, j), multiply_add(scale, load(at(source, j)), load(zeros)))
    store(at(into, last), multiply_add(scale, load(at(source, last)), load(zeros)))


@helper
def _layer(w: Work, depth: int) -> tuple[int, int, int, Pointer]:
    """A layer's start in the parameters, its blocks, its number of inputs, and those inputs."""
    if depth == 0:
        return 0, w.blocks, w.features, w.x
    start = (w.blocks * (w.features + w.bias) + (depth - 1) * (w.width + w.bias)) * w.width
    return start, w.outputs if depth == w.depth else 1, w.width, at(w.hidden, (depth - 1) * w.size * w.width)


@helper
def _rows_of(w: Work, block: int, blocks: int) -> tuple[int, int]:
    """The first sorted row that meets a block, and how many do."""
    return (0, w.size) if blocks == 1 else (w.ends[block], w.ends[block + 1] - w.ends[block])


@helper
def _gather(w: Work, x: Pointer, rows: Pointer, arms: Pointer) -> None:
    count = max(w.blocks, w.outputs)
    ends = w.ends
    if count == 1:
        for i in range(w.size):
            w.order[i] = i
    else:  # a counting sort
        for arm in range(count + 2):
            ends[arm] = 0
        for i in range(w.size):
            ends[arms[i] + 2] += 1
        for arm in range(count):
            ends[arm + 2] += ends[arm + 1]
        for i in range(w.size):
            w.order[ends[arms[i] + 1]] = i
            ends[arms[i] + 1] += 1
    for i in range(w.size):
        _copy(at(w.x, i * w.features), at(x, rows[w.order[i]] * w.features), w.features, ONE, w.zeros)


@helper
def _apply(
    w: Work, params: Pointer, depth: int, inputs: Pointer, results: Pointer, floor: np.float32
) -> None:
    start, blocks, count, _ = _layer(w, depth)
    for block in range(blocks):
        first, rows = _rows_of(w, block, blocks)
        matrix = at(params, start + block * (count + w.bias) * w.width)
        bias = at(matrix, count * w.width) if w.bias else w.zeros
        shape = (rows, count, w.width)
        product(
            at(results, first * w.width), at(inputs, first * count), (count, 1), matrix, shape, bias, floor
        )


@helper
def _drop(w: Work, units: Pointer, keep: Pointer, depth: int) -> None:
    for i in range(w.size):
        multipliers = at(keep, (w.order[i] * w.depth + depth) * w.width)
        for j in range(w.width):
            units[i * w.width + j] *= multipliers[j]


class Extras(NamedTuple):
    """A batch's optional parts, from its first row on."""

    has_targets: bool
    has_heads: bool
    has_keep: bool
    targets: Pointer
    heads: Pointer
    keep: Pointer
    lowest: np.float32  # f is clamped between these
    highest: np.float32


@helper
def _extras(w: Work, batch: Rows, model: int, first: int) -> Extras:
    lowest, highest = batch.lowest, batch.highest
    bounded = lowest.size > 0 and lowest[model, 0] < highest[model, 0]
    return Extras(
        batch.targets.size > 0,
        batch.heads.size > 0,
        batch.keep.size > 0,
        at(address(batch.targets), first),
        at(address(batch.heads), first * w.width),
        at(address(batch.keep), first * w.depth * w.width),
        lowest[model, 0] if bounded else NO_FLOOR,
        highest[model, 0] if bounded else -NO_FLOOR,
    )


@helper
def _forward(w: Work, params: Pointer, extras: Extras) -> None:
    """Fills `w.hidden`, and leaves f in `w.errors`."""
    for depth in range(w.depth):
        units = at(w.hidden, depth * w.size * w.width)
        _apply(w, params, depth, _layer(w, depth)[3], units, ZERO)
        if extras.has_keep:
            _drop(w, units, extras.keep, depth)
    start, outputs, _, last = _layer(w, w.depth)
    for output in range(outputs):
        first, rows = _rows_of(w, output, outputs)
        head = at(params, start + output * (w.width + w.bias))
        bias = head[w.width] if w.bias and not extras.has_heads else ZERO
        for i in range(first, first + rows):
            weights = at(extras.heads, w.order[i] * w.width) if extras.has_heads else head
            w.errors[i] = _dot(at(last, i * w.width), weights, w.width) + bias


@helper
def _backward(w: Work, params: Pointer, extras: Extras) -> None:
    """Fills `w.delta`, from the derivatives by f in `w.errors`."""
    for depth in range(w.depth - 1, -1, -1):
        delta = at(w.delta, depth * w.size * w.width)
        start, blocks, _, units = _layer(w, depth + 1)
        if depth == w.depth - 1:
            for output in range(blocks):
                first, rows = _rows_of(w, output, blocks)
                head = at(params, start + output * (w.width + w.bias))
                for i in range(first, first + rows):
                    weights = at(extras.heads, w.order[i] * w.width) if extras.has_heads else head
                    _copy(at(delta, i * w.width), weights, w.width, w.errors[i], w.zeros)
        else:
            for j in range(w.width):
                for k in range(w.width):
                    w.spare[j * w.width + k] = params[start + k * w.width + j]
            above = at(delta, w.size * w.width)
            product(delta, above, (w.width, 1), w.spare, (w.size, w.width, w.width), w.zeros, NO_FLOOR)
        for i in range(w.size * w.width):
            delta[i] *= ONE if units[i] > 0 else ZERO
        if extras.has_keep:
            _drop(w, delta, extras.keep, depth)


@helper
def _gradient(w: Work, params: Pointer, extras: Extras, gradient: Pointer) -> None:
    _forward(w, params, extras)
    share = ONE / np.float32(w.size)
    for i in range(w.size):
        f = w.errors[i]
        f = extras.lowest if f < extras.lowest else extras.highest if f > extras.highest else f  # keeps NaN
        w.errors[i] = share * (f - extras.targets[w.order[i]]) if extras.has_targets else share
    _backward(w, params, extras)
    for depth in range(w.depth):
        start, blocks, count, inputs = _layer(w, depth)
        for block in range(blocks):
            first, rows = _rows_of(w, block, blocks)
            matrix = at(gradient, start + block * (count + w.bias) * w.width)
            delta = at(w.delta, (depth * w.size + first) * w.width)
            x, bias = at(inputs, first * count), at(matrix, count * w.width)
            product(matrix, x, (1, count), delta, (count, rows, w.width), w.zeros, NO_FLOOR)
            product(bias, w.one, (0, 0), delta, (w.bias, rows, w.width), w.zeros, NO_FLOOR)
    start, outputs, _, last = _layer(w, w.depth)
    for output in range(outputs):
        first, rows = _rows_of(w, output, outputs)
        rows = 0 if extras.has_heads else rows
        head, errors = at(gradient, start + output * (w.width + w.bias)), at(w.errors, first)
        product(head, errors, (0, 1), at(last, first * w.width), (1, rows, w.width), w.zeros, NO_FLOOR)
        if w.bias:
            total = ZERO
            for i in range(rows):
                total += errors[i]
            head[w.width] = total


@helper
def _load(
    layout: Layout, scratch: Any, batch: Rows, model: int, first: int, size: int
) -> tuple[Work, Extras]:
    """Gather `size` of a model's rows, from its `first`."""
    w = _work(layout, size, scratch[0], scratch[1])
    lane = model // (len(batch.rows) // len(batch.x))
    offset = model * batch.rows.shape[1] + first
    x = at(address(batch.x), lane * batch.x.shape[1] * w.features)
    _gather(w, x, at(address(batch.rows), offset), at(address(batch.arms), offset))
    return w, _extras(w, batch, model, offset)


@Kernel
def evaluate(layout: Layout, scratch: Any, params: Array, batch: Rows, values: Array, hidden: Array) -> None:
    """f into `values` [models, size] and, unless it is empty, z into `hidden` [models, size, width]."""
    models, size = values.shape
    for model in range(models):
        for first in range(0, size, CHUNK):
            w, extras = _load(layout, scratch, batch, model, first, min(CHUNK, size - first))
            _forward(w, at(address(params), model * params.shape[1]), extras)
            last = _layer(w, w.depth)[3]
            for i in range(w.size):
                row = model * size + first + w.order[i]
                address(values)[row] = w.errors[i]
                if hidden.size:
                    _copy(at(address(hidden), row * w.width), at(last, i * w.width), w.width, ONE, w.zeros)


@Kernel
def every_output(layout: Layout, scratch: Any, params: Array, batch: Rows, values: Array) -> None:
    """All the outputs of a network that has one an arm, into `values` [models, size, outputs]."""
    models, size, outputs = values.shape
    for model in range(models):
        weights = at(address(params), model * params.shape[1])
        for first in range(0, size, CHUNK):
            w, extras = _load(layout, scratch, batch, model, first, min(CHUNK, size - first))
            _forward(w, weights, extras)
            start, _, _, last = _layer(w, w.depth)
            for i in range(w.size):
                into = at(address(values), (model * size + first + w.order[i]) * outputs)
                for output in range(outputs):
                    head = at(weights, start + output * (w.width + w.bias))
                    into[output] = _dot(at(last, i * w.width), head, w.width) + (
                        head[w.width] if w.bias else ZERO
                    )


@Kernel
def evaluate_with_variance(
    layout: Layout, scratch: Any, params: Array, batch: Rows, variances: Array, results: Array
) -> None:
    """f into `results[0]`, and sum(g^2 * variances) into `results[1]`, each [models, size]."""
    _, models, size = results.shape
    for model in range(models):
        weights = at(address(params), model * params.shape[1])
        scales = at(address(variances), model * params.shape[1])
        for first in range(0, size, CHUNK):
            w, extras = _load(layout, scratch, batch, model, first, min(CHUNK, size - first))
            values = at(address(results), model * size + first)
            spread = at(values, models * size)
            _forward(w, weights, extras)
            for i in range(w.size):
                values[w.order[i]] = w.errors[i]
                spread[i] = ZERO
                w.errors[i] = ONE
            _backward(w, weights, extras)
            squares = at(w.spare, max(w.size, w.width) * w.width)
            for depth in range(w.depth + 1):
                start, blocks, count, inputs = _layer(w, depth)
                for i in range(w.size * count):
                    squares[i] = inputs[i] * inputs[i]
                if depth < w.depth:
                    _apply(w, scales, depth, squares, w.spare, NO_FLOOR)
                    delta = at(w.delta, depth * w.size * w.width)
                    for i in range(w.size * w.width):
                        delta[i] *= delta[i]
                    for i in range(w.size):
                        spread[w.order[i]] += _dot(at(w.spare, i * w.width), at(delta, i * w.width), w.width)
                    continue
                for output in range(blocks):
                    row, rows = _rows_of(w, output, blocks)
                    head = at(scales, start + output * (w.width + w.bias))
                    for i in range(row, row + rows):
                        bias = head[w.width] if w.bias else ZERO
                        spread[w.order[i]] += _dot(at(squares, i * w.width), head, w.width) + bias


@Kernel
def gradient(layout: Layout, scratch: Any, params: Array, batch: Rows, gradients: Array) -> None:
    models, count = params.shape
    for model in range(models):
        w, extras = _load(layout, scratch, batch, model, 0, batch.rows.shape[1])
        _gradient(w, at(address(params), model * count), extras, at(address(gradients), model * count))


@Kernel
def adam(
    layout: Layout,
    scratch: Any,
    state: Any,
    batch: Rows,
    slope: Array,
    rates: Array,
    penalties: Array,
    taken: int,
    constants: Any,
) -> None:
    """An Adam step for each of `rates`, on consecutive parts of the batch, after `taken` earlier steps.

    `state` is (params, first moments, second moments, the penalty's centre), and `slope` is scratch.
    `rates` is [models or 1, steps] and `penalties` is [models or 1].
    """
    models, count = state[0].shape
    steps = rates.shape[1]
    size = batch.rows.shape[1] // steps
    beta1, beta2, epsilon = np.float32(constants[0]), np.float32(constants[1]), np.float32(constants[2])
    gain1, gain2 = np.float32(1 - constants[0]), np.float32(1 - constants[1])
    slopes = address(slope)
    for model in range(models):
        params, first = at(address(state[0]), model * count), at(address(state[1]), model * count)
        second, centre = at(address(state[2]), model * count), at(address(state[3]), model * count)
        penalty = np.float32(penalties[model % len(penalties)])
        for step in range(steps):
            w, extras = _load(layout, scratch, batch, model, step * size, size)
            _gradient(w, params, extras, slopes)
            rate = np.float32(rates[model % len(rates), step] / (1 - constants[0] ** float(taken + step + 1)))
            unbias = np.float32((1 - constants[1] ** float(taken + step + 1)) ** -0.5)
            for i in range(count):
                g = slopes[i] + penalty * (params[i] - centre[i])
                g = ZERO if abs(g) < TINY else g
                mean = beta1 * first[i] + gain1 * g
                square = beta2 * second[i] + gain2 * g * g
                moved = params[i] - rate * mean / (np.sqrt(square) * unbias + epsilon)
                first[i] = ZERO if abs(mean) < TINY else mean
                second[i] = TINY * TINY if square < TINY * TINY else square
                params[i] = ZERO if abs(moved) < TINY else moved
