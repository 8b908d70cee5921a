"""Emulates i4 and the f8 types. Each element becomes the byte that holds it, as in ml_dtypes.

c = a + b : f8    =>    c = encode(decode(a) + decode(b)) : i8
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import INTEGER_PREDICATES
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.table import RuleTable
from gemmc.passes.build import Build
from gemmc.passes.lowering.expand import EXPANSIONS
from gemmc.passes.lowering.small_floats import decode_float, encode_float, is_small_float
from gemmc.passes.rewriting import erase, replace, retype
from gemmc.passes.transforms.basic_ops import decompose_op
from gemmc.passes.transforms.generalize import generalize


def _is_narrow(typed: ir.Typed) -> bool:
    element = ir.element(typed)
    return element == builtin.IntegerType(4) or (is_small_float(element) and ir.bits(element) == 8)


def has_narrow_types(root: Operation) -> bool:
    return any(map(_is_narrow, {value.type for op in ir.walk(root) for value in _values(op)}))


def _values(op: Operation) -> Sequence[SSAValue]:
    """Those that the op defines."""
    blocks = [block for region in op.regions for block in region.blocks]
    return [*op.results, *(argument for block in blocks for argument in block.args)]


def emulate_narrow_types(root: Operation) -> None:
    for op in _on_narrow(root):
        if ir.is_a(op, Trait.STRUCTURED):
            generalize(op)
        elif ir.is_a(op, Trait.ELEMENTWISE):
            decompose_op(op)
    written = {op: ([*map(ir.element, op.operands)], [*map(ir.element, op.results)]) for op in _on_narrow(root)}
    for op in ir.walk(root):
        for value in _values(op):
            retype(value, _in_bytes(value.type))
        for name in op.properties.keys() & {"function_type", "type", "value", "initial_value"}:
            op.properties[name] = _in_bytes(op.properties[name])
    for op, (operands, results) in written.items():
        if (rule := _RULES.find(op)) and (values := rule(Build.before(op), op, operands, results)):
            replace(op, values)
        elif _RULES.entry(op.name) in _RULES.remedies:
            raise _RULES.refusal(op)


def _on_narrow(root: Operation) -> list[Operation]:
    return [op for op in ir.walk(root) if any(map(_is_narrow, (*op.operands, *op.results)))]


def _in_bytes(held: Attribute) -> Attribute:
    """A type or a constant."""
    match held:
        case builtin.FunctionType():
            return builtin.FunctionType.from_lists([*map(_in_bytes, held.inputs)], [*map(_in_bytes, held.outputs)])
        case builtin.FloatAttr() | builtin.IntegerAttr() if _is_narrow(held.type):
            (byte,) = held.type.pack([held.value.data])
            return builtin.IntegerAttr(byte % 2 ** ir.bits(held.type), builtin.i8, truncate_bits=True)
        case builtin.DenseIntOrFPElementsAttr() if _is_narrow(held.type):
            low_bits = bytes(byte % 2 ** ir.bits(held.type) for byte in range(256))
            type: Any = _in_bytes(held.type)
            return builtin.DenseIntOrFPElementsAttr(type, builtin.BytesAttr(held.data.data.translate(low_bits)))
    if not _is_narrow(held):
        return held
    element: Attribute = ir.element(held)
    if element is not held and isinstance(held, ParametrizedAttribute):
        return held.new([builtin.i8 if part is element else part for part in held.parameters])
    return builtin.i8


_Elements = Sequence[Attribute]
_RULES = RuleTable[Callable[[Build, Operation, _Elements, _Elements], Sequence[SSAValue] | None]](
    "cannot run {} on i4 or f8"
)
"""A rule takes the elements that the op's operands and results were written with. Other ops only move bytes."""
_RULES.refuse(
    *("math.ctlz", "math.cttz", "arith.addui_extended", "arith.mulsi_extended", "arith.mului_extended"),
    *(Trait.VECTOR_PRODUCT, "vector.reduction", "vector.multi_reduction"),
    remedy="extend the operands first",
)


def _decode(b: Build, byte: SSAValue, element: Attribute, signed: bool = True) -> SSAValue:
    """As an f32 or an i8, if it is narrow."""
    if not _is_narrow(element):
        return byte
    if is_small_float(element):
        return decode_float(b, byte, element)
    if not signed:
        return b.arith("arith.andi", byte, b.like(15, byte))
    return b.arith("arith.shrsi", b.arith("arith.shli", byte, b.like(4, byte)), b.like(4, byte))


