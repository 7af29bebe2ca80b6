"""Runs a formula that `models/fused_formulas` has listed as operations on single numbers."""

import numpy as np

from bandit_sweep.models.kernels.compiler import Kernel
from bandit_sweep.models.kernels.simd import at, doubles_at, floats_at, integers_at

ADD, SUBTRACT, MULTIPLY, DIVIDE, LARGER, SMALLER, ROOT, LOG, EXP, SIZE = range(10)  # of two operands, or one
READ_FLOATS, READ_DOUBLES, READ_NUMBER, WRITE = range(10, 14)


@Kernel
def run(code: int, length: int, slots: int, tensors: tuple[int, ...], numbers: tuple[float, ...]) -> None:
    """A step of `code` is its operation, its number of results n, and its first result's slot. Then come the
    slots of n left and n right operands. A step that reads has its source's index, and one that writes has
    its tensor's index in place of a first slot, then the n slots to write."""
    words, values, place = integers_at(code), doubles_at(slots), 0
    while place < length:
        operation, count, first = words[place], words[place + 1], words[place + 2]
        into, left, right = at(values, first), at(words, place + 3), at(words, place + 3 + count)
        place += 3 + (2 * count if operation < READ_FLOATS else count if operation == WRITE else 1)
        if operation == ADD:
            for i in range(count):
                into[i] = values[left[i]] + values[right[i]]
        elif operation == MULTIPLY:
            for i in range(count):
                into[i] = values[left[i]] * values[right[i]]
        elif operation < READ_FLOATS:
            for i in range(count):
                a, b = values[left[i]], values[right[i]]
                if operation == SUBTRACT:
                    into[i] = a - b
                elif operation == DIVIDE:
                    into[i] = a / b
                elif operation == LARGER:  # NaN on either side gives NaN, as in torch.
                    into[i] = a if a > b or a != a else b
                elif operation == SMALLER:
                    into[i] = a if a < b or a != a else b
                elif operation == ROOT:
                    into[i] = np.sqrt(a)
                elif operation == LOG:
                    into[i] = np.log(a)
                elif operation == EXP:
                    into[i] = np.exp(a)
                else:
                    into[i] = abs(a)
        elif operation == READ_NUMBER:
            into[0] = numbers[left[0]]
        elif operation == WRITE:
            result = doubles_at(tensors[first])
            for i in range(count):
                result[i] = values[left[i]]
        else:
            source = tensors[left[0]]
            for i in range(count):
                into[i] = floats_at(source)[i] if operation == READ_FLOATS else doubles_at(source)[i]
