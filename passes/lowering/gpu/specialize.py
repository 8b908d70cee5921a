"""Parts the producer of a ring from its consumers, and maps the threads of the launch.

                              one thread of the first warpgroup      the other warpgroups
for k: fill ahead; use   =>   for k: fill ahead                      for k: use

Two teams of consumers take a resident block's tiles in turn, so that one multiplies while the other finishes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import is_pure, root
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import WARP, WARPGROUP, KernelBuild, int32
from gemmc.passes.lowering.gpu.kernel import TEAM, is_on_threads, is_written_for_threads, move_all, once, sections
from gemmc.passes.lowering.gpu.map_blocks import block_loops
from gemmc.passes.lowering.gpu.map_threads import Mapper, needed_threads
from gemmc.passes.lowering.gpu.resident import TURNS
from gemmc.passes.lowering.gpu.ring import CURSOR, PRODUCER, RING, Cursor
from gemmc.passes.lowering.gpu.shared_tile import round_up
from gemmc.passes.lowering.gpu.team import FIRST_THREAD, Team, Threads, set_block
from gemmc.passes.lowering.gpu.tma import arrive, mbarriers, wait
from gemmc.passes.lowering.gpu.window import is_invariant
from gemmc.passes.rewriting import Mapping, erase, free_values, ops_behind
from gemmc.target import BLOCK_THREADS

_REGISTER_FILE = 65536


def specialize_warps(launch: Operation, teams: int, registers: Sequence[int]) -> None:
    size = _check(launch, teams, registers)
    set_block(launch, (WARPGROUP + teams * size, 1, 1))
    launch.attributes[FIRST_THREAD] = to_attribute(WARPGROUP)
    turns = _turn_barriers(launch, size) if teams > 1 else None
    staged = {root(op.operands[0]) for op in ir.walk(launch, "nvgpu.tma.async.load")}
    first, middle, last = sections(launch)
    for op in (op for op in first if op.name == "memref.alloc" and op.results[0] not in staged):
        op.attributes[TEAM] = to_attribute(size)
    middle += [op for op in last if is_on_threads(op)]
    last = [op for op in last if op not in middle]
    threads, b = Threads(launch), KernelBuild.before(middle[0])
    block, consumers = Team(threads, threads.count), Team(threads, size)

    with b.either(b.less(threads.warp, WARPGROUP // WARP)) as otherwise:
        _trade(b, registers[:1], "decrease")
        with b.when(b.equal(threads.warp, 0)), b.when(b.value("nvvm.elect.sync", i1, ())):
            copies: Mapping = {}
            producing = _only_producers([b.insert(op.clone(copies)) for op in middle])
        otherwise()
        _trade(b, registers[1:], "increase")
        move_all(middle, b)
        for op in _producers(middle):
            erase(op)
        if turns:
            _take_turns(_marked(b.block.ops, TURNS)[0], turns, consumers)
        consuming = [op for op in b.block.ops if op.next_op and op.name != "nvvm.setmaxregister"]
    Mapper(Team(threads, 1, block), is_last=False).together(producing)
    Mapper(consumers, is_last=False).together(consuming)
    Mapper(block, is_last=False).each([*first, *last], is_together=True)
    threads.close()


def _check(launch: Operation, teams: int, registers: Sequence[int]) -> int:
    """The threads of one team."""
    if launch.name != "gpu.launch" or block_loops(launch) or is_written_for_threads(launch):
        raise ir.error(
            launch, "this step takes the place of map_nested_forall_to_threads; apply it to a launch of blocks"
        )
    if not (producers := _producers([launch])):
        raise ir.error(launch, "a producer fills a ring by TMA; apply nvgpu.pipeline_shared_memory_copies first")
    _, middle, _ = sections(launch)
    if not all(
        is_pure(op) for op in _needed(producers, launch) if not op.regions and any(up.is_ancestor(op) for up in middle)
    ):
        raise ir.error(launch, "the loads depend on what the block reads from memory, so they cannot run ahead of it")
    size = round_up(needed_threads(launch), WARPGROUP)
    if teams not in (1, 2) or WARPGROUP + teams * size > BLOCK_THREADS:
        raise ir.error(launch, f"a block has one team of consumers or two, and at most {BLOCK_THREADS} threads in all")
    if teams > 1:
        turns, rings = _marked([launch], TURNS), _marked([launch], RING)
        if (
            len(rings) != 1
            or [rings[0].parent_op()] != turns
            or not is_invariant(Range.all(rings[0])[0].trips, turns[0])
        ):
            raise ir.error(launch, "teams need resident blocks, with one ring that has as many steps for each tile")
    if registers and (len(registers) != 2 or any(count not in range(24, 257, 8) for count in registers)):
        raise ir.error(launch, "the producer's and a consumer's registers must be multiples of 8, from 24 to 256")
    at_start = _REGISTER_FILE // (WARPGROUP + teams * size) // 8 * 8
    if registers and not (
        registers[0] <= at_start <= registers[1]
        and (registers[1] - at_start) * teams * size <= (at_start - registers[0]) * WARPGROUP
    ):
        raise ir.error(
            launch,
            f"each thread starts with {at_start} registers, and consumers can take only what the producer gives up",
        )
    return size


def _marked(ops: Iterable[Operation], mark: str) -> list[Operation]:
    return [inner for op in ops for inner in ir.walk(op) if ir.has(inner, mark)]


def _producers(ops: Iterable[Operation]) -> list[Operation]:
    return _marked(ops, PRODUCER)


def _needed(producers: Sequence[Operation], scope: Operation) -> set[Operation]:
    """The loops and branches around them, and the ops that those or they depend on."""
    around = {up for op in producers for up in ir.ancestors(op) if scope.is_ancestor(up) and up is not scope}
    values = [
        *(value for op in producers for value in free_values(op)),
        *(value for up in around for value in up.operands),
    ]
    return {*around, *ops_behind(values, scope)}


def _only_producers(ops: Sequence[Operation]) -> list[Operation]:
    """Erase all else among these ops, and return those that are left."""
    scope, producers = ops[0].parent_op(), _producers(ops)
    assert scope is not None
    kept = {*producers, *_needed(producers, scope)}

    def prune(ops: Sequence[Operation]) -> None:
        for op in reversed(ops):
            if op not in kept and op.next_op:
                erase(op)
            elif op not in producers and _producers([op]):
                prune(ir.children(op))

    prune(ops)
    return [op for op in ops if op in kept]


def _trade(b: KernelBuild, counts: Sequence[int], action: str) -> None:
    for count in counts:
        b.op("nvvm.setmaxregister", regCount=int32(count), action=nvvm.Action(action))


def _turn_barriers(launch: Operation, size: int) -> SSAValue:
    turns = mbarriers(launch, "turn", 2, size)
    with once(launch, "first") as b:
        b.op("gpu.barrier")
    return turns


def _take_turns(loop: Operation, barriers: SSAValue, consumers: Team) -> None:
    """A parity tells only two rounds apart, so a team must not wait for a stage until the other has had its own."""
    b, (ring,), (held,) = KernelBuild.before(loop), _marked([loop], RING), _marked([consumers.threads.launch], CURSOR)
    team, turn = consumers.number(b), Index.leaf(ir.body(loop).args[0])
    loop.operands[0], loop.operands[2] = b.ssa(team), b.ssa(2)
    b.go_before(ring)
    Cursor(held.results[0], ir.integer(held, CURSOR)).jump(b, turn * Range.all(ring)[0].trips)
    wait(b, barriers, team, b.equal(b.digits(turn + 1, 2, 2)[1], 0))
    arrive(KernelBuild.after(ring), barriers, -team + 1)


@dataclass(frozen=True)
class SpecializeWarpsPass(Pass):
    """As a schedule step on a launch, in place of mapping its threads: give its loads by TMA a warpgroup of their own.

    `registers` are those of a thread of the producer, and of a consumer.
    """

    name = "gemmc-specialize-warps"
    teams: int = 1
    registers: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        specialize_warps(root, self.teams, self.registers)
