"""Verifier rules for the gpu, nvgpu, nvvm and gemmc ops, and for llvm.func."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects import gpu, nvgpu
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.rules import Rule, ends_with, indexed, require, rule_table, same_types
from gemmc.dialects.core.tabled import group, operand
from gemmc.dialects.gemmc import OFFSETS

RULES: dict[str, Rule] = {}
rule = rule_table(RULES)
ON_HOST = (
    *(f"gpu.{name}" for name in ("launch", "wait", "alloc", "dealloc", "memcpy")),
    "nvgpu.tma.create.descriptor",
    "gemmc.multiprocessors",
)
SUMS = {"f16": "f32", "bf16": "f32", "i8": "i32"}
"""What the tensor cores multiply, and what they then add in."""


def check(op: Operation) -> None:
    if op.name in ON_HOST:
        require(op, not gpu.launch_around(op), "runs on the host; move it out of the gpu.launch")
    if own := RULES.get(op.name):
        own(op)


def _shared(op: Operation, tile: SSAValue) -> None:
    require(op, gpu.is_shared(tile), f"needs a memref in shared memory (memory space 3), not {tile.type}")


def _rows(op: Operation, memref: SSAValue) -> None:
    require(op, views.layout(memref)[0][-1:] == [1], f"needs a last stride of 1, which {memref.type} lacks")


@rule("llvm.func")
def _declaration(op: Operation) -> None:
    require(op, not op.regions[0].first_block, "may only declare a function; define it with func.func")


@rule("gpu.launch")
def _launch(op: Operation) -> None:
    view = gpu.Launch.of(op)
    require(op, len(view.cluster) in (0, 3), "needs three cluster sizes or none")
    same_types(op, "ids", [id.type for id in view.ids], [ir.INDEX] * (18 if view.cluster else 12))
    ends_with(op, "gpu.terminator", [])
    for buffer in (*view.workgroup, *view.private):
        plain = isinstance(buffer.type, MemRefType) and views.has_identity_layout(buffer)
        require(op, plain and ir.DYNAMIC not in ir.shape(buffer), f"needs a static memref, not {buffer.type}")
    for buffer in view.workgroup:
        _shared(op, buffer)


@rule("gpu.terminator")
def _terminator(op: Operation) -> None:
    require(op, (parent := op.parent_op()) is None or parent.name == "gpu.launch", "can only end a gpu.launch")


@rule("gpu.printf")
def _printf(op: Operation) -> None:
    for value in op.operands:
        scalar = value.type == ir.element(value) and (ir.is_float(value) or ir.is_integer(value))
        require(op, scalar, f"prints integers and floats, not {value.type}")


@rule("gpu.shuffle")
def _shuffle(op: Operation) -> None:
    same_types(op, "result", op.result_types[:1], op.operand_types[:1])


@rule("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(op: Operation) -> None:
    same_types(op, "result", op.result_types, [gpu.SHARED_BYTES])


@rule("gpu.alloc")
def _alloc(op: Operation) -> None:
    wanted = ir.shape(op.results[0]).count(ir.DYNAMIC)
    require(op, len(group(op, "sizes")) == wanted, f"needs {wanted} size(s) for {op.results[0].type}")
    require(op, not group(op, "symbols"), "takes no symbols; allocate it without a layout")


@rule("gpu.memcpy")
def _memcpy(op: Operation) -> None:
    dst, src = op.operands[-2:]
    fits = ir.element(dst) == ir.element(src) and ir.compatible(ir.shape(dst), ir.shape(src))
    require(op, fits, f"cannot copy {src.type} to {dst.type}")


@rule("nvgpu.mbarrier.create")
def _barriers(op: Operation) -> None:
    type = op.results[0].type
    assert isinstance(type, nvgpu.Barriers)
    require(op, gpu.is_shared_space(type.memorySpace), f"needs shared memory, not {type.memorySpace}")
    require(op, type.num_barriers.data > 0, "needs at least one barrier")


def _tensor_map(op: Operation, map: SSAValue) -> Attribute:
    """The type of its box."""
    type = map.type
    assert isinstance(type, nvgpu.TensorMap)
    box, width = type.tensor, nvgpu.SWIZZLES[type.swizzle.data]
    require(op, type.interleave.data == "none", "does not support interleaved tensor maps")
    require(op, gpu.is_shared(box), f"needs a tensor map whose box is in shared memory, not {box}")
    require(op, 1 <= ir.rank(box) <= 5, f"needs a box of 1 to 5 dimensions, not {box}")
    require(op, all(1 <= size <= 256 for size in ir.shape(box)), f"needs box sizes from 1 to 256, not {box}")
    row = ir.shape(box)[-1] * ir.element_bytes(box)
    require(op, row % 16 == 0, f"needs a box whose rows are a multiple of 16 bytes, not {row}")
    require(op, width in (0, row), f"needs a box whose rows are as wide as its swizzle, {width} bytes, not {row}")
    require(op, type.oob.data == "zero" or ir.is_float(box), f"cannot fill {ir.element(box)} with NaN")
    return box


@rule("nvgpu.tma.create.descriptor")
def _create_map(op: Operation) -> None:
    box, sizes = _tensor_map(op, op.results[0]), [ir.constant_int(size) for size in op.operands[1:]]
    same_types(op, "element", [ir.element(op.operands[0])], [ir.element(box)])
    fits = ir.compatible([ir.DYNAMIC if size is None else size for size in sizes], ir.shape(box))
    require(op, fits, f"needs the sizes of {box} as its box, outermost first")


@rule("nvgpu.tma.async.load", "nvgpu.tma.async.store")
def _tma(op: Operation) -> None:
    box, tile = _tensor_map(op, operand(op, "map")), operand(op, "tile")
    _shared(op, tile)
    fits = ir.shape(tile) == ir.shape(box) and ir.element(tile) == ir.element(box)
    require(op, fits, f"moves a box of {box}, which {tile.type} is not")
    steps = zip(views.layout(tile)[0], views.row_major(ir.shape(tile)), ir.shape(tile), strict=True)
    require(op, all(found == dense or size == 1 for found, dense, size in steps), f"needs {tile.type} to be dense")
    _coordinates(op)


@rule("gemmc.tma_prefetch")
def _coordinates(op: Operation) -> None:
    rank = ir.rank(_tensor_map(op, operand(op, "map")))
    require(op, len(group(op, "coordinates")) == rank, f"needs {rank} coordinates, innermost first")


@rule("nvgpu.device_async_copy")
def _copy(op: Operation) -> None:
    dst, src = operand(op, "dst"), operand(op, "src")
    _shared(op, dst)
    require(op, not gpu.is_shared(src), "copies from global memory, not from shared")
    same_types(op, "source elements", [ir.element(src)], [ir.element(dst)])
    for memref, indices in ((dst, "to"), (src, "at")):
        indexed(op, memref, group(op, indices))
        _rows(op, memref)
    size = ir.integer(op, "dstElements") * ir.element_bytes(dst)
    require(op, size in (4, 8, 16), f"copies 4, 8 or 16 bytes, not {size}")
    require(op, size == 16 or not ir.has(op, "bypassL1"), "can bypass L1 only with 16 bytes")


@rule("nvgpu.ldmatrix", "gemmc.stmatrix")
def _matrices(op: Operation) -> None:
    tile, fragments = operand(op, "tile"), operand(op, "fragments")
    _shared(op, tile)
    indexed(op, tile, group(op, "indices"))
    count = ir.integer(op, "numTiles", (*ir.shape(fragments), 0)[0])
    counts = (1, 2, 4) if op.results else (4,)
    require(op, count in counts, f"moves {' or '.join(map(str, counts))} matrices, not {count}")
    require(op, ir.bits(tile) in (8, 16, 32), f"cannot move {ir.element(tile)}")
    same_types(op, "fragments", [fragments.type], [ir.vector_type([count, 32 // ir.bits(tile)], tile)])
    require(op, ir.bits(tile) == 16 or not ir.flag(op, "transpose"), "can transpose only 16-bit elements")


@rule("nvgpu.mma.sync")
def _mma(op: Operation) -> None:
    a, _, c = op.operands
    element, shape = str(ir.element(a)), list(ir.ints(op, "mmaShape"))
    sums = SUMS | {"f64": "f64"}
    require(op, sums.get(element) == str(ir.element(c)), "multiplies f16 or bf16 into f32, i8 into i32, or f64")
    require(op, shape == (wanted := [16, 8, 256 // ir.bits(a)]), f"needs mmaShape = {wanted} for {element}")
    inputs = [ir.vector_type([n, 1] if element == "f64" else [2 * n, 32 // ir.bits(a)], a) for n in (2, 1)]
    same_types(op, "types", [*op.operand_types, *op.result_types], [*inputs, *[ir.vector_type([2, 2], c)] * 2])


def _wgmma_shape(op: Operation, element: Attribute, sums: ir.Typed, n: int) -> None:
    require(op, SUMS.get(str(element)) == str(ir.element(sums)), "multiplies f16 or bf16 into f32, or i8 into i32")
    step = 16 if ir.bits(element) == 8 and n > 32 else 8
    require(op, n <= 256 and n % step == 0, f"needs an N of at most 256 that is a multiple of {step}, not {n}")


@rule("gemmc.wgmma")
def _wgmma(op: Operation) -> None:
    sums, a, b = op.operands[:3]
    local = ir.definer(sums, "memref.alloca") and not gpu.is_shared(sums)
    require(op, local and ir.rank(sums) == 1 and ir.shape(sums)[0] > 0, "adds into a static 1-D memref.alloca")
    _shared(op, a)
    _shared(op, b)
    same_types(op, "elements", [ir.element(b)], [ir.element(a)])
    _wgmma_shape(op, ir.element(a), sums, 2 * ir.shape(sums)[0])
    transposes = ir.flag(op, "transpose_a") or ir.flag(op, "transpose_b")
    require(op, ir.bits(a) == 16 or not transposes, "can transpose only 16-bit elements")
    require(op, ir.integer(op, "swizzle") in nvgpu.SWIZZLES.values(), "needs a swizzle of 0, 32, 64 or 128 bytes")
    for key in OFFSETS:
        _within(key, range(0, 1 << 18, 16))(op)


def _within(key: str, allowed: range) -> Callable[[Operation], None]:
    def within(op: Operation) -> None:
        steps = f" in steps of {allowed.step}" * (allowed.step > 1)
        fits = ir.integer(op, key, 0) in allowed
        require(op, fits, f"needs '{key}' to be from {allowed[0]} to {allowed[-1]}{steps}")

    return within


RULES["nvvm.setmaxregister"] = _within("regCount", range(24, 257, 8))
RULES["nvgpu.device_async_wait"] = _within("numGroups", range(64))
RULES["nvvm.wgmma.wait.group.sync.aligned"] = RULES["nvvm.cp.async.bulk.wait_group"] = _within("group", range(64))


@rule("nvvm.barrier")
def _barrier(op: Operation) -> None:
    require(op, not group(op, "reduced"), "cannot reduce a predicate")
    require(op, group(op, "id") or not group(op, "threads"), "needs an id beside its number of threads")


@rule("nvvm.fence.proxy")
def _fence(op: Operation) -> None:
    require(op, ir.has(op, "space") == (ir.word(op, "kind") == "async.shared"), "takes a space with async.shared alone")


@rule("nvgpu.warpgroup.generate.descriptor")
def _generate_descriptor(op: Operation) -> None:
    (tile, map), result = op.operands, op.results[0].type
    assert isinstance(map.type, nvgpu.TensorMap) and isinstance(result, nvgpu.MatrixDescriptor)
    _tensor_map(op, map)
    _shared(op, tile)
    require(op, map.type.swizzle.data == "swizzle_128b", "needs a tensor map with swizzle_128b")
    require(op, ir.rank(result.tensor) == 2, f"describes a matrix, not {result.tensor}")


@rule("nvgpu.warpgroup.mma.init.accumulator")
def _accumulator(op: Operation) -> None:
    type = op.results[0].type
    assert isinstance(type, nvgpu.Accumulator)
    shape = ir.shape(type.fragmented)
    fits = len(shape) == 2 and shape[0] % 64 == 0 and shape[1] % 8 == 0 and shape[1] <= 256
    require(op, fits, f"needs a multiple of 64 rows, and of 8 columns up to 256, not {type.fragmented}")
    require(op, str(ir.element(type.fragmented)) == "f32", f"holds f32, not {ir.element(type.fragmented)}")


@rule("nvgpu.warpgroup.mma")
def _warpgroup_mma(op: Operation) -> None:
    a, b, c = op.operand_types
    assert isinstance(a, nvgpu.MatrixDescriptor) and isinstance(b, nvgpu.MatrixDescriptor)
    assert isinstance(c, nvgpu.Accumulator)
    _accumulator(op)
    same_types(op, "result", op.result_types, [c])
    same_types(op, "elements", [ir.element(b.tensor)], [ir.element(a.tensor)])
    (m, k), (inner, n) = ir.shape(a.tensor), ir.shape(b.tensor)
    fits = k == inner and k % 16 == 0 and ir.shape(c.fragmented) == (m, n)
    require(op, fits, f"cannot multiply {a.tensor} and {b.tensor} into {c.fragmented}")
    _wgmma_shape(op, ir.element(a.tensor), c.fragmented, n)
    _within("waitGroup", range(64))(op)


@rule("nvgpu.warpgroup.mma.store")
def _warpgroup_store(op: Operation) -> None:
    sums, dst = op.operands
    assert isinstance(sums.type, nvgpu.Accumulator)
    same_types(op, "accumulator", [sums.type.fragmented], [ir.vector_type(ir.shape(dst), dst)])
