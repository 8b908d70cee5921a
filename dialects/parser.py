"""Reads MLIR text. This is the one module that relies on the private parts of xDSL's parser."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FileLineColLoc, IntAttr, LocationAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.parser import AffineParser, Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from gemmc.dialects import ir
from gemmc.dialects.registry import new_context
from gemmc.dialects.verifier import verify
from gemmc.errors import Error, Place, Source

MAX_NESTING = 64
MAX_CONSTANT_ELEMENTS = 1 << 26


def parse(source: Source | str, context: Context | None = None) -> ModuleOp:
    """The verified module in `source`. Each op remembers its place."""
    if isinstance(source, str):
        source = Source(source)
    with source.quoted_in_errors():
        module = _Parser(context or new_context(), source).module()
        verify(module)
    return module


class _SemiAffineParser(AffineParser):
    """Also takes a product or quotient with a symbolic right side."""

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        kind = next((kind for kind in AffineBinaryOpKind if kind.get_token() == binop.text), AffineBinaryOpKind.Add)
        if kind == AffineBinaryOpKind.Add:
            return super()._create_binop_expr(lhs, rhs, binop)
        if kind == AffineBinaryOpKind.Mul and (rhs.used_dims() or isinstance(lhs, AffineConstantExpr)):
            lhs, rhs = rhs, lhs
        if rhs.used_dims():
            raise ParseError(binop.span, f"'{binop.text}' of two dimensions is not affine; make one side a symbol")
        if kind != AffineBinaryOpKind.Mul and isinstance(rhs, AffineConstantExpr) and rhs.value <= 0:
            raise ParseError(binop.span, f"'{binop.text}' needs a positive divisor, not {rhs.value}")
        if isinstance(lhs, AffineConstantExpr) and isinstance(rhs, AffineConstantExpr):
            return AffineExpr.binary(kind, lhs, rhs)
        return AffineBinaryOpExpr(kind, lhs, rhs)

    def _get_parse_optional_ssa_value(self) -> Any:
        plain, *rest = super()._get_parse_optional_ssa_value()

        def value() -> AffineExpr | None:
            if self.parse_optional_keyword("symbol"):
                with self.in_parens():
                    return plain()
            return plain()

        return value, *rest


class _Parser(Parser):
    def __init__(self, context: Context, source: Source) -> None:
        self.source = source
        self.file = builtin.StringAttr(source.name)
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", source.text))]
        # Upstream prints location aliases and resources after their uses.
        self.later_locations = {m[1]: m.end() for m in re.finditer(r"(?m)^(#[\w$.]+) = (?=loc\()", source.text)}
        resources = source.text.partition("{-#")[2]
        self.blobs = dict(re.findall(r'"?([\w$.]+)"?\s*:\s*"0x[0-9A-Fa-f]{8}([0-9A-Fa-f]*)"', resources))
        self.depth = 0
        try:
            super().__init__(context, source.text, source.name)
        except ParseError as error:
            raise Error(error.msg, self.place(error.span.start)) from None

    def place(self, position: int) -> Place:
        line = bisect_right(self.line_starts, position)
        return Place(self.source.name, line, position - self.line_starts[line - 1] + 1)

    def module(self) -> ModuleOp:
        try:
            ops = self._top_level()
        except ParseError as error:
            raise Error(error.msg[:1].lower() + error.msg[1:], self.place(error.span.start)) from None
        except Error:
            raise
        except RecursionError:
            raise Error("this is nested too deeply", self.place(self._current_token.span.start)) from None
        except Exception as error:  # xDSL's constructors reject bad input with exceptions of many kinds.
            reason = str(error).partition("\n")[0] or "it is malformed"
            raise Error(f"cannot read this: {reason}", self.place(self._current_token.span.start)) from None
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = FileLineColLoc(self.file, IntAttr(1), IntAttr(1))
        return module

    def _top_level(self) -> list[Operation]:
        ops = []
        while (kind := self._current_token.kind) != MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind == MLIRTokenKind.FILE_METADATA_BEGIN:
                while self._consume_token().kind not in (MLIRTokenKind.FILE_METADATA_END, MLIRTokenKind.EOF):
                    pass
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        return ops

    def parse_operation(self) -> Operation:
        place = self.place(self._current_token.span.start)
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Error(f"regions are nested more than {MAX_NESTING} deep; flatten the program", place)
        try:
            op = super().parse_operation()
        except Error as error:
            error.place = error.place or place
            raise
        self.depth -= 1
        if ir.place_in(op.location) is None:
            op.location = FileLineColLoc(self.file, IntAttr(place.line), IntAttr(place.column))
        for name in getattr(op, "extra_properties", ()):
            if name in op.attributes:
                op.properties[name] = op.attributes.pop(name)
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        found = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if found is None:
            from difflib import get_close_matches

            close = get_close_matches(name, [op.name for op in self.ctx.loaded_ops], 1, 0.85)
            hint = f"did you mean '{close[0]}'?" if close else "docs/ir.md lists the ops that gemmc reads"
            start = self.source.text.rfind(name, 0, self._current_token.span.start)
            self.raise_error(f"unknown op '{name}'; {hint}", max(0, start))
        return found

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        if operand.operand_name not in self.ssa_values:
            self.raise_error(
                f"{operand.span.text} is not defined at this point; define it before its use", operand.span
            )
        return super().resolve_operand(operand, type)

    def parse_affine_map(self) -> AffineMap:
        return _SemiAffineParser(self._parser_state).parse_affine_map()

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, Sequence[SSAValue[Any]]]:
        map, spans = _SemiAffineParser(self._parser_state).parse_affine_map_of_ssa_ids()
        return map, [self.resolve_operand(UnresolvedOperand(span, 0), ir.INDEX) for span in spans]

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.text in self.later_locations and token.text not in self.attribute_aliases:
            self._resume_from(self.later_locations[token.text])
            location = self.expect(self.parse_optional_location, "expected a location")
            self._resume_from(token.span.end)
            return location
        location = super()._parse_location()
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location

    def _parse_dense_literal_type(self) -> Any:
        start, type = self.pos, super()._parse_dense_literal_type()
        if prod(type.get_shape()) > MAX_CONSTANT_ELEMENTS:
            self.raise_error(f"a constant holds at most {MAX_CONSTANT_ELEMENTS} elements; use linalg.fill", start)
        return type

    def _parse_tensor_literal_element(self) -> Any:
        is_hex = self._current_token.text[:2] == "0x"
        element = super()._parse_tensor_literal_element()
        return _HexElement(element.is_negative, element.value, element.span) if is_hex else element

    def _parse_builtin_dense_resource_attr(self) -> Any:
        """A resource becomes an ordinary constant, so nothing is kept outside the module."""
        with self.in_angle_brackets():
            key = self.parse_identifier_or_str_literal()
        self.parse_punctuation(":")
        type = self._parse_dense_literal_type()
        if key not in self.blobs:
            return builtin.DenseResourceAttr.from_params(key, type)
        data = bytes.fromhex(self.blobs[key])
        if len(data) != prod(type.get_shape()) * ir.element_bytes(type):
            self.raise_error(f"resource '{key}' has {len(data)} bytes, which does not fit {type}")
        return DenseIntOrFPElementsAttr(type, builtin.BytesAttr(data))


class _HexElement(Parser._TensorLiteralElement):
    """In a list of floats, a hexadecimal number gives the bits, as for a NaN."""

    def to_type(self, parser: Any, type: Attribute) -> Any:
        if isinstance(type, builtin.AnyFloat) and isinstance(self.value, int):
            return type.unpack(self.value.to_bytes(type.compile_time_size, "little"), 1)[0]
        return super().to_type(parser, type)  # type: ignore[arg-type]
