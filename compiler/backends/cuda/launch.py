"""gpu.launch: its body becomes a kernel whose parameters are the host's variables that it uses."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.compiler.backends.c.emitter import Value
from gemmc.compiler.backends.c.types import declaration, element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Lanes, add, bare, splat
from gemmc.compiler.backends.cuda import host
from gemmc.compiler.backends.cuda.emitter import Emitter, KernelCode, renders
from gemmc.compiler.backends.cuda.memory import dense_buffer, local_array
from gemmc.dialects.core import ir
from gemmc.dialects.gpu import types as gpu
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.effects import symbol
from gemmc.target import BLOCK_THREADS, GPUS

_DYNAMIC_ALIGNMENT, _TILE_ALIGNMENT = 1024, 128
_PRIMITIVES = {"cluster_dim": "cluster_count", "cluster_dim_blocks": "cluster_dim"}
"""The ids whose primitive has another name."""


def _id(e: Emitter, name: str, axis: int) -> Lanes:
    text = f"gpu::{_PRIMITIVES.get(name, name)}({axis})"
    if name == "global_id":
        text = f"(int64_t)gpu::block_id({axis}) * gpu::block_dim({axis}) + gpu::thread_id({axis})"
    return splat(e.let("int64_t", text, f"{name.removesuffix('_id')}_{gpu.AXES[axis]}"))


@renders(*(f"gpu.{name}" for name in gpu.IDS))
def _id_op(e: Emitter, op: Operation) -> Lanes:
    return _id(e, op.name.removeprefix("gpu."), gpu.AXES.index(ir.word(op, "dimension")))


def lane_id(e: Emitter) -> str:
    rows = "gpu::thread_id(1) + gpu::block_dim(1) * gpu::thread_id(2)"
    return e.let("int64_t", f"(gpu::thread_id(0) + gpu::block_dim(0) * ({rows})) & 31", "lane")


@renders("gpu.lane_id")
def _lane_id(e: Emitter, op: Operation) -> Lanes:
    return splat(lane_id(e))


@renders("gemmc.follow")
def _follow(e: Emitter, op: Operation) -> None:
    e.line("gpu::follow();")


def _shared_globals(launch: Operation) -> list[Operation]:
    values = (value for op in ir.walk(launch) for value in op.operands if gpu.is_shared(value))
    found = dict.fromkeys(symbol(op, "name") for value in values if (op := ir.definer(value, "memref.get_global")))
    for op in found:
        if not isinstance(op.properties.get("initial_value", UnitAttr()), UnitAttr):
            raise ir.error(op, "shared memory cannot have an initial value; make it `uninitialized`")
    return list(found)


def _statics(view: gpu.Launch) -> Iterator[tuple[Operation | SSAValue, int, int]]:
    """Each thing in shared memory, with its size and its alignment."""

    def size(type: ir.Typed) -> int:
        return prod(ir.shape(type)) * ir.element_bytes(type)

    for op in _shared_globals(view.op):
        if (alignment := ir.integer(op, "alignment", _TILE_ALIGNMENT)) > _DYNAMIC_ALIGNMENT:
            raise ir.error(op, f"shared memory can be aligned to at most {_DYNAMIC_ALIGNMENT} bytes, not {alignment}")
        yield op, size(op.properties["type"]), max(alignment, 16)
    for buffer in view.workgroup:
        yield buffer, size(buffer), _TILE_ALIGNMENT
    for op in ir.walk(view.op, "nvgpu.mbarrier.create"):
        assert isinstance(op.results[0].type, nvgpu.Barriers)
        yield op, 8 * op.results[0].type.num_barriers.data, 8


def _lay_out(view: gpu.Launch) -> dict[Operation | SSAValue | None, int]:
    """The most aligned first, and last the dynamic part."""
    offsets: dict[Operation | SSAValue | None, int] = {}
    end = 0
    for thing, size, alignment in sorted(_statics(view), key=lambda static: -static[2]):
        offsets[thing] = end + -end % alignment
        end = offsets[thing] + size
    padding = -end % _DYNAMIC_ALIGNMENT if view.shared_bytes else 0
    return offsets | {None: end + padding}


def shared_pointer(e: Emitter, thing: Operation | SSAValue | None, element: str) -> str:
    return f"({storage(element)} *)(gpu::shared_memory() + {e.shared_offsets[thing]})"


@renders("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(e: Emitter, op: Operation) -> Buffer:
    assert e.launch
    pointer = e.let("int8_t *", shared_pointer(e, None, "i8"))
    return Buffer("i8", pointer, pointer, [e.integer(e.launch.shared_bytes or 0)], [1])


def _body(e: Emitter, view: gpu.Launch) -> None:
    for op in _shared_globals(view.op):
        name, element = e.shared.names[op], element_name(op.properties["type"])
        e.line(f"{storage(element)} *{name} = {shared_pointer(e, op, element)};", name)
    arguments: list[Value] = [_id(e, gpu.LAUNCH_ARGUMENTS[at // 3], at % 3) for at in range(len(view.ids))]
    for buffer in view.workgroup:
        element = element_name(buffer)
        pointer = e.let(f"{storage(element)} *", shared_pointer(e, buffer, element), buffer.name_hint or "tile")
        arguments.append(dense_buffer(e, pointer, buffer))
    e.body(ir.body(view.op), [*arguments, *(local_array(e, view.op, buffer) for buffer in view.private)])


def _bounds(view: gpu.Launch) -> str:
    """ptxas ignores setmaxnreg unless it knows how many blocks share a multiprocessor."""
    sizes = [size for size in map(ir.constant_int, view.block) if size is not None]
    threads = prod(sizes) if len(sizes) == 3 else BLOCK_THREADS
    if min(sizes, default=1) < 1 or threads > BLOCK_THREADS:
        raise ir.error(view.op, f"a block has 1 to {BLOCK_THREADS} threads, not {' x '.join(map(str, sizes))}")
    blocks = ir.integer(view.op, "gemmc.min_blocks", int(bool(ir.walk(view.op, "nvvm.setmaxregister"))))
    return f"{threads}, {blocks}" if blocks > 0 else str(threads)


@renders("gpu.launch", host=True, kernel=False)
def _launch(e: Emitter, op: Operation) -> Lanes:
    view, file = gpu.Launch.of(op), e.file
    if view.cluster:
        e.require_hopper(op, "a launch with clusters")
    e.shared_offsets = _lay_out(view)
    e.on_stack.update(ir.walk(op, "memref.alloc"))
    shared_bytes = add(e.shared_offsets[None], e.integer(view.shared_bytes or 0))
    if isinstance(shared_bytes, int) and shared_bytes > (most := GPUS[file.arch].shared_bytes):
        raise ir.error(op, f"this kernel needs {shared_bytes} bytes of shared memory, but {file.arch} has {most}")
    first_site = len(file.host.failures) + 1
    with e.outlined() as body:
        e.launch, e.shared = view, file.device
        _body(e, view)
        e.launch, e.shared = None, file.host
    name = f"{e.name(ir.word(op, 'gemmc.name', 'kernel')).rpartition('_')[0]}_k{len(file.kernels)}"
    parameters = ", ".join(
        declaration("GEMMC_MAP" if type == host.TENSOR_MAP else type, variable)
        for variable, type in body.captured.items()
    )
    head = f"GEMMC_KERNEL({_bounds(view)}) void {name}({parameters})"
    early = GPUS[file.arch].is_hopper
    opening = "  gpu::follow();" if early and not ir.walk(op, "gemmc.follow") else ""
    text = f"{head} {{\n{opening}\n{''.join(body.lines)}}}\nGEMMC_EXPORT({name})"
    file.kernels[name] = KernelCode(op, text, e.shared_offsets[None], range(first_site, len(file.host.failures) + 1))
    threes = (e.integers(sizes or (1, 1, 1)) for sizes in (view.grid, view.block, view.cluster))
    shape = ", ".join([*(f"{{{', '.join(map(bare, three))}}}" for three in threes), bare(shared_bytes), f"{early:d}"])
    host.checked(e, op, "launch", "call->stream", name, f"gpu::Launch{{{shape}}}", *body.captured)
    return host.finish(e, op)
