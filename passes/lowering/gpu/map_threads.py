"""Turns what a block does into what each of its threads does, with the barriers that keep the result.

copy(A, a)                                together: copy(A, a)
forall i, j in threads: f(i, j)    =>     barrier
                                          if thread y < I and thread x < J: f(thread y, thread x)

A structured op that the team does as a whole stays in a region, marked with the team's size, until it is scheduled.
Any other write of the team is left to its first thread.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.lowering.gpu.barriers import insert_barriers, is_shared_out, steers_team
from gemmc.passes.lowering.gpu.build import WARP, KernelBuild
from gemmc.passes.lowering.gpu.grid import axis_number, set_variables, slowest_first
from gemmc.passes.lowering.gpu.kernel import (
    ONCE,
    TEAM,
    UNIT_THREADS,
    for_team,
    is_on_threads,
    is_written_for_threads,
    launch_threads,
    move_all,
    thread_count,
    touches,
)
from gemmc.passes.lowering.gpu.map_blocks import block_loops
from gemmc.passes.lowering.gpu.shared_tile import round_up
from gemmc.passes.lowering.gpu.team import Team, Threads, set_block
from gemmc.passes.rewriting import erase, free_values, inline
from gemmc.passes.transform_dialect.state import STEPS, Misuse, Results, State
from gemmc.target import BLOCK_THREADS

_THREADS_IF_UNKNOWN = 256


def thread_loops(op: Operation) -> list[Operation]:
    """The outermost scf.foralls in it that are mapped to parts of a block."""
    return [loop for inner in ir.children(op) for loop in ([inner] if is_on_threads(inner) else thread_loops(inner))]


def needed_threads(launch: Operation) -> int:
    """Enough for each of its scf.foralls."""
    loops = thread_loops(launch)
    count = max((thread_count(loop) or _THREADS_IF_UNKNOWN for loop in loops), default=1)
    unit = max((UNIT_THREADS[gpu.mapped_unit(loop) or ""] for loop in loops), default=1)
    return min(round_up(count, unit), BLOCK_THREADS)


def map_to_threads(launch: Operation, dims: Sequence[int] = (), sync: bool = False, is_last: bool = False) -> None:
    """With blocks of these sizes, or else of those that it has or needs. `sync` ends each scf.forall with a barrier.

    If this `is_last`, no structured op is left to a team.
    """
    if launch.name != "gpu.launch" or block_loops(launch):
        raise ir.error(
            launch, "this step applies to a gpu.launch whose blocks are mapped; apply map_forall_to_blocks first"
        )
    is_together = not is_written_for_threads(launch)
    if dims and launch_threads(launch) != prod(dims) and _has_regions(launch):
        raise ir.error(launch, "the threads of this launch are mapped already, for a block of another size")
    _check(launch, prod(dims) if dims else None if is_together else launch_threads(launch))
    if dims or is_together:
        set_block(launch, dims or (needed_threads(launch), 1, 1))
    for loop in thread_loops(launch) if sync else ():
        if not ir.has(loop, ONCE):
            KernelBuild.after(loop).op("gpu.barrier")
    ops = list(ir.body(launch).ops)[:-1]
    threads = Threads(launch)
    mapper = Mapper(Team(threads, threads.count), is_last)
    if is_together:
        mapper.together(ops)
    else:
        mapper.each(ops, is_together=False)
    threads.close()


def _has_regions(launch: Operation) -> bool:
    return any(ir.has(op, TEAM) for op in ir.walk(launch))


def _check(scope: Operation, threads: int | None) -> None:
    for loop in thread_loops(scope):
        gpu.mapped_axes(loop)
        unit, count = UNIT_THREADS[gpu.mapped_unit(loop) or ""], thread_count(loop)
        if loop.results:
            raise ir.error(loop, "a scf.forall on tensors cannot be mapped; bufferize first")
        if threads and (threads < unit or threads % unit):
            raise ir.error(loop, f"{threads} threads do not make whole {gpu.mapped_unit(loop)}s of {unit}")
        if threads and any(map(gpu.is_private, free_values(loop))) and (count is None or count > threads):
            raise ir.error(
                loop, f"this scf.forall keeps registers in {count} threads, but the block has only {threads}"
            )
        _check(loop, unit)


@dataclass(frozen=True)
class Mapper:
    team: Team
    is_last: bool

    def together(self, ops: Sequence[Operation]) -> None:
        """Map neighbouring ops, which the team does once."""
        if self.team.size > 1 and ops:
            end = ops[-1].next_op
            start = ops[0].prev_op
            block = ops[0].parent
            assert block is not None

            def present() -> list[Operation]:
                every = list(block.ops)
                return every[every.index(start) + 1 if start else 0 : every.index(end) if end else None]

            if not self.is_last:
                self._set_apart(ops)
            insert_barriers(present())
            ops = present()
        self.each(ops, is_together=self.team.size > 1)

    def _set_apart(self, ops: Sequence[Operation]) -> None:
        """Put what has structured ops, and nothing that is mapped, in regions of the team."""
        inner = [each for op in ops for each in ir.walk(op)]
        if any(ir.is_a(op, Trait.STRUCTURED) for op in inner) and not any(map(is_shared_out, inner)):
            for_team(ops, self.team.size)
            return
        self._set_apart_each(ops)

    def _set_apart_each(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if steers_team(op):
                for body in _bodies(op):
                    self._set_apart_each(body)
            elif ir.walk(op, Trait.STRUCTURED) and not is_shared_out(op):
                for_team([op], self.team.size)

    def each(self, ops: Iterable[Operation], is_together: bool) -> None:
        team = self.team
        for op in ops:
            b = KernelBuild.before(op)
            if op.name == "gpu.barrier":
                team.barrier(b)
                erase(op)
            elif is_on_threads(op):
                self._share_out(op)
            elif is_shared_out(op):
                if self.is_last:
                    Mapper(Team(team.threads, ir.integer(op, TEAM)), self.is_last).together(_bodies(op)[0])
                    inline(op, ir.body(op))
                    erase(op)
            elif ir.is_a(op, Aliasing.ALLOCATION):
                is_own = gpu.is_private(op.results[0]) or not (
                    is_together or (team.outer and gpu.is_shared(op.results[0]))
                )
                if not is_own:
                    op.attributes.setdefault(TEAM, to_attribute(team.size))
            elif steers_team(op) or (op.regions and not is_together and not ir.is_a(op, Trait.STRUCTURED)):
                for body in _bodies(op):
                    self.each(body, is_together)
            elif is_together and (
                any(writes for _, writes in touches(op)) or ir.walk(op, "gpu.printf", "vector.print")
            ):
                with b.when(b.equal(team.member(b), 0)):
                    move_all([op], b)

    def _share_out(self, forall: Operation) -> None:
        team, b, ranges = self.team, KernelBuild.before(forall), slowest_first(forall)
        unit, ops = UNIT_THREADS[gpu.mapped_unit(forall) or ""], _bodies(forall)[0]
        with self._iterations(b, forall, unit) as numbers:
            set_variables(b, ranges, numbers)
            move_all(ops, b)
        erase(forall)
        Mapper(Team(team.threads, unit, team if unit == 1 else None), self.is_last).together(ops)

    @contextmanager
    def _iterations(self, b: KernelBuild, forall: Operation, unit: int) -> Iterator[list[Index]]:
        """Those that a thread, a warp or a warpgroup takes: for each variable, the number of its value."""
        team, threads, counts = self.team, self.team.threads, [each.trips for each in slowest_first(forall)]
        axes = sorted(map(axis_number, gpu.mapped_axes(forall)), reverse=True)
        on_axes = gpu.mapped_axes(forall)[0] in gpu.AXES and unit == 1 and team.is_block
        with ExitStack() as stack:

            def take(own: Index, units: int, count: Index) -> Index:
                if not at_most(count, units):
                    return stack.enter_context(b.each("number", count, own, units))
                if not at_most(units, count):
                    stack.enter_context(b.when(b.less(own, count)))
                return own

            if on_axes and all(
                threads.dims[axis] > 1 or at_most(count, 1) for axis, count in zip(axes, counts, strict=True)
            ):
                wanted = dict(zip(axes, counts, strict=True))
                taken = [take(threads.ids[axis], threads.dims[axis], wanted.get(axis, Index(1))) for axis in range(3)]
                yield [taken[axis] for axis in axes]
                return
            bases = [count if (most := highest(count)) is None else Index(max(1, most)) for count in counts]
            if unknown := [b.less(0, base) for base in bases if not at_most(1, base)]:
                stack.enter_context(b.when(*unknown))
            numbers = b.digits(take(team.part(b, unit), team.size // unit, product_of(bases)), *bases[1:])
            sides = zip(numbers, counts, bases, strict=True)
            if tests := [b.less(number, count) for number, count, base in sides if not at_most(base, count)]:
                stack.enter_context(b.when(*tests))
            yield numbers


def _bodies(op: Operation) -> list[list[Operation]]:
    """The ops of each of its blocks, less the last."""
    return [list(block.ops)[:-1] for region in op.regions for block in region.blocks]


@STEPS.on("gpu.map_nested_forall_to_threads", consumes=True)
def _map_step(state: State, step: Operation) -> Results:
    if ir.integer(step, "warp_size", WARP) != WARP:
        raise Misuse(f"a warp has {WARP} threads; drop warp_size")
    for launch in state.targets(step):
        map_to_threads(launch, ir.ints(step, "block_dims"), ir.flag(step, "sync_after_distribute", default=True))
    return [state.targets(step)]
