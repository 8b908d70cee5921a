"""Ops on arrays that are values."""

from __future__ import annotations

from math import prod

from xdsl.dialects import tensor as stock
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

from gemmc.dialects.core import arrays, ir, views
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.record import PURE, YIELDS, Aliasing, Bounds, Trait
from gemmc.dialects.core.rules import ends_own_dialect, ends_with, require, same_types


class _IndexLists(IRDLOperation):
    assembly_format = stock.InsertSliceOp.assembly_format
    custom_directives = (DynamicIndexList,)


def _from_elements(op: Operation) -> None:
    sizes, type = ir.shape(op.results[0]), op.results[0].type
    require(op, DYNAMIC not in sizes, f"needs a static type, not {type}")
    require(op, len(op.operands) == prod(sizes), f"needs {prod(sizes)} element(s) for {type}, not {len(op.operands)}")


def _reshape_by_tensor(op: Operation) -> None:
    (source, shape), (result,) = op.operands, op.results
    require(op, ir.shape(shape) == (ir.rank(result),), f"needs a shape of {ir.rank(result)} numbers, not {shape.type}")
    before, after = ir.shape(source), ir.shape(result)
    fits = ir.element(source) == ir.element(result) and (DYNAMIC in (*before, *after) or prod(before) == prod(after))
    require(op, fits, f"cannot turn {source.type} into {result.type}")


def _computed_elements(op: Operation) -> None:
    same_types(op, "arguments", ir.body(op).arg_types, [ir.INDEX] * ir.rank(op.results[0]))
    ends_with(op, "tensor.yield", [ir.element(op.results[0])])


def _bitcast(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    fits = ir.shape(source) == ir.shape(result) and ir.bits(source) == ir.bits(result)
    require(op, fits, f"cannot turn {source.type} into {result.type}")


def _concat(op: Operation) -> None:
    dim, rank = ir.integer(op, "dim"), ir.rank(op.results[0])
    require(op, 0 <= dim < rank, f"has no dimension {dim}; its operands have {rank}")


def _pad(op: Operation) -> None:
    source, (result,) = op.operands[0], op.results
    low, high = map(ir.static_part, views.padding_widths(op))
    require(op, len(low) == len(high) == ir.rank(source), f"needs {ir.rank(source)} low and high widths")
    sizes = [DYNAMIC if DYNAMIC in terms else sum(terms) for terms in zip(low, ir.shape(source), high, strict=True)]
    fits = ir.compatible(sizes, ir.shape(result)) and ir.element(source) == ir.element(result)
    require(op, fits, f"gives {ir.tensor_type(sizes, source)}, not {result.type}")
    _computed_elements(op)


_MAY_FAIL = PURE.but(speculatable=False)
_VIEW = PURE.but(aliasing=Aliasing.VIEW)
_INSERT_SLICE = PURE.but(Trait.INSERTS_SLICE, bounds=Bounds.SLICE)

DIALECT = Declarations("tensor")
DIALECT.declare(
    "empty",
    PURE.but(Trait.UNWRITTEN, bounds=Bounds.SIZES),
    arrays.allocation,
    syntax="`(` $dynamic_sizes `)` attr-dict `:` type($tensor)",
)
DIALECT.declare("splat", PURE.but(bounds=Bounds.SIZES))
DIALECT.declare("from_elements", PURE, _from_elements)
DIALECT.declare(
    "generate",
    PURE.but(Trait.EXPANDED_LATE, bounds=Bounds.SIZES),
    arrays.allocation,
    _computed_elements,
    signature="sizes:index* body:region -> result:tensor",
    syntax="$sizes $body attr-dict `:` type($result)",
)
DIALECT.declare("yield", YIELDS, ends_own_dialect, xdsl_checks="counts")
DIALECT.declare("dim", PURE.but(Trait.SIZE, bounds=Bounds.WHEN_RUN), arrays.dimension)
DIALECT.declare(
    "rank",
    PURE.but(Trait.EXPANDED),
    signature="source:any_tensor -> result:index",
    syntax="$source attr-dict `:` type($source)",
)
DIALECT.declare(
    "bitcast",
    PURE.but(Trait.EXPANDED),
    _bitcast,
    signature="source:tensor -> result:tensor",
    syntax="$source attr-dict `:` type($source) `to` type($result)",
)
DIALECT.declare("extract", _MAY_FAIL.but(bounds=Bounds.ELEMENT), arrays.element_access, xdsl_checks="types")
DIALECT.declare("insert", _MAY_FAIL.but(aliasing=Aliasing.UPDATE, bounds=Bounds.ELEMENT), arrays.element_access)
DIALECT.declare("extract_slice", _VIEW.but(Trait.EXTRACTS_SLICE, bounds=Bounds.SLICE), arrays.box)
DIALECT.declare("insert_slice", _INSERT_SLICE.but(speculatable=False, aliasing=Aliasing.UPDATE), arrays.box)
DIALECT.declare(
    "parallel_insert_slice",
    _INSERT_SLICE.but(speculatable=False),
    arrays.box,
    signature="source:tensor dest:tensor offsets:index* sizes:index* strides:index*",
    syntax=_IndexLists,
    properties=dict.fromkeys(views.SLICE_LISTS, DenseArrayBase),
)
DIALECT.declare("cast", _VIEW.but(Trait.ARRAY_CAST, bounds=Bounds.STATED_SHAPE), arrays.compatible)
DIALECT.declare("collapse_shape", _VIEW.but(bounds=Bounds.WHEN_RUN), arrays.reassociation, xdsl_checks="types")
DIALECT.declare("expand_shape", _VIEW.but(bounds=Bounds.EXPANSION), arrays.reassociation, xdsl_checks="types")
DIALECT.declare("reshape", PURE.but(bounds=Bounds.RESHAPE), _reshape_by_tensor, xdsl_checks="types")
DIALECT.declare("concat", PURE.but(bounds=Bounds.CONCATENATION), _concat)
DIALECT.declare("pad", PURE.but(Trait.OPEN, Trait.TILEABLE, bounds=Bounds.PADDING), _pad, xdsl_checks="types")
