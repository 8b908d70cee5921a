"""Pairs neighbouring blocks in clusters. Each loads half of the tiles that both need, and multicasts it.

forall i: load A[i]; load B    =>    forall pair:
                                         i = 2 * pair + rank
                                         load A[i]; load half of B for both

A stage is then empty once both have given it back. A block without a tile still takes part in that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i16
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.gpu import types as gpu
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.grid import CLUSTER, flattened, renumbered, require_grid, slowest_first
from gemmc.passes.lowering.gpu.kernel import ONCE, once, statements, thread_count, touches
from gemmc.passes.lowering.gpu.place import enter_device
from gemmc.passes.lowering.gpu.resident import TURNS
from gemmc.passes.lowering.gpu.ring import EMPTY, PRODUCER
from gemmc.passes.lowering.gpu.tma import map_of_boxes
from gemmc.passes.rewriting import erase, erase_if_dead, free_values, is_erased, move, ops_behind

_LOAD, _PEERS = "nvgpu.tma.async.load", 2


def make_clusters(op: Operation, axis: int) -> Operation:
    """Along an axis of the grid, where 0 is x. Returns the new scf.forall."""
    loads = _check(require_grid(op))
    forall = flattened(op)
    if axis not in range(len(ranges := slowest_first(forall))):
        raise ir.error(forall, f"the grid has {len(ranges)} axes, which count from 0; it has no axis {axis}")
    position = len(ranges) - 1 - axis
    variable, count = ranges[position].variable, ranges[position].trips
    around = {up for load in loads for up in ir.ancestors(load) if forall.is_ancestor(up)}
    if _depends([value for up in around - {forall} for value in up.operands], variable, forall):
        raise ir.error(forall, "the blocks of a cluster must take the same steps, but these depend on the tile")
    enter_device(forall)
    shared = [load for load in loads if not _depends(group(load, "coordinates"), variable, forall)]
    with once(forall, "first") as b:
        rank = Index.leaf(b.value("gpu.cluster_block_id", ir.INDEX, dimension=gpu.dimension("x")))
        with b.threads(1):
            b.op("nvvm.fence.mbarrier.init")
        _meet(b)
    with once(forall, "last") as b:
        _meet(b)  # A block must outlive the arrivals of its peer.
    _multicast(forall, shared, rank)
    for barriers in (each for each in ir.walk(forall, "nvgpu.mbarrier.create") if ir.has(each, EMPTY)):
        _release_to_both(barriers.results[0])
    own: list[Index] = []

    def numbers(_: KernelBuild, pair: list[Index]) -> list[Index]:
        own.extend(number * _PEERS + rank if at == position else number for at, number in enumerate(pair))
        return own

    counts = [count.ceildiv(_PEERS) if at == position else each.trips for at, each in enumerate(ranges)]
    forall = renumbered(forall, counts, numbers)
    forall.attributes[CLUSTER] = to_attribute(_PEERS)
    for statement in () if divides(_PEERS, count) else _on_global_memory(forall):
        b = KernelBuild.before(statement)
        with b.when(b.less(own[position], count)):
            _move_with_its_views(statement, b, forall)
    for op in reversed(ir.walk(forall, "memref.subview")):
        if not is_erased(op):
            erase_if_dead(op)
    return forall


def _move_with_its_views(statement: Operation, b: KernelBuild, forall: Operation) -> None:
    """Those of a block without a tile would be out of bounds."""
    behind, made = ops_behind(free_values(statement), forall), dict[SSAValue, SSAValue]()
    for op in ir.walk(forall, "memref.subview"):
        if op in behind and not gpu.is_shared(op.results[0]):
            b.insert(op.clone(made))
    move(statement, b)
    for op in ir.walk(statement):
        op.set_operands([made.get(value, value) for value in op.operands])


def _check(forall: Operation) -> list[Operation]:
    loads = ir.walk(forall, _LOAD)
    if not loads or not all(any(ir.has(up, PRODUCER) for up in ir.ancestors(load)) for load in loads):
        raise ir.error(
            forall, "a cluster shares loads by TMA; apply nvgpu.pipeline_shared_memory_copies to those first"
        )
    if ir.has(forall, CLUSTER) or any(ir.has(loop, TURNS) for loop in ir.walk(forall, "scf.for")):
        raise ir.error(forall, "clusters are made once, and before the blocks become resident")
    if any(op.results for op in _on_global_memory(forall)):
        raise ir.error(forall, "a block without a tile could not skip this kernel's loads; leave out the cluster")
    return loads


def _depends(values: Sequence[SSAValue], variable: SSAValue, scope: Operation) -> bool:
    return variable in (*values, *(value for op in ops_behind(values, scope) for value in free_values(op)))


def _on_global_memory(op: Operation) -> list[Operation]:
    """The statements that touch it other than by TMA's loads."""
    found = []
    for each in statements(op):
        if ir.walk(each, _LOAD):
            found += [] if ir.has(each, PRODUCER) else _on_global_memory(each)
        elif ir.walk(each, "nvgpu.tma.async.store") or not all(gpu.is_shared(memref) for memref, _ in touches(each)):
            found.append(each)
    return found


