"""The verifier rules of nvgpu."""

from __future__ import annotations

from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.core.rules import indexed, require, same_types, within
from gemmc.dialects.gpu.rules import require_shared
from gemmc.dialects.gpu.types import is_shared, is_shared_space
from gemmc.dialects.nvgpu import types

SUMS = {"f16": "f32", "bf16": "f32", "i8": "i32"}
"""What the tensor cores multiply, and what they then add in."""
MMA_SHAPES = {
    "f16": [(16, 8, 16), (16, 8, 8)],
    "bf16": [(16, 8, 16), (16, 8, 8)],
    "i8": [(16, 8, 32), (8, 8, 16)],
    "f64": [(16, 8, 4), (8, 8, 4)],
}
"""The m, n and k of mma.sync, the largest first."""


def _rows(op: Operation, memref: SSAValue) -> None:
    require(op, views.layout(memref)[0][-1:] == [1], f"needs a last stride of 1, which {memref.type} lacks")


def verify_barriers(op: Operation) -> None:
    type = op.results[0].type
    assert isinstance(type, types.Barriers)
    require(op, is_shared_space(type.memorySpace), f"needs shared memory, not {type.memorySpace}")
    require(op, type.num_barriers.data > 0, "needs at least one barrier")


def _tensor_map(op: Operation, map: SSAValue) -> Attribute:
    """The type of its box."""
    type = map.type
    assert isinstance(type, types.TensorMap)
    box, width = type.tensor, types.SWIZZLES[type.swizzle.data]
    require(op, type.interleave.data == "none", "does not support interleaved tensor maps")
    require(op, is_shared(box), f"needs a tensor map whose box is in shared memory, not {box}")
    require(op, 1 <= ir.rank(box) <= 5, f"needs a box of 1 to 5 dimensions, not {box}")
    require(op, all(1 <= size <= 256 for size in ir.shape(box)), f"needs box sizes from 1 to 256, not {box}")
    row = ir.shape(box)[-1] * ir.element_bytes(box)
    require(op, row % 16 == 0, f"needs a box whose rows are a multiple of 16 bytes, not {row}")
    require(op, width in (0, row), f"needs a box whose rows are as wide as its swizzle, {width} bytes, not {row}")
    require(op, type.oob.data == "zero" or ir.is_float(box), f"cannot fill {ir.element(box)} with NaN")
    return box


def verify_create_map(op: Operation) -> None:
    box, sizes = _tensor_map(op, op.results[0]), [ir.constant_int(size) for size in op.operands[1:]]
    same_types(op, "element", [ir.element(op.operands[0])], [ir.element(box)])
    fits = ir.compatible([ir.DYNAMIC if size is None else size for size in sizes], ir.shape(box))
    require(op, fits, f"needs the sizes of {box} as its box, outermost first")


def verify_tma(op: Operation) -> None:
    box, tile = _tensor_map(op, operand(op, "map")), operand(op, "tile")
    require_shared(op, tile)
    fits = ir.shape(tile) == ir.shape(box) and ir.element(tile) == ir.element(box)
    require(op, fits, f"moves a box of {box}, which {tile.type} is not")
    steps = zip(views.layout(tile)[0], views.row_major(ir.shape(tile)), ir.shape(tile), strict=True)
    require(op, all(found == dense or size == 1 for found, dense, size in steps), f"needs {tile.type} to be dense")
    verify_coordinates(op)


def verify_coordinates(op: Operation) -> None:
    rank = ir.rank(_tensor_map(op, operand(op, "map")))
    require(op, len(group(op, "coordinates")) == rank, f"needs {rank} coordinates, innermost first")


def verify_copy(op: Operation) -> None:
    dst, src = operand(op, "dst"), operand(op, "src")
    require_shared(op, dst)
    require(op, not is_shared(src), "copies from global memory, not from shared")
    same_types(op, "source elements", [ir.element(src)], [ir.element(dst)])
    for memref, indices in ((dst, "to"), (src, "at")):
        indexed(op, memref, group(op, indices))
        _rows(op, memref)
    size = ir.integer(op, "dstElements") * ir.element_bytes(dst)
    require(op, size in (4, 8, 16), f"copies 4, 8 or 16 bytes, not {size}")
    require(op, size == 16 or not ir.has(op, "bypassL1"), "can bypass L1 only with 16 bytes")


