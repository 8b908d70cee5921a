"""Narrow numbers side by side in 32-bit words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gemmc.compiler.backends.c.arithmetic import Arithmetic
from gemmc.compiler.backends.c.emitter import Emitter
from gemmc.compiler.backends.c.helpers import extension
from gemmc.compiler.backends.c.types import Type, storage
from gemmc.compiler.backends.c.values import Lane, Lanes, lanes_of

NARROW = ("i8", "i16", "bf16")


@dataclass(frozen=True, slots=True)
class _Part(Lane):
    """A lane that is cut out of a word, and remembers which, so that putting it back costs nothing."""

    word: Lane | None = None
    position: int = 0


def split(e: Emitter, words: Lanes, element: str) -> Lanes:
    """The parts of each word, along a new last axis."""
    type, load = storage(element), Arithmetic(e, element, 1).load
    positions = range(32 // type.bits)
    parts = (
        _Part(load(f"(({type})({word} >> {at * type.bits}))"), 0, 1, word, at)
        for word in words.flat
        for at in positions
    )
    return lanes_of(parts, (*words.shape, len(positions)))


def join(e: Emitter, parts: Lanes, element: str) -> Lanes:
    """One word for each row of the last axis."""
    type, count = storage(element), parts.shape[-1]
    rows = parts.reshape(-1, count)
    firsts = [row[0].word if isinstance(row[0], _Part) else None for row in rows]
    pairs = zip(rows, firsts, strict=True)
    if all(
        isinstance(part, _Part) and part.word is word and part.position == at
        for row, word in pairs
        for at, part in enumerate(row)
    ):
        return lanes_of(filter(None, firsts), parts.shape[:-1])

    def render(width: int, *values: str) -> str:
        wide, narrow = (e.shared.type(Type(scalar, width)) for scalar in ("u32", type.unsigned.scalar))
        if element == "bf16" and width > 1:  # It is the upper half of a float.
            zero_extended = [f"(({wide}){value} >> 16)" for value in values]
        else:
            stored = map(Arithmetic(e, element, width).store, values)
            zero_extended = [f"{extension(e.shared, narrow, wide)}(({narrow}){value})" for value in stored]
        return (
            f"({wide.signed})({' | '.join(f'{value} << {at * type.bits}' for at, value in enumerate(zero_extended))})"
        )

    columns = ((np.asarray(parts[..., at], object), element) for at in range(count))
    return e.map(render, "i32", *columns, scalar=all(lane.width == 1 for lane in parts.flat))
