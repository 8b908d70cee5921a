"""The verifier rules of vector."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from gemmc.dialects.arith import REDUCTIONS
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.rules import ends_with, indexed, is_permutation, require, same_types
from gemmc.dialects.core.structured import projected_dims, reduction_flags
from gemmc.dialects.core.views import Transfer


def iteration_shape(op: Operation) -> tuple[int, ...]:
    """The sizes of a maskable op's iteration space, which its mask has too."""
    if ir.is_a(op, Trait.TRANSFER):
        view = Transfer.of(op)
        return tuple(ir.shape(view.vector)[axis] for axis in view.mask_axes) or (1,)
    if op.name == "vector.contract":
        sizes: dict[int, int] = {}
        for map, operand in zip(ir.affine_maps(op), op.operands, strict=True):
            for loop, size in zip(projected_dims(map) or (), ir.shape(operand), strict=True):
                require(op, sizes.setdefault(loop, size) == size, f"gives loop {loop} sizes {sizes[loop]} and {size}")
        return tuple(sizes[loop] for loop in range(len(reduction_flags(op))))
    return ir.shape(op.results[0] if op.name in ("vector.outerproduct", "vector.gather") else op.operands[0])


def _kind(op: Operation) -> None:
    kind = ir.word(op, "kind")
    fits = (kind, ir.is_float(op.results[0])) in REDUCTIONS
    require(op, fits, f"cannot combine {ir.element(op.results[0])} with '{kind}'")


def verify_transfer(op: Operation) -> None:
    view = Transfer.of(op)
    rank, axes = ir.rank(view.array), ir.rank(view.vector)
    require(op, ir.is_array(view.array) and ir.is_vector(view.vector), "needs a ranked tensor or memref and a vector")
    require(op, len(view.indices) == view.map.num_dims == rank, f"needs {rank} indices for {view.array.type}")
    require(op, len(view.dims) == len(view.in_bounds) == axes, f"needs {axes} map results and in_bounds flags")
    same_types(op, "indices", [index.type for index in view.indices], [ir.INDEX] * rank)
    same_types(op, "elements", [ir.element(view.vector)], [ir.element(view.array)])
    broadcasts = view.map.results.count(AffineConstantExpr(0)) if view.padding else 0
    require(op, len(set(view.dims) - {None}) + broadcasts == axes, "needs distinct plain dimensions in its map")
    if view.padding is None:
        same_types(op, "results", op.result_types, [view.array.type] if ir.is_tensor(view.array) else [])
    else:
        same_types(op, "padding", [view.padding.type], [ir.element(view.array)])
    if view.mask:
        same_types(op, "mask", [view.mask.type], [ir.vector_type(iteration_shape(op), i1)])


def verify_access(op: Operation) -> None:
    if masked := "masked" in op.name:
        memref, *indices, mask, vector = op.operands
        same_types(op, "mask", [mask.type], [ir.vector_type(ir.shape(vector), i1)])
        same_types(op, "result", op.result_types, [vector.type] * len(op.results))
    else:
        operands = [*op.results, *op.operands]
        vector, memref, *indices = operands
    indexed(op, memref, indices)
    if ir.element(memref) == vector.type:
        return
    same_types(op, "elements", [ir.element(vector)], [ir.element(memref)])
    if not masked:
        require(op, ir.rank(vector) <= ir.rank(memref), f"cannot fit {vector.type} in {memref.type}")
        adjacent = prod(ir.shape(vector)) == 1 or views.layout(memref)[0][-1] == 1
        require(op, adjacent, "needs a memref whose last stride is 1; use a transfer op")


def verify_position(op: Operation) -> None:
    part, whole, *indices = op.operands if op.name == "vector.insert" else (*op.results, *op.operands)
    sizes, position = ir.shape(whole), ir.ints(op, "static_position")
    require(op, len(position) <= len(sizes), f"has {len(position)} indices for {whole.type}")
    require(op, position.count(ir.DYNAMIC) == len(indices), "needs an operand for each dynamic index")
    for index, size in zip(position, sizes, strict=False):
        require(op, index == ir.DYNAMIC or -1 <= index < size, f"has index {index} in a dimension of size {size}")
    rest = sizes[len(position) :]
    if rest or ir.shape(part) != (1,) or op.name == "vector.insert":
        same_types(op, "element", [part.type], [ir.vector_type(rest, whole) if rest else ir.element(whole)])


