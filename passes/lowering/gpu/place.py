"""Decides where each function's buffers live, and gives a kernel its operands in device memory.

A function whose memory only structured ops and kernels touch is marked `gemmc.on_device`: its arguments, results and
temporaries are device memory. Any other function keeps its buffers on the host, and its kernels work on copies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis import effects
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import is_pure, may_alias
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.sides import HOST, function_of, sides
from gemmc.passes.base import Pass
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import launch_refusal
from gemmc.passes.lowering.gpu.kernel import is_kernel, move_all, touches
from gemmc.passes.lowering.gpu.reshaped_result import compute_in_place
from gemmc.passes.rewriting import erase, erase_if_dead, free_values, move, replace
from gemmc.passes.transforms.loops.multibuffer import substitute

_HARMLESS = ("func.return", "cf.assert", "memref.alloc", "memref.dealloc", "vector.print")
HAS_BLOCKS = "gemmc.has_blocks"
"""On a scf.forall that a test keeps from running with no iteration."""


def place_on_gpu(root: Operation, fewer_kernels: bool = False) -> None:
    """Bufferize with the ops of each group side by side, write copies as structured ops, and mark the functions.

    Stored schedules count the structured ops that this leaves, so what changes their number needs `fewer_kernels`.
    """
    canonicalize(root)
    if fewer_kernels:
        _give_each_its_own(root, "linalg.fill")
    for group in find_groups(root, plain=True):
        for later, earlier in pairwise((*reversed(group.epilogue), group.anchor, *group.prologue)):
            if earlier.on_tensors and set(ir.users(earlier.op.results[0])) == {later.op}:
                move(earlier.op, KernelBuild.before(later.op))
    _give_each_its_own(root, "tensor.empty")
    bufferize(root)
    canonicalize(root)
    for function in ir.functions(root):
        _settle(function)
        if ir.has(function, ON_DEVICE) and (fewer_kernels or _is_plain(function)):
            for copy in ir.walk(function, "memref.copy"):
                if not (fewer_kernels and compute_in_place(copy)):
                    as_structured(copy)


def _give_each_its_own(root: Operation, name: str) -> None:
    """A buffer that several chains shared would be a temporary of none."""
    for op in (op for op in ir.walk(root, name) if op.results):
        for use in [use for use in op.results[0].uses if ir.is_a(use.operation, Trait.STRUCTURED)]:
            use.operation.operands[use.index] = KernelBuild.before(use.operation).insert(op.clone()).results[0]
        erase_if_dead(op)


def _is_plain(function: Operation) -> bool:
    has_checks = any(ir.walk(op, "cf.assert") for op in ir.walk(function, Trait.STRUCTURED))
    return not (has_checks or ir.walk(function, "memref.get_global", "memref.load", "gpu.launch"))


def as_structured(copy: Operation) -> None:
    """Write a memref.copy as a linalg.copy, if it can be one."""
    if not _needs_host(copy):
        KernelBuild.before(copy).linalg("linalg.copy", copy.operands[:1], copy.operands[1:])
        erase(copy)


def _settle(function: Operation) -> None:
    """Mark the function if the host never touches its memory."""
    calls = ir.walk(function.parent_op() or function, "func.call")
    is_called = any(ir.word(call, "callee") == ir.word(function, "sym_name") for call in calls)
    if not is_called and not any(map(_needs_host, _on_host(function))):
        function.attributes[ON_DEVICE] = UnitAttr()


def _on_host(op: Operation) -> Iterator[Operation]:
    """The ops in it that are in no kernel, nor in the body of a structured op."""
    for inner in ir.children(op):
        if not is_kernel(inner):
            yield inner
            yield from () if ir.is_a(inner, Trait.STRUCTURED) else _on_host(inner)


def _needs_host(op: Operation) -> bool:
    if ir.is_a(op, Trait.STRUCTURED):
        return launch_refusal(Structured.of(op)) is not None
    if op.name == "memref.copy":
        return not all(map(ir.is_array, op.operands)) or may_alias(op.operands[0], op.operands[1])
    if op.name == "memref.get_global":
        return not (gpu.is_shared(op.results[0]) or ir.has(effects.symbol(op, "name"), "constant"))
    return not (op.name in _HARMLESS or ir.is_a(op, "scf") or is_pure(op))


def allocate_on_device(root: Operation) -> None:
    """Move the allocations of each marked function to device memory, once its ops are launched."""
    for function in (function for function in ir.functions(root) if ir.has(function, ON_DEVICE)):
        for op in list(_on_host(function)):
            b = KernelBuild.before(op)
            if op.name == "memref.alloc":
                replace(op, [b.value("gpu.alloc", op.results[0].type, (), *ir.segments(op))])
            elif op.name == "memref.dealloc":
                b.release(op.operands[0])
                erase(op)
            elif not op.name.startswith(("gpu.", "nvgpu.", "gemmc.", "memref.extract_")) and _needs_host(op):
                raise ir.error(op, f"{op.name} needs host memory, but its function is {ON_DEVICE}; remove that mark")


def enter_device(kernel: Operation) -> None:
    """Have the kernel run only if it has blocks, and on the device's memory. Code may then be put next to it.

    In a function that keeps its buffers on the host, it works on copies.
    """
    function = function_of(kernel)
    if not ir.has(function, ON_DEVICE):
        _settle(function)
    b = KernelBuild.before(kernel)
    ranges = Range.all(kernel) if kernel.name == "scf.forall" and not ir.has(kernel, HAS_BLOCKS) else ()
    if tests := [b.less(each.lower, each.upper) for each in ranges if not each.always_runs]:
        with b.when(*tests):
            move(kernel, b)
        kernel.attributes[HAS_BLOCKS] = UnitAttr()
    if not ir.has(function, ON_DEVICE):
        _work_on_copies(kernel)


def _work_on_copies(kernel: Operation) -> None:
    before, after = KernelBuild.before(kernel), KernelBuild.after(kernel)
    arrays = [value for value in dict.fromkeys(free_values(kernel)) if ir.is_array(value) and sides(value) == {HOST}]
    written = {effects.root(memref) for memref, writes in touches(kernel) if writes}
    hosts = list(dict.fromkeys(map(effects.root, arrays)))
    if any(first in written and may_alias(first, second) for first, second in permutations(hosts, 2)):
        raise ir.error(kernel, "this kernel works on copies, but two of its buffers may be one; pass it only one")
    for host in hosts:
        made = {host: host}
        copy = before.allocate(Index.sizes(host), host)
        _transfer(before, host, copy, upwards=True)
        copy_like_host = before.cast(copy, views.memref_type(ir.shape(host), copy))
        for array in (array for array in arrays if effects.root(array) is host and array is not host):
            substitute(array, _viewed_again(before, array, made), set(ir.walk(kernel)))
        views_of_host = (ir.definer(new) for old, new in made.items() if new is not old)
        substitute(host, copy_like_host, {*ir.walk(kernel), *filter(None, views_of_host)})
        if host in written:
            _transfer(after, host, copy, upwards=False)
        after.release(copy)


def _viewed_again(b: KernelBuild, view: SSAValue, made: dict[SSAValue, SSAValue]) -> SSAValue:
    """A view that is made anew, from the values in `made`."""
    if view not in made and (op := ir.definer(view)):
        _viewed_again(b, op.operands[0], made)
        b.insert(op.clone(made))
    return made[view]


def into_kernel(ops: Sequence[Operation]) -> Operation:
    """Make neighbouring ops a kernel of one block."""
    loop, b = KernelBuild.after(ops[-1]).forall([1], [1], (), gpu.linear_mapping("block", 1))
    move_all(ops, b)
    return loop.op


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
    fewer_kernels: bool = False

    def run(self, root: Operation) -> None:
        place_on_gpu(root, self.fewer_kernels)
