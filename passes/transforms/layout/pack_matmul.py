"""Packs the matmul that an op holds, whatever other loops it has.

C[b, m, n] += A[b, m, k] * B[b, k, n]    =>    C[b, M, N, m, n] += A[b, M, K, m, k] * B[b, K, N, k, n]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims, structured_ops
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.interchange import interchange
from gemmc.passes.transforms.layout.pack import Packed, pack, require_pack
from gemmc.passes.transforms.layout.pack_transpose import pack_transpose


def matmul_loops(op: Operation) -> list[int] | None:
    """Its innermost m, n and k, if it has all three."""
    view = Structured.of(op)
    if (len(view.inputs), len(view.outputs)) != (2, 1):
        return None
    _, *groups = MatmulLoops.of(plain_dims(view.maps[0]), plain_dims(view.maps[1]), view.parallels)
    return [max(group) for group in groups] if all(groups) else None


def pack_greedily(
    op: Operation, sizes: Sequence[Mixed], order: Sequence[int] = (0, 1, 2), multiples: Sequence[int] = ()
) -> Packed:
    """Block m, n and k by their sizes, and give them these positions among the three innermost loops.

    A loop that has a multiple in place of a size becomes one block, padded to that multiple.
    """
    view, loops = Structured.of(op), matmul_loops(op)
    if loops is None:
        raise ir.error(op, f"{op.name} holds no matmul: it needs loops m, n and k")
    if len(sizes) != 3 or sorted(order) != [0, 1, 2] or len(multiples) not in (0, 3) or min(multiples, default=0) < 0:
        raise ir.error(op, "give three sizes, three multiples or none, and a permutation of 0, 1 and 2")
    blocks = dict(zip(loops, sizes, strict=True))
    padded = {loop: multiple for loop, multiple in zip(loops, multiples, strict=False) if multiple}
    require_pack(view, [padded.get(loop, blocks.get(loop, 0)) for loop in view.loops])
    inner = sorted(loops, key=lambda loop: order[loops.index(loop)])
    nest = [*(loop for loop in view.loops if loop not in loops), *inner]
    op = interchange(op, nest)
    for loop, multiple in padded.items():
        blocks[loop] = Build.before(op).maximum(
            1, extent(Structured.of(op), nest.index(loop)).ceildiv(multiple) * multiple
        )
    return pack(op, [blocks.get(loop, 0) for loop in nest])


@dataclass(frozen=True)
class BlockPackMatmulPass(Pass):
    """Pack each matmul on tensors into blocks of these m, n and k. By default B's blocks are transposed."""

    name = "gemmc-linalg-block-pack-matmul"
    block_factors: tuple[int, ...] = ()
    allow_padding: bool = True
    mnk_order: tuple[int, ...] = (0, 1, 2)
    mnk_padded_multiples: tuple[int, ...] = ()
    lhs_transpose_outer_blocks: bool = False
    lhs_transpose_inner_blocks: bool = False
    rhs_transpose_outer_blocks: bool = True
    rhs_transpose_inner_blocks: bool = True

    def run(self, root: Operation) -> None:
        for op in structured_ops(root):
            view, loops = Structured.of(op), matmul_loops(op)
            if not (loops and view.factors and view.on_tensors and len(view.reductions) == 1 and self.block_factors):
                continue
            pairs = zip(self.block_factors, loops, strict=False)
            if all(self.block_factors) and (self.allow_padding or all(divides(n, extent(view, at)) for n, at in pairs)):
                packed = pack_greedily(op, self.block_factors, self.mnk_order, self.mnk_padded_multiples).op
                packed = _oriented(packed, 0, not self.lhs_transpose_outer_blocks, not self.lhs_transpose_inner_blocks)
                _oriented(packed, 1, self.rhs_transpose_outer_blocks, self.rhs_transpose_inner_blocks)


def _oriented(op: Operation, number: int, *k_is_last: bool) -> Operation:
    """Whether k comes last among an operand's blocks, and whether it does within each."""
    view, pack_op = Structured.of(op), ir.definer(op.operands[number], "linalg.pack")
    assert pack_op is not None
    loops, orders = plain_dims(view.maps[number]), []
    for group, wanted in zip((loops[:-2], loops[-2:]), k_is_last, strict=True):
        orders.append(order := list(range(len(group))))
        if (group[-1] in view.reductions) != wanted:
            order[-2:] = order[-1], order[-2]
    new = pack_transpose(pack_op, op, *orders)[0]
    assert new is not None
    return new


@STEPS.on("structured.pack_greedily", consumes=True)
def _pack_greedily_step(state: State, step: Operation) -> Results:
    order, multiples = ir.ints(step, "matmul_inner_dims_order"), ir.ints(step, "matmul_padded_sizes_next_multiple_of")
    packed = []
    for op, (sizes,) in state.sized_targets(step, ("sizes", "static_matmul_packed_sizes")):
        if ir.is_a(op, Trait.STRUCTURED):
            packed.append(pack_greedily(op, sizes, order, multiples).op if matmul_loops(op) else op)
    return [packed]