def _meet(b: KernelBuild) -> None:
    b.op("nvvm.cluster.arrive")
    b.op("nvvm.cluster.wait")


def _multicast(forall: Operation, loads: Sequence[Operation], rank: Index) -> None:
    """Of each box that has two halves of whole swizzle patterns."""
    halves: dict[SSAValue, SSAValue] = {}
    for load in loads:
        tile, old = operand(load, "tile"), operand(load, "map")
        (*ones, rows, width), b, descriptor = ir.shape(tile), KernelBuild.before(load), ir.definer(old)
        if rows % (8 * _PEERS) or descriptor is None or not isinstance(old.type, nvgpu.TensorMap):
            continue
        box = [*ones, rows // _PEERS, width]
        if old not in halves:
            halves[old] = map_of_boxes(forall, descriptor.operands[0], box, nvgpu.SWIZZLES[old.type.swizzle.data])
        column, row, *batch = group(load, "coordinates")
        half = b.slice(tile, [*[0] * len(ones), b.index(rank * box[-2]), 0], box)
        place, both = [column, b.ssa(rank * box[-2] + row), *batch], b.constant((1 << _PEERS) - 1, i16)
        b.op(_LOAD, half, operand(load, "barriers"), halves[old], place, operand(load, "id"), [both], ())
        erase(load)
    for old in halves:
        for prefetch in filter(None, map(ir.body(forall).find_ancestor_op_in_block, ir.users(old))):
            if ir.has(prefetch, ONCE):
                erase(prefetch)
        if not old.uses and (descriptor := ir.definer(old)):
            erase(descriptor)


def _release_to_both(empty: SSAValue) -> None:
    for op in ir.users(empty):
        b, around = KernelBuild.before(op), op.parent_op()
        if op.name == "nvgpu.mbarrier.init":
            op.operands[1] = b.ssa(Index.leaf(op.operands[1]) * _PEERS)
        elif op.name == "nvgpu.mbarrier.arrive" and around:
            if thread_count(around) == 1:  # Then two threads tell one block each.
                around.properties["staticUpperBound"] = to_attribute([_PEERS])
                ranks: Sequence[SSAValue] = ir.body(around).args
            else:
                ranks = b.values(range(_PEERS))
            for rank in ranks:
                b.op("gemmc.mbarrier_arrive_remote", empty, operand(op, "id"), rank)
            erase(op)


@dataclass(frozen=True)
class ClusterPass(Pass):
    """As a schedule step on a scf.forall over blocks: pair them along an axis (0 is x) to share their loads by TMA."""

    name = "gemmc-cluster"
    axis: int

    def run(self, root: Operation) -> Sequence[Operation]:
        return [make_clusters(root, self.axis)]
