"""Turns index notation into linalg on tensors. Each reduction is a fill and a generic, and the rest one more generic.

y[m] = relu(sum[k](a[m, k] * x[k]))    =>    s = generic(a, x) { s + a * x } over fill(0)
                                             y = generic(s) { max(s, 0) }
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from gemmc.compiler.front.generics import Body, FunctionBuilder, Indexed, Window, dynamic_tensor, expect_sizes, named
from gemmc.compiler.front.notation import (
    CASTS,
    FLOAT_FUNCTIONS,
    Apply,
    Expression,
    Index,
    Number,
    Position,
    Program,
    Reduce,
)
from gemmc.compiler.front.notation_types import COMPARISONS, Types
from gemmc.compiler.front.scalars import ACTIVATIONS, convert, scalar_type
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.registry import RECORDS
from gemmc.passes.analysis.index import Index as Form

_OPS: dict[str, tuple[str, ...]] = {
    "+": ("arith.addf", "arith.addi"),
    "sum": ("arith.addf", "arith.addi"),
    "-": ("arith.subf", "arith.subi"),
    "*": ("arith.mulf", "arith.muli"),
    "/": ("arith.divf", ""),
    "min": ("arith.minimumf", "arith.minsi", "arith.minui"),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxui"),
    "negate": ("arith.negf", "arith.subi"),
    "abs": ("math.absf", "math.absi"),
    "&": ("", "arith.andi"),
    "|": ("", "arith.ori"),
    "^": ("", "arith.xori"),
    "~": ("", "arith.xori"),
    "<<": ("", "arith.shli"),
    ">>": ("", "arith.shrsi", "arith.shrui"),
    **{name: (f"math.{name}", "") for name in FLOAT_FUNCTIONS},
}
"""For each function, its op on floats, its op on integers, and that on unsigned ones if it differs."""


def kernel_module(program: Program, types: Types, expected: Sequence[Sequence[int]] = ()) -> Operation:
    """A function @kernel of the program's inputs, in order. A weakly typed one is a scalar.

    `expected` has the lengths of loops that each of its products is planned for. Otherwise it gets versions for all.
    """
    lowering = _Lowering(program, types, dict(zip(program.products, expected, strict=False)))
    for name, (indices, value) in program.statements.items():
        lowering.arrays[name] = named(lowering.statement(indices, value).value, name)
    return lowering.top.module("kernel", [lowering.arrays[name] for name in program.results])


def _op_name(function: str, element: str) -> str:
    return _OPS[function][0 if "f" in element else -1 if element[0] == "u" else 1]


def _converted(b: Builder, value: SSAValue, source: str, element: str) -> SSAValue:
    return convert(b, value, element, signed=(element if "f" in source else source)[0] != "u")


def _is_outside(node: Expression, types: Types) -> bool:
    """Whether it is computed from numbers alone."""
    operands = node.operands if isinstance(node, Apply) else ()
    return types.of(node).weak and not isinstance(node, Position) and all(_is_outside(each, types) for each in operands)


def _compare(b: Builder, relation: str, element: str, left: SSAValue, right: SSAValue) -> SSAValue:
    if "f" in element:
        return b.compare("une" if relation == "ne" else f"o{relation}", left, right)
    sign = "" if relation in ("eq", "ne") else "u" if element[0] == "u" or element == "i1" else "s"
    return b.compare(f"{sign}{relation}", left, right)


class _Lowering:
    def __init__(self, program: Program, types: Types, expected: Mapping[Reduce, Sequence[int]]) -> None:
        self.program, self.types, self.expected, self.top = program, types, expected, FunctionBuilder(Block())
        self.arrays: dict[str, SSAValue] = {}
        self._sizes: dict[tuple[str, int], SSAValue] = {}
        for name, access in program.inputs.items():
            element, weak = types.arrays[name]
            type = scalar_type(element) if weak else dynamic_tensor(len(access.subscripts), element)
            self.arrays[name] = self.top.parameter(name, type)

    def statement(self, indices: Sequence[Index], value: Expression) -> Indexed:
        type, body = self.types.of(value), Body()
        if isinstance(value, Reduce) and type.element == type.working:
            return self._reduce(value)
        result = convert(body, self._scalar(body, value, type.working), type.element)
        return body.finish(self.top, self._empty(indices, type.element), result)

    def _reduce(self, node: Reduce) -> Indexed:
        element, body = self.types.operand_element(node), Body()
        term, combine = self._scalar(body, node.operand, element), _op_name(node.function, element)
        empty, algebra = self._empty(node.indices, element), RECORDS[combine].algebra
        assert algebra is not None
        identity = algebra.identity(ir.bits(term)) or 0  # An empty sum is +0, as in NumPy.
        start = self.top.filled(empty, self.top.constant(identity, term.type))
        for index in (index for index in node.reduced if not index.uses):  # An input must give a loop its size.
            size = self._size(index)
            body.element(self.top.filled(self.top.unwritten((index,), [size], "i1"), self.top.constant(0, i1)))
        result = body.finish(self.top, start, term, node.reduced, combine)
        if node in self.expected:
            expect_sizes(result, self.expected[node])
        return result

    def _empty(self, indices: Sequence[Index], element: str) -> Indexed:
        return self.top.unwritten(tuple(indices), [self._size(index) for index in indices], element)

    def _size(self, index: Index) -> SSAValue:
        size = self.program.size(index, self)
        return size.atom if isinstance(size.atom, SSAValue) else self.top.ssa(size)

    def of_input(self, array: str, dim: int) -> Form:
        if (array, dim) not in self._sizes:
            self._sizes[array, dim] = self.top.dim(self.arrays[array], dim, "size")
        return Form.leaf(self._sizes[array, dim])

    def fewest(self, counts: Sequence[Form]) -> Form:
        return Form.leaf(self.top.maximum(0, self.top.minimum(*counts)))

    def _scalar(self, body: Body, node: Expression, element: str) -> SSAValue:
        """The node's value as this element. What depends on no array is computed in front of the loops."""
        is_weak = self.types.of(node).weak
        b = self.top if _is_outside(node, self.types) else body
        if isinstance(node, Number):
            return b.constant(node.value, scalar_type(element))
        if isinstance(node, Reduce):
            value = body.element(self._reduce(node))
        elif isinstance(node, Apply):
            value = self._apply(body, b, node)
        elif isinstance(node, Position):
            value = body.position(node.loop)
        elif is_weak:
            value = self.arrays[node.array]
        else:
            loops = tuple(each.lone_index or Window(*each) for each in node.subscripts)
            value = body.element(Indexed(self.arrays[node.array], loops))
        return _converted(b, value, self.types.of(node).element, element)

    def _apply(self, body: Body, b: Builder, node: Apply) -> SSAValue:
        element = self.types.operand_element(node)
        if node.function == "where":
            condition = self._scalar(body, node.operands[0], own := self.types.of(node.operands[0]).working)
            condition = condition if own == "i1" else _compare(b, "ne", own, condition, b.like(0, condition))
            return b.arith(
                "arith.select", condition, *(self._scalar(body, each, element) for each in node.operands[1:])
            )
        operands = [self._scalar(body, operand, element) for operand in node.operands]
        if node.function in CASTS:
            return _converted(b, operands[0], element, node.function)
        if node.function in COMPARISONS:
            return _compare(b, COMPARISONS[node.function], element, *operands)
        if element[0] == "u" and node.function in ("abs", "relu"):
            return operands[0]
        if node.function == "~":
            operands.append(b.constant(-1, operands[0].type))
        if node.function in ACTIVATIONS:
            return ACTIVATIONS[node.function](b, *operands)
        if node.function == "negate" and "f" not in element:
            operands.insert(0, b.constant(0, scalar_type(element)))
        return b.arith(_op_name(node.function, element), *operands)
