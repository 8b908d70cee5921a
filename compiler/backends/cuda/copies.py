"""Asynchronous copies between global and shared memory: TMA, and cp.async."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.compiler.backends.c.values import Lanes, bare, multiply
from gemmc.compiler.backends.cuda.barriers import barrier
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.compiler.backends.cuda.host import TOKEN
from gemmc.dialects.core import ir
from gemmc.dialects.core.classes import group, operand
from gemmc.target import GPUS


def _coordinates(e: Emitter, op: Operation) -> str:
    numbers = e.integers(group(op, "coordinates"))
    return f"{{{', '.join(str(n) if isinstance(n, int) and abs(n) < 1 << 31 else f'int({n})' for n in numbers)}}}"


@renders("nvgpu.tma.async.load")
def _load(e: Emitter, op: Operation) -> None:
    masks = e.integers(group(op, "mask"))
    arguments = e.buffer(operand(op, "tile")).pointer, e.given(op, "map"), barrier(e, op), _coordinates(e, op)
    e.do(op, "tma_multicast" if masks else "tma_load", *arguments, *(f"uint16_t({mask})" for mask in masks))


@renders("nvgpu.tma.async.store")
def _store(e: Emitter, op: Operation) -> None:
    e.do(op, "tma_store", e.buffer(operand(op, "tile")).pointer, e.given(op, "map"), _coordinates(e, op))


@renders("nvgpu.tma.prefetch.descriptor")
def _prefetch_map(e: Emitter, op: Operation) -> None:
    e.do(op, "tma_prefetch_map", e.given(op, "map"))


@renders("nvvm.cp.async.bulk.commit.group")
def _commit(e: Emitter, op: Operation) -> None:
    e.do(op, "tma_commit")


@renders("nvvm.cp.async.bulk.wait_group")
def _wait(e: Emitter, op: Operation) -> None:
    primitive = "tma_wait_read" if ir.has(op, "read") else "tma_wait"
    e.do(op, f"{primitive}<{ir.integer(op, 'group')}>")


@renders("nvgpu.device_async_copy")
def _copy(e: Emitter, op: Operation) -> Lanes:
    if not GPUS[e.file.arch].has_async_copies:
        raise ir.error(op, f"{op.name} needs sm_80 or later, but the architecture is {e.file.arch}")
    size, count = ir.element_bytes(operand(op, "dst")), ir.integer(op, "dstElements")
    (present,) = e.integers(group(op, "present") or [count])
    addresses = e.address(op, "dst", "to"), e.address(op, "src", "at")
    e.do(op, f"cp_async<{count * size}>", *addresses, bare(multiply(present, size)))
    return TOKEN


@renders("nvgpu.device_async_create_group")
def _group(e: Emitter, op: Operation) -> Lanes:
    e.do(op, "cp_async_commit")
    return TOKEN


@renders("nvgpu.device_async_wait")
def _wait_for_copies(e: Emitter, op: Operation) -> None:
    e.do(op, f"cp_async_wait<{ir.integer(op, 'numGroups', 0)}>")
