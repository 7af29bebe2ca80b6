"""The MLP's values, gradients and Adam steps, a model at a time.

Tensors come as their addresses, as a NumPy view of one costs more than a small kernel's work. They are
contiguous float32, and 0 is one that is not wanted. `scratch` has `passes.scratch_bytes`.
"""

from bandit_sweep.models.kernels import grouped, passes
from bandit_sweep.models.kernels.adam import coefficients, descend, kept_at, powers_after
from bandit_sweep.models.kernels.compiler import Array, Kernel
from bandit_sweep.models.kernels.passes import NO_FLOOR, ONE, ZERO, Layout, Rows, dot
from bandit_sweep.models.kernels.simd import VECTOR, at, doubles_at, floats_at, integers_at

CHUNK = 96  # rows scored at a time


@Kernel
def evaluate(
    net: Layout, scratch: int, batch: Rows, params: int, values: int, hidden: int, outputs: int, count: int
) -> None:
    """f into `values` [models, size], z into `hidden` [models, size, width], and all of the network's
    `count` outputs into `outputs` [models, size, count]."""
    for model in range(batch.models):
        weights = at(floats_at(params), model * net.parameters)
        for start in range(0, batch.size, CHUNK):
            w = passes.gather(net, scratch, batch, model, start, min(CHUNK, batch.size - start))
            top, _, width, last = passes.layer(net, w, net.depth)
            passes.forward(net, w, batch, weights)
            if values:
                passes.output(net, w, batch.heads, weights, last)
            for i in range(w.size):
                row, z = w.first + w.order[i], at(last, i * width)
                if values:
                    floats_at(values)[row] = w.errors[i]
                if hidden:
                    passes.copy(at(floats_at(hidden), row * width), z, width)
                for arm in range(count):
                    head = at(weights, top + arm * (width + net.bias))
                    bias = head[width] if net.bias else ZERO
                    floats_at(outputs)[row * count + arm] = dot(z, head, width) + bias


@Kernel
def feature_moments(
    net: Layout, scratch: int, batch: Rows, params: int, count: int, moments: tuple[Array, ...]
) -> None:
    """`grouped.row_moments` of the z and targets of the batch's first `count` rows. No z leaves the cache."""
    for model in range(batch.models):
        for start in range(0, count, grouped.ROWS_AT_ONCE):
            w = passes.gather(net, scratch, batch, model, start, min(grouped.ROWS_AT_ONCE, count - start))
            passes.forward(net, w, batch, at(floats_at(params), model * net.parameters))
            z, rewards = passes.layer(net, w, net.depth)[3], at(floats_at(batch.targets), w.first)
            if net.blocks > 1:  # the rows have been sorted
                for i in range(w.size):
                    w.errors[i] = rewards[w.order[i]]
                rewards = w.errors
            grouped.add_moments(z, rewards, at(integers_at(batch.arms), w.first), w.size, model, moments)


@Kernel
def evaluate_with_variance(
    net: Layout, scratch: int, batch: Rows, params: int, variances: int, values: int, spreads: int
) -> None:
    """f into `values`, and sum(g^2 * variances) into `spreads`, each [models, size]."""
    for model in range(batch.models):
        weights = at(floats_at(params), model * net.parameters)
        scales = at(floats_at(variances), model * net.parameters)
        for start in range(0, batch.size, CHUNK):
            w = passes.gather(net, scratch, batch, model, start, min(CHUNK, batch.size - start))
            passes.forward(net, w, batch, weights)
            passes.output(net, w, 0, weights, passes.layer(net, w, net.depth)[3])
            spread = at(floats_at(spreads), w.first)
            for i in range(w.size):
                floats_at(values)[w.first + w.order[i]] = w.errors[i]
                spread[i] = ZERO
                w.errors[i] = ONE
            passes.backward(net, w, batch, weights)
            width, squares = net.width, at(w.spare, max(w.size, net.width) * net.width)
            for depth in range(net.depth + 1):  # a layer's gradient is the outer product of inputs and delta
                _, _, count, inputs = passes.layer(net, w, depth)
                for i in range(w.size * count):
                    squares[i] = inputs[i] * inputs[i]
                if depth < net.depth:
                    passes.apply(net, w, scales, depth, squares, w.spare, NO_FLOOR)
                    delta = at(w.delta, depth * w.size * width)
                    for i in range(w.size * width):
                        delta[i] *= delta[i]
                    for i in range(w.size):
                        spread[w.order[i]] += dot(at(w.spare, i * width), at(delta, i * width), width)
            passes.output(net, w, 0, scales, squares)
            for i in range(w.size):
                spread[w.order[i]] += w.errors[i]


@Kernel
def gradient(net: Layout, scratch: int, batch: Rows, params: int, gradients: int) -> None:
    for model in range(batch.models):
        w, offset = passes.gather(net, scratch, batch, model, 0, batch.size), model * net.parameters
        passes.loss_gradient(
            net, w, batch, model, at(floats_at(params), offset), at(floats_at(gradients), offset)
        )


def adam_floats(net: Layout) -> int:
    return 2 * (net.parameters // VECTOR + 1) * VECTOR


@Kernel
def adam(
    net: Layout,
    scratch: int,
    batch: Rows,
    state: tuple[int, int, int, int],
    room: int,
    schedule: tuple[int, int, int],
    taken: int,
    constants: tuple[float, float, float],
) -> None:
    """An Adam step for each rate, on consecutive parts of the batch, after `taken` earlier steps.

    `state` is (params, first moments, second moments, the penalty's centre), and `room` has `adam_floats`.
    `schedule` is (its address, models or 1, steps): float64 rows of the penalty, then each step's rate.
    `constants` are the betas and epsilon.
    """
    count, steps = net.parameters, schedule[2]
    size, whole = batch.size // steps, count // VECTOR * VECTOR
    # A copy of the parameters starts on a cache line, so products read it faster.
    params, slopes = floats_at(room), at(floats_at(room), whole + VECTOR)
    earlier = powers_after(constants, taken)
    for model in range(batch.models):
        rates = at(doubles_at(schedule[0]), model % schedule[1] * (steps + 1) + 1)
        own, kept = at(floats_at(state[0]), model * count), kept_at(state, model * count)
        passes.copy(params, own, count)
        powers = earlier
        for step in range(steps):
            w = passes.gather(net, scratch, batch, model, step * size, size)
            passes.loss_gradient(net, w, batch, model, params, slopes)
            powers = powers[0] * constants[0], powers[1] * constants[1]
            numbers = coefficients(constants, powers, rates[step], rates[-1])
            for i in range(0, whole, VECTOR):
                if i % (16 * VECTOR) == 0:
                    passes.read_ahead(net, w)
                descend(params, slopes, kept, i, VECTOR, numbers)
            descend(params, slopes, kept, whole, count - whole, numbers)
        passes.copy(own, params, count)
