"""Narrow integers side by side in 32-bit words, and the dot-product instructions that multiply them there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gemmc.compiler.c.emitter import Emitter
from gemmc.compiler.c.helpers import extension
from gemmc.compiler.c.types import Type, register
from gemmc.compiler.c.values import Lane, Lanes, lanes_of

_X86 = '__asm__("{} %2, %1, %0" : "+{r}"(sum) : "{r}"(a), "{r}"(b));\nreturn sum;'
_INSTRUCTIONS = {  # by the signs and widths of the factors: when it exists, and its code
    "u8s8": (
        ("defined(__AVX512VNNI__) && defined(__AVX512VL__)", _X86.format("vpdpbusd", r="v")),
        ("defined(__AVXVNNI__)", _X86.format("%{vex%} vpdpbusd", r="x")),
    ),
    "s8s8": (
        (
            "defined(__ARM_FEATURE_DOTPROD)",
            '__asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));\nreturn sum;',
        ),
    ),
    "s16s16": (
        (
            "defined(__AVX512BW__) || (defined(__AVX2__) && {width} < 16)",
            '{I} pairs;\n__asm__("vpmaddwd %3, %2, %1\\n\\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(pairs) : "v"(a), "v"(b));\n'
            "return sum;",
        ),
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
    bits, unsigned = int(kind.rpartition("s")[2]), e.shared.type(type.unsigned)
    first = unsigned if kind[0] == "u" else type
    parts = [
        f"({unsigned})(({to})(({unsigned}){name} << at) >> {32 - bits})" for name, to in (("a", first), ("b", type))
    ]
    plain = (
        f"for (int at = 0; at < 32; at += {bits}) sum = ({type})(({unsigned})sum + {' * '.join(parts)});\nreturn sum;"
    )
    fast = "".join(
        f"#elif {test}\n{code}\n" for test, code in _INSTRUCTIONS[kind] if type.width < 16 or "AVXVNNI" not in test
    )
    fast = fast.replace("{width}", str(type.width)).replace("{I}", str(type))
    return f"{fast.replace('#elif', '#if', 1)}#else\n{plain}\n#endif"
