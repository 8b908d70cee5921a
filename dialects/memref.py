"""Ops on arrays in memory, and on their views."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import (
    AffineMapAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i32,
)
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import arrays, ir, syntax, views
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.classes import Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.dialects.core.record import ACTS, PURE, READS, WRITES, Aliasing, Bounds, Trait, copies
from gemmc.dialects.core.rules import ends_with, is_permutation, require, same_types
from gemmc.dialects.core.structured import projected_dims
from gemmc.dialects.core.syntax import write
from gemmc.dialects.core.views import Slice


class _GlobalSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"sym_visibility": parser.parse_optional_str_literal()}
        attributes["constant"] = UnitAttr() if parser.parse_optional_keyword("constant") else None
        attributes["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        attributes["type"] = type = parser.parse_type()
        if parser.parse_optional_punctuation("="):
            if parser.parse_optional_keyword("uninitialized"):
                attributes["initial_value"] = UnitAttr()
            else:
                contents: Any = TensorType(ir.element(type), ir.shape(type))
                parser.parse_keyword("dense")
                attributes["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(contents)
        return create(cls, [], attributes=attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if ir.has(self, "sym_visibility"):
            write(printer, " ", self.properties["sym_visibility"])
        write(printer, " constant " if ir.has(self, "constant") else " ")
        printer.print_symbol_name(ir.attribute(self, "sym_name", StringAttr))
        write(printer, " : ", self.properties["type"])
        if isinstance(contents := self.properties.get("initial_value"), DenseIntOrFPElementsAttr):
            write(printer, " = ")
            syntax.write_elements(printer, contents)
        elif contents is not None:
            write(printer, " = uninitialized")
        syntax.write_attributes(printer, self, ("sym_visibility", "constant", "sym_name", "type", "initial_value"))


class _PrefetchSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        memref, indices = parser.parse_unresolved_operand(), syntax.parse_indices(parser)
        parser.parse_punctuation(",")
        attributes: dict[str, Property] = {"isWrite": parser.parse_keyword_in(("read", "write")) == "write"}
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            attributes["localityHint"] = IntegerAttr(parser.parse_integer(), i32)
        parser.parse_punctuation(",")
        attributes["isDataCache"] = parser.parse_keyword_in(("data", "instr")) == "data"
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return create(cls, [parser.resolve_operand(memref, parser.parse_type()), indices], attributes=attributes)

    def print(self, printer: Printer) -> None:
        access = "write" if ir.flag(self, "isWrite") else "read"
        cache = "data" if ir.flag(self, "isDataCache") else "instr"
        write(printer, " ", self.operands[0], "[", self.operands[1:], "], ")
        write(printer, f"{access}, locality<{ir.integer(self, 'localityHint')}>, {cache}")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type)


class _TransposeSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        source = parser.parse_unresolved_operand()
        attributes: dict[str, Property] = {
            "permutation": parser.parse_affine_map(),
            **parser.parse_optional_attr_dict(),
        }
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("to")
        return create(cls, [operand], [parser.parse_type()], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands[0], " ", syntax.map_text(ir.affine_map(self, "permutation")))
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type, " to ", self.results[0].type)


def _transpose(op: Operation) -> None:
    source, result, order = op.operands[0], op.results[0], transposed_dims(op)
    require(op, is_permutation(order, ir.rank(source)), f"needs a permutation of {ir.rank(source)} dimensions")
    strides, offset = views.layout(source)
    wanted = views.memref_type(
        [ir.shape(source)[dim] for dim in order], source, [strides[dim] for dim in order], offset
    )
    fits = ir.shape(result) == ir.shape(wanted) and views.layout(result) == views.layout(wanted)
    require(op, fits and ir.element(result) == ir.element(source), f"gives {wanted}, not {result.type}")


def transposed_dims(op: Operation) -> tuple[int, ...]:
    """For each dimension of a memref.transpose, that of its source."""
    return projected_dims(ir.affine_map(op, "permutation")) or ()


def _global(op: Operation) -> None:
    type, contents = op.properties["type"], op.properties.get("initial_value", UnitAttr())
    static = ir.is_memref(type) and ir.is_array(type) and DYNAMIC not in ir.shape(type)
    require(op, static, f"needs a static memref type, not {type}")
    if isinstance(contents, DenseIntOrFPElementsAttr):
        same_types(op, "contents", [contents.type], [ir.tensor_type(ir.shape(type), type)])


def _reinterpret_cast(op: Operation) -> None:
    view = Slice.of(op)
    offsets, sizes, strides = map(ir.static_part, (view.offsets, view.sizes, view.strides))
    require(op, len(offsets) == 1 and len(sizes) == len(strides), "needs one offset, and a stride for each size")
    require(op, all(size >= 0 or size == DYNAMIC for size in sizes), "needs sizes that are not negative")
    found, offset = views.layout(view.part)
    stated, given = (*ir.shape(view.part), *found, offset), (*sizes, *strides, *offsets)
    fits = len(stated) == len(given) and all(a in (b, DYNAMIC) for a, b in zip(stated, given, strict=True))
    fits = (
        fits
        and ir.element(view.part) == ir.element(view.whole)
        and arrays.memory_space(view.part) == arrays.memory_space(view.whole)
    )
    require(op, fits, f"gives {views.memref_type(sizes, view.whole, strides, offsets[0])}, not {view.part.type}")


def _metadata(op: Operation) -> None:
    (source,) = op.operands
    wanted = [views.memref_type((), source), *[ir.INDEX] * (1 + 2 * ir.rank(source))]
    same_types(op, "results", op.result_types, wanted)


def _scope(op: Operation) -> None:
    ends_with(op, "memref.alloca_scope.return", op.result_types)


_DESCRIBES = PURE.but(Trait.ONLY_DESCRIBES)
_VIEW = _DESCRIBES.but(aliasing=Aliasing.VIEW, bounds=Bounds.WHEN_RUN)
_CAST = "$source attr-dict `:` type($source) `to` type($dest)"
_ALIGNED = {"alignment": Optional(IntegerAttr)}
_ANY_SOURCE = "source:any_memref"

DIALECT = Declarations("memref", left_out=("atomic", "dma"))
DIALECT.declare(
    "alloc alloca", ACTS.but(Trait.UNWRITTEN, aliasing=Aliasing.ALLOCATION, bounds=Bounds.SIZES), arrays.allocation
)
DIALECT.declare("dealloc", ACTS)
DIALECT.declare("alloca_scope", ACTS.but(aliasing=Aliasing.UNKNOWN), _scope)
DIALECT.declare("alloca_scope.return", ACTS.but(Trait.TERMINATOR, aliasing=Aliasing.FORWARDS))
DIALECT.declare("global", ACTS.but(Trait.TOP_LEVEL), _global, syntax=_GlobalSyntax, xdsl_checks="counts")
DIALECT.declare("get_global", PURE.but(aliasing=Aliasing.GLOBAL, symbol=("name", "memref.global")))

DIALECT.declare("load", READS.but(bounds=Bounds.ELEMENT), arrays.element_access, properties=_ALIGNED)
DIALECT.declare("store", WRITES.but(bounds=Bounds.ELEMENT), arrays.element_access, properties=_ALIGNED)
DIALECT.declare(
    "copy",
    WRITES.but(effects=copies, bounds=Bounds.COPY),
    arrays.compatible,
    signature="source:any_memref destination:any_memref",
    syntax="$source `,` $destination attr-dict `:` type($source) `to` type($destination)",
)
DIALECT.declare(
    "prefetch",
    ACTS.but(Trait.ONLY_DESCRIBES, bounds=Bounds.NONE),
    arrays.element_access,
    signature="memref:memref indices:index*",
    syntax=_PrefetchSyntax,
    properties=dict.fromkeys(("isWrite", "localityHint", "isDataCache"), IntegerAttr),
)

DIALECT.declare(
    "dim",
    _DESCRIBES.but(Trait.SIZE, bounds=Bounds.WHEN_RUN),
    arrays.dimension,
    syntax="attr-dict $source `,` $index `:` type($source)",
)
DIALECT.declare("rank", _DESCRIBES, signature=_ANY_SOURCE, syntax="$source attr-dict `:` type($source)")
DIALECT.declare(
    "extract_aligned_pointer_as_index",
    ACTS.but(Trait.ONLY_DESCRIBES),
    signature=_ANY_SOURCE,
    syntax="$source `:` type($source) `->` type(results) attr-dict",
)
DIALECT.declare("extract_strided_metadata", _VIEW, _metadata)

DIALECT.declare("view assume_alignment", _VIEW)
DIALECT.declare("subview", _VIEW.but(Trait.EXTRACTS_SLICE, bounds=Bounds.SLICE), arrays.box)
DIALECT.declare(
    "transpose",
    _VIEW,
    _transpose,
    signature="source:memref -> result:memref",
    syntax=_TransposeSyntax,
    properties={"permutation": AffineMapAttr},
)
DIALECT.declare("collapse_shape", _VIEW, arrays.reassociation)
DIALECT.declare("expand_shape", _VIEW.but(bounds=Bounds.EXPANSION), arrays.reassociation)
DIALECT.declare("reinterpret_cast", _VIEW.but(bounds=Bounds.REINTERPRETATION), _reinterpret_cast, signature=_ANY_SOURCE)
DIALECT.declare(
    "cast",
    _VIEW.but(Trait.ARRAY_CAST, bounds=Bounds.STATED_SHAPE),
    arrays.compatible,
    arrays.same_layout,
    arrays.same_space,
    syntax=_CAST,
)
DIALECT.declare("memory_space_cast", _VIEW, arrays.same_shape, arrays.same_layout, syntax=_CAST)