def _encode(b: Build, value: SSAValue, element: Attribute) -> SSAValue:
    if not _is_narrow(element):
        return value
    return (
        encode_float(b, value, element) if is_small_float(element) else b.arith("arith.andi", value, b.like(15, value))
    )


def _is_signed(op: Operation) -> bool:
    """Whether the op reads its integers as signed."""
    if op.name == "arith.cmpi":
        return not INTEGER_PREDICATES[ir.integer(op, "predicate")].startswith("u")
    return not (op.name.endswith("ui") or op.name in ("arith.uitofp", "math.ctpop"))


@_RULES.on("arith.select")
def _select(b: Build, op: Operation, operands: _Elements, results: _Elements) -> None:
    """It only moves bytes."""


@_RULES.on(Trait.ELEMENTWISE)
def _compute(b: Build, op: Operation, operands: _Elements, results: _Elements) -> Sequence[SSAValue]:
    values = [_decode(b, value, element, _is_signed(op)) for value, element in zip(op.operands, operands, strict=True)]
    wide = b.insert(op.clone())
    wide.set_operands(values)
    wide.properties.pop("overflowFlags", None)
    result = retype(wide.results[0], values[0].type) if _is_narrow(results[0]) else wide.results[0]
    return [_encode(b, result, results[0])]


@_RULES.on(Trait.CONVERSION)
def _convert(b: Build, op: Operation, operands: _Elements, results: _Elements) -> Sequence[SSAValue]:
    signed, (element,) = _is_signed(op), results
    value = _decode(b, op.operands[0], operands[0], signed)
    if not _is_narrow(element):
        return [b.convert(value, element, signed)]
    if is_small_float(element):  # Nothing may be rounded twice.
        is_exact = ir.is_float(value) and ir.bits(value) <= 32
        return [encode_float(b, b.convert(value, builtin.f32 if is_exact else builtin.f64, signed), element)]
    byte = b.convert(value, builtin.i8, signed)
    if ir.is_float(value) and signed:  # It saturates.
        byte = b.arith("arith.maxsi", b.arith("arith.minsi", byte, b.like(7, byte)), b.like(-8, byte))
    elif ir.is_float(value):
        byte = b.arith("arith.minui", byte, b.like(15, byte))
    return [_encode(b, byte, element)]


@_RULES.on("arith.bitcast", "vector.bitcast")
def _bitcast(b: Build, op: Operation, operands: _Elements, results: _Elements) -> Sequence[SSAValue] | None:
    """Two i4 share a byte, the first in its low bits."""
    (value,), (result,), before, after = op.operands, op.results, ir.bits(operands[0]), ir.bits(results[0])
    if before == after:
        return [value]
    if 4 not in (before, after):
        return None
    *outer, last = ir.shape(value if before == 4 else result)
    pairs = ir.vector_type([*outer, last // 2], builtin.i8)
    nibble, mask = b.like(4, pairs), b.like(15, pairs)
    if after == 4:
        packed = b.value("vector.bitcast", pairs, value)
        halves = b.arith("arith.andi", packed, mask), b.arith("arith.shrui", packed, nibble)
        mixed = b.op("vector.interleave", halves, results=[result.type])
        return _expanded(b, mixed)
    low, high = _expanded(b, b.op("vector.deinterleave", value, results=[pairs, pairs]))
    packed = b.arith("arith.ori", b.arith("arith.andi", low, mask), b.arith("arith.shli", high, nibble))
    return [b.value("vector.bitcast", result.type, packed)]


def _expanded(b: Build, op: Operation) -> Sequence[SSAValue]:
    values = EXPANSIONS.require(op)(b, op)
    erase(op)
    return values


@_RULES.on("vector.contract")
def _contract(b: Build, op: Operation, operands: _Elements, results: _Elements) -> None:
    if _is_narrow(results[0]):
        raise ir.error(op, f"cannot run vector.contract into {results[0]}; add up in a wider type")
    for at in range(2):
        op.operands[at] = b.convert(_decode(b, op.operands[at], operands[at]), results[0])


@_RULES.on("vector.print")
def _print(b: Build, op: Operation, operands: _Elements, results: _Elements) -> None:
    op.operands[0] = _decode(b, op.operands[0], operands[0])
