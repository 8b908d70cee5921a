"""Verifier rules for tensor, memref and bufferization."""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, NoneAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.rules import Rule, ends_with, indexed, require, rule_table, same_types
from gemmc.dialects.core.views import Slice

RULES: dict[str, Rule] = {}
rule = rule_table(RULES)


def _space(value: SSAValue) -> Attribute:
    return getattr(value.type, "memory_space", NoneAttr())


@rule(*views.EXTRACTS, *views.INSERTS)
def _slice(op: Operation) -> None:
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
    wanted = views.slice_type(view.whole, view.offsets, view.sizes, view.strides, kept or range(len(extents)))
    fits = kept is not None and ir.element(view.part) == ir.element(view.whole)
    fits = fits and _space(view.part) == _space(view.whole)
    if fits and ir.is_memref(view.part):
        fits = views.layout(view.part) == views.layout(wanted)
    require(op, fits, f"has a slice of type {view.part.type}, but its sizes and offsets give {wanted}")
    if op.name == "tensor.insert_slice":
        same_types(op, "result", op.result_types, [view.whole.type])
    elif op.name == "tensor.parallel_insert_slice":
        require(op, (parent := op.parent_op()) and parent.name == "scf.forall.in_parallel", "must be in in_parallel")


@rule("tensor.cast", "memref.cast", "memref.memory_space_cast", "memref.copy")
@rule(*(f"bufferization.{name}" for name in ("clone", "to_tensor", "to_buffer", "materialize_in_destination")))
def _same_shape(op: Operation) -> None:
    first, second = (*op.operands, *op.results)[:2]
    fits = ir.element(first) == ir.element(second)
    if ir.is_array(first) and ir.is_array(second):
        fits = fits and ir.compatible(ir.shape(first), ir.shape(second))
        if op.name in ("memref.cast", "memref.memory_space_cast", "bufferization.clone"):
            (strides, offset), (wanted, start) = views.layout(first), views.layout(second)
            fits = fits and ir.compatible([*strides, offset], [*wanted, start])
    if op.name == "memref.cast":
        fits = fits and _space(first) == _space(second) and (ir.is_array(first) or ir.is_array(second))
    elif op.name in ("memref.memory_space_cast", "bufferization.to_tensor", "bufferization.to_buffer"):
        fits = fits and (ir.shape(first), ir.is_array(first)) == (ir.shape(second), ir.is_array(second))
    require(op, fits, f"cannot turn {first.type} into {second.type}")
    if op.name == "bufferization.materialize_in_destination":
        same_types(op, "results", op.result_types, [second.type] if ir.is_tensor(second) else [])
        marked = ir.has(op, "writable") if ir.is_memref(second) else not {"writable", "restrict"} & {*op.properties}
        require(op, marked, "needs 'writable' for a memref, and takes neither it nor 'restrict' for a tensor")


@rule("tensor.empty", "memref.alloc", "memref.alloca", "bufferization.alloc_tensor")
def _allocation(op: Operation) -> None:
    (result,), (sizes, *others) = op.results, ir.segments(op) or [op.operands]
    require(op, ir.is_array(result), f"cannot make {result.type}")
    copies = op.name == "bufferization.alloc_tensor" and others[0]
    wanted = 0 if copies else ir.shape(result).count(DYNAMIC)
    require(op, len(sizes) == wanted, f"needs {wanted} size(s) for {result.type}, not {len(sizes)}")
    if ir.is_memref(result) and not views.has_identity_layout(result):
        strides, offset = views.layout(result)
        require(op, DYNAMIC not in (*strides, offset), "cannot have a dynamic stride or offset; cast a plain buffer")
    require(op, not (ir.is_memref(result) and others[0]), "takes no symbols")


@rule("tensor.extract", "tensor.insert", "memref.load", "memref.store", "memref.prefetch")
def _element_access(op: Operation) -> None:
    stores = op.name in ("tensor.insert", "memref.store")
    array, *indices = op.operands[stores:]
    indexed(op, array, indices)
    if stores:
        same_types(op, "value", op.operand_types[:1], [ir.element(array)])
    if op.results:
        same_types(op, "result", op.result_types, [array.type if stores else ir.element(array)])
    require(op, 0 <= ir.integer(op, "localityHint", 0) <= 3, "needs a locality from 0 to 3")


