"""Describes a policy by the few segments of a log in which it chooses differently: a small decision tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.logs.bins import Bins

_MOST_SEGMENTS, _MOST_ARMS, _MOST_EVENTS = 6, 16, 20_000
_LEAST_SHARE = 0.02  # of the events, in one segment
_LEAST_GAIN = 0.01  # of the events, by which a split must lower Gini's impurity


class Segment(NamedTuple):
    rule: str  # empty for everyone
    share: float  # of the events
    arm: int  # the one that is chosen most
    arm_share: float  # of the segment's events


@dataclass
class _Node:
    events: NDArray[np.int64]  # places in the sample
    rules: dict[int, NDArray[np.bool_]]  # by column: the bins that it allows
    gain: float = 0.0  # this and the next two are those of its best split
    column: int = 0
    cut: Any = None
    children: list["_Node"] = field(default_factory=list)


def segments_of(columns: Sequence[Bins], events: NDArray[np.int64], arms: NDArray[Any]) -> list[Segment]:
    """`arms` are the choices in those `events`. The largest segment comes first."""
    sample = np.random.default_rng(0).permutation(len(events))[:_MOST_EVENTS]
    codes, arms = [bins.codes[events[sample]].astype(np.int64) for bins in columns], arms[sample]
    classes = np.argsort(-np.bincount(arms), kind="stable").argsort().clip(max=_MOST_ARMS)[arms]
    width = int(classes.max()) + 1

    def node_of(own: NDArray[np.int64], rules: dict[int, NDArray[np.bool_]]) -> _Node:
        node = _Node(own, rules)
        for column, bins in enumerate(columns):
            cells = np.bincount(codes[column][own] * width + classes[own], minlength=bins.size * width)
            cuts, table = bins.cuts(), cells.reshape(-1, width).astype(float)
            sides = cuts @ table, ~cuts @ table
            gains = sum(map(_purity, sides)) - _purity(table.sum(0, keepdims=True))
            gains *= np.minimum(*(side.sum(1) for side in sides)) >= _LEAST_SHARE * len(arms)
            if gains.max(initial=0) > max(node.gain, _LEAST_GAIN * len(arms)):
                node.gain, node.column, node.cut = gains.max(), column, cuts[gains.argmax()]
        return node

    leaves = [root := node_of(np.arange(len(arms)), {})]
    while len(leaves) < _MOST_SEGMENTS and max(leaf.gain for leaf in leaves):
        node = leaves.pop(int(np.argmax([leaf.gain for leaf in leaves])))
        for side in (node.cut, ~node.cut):
            rules = node.rules | {node.column: side & node.rules.get(node.column, True)}
            node.children.append(node_of(node.events[side[codes[node.column][node.events]]], rules))
        leaves += node.children

    def described(node: _Node) -> list[Segment]:
        """Segments that choose the same arm are joined again."""
        below = [segment for child in node.children for segment in described(child)]
        if len({segment.arm for segment in below}) > 1:
            return below
        rule = " and ".join(columns[column].in_words(part) for column, part in node.rules.items())
        counts = np.bincount(arms[node.events])
        return [
            Segment(
                rule, len(node.events) / len(arms), int(counts.argmax()), float(counts.max() / counts.sum())
            )
        ]

    return sorted(described(root), key=lambda segment: -segment.share)


def _purity(counts: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((counts**2).sum(1) / counts.sum(1).clip(min=1))
