"""Data tiling: the operands are laid out in blocks, and the op gets an inner loop for each blocked one.

C[m, n] += A[m, k] * B[k, n]    =>    A4, C4 = pack(A), pack(C)
                                      C4[m, n, i] += A4[m, k, i] * B[k, n]    for i < 4
                                      C = unpack(C4)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import describe_loops, is_reorderable, require_plain, require_tensors
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.generalize import generic_like, renumber_indices
from gemmc.passes.transforms.tile import tile_steps
from gemmc.passes.transforms.widen import require_widen, widen


@dataclass(frozen=True)
class Packed:
    op: Operation
    packs: list[Operation]
    unpacks: list[Operation]


def pack(op: Operation, sizes: Sequence[Mixed]) -> Packed:
    """Block each loop by its size; 0 leaves a loop alone."""
    view = Structured.of(op)
    steps, ragged = require_pack(view, sizes)
    view = widen(view, ragged, [0] * len(view.operands))

    b, count = Build.before(view.op), len(view.loops) + len(steps)
    tiles = {loop: b.maximum(1, step) for loop, step in steps.items()}
    inner = {loop: AffineDimExpr(at) for at, loop in enumerate(steps, len(view.loops))}
    operands, maps, packs = list(view.operands), [], {}
    for number, map in enumerate(view.maps):
        dims = {loop: plain_dims(map).index(loop) for loop in steps if loop in plain_dims(map)}
        maps.append(AffineMap(count, 0, (*map.results, *(inner[loop] for loop in dims))))
        if dims:
            blocks = {dim: tiles[loop] for loop, dim in dims.items()}
            packs[number] = _pack(b, operands[number], blocks, padded=any(loop in ragged for loop in dims))
            operands[number] = packs[number].results[0]
    first = len(view.inputs)
    reductions = [*view.reductions, *(inner[loop].position for loop in view.reductions if loop in inner)]
    packed = generic_like(b, view, operands[:first], operands[first:], maps, reductions)
    old_loops = list[AffineExpr](AffineDimExpr(loop) for loop in view.loops)
    for at, loop in enumerate(steps):
        old_loops[loop] = AffineBinaryOpExpr(Kind.Mul, old_loops[loop], AffineSymExpr(at)) + inner[loop]
    renumber_indices(packed, old_loops, list(tiles.values()))
    unpacks = {at: _unpack(b, result, packs[at]) for at, result in enumerate(packed.results, first) if at in packs}
    replace(view.op, [unpacks[at].results[0] if at in unpacks else old for at, old in enumerate(packed.results, first)])
    return Packed(packed, list(packs.values()), list(unpacks.values()))


def require_pack(view: Structured, sizes: Sequence[Mixed]) -> tuple[dict[int, Mixed], list[int]]:
    """The loops to block with their sizes, and those of them that need padding."""
    op = view.op
    require_tensors(view, "pack")
    if len(sizes) != len(view.loops):
        raise ir.error(op, f"{len(sizes)} packed sizes given, but {describe_loops(view)}; give one for each")
    steps = tile_steps(domain_of(op), sizes)
    require_plain(view, steps, "pack")
    for loop, name in ((loop, view.loop_names[loop]) for loop in steps):
        if any(plain_dims(map).count(loop) > 1 for map in view.maps):
            raise ir.error(op, f"cannot pack {name}, which indexes an operand twice; give it size 0")
        if loop in view.reductions[:-1] and not is_reorderable(view):
            problem = f"packing {name} would reorder a reduction whose body is not a sum, product, min or max"
            raise ir.error(op, f"{problem}; give it size 0")
    ragged = [loop for loop, n in steps.items() if not (isinstance(n, int) and divides(n, extent(view, loop)))]
    require_widen(view, ragged)
    return steps, ragged


def _pack(b: Build, tensor: SSAValue, blocks: dict[int, Mixed], padded: bool) -> Operation:
    tiles = list(blocks.values())
    outer = [size.ceildiv(blocks.get(dim, 1)) for dim, size in enumerate(Index.sizes(tensor))]
    blocked = b.empty([*outer, *tiles], tensor)
    padding = [b.constant(0, ir.element(tensor))] if padded else []
    layout = {"inner_dims_pos": list(blocks), "static_inner_tiles": ir.static_part(tiles)}
    return b.op(
        "linalg.pack", tensor, blocked, padding, ir.dynamic_part(tiles), results=[blocked.type], blocks=(), **layout
    )


def _unpack(b: Build, blocked: SSAValue, pack: Operation) -> Operation:
    (plain,), _, _, tiles = ir.segments(pack)
    layout = {name: pack.properties[name] for name in ("inner_dims_pos", "static_inner_tiles")}
    return b.op("linalg.unpack", blocked, plain, tiles, results=[plain.type], blocks=(), **layout)


@STEPS.on("structured.pack", consumes=True)
def _pack_step(state: State, step: Operation) -> Results:
    return [[pack(op, sizes).op for op, (sizes,) in state.sized_targets(step, ("sizes", "static_packed_sizes"))]]