@rule("tensor.dim", "memref.dim")
def _dim(op: Operation) -> None:
    source = op.operands[0]
    require(op, ir.rank(source) or ir.is_unranked(source), f"cannot take {source.type}, which has no dimension")


@rule("tensor.from_elements")
def _from_elements(op: Operation) -> None:
    sizes, type = ir.shape(op.results[0]), op.results[0].type
    require(op, DYNAMIC not in sizes, f"needs a static type, not {type}")
    require(op, len(op.operands) == prod(sizes), f"needs {prod(sizes)} element(s) for {type}, not {len(op.operands)}")


@rule("memref.global")
def _global(op: Operation) -> None:
    type, contents = op.properties["type"], op.properties.get("initial_value", UnitAttr())
    static = ir.is_memref(type) and ir.is_array(type) and DYNAMIC not in ir.shape(type)
    require(op, static, f"needs a static memref type, not {type}")
    if isinstance(contents, DenseIntOrFPElementsAttr):
        same_types(op, "contents", [contents.type], [ir.tensor_type(ir.shape(type), type)])


@rule("memref.reinterpret_cast")
def _reinterpret_cast(op: Operation) -> None:
    view = Slice.of(op)
    offsets, sizes, strides = map(ir.static_part, (view.offsets, view.sizes, view.strides))
    require(op, len(offsets) == 1 and len(sizes) == len(strides), "needs one offset, and a stride for each size")
    require(op, all(size >= 0 or size == DYNAMIC for size in sizes), "needs sizes that are not negative")
    found, offset = views.layout(view.part)
    stated, given = (*ir.shape(view.part), *found, offset), (*sizes, *strides, *offsets)
    fits = len(stated) == len(given) and all(a in (b, DYNAMIC) for a, b in zip(stated, given, strict=True))
    fits = fits and ir.element(view.part) == ir.element(view.whole) and _space(view.part) == _space(view.whole)
    require(op, fits, f"gives {views.memref_type(sizes, view.whole, strides, offsets[0])}, not {view.part.type}")


@rule("memref.extract_strided_metadata")
def _metadata(op: Operation) -> None:
    (source,) = op.operands
    wanted = [views.memref_type((), source), *[ir.INDEX] * (1 + 2 * ir.rank(source))]
    same_types(op, "results", op.result_types, wanted)


@rule("memref.alloca_scope")
def _scope(op: Operation) -> None:
    ends_with(op, "memref.alloca_scope.return", op.result_types)


@rule("tensor.reshape")
def _reshape_by_tensor(op: Operation) -> None:
    (source, shape), (result,) = op.operands, op.results
    require(op, ir.shape(shape) == (ir.rank(result),), f"needs a shape of {ir.rank(result)} numbers, not {shape.type}")
    before, after = ir.shape(source), ir.shape(result)
    fits = ir.element(source) == ir.element(result) and (DYNAMIC in (*before, *after) or prod(before) == prod(after))
    require(op, fits, f"cannot turn {source.type} into {result.type}")


@rule("tensor.generate")
def _generate(op: Operation) -> None:
    _allocation(op)
    _computed_elements(op)


def _computed_elements(op: Operation) -> None:
    same_types(op, "arguments", ir.body(op).arg_types, [ir.INDEX] * ir.rank(op.results[0]))
    ends_with(op, "tensor.yield", [ir.element(op.results[0])])


@rule("tensor.concat")
def _concat(op: Operation) -> None:
    dim, rank = ir.integer(op, "dim"), ir.rank(op.results[0])
    require(op, 0 <= dim < rank, f"has no dimension {dim}; its operands have {rank}")


@rule("tensor.pad")
def _pad(op: Operation) -> None:
    source, (result,) = op.operands[0], op.results
    low, high = map(ir.static_part, views.padding_widths(op))
    require(op, len(low) == len(high) == ir.rank(source), f"needs {ir.rank(source)} low and high widths")
    sizes = [DYNAMIC if DYNAMIC in terms else sum(terms) for terms in zip(low, ir.shape(source), high, strict=True)]
    fits = ir.compatible(sizes, ir.shape(result)) and ir.element(source) == ir.element(result)
    require(op, fits, f"gives {ir.tensor_type(sizes, source)}, not {result.type}")
    _computed_elements(op)


@rule("tensor.collapse_shape", "tensor.expand_shape", "memref.collapse_shape", "memref.expand_shape")
def _reshape(op: Operation) -> None:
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
        require(op, _space(values[0]) == _space(values[1]), "cannot change the memory space")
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
