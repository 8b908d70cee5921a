"""The kernel for any chain: some threads, its lanes, for each element of the output.

One lane runs the reductions in order. Several take the iterations of the last one in turn, and merge their totals in
pairs, through shared memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projected_dims
from gemmc.limits import SUM_BLOCK
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, Point, iteration
from gemmc.passes.lowering.gpu.plan import GpuPlan

_THREADS = 256
_MOST_BLOCKS = 1 << 16
_UNROLLED = (16, 4, 1)
"""A reduction runs in groups of these many iterations, whose loads overlap."""


def outputs_per_block(plan: GpuPlan) -> int:
    return max(_THREADS // plan.lanes, plan.gap)


@contextmanager
def _each_group(b: KernelBuild, name: str, total: Index, group: int, threads: int) -> Iterator[tuple[Index, Index]]:
    """A kernel whose blocks take a group of elements at a time. Gives the first of them, and the thread."""
    blocks = b.named("blocks", b.minimum(total.ceildiv(group), _MOST_BLOCKS))
    with (
        b.launch(name, blocks, threads) as (block, thread),
        b.each("first", total, block * group, blocks * group) as at,
    ):
        yield at, thread


@contextmanager
def each_element(b: KernelBuild, name: str, sizes: Sequence[Index]) -> Iterator[list[Index]]:
    """A kernel that visits each point of a box that is not empty. Neighbouring threads take the last dimension."""
    sizes = [b.named("size", size) for size in sizes]
    total = b.named("total", product_of(sizes))
    with _each_group(b, name, total, _THREADS, _THREADS) as (first, thread), b.when(b.less(first + thread, total)):
        yield b.digits(first + thread, *sizes[1:])[: len(sizes)]


def launch_threads(b: KernelBuild, chain: Chain, plan: GpuPlan) -> None:
    view, sizes = chain.anchor, chain.sizes(b)
    name, box = view.op.name.removeprefix("linalg."), [sizes[loop] for loop in chain.loops]
    if plan.lanes > 1:
        _launch_lanes(b, name, chain, sizes, plan)
        return
    with each_element(b, name, box) as indices:
        point = dict(zip(chain.loops, indices, strict=True))
        places = [[point[loop] for loop in projected_dims(map) or ()] for map in view.output_maps]
        others = list(zip(view.outputs, places, strict=True))[1:]
        starts = [chain.start(b, point), *(b.load(output, *place) for output, place in others)]
        first, *rest = _reduce(b, chain, sizes, point, starts, Index(0), 1)
        b.store(chain.finish(b, point, first), chain.result, *indices)
        for value, (output, place) in zip(rest, others, strict=True):
            b.store(value, output, *place)


def _launch_lanes(b: KernelBuild, name: str, chain: Chain, sizes: Sequence[Index], plan: GpuPlan) -> None:
    view, box = chain.anchor, [sizes[loop] for loop in chain.loops]
    total, group, lanes = b.named("total", product_of(box)), outputs_per_block(plan), plan.lanes
    with _each_group(b, name, total, group, group * lanes) as (first, thread):
        far, lane, near = b.digits(thread, lanes, plan.gap)
        output = far * plan.gap + near
        inside, totals = b.less(first + output, total), b.shared("totals", [group * lanes], view.outputs[0], 16)
        indices = b.digits(first + output, *box[1:])[: len(box)]
        point = dict(zip(chain.loops, indices, strict=True))
        with b.when(inside):
            start = b.arith("arith.select", b.equal(lane, 0), chain.start(b, point), chain.neutral(b))
            b.store(_reduce(b, chain, sizes, point, [start], lane, lanes)[0], totals, thread)
        for half in (lanes >> shift for shift in range(1, lanes.bit_length())):
            b.op("gpu.barrier")
            with b.when(inside, b.less(lane, half)):
                pair = b.load(totals, thread), b.load(totals, thread + half * plan.gap)
                b.store(b.arith(chain.combiner.op.name, *pair), totals, thread)
        b.op("gpu.barrier")
        with b.when(inside, b.equal(lane, 0)):
            b.store(chain.finish(b, point, b.load(totals, thread)), chain.result, *indices)


@contextmanager
def _in_blocks(b: KernelBuild, sums: Sequence[SSAValue]) -> Iterator[Callable[[int], None]]:
    """Gives a function to call after adding some terms. After each block of them, the sums start again from zero."""
    if not sums:
        yield lambda _: None
        return
    zeros = [b.constant(-0.0, ir.element(total)) for total in sums]
    earlier, terms = [b.registers("earlier", [], total) for total in sums], b.registers("terms", [], ir.INDEX)
    for value, register in zip((*zeros, b.ssa(0)), (*earlier, terms), strict=True):
        b.store(value, register)

    def move(sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        for source, target, zero in zip(sources, targets, zeros, strict=True):
            b.store(b.arith("arith.addf", b.load(target), b.load(source)), target)
            b.store(zero, source)

    def count_terms(count: int) -> None:
        b.store(added := b.ssa(Index.leaf(b.load(terms)) + count), terms)
        with b.when(b.less(SUM_BLOCK - 1, added)):
            move(sums, earlier)
            b.store(b.ssa(0), terms)

    yield count_terms
    move(earlier, sums)


def _reduce(
    b: KernelBuild, chain: Chain, sizes: Sequence[Index], point: Point, starts: list[SSAValue], lane: Index, lanes: int
) -> list[SSAValue]:
    """The outputs' elements after a lane's share of the iterations that agree with a point."""
    view, totals = chain.anchor, [b.registers("total", [], start) for start in starts]

    def run(point: Point) -> None:
        held = {output: b.load(total) for output, total in zip(view.outputs, totals, strict=True)}
        for value, total in zip(iteration(b, view, point, [*map(held.get, view.operands)]), totals, strict=True):
            b.store(value, total)

    for start, total in zip(starts, totals, strict=True):
        b.store(start, total)
    terms = highest(product_of(sizes[loop] for loop in view.reductions))
    is_long = view.sums_floats and (terms is None or terms > SUM_BLOCK * lanes)
    sums = [total for at, total in enumerate(totals) if is_long and view.is_float_sum(at)]
    with _in_blocks(b, sums) as count_terms, ExitStack() as loops:
        point = {
            **point,
            **{n: loops.enter_context(b.each(view.loop_names[n], sizes[n])) for n in view.reductions[:-1]},
        }
        for last in view.reductions[-1:]:
            first, step = point.get(chain.part_loop, Index(0)) * lanes + lane, chain.parts * lanes
            done = Index(0)
            for count in _UNROLLED:
                end = sizes[last] - (b.digits(sizes[last], step * count)[1] if count > 1 else 0)
                with b.each(view.loop_names[last], end, done + first, step * count) as at:
                    with b.unrolled("turn", count) as n:
                        run({**point, last: at + n * step})
                    count_terms(count)
                done = end
        if not view.reductions:
            run(point)
    return [b.load(total) for total in totals]
