"""Reads MLIR text. This is the one module that relies on the private parts of xDSL's parser."""

from __future__ import annotations

__lazy_modules__ = ["difflib"]

import re
from bisect import bisect_right
from collections.abc import Sequence
from difflib import get_close_matches
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DenseIntOrFPElementsAttr, FileLineColLoc, IntAttr, LocationAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.parser import AffineParser, Parser, ParserState, UnresolvedOperand
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from gemmc.blobs import REFERENCE
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.registry import dialect_module, new_context
from gemmc.dialects.core.rules import type_fault
from gemmc.dialects.core.syntax import SQUARE
from gemmc.dialects.core.verifier import reason, verify
from gemmc.dialects.core.views import with_strides
from gemmc.errors import Error, Place, Source

MAX_NESTING = 64
MAX_AFFINE_DEPTH = 200
MAX_REPEATS = 1 << 26
"""A constant that repeats one number more often than this is not written out."""
_SHAPED_TYPE = re.compile(r'(?:tensor|memref|vector)<[^<>"(/]*(?:<[^<>"(/]*>)?>')
_STRING = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
_UNNAMED_TYPE = re.compile(r"<\s*(?:memorySpace|tensor|fragmented)\s*=")
_FILE_POSITION = re.compile(r'"(?:[^"\\\n]|\\.)*"\s*:\s*(\d+)(?:\s*:\s*(\d+))?(?:\s*to\s*\d*\s*:\s*\d+)?')
_RESOURCE = re.compile(r'[{,]\s*(?:"([^"]*+)"|([\w$.-]++))\s*:\s*"(0x[0-9A-Fa-f]{8}[0-9A-Fa-f]*+|blob \d+)"')
_TOO_MANY_REPEATS = f"this constant may repeat a number at most {MAX_REPEATS} times; use linalg.fill"
_OP_NAME = re.compile(r'(?:%[^=]*=\s*)?"?([\w.$]*)')


def parse(source: Source | str, context: Context | None = None) -> ModuleOp:
    """The verified module in `source`. Each op remembers its place."""
    if isinstance(source, str):
        source = Source(source)
    # xDSL would run a comment on past a lone CR.
    source = Source(re.sub("\r\n?", "\n", source.text), source.name, source.blobs)
    with source.quoted_in_errors():
        parser = _Parser(context or new_context(), source)
        module = parser.module()
        _make_splats(parser.splats)
        verify(module)
        for op in parser.generic_ops:
            if check := getattr(op, "check_generic_form", None):  # It can spell what the custom form would lose.
                check()
    return module


class _Lexer(MLIRLexer):
    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """xDSL's pattern takes exponential time to fail."""
        if not _STRING.match(self.input.content, start_pos):
            message = r'this string needs a closing " on its line; its escapes are \", \\, \n, \t and two hex digits'
            raise ParseError(Span(start_pos, self.pos, self.input), message)
        return super()._lex_string_literal(start_pos)


def _depth(expr: AffineExpr) -> int:
    return 1 + max(_depth(expr.lhs), _depth(expr.rhs)) if isinstance(expr, AffineBinaryOpExpr) else 0


