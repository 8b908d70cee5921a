"""Narrow integers side by side in 32-bit words, and the dot-product instructions that multiply them there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gemmc.compiler.backends.c.emitter import Emitter
from gemmc.compiler.backends.c.helpers import extension
from gemmc.compiler.backends.c.types import Type, register
from gemmc.compiler.backends.c.values import Lane, Lanes, lanes_of

_INSTRUCTIONS = {
    # By the signs and widths of the factors: the macros that say that an instruction exists, its widest vector in
    # words, its operands' register class, and its text, in which %0 is the sum and %1 is spare.
    "u8s8": (
        ("__AVX512VNNI__ __AVX512VL__", 16, "v", "vpdpbusd %3, %2, %0"),
        ("__AVXVNNI__", 8, "x", "%{vex%} vpdpbusd %3, %2, %0"),
    ),
    "s8s8": (("__ARM_FEATURE_DOTPROD", 4, "w", "sdot %0.4s, %2.16b, %3.16b"),),
    "s16s16": (
        ("__AVX512BW__ __AVX512VL__", 16, "v", "vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"),
        ("__AVX2__", 8, "x", "vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"),
    ),
}


@dataclass(frozen=True, slots=True)
class _Part(Lane):
    """A lane that is cut out of a word, and remembers which, so that putting it back costs nothing."""

    word: Lane | None = None
    position: int = 0


def split(words: Lanes, element: str) -> Lanes:
    """The parts of each word, along a new last axis."""
    type = register(element)
    positions = range(32 // type.bits)
    parts = (
        _Part(f"(({type})({word} >> {at * type.bits}))", 0, 1, word, at) for word in words.flat for at in positions
    )
    return lanes_of(parts, (*words.shape, len(positions)))


def join(e: Emitter, parts: Lanes, element: str) -> Lanes:
    """One word for each row of the last axis."""
    type, count = register(element), parts.shape[-1]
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
        zero_extended = [f"{extension(e.shared, narrow, wide)}(({narrow}){value})" for value in values]
        return (
            f"({wide.signed})({' | '.join(f'{value} << {at * type.bits}' for at, value in enumerate(zero_extended))})"
        )

    columns = ((np.asarray(parts[..., at], object), element) for at in range(count))
    return e.map(render, "i32", *columns, scalar=all(lane.width == 1 for lane in parts.flat))


def dot(e: Emitter, kind: str, total: Lanes, left: Lanes, right: Lanes) -> Lanes:
    """Add to each lane of the total the products of the parts of two words. `kind` gives their signs and width."""

    def render(width: int, *values: str) -> str:
        type = e.shared.type(Type("i32", max(width, 4)))
        name = e.shared.helper(f"dot_{kind}_{type}", type, f"{type} sum, {type} a, {type} b", _dot_body(e, kind, type))
        return (
            f"{name}({', '.join(values)})"
            if width > 1
            else f"{name}({', '.join(f'({type}){{{v}}}' for v in values)})[0]"
        )

    return e.map(render, "i32", *((lanes, "i32") for lanes in (total, left, right)))


def _dot_body(e: Emitter, kind: str, type: Type) -> str:
    """The instruction where the compiler may use it, and otherwise shifts and multiplies."""
    bits, unsigned, lines = int(kind.rpartition("s")[2]), e.shared.type(type.unsigned), list[str]()
    for macros, widest, where, text in _INSTRUCTIONS[kind]:
        if type.width <= widest:
            lines += [
                f"#{'elif' if lines else 'if'} {' && '.join(f'defined({macro})' for macro in macros.split())}",
                f"{type} spare;",
                f'__asm__("{text}" : "+{where}"(sum), "=&{where}"(spare) : "{where}"(a), "{where}"(b));',
            ]
    signs = {"a": unsigned if kind[0] == "u" else type, "b": type}
    left, right = (f"({unsigned})(({to})(({unsigned}){name} << at) >> {32 - bits})" for name, to in signs.items())
    plain = f"for (int at = 0; at < 32; at += {bits}) sum = ({type})(({unsigned})sum + {left} * {right});"
    return "\n".join([*lines, "#else", plain, "#endif", "return sum;"])
