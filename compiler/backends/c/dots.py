"""Renders a `vector.contract` of narrow factors with the target's instruction for them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from gemmc.compiler.backends.c.emitter import Emitter
from gemmc.compiler.backends.c.types import Type, element_name
from gemmc.compiler.backends.c.values import Lanes, Register, filled
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projected_dims
from gemmc.dialects.vector.rules import iteration_shape
from gemmc.instructions import Instruction, bits_of
from gemmc.passes.transforms.fit_dot import narrow_kind


class Fit(NamedTuple):
    instruction: Instruction
    operands: tuple[int, int]
    """Which is its left factor, and which its right."""


def fit_of(e: Emitter, op: Operation) -> Fit | None:
    if ir.word(op, "kind") != "add" or len({element_name(value) for value in op.operands}) > 1:
        return None
    sizes, (*inputs, kept) = iteration_shape(op), [projected_dims(map) or () for map in ir.affine_maps(op)]
    terms, kinds = prod(sizes) // prod(sizes[loop] for loop in kept), [*map(narrow_kind, op.operands[:2])]
    sides = [loop for loop in kept if sizes[loop] > 1]
    for instruction, order in product(e.shared.target.dots, ((0, 1), (1, 0))):
        is_matrix = len(sides) == 2 and all(sides[1 - at] not in inputs[number] for at, number in enumerate(order))
        if (
            [kinds[number] for number in order] == [instruction.left, instruction.right]
            and terms % instruction.terms == 0
            and (instruction.side == 1 or is_matrix)
        ):
            return Fit(instruction, order)
    return None


def matrix_registers(e: Emitter, value: SSAValue) -> list[Register] | None:
    """Those in which an instruction on matrices leaves this vector, if one computes it."""
    op = ir.definer(value, "vector.contract")
    fit = fit_of(e, op) if op else None
    return _matrices(ir.shape(value)) if fit and fit.instruction.side > 1 else None


def _matrices(shape: Sequence[int]) -> list[Register]:
    """Blocks of 2x2. At an odd edge, a block holds the last row or column twice."""
    height, width = (size for size in shape if size > 1)
    pairs = ([(at, min(at + 1, size - 1)) for at in range(0, size, 2)] for size in (height, width))
    return [
        Register([row * width + column for row in rows for column in columns], 4) for rows, columns in product(*pairs)
    ]


def dot(e: Emitter, instruction: Instruction, total: Lanes, left: Sequence[Lanes], right: Sequence[Lanes]) -> Lanes:
    """One step. Each factor has `side` arrays of words, which broadcast to the total."""

    def render(width: int, *values: str) -> str:
        sums, words = (e.shared.type(Type(scalar, max(width, 4))) for scalar in (instruction.total, "i32"))
        name = f"dot{instruction.terms}_{instruction.kind}_{sums}"
        e.shared.helper(name, sums, f"{sums} sum, {words} a, {words} b", _body(e, instruction, sums))
        if width > 1:
            return f"{name}({', '.join(values)})"
        vectors = (f"({type}){{{value}}}" for type, value in zip((sums, words, words), values, strict=True))
        return f"{name}({', '.join(vectors)})[0]"

    if instruction.side == 1:
        return e.map(render, instruction.total, (total, instruction.total), (left[0], "i32"), (right[0], "i32"))
    type, (rows, columns) = (
        e.type("i32", 4),
        (np.broadcast_to(each, (2, *total.shape)).reshape(2, -1).T for each in (left, right)),
    )

    def block(held: Register) -> str:
        parts = total.ravel()[held.places], rows[held.places[::2]].ravel(), columns[held.places[:2]].ravel()
        return e.let(type, render(4, *(e.pack(lanes, type) for lanes in parts)))

    return filled(total.shape, _matrices(total.shape), block)


def _body(e: Emitter, instruction: Instruction, sums: Type) -> str:
    """The instruction where the compiler may use it, and otherwise shifts and multiplies."""
    where, bits = instruction.registers, bits_of(instruction.left)
    signed, unsigned = e.shared.type(sums.signed), e.shared.type(sums.unsigned)

    def part(words: str, kind: str) -> str:
        top = f"(({unsigned}){words} << at)"
        if kind == "bf16":
            return f"({sums})({top} & 0xffff0000u)"
        return f"({unsigned})(({unsigned if kind[0] == 'u' else signed}){top} >> {32 - bits})"

    pairs = [("a", "b")]
    if instruction.side > 1:
        picks = ((f"{w}, {w}, {2 + w}, {2 + w}", f"{w}, {2 + w}, {w}, {2 + w}") for w in range(2))
        pairs = [
            (f"GEMMC_SHUFFLE({signed}, a, a, {rows})", f"GEMMC_SHUFFLE({signed}, b, b, {columns})")
            for rows, columns in picks
        ]
    start = "sum" if sums.is_float else f"({unsigned})sum"
    terms = (f"{part(a, instruction.left)} * {part(b, instruction.right)}" for a, b in pairs)
    steps = (f"for (int at = 0; at < 32; at += {bits}) sum = ({sums})({start} + {term});" for term in terms)
    native = f'__asm__("{instruction.text}" : "+{where}"(sum), "=&{where}"(spare) : "{where}"(a), "{where}"(b));'
    lines = [f"#ifdef {instruction.macro}", f"{sums} spare;", native, "#else", *steps, "#endif", "return sum;"]
    return "\n".join(lines)
