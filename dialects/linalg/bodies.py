"""The scalar bodies that linalg's named ops leave unwritten."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import f64, i32
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.named_ops import NAMED_OPS

UNARY = (
    *("exp", "log", "abs", "ceil", "floor", "negf", "reciprocal"),
    *("round", "sqrt", "rsqrt", "square", "tanh", "erf"),
)


BINARY = ("add", "sub", "mul", "div", "div_unsigned", "max", "min", "powf")

_BINARY_OPS = {  # on floats, on integers
    "add": ("arith.addf", "arith.addi"),
    "sub": ("arith.subf", "arith.subi"),
    "mul": ("arith.mulf", "arith.muli"),
    "div": ("arith.divf", "arith.divsi"),
    "div_unsigned": (None, "arith.divui"),
    "max_signed": ("arith.maximumf", "arith.maxsi"),
    "min_signed": ("arith.minimumf", "arith.minsi"),
    "max_unsigned": ("arith.maximumf", "arith.maxui"),
    "min_unsigned": ("arith.minimumf", "arith.minui"),
    "powf": ("math.powf", None),
}
_BOOLEAN_OPS = {"add": "arith.ori", "mul": "arith.andi"}
_ALIASES = {"max": "max_signed", "min": "min_signed", "sum": "add"}
_UNARY_OPS = {"abs": "math.absf", "negf": "arith.negf"}
FUNCTIONS = (*UNARY, *_BINARY_OPS, "select")


def implied_body(op: Operation) -> Block:
    block = Block(arg_types=[ir.element(operand) for operand in op.operands])
    b = Builder(block)
    *inputs, output = block.args
    function = ir.word(op, "kind") if op.name == "linalg.elementwise" else op.name.removeprefix("linalg.")
    function = _ALIASES.get(function, function)
    if function == "contract" or op.name in NAMED_OPS:
        row = NAMED_OPS.get(op.name, NAMED_OPS["linalg.matmul"])
        arity = len(row.operands) - 1
    else:
        row, arity = None, 3 if function == "select" else 2 if function in _BINARY_OPS else 1
    if len(inputs) != arity:
        raise ir.error(op, f"{op.name} takes {arity} input(s) and one output, but has {len(op.operands)} operand(s)")
    if not all(ir.is_float(argument) or ir.is_integer(argument) for argument in block.args):
        raise ir.error(op, f"{op.name} takes floating-point, integer and index elements only")
    if ir.INDEX in block.arg_types and any(map(ir.is_float, block.args)):
        raise ir.error(op, f"{op.name} cannot convert between index and floating-point elements")
    signed = ir.word(op, "cast", "cast_signed") == "cast_signed"
    if row and row.body == "random":
        result = b.convert(_random(b, *inputs), output.type)
    elif row:
        result = _accumulate(b, op, row.body, signed and not row.body.endswith("unsigned"))
    elif function in FUNCTIONS:
        result = _apply(b, op, function, inputs)
    else:
        result = b.convert(inputs[0], output.type, signed) if function in ("copy", "fill") else inputs[0]
    b.op("linalg.yield", result)
    return block


def _accumulate(b: Builder, op: Operation, body: str, signed: bool) -> SSAValue:
    *inputs, total = b.block.args

    def widened(number: int) -> SSAValue:
        return b.convert(inputs[number], total.type, signed)

    if body == "product":
        factors = [widened(0), widened(1)]
    elif body == "quantized":
        factors = [_apply(b, op, "sub", [widened(at), widened(at + 2)]) for at in range(2)]
    else:
        return _apply(b, op, _ALIASES.get(body, body), [total, widened(0)])
    return _apply(b, op, "add", [total, _apply(b, op, "mul", factors)])


def _random(b: Builder, low: SSAValue, high: SSAValue, seed: SSAValue) -> SSAValue:
    """Upstream's linear congruential generator, stepped once for each index."""
    state = b.convert(seed, i32)
    for loop in range(2):
        index = b.convert(b.value("linalg.index", ir.INDEX, dim=loop), i32)
        state = b.arith("arith.muli", b.arith("arith.addi", index, state), b.constant(1103515245, i32))
        state = b.arith("arith.addi", state, b.constant(12345, i32))
    low, high = b.convert(low, f64), b.convert(high, f64)
    positive = b.arith("arith.addf", b.convert(state, f64), b.constant(2**31 - 1, f64))
    scale = b.arith("arith.mulf", b.arith("arith.subf", high, low), b.constant(2.3283064e-10, f64))
    return b.arith("arith.addf", b.arith("arith.mulf", positive, scale), low)


def require_implied_body(op: Operation) -> None:
    """The generic form spells out a named op's body. Any but the usual one would be lost in the custom form."""

    def formula(value: SSAValue, block: Block) -> object:
        if (number := ir.constant(value)) is not None:
            return number
        if (source := ir.definer(value)) and source.parent is block:
            return source.name, value.type, [formula(operand, block) for operand in source.operands]
        return ("argument", block.args.index(value)) if value in block.args else None

    if op.name not in ("linalg.map", "linalg.reduce", "linalg.fill_rng_2d"):
        blocks = ir.body(op), implied_body(op)
        found, wanted = (formula(list(block.ops)[-1].operands[0], block) for block in blocks)
        if found != wanted or len(blocks[0].ops) > len(blocks[1].ops):
            raise ir.error(op, f"{op.name} has a body that its name does not imply; write it as linalg.generic")


def _apply(b: Builder, op: Operation, function: str, values: Sequence[SSAValue]) -> SSAValue:
    last = values[-1]
    name: str | None
    if function == "select":
        name = "arith.select"
    elif ir.bits(last) == 1 and function in _BOOLEAN_OPS:
        name = _BOOLEAN_OPS[function]
    elif function in _BINARY_OPS:
        name = _BINARY_OPS[function][0 if ir.is_float(last) else 1]
    elif not ir.is_float(last):
        name = None
    elif function == "reciprocal":
        return b.arith("arith.divf", b.constant(1, last.type), last)
    elif function == "square":
        return b.arith("arith.mulf", last, last)
    else:
        name = _UNARY_OPS.get(function, f"math.{function}")
    if name is None:
        raise ir.error(op, f"{op.name} cannot apply '{function}' to {last.type}")
    return b.arith(name, *values)
