"""The patterns on linalg ops, tensors and allocations.

pack(pad(A, 0))    =>    pack(A, padding 0)
"""

from __future__ import annotations

from contextlib import suppress
from math import inf, prod

from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import set_operands
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.views import Layout
from gemmc.errors import Error
from gemmc.passes.analysis.bounds import all_equal, at_most, equal
from gemmc.passes.analysis.effects import aliases, escapes
from gemmc.passes.analysis.flow import pass_on_zeroing
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import become
from gemmc.passes.graph.fuse_elementwise import erase_unnecessary_inputs
from gemmc.passes.graph.unit_dims import fold_unit_extent_dims
from gemmc.passes.patterns.sets import PATTERNS
from gemmc.passes.rewriting import erase, is_available, is_erased
from gemmc.passes.transforms.basic_ops import decompose_op
from gemmc.passes.transforms.vectorize.layouts import vectorize_layout


@PATTERNS.on("linalg.fold_unit_extent_dims_via_reshapes linalg.fold_unit_extent_dims_via_slices", "linalg.generic")
def _unit_dims(op: Operation, options: Operation) -> bool:
    return fold_unit_extent_dims(op, by_slices=options.name.endswith("slices"))


PATTERNS.on("linalg.erase_unnecessary_inputs", "linalg.generic")(lambda op, _: erase_unnecessary_inputs(op))


@PATTERNS.on("linalg.decompose_pack_unpack", Bounds.PACKING)
@PATTERNS.on("linalg.decompose_pad", "tensor.pad")
@PATTERNS.on("tensor.decompose_concat", "tensor.concat")
def _decompose(op: Operation, options: Operation) -> bool:
    decompose_op(op)
    return True


@PATTERNS.on("linalg.pad_vectorization", "tensor.pad")
def _vectorize_pad(op: Operation, options: Operation) -> bool:
    with suppress(Error):
        vectorize_layout(op)
    return is_erased(op)


@PATTERNS.on("linalg.fold_add_into_dest", "linalg.add")
def _add_into_product(op: Operation, options: Operation) -> bool:
    """A contraction that starts from zero starts from what is added to it instead."""
    for sums, addend in (op.operands[:2], op.operands[1::-1]):
        maker = ir.definer(sums, Trait.STRUCTURED)
        if not (maker and op.results and Structured.of(maker).multiplied and sums.has_one_use()):
            continue
        fill = ir.definer(maker.operands[2], "linalg.fill")
        fits = addend.type == sums.type == op.results[0].type and all_equal(Index.sizes(addend), Index.sizes(sums))
        if fill and ir.constant(fill.operands[0]) == 0 and fits and is_available(addend, maker):
            maker.operands[2] = addend
            return become(op, sums)
    return False


@PATTERNS.on("tensor.fold_tensor_empty", "tensor.extract_slice", "tensor.expand_shape", "tensor.collapse_shape")
@PATTERNS.on("linalg.fold_pack_unpack_into_empty", Bounds.PACKING)
def _still_empty(op: Operation, options: Operation) -> bool:
    source, result, b = op.operands[0], op.results[0], Build.before(op)
    empty = ir.definer(source, "tensor.empty")
    if empty is None or (ir.flag(options, "fold_single_use_only") and not source.has_one_use()):
        return False
    if ir.is_a(op, Bounds.PACKING) and Layout.of(op).padding:
        return False
    new = b.empty(Index.sizes(result), result)
    pass_on_zeroing(empty, new)
    return become(op, b.cast(new, result.type))


@PATTERNS.on("tensor.reassociative_reshape_folding", "tensor.expand_shape", "tensor.collapse_shape")
def _reshape_undone(op: Operation, options: Operation) -> bool:
    first = ir.definer(op.operands[0], "tensor.expand_shape", "tensor.collapse_shape")
    original = first.operands[0] if first else op.operands[0]
    same = original.type == op.results[0].type and all_equal(Index.sizes(original), Index.sizes(op.results[0]))
    return same and become(op, original)


@PATTERNS.on("tensor.fold_into_pack_and_unpack", "linalg.pack")
def _pad_into_pack(op: Operation, options: Operation) -> bool:
    """If the pad adds less than a tile, at the end."""
    layout, pad = Layout.of(op), ir.definer(op.operands[0], "tensor.pad")
    if pad is None or ir.has(pad, "nofold") or ir.defined_in(value := ir.terminator(pad).operands[0], pad):
        return False
    (low, high), tiles = views.padding_widths(pad), dict(zip(layout.dims, layout.tiles, strict=True))
    is_short = all(at_most(width, Index.leaf(tiles.get(dim, 1)) - 1) for dim, width in enumerate(high))
    if layout.padding or not is_short or not all(equal(width, 0) for width in low):
        return False
    set_operands(op, pad.operands[0], layout.packed, value, ir.dynamic_part(layout.tiles))
    return True


@PATTERNS.on("memref.alloc_to_alloca", "memref.alloc")
def _on_the_stack(op: Operation, options: Operation) -> bool:
    """A static buffer that its own block frees."""
    (buffer,), limit = op.results, ir.integer(options, "size_limit", 0) or inf
    frees = [user for alias in aliases(buffer) for user in ir.users(alias) if user.name == "memref.dealloc"]
    is_small = not op.operands and prod(ir.shape(buffer)) * ir.element_bytes(buffer) < limit
    if not is_small or len(frees) != 1 or frees[0].parent is not op.parent or escapes(buffer):
        return False
    erase(frees[0])
    new = Build.before(op).value("memref.alloca", buffer.type, (), (), alignment=op.properties.get("alignment"))
    pass_on_zeroing(op, new)
    return become(op, new)
