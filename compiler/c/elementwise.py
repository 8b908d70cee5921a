"""arith and math, on scalars and on vectors alike."""

from __future__ import annotations

from collections.abc import Callable
from math import copysign, isnan

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue

from gemmc.compiler.c import helpers
from gemmc.compiler.c.emitter import Emitter, renders
from gemmc.compiler.c.types import HALVES, Type, element_name, literal, register, storage
from gemmc.compiler.c.values import Lane, Lanes, lanes_of, splat
from gemmc.dialects import ir
from gemmc.dialects.builder import FLOAT_PREDICATES, INTEGER_PREDICATES
from gemmc.dialects.structured import CASTS

_OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "andi": "&", "ori": "|", "xori": "^"}
_WRAPPING = {"addi": "+", "subi": "-", "muli": "*"}
_EXTREMES = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}
_FLOAT_EXTREMES = ("minimumf", "maximumf", "minnumf", "maxnumf")
_DIVISIONS = {
    "divsi": "gemmc_div({0}, {1})",
    "remsi": "gemmc_rem({0}, {1})",
    "floordivsi": "gemmc_floordiv({0}, {1})",
    "ceildivsi": "gemmc_ceildiv({0}, {1})",
    "divui": "{0} / {1}",
    "remui": "{0} % {1}",
    "ceildivui": "{0} / {1} + ({0} % {1} != 0)",
}
_LIBM = {
    **{
        name: name
        for name in (
            *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "copysign", "cos", "cosh"),
            *("erf", "exp", "exp2", "expm1", "floor", "fma", "log", "log10", "log1p", "log2", "round", "sin", "sinh"),
            *("sqrt", "tan", "tanh", "trunc"),
        )
    },
    **{"powf": "pow", "fpowi": "pow", "remf": "fmod", "roundeven": "nearbyint", "rsqrt": "sqrt"},
}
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
        return self.fit(self.convert(stored, self.type)) if self.element == "i1" else stored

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
        if name in _FLOAT_EXTREMES:
            return helpers.call(self.e.shared, name, self.type, left, right)
        distance = f"({self.unsigned(right)} & {self.type.bits - 1})"  # Any greater one gives poison.
        if name == "shrsi":
            return self.fit(f"({self.type}){left} >> ({self.type}){distance}")
        return self.fit(f"{self.unsigned(left)} {'<<' if name == 'shli' else '>>'} {distance}")


def apply(e: Emitter, element: str, render: Callable[..., str], *operands: Lanes, scalar: bool = False) -> Lanes:
    """`render(arithmetic, *values)` for each chunk of operands that all have the element of the result."""
    typed = ((lanes, element) for lanes in operands)
    return e.map(lambda width, *values: render(Arithmetic(e, element, width), *values), element, *typed, scalar=scalar)


def binary(e: Emitter, name: str, element: str, left: Lanes, right: Lanes) -> Lanes:
    return apply(e, element, lambda math, a, b: math.binary(name.removeprefix("arith."), a, b), left, right)


def multiply_add(e: Emitter, element: str, left: Lanes, right: Lanes, total: Lanes) -> Lanes:
    if element in ("f32", "f64"):
        return apply(
            e,
            element,
            lambda math, *abc: f"{helpers.multiply_add(e.shared, math.type)}({', '.join(abc)})",
            left,
            right,
            total,
        )
    suffix = "f" if register(element).is_float else "i"
    product = binary(e, "andi" if element == "i1" else f"mul{suffix}", element, left, right)
    return binary(e, f"add{suffix}", element, total, product)


def select(e: Emitter, element: str, condition: Lanes, first: Lanes, second: Lanes) -> Lanes:
    def render(width: int, mask: str, *values: str) -> str:
        math = Arithmetic(e, element, width)
        return math.choose(
            mask if width == 1 or math.type.bits == 32 else math.convert(mask, math.type.signed), *values
        )

    return e.map(render, element, (condition, "i1"), (first, element), (second, element))


