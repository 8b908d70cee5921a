"""C expressions for arithmetic on lanes, which the rules for arith, math and vector ops share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from xdsl.ir import Operation, SSAValue

from gemmc.compiler.backends.c import helpers
from gemmc.compiler.backends.c.emitter import Emitter
from gemmc.compiler.backends.c.types import HALVES, Type, literal, register, storage
from gemmc.compiler.backends.c.values import Lanes, row_axis, splat
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait

_OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "andi": "&", "ori": "|", "xori": "^"}
_WRAPPING = {"addi": "+", "subi": "-", "muli": "*"}
_EXTREMES = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}
FLOAT_EXTREMES = ("minimumf", "maximumf", "minnumf", "maxnumf")
BINARY = (*_OPERATORS, *_WRAPPING, *_EXTREMES, "shli", "shrsi", "shrui")
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_NEGATIONS = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


class Arithmetic:
    """Expressions on one chunk of one element."""

    def __init__(self, e: Emitter, element: str, width: int) -> None:
        self.e, self.element, self.type = e, element, e.type(element, width)

    def convert(self, value: str, to: Type) -> str:
        to = self.e.shared.type(to)
        return f"({to}){value}" if to.width == 1 else f"__builtin_convertvector({value}, {to})"

    def unsigned(self, value: str) -> str:
        """The value, zero-extended. A scalar is widened so that C does not promote it to a signed int."""
        type = self.e.shared.type(self.type.unsigned)
        text = f"({type})({value} & 1)" if self.element == "i1" else f"({type}){value}"
        return f"(uint32_t){text}" if type.width == 1 and type.bits < 32 else text

    def fit(self, value: str) -> str:
        """Round or wrap an expression to the element."""
        if self.element in HALVES:
            return self.load(self.store(value))
        if self.type.is_float:
            return value
        return f"-(({self.type})({value}) & 1)" if self.element == "i1" else f"({self.type})({value})"

    def load(self, stored: str) -> str:
        if self.element in HALVES:
            return helpers.call(self.e.shared, f"from_{self.element}", self.type, stored)
        if self.element == "i1":  # Any byte but zero is true.
            widen = helpers.extension(self.e.shared, storage("i1", self.type.width), self.type)
            return self.mask(f"({widen}({stored}) != 0)")
        return stored

    def store(self, value: str) -> str:
        if self.element in HALVES:
            return helpers.call(self.e.shared, f"to_{self.element}", self.type, value)
        return self.convert(f"({value} & 1)", storage("i1", self.type.width)) if self.element == "i1" else value

    def mask(self, comparison: str) -> str:
        """A comparison as an i1."""
        if self.type.width == 1:
            return f"-({comparison})"
        return comparison if self.type.bits == 32 else self.convert(f"({comparison})", Type("i32", self.type.width))

    def choose(self, comparison: str, first: str, second: str) -> str:
        if self.type.width == 1:
            return f"({comparison}) ? {first} : {second}"
        return helpers.call(self.e.shared, "select", self.type, comparison, first, second)

    def compare(self, predicate: str, left: str, right: str) -> str:
        if not self.type.is_float:
            left, right = map(self.unsigned, (left, right)) if predicate[0] == "u" else (left, right)
            return f"{left} {_RELATIONS[predicate[-2:]]} {right}"
        if predicate in ("false", "true", "uno", "ord"):
            nan = f"({left} != {left}) | ({right} != {right})" if len(predicate) == 3 else f"{left} < {left}"
            return nan if predicate in ("false", "uno") else f"({nan}) == 0"
        if predicate[0] == "u":
            return f"({self.compare('o' + _NEGATIONS[predicate[1:]], left, right)}) == 0"
        ordered = f"{left} {_RELATIONS[predicate[1:]]} {right}"
        return f"({left} < {right}) | ({left} > {right})" if predicate == "one" else ordered

    def binary(self, name: str, left: str, right: str) -> str:
        if name in _OPERATORS:
            text = f"{left} {_OPERATORS[name]} {right}"
            return self.fit(text) if self.type.is_float else text
        if name in _WRAPPING:
            return self.fit(f"{self.unsigned(left)} {_WRAPPING[name]} {self.unsigned(right)}")
        if name in _EXTREMES:
            return self.choose(self.compare(_EXTREMES[name], left, right), left, right)
        if name in FLOAT_EXTREMES:
            return helpers.call(self.e.shared, name, self.type, left, right)
        return self._shift(name, left, right)

    def _shift(self, name: str, value: str, distance: str) -> str:
        """A distance of the width or more shifts every bit out. C leaves that undefined, so it never sees one."""
        last = 0 if self.element == "i1" else self.type.bits - 1
        distance, signed = self.unsigned(distance), self.e.shared.type(self.type.signed)
        too_far = f"{'-' if self.type.width == 1 else ''}({signed})({distance} > {last})"
        if name == "shrsi":
            return self.fit(f"({self.type}){value} >> ((({signed}){distance} | {too_far}) & {last})")
        shifted = f"{self.unsigned(value)} {'<<' if name == 'shli' else '>>'} ({distance} & {last})"
        return self.fit(f"({signed})({shifted}) & ~{too_far}")


def apply(e: Emitter, element: str, render: Callable[..., str], *operands: Lanes, scalar: bool = False) -> Lanes:
    """`render(arithmetic, *values)` for each chunk of operands that all have the element of the result."""
    typed = ((lanes, element) for lanes in operands)
    return e.map(lambda width, *values: render(Arithmetic(e, element, width), *values), element, *typed, scalar=scalar)


def binary(e: Emitter, name: str, element: str, left: Lanes, right: Lanes) -> Lanes:
    return apply(e, element, lambda math, a, b: math.binary(name.removeprefix("arith."), a, b), left, right)


def multiply_add(e: Emitter, element: str, left: Lanes, right: Lanes, total: Lanes) -> Lanes:
    is_reused = [e.is_for_cpu and _serves_several_rows(factor, total.shape) for factor in (left, right)]

    def fused(math: Arithmetic, *values: str) -> str:
        *factors, addend = values
        for at, factor in enumerate(factors):
            if is_reused[at] and factor in e.as_stored:
                factors[at] = e.let(math.type, f"{helpers.in_register(e.shared, math.type)}({factor})")
        return f"{helpers.multiply_add(e.shared, math.type)}({', '.join(factors)}, {addend})"

    if element in ("f32", "f64"):
        return apply(e, element, fused, left, right, total)
    suffix = "f" if register(element).is_float else "i"
    product = binary(e, "andi" if element == "i1" else f"mul{suffix}", element, left, right)
    return binary(e, f"add{suffix}", element, total, product)


def _serves_several_rows(factor: Lanes, shape: tuple[int, ...]) -> bool:
    """Whether it varies along the rows of this shape, and is the same in several."""
    strides = np.broadcast_to(factor, shape).strides
    repeated = [axis for axis, length in enumerate(shape) if length > 1 and not strides[axis]]
    return bool(repeated) and row_axis(shape) not in repeated


def select(e: Emitter, element: str, condition: Lanes, first: Lanes, second: Lanes) -> Lanes:
    def render(width: int, mask: str, *values: str) -> str:
        math = Arithmetic(e, element, width)
        if width > 1 and math.type.bits != 32:
            mask = math.convert(mask, math.type.signed)
        return math.choose(mask, *values)

    return e.map(render, element, (condition, "i1"), (first, element), (second, element))


def compare(e: Emitter, predicate: str, element: str, left: Lanes, right: Lanes) -> Lanes:
    def render(width: int, *values: str) -> str:
        math = Arithmetic(e, element, width)
        return math.mask(math.compare(predicate, *values))

    return e.map(render, "i1", (left, element), (right, element))


def convert(e: Emitter, lanes: Lanes, source: str, result: str, signed: bool = True, scalar: bool = False) -> Lanes:
    """Convert numbers. Unless `signed`, the integer side is unsigned."""
    if register(source).is_float and not register(result).is_float:
        return _saturate(e, lanes, register(source).scalar, result, signed)
    return _convert(e, lanes, source, result, signed, scalar)


def _saturate(e: Emitter, floats: Lanes, source: str, result: str, signed: bool) -> Lanes:
    """Floats beyond the integer's range give its nearest end, and NaN gives 0. C converts only those within it."""
    bits = 1 if result == "i1" else register(result).bits
    start = -(1 << bits - 1) if signed else 0
    end = start + (1 << bits)
    floats = select(e, source, compare(e, "ord", source, floats, floats), floats, splat(literal(0, source)))
    least, beyond = splat(literal(start, source)), splat(literal(end, source))
    floats = select(e, source, compare(e, "olt", source, floats, least), least, floats)
    too_large = compare(e, "oge", source, floats, beyond)
    integers = _convert(e, select(e, source, too_large, least, floats), source, result, signed, scalar=False)
    return select(e, result, too_large, splat(literal(end - 1, result)), integers)


