"""What the steps share: where a kernel is, who runs an op in it, and the code that runs once for a block.

Until its threads are mapped, a kernel is written as what one block does. It is the outermost scf.forall that is mapped
to blocks, or a gpu.launch. A scf.forall in it that is mapped to threads says what each of them does, and its iteration
t is thread t in every such loop, so a private array carries values from one to the next. All else is done once, by the
team: the block, or in a scf.forall that is mapped to warps or warpgroups, one of those.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Access, Aliasing
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import Range, highest
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.lowering.gpu.build import WARP, WARPGROUP, KernelBuild
from gemmc.passes.rewriting import free_values, move, ops_behind
from gemmc.target import BLOCK_THREADS

NAME = "gemmc.name"
"""On a kernel, or on an op that will be one."""
ONCE = "gemmc.once"
"""On a statement of a kernel, "first" or "last": it runs once in a block, however many tiles the block takes."""
TEAM = "gemmc.team"
"""On a scf.execute_region or an allocation among the code of single threads: so many threads share it."""
SYNCHRONIZED = "gemmc.synchronized"
"""On an allocation: the code that uses it has the barriers that it needs."""
INDEPENDENT = "gemmc.independent"
"""On a scf.for: its iterations meet in no memory but the kernel's own buffers."""
UNIT_THREADS = {"warpgroup": WARPGROUP, "warp": WARP, "thread": 1, "lane": 1}


def is_kernel(op: Operation) -> bool:
    return op.name == "gpu.launch" or gpu.mapped_unit(op) == "block"


def is_on_threads(op: Operation) -> bool:
    """Whether it is a scf.forall that is mapped to parts of a block."""
    return gpu.mapped_unit(op) in UNIT_THREADS


def kernel_around(op: Operation) -> Operation | None:
    return next((outer for outer in reversed([*ir.ancestors(op)]) if is_kernel(outer)), None)


def kernels(root: Operation) -> list[Operation]:
    return [op for op in ir.walk(root, "gpu.launch", "scf.forall") if is_kernel(op) and not kernel_around(op)]


def require_kernel(op: Operation) -> Operation:
    if any(ir.is_tensor(value) for value in (*op.operands, *op.results)):
        raise ir.error(op, f"{op.name} is on tensors; apply gemmc-place-on-gpu or bufferize first")
    if (kernel := kernel_around(op)) is None:
        raise ir.error(op, f"{op.name} is in no kernel; tile it with a mapping to #gpu.block first")
    return kernel


def launch_threads(launch: Operation) -> int | None:
    sizes = [size for size in map(ir.constant_int, gpu.Launch.of(launch).block) if size is not None]
    return prod(sizes) if len(sizes) == 3 else None


def knows_threads(launch: Operation) -> bool:
    """Whether its code depends on which thread runs it, or on how many there are."""
    ids = gpu.Launch.of(launch).ids
    asks = ir.walk(launch, "gpu.thread_id", "gpu.block_dim", "gpu.global_id", "gpu.lane_id")
    return bool(asks) or any(id.first_use for id in (*ids[3:6], *ids[9:12]))


def is_written_for_threads(launch: Operation) -> bool:
    """Whether its body says what each thread does, and not what the block does."""
    return launch_threads(launch) != 1 or knows_threads(launch)


def team_of(op: Operation) -> int | None:
    """How many threads run an op together. None where the block's size is still open."""
    for outer in ir.ancestors(op):
        if ir.has(outer, TEAM):
            return ir.integer(outer, TEAM)
        if unit := gpu.mapped_unit(outer):
            return UNIT_THREADS.get(unit)
        if outer.name == "gpu.launch":
            return 1 if is_written_for_threads(outer) else None
    return None


def require_threads(op: Operation, count: int) -> None:
    if not 0 < count <= (most := team_of(op) or BLOCK_THREADS):
        raise ir.error(op, f"this step needs {count} threads, but {op.name} can have 1 to {most}")


def thread_count(forall: Operation) -> int | None:
    """The most threads that a mapped scf.forall can use."""
    counts = [highest(each.trips) for each in Range.all(forall)]
    known = [max(0, count) for count in counts if count is not None]
    return prod(known) * UNIT_THREADS[gpu.mapped_unit(forall) or ""] if len(known) == len(counts) else None


def statements(op: Operation) -> list[Operation]:
    """The ops of its body that have effects, less allocations and what runs once for a block."""
    ops = (each for each in list(ir.body(op).ops)[:-1] if not is_pure(each) and not ir.has(each, ONCE))
    return [each for each in ops if not ir.is_a(each, Aliasing.ALLOCATION, "memref.dealloc")]


def touches(op: Operation) -> list[tuple[SSAValue, bool]]:
    """Each memref that the op reads or writes, and whether it writes it. An op that does not tell may write any."""
    found: list[Access] = []
    for inner in ir.walk(op):
        own = list(ir.record(inner).effects(inner))
        if own == [Access(None, writes=True)] and inner.name != "memref.dealloc":
            own = [Access(value, writes=True) for value in inner.operands if ir.is_memref(value)]
        found += own
    return [(memref, writes) for memref, writes in found if memref is not None and not gpu.is_private(memref)]


@contextmanager
def once(kernel: Operation, when: str) -> Iterator[KernelBuild]:
    """A builder for code that runs "first" or "last" in each block. It may use no value of the kernel's other code."""
    body, known = ir.body(kernel), set(ir.body(kernel).ops)
    earlier = [op for op in body.ops if ir.word(op, ONCE, "") == "first"]
    anchor = body.last_op if when == "last" else earlier[-1].next_op if earlier else body.first_op
    yield KernelBuild(body, anchor, kernel.location)
    for op in (op for op in body.ops if op not in known):
        op.attributes[ONCE] = StringAttr(when)


def sections(kernel: Operation) -> tuple[list[Operation], list[Operation], list[Operation]]:
    """The ops of its body that run first, those that run for each tile, and those that run last."""
    ops = list(ir.body(kernel).ops)[:-1]
    marked = [op for op in ops if ir.has(op, ONCE)]
    needed = {*marked, *ops_behind((value for op in marked for value in free_values(op)), kernel)}
    last = [op for op in marked if ir.word(op, ONCE) == "last"]
    return [op for op in ops if op in needed and op not in last], [op for op in ops if op not in needed], last


def move_all(ops: Sequence[Operation], b: KernelBuild) -> None:
    for op in ops:
        move(op, b)


def for_team(ops: Sequence[Operation], size: int) -> None:
    """Say of neighbouring ops, among the code of single threads, that so many threads do them together."""
    b, block = KernelBuild.after(ops[-1]), Block()
    b.op("scf.execute_region", blocks=[block], results=(), **{TEAM: size})
    move_all(ops, b.inside(block))
    b.inside(block).op("scf.yield", ())
