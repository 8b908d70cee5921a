"""Pipelines a loop's asynchronous copies: their buffers become rings of stages, which fill while earlier ones are used.

                                  start the copies of all stages but one
for k: copy(k); use(k)     =>     for k:
                                      wait for stage k; use it; start the copies into the stage that was used before

After cp.async, a barrier parts the steps. After TMA, each stage has an mbarrier that says when it is full, and one that
says when all have given it back. Those count steps across tiles, so the copies of one tile may overlap the last.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import UnitAttr, i32
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.core.record import Aliasing
from gemmc.dialects.core.views import Slice
from gemmc.dialects.gpu import types as gpu
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.errors import Error
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import is_pure, may_alias, root
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import WARPGROUP, KernelBuild, int32
from gemmc.passes.lowering.gpu.fit_wgmma import WAIT
from gemmc.passes.lowering.gpu.kernel import (
    SYNCHRONIZED,
    is_on_threads,
    once,
    require_kernel,
    statements,
    thread_count,
    touches,
)
from gemmc.passes.lowering.gpu.ring import CURSOR, EMPTY, PRODUCER, RING, Cursor
from gemmc.passes.lowering.gpu.tma import arrive, mbarriers
from gemmc.passes.rewriting import Mapping, erase, free_values, ops_behind, recompute
from gemmc.passes.transform_dialect.control import suppresses
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.loops.licm import require_loop
from gemmc.passes.transforms.loops.multibuffer import substitute

COPIES_LAST = "gemmc.copies_last"
"""On the loop: a step starts its cp.async last, so that their addresses are computed while its products finish."""
_ASYNC, _TMA = "nvgpu.device_async_copy", "nvgpu.tma.async.load"
_MOST_STAGES = 63


@dataclass(frozen=True)
class _Pipeline:
    kernel: Operation
    counter: Range
    depth: int
    fetches: Sequence[Operation]
    """The statements of the loop that copy."""
    buffers: Sequence[Operation]
    consumers: Sequence[Operation]
    """The other statements that use those."""

    @property
    def loop(self) -> Operation:
        return self.counter.loop

    def index(self, start: ir.Mixed, steps: Index | int) -> Index:
        """The loop's variable so many steps on."""
        return Index.leaf(start) + Index.leaf(self.counter.step) * steps

    def make_rings(self, b: KernelBuild, stage: SSAValue) -> None:
        """Give each buffer that the loop allocates its stages, of which the body uses this one."""
        for buffer in self.buffers:
            buffer.attributes[SYNCHRONIZED] = UnitAttr()
            if not self.loop.is_ancestor(buffer):
                continue
            old, shape = buffer.results[0], ir.shape(buffer.results[0])
            with once(self.kernel, "first") as first:
                ring = first.shared(old.name_hint or "stages", [self.depth, *shape], old, **buffer.attributes)
            for free in (user for user in ir.users(old) if user.name == "memref.dealloc"):
                erase(free)
            substitute(old, b.slice(ring, [stage, *[0] * len(shape)], [1, *shape], kept=range(1, len(shape) + 1)))
            erase(buffer)


def pipeline_copies(loop: Operation, depth: int) -> None:
    plan = _plan(loop, depth)
    if ir.walk(loop, _TMA):
        _with_mbarriers(plan)
    else:
        _with_groups(plan)