def convert(e: Emitter, lanes: Lanes, source: str, result: str, signed: bool = True, scalar: bool = False) -> Lanes:
    """Convert numbers. Unless `signed`, the integer side is unsigned."""
    if source == result or (source in HALVES and result == "f32"):
        return lanes
    if result in HALVES and source in ("f64", "i32", "i64", "index"):
        wide = convert(e, lanes, source, "f64", signed)
        lanes, source = (
            e.map(lambda _, value: f"{helpers.round_to_odd(e.shared)}({value})", "f32", (wide, "f64"), scalar=True),
            "f32",
        )

    def render(width: int, value: str) -> str:
        before, after = Arithmetic(e, source, width), Arithmetic(e, result, width)
        if not signed and not before.type.is_float:
            value = before.unsigned(value)
        to = after.type if signed or after.type.is_float else after.type.unsigned
        if width > 1 and to.bits >= 4 * before.type.bits:  # GCC widens in one instruction only step by step.
            value = before.convert(value, Type(f"{'i' if signed else 'u'}{2 * before.type.bits}", width))
        text = before.convert(value, to)
        return text if to == after.type and result not in ("i1", *HALVES) else after.fit(text)

    return e.map(render, result, (lanes, source), scalar=scalar)


def is_spread(value: SSAValue) -> bool:
    """Whether each lane will be broadcast, so that it is best kept in a variable of its own."""

    def spreads(op: Operation, position: int) -> bool:
        if op.name == "vector.contract" and position < 2:
            loops = ir.affine_maps(op)[2].results
            longer = [loop for loop, size in zip(loops, ir.shape(op.results[0]), strict=True) if size > 1]
            return not longer or longer[-1] not in ir.affine_maps(op)[position].results
        return (op.name, position) == ("vector.outerproduct", 0) or (op.name in CASTS and is_spread(op.results[0]))

    return all(spreads(use.operation, use.index) for use in value.uses)


@renders("arith.constant")
def _constant(e: Emitter, op: Operation) -> Lanes:
    element, held = element_name(result := op.results[0]), op.properties["value"]
    numbers = held.iter_values() if isinstance(held, DenseIntOrFPElementsAttr) else [ir.constant(result)]
    return lanes_of((Lane(literal(number, element)) for number in numbers), ir.shape(result))


@renders("ub.poison")
def _poison(e: Emitter, op: Operation) -> Lanes:
    return splat(literal(0, element_name(op.results[0])), ir.shape(op.results[0]))


@renders(*(f"arith.{name}" for name in (*_OPERATORS, *_WRAPPING, *_EXTREMES, "shli", "shrsi", "shrui")))
def _binary(e: Emitter, op: Operation) -> Lanes:
    return binary(e, op.name, element_name(op.results[0]), *map(e.lanes, op.operands))


@renders(*(f"arith.{name}" for name in _FLOAT_EXTREMES))
def _float_extreme(e: Emitter, op: Operation) -> Lanes:
    element, largest = element_name(op.results[0]), "max" in op.name
    for value, bound in (op.operands, op.operands[::-1]):
        source = ir.definer(bound, "vector.broadcast")
        number = ir.constant(source.operands[0] if source else bound)
        # Against a constant, as in a relu, one comparison gives NaN and both zeros their due.
        if (
            "imum" in op.name
            and number is not None
            and not isnan(number)
            and (number or (copysign(1, number) > 0) == largest)
        ):
            relation = "<=" if largest else ">="
            return apply(
                e, element, lambda math, a, b: math.choose(f"{a} {relation} {b}", b, a), e.lanes(value), e.lanes(bound)
            )  # noqa: B023
    return binary(e, op.name, element, *map(e.lanes, op.operands))


@renders(*(f"arith.{name}" for name in _DIVISIONS))
def _division(e: Emitter, op: Operation) -> Lanes:
    def render(math: Arithmetic, *values: str) -> str:
        if values[1].isidentifier() or values[1] == "0":
            e.fail_if(f"!{values[1]}", op, f"{op.name} divides by zero")
        operands = map(math.unsigned, values) if op.name.endswith("ui") else values
        return math.fit(_DIVISIONS[op.name.removeprefix("arith.")].format(*operands)) if values[1] != "0" else "0"

    return apply(e, element_name(op.results[0]), render, *map(e.lanes, op.operands), scalar=True)


@renders("arith.negf")
def _negate(e: Emitter, op: Operation) -> Lanes:
    return apply(e, element_name(op.results[0]), lambda _, value: f"-{value}", e.lanes(op.operands[0]))


