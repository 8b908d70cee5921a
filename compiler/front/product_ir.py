"""Builds the IR of a product.

sums = generic(a, b) { sums + a * b } over fill(0)
result = generic(sums, c) { activation(alpha * sums + beta * c) }, if there is an epilogue or the sums are wider
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from gemmc.compiler.front.generics import Body, FunctionBuilder, Indexed, expect_sizes, named
from gemmc.compiler.front.product import Operand, Product
from gemmc.compiler.front.scalars import ACTIVATIONS, add, adder, convert, multiply, scalar_type
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.analysis.index import Index


def product_module(product: Product) -> Operation:
    """A function @product of the operands as strided memrefs, and then of alpha and beta if there is an epilogue."""
    b, total = FunctionBuilder(Block()), product.accumulator
    lengths = dict(zip((*product.loops, *product.reductions), product.lengths, strict=False))
    static = {loop: length.size for loop, length in lengths.items() if length.is_exact}
    tensors = [_operand(b, name, operand, static) for name, operand in product.operands.items()]

    def size_of(loop: str) -> Mixed:
        """In a form from which its class can be proved."""
        at, dim = product.origin(loop)
        if loop not in lengths:
            return b.dim(tensors[at].value, dim, loop)
        size, (_, least, most) = Index.size(tensors[at].value, dim), lengths[loop]
        return b.maximum(least, size if most is None else b.minimum(size, most))

    known: dict[Hashable, Mixed] = {
        loop: size_of(loop) for loop in (*product.loops, *(product.reductions if lengths else ()))
    }
    sizes = [known[loop] for loop in product.loops]
    if lengths:
        tensors = [
            Indexed(b.slice(tensor, [0] * len(loops), [known[loop] for loop in loops]) if loops else tensor, loops)
            for tensor, loops in tensors
        ]

    def widened(body: Body, at: int) -> SSAValue:
        value, signed = body.element(tensors[at]), list(product.operands.values())[at].signed
        if "f" in product.result:  # An operand is rounded to the result's type first; integers wrap alike either way.
            value = convert(body, value, product.result, signed)
        return convert(body, value, total, signed)

    zero, body = b.constant(0, scalar_type(total)), Body()
    output = b.unwritten(product.loops, sizes, total)
    term = multiply(body, widened(body, 0), widened(body, 1)) if product.b else widened(body, 0)
    if product.reductions:
        sums = body.finish(b, b.filled(output, zero), term, product.reductions, adder(term))
    else:
        sums = body.finish(b, output, add(body, term, zero) if product.b else term)  # A sum is never -0.
    if product.lengths:
        expect_sizes(sums, [length.size for length in product.lengths])
    named(sums.value, "sums")
    if total != product.result:
        output = b.unwritten(product.loops, sizes, product.result)
    elif not product.epilogue:
        return b.module("product", [sums.value])

    body = Body()
    value = body.element(sums)
    if epilogue := product.epilogue:
        alpha, beta = b.parameter("alpha", value.type), b.parameter("beta", value.type)
        value = multiply(body, alpha, value)
        if product.c and epilogue.reads_c:
            value = add(body, value, multiply(body, beta, widened(body, 2)))
        if epilogue.activation:
            value = ACTIVATIONS[epilogue.activation](body, value)
    result = body.finish(b, output, convert(body, value, product.result))
    return b.module("product", [named(result.value, "result")])


def _operand(b: FunctionBuilder, name: str, operand: Operand, static: Mapping[str, int]) -> Indexed:
    strides = [ir.DYNAMIC if stride is None else stride for stride in operand.strides]
    type = ir.tensor_type([static.get(loop, ir.DYNAMIC) for loop in operand.loops], scalar_type(operand.element))
    view = b.parameter(f"{name}_view", views.memref_type(ir.shape(type), type, strides))
    return Indexed(named(b.value("bufferization.to_tensor", type, view, restrict=UnitAttr()), name), operand.loops)
