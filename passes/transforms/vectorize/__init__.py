"""Vectorization: a structured op becomes reads, vector arithmetic and writes.

    matmul(A, B, C)    =>    C[0:6, 0:64] = contract(A[0:6, 0:1], B[0:1, 0:64], C[0:6, 0:64])

Where the vector is larger than the op, the transfers are marked as possibly out of bounds, which masks them. The spare
lanes of a parallel loop hold poison that is never written; those of a reduction hold its neutral value.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation

from gemmc import target
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.errors import Error
from gemmc.limits import MAX_LANES
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.arguments import require_fixed, static_sizes
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import cut_refusal, describe_loops, is_reorderable, overlap_refusal
from gemmc.passes.transforms.tile import tile_using_for
from gemmc.passes.transforms.vectorize.layouts import LAYOUT_OPS, vectorize_layout
from gemmc.passes.transforms.vectorize.structured import Vectorizer, body_refusal, is_single, used_loops

_UNTILED_LANES = 1 << 12


def vectorize(op: Operation, sizes: Sequence[int] = (), contracts: bool = True) -> None:
    """Use vectors of these sizes, one for each loop, or else of the largest size that each loop can have.

    Unless `contracts`, a contraction becomes a product and a vector.multi_reduction.
    """
    if ir.is_a(op, *LAYOUT_OPS):
        vectorize_layout(op, sizes)
        return
    view = Structured.of(op)
    if refusal := vectorize_refusal(view, sizes):
        raise refusal
    extents = [extent(view, loop) for loop in view.loops]
    sizes = sizes or [highest(size) or 0 for size in extents]
    if any(at_most(size, 0) for size in extents):
        replace(op, view.outputs if view.on_tensors else ())
        return
    steps = [0 if at_most(size, lanes) else lanes for size, lanes in zip(extents, sizes, strict=True)]
    view = Structured.of(tile_using_for(op, steps).op)
    replace(view.op, Vectorizer(view, sizes).results(contracts))


def vectorize_all(root: Operation, vector_bytes: int | None = None, contracts: bool = True) -> None:
    """Vectorize each structured op that can be. Given a vector width, tile those first that are too large for that."""
    for op in structured_ops(root):
        view = Structured.of(op)
        sizes = [highest(extent(view, loop)) for loop in view.loops]
        if vector_bytes and (None in sizes or prod(filter(None, sizes)) > _UNTILED_LANES) and 0 not in sizes:
            width = 2 * vector_bytes // ir.element_bytes(view.outputs[0])
            tile = dict(zip(used_loops(view.output_maps[0])[::-1], (width, 4), strict=False))
            steps = [min(size or MAX_LANES, tile.get(loop, 1)) for loop, size in enumerate(sizes)]
            if not (body_refusal(view) or cut_refusal(view, view.loops)):
                order = (*view.parallels, *view.reductions)
                vectorize(tile_using_for(op, steps, order).op, steps)
        elif not vectorize_refusal(view):
            vectorize(op, contracts=contracts)


def vectorize_refusal(view: Structured, sizes: Sequence[int] = ()) -> Error | None:
    op = view.op
    if sizes and len(sizes) != len(view.loops):
        return ir.error(op, f"{len(sizes)} vector sizes given, but {describe_loops(view)}; give one for each")
    lanes = []
    for loop, name in enumerate(view.loop_names):
        size = extent(view, loop)
        if (most := sizes[loop] if sizes else highest(size)) is None:
            return ir.error(op, f"cannot vectorize {op.name}, as {name} has no static bound; give vector sizes")
        if sizes and most < max(1, size.static or 0):
            return ir.error(op, f"vector size {most} cannot hold loop {name}; tile it first, or give a larger size")
        lanes.append(most)
    if prod(lanes) > MAX_LANES:
        return ir.error(op, f"vectors of {prod(lanes)} lanes are over the limit of {MAX_LANES}; tile {op.name} first")
    if not is_reorderable(view) and not all(is_single(view, loop, lanes[loop]) for loop in view.reductions):
        return ir.error(op, f"cannot vectorize a reduction of {op.name} that is not a sum, product, min or max")
    return overlap_refusal(view) or body_refusal(view)


def fold_extensions(contract: Operation) -> bool:
    """Have a vector.contract widen its factors itself, if both were widened alike to its accumulator's element."""
    casts = [cast for factor in contract.operands[:2] if (cast := ir.definer(factor, "arith.extf", "arith.extsi"))]
    narrow = {ir.element(cast.operands[0]) for cast in casts}
    if len(casts) != 2 or len(narrow) != 1 or ir.element(contract.operands[0]) != ir.element(contract.results[0]):
        return False
    contract.set_operands([*(cast.operands[0] for cast in casts), contract.operands[2]])
    return True


@dataclass(frozen=True)
class VectorizePass(Pass):
    """Turn each structured op into vector ops; one too large for registers is tiled first."""

    name = "gemmc-vectorize"

    def run(self, root: Operation) -> None:
        vectorize_all(root, target.select().vector_bytes)


@STEPS.on("structured.vectorize", consumes=True)
def _vectorize_step(state: State, step: Operation) -> None:
    require_fixed(step)
    for op, (sizes,) in state.sized_targets(step, ("sizes", "static_vector_sizes")):
        vectorize(op, static_sizes(sizes, "vector sizes"))


@STEPS.on("structured.vectorize_children_and_apply_patterns", consumes=True)
def _vectorize_children_step(state: State, step: Operation) -> Results:
    for op in state.targets(step):
        if op.name not in ("builtin.module", "func.func"):
            raise ir.error(op, f"this step applies to a function or a module, not to {op.name}; use get_parent_op")
        vectorize_all(op, contracts=not ir.flag(step, "disable_multi_reduction_to_contract_patterns"))
        for contract in ir.walk(op, "vector.contract") if ir.flag(step, "fold_type_extensions_into_contract") else ():
            fold_extensions(contract)
        for other in ir.walk(op, *LAYOUT_OPS) if ir.flag(step, "vectorize_padding") else ():
            with suppress(Error):
                vectorize_layout(other)
        canonicalize(op)
    return [state.targets(step)]
