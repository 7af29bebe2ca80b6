"""What a program is made of. Every number in one is float32, and a truth value is 0 or 1."""

from enum import IntEnum
from typing import NamedTuple

BLOCK = 256  # elements that an elementwise instruction takes at a time
COPY_AXES = 4

# A random number is a hash of a model's key and of the number's place in that key's stream. The increment and
# the multipliers are those of SplitMix64 (Steele, Lea and Flood 2014), as signed integers.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
MULTIPLIERS = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64
SHIFT = 29
BITS = 23  # so that float32 rounds no number to 0 or 1


class Op(IntEnum):
    """An instruction's `numbers` are given beside it."""

    COPY = 0  # the sizes of four axes, then the result's strides, then the operand's
    PRODUCT = 1  # rows, terms, columns, then the strides of C + A B: A's two, B's rows' and C's rows'
    DOTS = 2  # as PRODUCT, where the terms of A and of B are contiguous; B's stride is its columns'
    GREATEST = 3  # rows and columns; the result has each row's largest number
    UNIFORM = 4  # how many random numbers, and the first one's place in the model's stream
    GATHER = 5  # the sizes of x [outer, choices, inner] and `picks`, of the index [outer, picks, inner]
    SCATTER_ADD = 6  # as GATHER, the other way: adds values, at an index, into the result
    # The rest work on each element: their count, then for each operand 1, or 0 if its one block serves all.
    ADD = 7
    SUB = 8
    MUL = 9
    DIV = 10
    POW = 11
    MAXIMUM = 12
    MINIMUM = 13
    LT = 14
    LE = 15
    EQ = 16
    WHERE = 17
    ABS = 18
    TRUNC = 19
    SQRT = 20
    EXP = 21
    LOG = 22
    LOG1P = 23
    SIN = 24
    COS = 25
    TANH = 26
    ERF = 27
    SIGMOID = 28


class Place(NamedTuple):
    memory: int  # the number of an argument, a constant or a temporary
    offset: int = 0


class Instruction(NamedTuple):
    op: Op
    result: Place
    operands: tuple[Place, ...]
    numbers: tuple[int, ...]


class NotCompilableError(Exception):
    """The function does something for which there is no instruction."""