def verify_matrices(op: Operation) -> None:
    tile, fragments = operand(op, "tile"), operand(op, "fragments")
    require_shared(op, tile)
    indexed(op, tile, group(op, "indices"))
    count = ir.integer(op, "numTiles", (*ir.shape(fragments), 0)[0])
    counts = (1, 2, 4) if op.results else (4,)
    require(op, count in counts, f"moves {' or '.join(map(str, counts))} matrices, not {count}")
    require(op, ir.bits(tile) in (8, 16, 32), f"cannot move {ir.element(tile)}")
    same_types(op, "fragments", [fragments.type], [ir.vector_type([count, 32 // ir.bits(tile)], tile)])
    require(op, ir.bits(tile) == 16 or not ir.flag(op, "transpose"), "can transpose only 16-bit elements")


def verify_mma(op: Operation) -> None:
    a, _, c = op.operands
    element, shape = str(ir.element(a)), list(ir.ints(op, "mmaShape"))
    sums = SUMS | {"f64": "f64"}
    require(op, sums.get(element) == str(ir.element(c)), "multiplies f16 or bf16 into f32, i8 into i32, or f64")
    choices = [list(each) for each in MMA_SHAPES[element]]
    require(op, shape in choices, f"needs mmaShape = {' or '.join(map(str, choices))} for {element}")
    (m, n, k), held = shape, max(1, 32 // ir.bits(a))
    inputs = [ir.vector_type([side * k // (32 * held), held], a) for side in (m, n)]
    same_types(op, "types", [*op.operand_types, *op.result_types], [*inputs, *[ir.vector_type([m // 8, 2], c)] * 2])


def wgmma_shape(op: Operation, element: Attribute, sums: ir.Typed, n: int) -> None:
    require(op, SUMS.get(str(element)) == str(ir.element(sums)), "multiplies f16 or bf16 into f32, or i8 into i32")
    step = 16 if ir.bits(element) == 8 and n > 32 else 8
    require(op, n <= 256 and n % step == 0, f"needs an N of at most 256 that is a multiple of {step}, not {n}")


def verify_generate_descriptor(op: Operation) -> None:
    (tile, map), result = op.operands, op.results[0].type
    assert isinstance(map.type, types.TensorMap) and isinstance(result, types.MatrixDescriptor)
    _tensor_map(op, map)
    require_shared(op, tile)
    require(op, map.type.swizzle.data == "swizzle_128b", "needs a tensor map with swizzle_128b")
    require(op, ir.rank(result.tensor) == 2, f"describes a matrix, not {result.tensor}")


def verify_accumulator(op: Operation) -> None:
    type = op.results[0].type
    assert isinstance(type, types.Accumulator)
    shape = ir.shape(type.fragmented)
    fits = len(shape) == 2 and shape[0] % 64 == 0 and shape[1] % 8 == 0 and shape[1] <= 256
    require(op, fits, f"needs a multiple of 64 rows, and of 8 columns up to 256, not {type.fragmented}")
    require(op, str(ir.element(type.fragmented)) == "f32", f"holds f32, not {ir.element(type.fragmented)}")


def verify_warpgroup_mma(op: Operation) -> None:
    a, b, c = op.operand_types
    assert isinstance(a, types.MatrixDescriptor) and isinstance(b, types.MatrixDescriptor)
    assert isinstance(c, types.Accumulator)
    verify_accumulator(op)
    same_types(op, "result", op.result_types, [c])
    same_types(op, "elements", [ir.element(b.tensor)], [ir.element(a.tensor)])
    (m, k), (inner, n) = ir.shape(a.tensor), ir.shape(b.tensor)
    fits = k == inner and k % 16 == 0 and ir.shape(c.fragmented) == (m, n)
    require(op, fits, f"cannot multiply {a.tensor} and {b.tensor} into {c.fragmented}")
    wgmma_shape(op, ir.element(a.tensor), c.fragmented, n)
    within("waitGroup", range(64))(op)


def verify_warpgroup_store(op: Operation) -> None:
    sums, dst = op.operands
    assert isinstance(sums.type, types.Accumulator)
    same_types(op, "accumulator", [sums.type.fragmented], [ir.vector_type(ir.shape(dst), dst)])
