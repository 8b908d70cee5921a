"""Rewrites a product of bytes into the form that a CPU's dot-product instruction takes. The result is exact.

u8s8:      sum(a * b)    =>    sum(a * unsigned(b + 128)) - 128 * sum(a)
s16s16:    sum(a * b)    =>    sum(int16(a) * int16(b))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims, projection
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transforms.vectorize.structured import factors, is_contraction


def factor_kinds(view: Structured) -> list[str]:
    """The sign and width from which each factor is extended to i32, such as s8; none unless both are."""
    extensions = [ir.definer(factor, "arith.extsi", "arith.extui") for factor in factors(view) or ()]
    if not is_contraction(view) or None in extensions or ir.element(view.outputs[0]) != i32:
        return []
    return [f"{op.name[-2]}{ir.bits(op.operands[0])}" for op in extensions if op]


def can_fit(view: Structured, kind: str) -> bool:
    kinds = factor_kinds(view)
    direct = bool(view.factors) and len(view.body.ops) == 5
    if kind == "u8s8":
        return direct and kinds == ["s8", "s8"] and view.on_tensors
    return direct and kind == "s16s16" and bool(kinds) and set(kinds) <= {"s8", "u8", "s16"}


def fit_dot(op: Operation, kind: str, unsigned: int = 1) -> Operation:
    """Returns the new product. For u8s8, `unsigned` is the input that gets the offset."""
    view = Structured.of(op)
    if not can_fit(view, kind) or unsigned not in (0, 1):
        raise ir.error(op, f"cannot fit {op.name} to '{kind}': u8s8 and s16s16 take a product of i8 inputs, in i32")
    b, body = Build.before(op), Block(arg_types=view.body.arg_types)
    inner, output, terms = b.inside(body), view.outputs[0], []
    for number, (value, own) in enumerate(zip(body.args, factor_kinds(view), strict=False)):
        if kind == "s16s16":
            terms.append(inner.convert(inner.convert(value, i16, own[0] == "s"), i32))
        elif number == unsigned:
            terms.append(inner.convert(inner.arith("arith.xori", value, inner.constant(-128, i8)), i32, signed=False))
        else:
            terms.append(inner.convert(value, i32))
            output = _less_offset(b, view, number)
    inner.op("linalg.yield", inner.arith("arith.addi", body.args[2], inner.arith("arith.muli", *terms)))
    fitted = b.generic(view.inputs, [output], view.maps, body, view.reductions)
    fitted.attributes.update({name: held for name, held in op.attributes.items() if name.startswith("gemmc.")})
    replace(op, fitted.results)
    return fitted


def _less_offset(b: Build, view: Structured, number: int) -> SSAValue:
    """The output less 128 times the sums of the signed input."""
    signed, loops, results = view.inputs[number], _loops(view, number), _loops(view, 2)
    kept = [dim for dim, loop in enumerate(loops) if loop in results]
    sums = b.empty([Index.size(signed, dim) for dim in kept], i32)
    sums = b.linalg("linalg.fill", [b.constant(0, i32)], [sums]).results[0]
    inner = b.inside(body := Block(arg_types=[i8, i32]))
    inner.op("linalg.yield", inner.arith("arith.addi", body.args[1], inner.convert(body.args[0], i32)))
    maps = [projection(len(loops), dims) for dims in (range(len(loops)), kept)]
    sums = b.generic([signed], [sums], maps, body, set(range(len(loops))) - set(kept)).results[0]

    inner = b.inside(body := Block(arg_types=[i32, i32]))
    excess = inner.arith("arith.muli", body.args[0], inner.constant(128, i32))
    inner.op("linalg.yield", inner.arith("arith.subi", body.args[1], excess))
    maps = [projection(len(results), dims) for dims in ([results.index(loops[at]) for at in kept], range(len(results)))]
    return b.generic([sums], view.outputs, maps, body).results[0]


def _loops(view: Structured, number: int) -> Sequence[int]:
    return projected_dims(view.maps[number]) or ()


@dataclass(frozen=True)
class FitDotPass(Pass):
    """As a schedule step on a product of bytes: rewrite it for a dot-product instruction, u8s8 or s16s16."""

    name = "gemmc-fit-dot"
    kind: str
    unsigned: int = 1

    def run(self, root: Operation) -> None:
        fit_dot(root, self.kind, self.unsigned)
