"""Leaves out the instructions whose results are already at hand, or are never used."""

from collections import Counter
from collections.abc import Hashable

from torch import Tensor

from bandit_sweep.models.kernels.instructions import COPY_AXES, Instruction, Op, Place


def needed(instructions: list[Instruction], results: set[int]) -> list[Instruction]:
    wanted, kept = set(results), []
    for one in reversed(instructions):
        if one.result.memory in wanted:
            wanted.update(place.memory for place in one.operands)
            kept.append(one)
    return kept[::-1]


def without_repeats(
    instructions: list[Instruction], memories: list[Tensor | int], arguments: int
) -> list[Instruction]:
    """A backward pass computes again much of its forward pass, and torch's decompositions make many copies.

    Only a temporary that is written once can give way to another place.
    """
    writes_left = Counter(one.result.memory for one in instructions)
    written_once = {memory for memory, count in writes_left.items() if count == 1 and memory >= arguments}
    instead: dict[int, Place] = {}
    computed: dict[Hashable, int] = {}
    kept = []

    def moved(place: Place) -> Place:
        memory, start = instead.get(place.memory, (place.memory, 0))
        return Place(memory, start + place.offset)

    for one in instructions:
        operands, memory = tuple(map(moved, one.operands)), one.result.memory
        versions = tuple(writes_left[place.memory] for place in operands)
        writes_left[memory] -= 1
        if memory in written_once:
            as_a_whole = (*[1] * (COPY_AXES - 1), memories[memory], *[1] * (2 * COPY_AXES))
            if one.op is Op.COPY and one.numbers == as_a_whole and not any(versions):
                instead[memory] = operands[0]
                continue
            key = one.op, one.result.offset, memories[memory], operands, versions, one.numbers
            if computed.setdefault(key, memory) != memory:
                instead[memory] = Place(computed[key])
                continue
        kept.append(one._replace(operands=operands))
    return kept