def _plan(loop: Operation, depth: int) -> _Pipeline:
    require_loop(loop, "scf.for")
    kernel, (counter,) = require_kernel(loop), Range.all(loop)
    copies = ir.walk(loop, _ASYNC, _TMA)
    if len({op.name for op in copies}) != 1 or ir.has(loop, RING):
        problem = "the loop must copy either by cp.async or by TMA, and not be pipelined yet"
        raise ir.error(loop, f"{problem}; apply gemmc-copy-async or nvgpu.rewrite_copy_as_tma first")
    if not 2 <= depth <= _MOST_STAGES:
        raise ir.error(loop, f"a pipeline has 2 to {_MOST_STAGES} stages, not {depth}")
    fetches = [op for op in statements(loop) if ir.walk(op, _ASYNC, _TMA)]
    targets = dict.fromkeys(root(op.operands[0]) for op in copies)
    buffers = [
        op for target in targets if (op := ir.definer(target, "memref.alloc")) and _is_renewed(op, counter, depth)
    ]
    if len(buffers) < len(targets):
        raise ir.error(loop, f"the loop must allocate each buffer that it copies to, or multibuffer it {depth} times")
    others = [op for op in statements(loop) if op not in fetches]
    consumers = [op for op in others if any(root(memref) in targets for memref, _ in touches(op))]
    written = [memref for op in others for memref, writes in touches(op) if writes]
    if any(may_alias(memref, other) for op in fetches for memref, _ in touches(op) for other in written):
        raise ir.error(loop, "the loop writes memory that its copies use, so they cannot run early")
    for fetch in fetches:
        behind = ops_behind(free_values(fetch), loop)
        is_early = all(is_pure(op) or op in buffers for op in behind) and all(map(fetch.is_before_in_block, consumers))
        carried = set(ir.body(loop).args[1:]) & {value for op in (fetch, *behind) for value in free_values(op)}
        more = any(writes and root(memref) not in targets for memref, writes in touches(fetch))
        if not is_early or carried or more or (copies[0].name == _TMA and copies[0].parent_op() not in fetches):
            raise ir.error(
                fetch,
                "a copy that runs early must stand alone, ahead of its uses, and depend on the loop's variable alone",
            )
    if copies[0].name == _TMA and not (consumers and all(is_on_threads(op) and thread_count(op) for op in consumers)):
        raise ir.error(loop, "TMA's stages must be used by a known number of threads; fit the product to them first")
    return _Pipeline(kernel, counter, depth, fetches, buffers, consumers)


def _is_renewed(buffer: Operation, counter: Range, depth: int) -> bool:
    """Whether so many iterations in a row each have a buffer of their own."""
    shape = ir.shape(buffer.results[0])
    if ir.DYNAMIC in shape or buffer.parent is ir.body(counter.loop):
        return ir.DYNAMIC not in shape
    users = [user for user in ir.users(buffer.results[0]) if user.name != "memref.dealloc"]
    if len(users) != 1 or users[0].name != "memref.subview" or shape[0] < depth:
        return False
    part, turn = Slice.of(users[0]), (Index.leaf(counter.variable) - counter.lower) // counter.step % shape[0]
    return part.sizes[0] == 1 and Index.of(part.offsets[0]) == Index.of(turn)


def _with_groups(plan: _Pipeline) -> None:
    loop, counter, depth = plan.loop, plan.counter, plan.depth
    for op in reversed(ir.walk(loop, "nvgpu.device_async_create_group", "nvgpu.device_async_wait")):
        erase(op)
    top = KernelBuild(ir.body(loop), ir.body(loop).first_op, loop.location)
    b = KernelBuild.before(loop)
    b.store(b.constant(0, i32), following := b.registers("stage", [], i32))
    plan.make_rings(top, stage := top.ssa(top.count_round(following, depth)))

    def fetch(b: KernelBuild, index: Index, number: Index) -> SSAValue:
        with b.when(b.less(index, counter.upper)):
            known: Mapping = {counter.variable: b.ssa(index), stage: b.ssa(number)}
            for op in plan.fetches:
                for value in free_values(op):
                    recompute(b, value, known, loop)
                b.insert(op.clone(known))
        return b.value("nvgpu.device_async_create_group", nvgpu.COPY_TOKEN, ())

    with b.each("step", depth - 2) as early:
        fetch(b, plan.index(counter.lower, early), early)
    token = fetch(b, plan.index(counter.lower, depth - 2), Index(depth - 2))
    top.op("nvgpu.device_async_wait", token, numGroups=int32(depth - 2))
    top.op("gpu.barrier")
    b = KernelBuild.before(ir.terminator(loop)) if ir.has(loop, COPIES_LAST) and depth > 2 else top
    before = b.arith("arith.select", b.equal(stage, 0), b.ssa(depth - 1), b.ssa(Index.leaf(stage) - 1))
    fetch(b, plan.index(counter.variable, depth - 1), Index.leaf(before))
    KernelBuild.after(loop).op("gpu.barrier")  # The loop may run again.
    for op in plan.fetches:
        erase(op)
    loop.attributes[RING] = UnitAttr()


