"""Restricts a structured op to a window of its loops. Tiling, splitting and fusion all build on this.

matmul(A, B, C), with m from 8 to 12    =>    matmul(A[8:12, :], B, C[8:12, :])
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.registry import op_class
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.errors import Error
from gemmc.passes.analysis.effects import only_reads
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import coefficient, extent
from gemmc.passes.analysis.overlap import overlap
from gemmc.passes.build import Build
from gemmc.passes.rewriting import wrap
from gemmc.passes.transforms.generalize import allow_reordering


class Span(NamedTuple):
    offset: Mixed
    size: Mixed


class Box(NamedTuple):
    offsets: Sequence[Mixed]
    sizes: Sequence[Mixed]


Window = Mapping[int, Span]
"""The part of each loop to keep. A loop that it does not list stays whole."""


@dataclass(frozen=True)
class Piece:
    op: Operation
    boxes: Sequence[Box | None]
    """Where each result lies in its output; None if it is all of it."""
    results: Sequence[SSAValue]

    def put_back(self, b: Build, outputs: Sequence[SSAValue]) -> list[SSAValue]:
        parts = zip(self.results, outputs, self.boxes, strict=False)
        return [b.insert_slice(part, whole, *box) if box else part for part, whole, box in parts]


class HasLoops(Protocol):
    @property
    def op(self) -> Operation: ...
    @property
    def loops(self) -> range: ...
    @property
    def loop_names(self) -> Sequence[str]: ...


def describe_loops(view: HasLoops) -> str:
    count = len(view.loops)
    return f"{view.op.name} has {count} loop{'' if count == 1 else 's'} ({', '.join(view.loop_names)})"


def require_loop(view: HasLoops, loop: int) -> None:
    if loop not in view.loops:
        raise ir.error(view.op, f"dimension {loop} given, but {describe_loops(view)}; count them from 0")


def require_tensors(view: Structured, action: str) -> None:
    if not view.on_tensors:
        raise ir.error(view.op, f"cannot {action} {view.op.name} on memrefs; do this before bufferizing")


def require_positive(op: Operation, what: str, number: int) -> None:
    if not 0 < number < 1 << 48:
        raise ir.error(op, f"{what} {number} is out of range; give 1 or more, and less than 2^48")


def require_plain(view: Structured, loops: Collection[int], action: str) -> None:
    """Refuse if one of the loops is only part of an index."""
    for expr in (expr for map in view.maps for expr in map.results if not isinstance(expr, AffineDimExpr)):
        for name in (view.loop_names[loop] for loop in loops if loop in expr.used_dims()):
            raise ir.error(view.op, f"cannot {action} {name}, as it is part of the index {expr}; leave {name} alone")


def is_reorderable(view: Structured) -> bool:
    """Whether the iterations that meet in one output element may run in any order."""
    return all(view.combiner(output) for output in range(len(view.outputs)))


def overlap_refusal(view: Structured) -> Error | None:
    if shared := overlap(view):
        return ir.error(view.op, f"{shared}, so this step could change the result; write to a buffer of its own")
    return None


def order_refusal(view: Structured) -> Error | None:
    """Why even the iterations of parallel loops have to keep their order, if they have to."""
    if not all(map(only_reads, view.body.ops)):
        problem = f"the body of {view.op.name} has side effects, whose order would change"
        return ir.error(view.op, f"{problem}; move them out of it")
    return overlap_refusal(view)


def cut_refusal(view: Structured, loops: Collection[int]) -> Error | None:
    """Why cutting these loops could change the result, if it could."""
    op = view.op
    if loops and (refusal := order_refusal(view)):
        return refusal
    for loop in loops:
        name = view.loop_names[loop]
        if loop in view.reductions[1:] and not is_reorderable(view):
            problem = f"cutting {name} would reorder a reduction whose body is not a sum, product, min or max"
            return ir.error(op, f"{problem}; leave {name} whole")
        for expr in (expr for map in view.maps for expr in map.results):
            if (factor := coefficient(expr, loop)) is None or factor < 0:
                how = "under floordiv, ceildiv or mod" if factor is None else "backwards"
                return ir.error(op, f"cannot cut {name}, as the index {expr} uses it {how}; leave {name} whole")
    return None


def require_cut(view: Structured, loops: Collection[int]) -> None:
    if refusal := cut_refusal(view, loops):
        raise refusal


def cut(b: Build, view: Structured, window: Window, outputs: Sequence[SSAValue] | None = None) -> Piece:
    """A copy of the op on slices of its inputs and of `outputs`, which stand for its own."""
    operands = [*view.inputs, *(view.outputs if outputs is None else outputs)]
    boxes = [box(b, view, window, operand, map) for operand, map in zip(operands, view.maps, strict=True)]
    slices = [b.slice(operand, *part) if part else operand for operand, part in zip(operands, boxes, strict=True)]
    op = with_operands(b, view, slices)
    if window.keys() & view.reductions[1:]:
        allow_reordering(Structured.of(op), view)
    shift_indices(op, window)
    return Piece(op, boxes[len(view.inputs) :], op.results)


def with_operands(b: Build, view: Structured, operands: Sequence[SSAValue]) -> Operation:
    """A copy of the op. It is of gemmc's class, as xDSL's own would print a transposed matmul as a plain one."""
    if ir.is_a(view.op, Trait.EQUALLY_STATIC):
        operands = _equally_static(b, view, operands)
    op = op_class(view.op.name).create(
        operands=operands,
        result_types=[output.type for output in operands[len(view.inputs) :] if ir.is_tensor(output)],
        properties=dict(view.op.properties),
        attributes=dict(view.op.attributes),
        regions=[view.op.regions[0].clone()],
    )
    op.location = view.op.location
    for new, old in zip(op.results, view.op.results, strict=False):
        new.name_hint = old.name_hint
    return b.insert(op)


def _equally_static(b: Build, view: Structured, operands: Sequence[SSAValue]) -> list[SSAValue]:
    """The operands, cast so that each loop is static in all or in none. The last one decides."""
    pairs = list(zip(operands, map(plain_dims, view.maps), strict=True))
    sizes = {loop: size for operand, loops in pairs for loop, size in zip(loops, ir.shape(operand), strict=True)}
    casts = []
    for operand, loops in pairs:
        shape, old = [sizes[loop] for loop in loops], operand.type
        if isinstance(old, MemRefType):
            casts.append(b.cast(operand, MemRefType(old.element_type, shape, old.layout, old.memory_space)))
        else:
            casts.append(b.cast(operand, ir.tensor_type(shape, old)))
    return casts


def shift_indices(op: Operation, window: Window) -> None:
    for index in ir.walk(op, "linalg.index"):
        if span := window.get(ir.integer(index, "dim")):
            b, offset = Build.after(index), span.offset
            wrap(index.results[0], lambda value, b=b, offset=offset: b.ssa(Index.leaf(value) + offset))  # type: ignore[misc]


def box(b: Build, view: Structured, window: Window, operand: SSAValue, map: AffineMap) -> Box | None:
    """The part of an operand that the window touches."""
    if not map.used_dims() & window.keys():
        return None
    spans = [_span(b, view, window, Index.size(operand, dim), expr) for dim, expr in enumerate(map.results)]
    return Box([span.offset for span in spans], [span.size for span in spans])


def _span(b: Build, view: Structured, window: Window, size: Index, expr: AffineExpr) -> Span:
    if not expr.used_dims() & window.keys():
        return Span(0, b.index(size))
    if isinstance(expr, AffineDimExpr):
        return window[expr.position]
    factors = [coefficient(expr, loop) for loop in view.loops]
    start = sum((Index.leaf(span.offset) * (factors[loop] or 0) for loop, span in window.items()), Index(0))
    offset = b.minimum(start, size)  # An op without iterations may have operands that are too small.
    limits = [size - offset]
    if all(factor is not None and factor >= 0 for factor in factors):
        lasts = [(Index.leaf(window[loop].size) if loop in window else extent(view, loop)) - 1 for loop in view.loops]
        limits.append(Index.affine(expr, lasts) + 1)
    return Span(offset, b.maximum(0, b.minimum(*limits)))