class _SemiAffineParser(AffineParser):
    """Also takes a product or quotient with a symbolic right side."""

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if max(_depth(lhs), _depth(rhs)) >= MAX_AFFINE_DEPTH:
            problem = f"this affine expression chains more than {MAX_AFFINE_DEPTH} operations"
            raise ParseError(binop.span, f"{problem}; split it into several affine.apply ops")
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

    def subscripts(self, extreme: str = "") -> tuple[AffineMap, list[UnresolvedOperand], list[int]]:
        """`[%i + 1, symbol(%n)]`, or given min or max `(%i, min(%j, 4))`, as a map, its operands and its groups."""
        dims: dict[str, UnresolvedOperand] = {}
        symbols: dict[str, UnresolvedOperand] = {}

        def position(known: dict[str, UnresolvedOperand]) -> int:
            span = self._parse_token(MLIRTokenKind.PERCENT_IDENT, "expected a value").span
            member = self._parse_optional_token(MLIRTokenKind.HASH_IDENT)
            operand = UnresolvedOperand(span, int(member.text[1:]) if member else 0)
            known.setdefault(key := f"{span.text}#{operand.index}", operand)
            return list(known).index(key)

        def leaf() -> AffineExpr | None:
            if self.parse_optional_keyword("symbol"):
                with self.in_parens():
                    return AffineExpr.symbol(position(symbols))
            is_value = self._current_token.kind == MLIRTokenKind.PERCENT_IDENT
            return AffineExpr.dimension(position(dims)) if is_value else None

        def group() -> list[AffineExpr]:
            if extreme and self.parse_optional_keyword(extreme):
                return self.parse_comma_separated_list(self.Delimiter.PAREN, lambda: self._parse_affine_expr(leaf))
            return [self._parse_affine_expr(leaf)]

        groups = self.parse_comma_separated_list(self.Delimiter.PAREN if extreme else self.Delimiter.SQUARE, group)
        map = AffineMap(len(dims), len(symbols), tuple(expr for each in groups for expr in each))
        return map, [*dims.values(), *symbols.values()], [len(each) for each in groups]


