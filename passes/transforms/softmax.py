"""Decomposes a softmax into structured ops.

softmax(x)    =>    e = exp(x - max(x))
                    e / sum(e)
"""

from __future__ import annotations

from math import nan

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projection
from gemmc.passes.analysis.flow import MATERIALIZE
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State


def decompose_softmax(op: Operation) -> Operation:
    """Returns the op that computes the result."""
    if op.name != "linalg.softmax":
        raise ir.error(op, f"cannot decompose {op.name}; this step applies to linalg.softmax")
    (source, output), b = op.operands, Build.before(op)
    if ir.is_memref(source):
        source = b.value("bufferization.to_tensor", ir.tensor_type(ir.shape(source), source), source)
    dim, rank, element = ir.integer(op, "dimension"), ir.rank(source), ir.element(source)
    kept = [loop for loop in range(rank) if loop != dim]
    whole, row = projection(rank, range(rank)), projection(rank, kept)
    room = b.empty([Index.size(source, loop) for loop in kept], source)

    def reduced(name: str, start: float, terms: SSAValue) -> SSAValue:
        body = Block(arg_types=[element, element])
        b.inside(body).op("linalg.yield", b.inside(body).arith(name, *body.args))
        filled = b.linalg("linalg.fill", [b.constant(start, element)], [room])
        return b.generic([terms], filled.results, [whole, row], body, [dim]).results[0]

    def mapped(elements: SSAValue, rows: SSAValue, binary: str, *unary: str) -> Operation:
        inner = b.inside(body := Block(arg_types=[element] * 3))
        value = inner.arith(binary, *body.args[:2])
        for name in unary:
            value = inner.arith(name, value)
        inner.op("linalg.yield", value)
        return b.generic([elements, rows], [output if op.results else b.empty_like(source)], [whole, row, whole], body)

    (powers,) = mapped(source, reduced("arith.maxnumf", nan, source), "arith.subf", "math.exp").results
    last = mapped(powers, reduced("arith.addf", 0, powers), "arith.divf")
    if not op.results:
        last = b.op(MATERIALIZE, last.results[0], output, writable=UnitAttr())
    replace(op, last.results)
    return last


@STEPS.on("structured.decompose_interface", consumes=True)
def _decompose_interface_step(state: State, step: Operation) -> Results:
    return [[decompose_softmax(op) for op in state.targets(step)]]