def verify_contract(op: Operation) -> None:
    maps, flags = ir.affine_maps(op), reduction_flags(op)
    require(op, len(maps) == 3, "needs three indexing maps")
    for map, operand in zip(maps, op.operands, strict=True):
        fits = map.num_dims == len(flags) and projected_dims(map) is not None and len(map.results) == ir.rank(operand)
        require(op, fits, f"has an indexing map that does not fit {operand.type} and {len(flags)} loops")
    parallel = {loop for loop, reduces in enumerate(flags) if not reduces}
    require(op, maps[2].used_dims() == parallel, "must index its accumulator by exactly its parallel loops")
    require(op, not ir.is_array(op.operands[2]), "accumulates into a vector or a scalar")
    same_types(op, "elements", [ir.element(op.operands[1])], [ir.element(op.operands[0])])
    iteration_shape(op)
    same_types(op, "result", op.result_types, op.operand_types[2:])
    _kind(op)


def verify_outer_product(op: Operation) -> None:
    left, right, *accumulator = op.operands
    fits = ir.rank(right) == 1 if ir.is_vector(right) else ir.element(right) == right.type
    require(op, ir.rank(left) == 1 and fits, "multiplies a 1-D vector by another or by a scalar")
    wanted = ir.vector_type(ir.shape(left) + ir.shape(right), right)
    for value in (*accumulator, *op.results):
        same_types(op, "types", [value.type, ir.element(left)], [wanted, ir.element(right)])
    _kind(op)


def verify_multi_reduction(op: Operation) -> None:
    sizes, dims = ir.shape(op.operands[0]), ir.ints(op, "reduction_dims")
    require(op, len({*dims} & {*range(len(sizes))}) == len(dims), f"needs distinct dimensions below {len(sizes)}")
    kept = [size for dim, size in enumerate(sizes) if dim not in dims]
    wanted = ir.vector_type(kept, op.operands[0]) if kept else ir.element(op.operands[0])
    same_types(op, "accumulator and result", [op.operands[1].type, *op.result_types], [wanted, wanted])
    _kind(op)


def verify_reduction(op: Operation) -> None:
    require(op, ir.rank(op.operands[0]) <= 1, "reduces a 1-D vector; use vector.multi_reduction")
    _kind(op)


def verify_transpose(op: Operation) -> None:
    sizes, order = ir.shape(op.operands[0]), ir.ints(op, "permutation")
    require(op, is_permutation(order, len(sizes)), f"needs a permutation, not {list(order)}")
    same_types(op, "result", op.result_types, [ir.vector_type([sizes[dim] for dim in order], op.operands[0])])