def _convert(e: Emitter, lanes: Lanes, source: str, result: str, signed: bool, scalar: bool) -> Lanes:
    if source == result or (source in HALVES and result == "f32"):
        return lanes
    if result in HALVES and source in ("f64", "i32", "i64", "index"):
        lanes, source = _nearly_float(e, lanes, source, signed), "f32"

    def render(width: int, value: str) -> str:
        before, after = Arithmetic(e, source, width), Arithmetic(e, result, width)
        if not signed and not before.type.is_float:
            value = before.unsigned(value)
        to = after.type if signed or after.type.is_float else after.type.unsigned
        if width > 1 and not before.type.is_float and to.bits > before.type.bits:
            narrow, wide = (type.signed if signed else type.unsigned for type in (before.type, to))
            wide = to.signed if to.is_float else wide  # x86 converts a signed integer in one instruction.
            value = f"{helpers.extension(e.shared, narrow, wide)}({value})"
        text = before.convert(value, to)
        return text if to == after.type and result not in ("i1", *HALVES) else after.fit(text)

    return e.map(render, result, (lanes, source), scalar=scalar)


def _nearly_float(e: Emitter, lanes: Lanes, source: str, signed: bool) -> Lanes:
    """As floats that round to the same halves as the numbers themselves would."""

    def render(_: int, value: str) -> str:
        if source in ("i64", "index"):
            value = f"{_sticky_double(e, 'int64_t' if signed else 'uint64_t')}({value})"
        elif not signed and source == "i32":
            value = f"(uint32_t){value}"
        return f"{helpers.round_to_odd(e.shared)}({value})"

    return e.map(render, "f32", (lanes, source), scalar=True)


def _sticky_double(e: Emitter, type: str) -> str:
    """The name of a conversion that gathers the bits which a double would lose in the lowest one that it keeps."""
    body = "return __builtin_fabs((double)x) < 0x1p53 || !(x & 0x7ff) ? x : (x | 0xfff) ^ 0x7ff;"
    return e.shared.helper(f"sticky_{type}", "double", f"{type} x", body)


def is_spread(value: SSAValue) -> bool:
    """Whether each lane will be broadcast, so that it is best kept in a variable of its own."""

    def spreads(op: Operation, position: int) -> bool:
        if op.name == "vector.contract" and position < 2:
            loops = ir.affine_maps(op)[2].results
            longer = [loop for loop, size in zip(loops, ir.shape(op.results[0]), strict=True) if size > 1]
            return not longer or longer[-1] not in ir.affine_maps(op)[position].results
        if ir.is_a(op, Trait.CONVERSION, "vector.bitcast", "vector.transpose"):
            return is_spread(op.results[0])
        return op.name == "vector.outerproduct" and position == 0

    return all(spreads(use.operation, use.index) for use in value.uses)
