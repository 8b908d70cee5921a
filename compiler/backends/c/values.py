"""What the emitter holds for each SSA value.

A scalar or a vector is a NumPy array of `Lane`s, each of which names one element of a C variable. Broadcasting,
transposing and slicing rearrange that array and emit nothing. Arithmetic goes chunk by chunk, where a chunk is the
part of a row that fits in one of the target's registers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gemmc.compiler.backends.c.types import literal

Integer = int | str
"""An index: a number, or a C expression that needs no parentheses as a factor."""


@dataclass(frozen=True, slots=True)
class Lane:
    variable: str
    index: int = 0
    width: int = 1

    def __str__(self) -> str:
        return self.variable if self.width == 1 else f"{self.variable}[{self.index}]"


Lanes = np.ndarray[Any, np.dtype[Any]]


def lanes_of(items: Iterable[Lane], shape: Sequence[int]) -> Lanes:
    return np.fromiter(items, object, prod(shape)).reshape(shape)


def splat(text: str, shape: Sequence[int] = ()) -> Lanes:
    return np.full(shape, Lane(text), object)


class Chunk(NamedTuple):
    start: int
    length: int
    width: int

    def of(self, flat: Lanes) -> Lanes:
        return flat[self.start : self.start + self.length]

    def lanes(self, variable: str) -> Iterator[Lane]:
        return (Lane(variable, index, self.width) for index in range(self.length))


def row_axis(shape: Sequence[int]) -> int | None:
    """The dimension that registers run along: the last that is longer than 1."""
    return next((axis for axis in reversed(range(len(shape))) if shape[axis] > 1), None)


def chunks(shape: Sequence[int], widest: int, narrowest: int) -> list[Chunk]:
    """All have one width, so that a broadcast scalar serves every chunk of a row."""
    row = 1 if (axis := row_axis(shape)) is None else shape[axis]
    width = 1 if row == 1 else min(widest, max(narrowest, 1 << (row - 1).bit_length()))
    starts = range(0, prod(shape), row)
    return [Chunk(start + at, min(width, row - at), width) for start in starts for at in range(0, row, width)]


class Register(NamedTuple):
    places: list[int]
    """Where its lanes lie in the flat vector."""
    width: int


def registers(pieces: Sequence[Chunk], pairs: bool = False) -> list[Register]:
    """One for each chunk. With `pairs`, the chunks that end two long rows share one if they fit."""
    pairs = pairs and any(piece.length == piece.width for piece in pieces)
    found, waiting = [], list[int]()
    for start, length, width in pieces:
        places = [*range(start, start + length)]
        if not (pairs and 2 * length <= width):
            found.append(Register(places, width))
        elif waiting:
            found.append(Register(waiting + places, width))
            waiting = []
        else:
            waiting = places
    return [*found, Register(waiting, pieces[0].width)] if waiting else found


def filled(shape: Sequence[int], held: Iterable[Register], name: Callable[[Register], str]) -> Lanes:
    """The vector whose registers are the named variables."""
    flat = np.empty(prod(shape), object)
    for register in held:
        variable = name(register)
        flat[register.places] = [Lane(variable, at, register.width) for at in range(len(register.places))]
    return flat.reshape(shape)


@dataclass(frozen=True)
class Buffer:
    """A memref. `pointer` is its first element, within the storage that starts at `base`."""

    element: str
    base: str
    pointer: str
    sizes: Sequence[Integer]
    strides: Sequence[Integer]
    serial: str = "0"
    """Tells its allocation from all others of the call, even one at the same address. 0 if it cannot be freed."""

    def offset(self, indices: Iterable[Integer]) -> Integer:
        return add(*map(multiply, indices, self.strides))

    def address(self, indices: Iterable[Integer]) -> str:
        return self.pointer if (offset := self.offset(indices)) == 0 else f"{self.pointer} + {bare(offset)}"

    def at(self, indices: Iterable[Integer]) -> str:
        return f"{self.pointer}[{bare(self.offset(indices))}]"


def add(*terms: Integer) -> Integer:
    constant = sum(term for term in terms if isinstance(term, int))
    computed = [term for term in terms if isinstance(term, str)]
    if not computed:
        return constant
    if len(computed) == 1 and not constant:
        return computed[0]
    summands = [*map(bare, computed), bare(constant)] if constant else [*map(bare, computed)]
    return f"({' + '.join(summands)})".replace("+ -", "- ")


def multiply(left: Integer, right: Integer) -> Integer:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    if isinstance(left, int):
        left, right = right, left
    if right in (0, 1):
        return left if right else 0
    return f"-{left}".removeprefix("--") if right == -1 else f"{left} * {right}"


def product(*factors: Integer) -> Integer:
    return reduce(multiply, factors) if factors else 1


def bare(number: Integer) -> str:
    """An index without the parentheses around it."""
    if isinstance(number, int) and abs(number) >> 63:  # C has no such literal, and an index wraps.
        return literal(number, "i64")
    text = str(number)
    return text[1:-1] if text[0] == "(" and _is_enclosed(text) else text


def _is_enclosed(text: str) -> bool:
    depth = 0
    for character in text[:-1]:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if not depth:
            return False
    return True
