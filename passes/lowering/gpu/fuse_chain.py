"""Moves the elementwise ops before and after a tiled op on memrefs into its scf.forall.

fill(0, T)                                   forall t:
forall t: matmul(A[t], B, T[t])      =>          s = alloc(a tile)
relu(T, C)                                       fill(0, s); matmul(A[t], B, s); relu(s, C[t])
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.base import Pass
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, require_launchable
from gemmc.passes.lowering.gpu.kernel import kernel_around, statements
from gemmc.passes.lowering.gpu.window import Window, is_tiled_whole
from gemmc.passes.rewriting import erase_if_dead, move
from gemmc.passes.transforms.cut import Span, cut
from gemmc.passes.transforms.loops.multibuffer import substitute


class _Plan(NamedTuple):
    chain: Chain
    statement: Operation
    """The op, or what holds it in the innermost of the loops."""
    tile: SSAValue
    """The part of the output that the statement works on."""
    window: Window


def fuse_chain(op: Operation, into_kernel: bool = False) -> None:
    if (plan := _plan(op, into_kernel)) is None:
        problem = f"{op.name} must be all that a scf.forall does, on tiles that cover its output"
        raise ir.error(op, f"{problem}; apply this step after tile_using_forall with tile_sizes")
    chain, statement, tile, window = plan
    if len(chain.members) == 1:
        return
    chain.keep_buffers()
    move(chain.span, KernelBuild.before(chain.statements[-1]))
    before, after = KernelBuild.before(statement), KernelBuild.after(statement)
    sizes = before.sizes(tile)
    spans = [Span(before.index(offset), size) for offset, size in zip(window.offsets, sizes, strict=True)]
    tiles: dict[SSAValue, SSAValue] = {window.whole: tile}
    for buffer in chain.temporaries:
        type = MemRefType(ir.element(buffer), ir.static_part(sizes))
        tiles[buffer] = before.value("memref.alloc", type, ir.dynamic_part(sizes), ())
    for b, view in (*((before, view) for view in chain.prologue), *((after, view) for view in chain.epilogue)):
        piece = cut(b, view, dict(zip(output_loops(view), spans, strict=True))).op
        tiles.setdefault(view.outputs[0], piece.operands[-1])
        _use(piece, [tiles.get(whole, part) for whole, part in zip(view.operands, piece.operands, strict=True)])
    if tiles[window.whole] is not tile:
        substitute(tile, tiles[window.whole], set(ir.walk(statement)))
        erase_if_dead(ir.definer(tile) or op)
    for buffer in chain.temporaries:
        after.op("memref.dealloc", tiles[buffer])
    chain.erase([*chain.prologue, *chain.epilogue])


def has_chain_outside(op: Operation) -> bool:
    """Whether some ops next to its kernel can join it."""
    return (plan := _plan(op, into_kernel=True)) is not None and len(plan.chain.members) > 1


def _plan(op: Operation, into_kernel: bool) -> _Plan | None:
    view, outer = require_launchable(op), kernel_around(op) if into_kernel else op.parent_op()
    if outer is None or outer.name != "scf.forall" or ir.walk(outer, Trait.STRUCTURED) != [op]:
        return None
    loops = [outer]
    while len(body := statements(loops[-1])) == 1 and gpu.mapped_unit(body[0]) == "block":
        loops.append(body[0])
    tile = view.outputs[0]
    while (
        len(body) == 1 and ir.defined_in(tile, body[0]) and (part := ir.definer(tile, "memref.subview", "memref.cast"))
    ):
        tile = part.operands[0]
    window = Window.of(tile, outer)
    if len(body) != 1 or ir.rank(view.outputs[0]) != ir.rank(window.whole) or not is_tiled_whole(tile, loops):
        return None
    return _Plan(Chain.of(replace(view, outputs=[window.whole, *view.outputs[1:]]), outer), body[0], tile, window)


def _use(op: Operation, operands: list[SSAValue]) -> None:
    old = list(op.operands)
    op.set_operands(operands)
    for source in filter(None, map(ir.definer, old)):
        erase_if_dead(source)


@dataclass(frozen=True)
class FuseChainPass(Pass):
    """As a schedule step on an op on memrefs that a scf.forall tiles: tile the elementwise ops next to it too.

    That loop stands directly around it, or with `kernel`, is its kernel's nest of loops over blocks.
    """

    name = "gemmc-fuse-chain"
    kernel: bool = False

    def run(self, root: Operation) -> None:
        fuse_chain(root, self.kernel)