def verify_reshape(op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    before, after = ir.shape(source), ir.shape(result)
    if op.name == "vector.shape_cast":
        fits = prod(before) == prod(after)
    else:
        fits = len(before) <= len(after) and all(a in (1, b) for a, b in zip(before[::-1], after[::-1], strict=False))
    require(op, fits and ir.element(source) == ir.element(result), f"cannot turn {source.type} into {result.type}")


def verify_mask_value(op: Operation) -> None:
    count, (result,) = len(op.operands or ir.ints(op, "mask_dim_sizes")), op.results
    require(op, ir.element(result) == i1 and count == max(1, ir.rank(result)), f"cannot make {result.type}")
    counts = ir.ints(op, "mask_dim_sizes")
    fits = all(0 <= count <= size for count, size in zip(counts, ir.shape(result) or (1,), strict=False))
    require(op, fits and all(counts) >= any(counts), f"needs counts within {result.type}, all of them zero or none")


def verify_bitcast(op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    require(op, ir.rank(source) == ir.rank(result), f"cannot turn {source.type} into {result.type}")


def verify_from_elements(op: Operation) -> None:
    count, element = prod(ir.shape(op.results[0])), ir.element(op.results[0])
    fits = len(op.operands) == count and all(operand.type == element for operand in op.operands)
    require(op, fits, f"needs {count} operands of type {element}")


def verify_step(op: Operation) -> None:
    require(op, ir.rank(op.results[0]) == 1 and ir.element(op.results[0]) == ir.INDEX, "gives a 1-D vector of index")


def verify_mask(op: Operation) -> None:
    ends_with(op, "vector.yield", op.result_types)
    *masked, _ = ir.body(op).ops
    require(op, len(masked) <= 1, "holds a single op")
    for inner in masked:
        require(op, ir.is_a(inner, Trait.MASKABLE), f"cannot mask {inner.name}")
        same_types(op, "mask", op.operand_types[:1], [ir.vector_type(iteration_shape(inner), i1)])
        require(op, [*ir.terminator(op).operands] == [*inner.results], f"must yield the results of {inner.name}")
    for passthru in op.operands[1:]:
        require(
            op, masked and masked[0].name in ("vector.transfer_read", "vector.gather"), "passes through on a read only"
        )
        same_types(op, "pass-through value", [passthru.type], op.result_types)


def verify_print(op: Operation) -> None:
    alone = not op.operands and ir.word(op, "punctuation") == "newline"
    require(op, alone or not ir.has(op, "stringLiteral"), "takes no value or punctuation with a string")
    for value in op.operands:
        number = ir.is_float(value) or ir.is_integer(value)
        require(op, number and not (ir.is_tensor(value) or ir.is_memref(value)), f"cannot print {value.type}")


def strided_box(op: Operation) -> tuple[int | slice, ...]:
    """The part of the larger vector that an extract_strided_slice or an insert_strided_slice names."""
    offsets = ir.ints(op, "offsets")
    if op.name == "vector.extract_strided_slice":
        return tuple(slice(at, at + size) for at, size in zip(offsets, ir.ints(op, "sizes"), strict=True))
    sizes = ir.shape(op.operands[0])
    leading = len(offsets) - len(sizes)
    return (*offsets[:leading], *(slice(at, at + size) for at, size in zip(offsets[leading:], sizes, strict=True)))


def verify_strided_slice(op: Operation) -> None:
    part, whole = op.operands if len(op.operands) == 2 else (op.results[0], op.operands[0])
    require(op, set(ir.ints(op, "strides")) <= {1}, "needs strides of 1")
    box, sizes = strided_box(op), ir.shape(whole)
    spans = [at if isinstance(at, slice) else slice(at, at + 1) for at in box]
    inside = len(box) <= len(sizes) and all(0 <= at.start < at.stop <= n for at, n in zip(spans, sizes, strict=False))
    require(op, inside, f"reaches outside {whole.type}")
    shape = [*(at.stop - at.start for at in box if isinstance(at, slice)), *sizes[len(box) :]]
    same_types(op, "slice", [part.type], [ir.vector_type(shape, whole)])
    if len(op.operands) == 2:
        same_types(op, "result", op.result_types, [whole.type])


def verify_gather(op: Operation) -> None:
    base, *offsets, indices, mask, values = op.operands
    indexed(op, base, offsets)
    require(op, offsets and ir.is_integer(indices), "needs an array with a dimension, and integers as its indices")
    shape = ir.shape(indices)
    same_types(op, "mask and values", [mask.type, values.type], [ir.vector_type(shape, like) for like in (i1, base)])
    updated = [base.type] if ir.is_tensor(base) else []
    same_types(op, "result", op.result_types, [values.type] if op.name == "vector.gather" else updated)


def verify_interleave(op: Operation) -> None:
    halves, (whole,) = (op.operands, op.results) if op.name == "vector.interleave" else (op.results, op.operands)
    *outer, last = ir.shape(whole) or (1,)
    require(op, last % 2 == 0, f"needs an even last size in {whole.type}")
    same_types(op, "halves", [half.type for half in halves], [ir.vector_type([*outer, last // 2], whole)] * 2)


def verify_to_elements(op: Operation) -> None:
    (source,) = op.operands
    require(op, len(op.results) == prod(ir.shape(source)), f"gives one result for each element of {source.type}")
    same_types(op, "results", op.result_types, [ir.element(source)] * len(op.results))


def verify_type_cast(op: Operation) -> None:
    def flattened(memref: SSAValue) -> tuple[object, ...]:
        inner = ir.element(memref)
        return (*ir.shape(memref), *ir.shape(inner)), ir.element(inner), views.has_identity_layout(memref)

    source, result = op.operands[0], op.results[0]
    fits = flattened(source) == flattened(result) and ir.DYNAMIC not in ir.shape(source)
    require(op, fits, f"cannot turn {source.type} into {result.type}")
