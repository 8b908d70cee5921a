"""Turns a vector that is read from the device's memory and written to shared memory into cp.async.

v = A[i, j : j + 8]; a[r, c : c + 8] = v    =>    start to copy it; wait

A pair that is masked, or whose alignment cannot be proved, stays as it is.
"""

from __future__ import annotations

from itertools import product
from math import gcd

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import Transfer
from gemmc.dialects.gpu import types as gpu
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.effects import only_reads
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.aligned import starts_aligned
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.copy_async import wait_for_copies
from gemmc.passes.lowering.gpu.shared_tile import UNIT
from gemmc.passes.lowering.gpu.window import Window
from gemmc.passes.rewriting import erase, erase_if_dead
from gemmc.passes.transform_dialect.state import STEPS, Results, State


def create_async_groups(root: Operation, bypass_l1: bool) -> None:
    for write in map(Transfer.of, ir.walk(root, "vector.transfer_write")):
        source = ir.definer(write.vector, "vector.transfer_read")
        if source is None or not ir.rank(write.vector) or not _is_pair(read := Transfer.of(source), write):
            continue
        (*rows, width), size = ir.shape(write.vector), ir.element_bytes(write.vector)
        length = gcd(width, UNIT // size)
        if length * size < 4 or not (_is_aligned(read, length) and _is_aligned(write, length)):
            continue
        b, bypass = KernelBuild.before(write.op), UnitAttr() if bypass_l1 and length * size == UNIT else None
        for corner in product(*map(range, rows), range(0, width, length)):
            to, at = (b.values(_moved(each, corner)) for each in (write, read))
            operands, count = (write.array, to, read.array, at, ()), IntegerAttr(length, ir.INDEX)
            b.value("nvgpu.device_async_copy", nvgpu.COPY_TOKEN, *operands, dstElements=count, bypassL1=bypass)
        wait_for_copies(b)
        erase(write.op)
        erase_if_dead(source)


def _moved(transfer: Transfer, corner: tuple[int, ...]) -> list[Index]:
    moves = dict(zip(transfer.dims, corner, strict=True))
    return [Index.leaf(index) + moves.get(dim, 0) for dim, index in enumerate(transfer.indices)]


def _is_pair(read: Transfer, write: Transfer) -> bool:
    if not (gpu.is_shared(write.array) and ir.is_memref(read.array)) or gpu.is_shared(read.array):
        return False
    between = read.op.next_op
    while between and between is not write.op and only_reads(between):
        between = between.next_op
    return between is write.op and ir.element(read.array) == ir.element(write.array)


def _is_aligned(transfer: Transfer, length: int) -> bool:
    """Whether its rows are plain, and start at multiples of so many elements."""
    if (
        transfer.mask
        or not all(transfer.in_bounds)
        or None in transfer.dims
        or transfer.dims[-1] != ir.rank(transfer.array) - 1
    ):
        return False
    window = Window.of(transfer.array)
    *pitches, last = views.layout(window.whole)[0]
    is_plain = starts_aligned(window.whole) and last == 1 and window.dims[-1] == len(pitches)
    is_even = all(pitch != ir.DYNAMIC and pitch % length == 0 for pitch in pitches)
    return is_plain and is_even and divides(length, window.offsets[-1] + transfer.indices[-1])


@STEPS.on("nvgpu.create_async_groups", consumes=True)
def _create_async_groups_step(state: State, step: Operation) -> Results:
    for target in state.targets(step):
        create_async_groups(target, ir.has(step, "bypass_l1"))
    return [state.targets(step)]
