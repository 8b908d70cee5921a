"""What orders a kernel's threads: barriers, mbarriers, fences, and the exchanges within a warp."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Lanes, lanes_of, splat
from gemmc.compiler.backends.cuda import packing
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.compiler.backends.cuda.host import TOKEN
from gemmc.compiler.backends.cuda.launch import lane_id, shared_pointer
from gemmc.dialects.core import ir
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.nvgpu import types as nvgpu

_PLAIN = {
    "gpu.barrier": "barrier",
    "nvvm.cluster.arrive": "cluster_arrive",
    "nvvm.cluster.arrive.relaxed": "cluster_arrive",
    "nvvm.cluster.wait": "cluster_wait",
    "nvvm.fence.mbarrier.init": "fence_mbarrier_init",
}
_MBARRIER = {  # The primitive, and the operands that follow the barrier.
    "nvgpu.mbarrier.init": ("mbarrier_init", "count"),
    "nvgpu.mbarrier.arrive": ("mbarrier_arrive",),
    "nvgpu.mbarrier.arrive.expect_tx": ("mbarrier_arrive_expect_tx", "count"),
    "gemmc.mbarrier_arrive_remote": ("mbarrier_arrive_remote", "rank"),
}
_SHUFFLES = {"xor": "{} ^ {}", "up": "{} - {}", "down": "{} + {}", "idx": "{1} & 31"}


@renders(*_PLAIN)
def _plain(e: Emitter, op: Operation) -> None:
    e.do(op, _PLAIN[op.name])


@renders("nvvm.barrier")
def _named_barrier(e: Emitter, op: Operation) -> None:
    everyone = "(gpu::block_dim(0) * gpu::block_dim(1) * gpu::block_dim(2) + 31) & -32"
    number_and_threads = [*e.integers(op.operands), everyone][:2] if op.operands else []
    e.do(op, "barrier", *number_and_threads)


@renders("nvvm.fence.proxy")
def _fence(e: Emitter, op: Operation) -> None:
    if ir.word(op, "space", "") != "cta":
        raise ir.error(op, "nvvm.fence.proxy is supported with the kind async.shared and the space cta alone")
    e.do(op, "fence_proxy_async")


@renders("nvvm.setmaxregister")
def _registers(e: Emitter, op: Operation) -> None:
    e.do(op, f"setmaxnreg_{ir.word(op, 'action')[:3]}<{ir.integer(op, 'regCount')}>")


@renders("nvvm.bar.warp.sync", "nvvm.elect.sync")
def _warp(e: Emitter, op: Operation) -> Lanes | None:
    if any(ir.constant_int(mask) not in (-1, 0xFFFFFFFF) for mask in group(op, "mask")):
        raise ir.error(op, f"{op.name} is supported for whole warps; give it the constant mask -1")
    if not op.results:
        e.do(op, "warp_barrier")
        return None
    e.require_hopper(op, op.name)
    e.line(f"const int32_t {(elected := e.name('elected'))} = -{e.primitive(op, 'elect')};")
    return splat(elected)


@renders("gpu.shuffle")
def _shuffle(e: Emitter, op: Operation) -> list[Lanes]:
    value, offset, width = op.operands
    element = element_name(value)
    if ir.constant_int(width) != 32 or ir.is_vector(value) or storage(element).bits != 32:
        raise ir.error(op, "gpu.shuffle is supported for an i32 or an f32, with the constant width 32")
    lane = lane_id(e)
    source = e.let("int64_t", _SHUFFLES[ir.word(op, "mode")].format(lane, e.lanes(offset).item()), "source")
    valid = e.let("int32_t", f"-((uint64_t){source} < 32)", "valid")
    (word,), got = packing.pack(e, e.lanes(value).flat, element), e.name("got")
    e.line(f"uint32_t {got} = {e.primitive(op, 'shuffle', word, f'{valid} ? {source} : {lane}')};")
    return [lanes_of(packing.unpack(e, [got], element), ()), splat(valid)]


@renders("nvgpu.mbarrier.create")
def _create(e: Emitter, op: Operation) -> Buffer:
    type = op.results[0].type
    assert isinstance(type, nvgpu.Barriers)
    pointer = e.let("int64_t *", shared_pointer(e, op, "i64"), op.results[0].name_hint or "barriers")
    return Buffer("i64", pointer, pointer, [type.num_barriers.data], [1])


def barrier(e: Emitter, op: Operation) -> str:
    """The address of the mbarrier that an op names."""
    count = e.buffer(operand(op, "barriers")).sizes[0]
    if isinstance(id := e.integer(operand(op, "id")), int) and id not in range(int(count)):
        raise ir.error(op, f"{op.name} names barrier {id} of a group of {count}")
    return e.address(op, "barriers", "id")


@renders(*_MBARRIER)
def _mbarrier(e: Emitter, op: Operation) -> Lanes:
    name, *rest = _MBARRIER[op.name]
    e.do(op, name, barrier(e, op), *(e.given(op, key) for key in rest))
    return TOKEN


@renders("nvgpu.mbarrier.try_wait.parity")
def _wait(e: Emitter, op: Operation) -> None:
    e.do(op, "mbarrier_wait", barrier(e, op), f"{e.given(op, 'parity')} & 1")
