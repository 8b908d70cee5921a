"""The arith and math ops, on scalars and on vectors alike."""

from __future__ import annotations

from itertools import batched
from math import copysign, isnan, prod

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from gemmc.compiler.backends.c import helpers, transcendentals, words
from gemmc.compiler.backends.c.arithmetic import (
    BINARY,
    FLOAT_EXTREMES,
    Arithmetic,
    apply,
    binary,
    compare,
    convert,
    is_spread,
    multiply_add,
)
from gemmc.compiler.backends.c.emitter import Emitter, renders
from gemmc.compiler.backends.c.types import HALVES, dense_array, element_name, libm_name, literal, storage
from gemmc.compiler.backends.c.values import Lane, Lanes, filled, lanes_of, splat
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import FLOAT_PREDICATES, INTEGER_PREDICATES
from gemmc.dialects.core.record import Trait

_BATCH = 4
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
            *("erf", "erfc", "exp", "exp2", "expm1", "floor", "log", "log10", "log1p", "log2", "round", "sin", "sinh"),
            *("sqrt", "tan", "tanh", "trunc"),
        )
    },
    **{"powf": "pow", "remf": "fmod", "roundeven": "nearbyint", "rsqrt": "sqrt"},
}


@renders("arith.constant")
def _constant(e: Emitter, op: Operation) -> Lanes:
    result, held = op.results[0], op.properties["value"]
    element = element_name(result)
    if isinstance(held, IntegerAttr | FloatAttr):
        return splat(literal(held.value.data, element))
    return lanes_of((Lane(literal(number, element)) for number in dense_array(op, held).tolist()), ir.shape(result))


@renders("ub.poison")
def _poison(e: Emitter, op: Operation) -> Lanes:
    if ir.is_memref(op.results[0]):
        raise ir.error(op, "ub.poison of a memref is not supported; allocate one")
    return splat(literal(0, element_name(op.results[0])), ir.shape(op.results[0]))


@renders(*(f"arith.{name}" for name in BINARY))
def _binary(e: Emitter, op: Operation) -> Lanes:
    return binary(e, op.name, element_name(op.results[0]), *map(e.lanes, op.operands))


@renders(*(f"arith.{name}" for name in FLOAT_EXTREMES))
def _float_extreme(e: Emitter, op: Operation) -> Lanes:
    element, largest = element_name(op.results[0]), "max" in op.name

    def clamp(math: Arithmetic, value: str, bound: str) -> str:
        if op.name.endswith("numf"):
            return math.choose(f"{value} {'>' if largest else '<'} {bound}", value, bound)
        return math.choose(f"{value} {'<=' if largest else '>='} {bound}", bound, value)

    for value, bound in (op.operands, op.operands[::-1]):
        if _wins_ties(bound, largest):
            return apply(e, element, clamp, e.lanes(value), e.lanes(bound))
    return binary(e, op.name, element, *map(e.lanes, op.operands))


def _wins_ties(bound: SSAValue, largest: bool) -> bool:
    """Whether it is a constant, as in a relu, against which one comparison gives NaN and both zeros their due."""
    broadcast = ir.definer(bound, "vector.broadcast")
    number = ir.constant(broadcast.operands[0] if broadcast else bound)
    if number is None or isnan(number):
        return False
    return number != 0 or (copysign(1, number) > 0) == largest


@renders("arith.addui_extended")
def _add_with_carry(e: Emitter, op: Operation) -> list[Lanes]:
    element, (left, right) = element_name(op.results[0]), map(e.lanes, op.operands)
    total = binary(e, "addi", element, left, right)
    return [total, compare(e, "ult", element, total, left)]


@renders("arith.mulsi_extended", "arith.mului_extended")
def _multiply_extended(e: Emitter, op: Operation) -> list[Lanes]:
    element, (left, right) = element_name(op.results[0]), map(e.lanes, op.operands)

    def high(math: Arithmetic, *values: str) -> str:
        first, second = map(math.unsigned, values) if "mului" in op.name else values
        return math.fit(f"(unsigned __int128){first} * (unsigned __int128){second} >> {ir.bits(op.results[0])}")

    return [binary(e, "muli", element, left, right), apply(e, element, high, left, right, scalar=True)]


@renders(*(f"arith.{name}" for name in _DIVISIONS))
def _division(e: Emitter, op: Operation) -> Lanes:
    def render(math: Arithmetic, dividend: str, divisor: str) -> str:
        if divisor == "0" or not divisor.strip("(-)").isdecimal():
            e.fail_if(f"!{divisor}", op, f"{op.name} divides by zero")
        if divisor == "0":
            return "0"
        if op.name.endswith("ui"):
            dividend, divisor = math.unsigned(dividend), math.unsigned(divisor)
        return math.fit(_DIVISIONS[op.name.removeprefix("arith.")].format(dividend, divisor))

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
            return f"__builtin_{libm_name('fabs', type)}({value})"
        return f"({type})({math.unsigned(value)} << 1 >> 1)"

    return apply(e, element_name(op.results[0]), render, e.lanes(op.operands[0]))


