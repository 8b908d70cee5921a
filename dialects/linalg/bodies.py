"""The scalar bodies that linalg's named ops leave unwritten."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.structured import CONTRACTIONS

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
_ALIASES = {"max": "max_signed", "min": "min_signed"}
_UNARY_OPS = {"abs": "math.absf", "negf": "arith.negf"}
FUNCTIONS = (*UNARY, *_BINARY_OPS, "select")


def implied_body(op: Operation) -> Block:
    block = Block(arg_types=[ir.element(operand) for operand in op.operands])
    b = Builder(block)
    *inputs, output = block.args
    function = ir.word(op, "kind") if op.name == "linalg.elementwise" else op.name.removeprefix("linalg.")
    function = _ALIASES.get(function, function)
    contracts = op.name in CONTRACTIONS or function == "contract"
    arity = 3 if function == "select" else 2 if contracts or function in _BINARY_OPS else 1
    if len(inputs) != arity:
        raise ir.error(op, f"{op.name} takes {arity} input(s) and one output, but has {len(op.operands)} operand(s)")
    if not all(ir.is_float(argument) or ir.is_integer(argument) for argument in block.args):
        raise ir.error(op, f"{op.name} takes f16, bf16, f32, f64, integer and index elements only")
    if ir.INDEX in block.arg_types and any(map(ir.is_float, block.args)):
        raise ir.error(op, f"{op.name} cannot convert between index and floating-point elements")
    signed = ir.word(op, "cast", "cast_signed") == "cast_signed"
    if contracts:
        product = _apply(b, op, "mul", [b.convert(value, output.type, signed) for value in inputs])
        result = _apply(b, op, "add", [output, product])
    elif function in FUNCTIONS:
        result = _apply(b, op, function, inputs)
    else:
        result = b.convert(inputs[0], output.type, signed) if function in ("copy", "fill") else inputs[0]
    b.op("linalg.yield", result)
    return block


def require_implied_body(op: Operation) -> None:
    """The generic form spells out a named op's body. Any but the usual one would be lost in the custom form."""

    def formula(value: SSAValue, block: Block) -> object:
        if (number := ir.constant(value)) is not None:
            return number
        if (source := ir.definer(value)) and source.parent is block:
            return source.name, value.type, [formula(operand, block) for operand in source.operands]
        return ("argument", block.args.index(value)) if value in block.args else None

    if op.name not in ("linalg.map", "linalg.reduce"):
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
