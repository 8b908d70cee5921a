"""Decides where each function's buffers live, and gives a kernel its operands in device memory.

A function whose memory only structured ops touch is marked `gemmc.on_device`: its arguments, results and temporaries
are device memory. Any other function keeps its buffers on the host, and each of its kernels works on copies.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import is_pure, may_alias
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, launch_refusal
from gemmc.passes.rewriting import erase, erase_if_dead, move, replace

_HARMLESS = ("func.return", "cf.assert", "memref.alloc", "memref.dealloc", "vector.print")


def place_on_gpu(root: Operation) -> None:
    """Bufferize with the ops of each group side by side, write copies as structured ops, and mark the functions."""
    canonicalize(root)
    for group in find_groups(root, plain=True):
        for later, earlier in pairwise((*reversed(group.epilogue), group.anchor, *group.prologue)):
            if earlier.on_tensors and set(ir.users(earlier.op.results[0])) == {later.op}:
                move(earlier.op, KernelBuild.before(later.op))
    for empty in ir.walk(root, "tensor.empty"):  # A buffer that several chains shared would be a temporary of none.
        for use in [use for use in empty.results[0].uses if ir.is_a(use.operation, Trait.STRUCTURED)]:
            use.operation.operands[use.index] = KernelBuild.before(use.operation).insert(empty.clone()).results[0]
        erase_if_dead(empty)
    bufferize(root)
    canonicalize(root)
    called = {ir.word(call, "callee") for call in ir.walk(root, "func.call")}
    for function in ir.functions(root):
        if ir.word(function, "sym_name") not in called and not any(map(_needs_host, ir.walk(function)[1:])):
            function.attributes[ON_DEVICE] = UnitAttr()
        for copy in ir.walk(function, "memref.copy") if ir.has(function, ON_DEVICE) else ():
            if not _needs_host(copy):
                KernelBuild.before(copy).linalg("linalg.copy", copy.operands[:1], copy.operands[1:])
                erase(copy)


def _needs_host(op: Operation) -> bool:
    if ir.is_a(op, Trait.STRUCTURED):
        return launch_refusal(Structured.of(op)) is not None
    if op.name == "memref.copy":
        return not all(map(ir.is_array, op.operands)) or may_alias(op.operands[0], op.operands[1])
    if op.name == "memref.get_global":
        return True
    return not (op.name in _HARMLESS or ir.is_a(op, "scf") or is_pure(op))


def allocate_on_device(root: Operation) -> None:
    """Move the allocations of each marked function to device memory, once its ops are launched."""
    for function in (function for function in ir.functions(root) if ir.has(function, ON_DEVICE)):
        for op in (op for op in ir.walk(function)[1:] if not gpu.launch_around(op)):
            b = KernelBuild.before(op)
            if op.name == "memref.alloc":
                replace(op, [b.value("gpu.alloc", op.results[0].type, (), *ir.segments(op))])
            elif op.name == "memref.dealloc":
                b.release(op.operands[0])
                erase(op)
            elif not op.name.startswith(("gpu.", "nvgpu.", "gemmc.", "memref.extract_")) and _needs_host(op):
                raise ir.error(op, f"{op.name} needs host memory, but its function is {ON_DEVICE}; remove that mark")


@contextmanager
def replacing(chain: Chain) -> Iterator[tuple[KernelBuild, Chain]]:
    """Gives a builder for code that stands for the chain unless its output is empty, and the chain in device memory."""
    ops = [view.op for view in chain.members]
    between: Operation | None = ops[0]
    while between is not None and between is not ops[-1]:
        op, between = between, between.next_op
        if op.name == "memref.dealloc":
            move(op, KernelBuild.after(ops[-1]))
    b = KernelBuild.before(ops[-1])
    b.location = chain.anchor.op.location
    with b.when(*(b.less(0, size) for size in Index.sizes(chain.result))):
        resident = any(ir.has(op, ON_DEVICE) for op in ir.ancestors(ops[0]))
        arrays = (value for view in chain.members for value in view.operands if ir.is_memref(value))
        copied = () if resident else dict.fromkeys(value for value in arrays if value not in chain.temporaries)
        copies = {array: b.allocate(Index.sizes(array), array) for array in copied}
        for array, copy in copies.items():
            _transfer(b, array, copy, upwards=True)
        yield b, chain.on(copies)
        for array, copy in copies.items():
            if array in chain.members[-1].outputs:
                _transfer(b, array, copy, upwards=False)
            b.release(copy)
    for op in ops:
        erase(op)
    for buffer in chain.temporaries:
        if all(user.name == "memref.dealloc" for user in ir.users(buffer)):
            for op in (*ir.users(buffer), *filter(None, [ir.definer(buffer)])):
                erase(op)


def _transfer(b: KernelBuild, host: SSAValue, device: SSAValue, upwards: bool) -> None:
    """Copy between host and device. A view goes through a row-major buffer."""
    if views.has_identity_layout(host):
        host = b.cast(host, device.type)
        b.op("gpu.memcpy", (), *((device, host) if upwards else (host, device)))
        return
    dense = b.value("memref.alloc", device.type, ir.dynamic_part(b.sizes(host)), ())
    if upwards:
        b.op("memref.copy", host, dense)
    _transfer(b, dense, device, upwards)
    if not upwards:
        b.op("memref.copy", dense, host)
    b.op("memref.dealloc", dense)


@dataclass(frozen=True)
class PlaceOnGpuPass(Pass):
    """Bufferize, and mark each function whose buffers can all stay in device memory."""

    name = "gemmc-place-on-gpu"

    def run(self, root: Operation) -> None:
        place_on_gpu(root)
