"""The host's side of the GPU: memory, copies, waits and tensor maps. A call has one stream, so tokens say nothing."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gemmc.compiler.backends.c.emitter import Value
from gemmc.compiler.backends.c.indices import byte_count, row_major
from gemmc.compiler.backends.c.memory import offered
from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Lanes, bare, multiply, splat
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.sides import function_of
from gemmc.runtime.cuda.simulator import MAP_TYPES

TOKEN = splat("0")
TENSOR_MAP = "gpu::TensorMap"


def checked(e: Emitter, op: Operation, name: str, *arguments: object) -> None:
    e.line(f"if (gemmc_refused(call, {e.site(op)}, {e.primitive(op, name, *arguments)})) return;")


def finish(e: Emitter, op: Operation) -> Lanes:
    """Wait for an op that is not async. A function on the device leaves that to its caller: its host reads nothing."""
    if not group(op, "done") and not ir.has(function_of(op), ON_DEVICE):
        checked(e, op, "synchronize", "call->stream")
    return TOKEN


@renders("gpu.wait", host=True, kernel=False)
def _wait(e: Emitter, op: Operation) -> Lanes:
    if not op.results:
        checked(e, op, "synchronize", "call->stream")
    return TOKEN


@renders("gpu.alloc", host=True, kernel=False)
def _alloc(e: Emitter, op: Operation) -> Sequence[Value]:
    result = op.results[0]
    if not views.has_identity_layout(result) or ir.has(op, "hostShared"):
        raise ir.error(op, "gpu.alloc gives plain device memory; drop its layout and host_shared, and use gpu.memcpy")
    element, sizes = element_name(result), e.integers(ir.merge(ir.shape(result), group(op, "sizes")))
    memory = f"gemmc_alloc_device(call, {e.site(op)}, {byte_count(element, sizes)})"
    name = e.variable(f"{storage(element)} *", offered(op, sizes, memory))
    e.line(f"if (!{name}) return;")
    return (Buffer(element, name, name, sizes, row_major(e, sizes)), TOKEN)[: len(op.results)]


@renders("gpu.dealloc", host=True, kernel=False)
def _dealloc(e: Emitter, op: Operation) -> Lanes:
    base = e.buffer(operand(op, "buffer")).base
    e.fail_if(f"!gemmc_free(call, {base}, {e.site(op)})", op, "gpu.dealloc needs a live gpu.alloc")
    return TOKEN


@renders("gpu.memcpy", host=True, kernel=False)
def _memcpy(e: Emitter, op: Operation) -> Lanes:
    if not all(map(views.has_identity_layout, op.operands[-2:])):
        raise ir.error(op, "gpu.memcpy copies memrefs without a layout; copy a view to a plain buffer first")
    target, source = map(e.buffer, op.operands[-2:])
    if differing := [f"{a} != {b}" for a, b in zip(target.sizes, source.sizes, strict=True) if a != b]:
        e.fail_if(" || ".join(differing), op, "gpu.memcpy has mismatched shapes")
    checked(e, op, "copy", "call->stream", target.pointer, source.pointer, byte_count(source.element, source.sizes))
    return finish(e, op)


@renders("gemmc.multiprocessors", host=True, kernel=False)
def _multiprocessors(e: Emitter, op: Operation) -> Lanes:
    count = e.variable("int")
    checked(e, op, "multiprocessors", f"&{count}")
    return e.scalar(f"(int64_t){count}")


@renders("memref.extract_aligned_pointer_as_index", host=True)
def _pointer(e: Emitter, op: Operation) -> Lanes:
    return e.scalar(f"(int64_t){e.buffer(op.operands[0]).base}")


@renders("nvgpu.tma.create.descriptor", host=True, kernel=False)
def _tensor_map(e: Emitter, op: Operation) -> Lanes:
    tensor, type = e.buffer(op.operands[0]), op.results[0].type
    assert isinstance(type, nvgpu.TensorMap)
    box, size = ir.shape(type.tensor), ir.element_bytes(type.tensor)
    if len(tensor.sizes) != len(box):
        raise ir.error(op, f"{op.name} has a box of rank {len(box)}, but a memref of rank {len(tensor.sizes)}")
    wrong = [f"{given} != {n}" for given, n in zip(e.integers(op.operands[1:]), box, strict=True) if given != n]
    if wrong:
        e.fail_if(" || ".join(wrong), op, f"{op.name} needs the sizes of {type.tensor} as its box")
    if tensor.strides[-1] != 1:
        e.fail_if(f"{tensor.strides[-1]} != 1 && {tensor.sizes[-1]} > 1", op, f"{op.name} needs a last stride of 1")
    lists = (tensor.sizes[::-1], [multiply(stride, size) for stride in tensor.strides[-2::-1]], box[::-1])
    numbers = ([str(n) if isinstance(n, int) and n >= 0 else f"uint64_t({bare(n)})" for n in row] for row in lists)
    fields = (
        *(
            tensor.pointer,
            MAP_TYPES[{"i1": "i8", "index": "i64"}.get(tensor.element, tensor.element)],
            len(box),
            *(f"{{{', '.join(row)}}}" for row in numbers),
        ),
        *(
            nvgpu.SWIZZLES[type.swizzle.data],
            int(type.oob.data == "nan"),
            list(nvgpu.PROMOTIONS).index(type.l2promo.data),
        ),
    )
    name = e.variable(TENSOR_MAP, hint=op.results[0].name_hint or "map")
    checked(e, op, "make_tensor_map", f"&{name}", f"{{{', '.join(map(str, fields))}}}")
    return splat(name)
