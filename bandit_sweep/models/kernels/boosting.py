"""Grows boosted trees for the squared loss, from histograms and best leaf first, as LightGBM does.

Each input is cut into bins. A histogram has a *tally* for every bin of every input: one integer, whose low
bits count the rows and whose others sum their residuals in fixed point. So a row costs one addition an
input, and a leaf's histogram is exactly its parent's less its sibling's. `models/trees` has the layout.
"""

from typing import Any, NamedTuple

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper, inlined
from bandit_sweep.models.kernels.simd import address, at
from bandit_sweep.models.kernels.trees import COUNT, MEAN, SQUARES

BINS = 63  # the most for one input. Small leaves spend most of their time on trying thresholds
LEAST_ROWS = 2  # in a leaf, as a variance needs two
_USUAL_SHARE = 0.7  # A bin with more of the rows, like a flag's 0, is tallied as what the others leave.
_ROUNDING = 1e-12  # A split that gains less than this share of its leaf's score gains nothing.
FIRST, END, TALLY, HISTOGRAM, PARENT, INPUT, BIN, LEFT_TALLY = range(8)  # what is kept of a growing leaf


class Bins(NamedTuple):
    edges: Array  # [inputs, BINS]: a value above edge b is in a bin after b
    starts: Array  # [inputs + 1]: where each input's bins start in a histogram
    usual: Array  # [inputs]: the bin that is not listed, or -1
    codes: Array  # [inputs, rows]: each value's bin
    places: Array  # in a histogram, of each row's listed bins in turn
    row_ends: Array  # [rows + 1]: row i has places[row_ends[i] : row_ends[i + 1]]


class Room(NamedTuple):
    histograms: Array  # [leaves, bins]
    leaves: Array  # [leaves, 8]
    gains: Array  # [leaves], of each one's best split
    order: Array  # [2, rows]: a leaf has the rows order[0, FIRST : END]
    tallies: Array  # [rows]
    inverses: Array  # [rows + 1]: 1 / n, or NaN for too few rows


@helper
def _cut(ordered: Pointer, rows: int, edges: Pointer) -> int:
    """Bins of about equal counts, or one for each value if they are few. Returns how many."""
    values = 1
    for i in range(1, rows):
        values += ordered[i - 1] < ordered[i]
    count = start = i = 0
    while i < rows and count < BINS - 1:
        end = i + 1
        while end < rows and not ordered[end - 1] < ordered[end]:
            end += 1
        share = (rows - start) / (BINS - count)  # A value with a bin's share of the rows starts a bin.
        if i > start and (values <= BINS or i - start >= share or end - i >= share):
            edges[count] = (np.float64(ordered[i - 1]) + np.float64(ordered[i])) / 2
            count, start = count + 1, i
        i = end
    return count + 1