@renders("math.absf", "math.absi")
def _absolute(e: Emitter, op: Operation) -> Lanes:
    def render(math: Arithmetic, value: str) -> str:
        type = math.type
        if not type.is_float:
            return math.choose(f"{value} < 0", math.fit(f"-{math.unsigned(value)}"), value)
        if type.width == 1:
            return f"__builtin_fabs{'f' * (type.bits == 32)}({value})"
        return f"({type})({math.unsigned(value)} << 1 >> 1)"

    return apply(e, element_name(op.results[0]), render, e.lanes(op.operands[0]))


@renders("arith.remf", "vector.fma", *(f"math.{name}" for name in _LIBM))
def _libm(e: Emitter, op: Operation) -> Lanes:
    element, name = element_name(op.results[0]), op.name.partition(".")[2]
    if op.name == "vector.fma" and element not in HALVES:
        return multiply_add(e, element, *map(e.lanes, op.operands))

    def render(_: int, *values: str) -> str:
        text = f"__builtin_{_LIBM[name]}{'f' * (element != 'f64')}({', '.join(values)})"
        return Arithmetic(e, element, 1).fit(f"1 / {text}" if name == "rsqrt" else text)

    return e.map(render, element, *map(e.typed, op.operands), scalar=True)


@renders("math.ctpop", "math.ctlz", "math.cttz")
def _count_bits(e: Emitter, op: Operation) -> Lanes:
    bits = ir.bits(op.results[0])

    def render(math: Arithmetic, value: str) -> str:
        counts = {"ctpop": "popcountll({})", "ctlz": f"clzll({{}}) - {64 - bits}", "cttz": "ctzll({})"}
        count = "__builtin_" + counts[op.name.removeprefix("math.")].format(math.unsigned(value))
        return math.fit(count if op.name == "math.ctpop" else f"{value} ? {count} : {bits}")

    return apply(e, element_name(op.results[0]), render, e.lanes(op.operands[0]), scalar=True)


@renders("math.ipowi")
def _integer_power(e: Emitter, op: Operation) -> Lanes:
    body = (
        "if (n < 0) return x == 1 || x == -1 ? (n & 1 ? x : 1) : 0;\nuint64_t power = 1;\n"
        "for (uint64_t square = x; n; n >>= 1, square *= square) power *= n & 1 ? square : 1;\nreturn power;"
    )
    name = e.shared.helper("integer_power", "int64_t", "int64_t x, int64_t n", body)
    element = element_name(op.results[0])
    return apply(e, element, lambda math, x, n: math.fit(f"{name}({x}, {n})"), *map(e.lanes, op.operands), scalar=True)


@renders("arith.cmpi", "arith.cmpf")
def _comparison(e: Emitter, op: Operation) -> Lanes:
    element = element_name(op.operands[0])
    predicate = (FLOAT_PREDICATES if op.name == "arith.cmpf" else INTEGER_PREDICATES)[ir.integer(op, "predicate")]

    def render(width: int, left: str, right: str) -> str:
        math = Arithmetic(e, element, width)
        return math.mask(math.compare(predicate, left, right))

    return e.map(render, "i1", *map(e.typed, op.operands))


@renders(*(CASTS - {"arith.bitcast"}))
def _cast(e: Emitter, op: Operation) -> Lanes:
    result = op.results[0]
    return convert(e, *e.typed(op.operands[0]), element_name(result), "ui" not in op.name, is_spread(result))


@renders("arith.bitcast", "vector.bitcast")
def _bitcast(e: Emitter, op: Operation) -> Lanes:
    (lanes, source), result, shape = e.typed(op.operands[0]), element_name(op.results[0]), ir.shape(op.results[0])
    if "i1" in (source, result) and source != result:
        raise ir.error(op, "the C back end cannot bitcast to or from i1")
    stored = ", ".join(Arithmetic(e, source, 1).store(str(lane)) for lane in lanes.flat)
    union = f"union {{ {storage(source)} from[{lanes.size}]; {storage(result)} to[{np.prod(shape, dtype=int)}]; }}"
    name, after = e.variable(union, f"{{{{{stored}}}}}"), Arithmetic(e, result, 1)
    return lanes_of(
        (Lane(e.let(after.type, after.load(f"{name}.to[{at}]"))) for at in range(np.prod(shape, dtype=int))), shape
    )