def _with_mbarriers(plan: _Pipeline) -> None:
    loop, counter, depth, kernel = plan.loop, plan.counter, plan.depth, plan.kernel
    threads, wait = max(thread_count(op) or 0 for op in plan.consumers), _overlapping_wait(plan)
    full = mbarriers(kernel, "full", depth, 1)
    empty = mbarriers(kernel, "empty", depth, threads // WARPGROUP if wait else threads)
    with once(kernel, "first") as first:
        first.op("gpu.barrier")
        filling, using = Cursor.at_start(first, depth), Cursor.at_start(first, depth)
    for value, name, mark in ((empty, EMPTY, UnitAttr()), (using.held, CURSOR, to_attribute(depth))):
        assert isinstance(value.owner, Operation)
        value.owner.attributes[name] = mark
    top = KernelBuild(ir.body(loop), ir.body(loop).first_op, loop.location)
    plan.make_rings(top, stage := using.stage(top))
    loads = [load for op in plan.fetches for load in ir.walk(op, _TMA)]
    size = sum(prod(ir.shape(load.operands[0])) * ir.element_bytes(load.operands[0]) for load in loads)

    def fill(b: KernelBuild, index: Index) -> None:
        with b.when(b.less(index, counter.upper)):
            filling.wait(b, empty, lead=1)
            known: Mapping = {counter.variable: b.ssa(index), stage: filling.stage(b)}
            b.op("nvgpu.mbarrier.arrive.expect_tx", full, b.ssa(size), known[stage], ())
            for load in loads:
                tile, *place = (recompute(b, v, known, loop) for v in (load.operands[0], *group(load, "coordinates")))
                b.op(_TMA, tile, full, operand(load, "map"), place, known[stage], (), ())
            filling.advance(b)

    def release_previous(b: KernelBuild, is_used: SSAValue) -> None:
        with b.when(is_used), b.threads(threads // WARPGROUP, "warpgroup"), b.threads(1):
            arrive(b, empty, using.previous(b))

    b = KernelBuild.before(loop)
    with b.threads(1, mark=PRODUCER), b.each("step", depth - 1) as early:
        fill(b, plan.index(counter.lower, early))
    b.go_before(plan.consumers[0])
    with b.threads(threads):
        using.wait(b, full, lead=0)
    b.go_before(ir.terminator(loop))
    if wait:  # A step's wgmmas run on while the next ones start, so it gives back the stage of the step before.
        wait.properties["group"] = to_attribute(1)
        release_previous(b, b.less(counter.lower, counter.variable))
        after = KernelBuild.after(loop)
        with after.threads(threads):
            after.op(WAIT, group=0)
        release_previous(after, after.less(counter.lower, counter.upper))
    else:
        with b.threads(threads):
            arrive(b, empty, stage)
    using.advance(b)
    with b.threads(1, mark=PRODUCER):
        fill(b, plan.index(counter.variable, depth - 1))
    _erase_fetches(plan)
    loop.attributes[RING] = UnitAttr()


def _overlapping_wait(plan: _Pipeline) -> Operation | None:
    """That of the wgmmas, if they alone use the stages, and read nothing else."""
    consumer, *others = plan.consumers
    is_staged = all(ir.definer(root(memref)) in plan.buffers for memref, _ in touches(consumer))
    return next(iter(ir.walk(consumer, WAIT)), None) if is_staged and not others else None


def _erase_fetches(plan: _Pipeline) -> None:
    """With the mbarriers and the parities that they had for themselves."""
    for fetch in plan.fetches:
        sources = (ir.definer(value, "nvgpu.mbarrier.create", Aliasing.ALLOCATION) for value in free_values(fetch))
        own = dict.fromkeys(op for op in sources if op and not gpu.is_shared(op.results[0]))
        erase(fetch)
        for op in own:
            for user in filter(
                None, dict.fromkeys(map(ir.body(plan.kernel).find_ancestor_op_in_block, ir.users(op.results[0])))
            ):
                erase(user)
            erase(op)


@STEPS.on("nvgpu.pipeline_shared_memory_copies", consumes=True)
def _pipeline_step(state: State, step: Operation) -> Results:
    for loop in state.targets(step):
        try:
            pipeline_copies(loop, ir.integer(step, "depth"))
        except Error:
            if not suppresses(step):
                raise
    return [state.targets(step)]
