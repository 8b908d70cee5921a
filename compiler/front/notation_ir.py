"""Turns index notation into linalg on tensors. Each reduction is a fill and a generic, and the rest one more generic.

y[m] = relu(sum[k](a[m, k] * x[k]))    =>    s = generic(a, x) { s + a * x } over fill(0)
                                             y = generic(s) { max(s, 0) }
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from gemmc.compiler.front.generics import Body, FunctionBuilder, Indexed, dynamic_tensor, named
from gemmc.compiler.front.notation import CASTS, Access, Apply, Expression, Index, Number, Program, Reduce
from gemmc.compiler.front.notation_types import Types
from gemmc.compiler.front.scalars import ACTIVATIONS, convert, scalar_type
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.registry import RECORDS

_OPS = {
    "+": ("arith.addf", "arith.addi"),
    "sum": ("arith.addf", "arith.addi"),
    "-": ("arith.subf", "arith.subi"),
    "*": ("arith.mulf", "arith.muli"),
    "/": ("arith.divf", ""),
    "min": ("arith.minimumf", "arith.minsi"),
    "max": ("arith.maximumf", "arith.maxsi"),
    "negate": ("arith.negf", "arith.subi"),
    "abs": ("math.absf", "math.absi"),
    **{name: (f"math.{name}", "") for name in ("exp", "log", "sqrt")},
}
"""For each function, its op on floats and its op on integers."""


def kernel_module(program: Program, types: Types) -> Operation:
    """A function @kernel of the program's inputs, in order. A weakly typed one is a scalar."""
    lowering = _Lowering(program, types)
    for name, (target, value) in program.statements.items():
        lowering.arrays[name] = named(lowering.statement(target, value).value, name)
    return lowering.top.module("kernel", [lowering.arrays[name] for name in program.results])


def _op_name(function: str, element: str) -> str:
    on_floats, on_integers = _OPS[function]
    return on_floats if "f" in element else on_integers


class _Lowering:
    def __init__(self, program: Program, types: Types) -> None:
        self.types, self.top = types, FunctionBuilder(Block())
        self.arrays: dict[str, SSAValue] = {}
        self._sizes: dict[tuple[str, int], SSAValue] = {}
        for name, access in program.inputs.items():
            element, weak = types.arrays[name]
            type = scalar_type(element) if weak else dynamic_tensor(len(access.indices), element)
            self.arrays[name] = self.top.parameter(name, type)

    def statement(self, target: Access, value: Expression) -> Indexed:
        type, body = self.types.of(value), Body()
        if isinstance(value, Reduce) and type.element == type.working:
            return self._reduce(value)
        result = convert(body, self._scalar(body, value, type.working), type.element)
        return body.finish(self.top, self._empty(target.indices, type.element), result)

    def _reduce(self, node: Reduce) -> Indexed:
        element, body = self.types.operand_element(node), Body()
        term, combine = self._scalar(body, node.operand, element), _op_name(node.function, element)
        empty, algebra = self._empty(node.indices, element), RECORDS[combine].algebra
        assert algebra is not None
        identity = algebra.identity(ir.bits(term)) or 0  # An empty sum is +0, as in NumPy.
        start = self.top.filled(empty, self.top.constant(identity, term.type))
        return body.finish(self.top, start, term, node.reduced, combine)

    def _empty(self, indices: Sequence[Index], element: str) -> Indexed:
        return self.top.unwritten(tuple(indices), [self._size(index) for index in indices], element)

    def _size(self, index: Index) -> SSAValue:
        array, dim = origin = index.uses[0].origin
        if origin not in self._sizes:
            self._sizes[origin] = self.top.dim(self.arrays[array], dim, index.name)
        return self._sizes[origin]

    def _scalar(self, body: Body, node: Expression, element: str) -> SSAValue:
        """The node's value as this element. What depends on no array is computed in front of the loops."""
        is_weak = self.types.of(node).weak
        b = self.top if is_weak else body
        if isinstance(node, Number):
            return b.constant(node.value, scalar_type(element))
        if isinstance(node, Reduce):
            value = body.element(self._reduce(node))
        elif isinstance(node, Apply):
            value = self._apply(body, b, node)
        elif is_weak:
            value = self.arrays[node.array]
        else:
            value = body.element(Indexed(self.arrays[node.array], node.indices))
        return convert(b, value, element)

    def _apply(self, body: Body, b: Builder, node: Apply) -> SSAValue:
        element = self.types.operand_element(node)
        operands = [self._scalar(body, operand, element) for operand in node.operands]
        if node.function in CASTS:
            return convert(b, operands[0], node.function)
        if node.function in ACTIVATIONS:
            return ACTIVATIONS[node.function](b, *operands)
        if node.function == "negate" and "f" not in element:
            operands.insert(0, b.constant(0, scalar_type(element)))
        return b.arith(_op_name(node.function, element), *operands)