class _Parser(Parser):
    def __init__(self, context: Context, source: Source) -> None:
        self.source = source
        self.file = builtin.StringAttr(source.name)
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", source.text))]
        # Upstream prints location aliases and resources after their uses.
        self.later_locations = {m[1]: m.end() for m in re.finditer(r"(?m)^(#[\w$.]+) = (?=loc\()", source.text)}
        self.resources = {m[1] or m[2]: m[3] for m in _RESOURCE.finditer(source.text.partition("{-#")[2])}
        self.types: dict[str, Attribute] = {}
        self.generic_ops: list[Operation] = []
        self.splats: list[Operation] = []
        """The constants that hold one number in place of all."""
        self.has_splat = False
        self.depth = 0
        try:
            super().__init__(context, "")
            self._parser_state = ParserState(_Lexer(Input(source.text, source.name)))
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
        except Exception as error:
            raise Error(f"cannot read this: {reason(error)}", self.place(self.pos)) from None
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = FileLineColLoc(self.file, IntAttr(1), IntAttr(1))
        return module

    def _top_level(self) -> list[Operation]:
        ops = []
        while (kind := self._current_token.kind) != MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()  # type: ignore[no-untyped-call]
            elif kind == MLIRTokenKind.FILE_METADATA_BEGIN:
                while self._consume_token().kind not in (MLIRTokenKind.FILE_METADATA_END, MLIRTokenKind.EOF):
                    pass
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        return ops

    def parse_operation(self) -> Operation:
        place = self.place(start := self.pos)
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Error(f"regions are nested more than {MAX_NESTING} deep; flatten the program", place)
        try:
            op = super().parse_operation()
        except Error as error:
            error.place = error.place or place
            raise
        except (ParseError, RecursionError, MemoryError):
            raise
        except Exception as error:  # xDSL checks some types as it reads, with exceptions of many kinds.
            name = "".join(_OP_NAME.findall(self.source.text, start, self.pos)[:1])
            raise Error(f"{name} is invalid: {reason(error)}", place) from None
        self.depth -= 1
        if self.has_splat:
            if op.name != "arith.constant" or not ir.is_tensor(op.results[0]) or op.attributes:
                raise Error(_TOO_MANY_REPEATS, place)
            self.splats.append(op)
            self.has_splat = False
        if ir.place_in(op.location) is None:
            op.location = FileLineColLoc(self.file, IntAttr(place.line), IntAttr(place.column))
        for name in getattr(op, "EXTRA_PROPERTIES", ()):
            if name in op.attributes:
                op.properties[name] = op.attributes.pop(name)
        return op

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        self.generic_ops.append(op := super()._parse_generic_operation(op_type))
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        found = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if found is None:
            close = get_close_matches(name, [op.name for op in self.ctx.loaded_ops], 1, 0.85)
            hint = f"did you mean '{close[0]}'?" if close else "docs/ir.md lists the ops that gemmc reads"
            if self.ctx.get_optional_dialect(name.partition(".")[0]) is None and not close:
                hint += ", and --allow-unregistered-dialect passes others through in generic form"
            start = self.source.text.rfind(name, 0, self._current_token.span.start)
            self.raise_error(f"unknown op '{name}'; {hint}", max(0, start))
        return found

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        span, values = operand.span, self.ssa_values.get(operand.operand_name)
        if values is None:
            self.raise_error(f"{span.text} is not defined at this point; define it before its use", span)
        if operand.index < len(values) and values[operand.index].type != type:
            self.raise_error(f"{span.text} has type {values[operand.index].type}, but is used as {type}", span)
        return super().resolve_operand(operand, type)

    def parse_affine_map(self) -> AffineMap:
        return _SemiAffineParser(self._parser_state).parse_affine_map()

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, Sequence[SSAValue[Any]]]:
        return self.parse_affine_bounds("")[:2]

    def parse_affine_bounds(self, extreme: str) -> tuple[AffineMap, Sequence[SSAValue[Any]], list[int]]:
        map, operands, groups = _SemiAffineParser(self._parser_state).subscripts(extreme)
        return map, [self.resolve_operand(operand, ir.INDEX) for operand in operands], groups

    def parse_optional_type(self) -> Any:
        """A shaped type is read and checked once for each spelling."""
        start = self.pos
        if self._current_token.kind == MLIRTokenKind.LESS and _UNNAMED_TYPE.match(self.source.text, start):
            return dialect_module("nvgpu.types").parse_unnamed_type(
                self, self.source.text[start : self._raw_scan_balanced(start + 1)]
            )
        spelling = _SHAPED_TYPE.match(self.source.text, start)
        if spelling and (known := self.types.get(spelling[0])):
            self._resume_from(spelling.end())
            return known
        type: Any = super().parse_optional_type()
        if type and (fault := type_fault(type)):
            self.raise_error(f"{type} cannot be used: {fault}", start)
        type = with_strides(type) if type else None
        if type and spelling:
            self.types[spelling[0]] = type
        return type

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        """xDSL takes no space after the last `x`."""
        sizes = []
        while self._current_token.kind in (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION):
            sizes.append(self.parse_shape_dimension())
            self.parse_shape_delimiter()
        return sizes, self.expect(self.parse_optional_type, "expected an element type")

    def parse_optional_str_literal(self) -> str | None:
        """xDSL takes a string with escaped non-ASCII characters for raw bytes."""
        start, data = self.pos, self.parse_optional_bytes_literal()
        try:
            return super().parse_optional_str_literal() if data is None else data.decode()
        except UnicodeDecodeError:
            self.raise_error("this string is not UTF-8", start)

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        argument = super().parse_optional_argument(expect_type)
        if argument and not expect_type:
            self.parse_optional_location()
        return argument

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.text in self.later_locations and token.text not in self.attribute_aliases:
            self._resume_from(self.later_locations[token.text])
            location = self.expect(self.parse_optional_location, "expected a location")
            self._resume_from(token.span.end)
            return location
        if self.parse_optional_keyword("fused"):
            metadata: Attribute = builtin.NoneAttr()
            if self.parse_optional_punctuation("<"):
                metadata = self.parse_attribute()
                self.parse_punctuation(">")
            return builtin.FusedLoc(ArrayAttr(self.parse_comma_separated_list(SQUARE, self._parse_location)), metadata)
        if position := _FILE_POSITION.match(self.source.text, token.span.start):  # Of a range, the start is kept.
            file = builtin.StringAttr(self.parse_str_literal())
            self._resume_from(position.end())
            return FileLineColLoc(file, IntAttr(int(position[1])), IntAttr(int(position[2] or 0)))
        return super()._parse_location()

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> Any:
        with self.in_angle_brackets():
            start, digits = self.pos, self.parse_optional_str_literal()
            listed = digits is None and self._current_token.kind != MLIRTokenKind.GREATER
            elements, shape = self._parse_tensor_literal() if listed else ([], [])
        if type is None:
            self.parse_punctuation(":")
            type = self._parse_dense_literal_type()
        if shape and shape != list(type.get_shape()):
            self.raise_error(f"this list has the shape {'x'.join(map(str, shape))}, which does not fit {type}", start)
        count, element = prod(type.get_shape()), type.element_type
        if digits is None:
            data = _packed([item.to_type(self, element) for item in elements], element)
        elif (data := self._bytes(digits, start)) and element == builtin.i1:  # Eight to a byte, the lowest bit first.
            bits = [byte >> bit & 1 for byte in data for bit in range(8)]
            if data not in (b"\0", b"\xff") and not 0 <= len(bits) - count < 8:
                self.raise_error(f"this constant has {len(bits)} bits, but {type} takes {count}", start)
            data = _packed(bits[: 1 if data in (b"\0", b"\xff") else count], element)
        if len(data) == element.compile_time_size and count > MAX_REPEATS:
            if not self.depth:  # An alias may be used anywhere.
                self.raise_error(_TOO_MANY_REPEATS, start)
            self.has_splat = True
            return DenseIntOrFPElementsAttr(type, builtin.BytesAttr(data))
        return self._dense(type, data * count if len(data) == element.compile_time_size else data, start)

    def _dense(self, type: Any, data: bytes, position: int) -> Attribute:
        if len(data) != (wanted := prod(type.get_shape()) * type.element_type.compile_time_size):
            self.raise_error(f"this constant has {len(data)} bytes, but {type} takes {wanted}", position)
        return DenseIntOrFPElementsAttr(type, builtin.BytesAttr(data))

    def _bytes(self, digits: str, position: int, skipped: int = 0) -> bytes:
        if (reference := REFERENCE.fullmatch(digits)) and int(reference[1]) < len(self.source.blobs):
            return self.source.blobs[int(reference[1])]
        if not re.fullmatch(r"0x(?:[0-9A-Fa-f]{2})*+", digits):
            self.raise_error("expected 0x and pairs of hexadecimal digits", position)
        return bytes.fromhex(digits[2 + 2 * skipped :])

    def _parse_tensor_literal_element(self) -> Any:
        is_hex = self._current_token.text[:2] == "0x"
        element = super()._parse_tensor_literal_element()
        return _HexElement(element.is_negative, element.value, element.span) if is_hex else element

    def _parse_builtin_dense_resource_attr(self) -> Any:
        """A resource becomes an ordinary constant, so nothing is kept outside the module."""
        with self.in_angle_brackets():
            start, key = self.pos, self.parse_identifier_or_str_literal()
        self.parse_punctuation(":")
        type = self._parse_dense_literal_type()
        if key not in self.resources:
            return builtin.DenseResourceAttr.from_params(key, type)
        data = self._bytes(self.resources[key], start, skipped=4)  # The first bytes are an alignment.
        return self._dense(type, _packed(data, builtin.i1) if type.element_type == builtin.i1 else data, start)


def _make_splats(constants: Sequence[Operation]) -> None:
    for op in constants:
        b, held = Builder.before(op), ir.attribute(op, "value", DenseIntOrFPElementsAttr)
        number = b.value("arith.constant", ir.element(held.type), value=next(iter(held.iter_attrs())))
        Rewriter.replace_op(op, (), [b.value("tensor.splat", held.type, number, ())])


def _packed(numbers: Sequence[Any], element: Any) -> bytes:
    return DenseIntOrFPElementsAttr.from_list(builtin.TensorType(element, [len(numbers)]), numbers).data.data


class _HexElement(Parser._TensorLiteralElement):
    """In a list of floats, a hexadecimal number gives the bits, as for a NaN."""

    def to_type(self, parser: Any, type: Attribute) -> Any:
        if isinstance(type, builtin.AnyFloat) and isinstance(self.value, int):
            return type.unpack(self.value.to_bytes(type.compile_time_size, "little"), 1)[0]
        return super().to_type(parser, type)  # type: ignore[arg-type]
