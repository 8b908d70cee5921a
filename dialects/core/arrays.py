"""The verifier rules that ops on tensors share with their twins on memrefs."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.rules import indexed, require, same_types
from gemmc.dialects.core.views import Slice


def memory_space(value: SSAValue) -> Attribute:
    return getattr(value.type, "memory_space", NoneAttr())


def box(op: Operation) -> None:
    view = Slice.of(op)
    extents = ir.shape(view.whole)
    lengths = {len(view.offsets), len(view.sizes), len(view.strides)}
    require(op, lengths == {len(extents)}, f"needs {len(extents)} offsets, sizes and strides for {view.whole.type}")
    box = zip(*map(ir.static_part, (view.offsets, view.sizes, view.strides)), extents, strict=True)
    for dim, (offset, size, stride, extent) in enumerate(box):
        require(op, all(n >= 0 or n == DYNAMIC for n in (offset, size)), f"is negative in dimension {dim}")
        if DYNAMIC not in (offset, size, stride, extent) and size:
            last = offset + (size - 1) * stride
            problem = f"reaches index {max(offset, last) if last >= 0 else last} of dimension {dim}"
            require(op, offset < extent and 0 <= last < extent, f"{problem}, whose size is {extent}; shrink the slice")
    kept = view.kept_dims()
    wanted = views.slice_type(
        view.whole, view.offsets, view.sizes, view.strides, range(len(extents)) if kept is None else kept
    )
    fits = kept is not None and ir.element(view.part) == ir.element(view.whole)
    fits = fits and memory_space(view.part) == memory_space(view.whole)
    if fits and ir.is_memref(view.part):
        fits = views.layout(view.part) == views.layout(wanted)
    require(op, fits, f"has a slice of type {view.part.type}, but its sizes and offsets give {wanted}")
    if op.name == "tensor.insert_slice":
        same_types(op, "result", op.result_types, [view.whole.type])
    elif op.name == "tensor.parallel_insert_slice":
        require(op, (parent := op.parent_op()) and parent.name == "scf.forall.in_parallel", "must be in in_parallel")


def allocation(op: Operation) -> None:
    (result,), (sizes, *others) = op.results, ir.segments(op) or [op.operands]
    require(op, ir.is_array(result), f"cannot make {result.type}")
    copies = op.name == "bufferization.alloc_tensor" and others[0]
    wanted = 0 if copies else ir.shape(result).count(DYNAMIC)
    require(op, len(sizes) == wanted, f"needs {wanted} size(s) for {result.type}, not {len(sizes)}")
    if ir.is_memref(result) and not views.has_identity_layout(result):
        strides, offset = views.layout(result)
        require(op, DYNAMIC not in (*strides, offset), "cannot have a dynamic stride or offset; cast a plain buffer")
    require(op, not (ir.is_memref(result) and others[0]), "takes no symbols")


def element_access(op: Operation) -> None:
    stores = op.name in ("tensor.insert", "memref.store")
    array, *indices = op.operands[1:] if stores else op.operands
    indexed(op, array, indices)
    if stores:
        same_types(op, "value", op.operand_types[:1], [ir.element(array)])
    if op.results:
        same_types(op, "result", op.result_types, [array.type if stores else ir.element(array)])
    require(op, 0 <= ir.integer(op, "localityHint", 0) <= 3, "needs a locality from 0 to 3")


def dimension(op: Operation) -> None:
    source = op.operands[0]
    require(op, ir.rank(source) or ir.is_unranked(source), f"cannot take {source.type}, which has no dimension")


def reassociation(op: Operation) -> None:
    values = (op.operands[0], op.results[0])
    narrow, wide = map(ir.shape, values if "expand" in op.name else values[::-1])
    groups = views.reassociation(op)
    listed = [dim for group in groups for dim in group] == list(range(len(wide))) or (not groups and prod(wide) == 1)
    require(op, listed, f"must list each of {len(wide)} dimensions once, in order")
    merged = [[wide[dim] for dim in group] for group in groups]
    fits = [DYNAMIC if DYNAMIC in sizes else prod(sizes) for sizes in merged] == list(narrow)
    require(op, fits and ir.element(values[0]) == ir.element(values[1]), f"cannot give {values[1].type}")
    if "expand" in op.name:
        stated = ir.ints(op, "static_output_shape")
        fits = len(stated) == len(wide) and all(a in (b, DYNAMIC) for a, b in zip(wide, stated, strict=True))
        require(op, fits and stated.count(DYNAMIC) == len(op.operands) - 1, f"needs the sizes of {values[1].type}")
    if ir.is_memref(values[0]):
        require(op, memory_space(values[0]) == memory_space(values[1]), "cannot change the memory space")
        _same_addresses(op, groups, *(values if "expand" in op.name else values[::-1]))


def _same_addresses(op: Operation, groups: list[list[int]], narrow: SSAValue, wide: SSAValue) -> None:
    """Each group must step through memory as the dimension that it stands for does."""
    (merged, start), (strides, offset), sizes = views.layout(narrow), views.layout(wide), ir.shape(wide)
    fits, exact = start == offset, op.name == "memref.expand_shape"
    for stride, group in zip(merged, groups, strict=True):
        for dim in reversed(group):
            unknown = sizes[dim] == 1 or DYNAMIC in (stride, strides[dim])
            fits = fits and (stride == strides[dim] or (unknown and not exact))
            stride = views.times(stride, sizes[dim])
    problem = f"cannot view {op.operands[0].type} as {op.results[0].type}"
    plain = views.has_identity_layout(narrow) and views.has_identity_layout(wide)
    require(op, fits or plain, f"{problem}: their strides and offsets give other addresses")


def _converts(op: Operation, fits: bool) -> None:
    first, second = (*op.operands, *op.results)[:2]
    require(op, fits, f"cannot turn {first.type} into {second.type}")


def compatible(op: Operation) -> None:
    """The first two arrays have one element, and sizes that can be equal."""
    first, second = (*op.operands, *op.results)[:2]
    is_ranked = ir.is_array(first) and ir.is_array(second)
    _converts(op, ir.element(first) == ir.element(second))
    _converts(op, not is_ranked or ir.compatible(ir.shape(first), ir.shape(second)))


def same_shape(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    compatible(op)
    _converts(op, ir.shape(source) == ir.shape(result) and ir.is_array(source) == ir.is_array(result))


def same_layout(op: Operation) -> None:
    """The strides and the offsets of the two memrefs can be equal."""
    source, result = op.operands[0], op.results[0]
    if ir.is_array(source) and ir.is_array(result):
        (strides, offset), (wanted, start) = views.layout(source), views.layout(result)
        _converts(op, ir.compatible([*strides, offset], [*wanted, start]))


def same_space(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    _converts(op, memory_space(source) == memory_space(result) and (ir.is_array(source) or ir.is_array(result)))