@renders("arith.remf", *(f"math.{name}" for name in _LIBM if name != "remf"))
def _libm(e: Emitter, op: Operation) -> Lanes:
    element, name = element_name(op.results[0]), op.name.partition(".")[2]
    if element == "f32" and name in transcendentals.FUNCTIONS and (lanes := _interleaved(e, name, op)) is not None:
        return lanes

    def render(math: Arithmetic, *values: str) -> str:
        text = helpers.lanewise(e.shared, _LIBM[name], math.type, *values)
        return math.fit(f"1 / {text}" if name == "rsqrt" else text)

    return apply(e, element, render, *map(e.lanes, op.operands))


def _interleaved(e: Emitter, name: str, op: Operation) -> Lanes | None:
    """Of a vector that takes several whole registers, a few at a time. One batch alone is inlined."""
    lanes = e.lanes(op.operands[0])
    held = e.registers(lanes.shape, "f32")
    if len(held) < 2 or held[0].width == 1 or len({lane.variable for lane in lanes.flat}) < 2:
        return None
    type = e.type("f32", held[0].width)
    if e.shared.provided(name, type):
        return None
    results: list[str] = []
    for batch in batched(held, _BATCH, strict=False):
        function, struct = helpers.several(e.shared, name, type, len(batch), inline=len(held) <= _BATCH)
        vectors = ", ".join(e.pack(lanes.ravel()[register.places], type) for register in batch)
        made = e.let(struct, f"{function}({vectors})")
        results += (e.let(type, f"{made}.v[{at}]") for at in range(len(batch)))
    return filled(lanes.shape, held, lambda _: results.pop(0))


@renders("math.fpowi")
def _float_power(e: Emitter, op: Operation) -> Lanes:
    """In double, as a float cannot tell whether a large exponent is odd."""
    powers = e.map(lambda _, x, n: f"__builtin_pow({x}, {n})", "f64", *map(e.typed, op.operands), scalar=True)
    return convert(e, powers, "f64", element_name(op.results[0]), scalar=True)


_HALF_FMA = """
double product = (double)a * b, sum = product + c, part = sum - product;
double error = (product - (sum - part)) + (c - part);
return sum == (float)sum && __builtin_fabs(error) > 0 ? __builtin_nextafter(sum, error * __builtin_inf()) : sum;
"""
"""A double that lies on the same side of every float as the exact `a * b + c` does."""


@renders("math.fma", "vector.fma")
def _fma(e: Emitter, op: Operation) -> Lanes:
    element, operands = element_name(op.results[0]), [e.typed(operand) for operand in op.operands]
    if element in HALVES:
        name, computed = e.shared.helper("half_fma", "double", "float a, float b, float c", _HALF_FMA), "f64"
    elif op.name == "math.fma":
        name, computed = "__builtin_fma" if element == "f64" else "__builtin_fmaf", element
    else:
        return multiply_add(e, element, *map(e.lanes, op.operands))
    sums = e.map(lambda _, *values: f"{name}({', '.join(values)})", computed, *operands, scalar=True)
    return convert(e, sums, computed, element)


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

    def render(math: Arithmetic, base: str, exponent: str) -> str:
        e.fail_if(f"!{base} && {exponent} < 0", op, "math.ipowi divides by zero: it raises 0 to a negative power")
        return math.fit(f"{name}({base}, {exponent})")

    return apply(e, element_name(op.results[0]), render, *map(e.lanes, op.operands), scalar=True)


@renders("arith.cmpi", "arith.cmpf")
def _comparison(e: Emitter, op: Operation) -> Lanes:
    predicate = (FLOAT_PREDICATES if op.name == "arith.cmpf" else INTEGER_PREDICATES)[ir.integer(op, "predicate")]
    return compare(e, predicate, element_name(op.operands[0]), *map(e.lanes, op.operands))


@renders(Trait.CONVERSION)
def _cast(e: Emitter, op: Operation) -> Lanes:
    result = op.results[0]
    return convert(e, *e.typed(op.operands[0]), element_name(result), "ui" not in op.name, is_spread(result))


@renders("arith.bitcast", "vector.bitcast")
def _bitcast(e: Emitter, op: Operation) -> Lanes:
    (lanes, source), result, shape = e.typed(op.operands[0]), element_name(op.results[0]), ir.shape(op.results[0])
    if source == "i32" and result in words.NARROW:
        return words.split(e, lanes, result).reshape(shape)
    if result == "i32" and source in words.NARROW:
        return words.join(e, lanes.reshape(*shape, -1), source)
    if "i1" in (source, result) and source != result:
        raise ir.error(op, "the C back end cannot bitcast to or from i1")
    stored = ", ".join(Arithmetic(e, source, 1).store(str(lane)) for lane in lanes.flat)
    union = f"union {{ {storage(source)} from[{lanes.size}]; {storage(result)} to[{prod(shape)}]; }}"
    name, after = e.variable(union, f"{{{{{stored}}}}}"), Arithmetic(e, result, 1)
    values = (e.let(after.type, after.load(f"{name}.to[{at}]")) for at in range(prod(shape)))
    return lanes_of(map(Lane, values), shape)
