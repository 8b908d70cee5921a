"""Gives the elements of any op's output to threads: one thread, or several lanes, for each element.

op(A, C)    =>    forall threads:
                      for each of its elements: C[element] = finish(start() + the reductions, in order)

Several lanes take the iterations of the last reduction in turn, and merge their totals in pairs, through shared memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.limits import SUM_BLOCK
from gemmc.passes.analysis.bounds import at_most, highest, possible
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, Point, can_merge, iteration, require_launchable
from gemmc.passes.lowering.gpu.kernel import NAME, kernel_around, move_all, require_kernel, require_threads, team_of
from gemmc.passes.lowering.gpu.place import into_kernel

_UNROLLED = (16, 4, 1)
"""A reduction runs in groups of these many iterations, whose loads overlap."""
_MOST_HELD = 16
"""A thread computes up to so many elements before it stores any, so that their loads overlap."""


def distribute(op: Operation, threads: int, lanes: int = 1, gap: int = 1) -> None:
    chain = _plan(op, threads, lanes, gap)
    chain.keep_buffers()
    last = chain.statements[-1]
    if kernel_around(op) is None:
        move_all(chain.statements[:-1], KernelBuild.before(last))
        into_kernel(chain.statements)
    name = op.attributes.get(NAME, StringAttr(op.name.removeprefix("linalg.")))
    require_kernel(op).attributes.setdefault(NAME, name)
    b = KernelBuild.before(last)
    elements = _Elements(b, chain, threads // lanes)
    if lanes > 1:
        _with_lanes(b, elements, lanes, gap)
    elif elements.turns in range(2, _MOST_HELD + 1) and not chain.anchor.reductions and len(chain.anchor.outputs) == 1:
        _all_before_storing(b, elements)
    else:
        _one_by_one(b, elements)
    chain.erase(chain.members)


def _plan(op: Operation, threads: int, lanes: int, gap: int) -> Chain:
    view = require_launchable(op)
    require_threads(op, threads)
    if min(lanes, gap) < 1 or lanes.bit_count() != 1 or (lanes > 1 and threads % (lanes * gap)):
        raise ir.error(op, f"the lanes must be a power of two which, times their gap, divides the {threads} threads")
    if lanes > 1 and not can_merge(view):
        raise ir.error(op, "lanes need one output, whose reduction is a sum, product, min or max")
    return Chain.of(view)


class _Elements:
    """Numbers the elements of the output, of which `group` are in work at a time."""

    def __init__(self, b: KernelBuild, chain: Chain, group: int) -> None:
        self.b, self.chain, self.group, self.sizes = b, chain, group, chain.sizes(b)
        self.box = [self.sizes[loop] for loop in chain.loops]
        # A size that only a last tile lessens counts as its bound, by which it is cheap to divide.
        self.bases = [Index(max(1, *known)) if (known := possible(size)) else size for size in self.box]
        self.total = b.named("total", product_of(self.bases))
        bounds = [highest(size) for size in self.box]
        most = product_of(max(0, bound) for bound in bounds if bound is not None).constant
        self.turns = None if None in bounds else -(-most // group)

    def each_thread(self) -> AbstractContextManager[Index]:
        return nullcontext(Index(0)) if team_of(self.chain.anchor.op) == 1 else self.b.threads(self.group)

    @contextmanager
    def each_turn(self) -> Iterator[Index]:
        if self.turns is not None and self.turns <= (1 if self.chain.anchor.reductions else _MOST_HELD):
            loop = self.b.unrolled("turn", self.turns)
        else:
            loop = self.b.each("turn", self.total.ceildiv(self.group))
        with loop as turn:
            yield turn

    @contextmanager
    def element(self, turn: Index, number: Index) -> Iterator[dict[int, Index]]:
        """The point of the output that has this number in its group, if there is one."""
        b, number = self.b, turn * self.group + number
        with b.when(*[] if at_most(number + 1, self.total) else [b.less(number, self.total)]):
            indices = b.digits(number, *self.bases[1:])[: len(self.box)]
            sides = zip(indices, self.box, self.bases, strict=True)
            with b.when(*(b.less(index, size) for index, size, base in sides if not at_most(base, size))):
                yield dict(zip(self.chain.loops, indices, strict=True))


def _place(view: Structured, output: int, point: Point) -> list[Index]:
    return [point[loop] for loop in projected_dims(view.output_maps[output]) or ()]


def _one_by_one(b: KernelBuild, elements: _Elements) -> None:
    chain, view = elements.chain, elements.chain.anchor
    with elements.each_thread() as thread, elements.each_turn() as turn, elements.element(turn, thread) as point:
        others = [(output, _place(view, at, point)) for at, output in enumerate(view.outputs) if at]
        starts = [chain.start(b, point), *(b.load(output, *place) for output, place in others)]
        first, *rest = _reduce(b, chain, elements.sizes, point, starts, Index(0), 1)
        b.store(chain.finish(b, point, first), chain.result, *_place(view, 0, point))
        for value, (output, place) in zip(rest, others, strict=True):
            b.store(value, output, *place)


def _all_before_storing(b: KernelBuild, elements: _Elements) -> None:
    chain = elements.chain
    with elements.each_thread() as thread:
        held = b.registers("held", [elements.turns or 1], chain.result)
        with elements.each_turn() as turn, elements.element(turn, thread) as point:
            (value,) = _reduce(b, chain, elements.sizes, point, [chain.start(b, point)], Index(0), 1)
            b.store(chain.finish(b, point, value), held, turn)
        with elements.each_turn() as turn, elements.element(turn, thread) as point:
            b.store(b.load(held, turn), chain.result, *_place(chain.anchor, 0, point))


def _with_lanes(b: KernelBuild, elements: _Elements, lanes: int, gap: int) -> None:
    chain, threads = elements.chain, elements.group * lanes
    totals = b.shared("totals", [threads], chain.anchor.outputs[0])

    @contextmanager
    def first_lanes(count: int, turn: Index) -> Iterator[tuple[Index, Index, Point]]:
        """So many of each element: a thread, its lane and the element."""
        with b.threads(threads) as thread:
            far, lane, near = b.digits(thread, lanes, gap)
            with b.when(*[b.less(lane, count)] * (count < lanes)), elements.element(turn, far * gap + near) as point:
                yield thread, lane, point

    with elements.each_turn() as turn:
        with first_lanes(lanes, turn) as (thread, lane, point):
            start = b.value_if([b.equal(lane, 0)], lambda b: chain.start(b, point), chain.neutral(b))
            b.store(_reduce(b, chain, elements.sizes, point, [start], lane, lanes)[0], totals, thread)
        for half in (lanes >> shift for shift in range(1, lanes.bit_length())):
            with first_lanes(half, turn) as (thread, _, _):
                pair = b.load(totals, thread), b.load(totals, thread + half * gap)
                b.store(b.arith(chain.combiner.op.name, *pair), totals, thread)
        with first_lanes(1, turn) as (thread, _, point):
            b.store(chain.finish(b, point, b.load(totals, thread)), chain.result, *_place(chain.anchor, 0, point))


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
            done = Index(0)
            for count in (count for count in _UNROLLED if count == 1 or not at_most(sizes[last], count * lanes - 1)):
                end = sizes[last] - (b.digits(sizes[last], lanes * count)[1] if count > 1 else 0)
                with b.each(view.loop_names[last], end, done + lane, lanes * count) as at:
                    with b.unrolled("turn", count) as n:
                        run({**point, last: at + n * lanes})
                    count_terms(count)
                done = end
        if not view.reductions:
            run(point)
    return [b.load(total) for total in totals]


@dataclass(frozen=True)
class DistributePass(Pass):
    """As a schedule step on an op in a kernel: give its elements to so many threads, with `lanes` of them for each.

    The lanes of one element are `gap` threads apart.
    """

    name = "gemmc-distribute"
    threads: int
    lanes: int = 1
    gap: int = 1

    def run(self, root: Operation) -> None:
        distribute(root, self.threads, self.lanes, self.gap)