@Kernel
def find_bins(x: Array, ordered: Array, bins: Bins) -> None:
    """x is [rows, inputs], and `ordered` [inputs, rows] has each input's values in ascending order."""
    rows, inputs = x.shape
    bins.starts[0] = bins.row_ends[0] = listed = 0
    for j in range(inputs):
        edges, codes = at(address(bins.edges), j * BINS), at(address(bins.codes), j * rows)
        count = _cut(at(address(ordered), j * rows), rows, edges)
        bins.starts[j + 1] = bins.starts[j] + count
        middle, usual, usual_rows = ordered[j, rows // 2], 0, 0
        while usual < count - 1 and middle > edges[usual]:
            usual += 1
        for i in range(rows):
            code, left = 0, count
            while left > 1:
                half = left // 2
                code += half * (x[i, j] > edges[code + half - 1])
                left -= half
            codes[i] = code
            usual_rows += code == usual
        bins.usual[j] = usual if usual_rows > _USUAL_SHARE * rows else -1
    for i in range(rows):
        for j in range(inputs):
            if bins.codes[j, i] != bins.usual[j]:
                bins.places[listed] = bins.starts[j] + bins.codes[j, i]
                listed += 1
        bins.row_ends[i + 1] = listed


@helper
def _tally(bins: Bins, room: Room, leaf: Pointer) -> None:
    """Fills a leaf's histogram from its rows."""
    size = room.histograms.shape[1]
    histogram, places = at(address(room.histograms), leaf[HISTOGRAM] * size), address(bins.places)
    order, ends, starts = address(room.order), address(bins.row_ends), address(bins.starts)
    for place in range(size):
        histogram[place] = 0
    for i in range(leaf[FIRST], leaf[END]):
        row = order[i]
        tally, entry, end = address(room.tallies)[row], ends[row], ends[row + 1]
        while entry < end:
            histogram[places[entry]] += tally
            entry += 1
    for j in range(len(bins.usual)):
        if bins.usual[j] >= 0:
            rest = leaf[TALLY]
            for place in range(starts[j], starts[j + 1]):
                rest -= histogram[place]
            histogram[starts[j] + bins.usual[j]] = rest


@inlined
def _score(tally: int, bits: int, inverses: Pointer) -> float:
    """What fitting their mean takes from the squared loss of the tallied rows."""
    total = np.float64(tally >> bits)
    return total * total * inverses[tally & ((1 << bits) - 1)]


@helper
def _best_split(bins: Bins, room: Room, leaf: Pointer, bits: int) -> float:
    """Notes it in the leaf, and returns its gain, or 0 if there is none."""
    if leaf[END] - leaf[FIRST] < 2 * LEAST_ROWS:
        return 0.0
    histogram = at(address(room.histograms), leaf[HISTOGRAM] * room.histograms.shape[1])
    whole, inverses, starts = leaf[TALLY], address(room.inverses), address(bins.starts)
    unsplit = _score(whole, bits, inverses)
    best = least = unsplit * (1 + _ROUNDING)
    chosen = chosen_place = chosen_left = 0
    for j in range(len(bins.usual)):
        left = 0
        for place in range(starts[j], starts[j + 1] - 1):
            left += histogram[place]
            score = _score(left, bits, inverses) + _score(whole - left, bits, inverses)
            if score > best:
                best, chosen, chosen_place, chosen_left = score, j, place, left
    leaf[INPUT], leaf[BIN], leaf[LEFT_TALLY] = chosen, chosen_place - starts[chosen], chosen_left
    return best - unsplit if best > least else 0.0


@helper
def _split(bins: Bins, room: Room, left: Pointer, right: Pointer) -> None:
    """Moves some of a leaf's rows to a new one, whose histogram is free. Each keeps its rows in order."""
    rows, size = len(room.tallies), room.histograms.shape[1]
    order, moved = address(room.order), at(address(room.order), rows)
    codes, last_bin, kept, count = at(address(bins.codes), left[INPUT] * rows), left[BIN], left[FIRST], 0
    for i in range(left[FIRST], left[END]):
        row = order[i]
        goes = int(codes[row] > last_bin)
        order[kept] = moved[count] = row
        kept, count = kept + 1 - goes, count + goes
    for i in range(count):
        order[kept + i] = moved[i]
    right[FIRST], right[END], right[TALLY] = kept, left[END], left[TALLY] - left[LEFT_TALLY]
    left[END], left[TALLY] = kept, left[LEFT_TALLY]

    smaller, larger = right, left
    if kept - left[FIRST] < count:
        smaller, larger = left, right
        left[HISTOGRAM], right[HISTOGRAM] = right[HISTOGRAM], left[HISTOGRAM]
    _tally(bins, room, smaller)
    part = at(address(room.histograms), smaller[HISTOGRAM] * size)
    rest = at(address(room.histograms), larger[HISTOGRAM] * size)
    for place in range(size):
        rest[place] -= part[place]


@helper
def _start_tree(room: Room, residuals: Pointer, bits: int) -> None:
    """One leaf has all the rows. The fixed point is the finest at which no sum can overflow."""
    rows, size, root = len(room.tallies), 0.0, address(room.leaves)
    for i in range(rows):
        size += abs(residuals[i])
    scale, whole = 2.0 ** (62 - bits) / size, 0
    for i in range(rows):
        tally = ((int(residuals[i] * scale) if 0 < scale < np.inf else 0) << bits) + 1
        address(room.order)[i], address(room.tallies)[i] = i, tally
        whole += tally
    root[FIRST], root[END], root[TALLY], root[HISTOGRAM] = 0, rows, whole, 0


@helper
def _close_leaf(order: Pointer, leaf: Pointer, residuals: Pointer, rate: float, statistics: Pointer) -> float:
    """Notes the statistics of its rows' contributions. Returns their mean, and takes it from `residuals`."""
    total = squares = 0.0
    for i in range(leaf[FIRST], leaf[END]):
        total += residuals[order[i]]
    count = leaf[END] - leaf[FIRST]
    mean = total / count
    for i in range(leaf[FIRST], leaf[END]):
        residual = residuals[order[i]]
        squares += (residual - mean) * (residual - mean)
        residuals[order[i]] = residual - rate * mean
    statistics[COUNT], statistics[MEAN], statistics[SQUARES] = count, rate * mean, rate * rate * squares
    return rate * mean


@Kernel
def grow(state: Any, lane: int, rate: float, bins: Bins, residuals: Array, bits: int, room: Room) -> None:
    """Grows a lane's ungrown trees, and uses up `residuals` [rows]. Their number has `bits` bits."""
    links, thresholds, outputs, statistics = state
    leaves, gains, (_, trees, most) = address(room.leaves), address(room.gains), outputs.shape
    for tree in range(trees):
        _start_tree(room, address(residuals), bits)
        _tally(bins, room, leaves)
        count, gains[0] = 1, _best_split(bins, room, leaves, bits)
        while count < len(room.gains):
            best, node = 0, count - 1
            for other in range(count):
                best = other if gains[other] > gains[best] else best
            if gains[best] == 0:
                break
            left, right = at(leaves, 8 * best), at(leaves, 8 * count)
            own = at(address(links), 3 * (lane * trees + tree) * most)
            if node:
                own[left[PARENT]] = node
            own[3 * node], own[3 * node + 1], own[3 * node + 2] = left[INPUT], ~best, ~count
            thresholds[lane, tree, node] = bins.edges[left[INPUT], left[BIN]]
            left[PARENT], right[PARENT], right[HISTOGRAM] = 3 * node + 1, 3 * node + 2, count
            _split(bins, room, left, right)
            gains[best], gains[count] = (
                _best_split(bins, room, left, bits),
                _best_split(bins, room, right, bits),
            )
            count += 1
        for leaf in range(count):
            into = at(address(statistics), 3 * ((lane * trees + tree) * most + leaf))
            own_rows = at(leaves, 8 * leaf)
            outputs[lane, tree, leaf] = _close_leaf(
                address(room.order), own_rows, address(residuals), rate, into
            )
