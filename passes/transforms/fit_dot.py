"""Brings the factors of an integer product to the types that a CPU's instruction takes. The result is exact.

A narrower factor is widened:           sum(a * b)    =>    sum(int16(a) * int16(b))
One of the other sign gets an offset:   sum(a * b)    =>    sum(a * unsigned(b + 128)) - 128 * sum(a)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, f32, i32
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims, projection
from gemmc.instructions import KINDS, Instruction, bits_of
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transforms.vectorize.structured import factors, is_contraction


def narrow_kind(factor: SSAValue) -> str | None:
    """The type from which it is extended, as an instruction names it."""
    if extension := ir.definer(factor, "arith.extsi", "arith.extui"):
        return f"{extension.name[-2]}{ir.bits(extension.operands[0])}" if ir.element(factor) == i32 else None
    extension = ir.definer(factor, "arith.extf")
    return str(ir.element(extension.operands[0])) if extension and ir.element(factor) == f32 else None


def factor_kinds(view: Structured) -> list[str]:
    """None unless both are narrow."""
    kinds = [kind for factor in factors(view) or () if (kind := narrow_kind(factor))]
    return kinds if is_contraction(view) and len(kinds) == 2 else []


def offsets(view: Structured, instruction: Instruction, left: int) -> list[int] | None:
    """What to add to each input so that input `left` is the instruction's left factor, if that can be."""
    if not (
        view.factors and len(view.body.ops) == 5 and instruction.total == str(ir.element(view.outputs[0])) == "i32"
    ):
        return None
    found = []
    for own, wanted in zip(factor_kinds(view), _wanted(instruction, left), strict=False):
        if own == wanted or (wanted[0] == "s" and bits_of(own) < bits_of(wanted) and bits_of(own) > 1):
            found.append(0)
        elif bits_of(own) == bits_of(wanted) and view.on_tensors:
            found.append((1 if wanted[0] == "u" else -1) << bits_of(own) - 1)
    return found if len(found) == 2 and 0 in found else None


def _wanted(instruction: Instruction, left: int) -> tuple[str, str]:
    return (instruction.right, instruction.left) if left else (instruction.left, instruction.right)


def fit_dot(op: Operation, kind: str, left: int = 1) -> Operation:
    """Returns the new product. Input `left` gets the first of the two types that `kind` names."""
    view = Structured.of(op)
    if kind not in KINDS or left not in (0, 1) or (added := offsets(view, KINDS[kind], left)) is None:
        raise ir.error(op, f"cannot fit {op.name} to '{kind}': {', '.join(KINDS)} take a product of i8 inputs, in i32")
    b, body = Build.before(op), Block(arg_types=view.body.arg_types)
    inner, output, terms, kinds = b.inside(body), view.outputs[0], [], factor_kinds(view)
    for number, wanted in enumerate(_wanted(KINDS[kind], left)):
        value = inner.convert(body.args[number], IntegerType(bits_of(wanted)), kinds[number][0] == "s")
        if added[number]:
            value = inner.arith("arith.xori", value, inner.like(-abs(added[number]), value))
            output = _less_offset(b, view, 1 - number, added[number], kinds[1 - number][0] == "s")
        terms.append(inner.convert(value, i32, wanted[0] == "s"))
    inner.op("linalg.yield", inner.arith("arith.addi", body.args[2], inner.arith("arith.muli", *terms)))
    fitted = b.generic(view.inputs, [output], view.maps, body, view.reductions)
    fitted.attributes.update({name: held for name, held in op.attributes.items() if name.startswith("gemmc.")})
    replace(op, fitted.results)
    return fitted


def _less_offset(b: Build, view: Structured, number: int, offset: int, is_signed: bool) -> SSAValue:
    """The output less the offset times the sums of this input, which is the one that has none."""
    plain, loops, results = view.inputs[number], _loops(view, number), _loops(view, 2)
    kept = [dim for dim, loop in enumerate(loops) if loop in results]
    sums = b.empty([Index.size(plain, dim) for dim in kept], i32)
    sums = b.linalg("linalg.fill", [b.constant(0, i32)], [sums]).results[0]
    inner = b.inside(body := Block(arg_types=[ir.element(plain), i32]))
    inner.op("linalg.yield", inner.arith("arith.addi", body.args[1], inner.convert(body.args[0], i32, is_signed)))
    maps = [projection(len(loops), dims) for dims in (range(len(loops)), kept)]
    sums = b.generic([plain], [sums], maps, body, set(range(len(loops))) - set(kept)).results[0]

    inner = b.inside(body := Block(arg_types=[i32, i32]))
    excess = inner.arith("arith.muli", body.args[0], inner.constant(offset, i32))
    inner.op("linalg.yield", inner.arith("arith.subi", body.args[1], excess))
    maps = [projection(len(results), dims) for dims in ([results.index(loops[at]) for at in kept], range(len(results)))]
    return b.generic([sums], view.outputs, maps, body).results[0]


def _loops(view: Structured, number: int) -> Sequence[int]:
    return projected_dims(view.maps[number]) or ()


@dataclass(frozen=True)
class FitDotPass(Pass):
    """As a schedule step on a product of bytes: rewrite it for an instruction on u8s8, s8s8 or s16s16."""

    name = "gemmc-fit-dot"
    kind: str
    unsigned: int = 1

    def run(self, root: Operation) -> None:
        fit_dot(root, self.kind, self.unsigned)
