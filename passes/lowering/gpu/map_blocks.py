"""Turns a scf.forall over blocks into a launch, whose blocks have one thread for now.

forall i, j in blocks: f(i, j)    =>    launch blocks(J, I): f(block y, block x)
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from math import prod

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.grid import (
    CLUSTER,
    axis_number,
    flattened,
    require_grid,
    set_variables,
    slowest_first,
)
from gemmc.passes.lowering.gpu.kernel import NAME, ONCE, knows_threads, move_all, sections, statements
from gemmc.passes.lowering.gpu.window import is_invariant
from gemmc.passes.rewriting import erase
from gemmc.passes.transform_dialect.state import STEPS, Results, State

_GRID_LIMITS = ((1 << 31) - 1, 65535, 65535)


def map_to_blocks(op: Operation, dims: Sequence[int] = ()) -> Operation:
    """On a grid of these sizes, or else of just enough blocks. Returns the launch: the one around it, or a new one."""
    _check(require_grid(op), dims)
    forall = flattened(op)
    ranges, launch, peers = slowest_first(forall), gpu.launch_around(forall), ir.integer(forall, CLUSTER, 1)
    host = KernelBuild.before(launch or forall)
    counts = [host.named("tiles", each.trips) for each in ranges]
    axes = sorted(map(axis_number, gpu.mapped_axes(forall)), reverse=True)
    limits = dims or _GRID_LIMITS
    # A grid's y and z are short, so blocks that may not fit them all go along x.
    on_axes = gpu.mapped_axes(forall)[0] in gpu.AXES and peers == 1
    on_axes = on_axes and all(
        at_most(count, limits[axis]) for axis, count in zip(axes, counts, strict=True) if axis or dims
    )
    by_axis = dict(zip(axes, counts, strict=True)) if on_axes else {0: product_of(counts) * peers}
    grid = host.values(dims or [by_axis.get(axis, 1) for axis in range(3)])
    launch = _launch(host, launch, grid, peers, [host.less(0, count) for count in counts if not at_most(1, count)])
    launch.attributes.update({NAME: forall.attributes[NAME]} if ir.has(forall, NAME) else {})

    ids, (first, middle, last) = [*map(Index.leaf, gpu.Launch.of(launch).ids[:3])], sections(forall)
    b = KernelBuild.before(forall if launch.is_ancestor(forall) else ir.terminator(launch))
    move_all(first, b)
    if any(ir.walk(each, Trait.NEEDS_HOPPER) for each in first):  # That much may overlap the kernel before.
        b.op("gemmc.follow").attributes[ONCE] = StringAttr("first")
    if on_axes:
        numbers = [ids[axis] for axis in axes]
        tests = [
            b.less(ids[axis], by_axis.get(axis, 1))
            for axis, size in enumerate(dims)
            if by_axis.get(axis, Index(1)) != Index(size)
        ]
    else:
        linear = ids[0] + (ids[1] + ids[2] * dims[1]) * dims[0] if dims else b.digits(ids[0], peers)[0]
        numbers = b.digits(linear, *counts[1:])
        tests = [b.less(linear, by_axis[0])] if dims and Index(prod(dims)) != by_axis[0] else []
    with b.when(*tests) if tests else nullcontext():
        set_variables(b, ranges, numbers)
        move_all(middle, b)
    move_all(last, b)
    erase(forall)
    return launch


def _check(forall: Operation, dims: Sequence[int]) -> None:
    counts, launch = [each.trips for each in slowest_first(forall)], gpu.launch_around(forall)
    if launch and (statements(launch) != [forall] or not all(is_invariant(count, launch) for count in counts)):
        raise ir.error(forall, "a scf.forall over blocks must be all that its launch does, with bounds from outside")
    if launch and ir.has(forall, CLUSTER):
        raise ir.error(forall, "clusters need a launch of their own; move the scf.forall out of this one")
    if not dims:
        return
    if len(dims) != 3 or not all(0 < size <= most for size, most in zip(dims, _GRID_LIMITS, strict=True)):
        raise ir.error(forall, f"a grid needs three sizes, of 1 up to {list(_GRID_LIMITS)}, not {list(dims)}")
    is_nested = any(gpu.mapped_unit(inner) == "block" for inner in ir.walk(forall, "scf.forall")[1:])
    if not at_most(product_of(counts), prod(dims)) or is_nested or ir.has(forall, CLUSTER):
        raise ir.error(forall, f"a grid of {list(dims)} may have too few blocks for this scf.forall; drop grid_dims")


def _launch(
    b: KernelBuild, launch: Operation | None, grid: Sequence[SSAValue], peers: int, tests: Sequence[SSAValue]
) -> Operation:
    """The given launch with this grid, or a new one. It runs if the tests hold."""
    one = b.constant(1)
    if launch is None:
        launch = gpu.launch(b, grid, [one] * 3, [b.constant(peers), one, one] if peers > 1 else ())
    sizes = [*grid, *(gpu.Launch.of(launch).block if knows_threads(launch) else [one] * 3)]
    for at, size in enumerate(sizes, len(ir.segments(launch)[0])):
        launch.operands[at] = size
    if tests:
        b.go_before(launch)
        with b.when(*tests):
            move_all([launch], b)
    return launch


def block_loops(root: Operation) -> list[Operation]:
    """The outermost of those that are mapped to blocks."""
    loops = [op for op in ir.walk(root, "scf.forall") if gpu.mapped_unit(op) == "block"]
    return [op for op in loops if not any(up in loops for up in ir.ancestors(op))]


@STEPS.on("gpu.map_forall_to_blocks", consumes=True)
def _map_step(state: State, step: Operation) -> Results:
    launches = []
    for target in state.targets(step):
        if not (target.name == "gpu.launch" or ir.has(step, "generate_gpu_launch")):
            raise ir.error(target, f"{target.name} is no gpu.launch; add generate_gpu_launch")
        if not (loops := block_loops(target)):
            raise ir.error(target, "there is no scf.forall here that is mapped to #gpu.block; give one a mapping")
        launches += [map_to_blocks(loop, ir.ints(step, "grid_dims")) for loop in loops]
    return [launches]
